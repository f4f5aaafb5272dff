"""Reasoning is private in every family's markup and reply field, and a tag that is only quoted stays text."""

import asyncio
import json
from pathlib import Path
from types import SimpleNamespace

import pytest
import trl
from hypothesis import given
from hypothesis import strategies as st
from transformers.utils.chat_template_utils import _compile_jinja_template

from socialexp.dialogue.policy import DirectPolicy
from socialexp.errors import Unreadable
from socialexp.methods.lhrl_vgr.plans import Plan
from socialexp.methods.lhrl_vgr.policy import TsrPolicy
from socialexp.methods.social_r1.rewards import FormatReward
from socialexp.models.api.completion import read_completion
from socialexp.models.api.model import ApiModel
from socialexp.models.local.prompter import Prompter
from socialexp.models.messages import Reply, Request, assistant, user
from socialexp.models.rating import Scale, read_ratings
from socialexp.models.reasoning import opens_other_markup, think_block
from socialexp.questions.answers import read_answer
from socialexp.questions.item import Item
from socialexp.questions.traces import read_trace, write_stages, write_trace
from tests.dialogue.samples import quick

SECRET, SAID = "My floor is 80.", "I ask 120."
OPTIONS = ("box", "bag", "jar")
HELLO = Request([user("Hello.")], 8)

# Each family's text before the reasoning, between it and the speech, and after the speech.
FAMILIES = {
    "Qwen3": ("<think>\n", "\n</think>\n\n", ""),
    "prompted": ("<Thinking>", "</Thinking>", ""),
    "Gemini": ("<thought>", "</thought>", ""),
    "gateway": ("<reasoning>", "</reasoning>", ""),
    "Magistral": ("[THINK]", "[/THINK]", ""),
    "Seed-OSS": (
        "<seed:think>",
        "<seed:cot_budget_reflect>9 left</seed:cot_budget_reflect></seed:think>",
        "",
    ),
    "MiniMax M3": ("<mm:think>", "</mm:think>", ""),
    "K2 Horizon": ("<ifm|think_fast>", "</ifm|think_fast>", ""),
    "Hunyuan 3": ("<think:opensource>", "</think:opensource>", ""),
    "Hunyuan": ("<think>\n", "\n</think>\n<answer>\n", "\n</answer>"),
    "Granite 3.3": ("<think>", "</think><response>", "</response>"),
    "Granite 3.2": ("Here is my thought process:\n", "\nHere is my response:\n", ""),
    "Apriel": ("Here are my reasoning steps:\n", "\n[BEGIN FINAL RESPONSE]\n", "\n[END FINAL RESPONSE]"),
    "Kimi-VL": ("◁think▷", "◁/think▷", ""),
    "Kimi K3": (
        "<|open|>think<|sep|>",
        "<|close|>think<|sep|><|open|>response<|sep|>",
        "<|close|>response<|sep|><|close|>message<|sep|>",
    ),
    "Cohere": ("<|START_THINKING|>", "<|END_THINKING|><|START_RESPONSE|>", "<|END_RESPONSE|>"),
    "OpenThinker": ("<|begin_of_thought|>", "<|end_of_thought|><|begin_of_solution|>", "<|end_of_solution|>"),
    "Apertus": ("<|inner_prefix|>", "<|inner_suffix|>", ""),
    "Gemma 4": ("<|channel>thought\n", "\n<channel|>", ""),
    "MedGemma": ("<unused94>thought\n", "<unused95>", ""),
    "gpt-oss": (
        "<|channel|>analysis<|message|>",
        "<|end|><|start|>assistant<|channel|>final<|message|>",
        "<|return|>",
    ),
    "gpt-oss, stripped": ("analysis", "assistantfinal", ""),
    "Muse, stripped": (" to=self", "assistant to=user", ""),
}
families = pytest.mark.parametrize(("opening", "between", "ending"), FAMILIES.values(), ids=FAMILIES)


@families
def test_only_the_speech_is_spoken_and_only_the_answer_is_read(opening, between, ending):
    reply = Reply(f"{opening}{SECRET}{between}{SAID}{ending}")
    assert DirectPolicy().read(reply, 0).text == SAID
    assert TsrPolicy().read_turn(reply, 0, Plan("", "")).text == SAID
    assert read_answer(f"{opening}Perhaps the answer is A. No.{between}B{ending}", OPTIONS) == 1
    rated = Reply(f'{opening}So {{"goal": 2}}?{between}{{"goal": 7}}{ending}')
    assert read_ratings(rated, {"goal": Scale("How far?", 0, 10)})["goal"].score == 7
    planned = Reply(f"{opening}Strategy: {SECRET}{between}Thinking: Hm.\nStrategy: Hold.{ending}")
    assert TsrPolicy().well_formed_plan(planned) == Plan("Hm.", "Hold.")


