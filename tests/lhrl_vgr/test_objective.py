"""One state worked by hand. Each sample spells out the ratings that the judge will give it."""

import asyncio
import functools
import json
import re
from collections import Counter
from dataclasses import replace

import pytest

from socialexp.dialogue.state import Character, Dialogue, Task, Turn
from socialexp.errors import Failure, TooLong
from socialexp.methods.lhrl_vgr.rewards import GoalProgress, StrategyCompleteness, StrategyFollowing
from socialexp.methods.lhrl_vgr.routers import DialogueMode, VarianceGate
from socialexp.methods.lhrl_vgr.states import State
from socialexp.methods.reinforcement import Shuffled
from socialexp.methods.reward import Reward, known
from socialexp.models.messages import Reply
from socialexp.training.rl.advantages import DEFAULT_RULE, Centred
from socialexp.training.rl.objective import Step
from tests.compose import build
from tests.fakes import FakeModel, OneByOne

TASK = Task("t", "s", "A sale. mode=1", (Character("Ann"), Character("Bo")), ("Sell.", "Buy."))
STATE = State(
    Dialogue(TASK, (Turn(0, "speak", "here it is once more then"), Turn(1, "speak", "No."))), score=4
)

# From a score of 4, the goal rewards are: 0 -> 0, 3 -> 3/8, 4 -> 1/2, 5 -> 7/12, 7 -> 3/4, 10 -> 1.
STEADY = "[goal] steady completeness=10"
BOLD = "[relationship] bold completeness=5"
FLAT = "[goal] flat completeness=fails"
REPLIES = {
    # The variance is exactly 1. The mean goal reward is 23/48.
    STEADY: ["a goal=3 following=10", "b goal=5 following=0", "c goal=3 following=5", "d goal=5 following=5"],
    # The first repeats four of its eight trigrams. The last is malformed. The mean goal reward is 3/8.
    BOLD: [
        "here it is once more, then goal=10 following=0",
        "e goal=4 following=10",
        "f goal=0 following=10",
        " ",
    ],
    FLAT: [f"{name} goal=7 following=8" for name in "ghij"],
}
PLANS = [
    f"Thinking: MUSING\nStrategy: {STEADY}",
    f"Thinking: MUSING\nStrategy: {BOLD}",
    "Thinking: MUSING and no more",
    f"Thinking: MUSING\nStrategy: {FLAT}",
]

# Each reward less the mean, over the sample standard deviation.
CONTENT = [1, 0, -1, None]  # of 1, 1/2, 0
TRANSFERRED = [0.7715, 0.3582, -1.1298, None]  # of 23/48, 3/8, 0
PLAN = [0.8858, 0.1791, -1.0649, None]  # half of each
STEADY_BY_FOLLOWING = [1.2247, -1.2247, 0, 0]  # of 1, 0, 1/2, 1/2
STEADY_BY_GOAL = [-0.866, 0.866, -0.866, 0.866]  # of 3/8, 7/12, 3/8, 7/12
BOLD_BY_GOAL = [0.866, 0.866, -0.866, -0.866]  # of 1 x 1/2, 1/2, 0, 0
BOLD_BY_FOLLOWING = [-0.866, 0.866, 0.866, -0.866]  # of 0, 1, 1, 0
EQUAL = [0, 0, 0, 0]


def kind_of(request):
    (name,) = request.schema["required"]
    return name.removeprefix("agent_1_")


def rate(request):
    score = re.findall(rf"{kind_of(request)}=(\w+)", request.messages[-1]["content"])[-1]
    if score == "fails":
        raise Failure("the judge is down")
    return json.dumps({request.schema["required"][0]: int(score)})


class Script:
    def __init__(self, plans, replies):
        self.plans, self.replies, self.requests = plans, replies, []

    async def sample(self, request, count):
        self.requests.append(request)
        asked = request.messages[-1]["content"]
        texts = next((texts for strategy, texts in self.replies.items() if strategy in asked), self.plans)
        assert len(texts) == count
        return [text if isinstance(text, Reply) else Reply(text) for text in texts]


