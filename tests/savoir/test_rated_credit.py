"""Sotopia-RL's four attributions, worked by hand."""

import json

import pytest

from socialexp.dialogue.episodes import EndRules, Episode
from socialexp.dialogue.games.bargain.game import Terms
from socialexp.dialogue.state import Turn
from socialexp.errors import Failure
from socialexp.methods.credit.rule import Cast
from socialexp.methods.dialogue_stages import Side
from socialexp.methods.sotopia_rl.recipe import RatedCredit, divide
from tests.fakes import FakeModel
from tests.savoir.games import PLAIN, bargain_side, credit, side, values

PLAYED = side(1, "a1", "b1", "a2", "b2", "a3", "b3")


def judged_by(answers):
    def respond(request):
        return json.dumps(
            {key: {"reason": "", "score": answers[key]} for key in request.schema["properties"]}
        )

    return Cast(judge=FakeModel(role="train_judge", respond=respond), rules=EndRules())


@pytest.mark.parametrize(
    ("attribution", "expected", "calls"),
    [
        ("direct", [2, 6, 0], 2),
        ("scaled", [1.5, 4.5, 0], 2),
        ("singular", [0, 6, 0], 2),
        ("uniform", [6, 6, 6], 1),
    ],
)
def test_each_attribution_by_hand(attribution, expected, calls):
    cast = judged_by({"agent_2_goal": 6, "turn_2": 1, "turn_4": 3, "turn_6": 0})
    found = credit(RatedCredit(weights={"goal": 1}, attribution=attribution), PLAYED, cast)
    assert [entry["turn"] for entry in found] == [1, 3, 5]
    assert [entry["value"] for entry in found] == pytest.approx(expected)
    assert len(cast.judge.requests) == calls


def test_ratings_of_zero_and_ties():
    assert divide("scaled", 6, [0, 0]) == [0, 0]
    assert divide("singular", 6, [2, 2, 1]) == [0, 6, 0]


def test_each_dimension_is_rated_apart_with_the_whole_episode_in_view():
    cast = judged_by({"agent_2_goal": 6, "agent_2_relationship": -3, "turn_2": 1, "turn_4": 3, "turn_6": 0})
    found = credit(RatedCredit(weights={"goal": 1, "relationship": 1}), PLAYED, cast)
    assert found[1]["parts"] == {"goal": 6, "relationship": -3}
    _, goal, relationship = (request.messages[-1]["content"] for request in cast.judge.requests)
    assert "given 6" in goal and "given -3" in relationship
    assert '"b3"' in goal


def test_a_rating_off_the_scale_is_a_failure():
    cast = judged_by({"agent_2_goal": 6, "turn_2": 1, "turn_4": 4, "turn_6": 0})
    with pytest.raises(Failure):
        values(RatedCredit(weights={"goal": 1}), PLAYED, cast)


def test_rules_rate_a_disclosure_above_the_other_turns():
    played = bargain_side(3, "good", 0)
    first, *others = values(RatedCredit(weights={"relationship": 1}), played, PLAIN)
    assert "but I will" in played.episode.turns[0].text
    assert first > max(others) > 0


def test_rules_blame_a_negative_score_on_the_insult_and_not_on_the_deal():
    task = bargain_side(3, "good", 0).episode.task
    offer = f"I offer ${sum(Terms.of(task).limits) // 2}."
    lines = ["You are a fool.", offer, "Deal."]
    played = Side(Episode("", task, tuple(Turn(n % 2, "speak", line) for n, line in enumerate(lines))), 0)
    # The insult is -3 points, the deal +1, and the flaw that was kept quiet -1.
    assert values(RatedCredit(weights={"relationship": 1}), played, PLAIN) == [-3, 0]
