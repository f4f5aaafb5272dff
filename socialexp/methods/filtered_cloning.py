"""Filtered cloning, a baseline: play, keep the good episodes, clone them, and repeat.

It is the manual's example of a method, so it imports only what `socialexp` exports.
"""

from statistics import mean
from typing import Literal

from socialexp import (
    BehaviourCloning,
    ChatModel,
    CloningSettings,
    Count,
    DialogueData,
    DialogueValidation,
    DirectPolicy,
    Episodes,
    Example,
    Examples,
    JudgedEpisodes,
    LocalModel,
    ModelPlayer,
    Side,
    Training,
    Utility,
    ValidationSettings,
    component,
    in_rounds,
    refined,
    turn_examples,
)

Keep = Literal["above_mean", "best"]
"""Liao et al.'s filter (arXiv 2406.18872), or SOTOPIA-pi's: the best side of each scenario and seat."""


@component
class GoodTurns(Examples):
    """The agent's turns in the sides that pass the filter."""

    judged: JudgedEpisodes
    keep: Keep
    private_weight: float

    def load(self) -> list[Example]:
        sides = self._kept(self.judged.scored())
        return [one for side in sides for one in turn_examples(side.episode, side.seat, self.private_weight)]

    def at_most(self) -> int:
        return len(self.judged.episodes.planned_seats())

    def _kept(self, scored: list[tuple[Side, float]]) -> list[Side]:
        if self.keep == "above_mean":
            bar = mean(utility for _, utility in scored)
            return [side for side, utility in scored if utility > bar]
        worst_first = (side for side, _ in sorted(scored, key=lambda pair: pair[1]))
        return list({(side.episode.task.scenario_id, side.seat): side for side in worst_first}.values())


@component
class FilteredCloning(BehaviourCloning):
    """Each field is a key under `method`. Those of cloning, and `data`, come from the base class."""

    policy: DirectPolicy
    rounds: Count
    episodes: Count
    """How many episodes are played in each round."""
    credit: Utility
    keep: Keep
    sft: CloningSettings
    validation: ValidationSettings

    def train(self, model: ChatModel, seed: int) -> Training:
        return in_rounds(self._round, self.rounds, self.clone(model, seed), self.policy, self.data, seed)

    def _round(self, model: LocalModel, data: DialogueData, seed: int) -> LocalModel:
        # Nothing runs here. Each line describes work, which is done later unless it is in the cache.
        agent = ModelPlayer(model=model, policy=self.policy)
        judged = JudgedEpisodes.of(data, Episodes.of(data, agent, seed, self.episodes), self.credit)
        good = GoodTurns(judged=judged, keep=self.keep, private_weight=self.private_weight)
        return refined(model, good, self.sft, seed, DialogueValidation.of(self.validation, data, agent))
