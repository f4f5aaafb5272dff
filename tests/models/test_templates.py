"""Chat templates with their own end of turn, no system message, a date, or reasoning that they open."""

import asyncio
import json
import shutil
from importlib.resources import files

import pytest
import torch
import transformers

from socialexp.models.local import loading, template, tokens
from socialexp.models.messages import Reply, assistant, system, user, without_system
from socialexp.models.rating import Scale, label_request
from socialexp.models.reasoning import opened_by
from socialexp.training.engine.sequences import Encoder
from socialexp.training.examples import Example
from socialexp.training.reward_model.scorer import RECORD, Scorer
from socialexp.training.sft.trainer import transcript
from tests.tiny import TURNS
from tests.training import toys
from tests.training.toys import local, stage_of, trained

CHATML = TURNS.replace("SWITCH", "")
REJECTS = "{% if messages[0].role == 'system' %}{{ raise_exception('No system role') }}{% endif %}" + CHATML
DROPS = CHATML.replace("in messages", "in messages if m.role != 'system'")
OPENS = TURNS.replace("SWITCH", "<think>\n")


def published(name):
    return (files("trl") / "chat_templates" / f"{name}.jinja").read_text(encoding="utf-8")


@pytest.fixture
def model_with(tiny_model, tmp_path):
    def make(chat_template=CHATML, eos="<|im_end|>", stops=None):
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        shutil.copytree(tiny_model("llama"), folder)
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, eos_token=eos)
        tokenizer.chat_template = chat_template
        tokenizer.save_pretrained(folder)
        ids = tokenizer.convert_tokens_to_ids(stops or [eos])
        transformers.GenerationConfig(eos_token_id=ids).save_pretrained(folder)
        return local(folder)

    return make


@pytest.mark.parametrize(
    ("name", "eos", "others", "end", "handling"),
    [
        ("gemma", "<eos>", ["<start_of_turn>"], "<end_of_turn>", "rejected"),
        ("gemma3", "<eos>", ["<start_of_turn>"], "<end_of_turn>", "kept"),
        ("phi3", "<|endoftext|>", ["<|user|>"], "<|end|>", "kept"),
        ("llama3", "<|end_of_text|>", ["<|start_header_id|>"], "<|eot_id|>", "kept"),
        ("glm4moe", "<|endoftext|>", ["<|assistant|>"], "<|user|>", "kept"),
        ("qwen2_5", "<|im_end|>", [], "<|im_end|>", "kept"),
        ("qwen3", "<|im_end|>", [], "<|im_end|>", "kept"),
    ],
)
def test_published_templates(tiny_model, name, eos, others, end, handling):
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_model("llama"))
    tokenizer.add_special_tokens({"bos_token": "<s>", "eos_token": eos})
    tokenizer.add_tokens([end, *others], special_tokens=True)
    tokenizer.chat_template = published(name)
    assert tokenizer.decode(tokens.reply_ids(tokenizer, "a deal")) == f"a deal{end}"
    assert tokens.system_handling(tokenizer) == handling
    assert template.reasons(tokenizer.chat_template, thinking=True) == (name in ("qwen3", "glm4moe"))


def test_cloning_the_reward_model_and_the_decoder_use_the_end_of_turn(model_with):
    model = model_with(eos="<|endoftext|>")
    tokenizer, chat = loading.load_tokenizer(model), toys.prompt(0)
    whole = tokenizer.apply_chat_template([*chat, assistant("a deal")])["input_ids"][:-1]  # Less its newline
    assert tokenizer.decode(whole[-1]) == "<|im_end|>"
    assert transcript(Encoder(model), Example(chat, "a deal")).ids == whole
    assert whole[-1] in loading.decoder(model, loading.load_frozen(model)).stop_ids

    folder = trained(stage_of("pairwise", local(model.name, lora=False), steps=2)).folder / "reward_model"
    classifier = transformers.AutoModelForSequenceClassification.from_pretrained(folder, pad_token_id=None)

    def read_at(end):
        return [pytest.approx(classifier(torch.tensor([[*whole[:-1], end]])).logits.item(), abs=1e-6)]

    assert (
        Scorer(folder, "cpu").score(chat, ["a deal"]) == read_at(whole[-1]) != read_at(tokenizer.eos_token_id)
    )
    # One that an earlier version stored was trained on the EOS.
    record = json.loads((folder / RECORD).read_text())
    del record["end_of_turn"]
    (folder / RECORD).write_text(json.dumps(record))
    assert Scorer(folder, "cpu").score(chat, ["a deal"]) == read_at(tokenizer.eos_token_id)


