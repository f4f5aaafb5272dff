"""CaSiNo's rules, its files, and the people's figures."""

import itertools
import json
from statistics import fmean

import pytest

from socialexp.dialogue.actions import read_action, write_action
from socialexp.dialogue.episodes import EndRules
from socialexp.dialogue.games.casino import RULES, Casino
from socialexp.dialogue.prompts import briefing
from socialexp.errors import UserError
from tests.compose import build
from tests.games.made import casino_record, figures, said

TASK = Casino.task("t", RULES, ["a", "b"], values=[[4, 5, 3], [4, 3, 5]])
OFFER = "[submit] food=2 water=3 firewood=0"
GREEDY = "[submit] food=3 water=3 firewood=3"
NO_DEAL = {"goal": 50 / 36, "points": 5, "partner_points": 5, "agreed": 0}


def test_a_deal_is_scored_from_the_submitters_side():
    first = said(TASK, OFFER, "[accept]")
    expected = {"goal": 230 / 36, "points": 23, "partner_points": 19, "agreed": 1, "pareto": 1}
    assert Casino.over(first) and figures(Casino, first) == expected
    assert figures(Casino, first, 1)["points"] == 19
    second = figures(Casino, said(TASK, "Hello.", OFFER, "[accept]"))
    assert (second["points"], second["partner_points"], second["pareto"]) == (13, 17, 0)


@pytest.mark.parametrize(
    "turns",
    [
        (OFFER, "Why?", "I am thirsty.", "Well then. [Accept]"),
        (GREEDY, "[reject]", OFFER, "[accept]"),
        (GREEDY, f"[reject] {GREEDY}", f"[reject] {OFFER}", "[accept]"),
        ("[submit] firewood = 0, water = 3, food = 2", "[accept]"),
        (OFFER, "[accept]", "[walk away]"),
        ("Hi.", GREEDY, f"I can't [accept] that. {OFFER}", "[accept]"),
    ],
)
def test_ways_to_the_same_deal(turns):
    assert figures(Casino, said(TASK, *turns))["points"] == 23


@pytest.mark.parametrize(
    "turns",
    [
        (),
        ("[accept]", "[accept]"),
        (OFFER,),
        (OFFER, "I accept that you are thirsty, and I will not walk away."),
        (OFFER, "Hm.", "[accept]"),
        (OFFER, "I can't [accept] that. [reject]"),
        (OFFER, "Give me water or I will [walk away]."),
        (OFFER, (0, "[accept]")),
        (OFFER, "[reject]", "Please.", "[accept]"),
        (OFFER, "Hm.", "[submit] the lot", "[accept]"),
        ("[submit] food=4 water=0 firewood=0", "[accept]"),
    ],
)
def test_talk_that_settles_nothing_goes_on_and_is_worth_five(turns):
    dialogue = said(TASK, *turns)
    assert not Casino.over(dialogue) and figures(Casino, dialogue) == NO_DEAL


@pytest.mark.parametrize("text", ["[walk away]", "Goodbye. [reject] [Walk Away]"])
def test_walking_away_ends_it_with_five_each(text):
    dialogue = said(TASK, OFFER, text, "Wait!", "[accept]")
    assert Casino.over(dialogue.before(2)) and figures(Casino, dialogue, 1) == NO_DEAL


def against_script(line, seat):
    """The game in which one seat says the same line at every turn."""
    dialogue = said(TASK)
    while not EndRules(max_turns=24).ending(dialogue):
        turn = (
            read_action(line, seat)
            if dialogue.next_seat == seat
            else Casino.scripted_turn(dialogue, 0, False)
        )
        assert turn.seat == seat or not Casino.complaint(dialogue, turn)
        dialogue = dialogue.add(turn)
    return dialogue


@pytest.mark.parametrize("seat", [0, 1])
def test_the_script_takes_every_offer_from_its_floor_up_and_walks_away_from_the_others(seat):
    values = TASK.game["values"][1 - seat]
    for share in itertools.product(range(4), repeat=3):
        ended = against_script("[submit] food={} water={} firewood={}".format(*share), seat)
        left = sum((3 - taken) * value for taken, value in zip(share, values, strict=True))
        expected = ("deal", left) if left >= 18 else ("walked away", 5)
        assert (Casino.outcome(ended), figures(Casino, ended, 1 - seat)["points"]) == expected