@functools.cache
def configured(variant):
    return build(
        f"variant=lhrl_vgr/{variant}", "scale=laptop", "method.replies=4"
    ).training.trained.trained.objective


class Outcome:
    """What a variant, as its config builds it, makes of the state."""

    def __init__(
        self, variant="full", step=0, plans=PLANS, replies=REPLIES, state=STATE, rule=DEFAULT_RULE, **changes
    ):
        judge, objective = FakeModel(respond=rate), configured(variant)
        goal = GoalProgress(judge=judge)
        if variant == "single_stage":
            changes["goal"] = goal
        else:
            follow, content = StrategyFollowing(judge=judge), StrategyCompleteness(judge=judge)
            changes["rewards"] = replace(objective.rewards, goal=goal, follow=follow, content=content)
            if isinstance(objective.router, DialogueMode):
                changes["router"] = DialogueMode(judge=judge)
        self.objective, self.sampler = replace(objective, **changes), Script(plans, replies)
        experience = asyncio.run(
            self.objective.experience(state, self.sampler, Step(step, 2, seed=0, rule=rule))
        )
        self.groups, self.metrics = experience.groups, experience.metrics
        self.advantages = [group.advantages for group in experience.groups]
        self.judged = judge.requests
        self.asked = Counter(map(kind_of, judge.requests))


def near(*groups):
    return [pytest.approx(group, abs=2e-3) for group in groups]


def test_plans_and_replies_are_rated_as_they_end_and_replies_do_not_wait_for_the_plans_ratings():
    class Slow(FakeModel):
        async def generate(self, request):
            asked.append(kind_of(request))
            while kind_of(request) == "completeness" and "goal" not in asked:
                await asyncio.sleep(0)
            return await super().generate(request)

    asked, judge, expected = [], Slow(name="slow", respond=rate), Outcome()
    rewards = replace(
        expected.objective.rewards, goal=GoalProgress(judge=judge), content=StrategyCompleteness(judge=judge)
    )
    sampler = OneByOne(Script(PLANS, REPLIES), lambda: (asked.count("completeness"), asked.count("goal")))
    work = replace(expected.objective, rewards=rewards).experience(STATE, sampler, Step(0, 2, seed=0))
    found = asyncio.run(asyncio.wait_for(work, 20))
    assert sampler.counts[:3] == [(1, 0), (2, 0), (2, 0)]
    assert sampler.counts[4] == (3, 3)  # The first reply to each of the three plans.
    assert (found.groups, found.metrics) == (expected.groups, expected.metrics)


def test_advantages_worked_by_hand():
    outcome = Outcome()
    assert outcome.advantages == near(PLAN, STEADY_BY_FOLLOWING, BOLD_BY_GOAL, EQUAL)
    assert [[reply.text for reply in group.replies] for group in outcome.groups] == [PLANS, *REPLIES.values()]


def test_both_levels_follow_the_runs_advantage_rule():
    # Half of each of (1/2, 0, -1/2) and (28, 13, -41) / 144.
    plan = [50 / 144, 6.5 / 144, -56.5 / 144, None]
    assert Outcome(rule=Centred()).advantages[:2] == near(plan, [0.5, -0.5, 0, 0])


def test_a_variance_just_above_the_threshold_takes_the_goal_route():
    assert Outcome(router=VarianceGate(threshold=0.999)).advantages[1:2] == near(STEADY_BY_GOAL)


def test_each_reward_the_variance_and_the_gate_are_logged():
    metrics = Outcome().metrics
    assert metrics["goal_variance"] == pytest.approx([1, 152 / 9, 0])
    assert (metrics["gate/goal"], metrics["gate/follow"]) == ([0, 1, 0], [1, 0, 1])
    assert metrics["reward/goal"] == pytest.approx([3 / 8, 7 / 12] * 2 + [1, 0.5, 0] + [0.75] * 4)
    assert metrics["reward/follow"] == [1, 0, 0.5, 0.5] + [0.8] * 4
    assert metrics["reward/fresh"] == [1] * 4 + [0.5, 1, 1] + [1] * 4
    assert metrics["reward/content"] == [1, 0.5]
    assert metrics["reward/transferred"] == pytest.approx([23 / 48, 3 / 8, 3 / 4])
    assert metrics["well_formed/plan"] == [1, 1, 0, 1] and metrics["well_formed/reply"].count(0) == 1


