"""Chat templates that end a turn with another token than the EOS, or take no system message."""

import json
import shutil
from importlib.resources import files

import pytest
import torch
import transformers

from socialexp.models.local import loading, template, tokens
from socialexp.models.messages import assistant, system, user, without_system
from socialexp.training.engine.tokens import Encoder
from socialexp.training.examples import Example
from socialexp.training.reward_model.scorer import RECORD, Scorer
from socialexp.training.sft.trainer import transcript
from tests.tiny import TURNS
from tests.training import toys
from tests.training.toys import local, stage_of, trained

CHATML = TURNS.replace("SWITCH", "")
REJECTS = "{% if messages[0].role == 'system' %}{{ raise_exception('No system role') }}{% endif %}" + CHATML
DROPS = CHATML.replace("in messages", "in messages if m.role != 'system'")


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
    tokenizer.chat_template = (files("trl") / "chat_templates" / f"{name}.jinja").read_text(encoding="utf-8")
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
