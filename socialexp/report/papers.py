"""The figures that papers report, and the rules for matching them to runs.

In papers.json, a figure belongs to a row (what was trained) and a setting (how it was evaluated). Each has
two sets of patterns: a run must match those under `needs`, and any mismatch with those under `used` is
reported as a departure from the paper. Every paper's judge is the one under `judge`. A run with another one
still gets the figure, but never without the words that say so.
"""

import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from socialexp.io.files import read_json
from socialexp.report.names import ROW_LABELS, Traits


@dataclass(frozen=True)
class Published:
    """A paper's figures for one cell of a table."""

    metrics: Mapping[str, float]
    source: str
    departures: list[str]
    """The settings in which the run differs from the paper's."""
    other_judges: str = ""
    """A sentence that says how the run's judges differ from the paper's, if they do."""

    @property
    def caveat(self) -> str:
        """All that must be said beside the figures, for a format that has no legend."""
        if not self.departures:
            return self.other_judges
        return (
            f"{self.other_judges} The run differs from the paper's in {', '.join(self.departures)}.".lstrip()
        )


@functools.cache
def catalogue() -> dict[str, Any]:
    return read_json(Path(__file__).with_name("papers.json"))


def published(row: Traits, protocol: Traits, headline: str, train_judge: str = "") -> Published | None:
    """Return what a paper reports for this method, benchmark and partner, or None."""
    known = catalogue()
    other_judges = _other_judges({"evaluation": protocol.get("judge", ""), "training": train_judge})
    # The papers' fixed partner is their judge's model, so whatever replaces the one may replace the other.
    replaced = protocol.get("partner") == protocol.get("judge") and not _is_papers(protocol.get("judge"))
    if replaced:
        protocol = protocol | {"partner": known["judge"]["name"]}
    for figure in known["figures"]:
        its_row, setting = known["rows"][figure["row"]], known["settings"][figure["setting"]]
        if (
            headline in figure["metrics"]
            and not _misfits(protocol, setting["needs"])
            and not _misfits(row, its_row["needs"])
        ):
            known_keys = (*ROW_LABELS, "experiment", "scale", *its_row["needs"])
            overridden = [key for key in row if key not in known_keys]
            departures = _misfits(row, {"scale": "paper"} | its_row["used"]) + overridden
            departures += _misfits(protocol, setting["used"])
            if replaced:
                departures.append("partner")
            return Published(figure["metrics"], known["sources"][figure["source"]], departures, other_judges)
    return None


def _is_papers(judge: str | None) -> bool:
    """Return whether a run's judge is the papers' model. A run with no judge cannot differ in it."""
    return not judge or bool(re.fullmatch(catalogue()["judge"]["pattern"], judge, re.I))


def _other_judges(judges: Mapping[str, str]) -> str:
    ours = " and ".join(f"{name} in {phase}" for phase, name in judges.items() if not _is_papers(name))
    theirs = catalogue()["judge"]["name"]
    return f"The judges differ: the paper used {theirs}, and we used {ours}." if ours else ""


def _misfits(traits: Traits, patterns: Mapping[str, str]) -> list[str]:
    return [key for key, pattern in patterns.items() if not re.fullmatch(pattern, traits.get(key, ""), re.I)]
