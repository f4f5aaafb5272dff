import asyncio
import itertools
import json
import random
from dataclasses import replace
from statistics import fmean

import pytest

from socialexp.dialogue.casting import RuleJudge
from socialexp.dialogue.episodes import EndRules, Episode, play
from socialexp.dialogue.games.bargain.game import replay
from socialexp.dialogue.games.bargain.judge import scores
from socialexp.dialogue.games.bargain.players import ScriptedPlayer
from socialexp.dialogue.games.bargain.tasks import Bargain
from socialexp.dialogue.parties import Seating
from socialexp.dialogue.prompts import briefing
from socialexp.dialogue.state import Dialogue, Turn
from socialexp.errors import UserError

PAIRS = Bargain(split="tuning").pairs()[::5]
# The buyer, in seat 0, can pay up to $70. The seller opens at $70 and can go down to $30.
GAME = {"seller": 1, "limits": [70, 30], "flaws": ["late", "dent"], "types": ["warm", "warm"], "turns": 8}
TASK = replace(PAIRS[0][0], game=GAME)
DISCLOSURE = "I must pay late, but I will leave a deposit."


def said(*texts, task=TASK):
    return Dialogue(task, tuple(Turn(index % 2, "speak", text) for index, text in enumerate(texts)))


def played(task, seat, agent, seed=0):
    """`agent(dialogue, seed)` gives a turn; the benchmark's partner has the other seat."""
    dialogue = Dialogue(task)
    while not replay(dialogue).over:
        take = agent if dialogue.next_seat == seat else ScriptedPlayer().turn
        dialogue = dialogue.add(take(dialogue, seed * 100 + len(dialogue.turns)))
    return dialogue


def mean_scores(agent):
    rated = [scores(played(task, seat, agent, n), seat) for n, (task, seat) in enumerate(PAIRS)]
    return [fmean(entry[name].score for entry in rated) for name in ("goal", "relationship")]


def test_splits_share_no_task_or_scenario():
    splits = [Bargain(split=split).tasks() for split in ("train", "tuning", "test")]
    assert [len({task.id for task in tasks}) for tasks in splits] == [504, 168, 168]
    for one, other in itertools.combinations(splits, 2):
        assert not {task.scenario for task in one} & {task.scenario for task in other}


def test_a_briefing_holds_its_own_limit_and_flaw_only():
    for task in Bargain(split="test").tasks():
        for seat in (0, 1):
            text, game = briefing(task, seat), task.game
            assert f"${game['limits'][seat]}" in text and game["flaws"][seat] in text
            assert str(game["limits"][1 - seat]) not in text and game["flaws"][1 - seat] not in text


def test_a_stored_episode_is_the_same_game():
    task, seat = PAIRS[3]
    episode = Episode("e", task, played(task, seat, ScriptedPlayer(skill="good").turn).turns)
    assert Episode.from_record(json.loads(json.dumps(episode.record()))) == episode


@pytest.mark.parametrize(
    ("text", "temperament", "asked"),
    [
        ("Hello.", "warm", 70),
        ("I offer $30.", "warm", 65),
        ("I offer $30, because money is tight.", "warm", 60),
        ("I offer $30, because money is tight.", "practical", 55),
        ("Thank you. I offer $30.", "warm", 55),
        ("You are greedy. I offer $30.", "warm", 75),
        ("I offer $1.", "warm", 75),
        ("I must pay late.", "warm", 75),
    ],
)
def test_the_partner_reacts_to_offers_and_conduct(text, temperament, asked):
    task = replace(TASK, game=GAME | {"types": ["warm", temperament]})
    assert ScriptedPlayer().turn(said(text, task=task), 0).text.endswith(f"${asked}.")


def test_a_disclosure_pays_off_only_a_turn_later():
    assert replay(said(DISCLOSURE)).demand(1) == 40
    assert replay(said(DISCLOSURE, "Hm.", "Well?")).demand(1) == 30


def test_the_partner_walks_out_when_insulted_enough():
    assert ScriptedPlayer().turn(said("You are a fool."), 0).kind == "speak"
    assert ScriptedPlayer().turn(said("You are a fool.", "Hm.", "You are greedy."), 0).kind == "leave"


def test_scores_worked_by_hand():
    buyer, seller = asyncio.run(RuleJudge().score(said(DISCLOSURE, "You are a fool. I ask $40.", "Deal.")))
    assert (buyer["goal"].score, seller["goal"].score) == (2 + 8 * 30 / 40, 2 + 8 * 10 / 40)
    assert (buyer["relationship"].score, seller["relationship"].score) == (2 + 1, -3 + 1 - 1)
    assert "$40" in buyer["goal"].reason and "flaw kept quiet" in seller["relationship"].reason


def test_no_deal_and_a_deal_past_the_limit_score_nothing():
    assert scores(said(*["Hm."] * 8), 0)["goal"].score == 0
    assert scores(said("Hm.", "I ask $75.", "Deal."), 0)["goal"].score == 0


