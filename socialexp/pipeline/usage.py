"""Calls, tokens and money: expected before a run, and counted during it."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import asdict, dataclass, replace
from typing import Any

from socialexp.pipeline.component import NonNegative, component


@component
class Price:
    """Dollars per million tokens."""

    prompt: NonNegative
    completion: NonNegative
    cached: NonNegative | None = None
    """The price of prompt tokens that the provider reads from its cache, if it is not `prompt`."""

    def of(self, prompt_tokens: float, completion_tokens: float, cached_tokens: float = 0) -> float:
        """Return the dollars for a call. `cached_tokens` are part of `prompt_tokens`."""
        saved = 0.0 if self.cached is None else cached_tokens * (self.prompt - self.cached)
        return (prompt_tokens * self.prompt + completion_tokens * self.completion - saved) / 1e6


@dataclass(frozen=True)
class Calls:
    """What a stage expects to ask of one API role: at most `count` calls, retries aside."""

    role: str
    model: str
    count: int
    prompt_tokens: float
    """The expected tokens per call, as is `completion_tokens`."""
    completion_tokens: float
    price: Price | None
    batch_saving: float = 0.0
    """The dollars that a batch takes off each call's `price`."""
    surcharge: float = 0.0
    """The dollars that each call costs beyond `price`: a long prompt's higher rate, or a fee per request."""
    price_source: str = ""
    local: bool = False

    @property
    def dollars(self) -> float | None:
        """The expected cost of all the calls, or None if the model has no known price."""
        if self.price is None:
            return None
        each = self.price.of(self.prompt_tokens, self.completion_tokens) + self.surcharge
        return self.count * (each - self.batch_saving)


_with_local = ContextVar("with local calls", default=False)


@contextmanager
def counting_local_calls() -> Iterator[None]:
    """Have every `calls` method within the block list the calls to local models too."""
    token = _with_local.set(True)
    try:
        yield
    finally:
        _with_local.reset(token)


def local_calls(calls: Calls) -> list[Calls]:
    """Return a local model's entries in a list of calls, which has none unless they are asked for."""
    return [replace(calls, local=True)] if _with_local.get() else []


@dataclass
class Tally:
    """The calls, tokens and dollars that one role has used."""

    calls: int = 0
    """How many replies the model produced, readable or not."""
    cached: int = 0
    """How many requests were answered from the reply cache."""
    answered: int = 0
    """How many uncached requests ended in a readable reply."""
    failed: int = 0
    """How many requests were given up on."""
    prompt_tokens: int = 0
    completion_tokens: int = 0
    dollars: float = 0.0
    """The cost of the replies, and the most that the `unanswered` calls can have cost."""
    cached_tokens: int = 0
    """How many of `prompt_tokens` the provider read from its own cache."""
    unanswered: int = 0
    """How many paid calls brought no reply, and may have been billed all the same."""


class Usage(defaultdict[str, Tally]):
    """A tally per role."""

    def __init__(self) -> None:
        super().__init__(Tally)

    @property
    def dollars(self) -> float:
        return sum(tally.dollars for tally in self.values())

    def record(self) -> dict[str, dict[str, Any]]:
        return {role: asdict(tally) for role, tally in self.items()}

    def add(self, record: dict[str, dict[str, Any]]) -> None:
        """Add a `record`."""
        for role, counts in record.items():
            for name, count in counts.items():
                setattr(self[role], name, getattr(self[role], name) + count)
