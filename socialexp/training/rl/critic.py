"""PPO's critic: a second network that values states, and so gives each turn of an episode its advantage.

It is a reward model in form, whose score for an empty reply is the value of the state. One pass over a
trajectory gives both the values for GAE and the loss, which is their squared error from A_t + V(s_t).
"""

import functools
import random
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from torch import Tensor

from socialexp.io.hashing import derive_seed
from socialexp.models.local.model import LocalModel
from socialexp.pipeline import runtime
from socialexp.training.engine import heads, loop, weights
from socialexp.training.engine.optimizers import Optimizer
from socialexp.training.engine.packing import Tree, runs
from socialexp.training.engine.sequences import Encoder
from socialexp.training.reward_model import scorer
from socialexp.training.rl.advantages import advantages, generalised_advantages
from socialexp.training.rl.objective import Trajectory
from socialexp.training.rl.sampling import Collector, Samples
from socialexp.training.rl.settings import CriticSettings


@dataclass
class _Valued:
    """A trajectory's states as tokens, and what the critic has found for each."""

    place: int
    trajectory: Trajectory
    trees: list[Tree]
    values: list[float] = field(default_factory=list)
    advantages: list[float] = field(default_factory=list)

    @property
    def tokens(self) -> int:
        return sum(map(Tree.size, self.trees, [None, *self.trees]))


class Critic(loop.Learner):
    """The critic of one RL stage. Every rank makes the same calls."""

    def __init__(
        self, optimizer: Optimizer, model: LocalModel, settings: CriticSettings, collector: Collector
    ) -> None:
        super().__init__(optimizer)
        self._model, self._settings, self._collector = model, settings, collector
        self._tokens = Encoder(model)

    def learn(self, samples: Samples, rate: float) -> dict[str, float]:
        """Learn from a step's trajectories, and put their advantages into its samples. Return the metrics.

        A trajectory is valued before the critic has learned from it.
        """
        ranks, parts = runtime.current().ranks, self._settings.minibatches
        mine = [
            _Valued(place, one, self._trees(one))
            for place, its in sorted(samples.trajectories.items())
            for one in its
        ]
        for part in range(parts):
            self._fit([one for one in mine if one.place % parts == part], rate * self._settings.rate)

        turns = [(one.place, *turn) for one in mine for turn in zip(one.values, one.advantages, strict=True)]
        everyones = [(rank, *turn) for rank, theirs in enumerate(ranks.gather(turns)) for turn in theirs]
        if not everyones:
            return {}
        # In the order of the places, which does not depend on the number of ranks.
        owners, _, values, raw = zip(*sorted(everyones, key=lambda turn: turn[1]), strict=True)
        own = [one for owner, one in zip(owners, self._compared(raw), strict=True) if owner == ranks.rank]
        replies = (reply for one in mine for reply in one.trajectory.replies)
        by_reply = dict(zip(map(id, replies), own, strict=True))
        for each in samples.passes:
            each.groups = [replace(g, advantages=[by_reply[id(r)] for r in g.replies]) for g in each.groups]
        samples.counts["groups_with_signal"] = sum(map(bool, own))
        return _metrics(values, raw)

    def _trees(self, trajectory: Trajectory) -> list[Tree]:
        # What only the critic reads may take a state past the context that the policy's prompt has fitted.
        end = self._tokens.reply("")
        room = self._tokens.context - len(end)
        return [Tree(self._tokens.prompt(state)[-room:], [end]) for state in trajectory.states]

    def _fit(self, mine: Sequence[_Valued], rate: float) -> None:
        if turns := sum(runtime.current().ranks.gather(sum(len(one.trees) for one in mine))):
            rows = runs(mine, lambda one, _: one.tokens, self._collector.settings.micro_batch_tokens)
            self.update([functools.partial(self._loss, row, turns) for row in rows], rate)

    def _loss(self, row: Sequence[_Valued], turns: int, model: Any) -> Tensor:
        """Value a micro-batch's trajectories, and return its part of the mean loss over so many turns."""
        gamma, gae_lambda = self._settings.gamma, self._settings.gae_lambda
        values = heads.scores(model, [tree for one in row for tree in one.trees])
        for one, its in zip(row, values.split([len(one.trees) for one in row]), strict=True):
            one.values = its.tolist()
            one.advantages = generalised_advantages(one.values, one.trajectory.reward, gamma, gae_lambda)
        targets = values.detach() + values.new_tensor([each for one in row for each in one.advantages])
        return (values - targets).square().sum() / turns

    def _compared(self, raw: Sequence[float]) -> list[float | None]:
        """Apply the run's advantage rule to all the step's turns. A control first shuffles them."""
        dealt = list(raw)
        if self._collector.objective.is_control:
            random.Random(derive_seed(self._collector.seed, "dealt", self.optimizer.updates)).shuffle(dealt)
        return advantages(dealt, self._collector.settings.advantage)

    def idle(self, model: Any) -> Tensor:
        return heads.scores(model, [Tree([0], [[0]])]).sum()

    def save(self, folder: Path) -> None:
        """Save it as a reward model."""
        weights.save(self.optimizer, self._model, folder)
        if runtime.current().ranks.is_main:
            scorer.describe(folder, self._model, offset=0.0, scale=1.0)


def _metrics(values: Sequence[float], errors: Sequence[float]) -> dict[str, float]:
    """Return the curves of a step's values. GAE is each one's distance from its target."""
    metrics = {
        "critic/value": statistics.fmean(values),
        "critic/loss": statistics.fmean(e**2 for e in errors),
    }
    if variance := statistics.pvariance([value + error for value, error in zip(values, errors, strict=True)]):
        metrics["critic/explained"] = 1 - statistics.pvariance(errors) / variance
    return metrics
