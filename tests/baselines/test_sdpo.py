"""The pairs that SDPO finds, in a game whose scores can be worked out."""

import asyncio
import json

import pytest

from socialexp import Episode, JudgeRole, Rating, UserError, component
from socialexp.dialogue.partners import PoolPlayer
from socialexp.io.files import load_jsonl
from socialexp.methods.dialogue_stages import Side
from socialexp.methods.sdpo.pairs import Pairs, PreferredSegments
from socialexp.methods.sdpo.segments import decisive_segments, wrong_turn
from socialexp.pipeline import store
from tests.baselines.counting import RULES, Draws, judged, total
from tests.compose import build
from tests.dialogue.samples import dialogue_of
from tests.fakes import FakeModel


def replayed(stage, **changes):
    """Build the pairs of these judged episodes, and return the stage, its figures and its rows."""
    cast = {"player": stage.episodes.player, "partner": stage.episodes.partner, "judge": stage.judge}
    settings = {"weak": {"goal": 4, "relationship": 2}, "replays": None, "endings": 5, "seed": 0}
    store.build([pairs := Pairs(judged=stage, **cast | settings | changes)])
    return pairs, store.record(pairs)["figures"], load_jsonl(pairs.folder / "pairs.jsonl")


def found(rows):
    """Each pair's seat, the turn where it parts, and its better and worse turns."""
    pairs = [row for row in rows if "better" in row]
    assert pairs
    return [
        (
            row["seat"],
            row["worse"]["segment"][0],
            *(Episode.from_record(row[k]).turns for k in ("better", "worse")),
        )
        for row in pairs
    ]