def test_the_script_concedes_to_its_floor_and_no_further():
    talk = against_script("Hm.", 0)
    asked = [
        figures(Casino, talk.before(at).add(read_action("[accept]", 0)), 1)["points"]
        for at in range(4, 24, 2)
    ]
    assert asked == [27, 23, 23, 19, 19, 19, 19, 19, 19, 19]  # Firewood is worth 5 to it, and food 4.
    rejected = said(TASK, "[submit] food=0 water=0 firewood=0", (0, "[reject]"))
    assert "[accept]" not in Casino.scripted_turn(rejected, 0, False).text


def test_any_turns_may_be_left_out():
    turns = list(enumerate(["Hi.", OFFER, f"[reject] {GREEDY}", "[accept]", "[accept]", "[walk away]"]))
    for size in range(len(turns) + 1):
        for kept in itertools.combinations(turns, size):
            assert 0 <= figures(Casino, said(TASK, *((at % 2, text) for at, text in kept)))["goal"] <= 10


def test_a_briefing_holds_the_rules_and_only_the_seats_own_needs(made_data):
    task = Casino(split="test").tasks()[0]
    assert briefing(task, 0).splitlines() == [
        RULES,
        "water 5: OPENER4 reason, High.",
        "food 4: OPENER4 reason, Medium.",
        "firewood 3: OPENER4 reason, Low.",
    ]
    assert "OPENER" not in briefing(task, 1)


def test_two_steps_of_one_person_are_one_turn(made_data):
    episode = Casino(split="train").demonstrations()[0]
    assert [turn.seat for turn in episode.turns] == [0, 1, 0, 1]
    assert episode.turns[2].text == f"[reject] {OFFER}"
    assert figures(Casino, episode.dialogue)["points"] == 23
    assert Casino(split="test").demonstrations() == []


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("[{", "line 1: not JSON"),
        ("[]", "not a list of CaSiNo's dialogues"),
        ('{"a": 1}', "not a list of CaSiNo's dialogues"),
        ("[3]", "dialogue 1: not a dialogue of CaSiNo"),
        (json.dumps([casino_record(1), {"dialogue_id": 2}]), "dialogue 2: .* lacks 'chat_logs'"),
        (json.dumps([casino_record(1)]).replace("Undecided", "Meh"), "'Meh' is not one of its ratings"),
    ],
    ids=range(6),
)
def test_a_malformed_file_is_named(text, complaint, made_data):
    (made_data / "casino/casino_test.json").write_text(text)
    with pytest.raises(UserError, match=f"casino_test.json.*{complaint}"):
        Casino(split="test").check()


def test_the_peoples_figures(real_data):
    people = build("method=none", "benchmark=casino").benchmark.people()
    found = [people[name]["mean"] for name in ("points", "agreed", "pareto")]
    assert found == pytest.approx([18.915, 0.99, 69 / 99])


@pytest.mark.parametrize(("split", "size"), [("train", 900), ("validation", 30), ("test", 100)])
def test_every_real_dialogue_can_be_played_and_gives_its_recorded_points(split, size, real_data):
    game = Casino(split=split)
    assert (len(game.tasks()), len(game.pairs())) == (size, 2 * size)
    recorded = [camper.points for negotiation in game.negotiations() for camper in negotiation.campers]
    assert [figures(Casino, episode.dialogue, seat)["points"] for episode, seat in game.people()] == recorded
    for episode, _ in game.people()[::2]:
        endings = [EndRules(max_turns=99).ending(episode.dialogue.before(at)) for at in range(1, 40)]
        assert endings.index("game_over") == len(episode.turns) - 1
        for at, turn in enumerate(episode.turns):
            # A few people asked a question just before their move, and one wrote counts with "=" in talk.
            complaint = Casino.complaint(episode.dialogue.before(at), turn)
            assert not complaint or "=" in turn.text.partition("[")[0] or "send it alone" in complaint
        assert all(read_action(write_action(turn), at % 2) == turn for at, turn in enumerate(episode.turns))


def test_training_meets_no_held_out_setting_and_its_dialogues_fit_the_cap(real_data):
    task = build("method=cloning", "data=casino", "benchmark=casino")
    data = task.method.data
    data.check()
    task.benchmark.refuse_overlap(data)
    assert fmean(len(episode.turns) <= data.max_turns for episode in data.demonstrations()) > 0.985
