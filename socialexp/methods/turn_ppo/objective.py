"""Each seat's episode is a trajectory for the critic, which reads the partner's goal too."""

from collections.abc import Sequence

from socialexp.dialogue.prompts import agent_messages
from socialexp.dialogue.state import Dialogue
from socialexp.methods.whole_episodes import EpisodeObjective, Played
from socialexp.models.messages import Message, system
from socialexp.pipeline.component import component
from socialexp.training.rl.objective import AWAITS_CRITIC, Experience, Step, Trajectory


def critic_messages(dialogue: Dialogue) -> list[Message]:
    """Return the next speaker's prompt, with its partner's goal added to the briefing."""
    seat = dialogue.next_seat
    briefing, *turns = agent_messages(dialogue, seat)
    hidden = (f"Your partner's goal:\n{goal}" for at, goal in enumerate(dialogue.task.goals) if at != seat)
    return [system("\n".join([briefing["content"], *hidden])), *turns]


@component
class ValuedTurns(EpisodeObjective):
    """The RL objective that leaves the advantage of each turn to a critic."""

    def forfeit_reward(self, utilities: Sequence[float]) -> float:
        return -self.malformed_penalty  # The critic compares all tasks, so this is below any utility.

    def credited(self, played: Sequence[Played], rewards: Sequence[float | None], step: Step) -> Experience:
        groups, trajectories = [], []
        for one, reward in zip(played, rewards, strict=True):
            groups += self.groups(one, None if reward is None else AWAITS_CRITIC)
            if reward is not None and one.replies:
                trajectories.append(Trajectory(list(map(critic_messages, one.states)), one.replies, reward))
        return Experience(groups, trajectories=trajectories)
