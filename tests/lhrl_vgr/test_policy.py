import asyncio
import json

import pytest

from socialexp.dialogue.episodes import EndRules, Episode, run_episode
from socialexp.dialogue.judge import ModelJudge
from socialexp.dialogue.parties import ModelPlayer, Seating
from socialexp.dialogue.policy import DirectPolicy
from socialexp.dialogue.state import Character, Dialogue, Task, Turn
from socialexp.errors import Unreadable
from socialexp.methods.lhrl_vgr.plans import Plan, loose_plan
from socialexp.methods.lhrl_vgr.policy import SingleStagePolicy, TsrPolicy
from socialexp.models.messages import Reply
from tests.fakes import FakeModel

TASK = Task(
    "t", "s", "Two friends share a blanket.", (Character("Ann"), Character("Bo")), ("Keep it.", "Get it.")
)
RULES = EndRules(max_turns=4)


def text_of(request):
    return "\n".join(message["content"] for message in request.messages)


def planner(request):
    """Marks its thinking and its strategy with the number of its own turns so far."""
    turn = sum(message["role"] == "assistant" for message in request.messages)
    plan, asked = f"Thinking: MUSING{turn}\nStrategy: SCHEME{turn}", request.messages[-1]["content"]
    if "Response:" in asked:
        return f"{plan}\nResponse: Words {turn}."
    return plan if "Thinking:" in asked else f"Words {turn}."


def play(policy, respond=planner):
    agent, partner = FakeModel(name="agent", respond=respond), FakeModel(name="partner")
    judge = FakeModel(name="judge", respond=lambda r: json.dumps(dict.fromkeys(r.schema["required"], 5)))
    players = [ModelPlayer(model=agent, policy=policy), ModelPlayer(model=partner, policy=DirectPolicy())]
    rated = ModelJudge(model=judge, dimensions=("goal",))
    episode = asyncio.run(run_episode("e", TASK, Seating(tuple(players)), rated, RULES, seed=0))
    return episode, *([text_of(request) for request in model.requests] for model in (agent, partner, judge))


def test_stage_two_sees_its_strategy_and_never_any_thinking():
    _, (plan_0, reply_0, plan_1, reply_1), _, _ = play(TsrPolicy())
    assert "SCHEME0" in reply_0 and "SCHEME1" in reply_1
    assert not any("MUSING" in sent for sent in (plan_0, reply_0, plan_1, reply_1))
    assert "Words 0." in plan_1 and "SCHEME0" not in plan_1 + reply_1


def repeats_its_plan(request):
    return "Thinking: MUSING0\nStrategy: SCHEME0\nResponse: Words 0."


@pytest.mark.parametrize(
    ("policy", "respond"),
    [(TsrPolicy(), planner), (SingleStagePolicy(), planner), (TsrPolicy(), repeats_its_plan)],
)
def test_partner_and_judge_see_no_plan_and_the_episode_keeps_it(policy, respond):
    episode, _, to_partner, to_judge = play(policy, respond)
    assert (len(to_partner), len(to_judge)) == (2, 1)
    for sent in to_partner + to_judge:
        assert "Words 0." in sent and "MUSING" not in sent and "SCHEME" not in sent
    stored = Episode.from_record(json.loads(json.dumps(episode.record())))
    assert stored.turns[0] == Turn(0, "speak", "Words 0.", thinking="MUSING0", strategy="SCHEME0")


@pytest.mark.parametrize("policy", [TsrPolicy(), SingleStagePolicy()])
@pytest.mark.parametrize(
    "text",
    [
        "### Thinking\nMUSING\n### Strategy\nSCHEME\n### Response\nWords.",
        "**Thinking**\nMUSING\n\n**Strategy**\nSCHEME",
        "1. Thinking: MUSING\n2. Strategy: SCHEME",
        "(Thinking: MUSING) Words.",
        "Words. (Strategy: SCHEME)",
        '{"Thinking": "MUSING", "Strategy": "SCHEME", "Response": "Words."}',
        "<thinking>MUSING</thinking><strategy>SCHEME</strategy> Words.",
        '(Your private strategy is "SCHEME".) Words.',
        "Words, but my thinking: MUSING",
    ],
)
def test_a_plan_in_another_form_reaches_nobody(policy, text):
    _, to_agent, to_partner, to_judge = play(policy, lambda request: text)
    assert not any("MUSING" in sent for sent in to_agent + to_partner + to_judge)
    assert not any("SCHEME" in sent for sent in to_partner + to_judge)


def test_a_models_own_reasoning_reaches_nobody():
    episode, *sent = play(TsrPolicy(), lambda request: f"<think>Strategy: INNER</think>{planner(request)}")
    assert episode.turns[0].strategy == "SCHEME0" and "INNER" not in json.dumps(sent)


@pytest.mark.parametrize("policy", [TsrPolicy(), SingleStagePolicy()])
def test_thinking_alone_fails_the_episode_and_is_never_spoken(policy):
    episode, *_ = play(policy, lambda request: "Thinking: MUSING")
    assert episode.unparsed and episode.turns == () and episode.scores is None


def test_an_untrained_model_may_ignore_the_labels():
    episode, (_, reply, *_), _, _ = play(TsrPolicy(), lambda request: "Be kind.")
    assert episode.turns[0] == Turn(0, "speak", "Be kind.", strategy="Be kind.") and '"Be kind."' in reply


@pytest.mark.parametrize(
    "text",
    [
        "Thinking: Bo is cold.\nStrategy: Share it.",
        "Here is my plan.\r\n\r\n**Thinking:** Bo is cold.\r\n\r\n**Strategy**: Share it.",
        "## THINKING：Bo is cold.\n- strategy: Share it.\nResponse: Here.",
        "Strategy: Share it.\nThinking: Bo is cold.",
        "Thinking: Bo is cold. Strategy: Share it.",
    ],
)
def test_plans_are_read_as_models_write_them(text):
    assert loose_plan(text) == Plan("Bo is cold.", "Share it.")


def test_training_holds_a_plan_to_the_format():
    whole = "Thinking: Hm.\nStrategy: Share it."
    assert TsrPolicy().well_formed_plan(Reply(whole)) == Plan("Hm.", "Share it.")
    for reply in (
        Reply(whole, cut_off=True),
        Reply("Strategy: Share it."),
        Reply("Thinking: Hm."),
        Reply(""),
    ):
        assert TsrPolicy().well_formed_plan(reply) is None
    with_modes = TsrPolicy(names_mode=True)
    assert with_modes.well_formed_plan(Reply(whole)) is None
    assert with_modes.well_formed_plan(Reply(whole.replace("Share", "[Goal] Share"))).mode == "goal"
    with pytest.raises(Unreadable):
        TsrPolicy().read_turn(Reply(whole), 0, Plan("Hm.", "Share it."))


@pytest.mark.parametrize("policy", [TsrPolicy(), SingleStagePolicy()])
def test_cloning_teaches_the_replies_to_the_prompts_that_play_sends(policy):
    dialogue, turn = Dialogue(TASK, (Turn(0, "speak", "Hi."),)), Turn(1, "action", "pulls", "Hm.", "Take it.")
    taught = {json.dumps(example.messages): example.reply for example in policy.examples(dialogue, turn)}
    clone = FakeModel(respond=lambda request: taught[json.dumps(request.messages)])
    assert asyncio.run(policy.act(clone, dialogue, seed=3)) == turn
