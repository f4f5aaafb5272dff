"""The replies sampled from one prompt, and their ratings."""

import statistics
from collections.abc import Awaitable, Callable, Sequence
from typing import Self

from socialexp.dialogue.state import Dialogue, Turn
from socialexp.methods.dialogue_stages import sampled_turn
from socialexp.methods.lhrl_vgr.rewards import GoalProgress
from socialexp.methods.lhrl_vgr.states import State
from socialexp.methods.reward import Reward, known, ranked_last, unless_failed
from socialexp.models.messages import Reply
from socialexp.pipeline.work import together
from socialexp.training.rl.arrivals import Arriving, all_of

LOWEST = 0.0
"""The most that a malformed sample earns. It is never sent to be rated."""

Read = Callable[[Reply, int], Turn]


class Branch:
    """The replies to one prompt. Only the well-formed ones are rated, and a failed rating is None.

    Goal scores are requested once, when first needed. `metrics` collects everything that was rated.
    """

    def __init__(self, state: State, replies: Sequence[Reply], read: Read, goal: GoalProgress) -> None:
        self.state, self.replies, self.goal = state, replies, goal
        self.turns = [sampled_turn(state.dialogue, reply, read) for reply in replies]
        self.well_formed = [turn for turn in self.turns if turn is not None]
        self.metrics = {"well_formed/reply": [float(turn is not None) for turn in self.turns]}
        self._scores: list[float | None] | None = None

    @classmethod
    async def judged(cls, state: State, arriving: Arriving, read: Read, goal: GoalProgress) -> Self:
        """Return the branch with its goal scores, each of which is requested as soon as its reply ends."""

        async def score(reply: Awaitable[Reply]) -> float | None:
            turn = sampled_turn(state.dialogue, await reply, read)
            return None if turn is None else await _goal_after(goal, state.dialogue, turn)

        scores = await together(map(score, arriving))
        branch = cls(state, await all_of(arriving), read, goal)
        branch._keep([score for score, turn in zip(scores, branch.turns, strict=True) if turn is not None])
        return branch

    @property
    def judged_dialogues(self) -> int:
        """How many goal scores have been requested."""
        return len(self._scores or ())

    def with_malformed(self, rewards: Sequence[float | None]) -> list[float | None]:
        """Return a reward for every reply, given those of the well-formed ones."""
        return ranked_last(self.turns, rewards, LOWEST)

    async def variance(self) -> float | None:
        """Return the population variance of the goal scores after the well-formed replies."""
        scores = known(await self._goal_scores())
        return statistics.pvariance(scores) if scores else None

    async def goal_rewards(self) -> list[float | None]:
        return self._scaled(await self._goal_scores())

    async def mean_goal_reward(self) -> float | None:
        """Return all replies' mean goal reward, or None if every rating failed.

        The mean would then be that of the malformed replies alone, which would punish the plan unfairly.
        """
        if (rewards := await self.goal_rewards()) and not known(rewards):
            return None
        return statistics.fmean(known(self.with_malformed(rewards)))

    async def rewards(self, name: str, reward: Reward[Dialogue, Turn]) -> list[float | None]:
        """Return the scores under `reward`, and log them under `name`."""
        ratings = await reward.checked_scores(name, self.state.dialogue, self.well_formed)
        self.metrics[f"reward/{name}"] = known(ratings)
        return ratings

    async def _goal_scores(self) -> list[float | None]:
        if self._scores is not None:
            return self._scores
        dialogue = self.state.dialogue
        return self._keep(await together(_goal_after(self.goal, dialogue, turn) for turn in self.well_formed))

    def _keep(self, goal_scores: list[float | None]) -> list[float | None]:
        self._scores = goal_scores
        if scores := known(goal_scores):
            self.metrics["goal_variance"] = [statistics.pvariance(scores)]
            self.metrics["reward/goal"] = known(self._scaled(scores))
        return goal_scores

    def _scaled(self, scores: Sequence[float | None]) -> list[float | None]:
        return [None if score is None else self.goal.reward(self.state.score, score) for score in scores]


async def _goal_after(goal: GoalProgress, dialogue: Dialogue, turn: Turn) -> float | None:
    return await unless_failed(goal.score(dialogue.add(turn), turn.seat))
