"""`task=explain`: each utterance's credit in one transcript, by a credit rule or by a reward model."""

import dataclasses
import functools
import math
from pathlib import Path
from typing import Any, ClassVar

from socialexp.dialogue.actions import write_action
from socialexp.dialogue.parties import ModelPlayer
from socialexp.dialogue.prompts import agent_messages
from socialexp.dialogue.sotopia.transcripts import read_transcript
from socialexp.errors import Failure, UserError
from socialexp.io.files import load_json, write_jsonl
from socialexp.methods.credit.recipe import CreditPipeline
from socialexp.methods.credit.rule import Cast
from socialexp.methods.credit.stages import FILE, credit_row
from socialexp.methods.credit.text import credit_text
from socialexp.methods.dialogue_stages import Side
from socialexp.methods.method import Method
from socialexp.models.chat import ChatModel
from socialexp.models.roles import Role
from socialexp.pipeline import runtime
from socialexp.pipeline.blocking import run_to_end
from socialexp.pipeline.component import Count, component, parts
from socialexp.pipeline.work import each
from socialexp.tasks.job import UserPath
from socialexp.tasks.servers import plan_engines_of
from socialexp.training.reward_model.settings import FOLDER
from socialexp.training.reward_model.stage import RewardModel, score


@component
class Explain:
    """The task that prints each utterance's credit in one transcript."""

    outputs: ClassVar[tuple[str, ...]] = (FILE,)

    path: UserPath | None
    episode: Count | str = 1
    speaker: str | None = None
    reward_model: UserPath | None = None
    """The folder of a trained run, whose reward model then replaces the credit rule."""
    max_turns: Count = 20
    method: Method
    model: ChatModel
    judge: Role
    seed: int = 0

    @functools.cached_property
    def sides(self) -> list[Side]:
        """The sides to explain: that of `speaker`, or by default of everyone who takes a turn."""
        if self.path is None:
            raise UserError("task=explain needs a transcript: explain.path=examples/furniture_sale.yaml.")
        episode = read_transcript(self.path, self.episode)
        spoke = {episode.task.characters[turn.seat].name: Side(episode, turn.seat) for turn in episode.turns}
        if not spoke:
            raise UserError(f"{self.path}: episode {self.episode} has no turns. Set another explain.episode.")
        wanted = [
            side for name, side in spoke.items() if (self.speaker or name).casefold() == name.casefold()
        ]
        if not wanted:
            raise UserError(f"{self.speaker} takes no turn. Set explain.speaker to {' or '.join(spoke)}.")
        return wanted

    @property
    def pipeline(self) -> CreditPipeline:
        if not isinstance(self.method, CreditPipeline):
            raise UserError(f"method={self.method.name} gives no credit. Use savoir or sotopia_rl.")
        return self.method

    @functools.cached_property
    def cast(self) -> Cast:
        data = dataclasses.replace(self.pipeline.data, judge=self.judge, max_turns=self.max_turns)
        return self.pipeline.credit.cast(ModelPlayer(model=self.model, policy=self.pipeline.policy), data)

    def check(self) -> None:
        task = self.sides[0].episode.task
        if self.reward_model:
            _held_out_error(self.reward_model)
            return
        if task.game is None and self.cast.needs_rules:
            raise UserError(
                f"{self.path} is no game, so rules can neither play nor score it. "
                "Leave out scale=laptop and the roles set to rules: model=smol judge=local needs no key."
            )
        players = [part for player in self.cast.players or () for part in parts(player)]
        for role in (self.cast.judge, *players):
            if hasattr(role, "check"):
                role.check()
        plan_engines_of([*parts(self.cast.judge), *players])

    def run(self, run_dir: Path) -> None:
        rows = run_to_end(self._rows())
        if errors := [row["error"] for row in rows if row["error"]]:
            raise UserError(
                f"The transcript could not be explained ({errors[0]}). The same command tries again."
            )
        if runtime.current().ranks.is_main:
            write_jsonl(run_dir / FILE, rows)
            print(*map(credit_text, rows), "\n".join(self._notes(run_dir)), sep="\n\n")

    async def _rows(self) -> list[dict[str, Any]]:
        try:
            return await each("credit", self.sides, self._row)
        finally:
            await runtime.current().release()

    async def _row(self, side: Side) -> dict[str, Any]:
        if self.reward_model:
            return await _predicted_row(side, self.reward_model)
        return await credit_row(side, self.pipeline.credit, self.cast, self.seed)

    def _notes(self, run_dir: Path) -> list[str]:
        if self.reward_model:
            notes = [
                "Credit is the predicted reward, 0 to 10, ± the model's error on its held-out scenarios."
            ]
        else:
            notes = [self.pipeline.credit.legend, *self.cast.judge.notes()]
        return [*notes, f"Written to {run_dir / FILE}"]


async def _predicted_row(side: Side, run: Path) -> dict[str, Any]:
    row, error = side.episode.record() | {"seat": side.seat}, _held_out_error(run)
    credit = []
    for turn in side.turns:
        messages = agent_messages(side.episode.dialogue.before(turn), side.seat)
        reply = write_action(side.episode.turns[turn])
        try:
            (value,) = await score(run / FOLDER, messages, [reply])
        except Failure as failure:
            return row | {"credit": [], "error": f"reward model: {failure}"}
        credit.append({"turn": turn, "value": value, "stderr": error})
    return row | {"credit": credit, "error": None}


def _held_out_error(run: Path) -> float | None:
    """Return the held-out RMSE of a run's reward model, or None if no scenario was held out."""
    if not all((run / name).exists() for name in (FOLDER, FILE, "results.json")):
        raise UserError(f"explain.reward_model: {run} is not a finished run of savoir or sotopia_rl.")
    stages = {stage["name"]: stage["figures"] for stage in load_json(run / "results.json")["stages"]}
    squared = stages[RewardModel.name].get("held_out_mse")
    return None if squared is None else math.sqrt(squared)
