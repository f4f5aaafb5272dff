"""Social-R1's RL objective: R = factors x (outcome terms + tau(t) x process terms) for each reply."""

import math
from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import replace

from socialexp.errors import UserError
from socialexp.io.hashing import derive_seed
from socialexp.methods.reward import Reward, Term, batches, known, ranked_last
from socialexp.methods.social_r1.policy import shuffled
from socialexp.models.messages import Reply
from socialexp.pipeline.component import Count, Positive, Share, component
from socialexp.pipeline.usage import Calls
from socialexp.pipeline.work import together, under_way
from socialexp.questions.item import Item, QuestionSet
from socialexp.questions.policy import QuestionPolicy
from socialexp.questions.reviewers import question_tokens
from socialexp.training.rl.arrivals import Arriving, all_of, arrivals, arrived
from socialexp.training.rl.live import IN_TRAINING
from socialexp.training.rl.objective import Experience, Group, Objective, Sampler, Step

Scores = dict[str, float | None]
"""One reply's scores by reward name. A failed score is None, and one that was not needed is absent."""


@component
class Curriculum:
    """A linear schedule from `start` to `end` for tau, the weight of the process terms."""

    start: Share = 0.0
    end: Share = 1.0
    ramp: Positive = 1.0
    """The fraction of the steps after which tau reaches `end`."""

    def tau(self, step: Step) -> float:
        progress = min(1.0, step.index / (self.ramp * (step.total - 1))) if step.total > 1 else 1.0
        return self.start + (self.end - self.start) * progress


@component
class ReasoningObjective(Objective):
    """The RL objective that samples a group of replies to each question and combines their rewards."""

    samples_once = True

    questions: QuestionSet
    policy: QuestionPolicy
    rewards: Mapping[str, Reward[Item, Reply]]
    curriculum: Curriculum
    group_size: Count
    temperature: Positive

    def __post_init__(self) -> None:
        for name, reward in self.rewards.items():
            reward.check_use(name, Item, Reply, unused=["weight"] if reward.term == "factor" else [])

    def check(self) -> None:
        if all(reward.term == "factor" for reward in self.rewards.values()):
            raise UserError(
                "method.rewards has no outcome or process term, so every total would be 0. Add one."
            )
        items = self.questions.load()
        for reward in self.rewards.values():
            reward.check_items(items)

    def states(self) -> Sequence[Item]:
        return self.questions.load()

    async def experience(self, state: Item, sampler: Sampler, step: Step) -> Experience:
        item = shuffled(state, step.seed)
        request = replace(self.policy.request(item, step.seed), temperature=self.temperature)
        async with arrivals(sampler, request, self.group_size) as arriving:
            scores, replies = await self._scores(item, arriving), await all_of(arriving)

        tau = self.curriculum.tau(step)
        totals = self.totals(scores, tau)
        metrics = {f"reward/{name}": known([row.get(name) for row in scores]) for name in self.rewards}
        metrics |= {
            "reward": known(totals),
            "reward/total": known(totals),
            "failed": [float(t is None) for t in totals],
            "tau": [tau],
        }
        step = replace(step, seed=derive_seed(step.seed, "shuffled rewards"))  # The options used its seed.
        return Experience([Group(replies, step.advantages(totals), self.temperature)], metrics)

    async def scores(self, item: Item, replies: Sequence[Reply]) -> list[Scores]:
        """Return each reply's scores. One that is cut off, or that a factor zeroes, gets no terms."""
        return await self._scores(item, [arrived(reply) for reply in replies])

    async def _scores(self, item: Item, arriving: Arriving) -> list[Scores]:
        rows: list[Scores] = [{} for _ in arriving]
        factors, terms = self._named("factor"), self._named("outcome") + self._named("process")

        async def apply(name: str, live: Sequence[int]) -> None:
            values = await self.rewards[name].checked_scores(name, item, [await arriving[i] for i in live])
            for index, value in zip(live, values, strict=True):
                rows[index][name] = value

        async def passing(live: Sequence[int]) -> Sequence[int]:
            for name in factors:
                await apply(name, live)
                live = [index for index in live if rows[index][name]]
            return [index for index in live if not (await arriving[index]).cut_off]

        async def apply_term(name: str, gates: Sequence[Awaitable[Sequence[int]]]) -> None:
            await apply(name, [index for gate in gates for index in await gate])

        parts = batches(range(len(rows)), *(self.rewards[name] for name in factors))
        async with under_way(map(passing, parts)) as gates:
            scoring: list[Awaitable[object]] = [
                apply_term(name, some) for name in terms for some in batches(gates, self.rewards[name])
            ]
            await together([*gates, *scoring])
        return rows

    def totals(self, rows: Sequence[Scores], tau: float) -> list[float | None]:
        """Return a group's rewards. A reply that is cut off, or that a factor zeroed, ranks last."""
        finished = [
            row if None in row.values() or row.keys() == self.rewards.keys() else None for row in rows
        ]
        return ranked_last(finished, [self.total(row, tau) for row in finished if row is not None], 0.0)

    def total(self, scores: Scores, tau: float) -> float | None:
        """Return the total reward of a reply that has all its scores, or None if any of them failed."""
        given = {name: score for name, score in scores.items() if score is not None}
        if len(given) < len(scores):
            return None

        def weighted(term: Term) -> float:
            return sum(self.rewards[name].weight * given[name] for name in self._named(term))

        factor = math.prod(given[name] for name in self._named("factor"))
        return factor * (weighted("outcome") + tau * weighted("process"))

    def calls(self, states: int) -> list[Calls]:
        items = self.questions.load()
        prompt, trace = question_tokens(items), self.policy.request(items[0], seed=0).max_tokens
        samples, rewards = states * self.group_size, self.rewards.values()
        judged = [calls for reward in rewards for calls in reward.calls(samples, prompt + trace)]
        return judged + IN_TRAINING.calls(samples, prompt, trace)

    def notes(self) -> list[str]:
        return [note for reward in self.rewards.values() for note in reward.notes()]

    def _named(self, term: Term) -> list[str]:
        return [name for name, reward in self.rewards.items() if (reward.term or "process") == term]
