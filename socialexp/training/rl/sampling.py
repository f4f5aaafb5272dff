"""Drawing one step's samples: its states, their experiences, and refills for those without signal."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from socialexp.errors import Failure
from socialexp.io.hashing import derive_seed
from socialexp.pipeline import runtime
from socialexp.pipeline.work import together
from socialexp.training.engine.loop import batch_at
from socialexp.training.rl.live import Tallied
from socialexp.training.rl.micro_batches import GroupPass, into_passes, token_count, usable
from socialexp.training.rl.objective import Experience, Group, Objective, Sampler, Step, Trajectory
from socialexp.training.rl.past import PastPolicies
from socialexp.training.rl.settings import GrpoSettings


@dataclass
class Samples:
    """One rank's samples for a step, as micro-batches, with their counts and metrics."""

    passes: list[GroupPass]
    counts: dict[str, int]
    observations: dict[str, list[float]]
    trajectories: dict[int, Sequence[Trajectory]]
    """Those of each state, by its place in the step's batch."""


@dataclass(frozen=True)
class Collector:
    """Draws and scores this rank's share of a step. It calls no collective, so steps may overlap."""

    objective: Objective
    states: Sequence[Any]
    settings: GrpoSettings
    seed: int
    past: PastPolicies | None = None

    async def samples(self, step: int, sampler: Sampler) -> Samples:
        """Return a step's samples. Each place in its batch is refilled until it has signal, up to the limit.

        A place's states and seeds depend on no other place, and so not on the number of ranks.
        """
        places = runtime.current().ranks.share(range(self.settings.states_per_step))
        kept: dict[int, Experience | None] = {}
        drawn: list[Experience | None] = []
        past = self.past.at(step) if self.past else None
        begun = Step(step, self.settings.steps, 0, self.settings.advantage, past)
        for refill in range(self.settings.refills + 1):
            states, seed = self._batch(step, refill)
            found = await together(
                self._experience(states[place], sampler, replace(begun, seed=derive_seed(seed, step, place)))
                for place in places
            )
            drawn += found
            kept.update(zip(places, found, strict=True))
            places = [place for place in places if not any(map(_has_signal, _groups([kept[place]])))]
            if not places:
                break

        groups = [group for group in map(usable, _groups(list(kept.values()))) if group.replies]
        counts = _counts(drawn, token_count(groups))
        if self.settings.refills:
            counts |= {"refills": len(drawn) - len(kept), "unfilled": len(places)}
        # Without a KL term, a group whose advantages are all zero only adds to the loss's token count.
        trained = groups if self.settings.kl else list(filter(_has_signal, groups))
        passes = into_passes(trained, self.settings.micro_batch_tokens)
        trajectories = {place: experience.trajectories for place, experience in kept.items() if experience}
        return Samples(passes, counts, _observations(drawn), trajectories)

    def _batch(self, step: int, refill: int) -> tuple[list[Any], int]:
        """Return a state for each place, and their seed. Each round of refills has an order of its own."""
        seed = derive_seed(self.seed, "refill", refill) if refill else self.seed
        return batch_at(self.states, step, self.settings.states_per_step, seed), seed

    async def _experience(self, state: Any, sampler: Sampler, step: Step) -> Experience | None:
        try:
            return await self.objective.experience(state, Tallied(sampler), step)
        except Failure:
            return None


def _groups(experiences: Sequence[Experience | None]) -> list[Group]:
    return [group for experience in experiences if experience for group in experience.groups]


def _has_signal(group: Group) -> bool:
    return any(group.advantages)


def _counts(drawn: Sequence[Experience | None], tokens: int) -> dict[str, int]:
    groups = _groups(drawn)
    return {
        "states": len(drawn),
        "failed_states": drawn.count(None),
        "samples": sum(len(group.replies) for group in groups),
        "failed_samples": sum(advantage is None for group in groups for advantage in group.advantages),
        "groups": len(groups),
        "groups_with_signal": sum(map(_has_signal, groups)),
        "tokens": tokens,
        "episodes_played": sum(experience.episodes for experience in filter(None, drawn)),
    }


def _observations(drawn: Sequence[Experience | None]) -> dict[str, list[float]]:
    """Return the metrics of all that was drawn. The states that were kept alone would bias the reward."""
    observations: dict[str, list[float]] = defaultdict(list)
    for experience in filter(None, drawn):
        for name, values in experience.metrics.items():
            observations[name] += values
    for reply in (reply for group in _groups(drawn) for reply in group.replies):
        observations["prompt_tokens"].append(len(reply.prompt_ids))
        observations["completion_tokens"].append(len(reply.token_ids))
        observations["cut_off"].append(reply.cut_off)
    return observations
