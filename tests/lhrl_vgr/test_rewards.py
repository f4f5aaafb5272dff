import asyncio
import json
from collections import defaultdict
from statistics import fmean

import pytest

from socialexp.dialogue.episodes import EndRules, play
from socialexp.dialogue.games.bargain.game import replay
from socialexp.dialogue.games.bargain.lines import wordings
from socialexp.dialogue.games.bargain.plans import STRATEGIES, plan_behind
from socialexp.dialogue.games.bargain.players import ScriptedPlayer
from socialexp.dialogue.games.bargain.tasks import Bargain
from socialexp.dialogue.parties import Seating
from socialexp.dialogue.state import Dialogue, Turn
from socialexp.methods.lhrl_vgr.rewards import (
    Freshness,
    GoalProgress,
    StrategyCompleteness,
    StrategyFollowing,
)
from socialexp.models.roles import Rules
from tests.fakes import FakeModel

TASKS = Bargain(split="tuning").tasks()
START = Dialogue(TASKS[0])


@pytest.mark.parametrize(
    ("before", "after", "reward"),
    [
        (4, 7, 0.75),
        (4, 10, 1),
        (4, 3, 0.375),
        (4, 0, 0),
        (4, 4, 0.5),
        (0, 0, 0.5),
        (10, 10, 0.5),
        (0, 5, 0.75),
    ],
)
def test_the_goal_reward_is_scaled_by_the_room_to_move(before, after, reward):
    assert GoalProgress(judge=Rules()).reward(before, after) == reward


@pytest.mark.parametrize(
    ("text", "fresh"),
    [
        ("One, two; THREE four!", 0),
        ("two three four five", 0.5),
        ("two three four six seven eight", 0.75),
        ("what the partner said", 1),
        ("three four", 0),
        ("我们走吧", 0.5),
        ("", 1),
    ],
)
def test_freshness_counts_the_speakers_own_closest_turn(text, fresh):
    said = ["one two three four", "what the partner said", "six seven eight 我们走", "Hm."]
    dialogue = Dialogue(TASKS[0], tuple(Turn(i % 2, "speak", words) for i, words in enumerate(said)))
    assert asyncio.run(Freshness().score(dialogue, Turn(0, "speak", text))) == fresh


def test_rules_find_that_a_scripted_turn_follows_its_own_strategy_and_no_other():
    async def strategies_met():
        follow, met = StrategyFollowing(judge=Rules()), set()
        for task in TASKS[::8]:
            dialogue = await play(
                Dialogue(task), Seating((ScriptedPlayer(skill="mixed"),) * 2), EndRules(), seed=0
            )
            for index, turn in enumerate(dialogue.turns):
                _, own = plan_behind(before := dialogue.before(index), turn)
                met.add(own)
                for strategy in STRATEGIES.values():
                    planned = Turn(turn.seat, turn.kind, turn.text, strategy=strategy)
                    assert await follow.score(before, planned) == (strategy == own)
        return met

    assert asyncio.run(strategies_met()) == set(STRATEGIES.values())


@pytest.mark.parametrize(
    ("strategy", "rating"),
    [
        *((strategy, 1) for strategy in STRATEGIES.values()),
        ("Be polite.", 0.5),
        ("Name a price.", 0.5),
        ("Win.", 0),
        ("Thank them, explain, admit the flaw, accept.", 0),
    ],
)
def test_rules_want_a_manner_and_one_aim(strategy, rating):
    assert asyncio.run(StrategyCompleteness(judge=Rules()).score(START, strategy)) == rating


def test_a_model_rater_sees_the_strategy_and_no_thinking():
    judge = FakeModel(respond=lambda request: json.dumps(dict.fromkeys(request.schema["required"], 7)))
    turn = Turn(0, "speak", "Words.", thinking="MUSING", strategy="SCHEME")
    assert asyncio.run(StrategyFollowing(judge=judge).score(START, turn)) == 0.7
    assert asyncio.run(StrategyCompleteness(judge=judge).score(START, turn.strategy)) == 0.7
    following, completeness = (json.dumps(request.messages) for request in judge.requests)
    assert "Words." in following and "SCHEME" in following and "SCHEME" in completeness
    assert "MUSING" not in following + completeness


def test_on_bargain_the_goal_reward_favours_good_conduct_early_and_closing_last():
    goal, early, last = GoalProgress(judge=Rules()), defaultdict(list), defaultdict(list)

    async def try_each_move(dialogue, rewards):
        position, seat = replay(dialogue), dialogue.next_seat
        role = "seller" if seat == position.terms.seller else "buyer"
        before = await goal.score(dialogue, seat)
        for move in STRATEGIES.keys() - {"leave"}:
            own = position.terms.price(seat, position.demand(seat))
            price = position.conduct[1 - seat].standing if move == "accept" else own
            turn = Turn(
                seat, "speak", wordings(move, role, position.terms.flaws[seat], price, False, None)[0]
            )
            rewards[move].append(goal.reward(before, await goal.score(dialogue.add(turn), seat)))

    async def try_games():
        for task in TASKS[::16]:
            dialogue = await play(Dialogue(task), Seating((ScriptedPlayer(),) * 2), EndRules(), seed=0)
            await try_each_move(dialogue.before(1), early)
            await try_each_move(dialogue.before(7), last)

    asyncio.run(try_games())
    mean = {move: fmean(rewards) for move, rewards in early.items()}
    assert min(mean["disclosure"], mean["reason"], mean["courtesy"]) > mean["offer"]
    assert mean["offer"] > max(mean["accept"], mean["insult"], mean["admission"])
    assert set(last.pop("accept")) == {0.5} and {reward for move in last for reward in last[move]} == {0}
