"""`task=run`: train, evaluate, and fill the run folder."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, TypeVar

from socialexp.dialogue.partners import Panel
from socialexp.errors import UserError
from socialexp.evaluation.benchmark import Benchmark, Policy
from socialexp.evaluation.dialogue import DialogueBenchmark
from socialexp.evaluation.measures import Measure, Measuring
from socialexp.evaluation.validation import validation_benchmark
from socialexp.methods.method import Method, Training
from socialexp.methods.partners import panel_record, with_clones
from socialexp.methods.savoir.budgeted import BudgetedSurrogate
from socialexp.models import cache
from socialexp.models.chat import ChatModel
from socialexp.models.local.model import LocalModel
from socialexp.pipeline import runtime, store
from socialexp.pipeline.component import component
from socialexp.pipeline.stages import Stage, in_order
from socialexp.pipeline.usage import Usage
from socialexp.report import live
from socialexp.report.runs import MEASURES
from socialexp.tasks.job import OneOrMore
from socialexp.tasks.outputs import REPORT
from socialexp.tasks.results import Measured, Outcome
from socialexp.tasks.servers import plan_engines, try_servers

T = TypeVar("T")


@component
class StagedTask(ABC):
    """A task whose work is done by stages, which can be planned, cached and forced."""

    force: OneOrMore[str] = ()

    @property
    @abstractmethod
    def stages(self) -> Sequence[Stage]:
        """The final stages. All others are their dependencies."""

    def pending(self) -> list[Stage]:
        return store.pending(self.stages, self.force)

    def check(self) -> None:
        store.check(self.stages, self.force)
        plan_engines(pending := self.pending())
        if pending:
            cache.current().check()

    def build(self) -> Usage:
        """Build the pending stages, and return what all ranks have used."""
        store.build(self.stages, self.force)
        return runtime.current().total_usage()


@component
class TrainAndEvaluate(StagedTask):
    """The task that trains a model with a method and evaluates it on a benchmark."""

    method: Method
    model: ChatModel
    policy: Policy
    benchmark: Benchmark
    cost: str = "paper"
    """The option of the `cost` group. The components carry its settings, and the results its name."""
    seed: int = 0
    score_on: Literal["test", "validation"] = "test"
    evaluate_before: bool = False
    measures: Mapping[str, Measure] | None = None

    @functools.cached_property
    def training(self) -> Training:
        return self._with_clones(self.method).train(self.model, self.seed)

    @functools.cached_property
    def scored_benchmark(self) -> Benchmark:
        if self.score_on == "test":
            return self.benchmark
        return validation_benchmark(getattr(self.method, "data", None), self.benchmark)

    @functools.cached_property
    def seated_benchmark(self) -> Benchmark:
        """The scored benchmark, in which every clone has its player."""
        model, policy = self.training.start, self.policy
        if clone := self.training.clone:
            model, policy = clone.model, replace(policy, dialogue=clone.policy)
        return self._with_clones(self.scored_benchmark).beside(model, policy)

    def _with_clones(self, holder: T) -> T:
        return with_clones(holder, self.method, self.model, self.policy.dialogue, self.seed)

    @functools.cached_property
    def evaluation(self) -> Stage:
        return self._evaluation_of(self.training.trained)

    @functools.cached_property
    def evaluation_before(self) -> Stage | None:
        if not self.evaluate_before or self.training.start is self.training.trained:
            return None
        return self._evaluation_of(self.training.start)

    def _evaluation_of(self, model: ChatModel) -> Stage:
        return self.seated_benchmark.evaluation(model, self.policy, self.seed)

    @functools.cached_property
    def measured(self) -> list[Measured]:
        if not self.measures:
            return []
        if not isinstance(benchmark := self.scored_benchmark, DialogueBenchmark):
            raise UserError(f"Measures describe dialogues, and {benchmark.name} has none. Leave them out.")
        found = []
        for name, measure in self.measures.items():
            of = functools.partial(Measuring, measure=self._with_clones(measure), tasks=benchmark.source)
            before = of(evaluation=self.evaluation_before) if self.evaluation_before else None
            found.append(Measured(name, measure, of(evaluation=self.evaluation), before))
        return found

    @property
    def stages(self) -> list[Stage]:
        measuring = (stage for one in self.measured for stage in (one.before, one.after))
        return [stage for stage in (self.evaluation_before, self.evaluation, *measuring) if stage]

    @property
    def cost_notes(self) -> list[str]:
        return _cost_notes(self.cost, self.stages)

    @property
    def outputs(self) -> list[str]:
        names = [*REPORT, live.POINTS, live.PAGE]
        names += [name for stage in in_order(self.stages) for name in stage.exports]
        if self.evaluation_before:
            names.append("before")
        if self.measures:
            names.append(MEASURES)
        if isinstance(model := self.training.trained, LocalModel) and model.trained:
            # Another's adapter beside whole weights would be loaded in their place.
            names += ["adapter"] if model.lora else ["adapter", "model"]
        return names

    def reproduces(self, results: Mapping[str, Any]) -> bool:
        """Return whether these stored results came from the very evaluations that this task ends in."""
        stored = [f"{stage['name']}-{stage['key']}" for stage in results.get("stages", [])]
        if stored[-1:] != [self.evaluation.folder.name]:
            return False
        if self.evaluation_before:
            return self.evaluation_before.folder.name in stored
        return "before" not in results

    def check(self) -> None:
        super().check()
        if data := getattr(self.method, "data", None):
            if hasattr(data, "check"):
                data.check()
            self.scored_benchmark.refuse_overlap(data)

    def run(self, run_dir: Path) -> None:
        try_servers(self.pending())
        usage = self.build()
        if runtime.current().ranks.is_main:
            data = getattr(self.method, "data", None)
            partner = getattr(self.seated_benchmark, "partner", None)
            Outcome(
                self.training.trained,
                data,
                self.scored_benchmark,
                self.evaluation,
                self.evaluation_before,
                self.cost_notes,
                panel_record(partner, self.training.trained) if isinstance(partner, Panel) else None,
            ).publish(run_dir, usage, self.measured)


def _cost_notes(cost: str, stages: Sequence[Stage]) -> list[str]:
    """Return how these stages' training is judged differently from `cost=paper`, or that it is not.

    The note is read off the components, so it stays true if the command line undoes a saving.
    """
    if cost == "paper":
        return []
    parts = [part for stage in in_order(stages) for part in stage.components()]
    changes = []
    if any(isinstance(part, BudgetedSurrogate) for part in parts):
        changes.append("Shapley values come from a surrogate on a budget of judged dialogues")
    if any(
        isinstance(part, ChatModel) and part.role == "train_judge" and part.omits_reasons for part in parts
    ):
        changes.append("the training judge gives scores without reasons")
    if not changes:
        return [
            (
                f"cost={cost} changes no result of this run, which has neither KernelSHAP credit to replace "
                "nor a training judge's reasons to leave out."
            )
        ]
    return [f"With cost={cost}, {', and '.join(changes)}."]
