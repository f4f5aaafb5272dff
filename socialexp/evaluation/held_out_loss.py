"""`benchmark=chats`: how well a model predicts dialogues that it was not trained on."""

import math
from collections.abc import Mapping
from pathlib import Path
from statistics import fmean
from typing import Any, ClassVar

from socialexp.dialogue.chats import Chats, scenario_ids
from socialexp.dialogue.data import DialogueData
from socialexp.dialogue.episodes import Episode
from socialexp.errors import UserError
from socialexp.evaluation.benchmark import Benchmark, Policy
from socialexp.evaluation.dialogue import tally
from socialexp.evaluation.drift import turn_losses
from socialexp.evaluation.scales import Scales
from socialexp.evaluation.statistics import summarise
from socialexp.io.files import write_jsonl
from socialexp.io.hashing import digest, seeded_sample
from socialexp.models.chat import ChatModel
from socialexp.models.local.model import LocalModel, NotGenerating
from socialexp.pipeline import runtime
from socialexp.pipeline.component import Count, component, unkeyed
from socialexp.pipeline.stages import Stage
from socialexp.pipeline.work import each

TOO_LONG = "no turn of it fits the model's context"


@component
class HeldOutLoss(Benchmark):
    """The loss on the cloned speakers' turns, in nats per token, averaged over dialogues.

    Its headline is the log-likelihood, which is minus the loss, since tables and tuning seek the highest.
    """

    source: Chats
    path: Path | None = unkeyed(None)
    """The user's file. The config passes it on to `source`."""
    limit: Count | None = None
    micro_batch_tokens: Count = unkeyed(2048)

    def episodes(self) -> list[Episode]:
        return seeded_sample(self.source.demonstrations(), self.limit, seed=0)

    def evaluation(self, model: ChatModel, policy: Policy, seed: int) -> Stage:
        if not isinstance(model, LocalModel):
            raise UserError(f"A loss needs the token probabilities of a local model, not {model.label()}.")
        return LossEvaluation(benchmark=self, model=model)

    def scales(self) -> Scales:
        return {"log_likelihood": (-math.inf, 0), "loss": (0, math.inf)}

    def check(self) -> None:
        if not self.episodes():
            raise UserError(
                "No dialogue is held out. Raise data.source.held_out, or score another file with "
                "benchmark.path=FILE benchmark.source.split=all."
            )

    def refuse_overlap(self, data: Any) -> None:
        if not (isinstance(data, DialogueData) and isinstance(data.source, Chats)):
            return
        # A dialogue's own id depends on what else its file holds, so those of two files do not compare.
        held_out = self.episodes()
        ids = scenario_ids([*held_out, *data.source.demonstrations()])
        trained = set(ids[len(held_out) :])
        if shared := next((one for one, its in zip(held_out, ids, strict=False) if its in trained), None):
            raise UserError(
                f"The dialogue that opens with {shared.turns[0].text[:60]!r} is both trained on and in "
                f"benchmark={self.name}, and a test that was trained on says nothing. Take it out of one."
            )


@component
class LossEvaluation(Stage):
    """The stage that takes one model's loss on each held-out dialogue."""

    name: ClassVar[str] = "evaluation"
    exports: ClassVar[tuple[str, ...]] = ("episodes.jsonl",)

    benchmark: HeldOutLoss
    model: NotGenerating

    async def build(self, folder: Path) -> Mapping[str, Any]:
        benchmark, episodes = self.benchmark, self.benchmark.episodes()
        rows = await each("Reading held-out dialogues", episodes, self._row, 1)
        if all(row["error"] for row in rows):
            raise UserError(f"No held-out dialogue has a loss, as {TOO_LONG}. Raise model.context.")
        if runtime.current().ranks.is_main:
            write_jsonl(folder / "episodes.jsonl", rows)
        notes = benchmark.source.notes()
        if too_long := sum(row["too_long"] for row in rows):
            notes.append(f"{too_long} held-out turns lie beyond the model's context, and are in no loss.")
        scored = [[episode.record(), benchmark.source.listed_seats(episode.task)] for episode in episodes]
        return {
            "counts": tally(rows)["counts"],
            "metrics": summarise(rows, benchmark.scales()),
            "headline": "log_likelihood",
            "protocol": {"benchmark": benchmark.name, "tasks": digest(scored)[:12], "limit": benchmark.limit},
            "notes": notes,
        }

    async def _row(self, episode: Episode) -> dict[str, Any]:
        runtime.current().check_stop()
        seats = self.benchmark.source.listed_seats(episode.task)
        sides = [(episode.dialogue, seat) for seat in seats]
        by_side = turn_losses(self.model, sides, self.benchmark.micro_batch_tokens)
        turns = [turn for side in by_side for turn in side]
        row = episode.record() | {
            "cluster": episode.task.scenario_id,
            "seats": list(seats),
            "too_long": sum(turn.seat in seats for turn in episode.turns) - len(turns),
        }
        if not turns:
            return row | {"error": TOO_LONG, "metrics": {}}
        loss = fmean(loss for turn in turns for loss in turn)
        return row | {"metrics": {"log_likelihood": -loss, "loss": loss}}
