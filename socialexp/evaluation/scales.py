"""The lowest and highest value of each bounded metric, which its intervals stay within."""

from statistics import fmean

from socialexp.dialogue.dimensions import DIMENSIONS

Bounds = tuple[float, float]

BOUNDS: dict[str, Bounds] = {
    "accuracy": (0, 1),
    "overall": (fmean(s.low for s in DIMENSIONS.values()), fmean(s.high for s in DIMENSIONS.values())),
    **{name: (scale.low, scale.high) for name, scale in DIMENSIONS.items()},
}
