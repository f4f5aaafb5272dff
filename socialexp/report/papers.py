"""The figures that papers report, and the runs that they may stand beside.

In papers.json, a figure belongs to a row (what was trained) and a setting (how it was evaluated). Each has
patterns that a run `needs` to match, and others for what the paper `used`, from which a run may depart.
"""

import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from socialexp.core.files import read_json
from socialexp.report.names import ROW_LABELS, Traits


@dataclass(frozen=True)
class Published:
    metrics: Mapping[str, float]
    source: str
    departures: list[str]
    """The settings in which the run is not the paper's."""


@functools.cache
def catalogue() -> dict[str, Any]:
    return read_json(Path(__file__).with_name("papers.json"))


def published(row: Traits, protocol: Traits, headline: str) -> Published | None:
    """What a paper reports for this method on this benchmark, with this partner and judge."""
    known = catalogue()
    for figure in known["figures"]:
        its_row, setting = known["rows"][figure["row"]], known["settings"][figure["setting"]]
        if (
            headline in figure["metrics"]
            and not _misfits(protocol, setting["needs"])
            and not _misfits(row, its_row["needs"])
        ):
            overridden = [
                key for key in row if key not in (*ROW_LABELS, "experiment", "scale", *its_row["needs"])
            ]
            departures = _misfits(row, {"scale": "paper"} | its_row["used"]) + overridden
            departures += _misfits(protocol, setting["used"])
            return Published(figure["metrics"], known["sources"][figure["source"]], departures)
    return None


def _misfits(traits: Traits, patterns: Mapping[str, str]) -> list[str]:
    return [key for key, pattern in patterns.items() if not re.fullmatch(pattern, traits.get(key, ""), re.I)]
