"""A game reads its one form of move, asks again after an invalid one, and takes all else as talk."""

import asyncio
from dataclasses import replace

import pytest

from socialexp.dialogue.actions import read_action
from socialexp.dialogue.episodes import EndRules, Episode, attempt, play
from socialexp.dialogue.games.bargain.tasks import Bargain
from socialexp.dialogue.games.casino import Casino
from socialexp.dialogue.games.dealornodeal import QUESTION, DealOrNoDeal
from socialexp.dialogue.parties import ModelPlayer, Seating
from socialexp.dialogue.policy import DirectPolicy
from socialexp.dialogue.prompts import agent_messages
from socialexp.dialogue.state import Dialogue, Turn
from socialexp.evaluation.dialogue import DialogueBenchmark, DialogueEvaluation
from socialexp.models.messages import Reply
from socialexp.models.roles import Rules
from tests.compose import build
from tests.dialogue.samples import built, text_of
from tests.fakes import FakeModel
from tests.games.made import figures, said

DEAL = DealOrNoDeal.task("t", "Rules.", ["a", "b"], pool=[2, 2, 1], values=[[4, 1, 0], [0, 3, 4]])
CAMP = Casino.task("t", "Rules.", ["a", "b"], values=[[4, 5, 3], [4, 3, 5]])
HAGGLE = Bargain(split="test").tasks()[0]
OFFER, SHARE = "[submit] food=2 water=3 firewood=0", "books=2 hats=1 balls=0"
DRESSES = [
    "{}",
    "{}.",
    "**{}**",
    "`{}`",
    "- {}",
    "👉 {} 🤝",
    "“{}”",
    "> {}\n",
    "```\n{}\n```",
    "Fine! {}",
    "Well, then\n\n### {}",
]


def after(dialogue, text, **marks):
    return attempt(dialogue, replace(read_action(text, dialogue.next_seat), **marks))


@pytest.mark.parametrize("dress", DRESSES)
@pytest.mark.parametrize("case", [str, str.upper, str.title])
def test_a_move_is_read_in_any_case_and_markdown(dress, case):
    def ending(task, *moves):
        dialogue = Dialogue(task)
        for move in moves:
            dialogue = after(dialogue, dress.format(case(move)))
        assert len(dialogue.turns) == len(moves)
        return dialogue

    assert figures(DealOrNoDeal, ending(DEAL, "[select]", "books=0 hats=1 balls=1", SHARE))["points"] == 9
    assert figures(Casino, ending(CAMP, OFFER, "[reject]", OFFER, "[accept]"))["points"] == 23
    assert Casino.outcome(ending(CAMP, "[walk away]")) == "walked away"
    assert "A deal at $55 " in Bargain.scores(ending(HAGGLE, "I offer $55", "Deal"), 0)["goal"].reason


@pytest.mark.parametrize(
    ("before", "text"),
    [
        (said(DEAL), "Please don't [select] yet."),
        (said(DEAL), "If you agree, write [select]."),
        (said(DEAL), f"I would like {SHARE}."),
        (said(CAMP, OFFER), "Before I [accept], could you spare some water?"),
        (said(CAMP, OFFER), "I would hate to [walk away]."),
        (said(CAMP, OFFER), "I would hate to... well, to **[walk away]**."),
        (said(CAMP, OFFER), 'Shall I write "[accept]"?'),
        (said(CAMP, OFFER), "I accept that you are thirsty. Accept-Deal"),
        (said(CAMP, OFFER), "I would hate to [leave]."),
        (said(HAGGLE, "I offer $55."), "No deal. That is a great deal of money."),
        (said(HAGGLE, "I offer $55."), "I accept that it is 3 years old."),
    ],
)
def test_talk_about_a_move_is_talk(before, text):
    dialogue = after(before, text)
    assert dialogue == before.add(Turn(before.next_seat, "speak", text))
    assert EndRules().ending(dialogue) is None and not DealOrNoDeal.question(dialogue)


