"""The RL objectives of LHRL-VGR: M plans with K replies each, or a single stage for the ablation."""

import functools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from socialexp.dialogue.state import Turn
from socialexp.errors import Failure, TooLong, Unreadable
from socialexp.io.hashing import derive_seed
from socialexp.methods.lhrl_vgr.branch import LOWEST, Branch
from socialexp.methods.lhrl_vgr.plans import Plan
from socialexp.methods.lhrl_vgr.policy import SingleStagePolicy, TsrPolicy
from socialexp.methods.lhrl_vgr.rewards import GoalProgress, Rewards
from socialexp.methods.lhrl_vgr.routers import Router
from socialexp.methods.lhrl_vgr.states import State, TrainingStates
from socialexp.methods.reward import known, ranked_last, unless_failed
from socialexp.models.messages import Reply
from socialexp.pipeline.component import Count, Share, component
from socialexp.pipeline.usage import Calls
from socialexp.pipeline.work import together, under_way
from socialexp.training.rl.arrivals import Arriving, all_of, arrivals
from socialexp.training.rl.live import IN_TRAINING
from socialexp.training.rl.objective import Experience, Group, Objective, Sampler, Step

Level = Literal["plan", "reply"]


@component
class Schedule:
    """The order in which the two levels, plans and replies, are trained."""

    order: Literal["joint", "plan_then_reply", "reply_then_plan"] = "joint"
    first_share: Share = 0.5
    """The fraction of the steps given to the level that is trained first."""

    def levels(self, step: Step) -> tuple[Level, ...]:
        """Return the levels that this step updates."""
        if self.order == "joint":
            return ("plan", "reply")
        first = step.index < self.first_share * step.total
        return ("plan",) if first == (self.order == "plan_then_reply") else ("reply",)


@dataclass
class _Outcome:
    """The scored replies to one plan, with their mean goal reward and their metrics."""

    transferred: float | None = LOWEST
    """Their mean goal reward. It stays the lowest for a malformed plan, and where it is not needed."""
    group: Group | None = None
    metrics: dict[str, list[float]] = field(default_factory=dict)
    judged_dialogues: int = 0


