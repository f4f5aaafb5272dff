"""The content reward: a pairwise reward model's score of each reasoning stage, and how it is trained."""

import math
from collections.abc import Sequence

from socialexp.errors import Failure, TooLong, UserError
from socialexp.methods.reward import Reward, Setup, Term
from socialexp.methods.social_r1.preferences import Rankings, StagePreferences, Traces, content_prompt
from socialexp.methods.social_r1.references import References
from socialexp.methods.social_r1.rewards import QuestionSetup
from socialexp.models.messages import Reply
from socialexp.pipeline.component import Count, Positive, component
from socialexp.questions.item import Item
from socialexp.questions.reviewers import reviewer_for
from socialexp.questions.sample import Sample
from socialexp.questions.traces import STAGES, headed, read_trace
from socialexp.training.reward_model.settings import RewardModelSettings
from socialexp.training.reward_model.stage import PairwiseRewardModel, RewardModel


@component
class ContentReward(Reward[Item, Reply]):
    """The settings of the content reward, whose `with_stages` adds the stages that train its reward model."""

    term: Term = "process"
    questions: Count
    """How many of the training questions the reward model learns from."""
    samples: Count
    """How many traces are sampled for each question."""
    margin: Positive
    """The smallest difference in score, from 0 to 1, between the two texts of a preference pair."""
    pairs_per_stage: Count
    foreign_references: bool
    """Whether to add pairs that prefer a question's reference to the reference of another story."""
    reward_model: RewardModelSettings
    from_warm_start: bool = False
    """Whether the reward model starts from the warm start's weights, as an untrained base model needs."""

    def with_stages(self, setup: Setup) -> "StageSupport":
        if not isinstance(setup, QuestionSetup):
            raise UserError("ContentReward scores reasoning about questions, so it needs method=social_r1.")
        questions = Sample(source=setup.data.questions, limit=self.questions)
        traces = Traces(
            model=setup.start,
            policy=setup.policy,
            questions=questions,
            samples=self.samples,
            temperature=setup.temperature,
            seed=setup.seed,
        )
        references = References(
            questions=questions, teacher=setup.data.teacher, max_tokens=setup.reference_tokens
        )
        preferences = StagePreferences(
            rankings=Rankings(traces=traces, references=references, reviewer=reviewer_for(setup.data.judge)),
            margin=self.margin,
            pairs_per_stage=self.pairs_per_stage,
            foreign_references=self.foreign_references,
            seed=setup.seed,
        )
        body = setup.start if self.from_warm_start else setup.base
        model = PairwiseRewardModel(
            model=body, examples=preferences, settings=self.reward_model, seed=setup.seed
        )
        return StageSupport(term=self.term, weight=self.weight, model=model)


@component
class StageSupport(Reward[Item, Reply]):
    """The sigmoid of the reward model's score, averaged over the four stages. A missing stage scores 0."""

    term: Term = "process"
    model: RewardModel

    async def score(self, item: Item, reply: Reply) -> float:
        try:
            return (await self._supports(item, [reply]))[0]
        except TooLong:
            return 0.0

    async def score_group(self, item: Item, replies: Sequence[Reply]) -> list[float | None]:
        try:
            return [*await self._supports(item, replies)]
        except Failure:  # Score them one by one, so that an overlong reply does not fail the others.
            return await super().score_group(item, replies)

    async def _supports(self, item: Item, replies: Sequence[Reply]) -> list[float]:
        traces = (zip(STAGES, read_trace(reply.text).stages, strict=True) for reply in replies)
        written = [[headed(stage, text) for stage, text in trace if text] for trace in traces]
        distinct = list(dict.fromkeys(text for texts in written for text in texts))
        logits = await self.model.score(content_prompt(item), distinct) if distinct else []
        support = {text: (1 + math.tanh(logit / 2)) / 2 for text, logit in zip(distinct, logits, strict=True)}
        return [sum(support[text] for text in texts) / len(STAGES) for texts in written]
