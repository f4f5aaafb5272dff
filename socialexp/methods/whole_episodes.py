"""RL on whole episodes, which episode GRPO and turn-level PPO share. They differ in each turn's advantage."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from statistics import fmean

from socialexp.dialogue.casting import EXAMPLE, live_partner
from socialexp.dialogue.episodes import EndRules, play
from socialexp.dialogue.parties import ModelPlayer, Player, Seating, drawn
from socialexp.dialogue.partners import PastPlayer, PoolPlayer
from socialexp.dialogue.policy import DirectPolicy
from socialexp.dialogue.state import Dialogue, Task, Turn
from socialexp.dialogue.tasks import TaskSet
from socialexp.errors import Failure, Unreadable, UserError
from socialexp.io.hashing import derive_seed
from socialexp.methods.cloning import BehaviourCloning
from socialexp.methods.method import ExampleCall, Training
from socialexp.methods.reinforcement import RlMethod
from socialexp.methods.reward import known
from socialexp.methods.utility import Utility
from socialexp.methods.validation import DialogueValidation, judged_play_calls
from socialexp.models.chat import ChatModel
from socialexp.models.messages import Reply
from socialexp.models.roles import Role
from socialexp.pipeline.component import Count, Positive, Share, component
from socialexp.pipeline.usage import Calls
from socialexp.pipeline.work import together
from socialexp.training.rl.live import LiveModel
from socialexp.training.rl.objective import Experience, Group, Objective, Sampler, Step
from socialexp.training.rl.settings import CriticSettings


@dataclass
class Played:
    """The agent's replies in one seat of an episode, and what came of them."""

    partner: str = ""
    """The name of its partner, if a pool drew it."""
    replies: list[Reply] = field(default_factory=list)
    states: list[Dialogue] = field(default_factory=list)
    """The dialogue before each reply."""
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
    played: Played

    async def act(self, dialogue: Dialogue, seed: int) -> Turn:
        reply = await self.live.generate(self.policy.request(dialogue, derive_seed(seed, self.number)))
        self.played.replies.append(reply)
        self.played.states.append(dialogue)
        if reply.cut_off:
            raise Unreadable("the turn was cut off")
        return self.policy.read(reply, dialogue.next_seat)