@component
class TwoStage(Objective):
    """The RL objective that samples a group of plans per state, and a group of replies per plan."""

    source: TrainingStates
    policy: TsrPolicy
    rewards: Rewards
    router: Router
    schedule: Schedule
    plans: Count
    replies: Count
    alpha: Share

    def check(self) -> None:
        tasks = self.source.episodes.tasks.tasks()
        self.router.check_items(tasks)
        self.rewards.fresh.check_items(tasks)
        if "follow" in self.router.routes():
            self.rewards.follow.check_items(tasks)
        if self.alpha > 0:
            self.rewards.content.check_items(tasks)

    def states(self) -> Sequence[State]:
        return self.source.load()

    async def experience(self, state: State, sampler: Sampler, step: Step) -> Experience:
        trains_plans = "plan" in self.schedule.levels(step)
        rates_content = trains_plans and self.alpha > 0
        async with (
            arrivals(sampler, self.policy.plan_request(state.dialogue, step.seed), self.plans) as arriving,
            under_way([self._content(state, arriving if rates_content else ())]) as [rating],
        ):
            samples = await all_of(arriving)
            plans = [self.policy.well_formed_plan(sample) for sample in samples]
            outcomes = await together(
                self._outcome(state, plan, sampler, step, index) for index, plan in enumerate(plans)
            )
            ratings = await rating
        metrics = defaultdict(list, {"well_formed/plan": [float(plan is not None) for plan in plans]})
        content: Sequence[float | None] = [LOWEST] * len(plans)
        if rates_content:
            content, metrics["reward/content"] = ranked_last(plans, ratings, LOWEST), known(ratings)
        groups = [outcome.group for outcome in outcomes if outcome.group]
        if trains_plans:
            advantages = self._plan_advantages(content, [outcome.transferred for outcome in outcomes], step)
            groups.insert(0, Group(samples, advantages, self.policy.temperature))
        for outcome in outcomes:
            for name, values in outcome.metrics.items():
                metrics[name] += values
        # A malformed plan has no replies, and must not raise the curve by being absent from it.
        lost = plans.count(None) * self.replies if "reply" in self.schedule.levels(step) else 0
        metrics["reward"] = metrics["reward/reply"] + [LOWEST] * lost
        judged = sum(outcome.judged_dialogues for outcome in outcomes)
        return Experience(groups, {name: values for name, values in metrics.items() if values}, judged)

    async def _content(self, state: State, arriving: Arriving) -> list[float | None]:
        """Return the ratings of the well-formed plans' strategies. The replies do not wait for them."""

        def strategy(sample: Reply) -> str | None:
            plan = self.policy.well_formed_plan(sample)
            return plan.strategy if plan else None

        return await self.rewards.content.scores_on_arrival("content", state.dialogue, arriving, strategy)

    async def _outcome(
        self, state: State, plan: Plan | None, sampler: Sampler, step: Step, index: int
    ) -> _Outcome:
        outcome, levels = _Outcome(), self.schedule.levels(step)
        transfers = "plan" in levels and self.alpha < 1
        if plan is None or not (transfers or "reply" in levels):
            return outcome

        seed = derive_seed(step.seed, "replies", index)
        request = self.policy.reply_request(state.dialogue, plan.strategy, seed)
        read, goal = functools.partial(self.policy.read_turn, plan=plan), self.rewards.goal
        try:
            async with arrivals(sampler, request, self.replies) as arriving:
                if transfers:
                    branch = await Branch.judged(state, arriving, read, goal)
                else:  # Only the router knows whether the goal scores are needed.
                    branch = Branch(state, await all_of(arriving), read, goal)
        except TooLong:  # The plan left no room for a reply.
            return outcome
        except Failure:
            outcome.transferred = None
            return outcome
        if transfers:
            outcome.transferred = await branch.mean_goal_reward()
            outcome.metrics["reward/transferred"] = known([outcome.transferred])
        if "reply" in levels:
            outcome.group = await self._reply_group(branch, plan, step)
        outcome.metrics |= branch.metrics
        outcome.judged_dialogues = branch.judged_dialogues
        return outcome

    async def _reply_group(self, branch: Branch, plan: Plan, step: Step) -> Group:
        """Return the replies, with A_reply = norm((r_goal or r_follow, by the router) x r_fresh)."""
        rewards = branch.with_malformed(await self._routed(branch, plan) if branch.well_formed else [])
        branch.metrics["reward/reply"] = known(rewards)
        return Group(branch.replies, step.advantages(rewards), self.policy.temperature)

    async def _routed(self, branch: Branch, plan: Plan) -> list[float | None]:
        route = await unless_failed(self.router.route(branch.state.dialogue, plan, branch.variance))
        if route is None:
            return [None] * len(branch.well_formed)
        branch.metrics |= {"gate/goal": [float(route == "goal")], "gate/follow": [float(route == "follow")]}
        if route == "goal":
            routed = await branch.goal_rewards()
        else:
            routed = await branch.rewards("follow", self.rewards.follow)
        fresh = await branch.rewards("fresh", self.rewards.fresh)
        return [None if r is None or f is None else r * f for r, f in zip(routed, fresh, strict=True)]

    def _plan_advantages(
        self, content: Sequence[float | None], transferred: Sequence[float | None], step: Step
    ) -> list[float | None]:
        """Return A_plan = alpha x norm(r_content) + (1 - alpha) x norm(mean_k r_goal).

        A plan with a failed rating is left out of both normalisations.
        """
        pairs = [(None, None) if None in pair else pair for pair in zip(content, transferred, strict=True)]
        by_content, by_goal = (step.advantages(rewards) for rewards in zip(*pairs, strict=True))
        return [
            None if c is None or g is None else self.alpha * c + (1 - self.alpha) * g
            for c, g in zip(by_content, by_goal, strict=True)
        ]

    def notes(self) -> list[str]:
        return [note for reward in self.rewards.replaceable for note in reward.notes()]

    def calls(self, states: int) -> list[Calls]:
        """Return upper bounds on the API calls.

        They assume that every step updates both levels and pays for each reward that the router can choose.
        """
        tokens, rewards = self.source.prompt_tokens(), self.rewards
        routes, plans = self.router.routes(), states * self.plans
        replies = plans * self.replies
        calls = rewards.goal.calls(replies, tokens) if self.alpha < 1 or "goal" in routes else []
        if "follow" in routes:
            calls += rewards.follow.calls(replies, tokens)
        calls += rewards.fresh.calls(replies, tokens)
        if self.alpha > 0:
            calls += rewards.content.calls(plans, tokens)
        turns = (plans + replies + 1) // 2  # The policy counts two requests a turn.
        calls += self.policy.calls(IN_TRAINING, turns, self.source.episodes.agent_tokens())
        return calls + self.router.calls(states, tokens)


@component
class SingleStage(Objective):
    """The RL objective in which one completion holds plan and reply, and earns the reply's goal reward."""

    samples_once = True

    source: TrainingStates
    policy: SingleStagePolicy
    goal: GoalProgress
    group_size: Count

    def states(self) -> Sequence[State]:
        return self.source.load()

    async def experience(self, state: State, sampler: Sampler, step: Step) -> Experience:
        def read(reply: Reply, seat: int) -> Turn:
            turn = self.policy.read(reply, seat)
            if not (turn.thinking and turn.strategy):
                raise Unreadable("the reply holds no plan")
            return turn

        request = self.policy.request(state.dialogue, step.seed)
        async with arrivals(sampler, request, self.group_size) as arriving:
            branch = await Branch.judged(state, arriving, read, self.goal)
        rewards = branch.with_malformed(await branch.goal_rewards())
        group = Group(branch.replies, step.advantages(rewards), self.policy.temperature)
        return Experience([group], branch.metrics | {"reward": known(rewards)}, branch.judged_dialogues)

    def calls(self, states: int) -> list[Calls]:
        samples = states * self.group_size
        sampled = self.policy.calls(IN_TRAINING, samples, self.source.episodes.agent_tokens())
        return self.goal.calls(samples, self.source.prompt_tokens()) + sampled
