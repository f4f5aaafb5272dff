"""Live training curves, written to a job's run folder while it runs."""

import json
import time
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from socialexp.io.files import FORMAT, write_text
from socialexp.report import charts
from socialexp.report.write import template

POINTS, PAGE = "curves.jsonl", "curves.html"
REFRESH = 10
"""Seconds between redraws of the page."""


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


class LiveCurves:
    """Appends each point to curves.jsonl, and draws them all in curves.html, which reloads itself."""

    def __init__(self, run_dir: Path) -> None:
        self._run_dir, self._steps = run_dir, StepCounter()
        self._points: list[dict[str, Any]] = []
        self._drawn = -float("inf")

    def log(self, stage: str, step: int, metrics: Mapping[str, float]) -> None:
        point = {"stage": stage, "step": self._steps.place(stage, step, metrics), "metrics": dict(metrics)}
        with (self._run_dir / POINTS).open("a" if self._points else "w", encoding="utf-8") as file:
            file.write(json.dumps({"format": FORMAT, **point}) + "\n")
        self._points.append(point)
        if time.monotonic() - self._drawn >= REFRESH:
            groups = charts.grouped([("this attempt", 0, self._points)])
            page = template(PAGE).render(title=self._run_dir.name, curves=groups, refresh=REFRESH)
            write_text(self._run_dir / PAGE, page)
            self._drawn = time.monotonic()

    def finish(self) -> None:
        """Delete the live page, since the finished job's report has the complete curves."""
        (self._run_dir / PAGE).unlink(missing_ok=True)
