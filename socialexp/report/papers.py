"""The figures that papers report, and the runs that they may stand beside."""

import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from socialexp.core.files import read_json
from socialexp.report.names import Traits


@dataclass(frozen=True)
class Figure:
    value: float
    source: str


@functools.cache
def catalogue() -> dict[str, Any]:
    return read_json(Path(__file__).with_name("papers.json"))


def paper_figures(row: Traits, benchmark: str, protocol: Traits) -> dict[str, Figure]:
    """By metric. Empty unless a paper ran this method and model on this benchmark, in this setting."""
    known = catalogue()
    for entry in known["figures"]:
        setting = known["settings"][entry["setting"]]
        if (
            benchmark == setting["benchmark"]
            and _fits(protocol, setting["protocol"])
            and _fits(row, known["rows"][entry["row"]])
            # Any further override makes it another experiment than the paper's.
            and not any("." in key for key in row)
        ):
            source = known["sources"][entry["source"]]
            return {metric: Figure(value, source) for metric, value in entry["metrics"].items()}
    return {}


def _fits(traits: Traits, patterns: Mapping[str, str]) -> bool:
    return all(re.fullmatch(pattern, traits.get(key, ""), re.I) for key, pattern in patterns.items())