@component
class EpisodeObjective(Objective, ABC):
    """An RL objective that plays a group of episodes per task and seat, and rewards each by its utility."""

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

    @abstractmethod
    def forfeit_reward(self, utilities: Sequence[float]) -> float:
        """Return the reward of a forfeit, given the utilities of the seat's other episodes of the task."""

    @abstractmethod
    def credited(self, played: Sequence[Played], rewards: Sequence[float | None], step: Step) -> Experience:
        """Return the samples of one seat's episodes of a task. A reward is None if its episode failed."""

    async def experience(self, state: tuple[Task, int], sampler: Sampler, step: Step) -> Experience:
        live = LiveModel(sampler=sampler)
        episodes = await together(self._play(*state, live, number, step) for number in range(self.group_size))
        seats, metrics = [], defaultdict(list)
        # A seat's goals decide what it can earn, so its episodes are compared only with each other.
        for seat in sorted({seat for episode in episodes for seat in episode}):
            played = [episode[seat] for episode in episodes if seat in episode]
            lowest = self.forfeit_reward(known(one.utility for one in played))
            rewards = [lowest if one.forfeited else one.utility for one in played]
            seats.append(self.credited(played, rewards, step))
            for one, reward in zip(played, rewards, strict=True):
                metrics["malformed"].append(float(one.forfeited))
                metrics["failed"].append(float(reward is None))
                metrics["reward"] += known([reward])
                if one.partner:
                    metrics[f"partner/{one.partner}"] += known([reward])
        groups = [group for found in seats for group in found.groups]
        trajectories = [trajectory for found in seats for trajectory in found.trajectories]
        return Experience(groups, dict(metrics), self.group_size, trajectories)

    def groups(self, played: Played, advantage: float | None) -> list[Group]:
        """Each turn has a prompt of its own, so to the learner it is a group of one."""
        return [Group([reply], [advantage], self.policy.temperature) for reply in played.replies]

    async def _play(
        self, task: Task, seat: int, live: LiveModel, number: int, step: Step
    ) -> dict[int, Played]:
        """Play one episode of a group, and return what each trained seat played."""
        per_group = isinstance(self.partner, PoolPlayer) and self.partner.per_group
        member, partner = drawn(self.partner, step.seed if per_group else derive_seed(step.seed, number))
        trained = range(len(task.characters)) if self.both_seats and not partner else [seat]
        if isinstance(partner, PastPlayer):
            assert step.past
            partner = ModelPlayer(model=step.past, policy=self.policy)
        players = [partner or ModelPlayer(model=live, policy=self.policy)] * len(task.characters)
        played = {}
        for own in trained:
            agent = _Agent(live=live, policy=self.policy, number=number, played=Played(member))
            players[own], played[own] = agent, agent.played
        with suppress(Failure):  # The partner's or the judge's, which leaves the episode without a utility.
            ended = await play(Dialogue(task), Seating(tuple(players), tuple(trained)), self.rules, step.seed)
            if ended.forfeit:
                played[ended.turns[-1].seat].forfeited = True
                return played
            found = await together(self.utility.utility(ended, own, self.judge) for own in trained)
            for one, utility in zip(played.values(), found, strict=True):
                one.utility = utility + self.teamwork * (fmean(found) - utility)
        return played

    def _members(self) -> list[Player | None]:
        return list(self.partner.members.values()) if isinstance(self.partner, PoolPlayer) else [self.partner]

    def calls(self, states: int) -> list[Calls]:
        episodes, judge = states * self.group_size, self.utility.judge(self.judge, 0)
        tasks, rules = self.tasks.tasks(), self.rules
        verdicts = 2 if self.both_seats and None in self._members() else 1  # The other seat is judged too.
        return judged_play_calls(episodes, tasks, rules, self.policy, self.partner, judge, verdicts)

    def example_calls(self) -> Iterator[ExampleCall]:
        yield self.judge, lambda model: self.utility.judge(model, 0).score(EXAMPLE)


@component
class EpisodeMethod(BehaviourCloning, RlMethod, ABC):
    """Behaviour cloning, then RL with each episode's utility as its reward."""

    policy: DirectPolicy
    credit: Utility
    """How an episode's utility is computed."""
    group_size: Count = 8
    """How many episodes are played of each task and seat."""
    malformed_penalty: Positive = 0.1
    """How far below the lowest utility an episode with an unreadable or cut-off turn is scored."""
    both_seats: bool = False
    """Whether an episode against itself trains both seats, each within its own group."""
    teamwork: Share = 0.0
    """How much of each seat's reward in such an episode is the seats' mean utility, and not its own.

    At 1, the update is the gradient of what two copies of the agent earn together.
    """

    def __post_init__(self) -> None:
        if self.teamwork and not self.both_seats:
            raise UserError("method.teamwork shares a reward between two seats. Set method.both_seats=true.")

    def trained_on(
        self, kind: type[EpisodeObjective], model: ChatModel, seed: int, critic: CriticSettings | None = None
    ) -> Training:
        """Clone the model, and then train it on an objective of this kind."""
        clone, data = self.clone(model, seed), self.data
        agent = ModelPlayer(model=clone, policy=self.policy)
        self.credit.refuse_unscored(data)
        objective = kind(
            tasks=data.task_set,
            policy=self.policy,
            partner=live_partner(data, agent),
            judge=data.judge,
            rules=data.rules,
            utility=self.credit,
            group_size=self.group_size,
            malformed_penalty=self.malformed_penalty,
            both_seats=self.both_seats,
            teamwork=self.teamwork,
        )
        validation = DialogueValidation.of(self.validation, data, agent)
        return Training(start=clone, trained=self.reinforced(clone, objective, seed, validation, critic))
