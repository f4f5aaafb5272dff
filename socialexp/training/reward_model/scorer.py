"""A reward model's network: a new one to train, and a finished one to score with."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import peft
import torch
import transformers

from socialexp.errors import TooLong, UserError
from socialexp.io.files import load_json, write_json
from socialexp.models.local import loading, template
from socialexp.models.local.model import LocalModel
from socialexp.models.local.weights import Source, Weights, locate
from socialexp.models.messages import Message
from socialexp.pipeline.component import component
from socialexp.training.engine import heads
from socialexp.training.engine.packing import Tree, packed_attention, split_group
from socialexp.training.engine.sequences import Encoder

RECORD = "scoring.json"
START = "start"
"""The subfolder in which a likelihood reward model keeps its initial weights."""
MICRO_BATCH_TOKENS = 4096


def new_network(model: LocalModel, seed: int) -> Any:
    """Return the base model with a new, zero-initialised score head. Any existing adapter is dropped."""
    network = _classifier(model)
    embeddings = network.get_input_embeddings().weight
    network.score = torch.nn.Linear(
        network.score.in_features, 1, bias=False, dtype=embeddings.dtype, device=embeddings.device
    )
    torch.nn.init.zeros_(network.score.weight)
    if model.lora:
        network.score.float()  # It is part of the adapter, which peft keeps in fp32.
        torch.manual_seed(seed)
        config = loading.lora_config(model.lora, "SEQ_CLS", network)
        network = peft.get_peft_model(network, config, revision=model.weights().base.revision)
    if model.gradient_checkpointing:
        network.activation_checkpointing_enable(activation_checkpointing_kwargs={"use_reentrant": False})
    return network.train()


def _classifier(model: LocalModel) -> Any:
    network = loading.load_base(model, transformers.AutoModelForSequenceClassification, num_labels=1)
    text = network.config.get_text_config()
    if not model.support().packs and getattr(text, "pad_token_id", None) is None:
        text.pad_token_id = 0  # A classifier takes no batch without one. No score depends on it.
    return network


def _finished_classifier(model: LocalModel) -> Any:
    network = _classifier(model)
    if adapter := model.weights().adapter:
        network.score.float()
        network = loading.with_adapter(network, adapter)
        if model.dtype == "float32":  # In 16 bits, merging would round a small update away.
            network = network.merge_and_unload()
    return network.eval()


def describe(
    folder: Path, model: LocalModel, offset: float, scale: float, end_token: bool = True, head: str = "linear"
) -> None:
    """Store what `Scorer` needs besides the weights. A score is `offset + scale * output`."""
    reading: dict[str, Any] = {"dtype": model.dtype, "thinking": model.thinking, "context": model.context}
    if (end := template.quirks(model.start()).end_of_turn) is not None:
        reading["end_of_turn"] = end
    write_json(
        folder / RECORD, {"offset": offset, "scale": scale, "end_token": end_token, "head": head, **reading}
    )


def without_end(reply: Sequence[int]) -> Sequence[int]:
    """Drop a reply's end-of-turn token: in an untrained model, the token before says more about the reply."""
    return reply[:-1] or reply


@component
class _Stored(LocalModel):
    """A stored reward model. Its base weights may have been moved since it was trained."""

    base: Source | None

    def start(self) -> Weights:
        return locate(self.name, base=self.base)


class Scorer:
    """A trained reward model, loaded from its folder to score replies."""

    def __init__(self, folder: Path, device: str, base: Source | None = None) -> None:
        if not (folder / RECORD).is_file():
            raise UserError(f"{folder} has no {RECORD}. Name the reward_model/ folder of a finished run.")
        record = load_json(folder / RECORD)
        self._offset, self._scale = record["offset"], record["scale"]
        self._end_token = record["end_token"]
        reading = {key: record[key] for key in ("dtype", "thinking", "context")}
        model = _Stored(name=str(folder), base=base, device=device, **reading)
        self._tokens = Encoder(model)
        # A model must be read at the token that it was trained on. Unless the record says, that is the EOS.
        self._end = record.get("end_of_turn", self._tokens.tokenizer.eos_token_id)
        self._start = None
        if record.get("head") == "likelihood":
            self._network = loading.load_frozen(model)
            self._start = loading.load_frozen(replace(model, name=str(folder / START)))
        else:
            self._network = _finished_classifier(model)

    @torch.no_grad()
    def score(self, messages: Sequence[Message], replies: Sequence[str]) -> list[float]:
        prompt = self._tokens.prompt(messages)
        branches = [[*self._tokens.reply(reply)[:-1], self._end] for reply in replies]
        if not self._end_token:
            branches = [list(without_end(branch)) for branch in branches]
        length, context = len(prompt) + max(map(len, branches), default=0), self._tokens.context
        if length > context:
            raise TooLong(f"{length} tokens do not fit the reward model's context of {context}")
        outputs: list[float] = []
        for part in split_group(prompt, branches, len, MICRO_BATCH_TOKENS):
            outputs += self._outputs([Tree(prompt, part)]).tolist()
        return [self._offset + self._scale * output for output in outputs]

    def _outputs(self, trees: Sequence[Tree]) -> torch.Tensor:
        with packed_attention(self._network):
            if self._start is None:
                return heads.scores(self._network, trees)
            with packed_attention(self._start):
                return heads.likelihoods(self._network, trees) - heads.likelihoods(self._start, trees)
