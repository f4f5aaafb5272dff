"""A method of your own: clone, play, keep the episodes that scored well, and clone those."""

from statistics import mean

from socialexp import (
    BehaviourCloning,
    ChatModel,
    Count,
    DirectPolicy,
    Episodes,
    Example,
    Examples,
    JudgedEpisodes,
    ModelPlayer,
    Training,
    Utility,
    cloned,
    component,
    turn_examples,
)


@component
class BetterTurns(Examples):
    """The agent's turns in the episodes that scored at least the mean."""

    judged: JudgedEpisodes

    def load(self) -> list[Example]:
        scored = self.judged.scored()
        bar = mean(utility for _, utility in scored)
        better = [side for side, utility in scored if utility >= bar]
        return [example for side in better for example in turn_examples(side.episode, side.seat)]


@component
class FilteredCloning(BehaviourCloning):
    """Each field is a key under `method`. Those of cloning, and `data`, come from the base class."""

    policy: DirectPolicy
    episodes: Count = 500
    utility: Utility = Utility(weights={"goal": 1})

    def train(self, model: ChatModel, seed: int) -> Training:
        # Nothing runs here. Each line describes a stage, which is built later unless it is in the cache.
        clone = self.clone(model, seed)
        played = Episodes.of(self.data, ModelPlayer(model=clone, policy=self.policy), seed, self.episodes)
        judged = JudgedEpisodes.of(self.data, played, self.utility)
        return Training(start=clone, trained=cloned(clone, BetterTurns(judged=judged), self.cloning, seed))
