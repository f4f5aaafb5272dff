"""Several question benchmarks in one run, and the mean of their accuracies."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, ClassVar

from socialexp.errors import UserError
from socialexp.evaluation.benchmark import Benchmark, Policy
from socialexp.evaluation.questions import ANSWERS, QuestionBenchmark, QuestionEvaluation, count_rows
from socialexp.evaluation.scales import SHARE, Bounds
from socialexp.evaluation.statistics import summarise
from socialexp.io.files import load_jsonl, write_jsonl
from socialexp.models.chat import ChatModel
from socialexp.pipeline import runtime, store
from socialexp.pipeline.component import Count, component, unkeyed
from socialexp.pipeline.progress import say
from socialexp.pipeline.stages import Stage, describe
from socialexp.questions.sets.published import Unavailable


@component
class SuiteEvaluation(Stage):
    """The stage that pools the evaluations of a suite's sets and reports their macro-averaged accuracy."""

    name: ClassVar[str] = "suite"
    exports: ClassVar[tuple[str, ...]] = (ANSWERS,)

    benchmark: str
    evaluations: Mapping[str, QuestionEvaluation]
    missing: Mapping[str, str]
    """The reason why each missing set is unavailable, by the set's name."""

    async def build(self, folder: Path) -> dict[str, Any]:
        figures = {name: store.record(stage)["figures"] for name, stage in self.evaluations.items()}
        mean = _mean_name(len(figures), self.missing)
        rows = pooled_rows({n: load_jsonl(s.folder / ANSWERS) for n, s in self.evaluations.items()}, mean)
        if runtime.current().ranks.is_main:
            write_jsonl(folder / ANSWERS, rows)
        overall = summarise(rows, {mean: SHARE})
        notes = self._notes(mean)
        for note in notes:
            say(note)
        studies = {
            f"{name} {analysis}": study
            for name, one in figures.items()
            for analysis, study in one.get("analyses", {}).items()
        }
        return {
            "counts": count_rows(rows),
            "metrics": {name: one["metrics"]["accuracy"] for name, one in figures.items()}
            | {name: overall[name] for name in (mean, "unparsed")},
            "headline": mean,
            "protocol": {
                "benchmark": self.benchmark,
                "sets": {name: one["protocol"] for name, one in figures.items()},
            },
            "missing": list(self.missing),
            "notes": notes,
            "breakdowns": {
                f"{name} {category}": values
                for name, one in figures.items()
                for category, values in one["breakdowns"].items()
            },
        } | ({"analyses": studies} if studies else {})

    def _notes(self, mean: str) -> list[str]:
        if not self.missing:
            return []
        total = len(self.evaluations) + len(self.missing)
        return [
            (
                f"{mean} is over {len(self.evaluations)} of the {total} sets, "
                f"without {', '.join(self.missing)}. It is not comparable with a mean over all {total}."
            ),
            *(f"{name} was not available. {why}" for name, why in self.missing.items()),
        ]


def _mean_name(sets: int, missing: Mapping[str, str]) -> str:
    """A mean over only some sets gets its own name, so that no table mixes it with the full mean."""
    return f"mean_of_{sets}" if missing else "mean"


def pooled_rows(by_set: Mapping[str, Sequence[Mapping[str, Any]]], mean: str) -> list[dict[str, Any]]:
    """Return all sets' rows, each with its accuracy under its set's name and a pseudo-value under `mean`.

    The pseudo-value (`pull`) is the macro-average plus the row's weighted distance from its set's accuracy.
    These values average to the macro-average and have its sampling variance, so intervals and paired
    differences need no special case.
    """
    scores = {n: [r["metrics"]["accuracy"] for r in rows if r["metrics"]] for n, rows in by_set.items()}
    accuracy = {name: fmean(values) for name, values in scores.items()}
    overall, size = fmean(accuracy.values()), fmean(map(len, scores.values()))
    pooled = []
    for name, rows in by_set.items():
        for row in rows:
            metrics = {}
            if row["metrics"]:
                score = row["metrics"]["accuracy"]
                pull = overall + (score - accuracy[name]) * size / len(scores[name])
                metrics = {name: score, mean: pull, "unparsed": row["metrics"]["unparsed"]}
            where = {"id": f"{name}/{row['id']}", "cluster": f"{name}/{row['cluster']}"}
            pooled.append(
                {**row, **where, "metrics": metrics, "categories": {"set": name, **row["categories"]}}
            )
    return pooled


@component
class Suite(Benchmark):
    """A benchmark made of several question benchmarks."""

    sets: Mapping[str, QuestionBenchmark | None]
    """The benchmarks by name. One that is None is left out, and reported as missing."""
    limit: Count | None = unkeyed(None)
    """The most questions to take from each set. The config passes it on to them."""

    def evaluation(self, model: ChatModel, policy: Policy, seed: int) -> SuiteEvaluation:
        evaluations = {name: one.evaluation(model, policy, seed) for name, one in self._available().items()}
        return SuiteEvaluation(benchmark=self.name, evaluations=evaluations, missing=self._missing)

    def scales(self) -> dict[str, Bounds]:
        names = list(self._available())
        return dict.fromkeys([*names, _mean_name(len(names), self._missing)], SHARE)

    def refuse_overlap(self, data: Any) -> None:
        for benchmark in self._available().values():
            benchmark.refuse_overlap(data)

    def _available(self) -> dict[str, QuestionBenchmark]:
        available = {name: one for name, one in self.sets.items() if one and name not in self._missing}
        if not available:
            raise UserError(f"No set of {self.name} is available. {' '.join(self._missing.values())}")
        return available

    @functools.cached_property
    def _missing(self) -> dict[str, str]:
        missing = {name: "It was left out." for name, benchmark in self.sets.items() if benchmark is None}
        for name, benchmark in self.sets.items():
            try:
                describe(benchmark and benchmark.source)  # This fetches the set's files.
            except Unavailable as error:
                missing[name] = str(error).replace("benchmark.path", f"benchmark.sets.{name}.path")
        return missing