def test_ratings_that_the_gate_will_not_use_are_not_requested():
    assert Outcome().asked == {"goal": 11, "following": 8, "completeness": 3}


def test_each_prompt_is_sampled_once_and_thinking_reaches_no_other_prompt():
    outcome = Outcome()
    assert len(outcome.sampler.requests) == 1 + 3
    assert "MUSING" not in str([request.messages for request in outcome.sampler.requests + outcome.judged])
    for_goal = str([request.messages for request in outcome.judged if kind_of(request) == "goal"])
    assert "goal=10" in for_goal and "completeness" not in for_goal


def test_a_reply_whose_rating_failed_is_left_out_and_is_no_zero():
    replies = REPLIES | {
        STEADY: [
            "a goal=4 following=fails",
            "b goal=4 following=0",
            "c goal=4 following=5",
            "d goal=4 following=10",
        ],
        BOLD: ["e goal=fails", "f goal=0", "g goal=4", "h goal=10"],
    }
    outcome = Outcome(replies=replies)
    assert outcome.advantages[1:3] == near([None, -1, 0, 1], [None, -1, 0, 1])
    assert outcome.metrics["reward/transferred"][:2] == [0.5, 0.5]


def test_a_plan_none_of_whose_replies_could_be_rated_is_left_out_with_them():
    outcome = Outcome(replies=REPLIES | {BOLD: ["e goal=fails", "f goal=fails", "g goal=fails", ""]})
    assert outcome.advantages == near(
        [0.7071, None, -0.7071, None], STEADY_BY_FOLLOWING, [None, None, None, 0], EQUAL
    )


def test_a_reply_that_was_cut_off_is_malformed():
    replies = [Reply("k goal=7 following=10", cut_off=True), *REPLIES[FLAT][1:]]
    assert Outcome(replies=REPLIES | {FLAT: replies}).advantages[3:] == near([-1.5, 0.5, 0.5, 0.5])


def test_malformed_plans_alone_cost_nothing_and_teach_nothing():
    outcome = Outcome(plans=["", "Hm.", "Strategy:", "Thinking: Hm."])
    assert outcome.advantages == [EQUAL] and not outcome.asked and len(outcome.sampler.requests) == 1


def test_without_completeness_a_plan_earns_the_goal_reward_of_its_replies():
    outcome = Outcome("without_completeness")
    # No rating fails now, so these are of 23/48, 3/8, 0 and 3/4.
    assert outcome.advantages == near(
        [0.2514, -0.0838, -1.2904, 1.1228], STEADY_BY_FOLLOWING, BOLD_BY_GOAL, EQUAL
    )
    assert "completeness" not in outcome.asked


def test_without_transfer_a_plan_earns_its_completeness():
    assert Outcome("without_transfer").advantages == near(CONTENT, STEADY_BY_FOLLOWING, BOLD_BY_GOAL, EQUAL)


def test_alpha_weighs_the_two_normalised_rewards():
    mixed = [0.2 * content + 0.8 * goal for content, goal in zip(CONTENT[:3], TRANSFERRED, strict=False)]
    assert Outcome(alpha=0.2).advantages[:1] == near([*mixed, None])


@pytest.mark.parametrize(("variant", "step"), [("plan_then_reply", 0), ("reply_then_plan", 1)])
def test_a_plan_step_updates_no_reply(variant, step):
    outcome = Outcome(variant, step)
    assert outcome.advantages == near(PLAN) and "following" not in outcome.asked