@pytest.mark.parametrize(
    ("before", "text", "told"),
    [
        (said(DEAL), "[select] would be premature.", "whole last line"),
        (said(DEAL), "Sounds good [select]", "whole last line"),
        (said(DEAL, "[select]"), f"Mine: {SHARE}\nYours: books=0 hats=1 balls=1", "one count for each"),
        (said(DEAL, "[select]"), f"{SHARE}\nbooks=0 hats=1 balls=1", "one count for each"),
        (said(DEAL, "[select]"), f"You get {SHARE}", "one count for each"),
        (said(DEAL, "[select]"), "All the books and one hat.", "one count for each"),
        (said(DEAL, "[select]"), "books=2 hats=1", "one count for each"),
        (said(DEAL, "[select]"), "books=2 hats=1 hats=0", "one count for each"),
        (said(DEAL, "[select]"), "books=3 hats=1 balls=0", "only books=2 hats=2 balls=1"),
        (said(CAMP), "[accept]", "no open [submit]"),
        (said(CAMP, OFFER, "Hm."), "[accept]", "no open [submit]"),
        (said(CAMP), "[submit] food=3 water=3 firewood=3\nSorry, I meant two of each.", "whole last line"),
        (said(CAMP), "[submit] food=3 water=3 firewood=3. Or food=2 water=2 firewood=2", "whole last line"),
        (said(CAMP), f"I propose {OFFER}.", "whole last line"),
        (said(CAMP), f"{OFFER} for you", "whole last line"),
        (said(CAMP), "[submit] food=4 water=0 firewood=0", "from 0 to 3"),
        (said(CAMP), "[submit] food=-1 water=0 firewood=0", "from 0 to 3"),
        (said(CAMP), "[submit] food=1.5 water=0 firewood=0", "from 0 to 3"),
        (said(CAMP), "[submit] food=2", "food=N water=N firewood=N"),
        pytest.param(said(CAMP), "[submit] water=0 firewood=0 food=" + "9" * 5000, "from 0 to 3", id="huge"),
        (said(CAMP, OFFER), "[accept]\nBut only if I get more water.", "whole last line"),
        (said(CAMP, OFFER), "[accept]?", "whole last line"),
        (said(CAMP, OFFER), "~~[accept]~~", "whole last line"),
        (said(CAMP, OFFER), "I could answer, e.g. [accept]", "whole last line"),
        (said(CAMP, OFFER), "My choices:\n- [accept]\n- [reject]\n- [walk away]", "one move"),
        (said(CAMP, OFFER), f"[accept]\n{OFFER}", "one move"),
        (said(CAMP, OFFER), "Kinder, then.\n**Submit:** food=1 water=1 firewood=1", "whole last line"),
        (said(CAMP, OFFER), "**Accept**", "whole last line"),
        (said(CAMP, OFFER), "[accepted]", "whole last line"),
        (said(DEAL), "<selection>", "whole last line"),
        (said(HAGGLE), "Deal.", "no offer to accept"),
        (said(HAGGLE, "I offer $55."), "I cannot pay $55.", "I offer $N"),
        (said(HAGGLE, "I offer $55."), "I paid $90. How about $45?", "I offer $N"),
        (said(HAGGLE, "I offer $55."), "Deal. But only if you deliver.", "I offer $N"),
    ],
)
def test_an_invalid_move_is_asked_for_again_and_never_made(before, text, told):
    dialogue = after(before, text)
    assert dialogue.turns == before.turns and told in dialogue.rejected[0].invalid
    stands = after(after(dialogue, text), text)
    assert len(stands.turns[-1].rejected) == 2 and stands.turns[-1].invalid and not stands.rejected
    assert EndRules().ending(stands) is None


@pytest.mark.parametrize(
    ("before", "lead", "move"),
    [
        (said(CAMP, OFFER), "If you give me more food, my answer will be:\n", "[accept]"),
        (said(CAMP, OFFER), "What happens if I say no? ", "[walk away]"),
        (said(CAMP, OFFER), "You wrote this.\n> ", OFFER),
        (said(CAMP), "[submit] food=1 water=0 firewood=3\nThat leaves you\n", OFFER),
        (said(DEAL), "If you agree, reply with:\n\n", "[select]"),
        (said(DEAL, "[select]"), "So my partner gets:\n", SHARE),
        (said(HAGGLE, "I offer $55."), "I offer $45. ", "Deal."),
    ],
)
def test_a_move_that_may_be_quoted_or_conditional_is_made_only_once_confirmed(before, lead, move):
    asked = after(before, lead + move)
    assert asked.turns == before.turns and "send it alone" in asked.rejected[0].invalid
    confirmed = after(asked, move).turns[-1]
    assert (confirmed.text, confirmed.invalid, len(confirmed.rejected)) == (move, "", 1)


