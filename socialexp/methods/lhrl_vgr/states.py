"""The states that RL trains on: prefixes of the cloned model's episodes, each with its goal score."""

import math
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import pydantic

from socialexp.dialogue.rules import most_turns
from socialexp.dialogue.state import Dialogue
from socialexp.dialogue.tasks import check_rules_apply
from socialexp.errors import UserError
from socialexp.io.files import load_jsonl, write_jsonl
from socialexp.io.hashing import derive_seed
from socialexp.methods.dialogue_stages import Episodes
from socialexp.methods.lhrl_vgr.rewards import GoalProgress
from socialexp.methods.reward import unless_failed
from socialexp.pipeline import failures, runtime
from socialexp.pipeline.component import Count, Share, component
from socialexp.pipeline.stages import Stage
from socialexp.pipeline.usage import Calls
from socialexp.pipeline.work import each

FILE = "states.jsonl"


@dataclass(frozen=True)
class State:
    """A dialogue prefix at which the agent speaks next."""

    dialogue: Dialogue
    score: float
    """The goal score of the seat whose turn it is."""


@component
class StateChoice:
    """Settings that choose which dialogue prefixes become training states."""

    scored: Count | None = None
    """How many of the agent's turns are sampled and judged. None takes all."""
    met_from: Annotated[float, pydantic.Field(ge=0, le=10)] = 8.0
    """The lowest goal score at which a goal counts as met."""
    keep_met: Share = 0.2
    """The fraction to keep of the states whose goal is already met. All other states are kept."""


@component
class TrainingStates(Stage):
    """The stage that scores dialogue prefixes for their goal, and keeps mostly those where it is unmet."""

    name = "states"
    judging_can_wait = True

    episodes: Episodes
    goal: GoalProgress
    choice: StateChoice
    seed: int

    def check(self) -> None:
        check_rules_apply(self.episodes.tasks, self.goal.judge)

    async def build(self, folder: Path) -> Mapping[str, Any]:
        places = [(side.episode, index) for side in self.episodes.sides() for index in side.turns]
        random.Random(derive_seed(self.seed, self.name)).shuffle(places)
        drawn = places[: self.choice.scored]

        async def score(dialogue: Dialogue) -> float | None:
            return await unless_failed(self.goal.score(dialogue, dialogue.next_seat))

        scores = await each(self.name, [episode.dialogue.before(index) for episode, index in drawn], score)
        rows: list[dict[str, Any]] = [
            {"episode": episode.id, "turn": index, "score": found}
            for (episode, index), found in zip(drawn, scores, strict=True)
            if found is not None
        ]
        if not rows:
            raise UserError(f"train_judge scored none of {len(drawn)} training states. Choose another.")
        unmet = [row for row in rows if row["score"] < self.choice.met_from]
        met = [row for row in rows if row["score"] >= self.choice.met_from]
        kept = unmet + met[: math.ceil(self.choice.keep_met * len(met))]
        if runtime.current().ranks.is_main:
            write_jsonl(folder / FILE, kept)
        failed = len(drawn) - len(rows)
        lost = f"train_judge failed on {failed} of {len(drawn)} states, which were not trained on."
        total = failures.sums((index, found is None) for (_, index), found in zip(drawn, scores, strict=True))
        notes = [*self.goal.judge.notes(), *failures.notes(lost, total)]
        counts = {"states": len(kept), "goal_met": len(met), "episodes_played": len(drawn)}
        return counts | {"failed": failed, "notes": notes}

    def load(self) -> list[State]:
        dialogues = {side.episode.id: side.episode.dialogue for side in self.episodes.sides()}
        rows = load_jsonl(self.folder / FILE)
        return [State(dialogues[row["episode"]].before(row["turn"]), row["score"]) for row in rows]

    def calls(self) -> Sequence[Calls]:
        by_seat = [most_turns(self.episodes.tasks.tasks(), self.episodes.rules.max_turns, s) for s in (0, 1)]
        turns = sum(by_seat[seat] for seat in self.episodes.planned_seats())
        return self.goal.calls(min(turns, self.choice.scored or turns), self.prompt_tokens())

    def prompt_tokens(self) -> float:
        """Return the estimated tokens in the judge's prompt for a state, which averages half an episode."""
        return self.episodes.judged_tokens(self.episodes.rules.max_turns // 2)
