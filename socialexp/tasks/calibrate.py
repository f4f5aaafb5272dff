"""`task=calibrate`: how well a judge, or a credit rule, agrees with people."""

import functools
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Literal

from rich import box
from rich.console import Console
from rich.table import Table

from socialexp.dialogue.judge import ModelJudge
from socialexp.dialogue.parties import ModelPlayer
from socialexp.errors import UserError
from socialexp.evaluation.calibration import FILE, JudgeCalibration, remember
from socialexp.evaluation.casino_calibration import CasinoCalibration
from socialexp.io.files import write_json
from socialexp.methods.credit.calibration import CreditCalibration
from socialexp.methods.credit.recipe import CreditPipeline
from socialexp.methods.method import Method
from socialexp.models.chat import ChatModel
from socialexp.models.roles import Role
from socialexp.pipeline import runtime, store
from socialexp.pipeline.component import Count, component
from socialexp.pipeline.progress import say
from socialexp.pipeline.stages import Stage
from socialexp.report.details import AGREEMENT
from socialexp.report.grid import heading, interval
from socialexp.tasks.run import StagedTask


@component
class Calibrate(StagedTask):
    """The task that measures a judge's or a credit rule's agreement with human ratings."""

    of: Literal["judge", "credit"] = "judge"
    ratings: Literal["sotopia", "casino"] = "sotopia"
    limit: Count | None = None
    judge: Role
    method: Method
    model: ChatModel
    """The model that plays a credit rule's rollouts. It is used as given, without training."""
    seed: int = 0

    outputs: ClassVar[tuple[str, ...]] = (FILE, "calibration.json")

    @functools.cached_property
    def stage(self) -> JudgeCalibration | CasinoCalibration | CreditCalibration:
        if self.ratings == "casino":
            if self.of == "credit":
                raise UserError(
                    "CaSiNo's people rated no utterances. Use calibrate.ratings=sotopia for credit."
                )
            judge = _language_model(self.judge, "their satisfaction and liking in CaSiNo")
            return CasinoCalibration(judge=judge, limit=self.limit)
        if self.of == "judge":
            return JudgeCalibration(judge=ModelJudge(model=_language_model(self.judge)), limit=self.limit)
        if not isinstance(method := self.method, CreditPipeline):
            raise UserError(f"method={method.name} gives no credit. Use method=savoir or method=sotopia_rl.")
        _language_model(method.data.judge)
        cast = method.credit.cast(ModelPlayer(model=self.model, policy=method.policy), method.data)
        if not all(isinstance(player, ModelPlayer) for player in cast.players or ()):
            raise UserError(
                "Rules cannot play SOTOPIA's rollouts. Set method.credit.rollout_agent=model and "
                "method.credit.rollout_partner=model."
            )
        return CreditCalibration(rule=method.credit, cast=cast, limit=self.limit, seed=self.seed)

    @property
    def stages(self) -> list[Stage]:
        return [self.stage]

    def run(self, run_dir: Path) -> None:
        stage = self.stage
        if self.pending() and (calls := sum(c.count for c in stage.calls())):
            say(f"At most {calls:,} API calls, retries aside. calibrate.limit makes them fewer.")
        usage = self.build()
        if runtime.current().ranks.is_main:
            if isinstance(stage, JudgeCalibration):
                remember(stage)
            figures = store.record(stage)["figures"]
            shutil.copyfile(stage.folder / FILE, run_dir / FILE)
            write_json(run_dir / "calibration.json", figures | {"usage": usage.record()})
            show(figures, run_dir)


def _language_model(judge: Role, rated: str = "SOTOPIA episodes") -> ChatModel:
    if not isinstance(judge, ChatModel):
        raise UserError(
            f"People rated {rated}, which {judge.role}={judge.label()} cannot score. "
            f"Use {judge.role}=api or {judge.role}=local."
        )
    return judge


def show(figures: Mapping[str, Any], run_dir: Path) -> None:
    rows = figures.get("dimensions") or figures["credit"]
    columns = [key for key in AGREEMENT if all(key in row for row in rows.values())]
    own = figures.get("ratings") == "casino"
    if own:  # Each item has one rater, so the mean is that rating and no two people can be compared.
        columns = ["one_person", "bias"]
    table = Table("", box=box.SIMPLE_HEAD)
    for key in columns:
        table.add_column(AGREEMENT[key], justify="right")
    for name, row in rows.items():
        entries = [interval(row[key], sign="+" if key == "bias" else "") for key in columns]
        table.add_row(heading(name), *(f"{e.main or '-'}\n{e.detail}" for e in entries))

    console = Console(markup=False, highlight=False, emoji=False, width=110)  # Intervals must not wrap.
    if "dimensions" in figures:
        console.print(f"{figures['judge']} against people's ratings of {figures['episodes']} episodes", table)
        theirs = "person's own rating" if own else "people's mean"
        console.print(f"Bias is the judge's score minus the {theirs}.")
    else:
        rated = f"people's ratings of {figures['utterances']} utterances"
        console.print(f"Credit, judged by {figures['judge']}, against {rated}", table)
    print("Pearson correlations, with 95% intervals over scenarios. A dash: too few ratings vary.")
    print(*figures["notes"], f"Saved in {run_dir / 'calibration.json'}", sep="\n")
