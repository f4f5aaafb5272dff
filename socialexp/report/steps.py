"""One step axis for all the stages of one name, such as the RL of several rounds."""

from collections.abc import Collection, Iterable


class StepCounter:
    """Numbers steps so that successive stages of one name continue one curve."""

    def __init__(self) -> None:
        self._reached: dict[str, tuple[int, int, set[str]]] = {}
        """By stage name: the running stage's step offset, its latest step, and the metrics logged at it."""

    @property
    def stages(self) -> Collection[str]:
        return self._reached.keys()

    def place(self, stage: str, step: int, metrics: Iterable[str]) -> int:
        """Return the point's step on the shared axis.

        A step may be logged again with other metrics, as validation does.
        """
        start, last, seen = self._reached.get(stage, (0, -1, set()))
        names = set(metrics)
        if step < last or (step == last and names & seen):  # The next stage of this name has begun.
            start += last
        elif step == last:
            names |= seen
        self._reached[stage] = start, step, names
        return start + step