@families
def test_wherever_a_reply_is_cut_off_no_reasoning_is_said(opening, between, ending):
    whole = f"{opening}{SECRET} Answer: A.{between}"
    for end in range(len(opening) + 1, len(whole)):
        assert "My" not in Reply(whole[:end], cut_off=True).visible
        assert read_answer(whole[:end], OPTIONS, cut_off=True) is None
    with pytest.raises(Unreadable, match="cut off while reasoning"):
        DirectPolicy().read(Reply(opening + SECRET, cut_off=True), 0)


@families
def test_social_r1_reads_its_trace_and_never_a_models_own_thinking(opening, between, ending):
    item = Item(id="1", story_id="1", story="", question="Where?", options=OPTIONS, answer=1)
    stages, between = ("a", "b", "c", "d"), between.replace("<answer>", "")
    both = f"{opening}Goal: {SECRET}{between}{write_trace(stages, 'B')}"
    assert read_trace(both).reasoning == write_stages(stages)
    assert asyncio.run(FormatReward().score(item, Reply(both))) == 1
    in_its_own = f"{opening}{write_stages(stages)}{between}<answer>B</answer>"
    assert read_trace(in_its_own).stages[:3] == stages[:3]
    assert asyncio.run(FormatReward().score(item, Reply(in_its_own))) == opening.startswith("<think>")


@pytest.mark.parametrize(
    "name",
    [
        "qwen3",
        "qwen3_5_think",
        "glm5",
        "gptoss",
        "muse_glimmer",
        "inkling",
        "mistral_medium_3_5",
        "nemotron_3_nano",
    ],
)
def test_a_reply_as_its_own_chat_template_writes_it(name):
    """What follows the prompt in a rendered chat is what the model generates, with the end of its turn."""
    text = (Path(trl.__file__).parent / f"chat_templates/{name}.jinja").read_text(encoding="utf-8")

    def render(*messages, opens):
        given = {"enable_thinking": True, "bos_token": "", "eos_token": "", "tools": None}
        return _compile_jinja_template(text).render(
            messages=[*messages], add_generation_prompt=opens, **given
        )

    prompt = render(user("Hello."), opens=True)
    chat = render(
        user("Hello."), assistant(SAID) | {"reasoning_content": SECRET, "thinking": SECRET}, opens=False
    )
    assert chat.startswith(prompt)
    written = chat[len(prompt) : chat.index(SAID) + len(SAID)]
    assert SECRET in written
    assert Reply(written).visible == SAID  # As a server with no reasoning parser sends it.
    for end, said in ((len(written), SAID), (written.index("80."), "")):
        tokenizer = SimpleNamespace(decode=lambda ids, end=end, **options: written[:end])
        assert Prompter(tokenizer, True, 99, {0}).reply(prompt, (), (1,)).visible == said


def test_a_local_model_keeps_markers_that_are_special_tokens_or_that_its_template_wrote(tiny_model):
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(tiny_model())
    tokenizer.add_special_tokens({"additional_special_tokens": ["[THINK]", "[/THINK]"]})
    prompter = Prompter(tokenizer, False, 99, {tokenizer.eos_token_id})
    ids = tokenizer.encode(f"[THINK]{SECRET}[/THINK]{SAID}", add_special_tokens=False)
    assert tokenizer.decode(ids, skip_special_tokens=True) == SECRET + SAID
    assert prompter.reply("", (), (*ids, tokenizer.eos_token_id)).visible == SAID
    musing = tuple(tokenizer.encode(SECRET, add_special_tokens=False))
    for ending, said in (("<thought>\n", ""), ("<thought>\n</thought>\n", SECRET), ("", SECRET)):
        assert prompter.reply(f"[|assistant|]{ending}", (), musing).visible == said
    opening = "{% if add_generation_prompt %}[|assistant|]MARKER{% endif %}"
    found = [opens_other_markup(opening.replace("MARKER", marker)) for marker in ("<thought>", "<think>", "")]
    assert found == [True, False, False]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (f"{SECRET}[/THINK]{SAID}", SAID),
        (f'{SECRET} Say "120."</think>"{SAID}"', SAID),
        (f"{SAID} <thinking>{SECRET}</thinking> Deal?", f"{SAID} Deal?"),
        (f"<think>a</think>{SAID}[THINK]{SECRET}", SAID),
        (f"<think>I end with </think> and then {SECRET}</think>{SAID}", SAID),
        (f"<think>I open with <think>. {SECRET}</think>{SAID}", SAID),
        (f"```\n<think>{SECRET}</think>{SAID}\n```", SAID),
        ('"<think>80</think>120"', "120"),
        (json.dumps({"action_type": "speak", "argument": f"[THINK]{SECRET}[/THINK]{SAID}"}), SAID),
        *(
            (text, text)
            for text in (
                "Here's my thought process: we split it.",
                "Here is my response: no.",
                'Why did you type "</think>" and `[THINK]` there?',
                "I think 3 < 4, on second thought > 2. My analysis: fine.",
            )
        ),
    ],
)
def test_reasoning_anywhere_in_a_turn(text, said):
    assert DirectPolicy().read(Reply(text), 0).text == said


