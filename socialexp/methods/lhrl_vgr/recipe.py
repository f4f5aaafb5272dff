"""LHRL-VGR (arXiv 2608.05832). One policy writes thinking and a strategy, and then a reply from the dialogue
and the strategy alone. [policy.py: TsrPolicy]

1. Teach that format, by cloning turns with plans that a teacher writes for them. [teaching.py: Plans]
   It may start from a clone that does not plan, which is then the partner. [recipe.py: PlainClone]
2. Take states from the clone's episodes, mostly those whose goal score b is low. [states.py: TrainingStates]
3. At a state, sample M plans and K replies to each. With a the goal score once a reply is appended:
       d = a - b;  g = d / (10 - b) if d > 0, d / b if d < 0, else 0
       r_goal    = (g + 1) / 2                                      [rewards.py: GoalProgress.reward]
       r_follow  = a rating of how well it carries out the strategy [rewards.py: StrategyFollowing]
       r_fresh   = 1 - top n-gram overlap with its earlier turns    [rewards.py: Freshness]
       r_content = a rating of the strategy's completeness          [rewards.py: StrategyCompleteness]
       r_reply   = (r_goal if Var_k(a) > theta else r_follow) x r_fresh
                                                   [routers.py: VarianceGate] [branch.py: Branch.variance]
       A_reply   = norm(r_reply), among the K replies to one plan   [objective.py: TwoStage._reply_group]
       A_plan    = alpha norm(r_content) + (1 - alpha) norm(mean_k r_goal), among the M plans
                          [objective.py: TwoStage._plan_advantages] [branch.py: Branch.mean_goal_reward]
   A malformed sample ranks last, at 0 or less. norm is [training/rl/advantages.py: Standardised].
4. Update both levels in one GRPO step. [training/rl/loss.py: grpo_loss]

The ablations are other routers, [objective.py: Schedule] and [objective.py: SingleStage].
"""

from dataclasses import replace
from typing import Annotated, Any

import pydantic

from socialexp.dialogue.casting import against_clone
from socialexp.dialogue.data import DialogueData
from socialexp.dialogue.parties import ModelPlayer
from socialexp.dialogue.policy import DirectPolicy
from socialexp.errors import UserError
from socialexp.methods.cloning import BehaviourCloning
from socialexp.methods.dialogue_stages import Demonstrations, Dialogues, Episodes
from socialexp.methods.lhrl_vgr.objective import Schedule, SingleStage, TwoStage
from socialexp.methods.lhrl_vgr.policy import SingleStagePolicy, TsrPolicy
from socialexp.methods.lhrl_vgr.rewards import Rewards
from socialexp.methods.lhrl_vgr.routers import Router, StrategyMode
from socialexp.methods.lhrl_vgr.states import StateChoice, TrainingStates
from socialexp.methods.lhrl_vgr.teaching import PlannedTurns, Plans
from socialexp.methods.method import Training
from socialexp.methods.reinforcement import GroupSize, RlMethod
from socialexp.methods.reward import Setup
from socialexp.methods.validation import DialogueValidation
from socialexp.models.chat import ChatModel
from socialexp.models.local.model import LocalModel
from socialexp.pipeline.component import Count, Positive, Share, component
from socialexp.training.engine.settings import CloningSettings
from socialexp.training.rl.objective import Objective
from socialexp.training.sft.stage import cloned


def _refuse_planless(policy: Any) -> Any:
    if not isinstance(policy, TsrPolicy | SingleStagePolicy):
        raise UserError("method=lhrl_vgr trains a policy that plans. Use policy=tsr or policy=tsr_single.")
    return policy


@component
class PlainClone:
    """A clone that does not plan. With the keys of a run of `method=cloning`, it is that run's model."""

    demonstrations: Count | None = None
    private_weight: Positive = 1.0
    cloning: CloningSettings
    policy: DirectPolicy

    def player(self, data: DialogueData, model: ChatModel, seed: int) -> ModelPlayer:
        method = BehaviourCloning(
            name="lhrl_vgr",
            data=data,
            demonstrations=self.demonstrations,
            private_weight=self.private_weight,
            cloning=self.cloning,
        )
        return ModelPlayer(model=method.clone(model, seed), policy=self.policy)


@component
class LhrlVgr(RlMethod):
    """Hierarchical RL on plans and replies, where a router chooses the replies' reward."""

    data: Dialogues
    policy: Annotated[TsrPolicy | SingleStagePolicy, pydantic.BeforeValidator(_refuse_planless)]
    plain_clone: PlainClone | None = None
    """If given, plans are taught to this clone, and every partner that is a clone is of its kind."""
    demonstrations: Count | None = None
    """How many episodes to clone from. None takes all of the data's own, or one teacher episode per task."""
    planned_turns: Count
    """How many turns of those episodes get a plan and are cloned."""
    teacher_tokens: Count
    cloning: CloningSettings | None
    """None starts from the model as it is given, which must already write plans."""
    episodes: Count | None = None
    """How many episodes the cloned model plays. None plays one per task and seat (per task in self-play)."""
    states: StateChoice
    plans: GroupSize
    replies: GroupSize
    alpha: Share
    """The weight of completeness in a plan's advantage. Its replies' mean goal reward gets 1 - alpha."""
    rewards: Rewards
    router: Router
    schedule: Schedule

    def train(self, model: ChatModel, seed: int) -> Training:
        plain = self.plain_clone.player(self.data, model, seed) if self.plain_clone else None
        data = against_clone(self.data, plain) if plain else self.data
        clone = self._clone(self.trainable(plain.model if plain else model), seed)  # Step 1
        agent = ModelPlayer(model=clone, policy=self.policy)
        episodes = Episodes.of(data, agent, seed, self.episodes)  # Step 2
        states = TrainingStates(episodes=episodes, goal=self.rewards.goal, choice=self.states, seed=seed)
        base = self.untrained(clone, model)
        setup = Setup(base=base, start=clone, data=data, policy=self.policy, seed=seed)
        objective = self._objective(states, setup)  # Step 3
        validation = DialogueValidation.of(self.validation, data, agent)  # Step 4
        return Training(start=clone, trained=self.reinforced(clone, objective, seed, validation), clone=plain)

    def _clone(self, base: LocalModel, seed: int) -> LocalModel:
        if not self.cloning:
            return base
        plans = Plans(
            demonstrations=Demonstrations.of(self.data, seed, self.demonstrations),
            teacher=self.data.teacher,
            turns=self.planned_turns,
            max_tokens=self.teacher_tokens,
            names_mode=isinstance(self.policy, TsrPolicy) and self.policy.names_mode,
            seed=seed,
        )
        # Cloning uses only the policy's prompts, so its sampling settings are kept out of the cache key.
        prompts = replace(self.policy, plan_tokens=1, max_tokens=1, temperature=0.0)
        return cloned(base, PlannedTurns(plans=plans, policy=prompts), self.cloning, seed)

    def _objective(self, states: TrainingStates, setup: Setup) -> Objective:
        if isinstance(self.policy, SingleStagePolicy):
            samples = self.plans * self.replies
            return SingleStage(source=states, policy=self.policy, goal=self.rewards.goal, group_size=samples)
        if isinstance(self.router, StrategyMode) and not self.policy.names_mode:
            raise UserError(
                "router=strategy_mode reads each plan's mode. Set policy.dialogue.names_mode=true."
            )
        return TwoStage(
            source=states,
            policy=self.policy,
            rewards=self.rewards.with_stages(setup),
            router=self.router,
            schedule=self.schedule,
            plans=self.plans,
            replies=self.replies,
            alpha=self.alpha,
        )