def test_a_corrected_offer_counts_as_corrected():
    last = "[submit] food=2 water=3 firewood=1"
    asked = after(said(CAMP), f"[submit] food=3 water=3 firewood=3\nThat is greedy.\n{last}")
    assert figures(Casino, after(after(asked, last), "[accept]"))["points"] == 26


@pytest.mark.parametrize(
    ("before", "text", "reminded"),
    [
        (said(CAMP, OFFER), "I [accept] your offer!", True),
        (said(CAMP, OFFER), "I need water.", False),
        (said(CAMP, OFFER), "[reject]", False),
        (said(DEAL), "Let's [select]!", True),
        (said(HAGGLE, "I offer $55."), "You have a deal.", True),
        (said(HAGGLE, "I offer $55."), "I offer $1.", False),
    ],
)
def test_whoever_names_a_move_inside_a_sentence_is_told_that_none_was_made(before, text, reminded):
    spoken = after(before, text)
    later = after(spoken, "Hm.")
    assert ("made no move" in text_of(agent_messages(later, later.next_seat))) == reminded
    assert "made no move" not in text_of(agent_messages(spoken, spoken.next_seat))


def test_a_turn_that_is_cut_off_makes_no_move():
    assert after(said(CAMP, OFFER), "[accept]", cut_off=True).rejected
    assert after(said(HAGGLE), "I offer $4", cut_off=True).rejected


def scripted(name, *replies):
    script = iter(replies)
    return ModelPlayer(
        model=FakeModel(name=name, respond=lambda request: next(script)), policy=DirectPolicy()
    )


def test_only_the_speaker_hears_of_an_invalid_move_and_it_costs_no_turn():
    first = scripted("first", "[select] SLIP", "[select]", "All the books.", SHARE)
    second = scripted("second", "books=0 hats=1 balls=1")
    ended = asyncio.run(play(Dialogue(DEAL), Seating((first, second), (0,)), EndRules(max_turns=1), seed=0))
    assert figures(DealOrNoDeal, ended)["points"] == 9
    assert [len(turn.rejected) for turn in ended.turns] == [1, 0, 1]
    _, again, _, last = (request.messages for request in first.model.requests)
    assert again[-2]["content"] == "[select] SLIP" and "whole last line" in again[-1]["content"]
    assert "one count for each" in last[-1]["content"] and last[-1]["content"].endswith(QUESTION)
    assert "SLIP" not in text_of(second.model.requests[0].messages)
    episode = Episode("e", DEAL, ended.turns)
    assert Episode.from_record(episode.record()) == episode


def evaluated(game, agent, partner):
    partner = FakeModel(name="partner", respond=partner)
    benchmark = DialogueBenchmark(
        name="g", source=game, partner=partner, judge=Rules(role="judge"), max_turns=4
    )
    model = FakeModel(name="agent", respond=agent)
    return built(DialogueEvaluation(benchmark=benchmark, model=model, policy=DirectPolicy(), seed=0))[0]


def test_results_count_invalid_moves_and_cut_off_turns(made_data):
    found = evaluated(Casino(split="test"), lambda r: "[submit] the lot", lambda r: Reply("So", cut_off=True))
    assert found["endings"] == {"turn limit": 4} and found["metrics"]["points"]["mean"] == 5
    faults = ("invalid_moves", "cut_off_turns", "partner_invalid_moves", "partner_cut_off_turns")
    assert [found["counts"][name] for name in faults] == [4 * 2 * 3, 0, 0, 4 * 2]


@pytest.mark.parametrize(
    ("share", "outcome"),
    [
        ("books=2 hats=0 balls=0", "deal"),
        ("books=1 hats=0 balls=0", "shares do not fit"),
        ("?", "invalid share"),
    ],
)
def test_results_give_the_cause_of_no_deal(share, outcome, made_data):
    def naming(own):
        return lambda request: own if QUESTION in request.messages[-1]["content"] else "[select]"

    found = evaluated(DealOrNoDeal(split="test"), naming(share), naming("books=0 hats=1 balls=1"))
    assert found["endings"] == {outcome: 1}


@pytest.mark.parametrize("game", ["casino", "dealornodeal", "bargain"])
def test_the_default_limit_of_a_turn_fits_a_chat_model(game):
    run = build("method=none", "model=api", "model.name=chat", f"benchmark={game}")
    assert min(run.benchmark.max_tokens, run.policy.dialogue.max_tokens) >= 256
