"""`task=run`: train, evaluate, and fill the run folder."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from socialexp.evaluation.benchmark import Benchmark, Policy
from socialexp.methods.method import Method, Training
from socialexp.models import cache
from socialexp.models.chat import ChatModel
from socialexp.models.local.model import LocalModel
from socialexp.pipeline import runtime, store
from socialexp.pipeline.component import component
from socialexp.pipeline.stages import Stage, in_order
from socialexp.report import live
from socialexp.tasks.outputs import REPORT
from socialexp.tasks.results import Outcome
from socialexp.tasks.servers import plan_engines, try_servers
from socialexp.tasks.thrift import cost_notes


@component
class TrainAndEvaluate:
    """The task that trains a model with a method and evaluates it on a benchmark."""

    method: Method
    model: ChatModel
    policy: Policy
    benchmark: Benchmark
    cost: str = "paper"
    """The option of the `cost` group. The components carry its settings, and the results its name."""
    seed: int = 0
    force: str | tuple[str, ...] = ()
    evaluate_before: bool = False

    @functools.cached_property
    def training(self) -> Training:
        return self.method.train(self.model, self.seed)

    @functools.cached_property
    def evaluation(self) -> Stage:
        return self._evaluation_of(self.training.trained)

    @functools.cached_property
    def evaluation_before(self) -> Stage | None:
        if not self.evaluate_before or self.training.start is self.training.trained:
            return None
        return self._evaluation_of(self.training.start)

    def _evaluation_of(self, model: ChatModel) -> Stage:
        return self.benchmark.beside(self.training.start, self.policy).evaluation(
            model, self.policy, self.seed
        )

    @property
    def stages(self) -> list[Stage]:
        """The final stages, which are the evaluations. All other stages are their dependencies."""
        return [stage for stage in (self.evaluation_before, self.evaluation) if stage]

    @property
    def forced(self) -> tuple[str, ...]:
        return (self.force,) if isinstance(self.force, str) else self.force

    @property
    def cost_notes(self) -> list[str]:
        return cost_notes(self.cost, self.stages)

    @property
    def outputs(self) -> list[str]:
        names = [*REPORT, live.POINTS, live.PAGE]
        names += [name for stage in in_order(self.stages) for name in stage.exports]
        if self.evaluation_before:
            names.append("before")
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
        store.check(self.stages, self.forced)
        plan_engines(pending := store.pending(self.stages, self.forced))
        if pending:
            cache.current().check()
        if data := getattr(self.method, "data", None):
            if hasattr(data, "check"):
                data.check()
            self.benchmark.refuse_overlap(data)

    def run(self, run_dir: Path) -> None:
        try_servers(store.pending(self.stages, self.forced))
        store.build(self.stages, self.forced)
        usage = runtime.current().total_usage()
        if runtime.current().ranks.is_main:
            data = getattr(self.method, "data", None)
            Outcome(
                self.training.trained,
                data,
                self.benchmark,
                self.evaluation,
                self.evaluation_before,
                self.cost_notes,
            ).publish(run_dir, usage)
