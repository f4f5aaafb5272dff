"""When providers shut their models down, so that a run learns of it before any work.

The dates are those of litellm 1.114.2's table of providers' notices. The two models with none are gone by
models.dev.
"""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Annotated
from urllib.parse import urlsplit

import pydantic


def _day_or_word(value: str) -> str:
    try:
        return value if value in ("auto", "never") else date.fromisoformat(value).isoformat()
    except ValueError:
        raise ValueError("it takes auto, never or a day such as 2027-01-14") from None


Shutdown = Annotated[str, pydantic.AfterValidator(_day_or_word)]
"""A role's own word on the day that its model ends. "auto" leaves it to `SHUTDOWNS`."""

NOTICE: timedelta = timedelta(days=90)
"""How long before a shutdown a run is warned of it."""
GONE: date = date.min
"""Stands for a day that has passed, and that we do not know."""

_GPT_4O = ("gpt-4o", "gpt-4o-mini")
_AZURE = ("openai.azure.com", "cognitiveservices.azure.com", "services.ai.azure.com")

SHUTDOWNS: dict[tuple[str, ...], dict[date, tuple[str, ...]]] = {
    ("api.openai.com",): {
        date(2026, 10, 23): (
            *("o1", "o3-mini", "o4-mini", "gpt-3.5-turbo", "gpt-4", "gpt-4-turbo"),
            *("gpt-4o-2024-05-13", "gpt-4.1-nano"),
        ),
        date(2026, 12, 11): ("o3", "gpt-5", "gpt-5-mini", "gpt-5-nano"),
        date(2027, 1, 14): (*_GPT_4O, "gpt-4.1", "gpt-4.1-mini"),
    },
    _AZURE: {
        date(2026, 11, 19): ("o1",),
        date(2027, 1, 14): ("gpt-4o-2024-05-13",),
        date(2027, 4, 14): _GPT_4O,
    },
    ("api.deepseek.com",): {date(2026, 7, 24): ("deepseek-reasoner", "deepseek-chat")},
    ("api.anthropic.com",): {GONE: ("claude-3-5-sonnet-20241022",)},
    ("generativelanguage.googleapis.com",): {GONE: ("gemini-3-pro-preview",)},
}
"""The models that end on each day, by the domains of their provider's own servers."""


@dataclass(frozen=True)
class Retirement:
    """A shutdown that is near or past."""

    name: str
    day: date
    certain: bool
    """False on Azure, where the name is a deployment's, and another model may now stand behind it."""

    @property
    def has_happened(self) -> bool:
        return self.certain and self.day <= today()

    def message(self, roles: list[str]) -> str:
        """Return what happens to these roles, with the remedy."""
        when = "has been shut down" if self.day == GONE else f"was shut down on {self.day}"
        when = when if self.day <= today() else f"shuts down on {self.day}"
        where = "" if self.certain else " on Azure, unless your deployment of that name runs another model"
        role = roles[0] if len(roles) == 1 else "ROLE"
        return (
            f"{self.name} ({', '.join(roles)}) {when}{where}. Use api=gpt_6_luna, the default, and leave out "
            f"any {role}.name or variant that names this model. Scores compare only under one judge and "
            "partner: task=rejudge scores finished runs again. "
            f"If the model still answers you, or all its replies are cached, set {role}.shutdown=never."
        )


def today() -> date:
    return datetime.now(UTC).date()


def retirement(name: str, url: str, shutdown: Shutdown, within: timedelta = NOTICE) -> Retirement | None:
    """Return the model's shutdown on this server, if that is past or at most `within` away."""
    if shutdown == "never":
        return None
    if shutdown == "auto":
        found = _listed(name, urlsplit(url).hostname or "")
    else:
        found = Retirement(name, date.fromisoformat(shutdown), certain=True)
    return found if found and found.day - today() <= within else None


def _listed(name: str, host: str) -> Retirement | None:
    """Look a model up. A dated snapshot that is not listed itself ends with its alias."""
    snapshot = name.removeprefix("models/")
    for domains, days in SHUTDOWNS.items():
        if any(f".{host}".endswith(f".{domain}") for domain in domains):
            ends = {listed: day for day, names in days.items() for listed in names}
            if day := ends.get(snapshot) or ends.get(re.sub(r"-\d{4}(-\d\d-\d\d)?$", "", snapshot)):
                return Retirement(name, day, certain=domains != _AZURE)
    return None
