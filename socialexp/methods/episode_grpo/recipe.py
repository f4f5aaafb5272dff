"""Episode GRPO, a baseline of ours: GRPO on the utility of whole episodes.

1. Clone strong episodes. [cloning.py: BehaviourCloning.clone]
2. Play a group of whole episodes of one task and seat against the training partner. Each earns its utility,
   a weighted mean of the judge's scores on 0..1.
   [whole_episodes.py: EpisodeObjective.experience] [utility.py: Utility.utility]
3. Normalise the utilities within the group. Every token that the agent wrote carries its episode's advantage.
   Turns are not normalised by index, since the agent chooses when to stop, which would bias that.
   [objective.py: WholeEpisodes.credited] [training/rl/advantages.py: Standardised]
4. Update by GRPO. [training/rl/loss.py: grpo_loss]
"""

from socialexp.methods.episode_grpo.objective import WholeEpisodes
from socialexp.methods.method import Training
from socialexp.methods.reinforcement import GroupSize
from socialexp.methods.whole_episodes import EpisodeMethod
from socialexp.models.chat import ChatModel
from socialexp.pipeline.component import component


@component
class EpisodeGrpo(EpisodeMethod):
    """Behaviour cloning, then GRPO with each episode's utility as its reward."""

    group_size: GroupSize = 8

    def train(self, model: ChatModel, seed: int) -> Training:
        return self.trained_on(WholeEpisodes, model, seed)
