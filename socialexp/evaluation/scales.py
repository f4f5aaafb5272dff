"""The lowest and highest value of each bounded metric, which its intervals stay within."""

Scale = tuple[float, float]

_SCALES: dict[str, Scale] = {"accuracy": (0, 1)}


def scale_of(metric: str) -> Scale | None:
    return _SCALES.get(metric)
