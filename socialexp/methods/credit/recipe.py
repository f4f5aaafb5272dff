"""The chain of stages that SAVOIR and Sotopia-RL share. They differ only in the credit rule of step 3.

1. Clone strong episodes, with the loss on reply tokens only. [cloning.py: BehaviourCloning.clone]
2. Let the clone play against the training partner. [dialogue_stages.py: Episodes]
3. Give each of its utterances credit. [savoir/recipe.py: GameCredit] [sotopia_rl/recipe.py: RatedCredit]
4. Rescale: x -> (x - min) / (max - min) for each part of the credit, over the data set or each episode.
   Combine the parts and multiply by 10. The raw values are kept. [stages.py: Rescale]
5. Fit a reward model to those targets, from history and utterance, by squared error. Whole scenarios are
   held out. [stages.py: RewardedTurns] [training/reward_model/trainer.py: Regression]
6. Run single-turn GRPO. Sample a group of next turns at a state of step 2, and reward each with that model.
   [objective.py: SingleTurn] [training/rl/advantages.py: Standardised] [training/rl/loss.py: grpo_loss]

Repeating steps 2 to 6 in `rounds` is our addition.
"""

import functools
from collections.abc import Mapping
from typing import Literal

from socialexp.dialogue.data import DialogueData
from socialexp.dialogue.parties import ModelPlayer
from socialexp.dialogue.policy import DirectPolicy
from socialexp.dialogue.state import Dialogue, Turn
from socialexp.errors import UserError
from socialexp.methods.cloning import BehaviourCloning
from socialexp.methods.credit.objective import SingleTurn
from socialexp.methods.credit.reward import CreditSetup
from socialexp.methods.credit.rule import CreditRule
from socialexp.methods.credit.stages import Credit, Rescale, RewardedTurns, Scope
from socialexp.methods.dialogue_stages import Episodes
from socialexp.methods.method import Training
from socialexp.methods.reinforcement import GroupSize, RlMethod
from socialexp.methods.reward import Reward
from socialexp.methods.rounds import in_rounds
from socialexp.methods.validation import DialogueValidation
from socialexp.models.chat import ChatModel
from socialexp.models.local.model import LocalModel
from socialexp.pipeline.component import Count, Positive, component
from socialexp.training.reward_model.settings import RewardModelSettings
from socialexp.training.reward_model.stage import RegressionRewardModel


@component
class CreditPipeline(BehaviourCloning, RlMethod):
    """Behaviour cloning, then single-turn GRPO against a reward model fitted to utterance credit."""

    policy: DirectPolicy
    episodes: Count | None = None
    """How many episodes the cloned model plays. None plays one per task and seat (per task in self-play)."""
    utterances: Count | None = None
    """How many of those episodes' utterances get credit and are trained on. None takes all."""
    credit: CreditRule
    rescale: Scope = "dataset"
    reward_model: RewardModelSettings
    reward_model_from: Literal["base", "policy"] = "base"
    """The reward model's initial weights: those of the model before cloning, or of the current policy."""
    rewards: Mapping[str, Reward[Dialogue, Turn] | None]
    """The rewards by name. RL maximises their weighted sum. Setting one to None removes it."""
    group_size: GroupSize = 16
    """The GRPO group size: how many replies are sampled for each dialogue state."""
    malformed_penalty: Positive = 1.0
    """How far below the lowest reward of its group a malformed or truncated reply is scored."""
    rounds: Count = 1
    """How many rounds of play, credit, reward model fitting and RL to run, each with the latest policy."""

    def train(self, model: ChatModel, seed: int) -> Training:
        clone = self.clone(model, seed)  # Step 1
        self._check_reward_model(clone)
        one_round = functools.partial(self._round, self.untrained(clone, model))
        return in_rounds(one_round, self.rounds, clone, self.policy, self.data, seed)

    def _round(self, base: LocalModel, current: LocalModel, data: DialogueData, seed: int) -> LocalModel:
        agent = ModelPlayer(model=current, policy=self.policy)
        episodes = Episodes.of(data, agent, seed, self.episodes)  # Step 2
        cast = self.credit.cast(agent, data)  # Step 3
        credit = Credit(episodes=episodes, utterances=self.utterances, rule=self.credit, cast=cast, seed=seed)
        rescaled = Rescale(credit=credit, scope=self.rescale)  # Step 4
        reward_model = RegressionRewardModel(  # Step 5
            model=base if self.reward_model_from == "base" else current,
            examples=RewardedTurns(rescaled=rescaled),
            settings=self.reward_model,
            seed=seed,
        )
        setup = CreditSetup(
            base=base, start=current, data=data, policy=self.policy, seed=seed, reward_model=reward_model
        )
        objective = SingleTurn(  # Step 6
            episodes=episodes,
            utterances=self.utterances,
            policy=self.policy,
            group_size=self.group_size,
            rewards={name: r.with_stages(setup) for name, r in self.rewards.items() if r and r.enabled},
            malformed_penalty=self.malformed_penalty,
        )
        return self.reinforced(current, objective, seed, DialogueValidation.of(self.validation, data, agent))

    def _check_reward_model(self, clone: LocalModel) -> None:
        """Raise `UserError` if the reward model's settings do not suit the clone or the credit rule."""
        settings = self.reward_model
        if self.reward_model_from == "policy" and clone.lora and settings.head == "linear":
            raise UserError(
                "A reward model with a linear head cannot start from the policy's adapter. Set "
                "method.reward_model.head=likelihood, model.lora=null or method.reward_model_from=base."
            )
        if settings.ridge and self.credit.credits_alternatives:
            raise UserError(
                "A head fitted in closed form cannot learn from alternatives. "
                "Set method.reward_model.ridge=null, or method.credit.alternatives=0."
            )
