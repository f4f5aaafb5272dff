"""Episode GRPO, a baseline of ours: GRPO on the utility of whole episodes.

1. Clone strong episodes. [cloning.py: BehaviourCloning.clone]
2. Play a group of whole episodes of one task and seat against the training partner. Each earns its utility,
   a weighted mean of the judge's scores on 0..1. [utility.py: Utility.utility]
3. Normalise the utilities within the group. Every token that the agent wrote carries its episode's advantage.
   Turns are not normalised by index, since the agent chooses when to stop, which would bias that.
   [objective.py: WholeEpisodes.experience] [training/rl/advantages.py: Standardised]
4. Update by GRPO. [training/rl/loss.py: grpo_loss]
"""

from socialexp.dialogue.casting import live_partner
from socialexp.dialogue.parties import ModelPlayer
from socialexp.dialogue.policy import DirectPolicy
from socialexp.errors import UserError
from socialexp.methods.cloning import BehaviourCloning
from socialexp.methods.episode_grpo.objective import WholeEpisodes
from socialexp.methods.method import Training
from socialexp.methods.reinforcement import GroupSize, RlMethod
from socialexp.methods.utility import Utility
from socialexp.methods.validation import DialogueValidation
from socialexp.models.chat import ChatModel
from socialexp.pipeline.component import Positive, Share, component


@component
class EpisodeGrpo(BehaviourCloning, RlMethod):
    """Behaviour cloning, then GRPO with each episode's utility as its reward."""

    policy: DirectPolicy
    credit: Utility
    """How an episode's utility is computed. Every token that the agent wrote in it gets that same credit."""
    group_size: GroupSize = 8
    """The GRPO group size: how many episodes are played of each task and seat."""
    malformed_penalty: Positive = 0.1
    """How far below its group's lowest reward an episode with an unreadable or cut-off turn is scored."""
    both_seats: bool = False
    """Whether an episode against itself trains both seats, each within its own group."""
    teamwork: Share = 0.0
    """How much of each seat's reward in such an episode is the seats' mean utility, and not its own.

    At 1, the update is the gradient of what two copies of the agent earn together.
    """

    def __post_init__(self) -> None:
        if self.teamwork and not self.both_seats:
            raise UserError("method.teamwork shares a reward between two seats. Set method.both_seats=true.")

    def train(self, model: ChatModel, seed: int) -> Training:
        clone, data = self.clone(model, seed), self.data  # Step 1
        agent = ModelPlayer(model=clone, policy=self.policy)
        self.credit.refuse_unscored(data)
        objective = WholeEpisodes(  # Steps 2 and 3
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
        validation = DialogueValidation.of(self.validation, data, agent)  # Step 4
        return Training(start=clone, trained=self.reinforced(clone, objective, seed, validation))
