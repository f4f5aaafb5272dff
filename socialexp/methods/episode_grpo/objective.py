"""A group is several episodes of one task and seat. The agent's tokens share their episode's advantage."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from socialexp.dialogue.casting import EXAMPLE
from socialexp.dialogue.episodes import EndRules, play
from socialexp.dialogue.parties import ModelPlayer, Player, Seating
from socialexp.dialogue.policy import DirectPolicy
from socialexp.dialogue.state import Dialogue, Task, Turn
from socialexp.dialogue.tasks import TaskSet
from socialexp.errors import Failure, Unreadable
from socialexp.io.hashing import derive_seed
from socialexp.methods.dialogue_stages import judged_play_calls
from socialexp.methods.method import ExampleCall
from socialexp.methods.reward import known
from socialexp.methods.utility import Utility
from socialexp.models.messages import Reply
from socialexp.models.roles import Role
from socialexp.pipeline.component import Count, Positive, component
from socialexp.pipeline.usage import Calls
from socialexp.pipeline.work import together
from socialexp.training.rl.live import LiveModel
from socialexp.training.rl.objective import Experience, Group, Objective, Sampler, Step


@dataclass
class Trajectory:
    """The agent's replies in one episode, and the episode's outcome."""

    replies: list[Reply] = field(default_factory=list)
    forfeited: bool = False
    utility: float | None = None
    """The episode's utility, or None if the agent forfeited, or the partner or the judge failed."""


@component
class _Agent(Player):
    """A player that samples each turn once from the live policy, and records the reply for training."""

    live: LiveModel
    policy: DirectPolicy
    number: int
    """The episode's index in its group, which varies the agent's seeds.

    The partner's seeds are the same throughout a group (common random numbers), which reduces variance.
    """
    trajectory: Trajectory

    async def act(self, dialogue: Dialogue, seed: int) -> Turn:
        reply = await self.live.generate(self.policy.request(dialogue, derive_seed(seed, self.number)))
        self.trajectory.replies.append(reply)
        if reply.cut_off:
            raise Unreadable("the turn was cut off")
        return self.policy.read(reply, dialogue.next_seat)


@component
class WholeEpisodes(Objective):
    """The RL objective that plays a group of episodes per task and seat, and rewards each by its utility."""

    tasks: TaskSet
    policy: DirectPolicy
    partner: Player | None
    """The training partner. None means self-play, and the partner seat's turns are not trained on."""
    judge: Role
    rules: EndRules
    utility: Utility
    group_size: Count
    malformed_penalty: Positive = 0.1

    def states(self) -> list[tuple[Task, int]]:
        return self.tasks.pairs("both")

    async def experience(self, state: tuple[Task, int], sampler: Sampler, step: Step) -> Experience:
        live = LiveModel(sampler=sampler)
        played = await together(
            self._play(*state, live, number, step.seed) for number in range(self.group_size)
        )
        lowest = min(known(one.utility for one in played), default=0.0) - self.malformed_penalty
        rewards = [lowest if one.forfeited else one.utility for one in played]
        metrics = {
            "reward": known(rewards),
            "malformed": [float(one.forfeited) for one in played],
            "failed": [float(reward is None) for reward in rewards],
        }
        # Each turn has a prompt of its own, so to the learner it is a group of one.
        groups = [
            Group([reply], [advantage], self.policy.temperature)
            for one, advantage in zip(played, step.advantages(rewards), strict=True)
            for reply in one.replies
        ]
        return Experience(groups, metrics, episodes=self.group_size)

    async def _play(self, task: Task, seat: int, live: LiveModel, number: int, seed: int) -> Trajectory:
        agent = _Agent(live=live, policy=self.policy, number=number, trajectory=Trajectory())
        seating = Seating.of(task, agent, self.partner or ModelPlayer(model=live, policy=self.policy), [seat])
        trajectory = agent.trajectory
        with suppress(Failure):  # The partner's or the judge's, which leaves the episode without a utility.
            ended = await play(Dialogue(task), seating, self.rules, seed)
            trajectory.forfeited = bool(ended.forfeit)
            if not ended.forfeit:
                trajectory.utility = await self.utility.utility(ended, seat, self.judge)
        return trajectory

    def calls(self, states: int) -> list[Calls]:
        episodes, judge = states * self.group_size, self.utility.judge(self.judge, 0)
        return judged_play_calls(episodes, self.tasks.tasks(), self.rules, self.policy, self.partner, judge)

    def example_calls(self) -> Iterator[ExampleCall]:
        yield self.judge, lambda model: self.utility.judge(model, 0).score(EXAMPLE)