@pytest.mark.parametrize("chat_template", [REJECTS, DROPS])
def test_the_briefing_opens_the_first_user_turn(model_with, chat_template):
    tokenizer = loading.load_tokenizer(model_with(chat_template))
    chat = [system("Sell it."), user("How much?"), assistant("Ten."), user("No.")]
    folded = [user("Sell it.\n\nHow much?"), *chat[2:]]
    expected = tokenizer.apply_chat_template(folded, add_generation_prompt=True, tokenize=False)
    assert tokens.prompt_text(tokenizer, chat, False) == expected


def test_a_briefing_that_no_user_turn_follows_becomes_one():
    assert without_system([system("Sell it."), assistant("Ten.")]) == [user("Sell it."), assistant("Ten.")]
    assert without_system([user("Hello.")]) == [user("Hello.")]


@pytest.mark.parametrize(
    ("name", "date"),
    [("llama3_2", "26 Jul 2024"), ("gptoss", "2024-07-26"), ("mistral_medium_3_5_v2", "2024-07-26")],
)
def test_a_template_that_writes_the_date_gets_a_fixed_one(model_with, tmp_path, name, date):
    model, chat = model_with(published(name)), [user("Hello.")]
    tokenizer = loading.load_tokenizer(model)
    tokenizer.save_pretrained(tmp_path / "saved")
    saved, given = map(transformers.AutoTokenizer.from_pretrained, (tmp_path / "saved", model.name))
    elsewhere = saved.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
    assert date in elsewhere
    assert tokens.prompt_text(tokenizer, chat, False) == tokens.prompt_text(given, chat, False) == elsewhere
    assert "fixed date" in model.adaptations() and not model_with().adaptations()


@pytest.mark.parametrize("name", ["qwen3_thinking_2507", "qwen3_5_think", "glm5_3", "deepseekv4_1_flash"])
@pytest.mark.parametrize("reasoning", ["", "She saw it."])
def test_what_is_taught_after_an_opened_block_is_what_the_template_writes(model_with, name, reasoning):
    tokenizer, chat = loading.load_tokenizer(model_with(published(name))), [user("Hello.")]
    tokenizer.add_tokens(["<think>", "</think>"], special_tokens=True)
    prompt = tokens.prompt_text(tokenizer, chat, True)
    turn = assistant("a deal") | {"reasoning_content": reasoning}
    whole = tokenizer.apply_chat_template([*chat, turn], tokenize=False, enable_thinking=True)
    written = whole.removeprefix(prompt).partition("a deal")[0] + "a deal"
    text = "<think>" + prompt.rpartition("<think>")[2] + written if reasoning else "a deal"
    assert tokenizer.decode(tokens.taught_ids(tokenizer, prompt, text)[:-1]) == written


@pytest.mark.parametrize(
    "opening",
    [
        *("<think>\n", "<thought>", "[THINK]", "◁think▷", "<|open|>think<|sep|>", "<|START_THINKING|>"),
        *("<|begin_of_thought|>", "<|inner_prefix|>", "<unused94>thought\n", "<|channel>thought\n"),
        *("<|channel|>analysis<|message|>", "<|start|>assistant to=self<|message|>", "<|content_thinking|>"),
        "\nHere are my reasoning steps:\n",
    ],
)
def test_speech_that_is_taught_is_heard_in_any_markup(tiny_model, opening):
    tokenizer, prompt = transformers.AutoTokenizer.from_pretrained(tiny_model()), f"assistant: {opening}"
    written = tokenizer.decode(tokens.taught_ids(tokenizer, prompt, "a deal")[:-1])
    assert Reply(opened_by(prompt) + "a deal", cut_off=True).visible == ""
    assert Reply(opened_by(prompt) + written).visible == "a deal"


def test_a_judge_whose_template_opens_the_reasoning_rates_after_it(model_with):
    judge, scale, shown = model_with(OPENS), Scale("How good ?", 1, 5), [user("a deal")]
    tokenizer = transformers.AutoTokenizer.from_pretrained(judge.name)
    asked = label_request(shown, scale).messages
    ids = tokenizer.apply_chat_template(asked, add_generation_prompt=True)["input_ids"]
    ids += tokenizer.encode("\n</think>\n\n")
    logits = transformers.AutoModelForCausalLM.from_pretrained(judge.name)(torch.tensor([ids])).logits[0, -1]
    expected = logits[tokenizer.convert_tokens_to_ids(list("12345"))].softmax(0) @ torch.arange(1.0, 6)
    ratings = asyncio.run(judge.rate(shown, {"good": scale}))
    assert ratings["good"].score == pytest.approx(expected.item(), abs=1e-4)