@pytest.mark.parametrize(("variant", "step"), [("plan_then_reply", 1), ("reply_then_plan", 0)])
def test_a_reply_step_updates_no_plan(variant, step):
    outcome = Outcome(variant, step)
    assert outcome.advantages == near(STEADY_BY_FOLLOWING, BOLD_BY_GOAL, EQUAL)
    assert "completeness" not in outcome.asked


def test_a_single_stage_earns_the_goal_reward_alone():
    texts = [f"{PLANS[0]}\nResponse: goal={score}" for score in (10, 4)] + ["Response: goal=9", PLANS[0]]
    assert configured("single_stage").group_size == 4 * 4
    outcome = Outcome("single_stage", plans=texts, group_size=4)
    assert outcome.advantages == near([1.3056, 0.2611, -0.7833, -0.7833])  # of 1, 1/2, 0, 0
    assert outcome.asked == {"goal": 2}


@pytest.mark.parametrize(
    ("variant", "steady", "bold", "followed"),
    [
        ("always_goal", STEADY_BY_GOAL, BOLD_BY_GOAL, 0),
        ("always_follow", STEADY_BY_FOLLOWING, BOLD_BY_FOLLOWING, 11),
        ("dialogue_mode", STEADY_BY_FOLLOWING, BOLD_BY_FOLLOWING, 11),
        ("strategy_mode", STEADY_BY_GOAL, BOLD_BY_FOLLOWING, 3),
    ],
)
def test_a_router_changes_the_replies_reward_and_not_the_plans(variant, steady, bold, followed):
    outcome = Outcome(variant)
    assert outcome.advantages == near(PLAN, steady, bold, EQUAL) and outcome.asked["following"] == followed


def test_a_dialogues_mode_is_asked_once_and_follows_the_scenario():
    goal_driven = replace(STATE.dialogue, task=replace(TASK, scenario="A sale. mode=0"))
    outcome = Outcome("dialogue_mode", state=State(goal_driven, score=4))
    assert outcome.advantages[1:3] == near(STEADY_BY_GOAL, BOLD_BY_GOAL) and outcome.asked["mode"] == 1


def test_no_goal_score_is_asked_where_neither_level_uses_one():
    assert Outcome("always_follow", alpha=1.0).asked == {"following": 11, "completeness": 3}


def test_the_control_deals_each_groups_advantages_to_other_samples():
    true, control = Outcome(), Shuffled(objective=Outcome().objective)
    dealt = asyncio.run(control.experience(STATE, Script(PLANS, REPLIES), Step(0, 2, seed=0))).groups
    assert [group.advantages for group in dealt] != true.advantages
    assert [sorted(known(group.advantages)) for group in dealt] == near(
        *map(sorted, map(known, true.advantages))
    )


def test_a_malformed_reply_ranks_last_under_a_reward_that_is_negative():
    class Fine(Reward):
        async def score(self, dialogue, turn):
            return -len(turn.text) / 10

    plain = Outcome("always_follow").objective
    objective = replace(plain, rewards=replace(plain.rewards, follow=Fine()))
    _, _, bold, _ = asyncio.run(objective.experience(STATE, Script(PLANS, REPLIES), Step(0, 2, 0))).groups
    assert bold.advantages[-1] == min(bold.advantages) < 0


def test_a_plan_answers_for_replies_that_do_not_fit_or_are_all_malformed():
    class Cramped(Script):
        async def sample(self, request, count):
            if BOLD in request.messages[-1]["content"]:
                raise TooLong("the prompt does not fit")
            return await super().sample(request, count)

    sampler = Cramped(PLANS, REPLIES | {FLAT: [" "] * 4})
    found = asyncio.run(Outcome(alpha=0).objective.experience(STATE, sampler, Step(0, 2, 0)))
    plans, _, flat = (group.advantages for group in found.groups)
    assert [plans, flat] == near([1.5, -0.5, -0.5, -0.5], EQUAL)  # of 23/48, 0, 0, 0
    assert found.metrics["reward"] == [1, 0, 0.5, 0.5, *[0] * 8]
