"""A group is several episodes of one task and seat. The agent's tokens share their episode's advantage."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from statistics import fmean

from socialexp.dialogue.casting import EXAMPLE
from socialexp.dialogue.episodes import EndRules, play
from socialexp.dialogue.parties import ModelPlayer, Player, Seating, drawn
from socialexp.dialogue.partners import PastPlayer, PoolPlayer
from socialexp.dialogue.policy import DirectPolicy
from socialexp.dialogue.state import Dialogue, Task, Turn
from socialexp.dialogue.tasks import TaskSet
from socialexp.errors import Failure, Unreadable
from socialexp.io.hashing import derive_seed
from socialexp.methods.method import ExampleCall
from socialexp.methods.reward import known
from socialexp.methods.utility import Utility
from socialexp.methods.validation import judged_play_calls
from socialexp.models.messages import Reply
from socialexp.models.roles import Role
from socialexp.pipeline.component import Count, Positive, Share, component
from socialexp.pipeline.usage import Calls
from socialexp.pipeline.work import together
from socialexp.training.rl.live import LiveModel
from socialexp.training.rl.objective import Experience, Group, Objective, Sampler, Step


@dataclass
class Trajectory:
    """The agent's replies in one seat of an episode, and what came of them."""

    partner: str = ""
    """The name of its partner, if a pool drew it."""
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
    """The training partner. None means self-play."""
    judge: Role
    rules: EndRules
    utility: Utility
    group_size: Count
    malformed_penalty: Positive = 0.1
    both_seats: bool = False
    teamwork: Share = 0.0

    @property
    def past_checkpoints(self) -> int:
        return max((one.checkpoints for one in self._members() if isinstance(one, PastPlayer)), default=0)

    def states(self) -> list[tuple[Task, int]]:
        return self.tasks.pairs("both")

    async def experience(self, state: tuple[Task, int], sampler: Sampler, step: Step) -> Experience:
        live = LiveModel(sampler=sampler)
        episodes = await together(self._play(*state, live, number, step) for number in range(self.group_size))
        groups, metrics = [], defaultdict(list)
        # A seat's goals decide what it can earn, so its episodes are compared only with each other.
        for seat in sorted({seat for episode in episodes for seat in episode}):
            played = [episode[seat] for episode in episodes if seat in episode]
            lowest = min(known(one.utility for one in played), default=0.0) - self.malformed_penalty
            rewards = [lowest if one.forfeited else one.utility for one in played]
            for one, reward, advantage in zip(played, rewards, step.advantages(rewards), strict=True):
                # Each turn has a prompt of its own, so to the learner it is a group of one.
                groups += [Group([reply], [advantage], self.policy.temperature) for reply in one.replies]
                metrics["malformed"].append(float(one.forfeited))
                metrics["failed"].append(float(reward is None))
                metrics["reward"] += known([reward])
                if one.partner:
                    metrics[f"partner/{one.partner}"] += known([reward])
        return Experience(groups, dict(metrics), episodes=self.group_size)

    async def _play(
        self, task: Task, seat: int, live: LiveModel, number: int, step: Step
    ) -> dict[int, Trajectory]:
        """Play one episode of a group, and return the trajectory of each seat that is trained."""
        per_group = isinstance(self.partner, PoolPlayer) and self.partner.per_group
        member, partner = drawn(self.partner, step.seed if per_group else derive_seed(step.seed, number))
        trained = range(len(task.characters)) if self.both_seats and not partner else [seat]
        if isinstance(partner, PastPlayer):
            assert step.past
            partner = ModelPlayer(model=step.past, policy=self.policy)
        players = [partner or ModelPlayer(model=live, policy=self.policy)] * len(task.characters)
        trajectories = {}
        for own in trained:
            agent = _Agent(live=live, policy=self.policy, number=number, trajectory=Trajectory(member))
            players[own], trajectories[own] = agent, agent.trajectory
        with suppress(Failure):  # The partner's or the judge's, which leaves the episode without a utility.
            ended = await play(Dialogue(task), Seating(tuple(players), tuple(trained)), self.rules, step.seed)
            if ended.forfeit:
                trajectories[ended.turns[-1].seat].forfeited = True
                return trajectories
            found = await together(self.utility.utility(ended, own, self.judge) for own in trained)
            for trajectory, utility in zip(trajectories.values(), found, strict=True):
                trajectory.utility = utility + self.teamwork * (fmean(found) - utility)
        return trajectories

    def _members(self) -> list[Player | None]:
        return list(self.partner.members.values()) if isinstance(self.partner, PoolPlayer) else [self.partner]

    def calls(self, states: int) -> list[Calls]:
        episodes, judge = states * self.group_size, self.utility.judge(self.judge, 0)
        tasks, rules = self.tasks.tasks(), self.rules
        verdicts = 2 if self.both_seats and None in self._members() else 1  # The other seat is judged too.
        return judged_play_calls(episodes, tasks, rules, self.policy, self.partner, judge, verdicts)

    def example_calls(self) -> Iterator[ExampleCall]:
        yield self.judge, lambda model: self.utility.judge(model, 0).score(EXAMPLE)
