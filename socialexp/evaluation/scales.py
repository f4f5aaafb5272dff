"""The scales of the standard metrics. A benchmark declares those of any others in `Benchmark.scales`."""

import math
from collections.abc import Mapping
from statistics import fmean

from socialexp.dialogue.dimensions import DIMENSIONS

Bounds = tuple[float, float]
"""A metric's lowest and highest possible value. An open end is infinite."""
Scales = Mapping[str, Bounds]

SHARE: Bounds = (0, 1)
LENGTH: Bounds = (0, math.inf)
BOUNDS: Scales = {
    **dict.fromkeys(("accuracy", "unparsed", "agreed", "pareto"), SHARE),
    **dict.fromkeys(("reply_words", "reply_tokens", "turns"), LENGTH),
    "overall": (fmean(s.low for s in DIMENSIONS.values()), fmean(s.high for s in DIMENSIONS.values())),
    **{name: (scale.low, scale.high) for name, scale in DIMENSIONS.items()},
}


def as_record(scales: Scales) -> dict[str, list[float | None]]:
    """Return the scales for a JSON file, in which an open end is null."""
    return {name: [end if math.isfinite(end) else None for end in ends] for name, ends in scales.items()}


def from_record(record: Mapping[str, list[float | None]]) -> Scales:
    return {
        name: (-math.inf if low is None else low, math.inf if high is None else high)
        for name, (low, high) in record.items()
    }