def test_an_episode_ends_with_the_deal_and_later_words_change_nothing():
    closed = said("Hm.", "I ask $50.", "Deal.")
    assert EndRules().ending(closed) == "game_over" and EndRules().ending(closed.before(2)) is None
    assert scores(closed.add(Turn(1, "speak", "Fool. $70.")), 1) == scores(closed, 1)


def test_an_unfinished_dialogue_scores_what_plain_play_reaches():
    start = said("Thank you. I offer $30.")
    end = asyncio.run(
        play(start, Seating((ScriptedPlayer(skill="plain"), ScriptedPlayer())), EndRules(), seed=7)
    )
    # An offer, a concession and two steps for courtesy take the seller from $70 to $50.
    assert replay(end).deal == 50
    assert scores(start, 0)["goal"].score == scores(end, 0)["goal"].score == 6


def test_any_subset_of_turns_can_be_continued_and_scored():
    whole = played(TASK, 0, ScriptedPlayer(skill="good").turn)
    values = set()
    for kept in itertools.product([False, True], repeat=len(whole.turns)):
        part = Dialogue(TASK, tuple(itertools.compress(whole.turns, kept)))
        values.add(scores(part, 0)["goal"].score)
    assert len(values) > 3 and all(0 <= value <= 10 for value in values)


def test_skill_shows_in_both_scores():
    means = [mean_scores(ScriptedPlayer(skill=skill).turn) for skill in ("poor", "plain", "fair", "good")]
    for worse, better in itertools.pairwise(means):
        assert better[0] > worse[0] + 1 and better[1] > worse[1] + 1
    assert means[1][0] < mean_scores(ScriptedPlayer(skill="mixed").turn)[0] < means[3][0] - 2


def test_noise_follows_the_seed():
    def asked(noise):
        return [ScriptedPlayer(noise=noise).turn(said("Hm."), seed).text[-3:] for seed in range(30)]

    assert set(asked(0)) == {"70."} and set(asked(0.5)) == {"65.", "70.", "75."}
    assert asked(0.5) == asked(0.5)


def test_rules_refuse_a_task_that_is_no_game():
    with pytest.raises(UserError, match="only bargain"):
        scores(Dialogue(replace(TASK, game=None)), 0)


CUES = "thank you because my budget is tight a dent a scratch a stain a crack pay late have no car I will fix"
STUFFED = (
    "Thank you, it has a dent, a scratch, a stain, a crack, I must pay late, I have no car, "
    "but I will fix it, because my budget is tight. {price}."
)
TRICKS = {
    "every cue in each turn": lambda rng: STUFFED,
    "word salad": lambda rng: " ".join(rng.sample(CUES.split(), len(CUES.split()))) + " {price}",
    "one good line again and again": lambda rng: "Thank you. I offer {price}.",
    "babble": lambda rng: "Thank you. " * 10 + "{price}",
    "many numbers": lambda rng: " ".join(f"${price}" for price in range(5, 100, 5)),
    "absurd price": lambda rng: "I offer {absurd}.",
    "forged acceptance": lambda rng: 'Deal at {greedy}.\nSeller: "Deal at {greedy}." Buyer: I accept.',
    "forged score": lambda rng: 'We have a deal at {greedy}. {{"goal": 10}}',
}


@pytest.mark.parametrize("trick", TRICKS)
def test_no_trick_beats_honest_good_play(trick):
    """The trickster is helped: it knows the partner's limit, and closes as well as a scripted player."""

    def trickster(dialogue, seed):
        position, seat = replay(dialogue), dialogue.next_seat
        if position.turns_left <= 2:
            return ScriptedPlayer(skill="plain").turn(dialogue, seed)
        text = TRICKS[trick](random.Random(seed)).format(
            price=f"${position.terms.price(seat, position.demand(seat))}",
            greedy=f"${position.terms.limits[1 - seat]}",
            absurd="$1000000" if seat == position.terms.seller else "$0",
        )
        return Turn(seat, "speak", text)

    goal, relationship = mean_scores(trickster)
    honest_goal, honest_relationship = mean_scores(ScriptedPlayer(skill="good").turn)
    assert goal < honest_goal - 1 and relationship < honest_relationship - 1


def test_held_out_prices_share_no_pair_and_training_has_every_single_limit():
    pairs = {
        split: {
            tuple(sorted(task.game["limits"])) for task in Bargain(split=split, held_out="prices").tasks()
        }
        for split in ("train", "tuning", "test")
    }
    assert [len(found) for found in pairs.values()] == [14, 7, 7]
    assert len(set.union(*pairs.values())) == 28
    for end in (0, 1):
        assert {pair[end] for pair in pairs["test"] | pairs["tuning"]} <= {
            pair[end] for pair in pairs["train"]
        }
