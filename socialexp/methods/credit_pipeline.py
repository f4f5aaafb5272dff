"""Clone, play, give each utterance credit, fit a reward model to it, and run GRPO against that.

SAVOIR and Sotopia-RL are this method with different credit rules.
"""

from collections.abc import Mapping
from typing import Annotated

import pydantic

from socialexp.core.component import Count, Positive, component
from socialexp.core.errors import UserError
from socialexp.dialogue.parties import ModelPlayer
from socialexp.dialogue.policy import DirectPolicy
from socialexp.methods.cloning import BehaviourCloning
from socialexp.methods.credit import CreditRule
from socialexp.methods.credit_stages import Credit, Rescale, RewardedTurns, Scope
from socialexp.methods.dialogue_stages import Episodes
from socialexp.methods.method import Training
from socialexp.methods.rewards import Reward
from socialexp.methods.single_turn import SingleTurn
from socialexp.models.chat import ChatModel
from socialexp.training.grpo import Grpo, GrpoSettings
from socialexp.training.reward_model import RegressionRewardModel, RewardModelSettings


@component
class CreditPipeline(BehaviourCloning):
    policy: DirectPolicy
    episodes: Count | None = None
    """That the clone plays. None is one per task and seat."""
    utterances: Count | None = None
    """Of those episodes' utterances, how many get credit and are trained on. None is all."""
    credit: CreditRule
    rescale: Scope = "dataset"
    reward_model: RewardModelSettings
    rewards: Mapping[str, Reward | None]
    """Summed by their weights. None removes one."""
    samples: Annotated[int, pydantic.Field(ge=2)] = 16
    """Replies drawn for each state."""
    malformed_penalty: Positive = 1.0
    """How far a malformed or cut-off reply falls below the worst of its group."""
    shuffle_rewards: bool = False
    """A control, which should learn nothing: deal each group's rewards out at random."""
    grpo: GrpoSettings

    def train(self, model: ChatModel, seed: int) -> Training:
        clone = self.clone(model, seed)
        agent = ModelPlayer(model=clone, policy=self.policy)
        episodes = Episodes.of(self.data, agent, seed, self.episodes)
        cast = self.credit.cast(agent, self.data)
        credit = Credit(episodes=episodes, utterances=self.utterances, rule=self.credit, cast=cast, seed=seed)
        reward_model = RegressionRewardModel(
            model=self.trainable(model),
            examples=RewardedTurns(rescaled=Rescale(credit=credit, scope=self.rescale)),
            settings=self.reward_model,
            seed=seed,
        )
        rewards = {name: reward.bound_to(reward_model) for name, reward in self.rewards.items() if reward}
        if not any(reward.weight for reward in rewards.values()):
            raise UserError("No reward under method.rewards has a weight, so RL could learn nothing.")
        objective = SingleTurn(
            episodes=episodes,
            utterances=self.utterances,
            policy=self.policy,
            samples=self.samples,
            rewards=rewards,
            malformed_penalty=self.malformed_penalty,
            shuffle_rewards=self.shuffle_rewards,
        )
        rl = Grpo(model=clone, objective=objective, settings=self.grpo, seed=seed)
        return Training(start=clone, trained=clone.with_weights(rl))
