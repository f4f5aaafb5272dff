"""Social-R1 (arXiv 2603.09249). The policy reasons inside <think> through four stages (cues, interpretation,
goal, response), and then answers inside <answer>. [policy.py: FourStage]

1. Optionally clone reference rationales first, which is our addition. [references.py: WorkedAnswers]
2. Train the content model on preference pairs, from sampled traces ranked against reference rationales.
   [content.py: ContentReward] [preferences.py: StagePreferences]
3. Sample a group of replies to a question, and reward each: [objective.py: ReasoningObjective.total]
       R = R_fmt x (w_o R_out + tau(t) (w_struct R_struct + w_content R_content)) x R_len
       R_fmt     = 1 if the reply is well formed, else 0               [rewards.py: FormatReward]
       R_out     = 1 if its answer is right, else 0                    [rewards.py: OutcomeReward]
       R_struct  = a rating of whether it takes the stages in order    [rewards.py: StructureReward]
       R_content = the mean over stages of sigmoid(the model's score)  [content.py: StageSupport]
       R_len     = a repetition penalty x a smooth length window       [rewards.py: LengthReward]
       tau(t)    = a ramp from 0 to 1 over training                    [objective.py: Curriculum.tau]
4. Update by GRPO. [training/rl/advantages.py: Standardised] [training/rl/loss.py: grpo_loss]

An ablation sets a reward's `enabled` to false.
"""

import functools
from collections.abc import Mapping
from typing import Any, Literal

import pydantic

from socialexp.errors import UserError
from socialexp.methods.method import Training
from socialexp.methods.reinforcement import RlMethod
from socialexp.methods.reward import Reward
from socialexp.methods.social_r1.objective import Curriculum, ReasoningObjective
from socialexp.methods.social_r1.references import MixedAnswers, References, WorkedAnswers
from socialexp.methods.social_r1.rewards import QuestionSetup
from socialexp.methods.social_r1.validation import QuestionValidation
from socialexp.models.chat import ChatModel
from socialexp.models.messages import Reply
from socialexp.pipeline.component import Count, Positive, Share, component
from socialexp.questions.data import QuestionData
from socialexp.questions.item import Item
from socialexp.questions.policy import QuestionPolicy
from socialexp.questions.sample import Sample
from socialexp.training.engine.settings import CloningSettings
from socialexp.training.sft.stage import cloned


@component
class WarmStart:
    """Settings of the supervised warm start, which clones reference rationales before RL."""

    questions: pydantic.NonNegativeInt = 0
    """How many training questions have their references cloned. 0 means no warm start."""
    answer_with: Literal["letter", "text"] = "letter"
    """Whether a cloned answer is the option's letter or its text.

    A very small model learns to copy an option's text far sooner than to look up its letter.
    """
    guess: bool = False
    """Whether the cloned traces reach a random answer, so that only RL can teach the right one."""
    careless: Share = 0.0
    """The fraction of traces that answer with the object's true location: a habit for RL to break."""


@component
class SocialR1(RlMethod):
    """GRPO on theory-of-mind questions, with rewards for both the answer and the reasoning."""

    data: QuestionData
    policy: QuestionPolicy
    rewards: Mapping[str, Reward[Item, Reply]]
    curriculum: Curriculum
    group_size: Count
    temperature: Positive
    reference_tokens: Count
    warm_start: WarmStart
    cloning: CloningSettings | None
    """The settings of the warm start. None skips it."""
    rl: bool = True
    """Whether to run RL. False stops after the warm start, if there is one."""

    @pydantic.field_validator("data", mode="before")
    @classmethod
    def _refuse_dialogues(cls, data: Any) -> Any:
        if not isinstance(data, QuestionData):
            raise UserError(
                f"Social-R1 trains on questions, and data={getattr(data, 'name', data)} holds none. Use "
                "data=bigtom, false_belief, tombench_hard or questions. The benchmark may be of either kind."
            )
        return data

    def __post_init__(self) -> None:
        if self.rl and self.group_size == 1:
            raise UserError("method.group_size cannot be 1: RL compares the replies to a question.")

    def train(self, model: ChatModel, seed: int) -> Training:
        start = self._warmed(model, seed)  # Step 1
        if not self.rl:
            return Training(start=start, trained=start)
        start = self.trainable(start)
        setup = QuestionSetup(  # Step 2
            base=self.untrained(start, model),
            start=start,
            data=self.data,
            policy=self.policy,
            temperature=self.temperature,
            reference_tokens=self.reference_tokens,
            seed=seed,
        )
        rewards = {name: reward.with_stages(setup) for name, reward in self.rewards.items() if reward.enabled}
        objective = ReasoningObjective(  # Step 3
            questions=self.data.questions,
            policy=self.policy,
            rewards=rewards,
            curriculum=self.curriculum,
            group_size=self.group_size,
            temperature=self.temperature,
        )
        validation = QuestionValidation.of(self.validation, self.data, self.policy, start)  # Step 4
        return Training(start=start, trained=self.reinforced(start, objective, seed, validation))

    def _warmed(self, model: ChatModel, seed: int) -> ChatModel:
        if not (self.cloning and self.warm_start.questions):
            return model
        references = References(
            questions=Sample(source=self.data.questions, limit=self.warm_start.questions),
            teacher=self.data.teacher,
            max_tokens=self.reference_tokens,
        )
        how = self.warm_start
        kind = functools.partial(MixedAnswers, careless=how.careless) if how.careless else WorkedAnswers
        examples = kind(
            references=references, policy=self.policy, answer_with=how.answer_with, guess=how.guess
        )
        return cloned(self.trainable(model), examples, self.cloning, seed)
