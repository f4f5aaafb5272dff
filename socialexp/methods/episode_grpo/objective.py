"""A group is several episodes of one task and seat. The agent's tokens share their episode's advantage."""

from collections.abc import Sequence

from socialexp.methods.whole_episodes import EpisodeObjective, Played
from socialexp.pipeline.component import component
from socialexp.training.rl.objective import Experience, Step


@component
class WholeEpisodes(EpisodeObjective):
    """The RL objective that compares each episode's utility with the others of its group."""

    def forfeit_reward(self, utilities: Sequence[float]) -> float:
        return min(utilities, default=0.0) - self.malformed_penalty

    def credited(self, played: Sequence[Played], rewards: Sequence[float | None], step: Step) -> Experience:
        found = zip(played, step.advantages(rewards), strict=True)
        return Experience([group for one, advantage in found for group in self.groups(one, advantage)])