def test_under_rules_a_weak_side_meets_its_partner_again_from_a_drawn_turn():
    pool = PoolPlayer(members={name: Draws(among=name) for name in "xy"}, weights={"x": 1, "y": 1})
    pairs, figures, rows = replayed(stage := judged(partner=pool, count=24))
    weak = [side for side in stage.episodes.all_sides() if total(side.episode.turns, side.seat) <= 4]
    assert 0 < len(weak) < 24
    assert [row["worse"]["id"] for row in rows] == [side.episode.id for side in weak]
    assert (figures["episodes_played"], figures["pairs"]) == (5 * len(weak), len(found(rows)))
    examples = PreferredSegments(pairs=pairs).load()
    for (seat, start, better, worse), example in zip(found(rows), examples, strict=True):
        assert better[:start] == worse[:start] and total(better, seat) > total(worse, seat)
        assert better[1 - seat :: 2] == worse[1 - seat :: 2]
        assert start % 2 == seat
        for turns, segment in ((better, example.chosen), (worse, example.rejected)):
            assert [one.reply for one in segment] == [turn.text for turn in turns[start::2]]
    assert {start // 2 for _, start, _, _ in found(rows)} == {0, 1, 2}
    assert {worse[1 - seat].text for seat, _, _, worse in found(rows)} == {"x", "y"}


def test_replays_set_the_number_of_episodes():
    assert replayed(judged(), replays=2, endings=3)[1]["episodes_played"] == 6
    _, figures, rows = replayed(judged(Draws(among="3")), replays=2)
    assert (figures["episodes_played"], rows) == (0, [])
    assert figures["notes"] == ["Only 0 sides were weak, and method.replays is 2."]


def test_an_ending_that_is_only_as_good_gives_no_pair():
    _, figures, _ = replayed(judged(Draws(among="0ab")))
    assert (figures["weak_sides"], figures["pairs"]) == (12, 0)


@component
class LikesWords(JudgeRole):
    dimensions = ("goal", "relationship")

    async def score(self, dialogue, seat):
        words = sum(turn.text == "w" for turn in dialogue.turns if turn.seat == seat)
        return {"goal": Rating(total(dialogue.turns, seat)), "relationship": Rating(words * 3 - 5)}


def test_the_goal_decides_and_the_relationship_only_breaks_its_ties():
    stage = judged(Draws(among="01w"), judge=LikesWords(role="train_judge"), count=24, relationship=1)
    _, figures, rows = replayed(stage, weak={"goal": -1, "relationship": 2})
    assert figures["weak_sides"] == sum(scores["relationship"] < 4 for _, scores in stage.rated())
    gains = [
        tuple(
            row["better"]["own_scores"][k] - row["worse"]["own_scores"][k] for k in ("goal", "relationship")
        )
        for row in rows
        if "better" in row
    ]
    assert min(gains) > (0, 0)
    assert any(goal == 0 for goal, _ in gains) and any(ties < 0 for _, ties in gains)


def test_the_agents_faults_are_never_preferred_and_a_forfeit_has_no_tokens():
    pairs, _, rows = replayed(judged(Draws(among="0123!", cuts_off=True), count=24))
    assert not any(t.cut_off or t.forfeit for _, start, better, _ in found(rows) for t in better[start:])
    assert any(worse[-1].forfeit for *_, worse in found(rows))
    preferences = PreferredSegments(pairs=pairs).load()
    assert all(turn.reply.isdigit() for one in preferences for turn in one.rejected)
    threes = [[place for place, turn in enumerate(one.rejected) if turn.reply == "3"] for one in preferences]
    assert any(threes) and [one.cut_off for one in preferences] == threes


def test_a_partners_failure_leaves_out_only_that_ending():
    _, figures, rows = replayed(judged(), partner=Draws(among="xx!"))
    assert all(len(better) == 6 for _, _, better, _ in found(rows))
    assert any("endings failed" in note for note in figures["notes"])


def naming(number):
    answer = json.dumps({"turn": {"reason": "There.", "score": number}})
    return FakeModel(name=f"names {number}", role="train_judge", respond=lambda request: answer)


WORSE = dialogue_of("Hello.", "Yes?", "Flour, now.", "No.", "Please.", "No.", "Fine.")
BETTER = dialogue_of("Hello.", "Yes?", "How is the mill?", "Busy.", "I pay 9.", "Done.", "Thanks.")


@pytest.mark.parametrize(("named", "index"), [(1, 0), (3, 2), (4, 2), (7, 6)])
def test_a_model_names_the_turn_by_its_number_in_the_transcript(named, index):
    side, judge = Side(Episode("e", WORSE.task, WORSE.turns), 0), naming(named)
    assert asyncio.run(wrong_turn(side, judge, 0)) == index
    asked = judge.requests[0].messages[-1]["content"]
    assert '3. Ann Lee said: "Flour, now."' in asked and "one of 1, 3, 5, 7" in asked


@pytest.mark.parametrize(
    ("named", "worse", "segment"), [(3, WORSE, [2]), (5, WORSE, [2, 4]), (7, WORSE.before(6), [2, 4])]
)
def test_a_model_marks_the_segments_end_and_both_are_cut_alike(named, worse, segment):
    judge = naming(named)
    assert asyncio.run(decisive_segments(BETTER, worse, 0, 2, judge)) == (segment, segment)
    asked = judge.requests[0].messages[-1]["content"]
    assert asked.index("How is the mill?") < asked.index("Flour, now.")


def test_a_private_answer_is_part_of_a_whole_ending_but_never_its_start():
    ended = dialogue_of("Hello.", "Yes?", "Deal?", "Deal.", ("private", "books=2"), ("private", "hats=1"))
    side = Side(Episode("e", ended.task, ended.turns), 0)
    assert {asyncio.run(wrong_turn(side, RULES, seed)) for seed in range(20)} == {0, 2}
    assert asyncio.run(decisive_segments(ended, WORSE, 0, 2, RULES)) == ([2, 4], [2, 4, 6])


def test_the_goal_must_be_judged():
    with pytest.raises(UserError, match="ranks endings by their goal"):
        build("method=sdpo", "method.credit.weights.goal=0")
