"""Initialising a model from scratch: a tokenizer fitted to its examples, and random weights."""

import dataclasses
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from socialexp.io.hashing import derive_seed, seeded_sample
from socialexp.models.local.model import LocalModel
from socialexp.models.local.nano import Architecture, NanoModel
from socialexp.pipeline import runtime
from socialexp.pipeline.component import component
from socialexp.pipeline.stages import Stage
from socialexp.training.examples import Example, Examples

END = "<|end|>"
SPECIAL = (END, "<|system|>", "<|user|>", "<|assistant|>")
TEMPLATE = (
    "{% for m in messages %}<|{{ m['role'] }}|>{{ m['content'] }}"
    "{% if m['role'] == 'assistant' %}<|end|>{% endif %}{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>{% endif %}"
)
WORD = r" ?\$?[\w']+(?:=\d+)?| ?[^\s\w]+| ?\S|\s+"
"""The pre-tokenizer's word pattern. No BPE token spans two words; $40 and hats=2 are one word each."""
STOCK_SHARE = 0.1
"""A line that occurs in at least this share of the prompts, such as a game's rules, becomes one token."""
FITTED_EXAMPLES = 20_000


def initialised(model: LocalModel, examples: Examples, seed: int) -> LocalModel:
    """Attach the initialisation stage to a model that starts from a config. Others are returned unchanged."""
    if not (isinstance(model, NanoModel) and model.from_config) or model.initial:
        return model
    stage = Initialisation(architecture=model.architecture, examples=examples, seed=seed)
    return dataclasses.replace(model, initial=stage)


@component
class Initialisation(Stage):
    """The stage that fits a tokenizer to the examples and saves it with a randomly initialised network."""

    name = "initialisation"

    architecture: Architecture
    examples: Examples
    seed: int

    async def build(self, folder: Path) -> Mapping[str, Any]:
        import torch
        import transformers

        from socialexp.models.local.switches import quietly

        if not runtime.current().ranks.is_main:
            return {}
        examples = seeded_sample(self.examples.load(), FITTED_EXAMPLES, seed=0)
        tokenizer = fitted_tokenizer(examples, self.architecture.vocabulary)
        end = tokenizer.eos_token_id
        ids = {"vocab_size": len(tokenizer), "bos_token_id": None, "eos_token_id": end, "pad_token_id": None}
        config = transformers.AutoConfig.for_model(**self.architecture.config() | ids)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(derive_seed(self.seed, self.name))
            network = transformers.AutoModelForCausalLM.from_config(config)
        with quietly():
            network.save_pretrained(folder / "model")
        tokenizer.save_pretrained(folder / "model")
        return {"parameters": network.num_parameters(), "vocabulary": len(tokenizer)}


def fitted_tokenizer(examples: Sequence[Example], vocabulary: int) -> Any:
    """Train a byte-level BPE tokenizer, with one added token for each frequent line of the prompts."""
    from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, trainers
    from transformers import PreTrainedTokenizerFast

    alphabet = pre_tokenizers.ByteLevel.alphabet()
    prompts = [_prompt_lines(example) for example in examples]
    room = (vocabulary - len(alphabet) - len(SPECIAL)) // 2
    common = Counter(line for lines in prompts for line in lines).most_common(room)
    # With few examples, a line of one dialogue alone could reach the share.
    least = max(STOCK_SHARE * len(examples), 20)
    stock = [line for line, count in common if count >= least and " " in line]

    core = Tokenizer(models.BPE())
    bytes_ = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    core.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Split(Regex(WORD), "isolated"), bytes_])
    core.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=vocabulary - len(stock),
        special_tokens=list(SPECIAL),
        initial_alphabet=alphabet,
        show_progress=False,
    )
    lines = [line for lines in prompts for line in lines if line not in stock]
    texts = [*lines, *(example.reply for example in examples)]
    core.train_from_iterator((text.encode(errors="replace").decode() for text in texts), trainer)
    core.add_tokens(stock)
    return PreTrainedTokenizerFast(
        tokenizer_object=core, eos_token=END, pad_token=END, chat_template=TEMPLATE
    )


def _prompt_lines(example: Example) -> list[str]:
    shown = [message["content"] for message in example.messages if message["role"] != "assistant"]
    return list(dict.fromkeys(line for content in shown for line in content.split("\n") if line))
