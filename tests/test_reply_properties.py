"""Seeded properties of the readers of plans, claims, prices, server replies and typed transcripts."""

import json
from contextlib import suppress

import yaml
from hypothesis import given
from hypothesis import strategies as st

from socialexp.dialogue.games.bargain.plans import STRATEGIES, aim_of
from socialexp.dialogue.sotopia.transcripts import read_transcript
from socialexp.errors import Unreadable, UserError
from socialexp.methods.lhrl_vgr.plans import Plan, loose_plan, sections, spoken
from socialexp.models.api.completion import read_completion
from socialexp.models.chat import Request
from socialexp.models.messages import user
from socialexp.questions.false_belief.claims import claims, support
from socialexp.questions.false_belief.world import World
from tests.dialogue.samples import json_values, quick


def joined(pieces, between=""):
    return st.lists(st.sampled_from(pieces), max_size=10).map(between.join)


prose = joined(["Zoë", "好", "is cold.", "a strategy", "3:1", "(so)", "\n"], " ").map(str.strip)
labels = st.sampled_from(["{}: ", "**{}:** ", "**{}**: ", "## {}\n", "- {}：", "1. {}: "])


@quick
@given(prose, prose, prose, labels, st.sampled_from([str, str.upper]), st.sampled_from(["\n", "\r\n\r\n"]))
def test_a_plan_reads_back_however_its_labels_are_dressed(thinking, strategy, response, label, case, gap):
    parts = {"Thinking": thinking, "Strategy": strategy, "Response": response}
    text = gap.join(label.format(case(name)) + body for name, body in parts.items())
    assert loose_plan(text) == Plan(thinking, strategy)
    assert spoken(sections(text)) == response


@quick
@given(joined(["Thinking: MUSING", "**Strategy**: MUSING", "Response: ", "Hi. ", "\n", " ", "(", '"', "好"]))
def test_what_is_labelled_private_is_never_spoken(text):
    with suppress(Unreadable):
        assert "MUSING" not in spoken(sections(text))


@quick
@given(st.sampled_from(list(STRATEGIES)), prose, prose)
def test_a_bargaining_strategy_keeps_its_aim_among_other_words(move, before, after):
    assert aim_of(f"{before} {STRATEGIES[move].upper()} {after}") == move


WORLD = World("key", ("box", "bag"), {"Ann": ("box",), "Bob": ("box", "bag")}, ("Ann",), ("Ann",))
REFERENCE = "Ann leaves. Ann thinks the key is in the box."
CUES = ["Ann", "Bob", "Sam", "leaves", "saw", "last saw", "thinks", "wants", "not", "box", "jar", "key", "."]


@quick
@given(joined(CUES, " "))
def test_only_false_claims_lower_the_support_of_a_right_text(text):
    all_true = all(claim.holds(WORLD) for claim in claims(text, WORLD))
    assert 0 <= support(text, REFERENCE, WORLD) <= 1
    assert (support(f"{REFERENCE} {text}", REFERENCE, WORLD) == 1) == all_true


@quick
@given(
    st.dictionaries(st.sampled_from(["content", "refusal", "reasoning"]), json_values),
    st.dictionaries(st.sampled_from(["prompt_tokens", "completion_tokens"]), st.none() | st.integers(0)),
)
def test_any_completion_is_a_text_or_a_problem(message, usage):
    sent = json.dumps({"choices": [{"message": message}], "usage": usage})
    reply = read_completion(sent, Request([user("Hi")], 8))
    said = message.get("content")
    assert reply.problem or (said in reply.text if said and isinstance(said, str) else reply.text)


TYPED = {
    "scenario": "They meet.",
    "goals": ["Buy.", "Sell."],
    "characters": [{"name": "Zoë"}, {"name": "小王"}],
    "turns": [{"Zoë": "Hi."}],
}
turns = st.lists(st.dictionaries(st.sampled_from(["Zoë", "小王", "Bo"]), json_values, max_size=1), max_size=3)


@quick
@given(st.dictionaries(st.sampled_from([*TYPED, "id", "task"]), turns | json_values, max_size=2))
def test_any_typed_transcript_is_an_episode_or_a_message(tmp_path_factory, change):
    (path := tmp_path_factory.getbasetemp() / "typed.yaml").write_text(yaml.safe_dump(TYPED | change))
    try:
        assert read_transcript(path).turns[0].seat == 0
    except UserError as error:
        assert "typed.yaml" in str(error)