@pytest.mark.parametrize(
    "text", [f"<think>I write <think>a</think> and {SECRET}", f"<think>I end with `</think>`. {SECRET}"]
)
def test_a_draft_inside_cut_off_reasoning_does_not_end_it(text):
    assert Reply(text, cut_off=True).visible == ""


def test_gemma_with_its_markers_stripped_says_nothing():
    assert Reply(f"thought\n{SECRET}{SAID}").visible == ""


MARKERS = sorted({marker for family in FAMILIES.values() for marker in family})


@quick
@given(
    st.lists(st.sampled_from([*MARKERS, " he said ", '"']), max_size=4).map("".join),
    st.sampled_from(
        ["{}", "```json\n{}\n```", "Here it is: {}", "<think>Hm.</think>{}", "[THINK]a[/THINK]\n{}"]
    ),
)
def test_a_judge_may_quote_any_marker(reason, form):
    reply = Reply(form.format(json.dumps({"goal": {"reason": reason, "score": 7}}, ensure_ascii=False)))
    rating = read_ratings(reply, {"goal": Scale("How far?", 0, 10)})["goal"]
    assert (rating.score, rating.reason) == (7, reason)


def completion(message, finish="stop", **usage):
    sent = {"choices": [{"message": message, "finish_reason": finish}], "usage": usage}
    return read_completion(json.dumps(sent), HELLO)


TRICKY = f"I write </think>{SECRET}<think>"
FIELDS = [
    {"reasoning_content": TRICKY},
    {"reasoning": TRICKY, "reasoning_details": [{"type": "reasoning.text", "text": TRICKY}]},
    {"reasoning_details": [{"type": "reasoning.encrypted", "data": "x"}, {"summary": TRICKY}]},
    {"thinking_blocks": [{"type": "thinking", "thinking": TRICKY, "signature": "x"}]},
    {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": TRICKY}]}]},
    {"content": [{"type": "text", "text": TRICKY, "thought": True}]},
]


@pytest.mark.parametrize("message", FIELDS)
@pytest.mark.parametrize("finish", ["stop", "length", "model_length"])
def test_reasoning_sent_apart_is_kept_once_and_never_said(message, finish):
    alone = completion({"content": None} | message, finish)
    assert (alone.visible, alone.problem, alone.cut_off) == ("", "", finish != "stop")
    assert alone.text.count(SECRET) == 1
    content = [*message["content"], {"type": "text", "text": SAID}] if "content" in message else SAID
    assert completion(message | {"content": content}, finish).visible == SAID


@pytest.mark.parametrize("message", [None, {"content": ""}])
def test_hidden_reasoning_that_used_every_token_is_a_reply(message):
    reply = completion(message, "length")
    assert (reply.visible, reply.problem, reply.cut_off) == ("", "", True)


@pytest.mark.parametrize(
    ("settings", "reasons"),
    [
        ({"name": "deepseek-ai/DeepSeek-R1-Distill-Qwen-7B"}, True),
        ({"name": "mine", "reasoning_tokens": 9}, True),
        ({"name": "mine", "thinking": True}, True),
        ({"name": "mine"}, False),
    ],
)
def test_a_servers_template_may_have_opened_the_reasoning(server, job, settings, reasons):
    server.respond, server.script = lambda body: SECRET * 2, ["cut_off"]

    async def twice():
        replies = [await ApiModel(**settings).complete(HELLO) for _ in range(2)]
        await job.release()
        return [reply.visible for reply in replies]

    assert asyncio.run(twice()) == ["" if reasons else SECRET] * 2
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    "usage",
    [
        {"completion_tokens_details": {"reasoning_tokens": 5}},
        {"prompt_tokens": 9, "completion_tokens": 3, "total_tokens": 20},
    ],
)
def test_speech_that_is_cut_off_after_hidden_reasoning_stands(usage):
    assert completion({"content": "I ask"}, "length", **usage).after_unseen_opening().visible == "I ask"


@pytest.mark.parametrize(
    "answer",
    [
        (400, {"error": {"message": "Could not finish the message: the output limit was reached."}}),
        (200, {"choices": [{"finish_reason": "length"}]}),
    ],
)
def test_a_server_may_send_no_message_for_a_reply_that_was_cut_off(server, job, answer):
    async def second():
        model = ApiModel(name="mine")
        await model.complete(HELLO)
        server.answer = lambda *request, **more: answer
        reply = await model.complete(Request([user("Think hard.")], 8))
        await job.release()
        return reply

    reply = asyncio.run(second())
    assert (reply.visible, reply.cut_off, len(server.requests)) == ("", True, 2)


@pytest.mark.parametrize("reasoning", [SECRET, f"\n{SECRET}\n", f"I end with </think> and then {SECRET}"])
@pytest.mark.parametrize("copied", [slice(None), slice(12), slice(1, None)])
def test_a_cut_off_reply_that_repeats_its_reasoning_says_nothing(reasoning, copied):
    assert Reply(think_block(reasoning) + reasoning[copied], cut_off=True).visible == ""
    drafted = think_block(f"{reasoning} I say: {SAID} That will do.")
    assert Reply(drafted + SAID[:-3], cut_off=True).visible == SAID[:-3]
