"""Turn-level PPO, as in SocialRL (arXiv 2609.09764).

1. Clone strong episodes. [cloning.py: BehaviourCloning.clone]
2. Play whole episodes against the training partner. The agent's last turn earns the episode's utility.
   [whole_episodes.py: EpisodeObjective.experience] [utility.py: Utility.utility]
3. A critic values the state before each of the agent's turns. It also reads the partner's goal.
   [objective.py: critic_messages] [training/rl/critic.py: Critic.learn]
4. Each token carries its turn's advantage, standardised over the step's turns:
       d_t = r_t + gamma V(s_t+1) - V(s_t),    A_t = sum over l of (gamma lambda)^l d_t+l
   [training/rl/advantages.py: generalised_advantages]
5. Update the critic by its squared error from A_t + V(s_t), and the policy by the clipped loss.
   [training/rl/loss.py: grpo_loss]

The reward at the end, what the critic reads and the standardising are our choices.
"""

from socialexp.methods.method import Training
from socialexp.methods.turn_ppo.objective import ValuedTurns
from socialexp.methods.whole_episodes import EpisodeMethod
from socialexp.models.chat import ChatModel
from socialexp.pipeline.component import component
from socialexp.training.rl.settings import CriticSettings


@component
class TurnPpo(EpisodeMethod):
    """Behaviour cloning, then PPO in which an action is a whole turn."""

    critic: CriticSettings

    def train(self, model: ChatModel, seed: int) -> Training:
        return self.trained_on(ValuedTurns, model, seed, self.critic)
