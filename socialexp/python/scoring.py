"""The objectives that reward one reply to one prompt, in the form in which another trainer can use them.

Each gives the `states` that our own RL trains on, and can `write` and `read` one as text. For replies that it
did not sample, `totals` returns each one's total reward and its score from each reward that was applied to
it, and `part` its score from one reward, without the weight.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from socialexp.dialogue.episodes import Episode
from socialexp.dialogue.state import Dialogue
from socialexp.errors import UserError
from socialexp.io.files import load_jsonl
from socialexp.io.hashing import derive_seed
from socialexp.methods.credit.objective import SingleTurn
from socialexp.methods.credit.stages import FILE
from socialexp.methods.dialogue_stages import Side
from socialexp.methods.social_r1.objective import ReasoningObjective, Scores
from socialexp.methods.social_r1.policy import shuffled
from socialexp.models.messages import Reply
from socialexp.pipeline.work import together
from socialexp.questions.item import Item
from socialexp.training.rl.objective import Step


@dataclass(frozen=True)
class TurnScoring:
    """SAVOIR's and Sotopia-RL's rewards for the next turn of a dialogue."""

    objective: SingleTurn
    run_dir: Path | None

    def states(self, seed: int) -> Sequence[Dialogue]:
        if self.run_dir is None:
            if not self.objective.episodes.done:
                raise UserError("These states come from a run's episodes. Call socialexp.run first.")
            return self.objective.states()
        sides = (Side(Episode.from_record(row), row["seat"]) for row in load_jsonl(self.run_dir / FILE))
        return [side.episode.dialogue.before(index) for side in sides for index in side.turns]

    def write(self, state: Dialogue) -> str:
        return json.dumps(Episode("", state.task, state.turns).record())

    def read(self, text: str) -> Dialogue:
        return Episode.from_record(json.loads(text)).dialogue

    async def totals(
        self, state: Dialogue, replies: Sequence[Reply], step: Step
    ) -> tuple[list[float | None], list[Scores]]:
        names, turns = self.objective.rewards, [self.objective.turn(state, one) for one in replies]
        rows = list(zip(*await together(self.part(name, state, replies) for name in names), strict=True))
        totals = [self.objective.total(row) for row, turn in zip(rows, turns, strict=True) if turn]
        return self.objective.with_malformed(turns, totals), [
            dict(zip(names, row, strict=True)) for row in rows
        ]

    async def part(self, name: str, state: Dialogue, replies: Sequence[Reply]) -> list[float | None]:
        turns = [self.objective.turn(state, reply) for reply in replies]
        scores = iter(await self.objective.rewards[name].checked_scores(name, state, [t for t in turns if t]))
        return [next(scores) if turn else None for turn in turns]


@dataclass(frozen=True)
class AnswerScoring:
    """Social-R1's rewards for a reasoned answer to a question."""

    objective: ReasoningObjective

    def states(self, seed: int) -> Sequence[Item]:
        return [shuffled(item, derive_seed(seed, item.id)) for item in self.objective.states()]

    def write(self, state: Item) -> str:
        return json.dumps(asdict(state))

    def read(self, text: str) -> Item:
        given: Mapping[str, Any] = json.loads(text)
        return Item(**{**given, "options": tuple(given["options"]), "rationale": tuple(given["rationale"])})

    async def totals(
        self, state: Item, replies: Sequence[Reply], step: Step
    ) -> tuple[list[float | None], list[Scores]]:
        rows, tau = await self.objective.scores(state, replies), self.objective.curriculum.tau(step)
        return self.objective.totals(rows, tau), rows

    async def part(self, name: str, state: Item, replies: Sequence[Reply]) -> list[float | None]:
        return await self.objective.rewards[name].checked_scores(name, state, replies)
