"""Cloning's engine: TRL's supervised loss on reply tokens."""

import functools
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from trl import SFTConfig, SFTTrainer

from socialexp.models.local import LocalModel
from socialexp.training import loop, weights
from socialexp.training.checkpoints import Checkpoints
from socialexp.training.examples import Example
from socialexp.training.optimizers import Optimizer
from socialexp.training.packing import Pack, Tree, runs
from socialexp.training.settings import CloningSettings
from socialexp.training.supervised import Supervised, fitting, trl_trainer
from socialexp.training.tokens import Tokens
from socialexp.training.transcripts import Transcript, merged


async def imitate(
    model: LocalModel, examples: Sequence[Example], settings: CloningSettings, seed: int, folder: Path
) -> dict[str, Any]:
    tokens = Tokens(model)
    singles = [transcript(tokens, example) for example in examples]
    singles, figures = fitting(
        singles, lambda single: len(single.ids), min(settings.max_length, tokens.context)
    )
    transcripts = merged(singles)
    checkpoints = Checkpoints(folder, settings.keep_checkpoints)
    with weights.trainable(model, settings, seed) as optimizer:
        course = Imitation(optimizer, transcripts, settings, seed, tokens, folder)
        await loop.run(course, settings, checkpoints)
        weights.save_policy(optimizer, model, folder)
    taught = sum(len(each.taught) for each in transcripts)
    return {"steps": course.total, "sequences": len(transcripts), "reply_tokens": taught, **figures}


def transcript(tokens: Tokens, example: Example) -> Transcript:
    prompt = tokens.prompt(example.messages, example.thinking)
    ids = prompt + tokens.reply(example.reply)
    return Transcript(ids, set(range(len(prompt), len(ids))))


class Imitation(Supervised[Transcript]):
    def __init__(
        self,
        optimizer: Optimizer,
        transcripts: Sequence[Transcript],
        settings: CloningSettings,
        seed: int,
        tokens: Tokens,
        folder: Path,
    ) -> None:
        super().__init__(optimizer, transcripts, settings, seed)
        sample = {"input_ids": [0], "labels": [0]}
        options = {"dataset_kwargs": {"skip_prepare_dataset": True}}
        self._trl = trl_trainer(
            SFTTrainer, SFTConfig, optimizer.model, tokens.tokenizer, sample, folder, **options
        )

    def passes(self, mine: Sequence[Transcript], batch: Sequence[Transcript]) -> list[loop.Pass]:
        taught = sum(len(each.taught) for each in batch)
        rows = runs(mine, lambda each: len(each.ids), self.settings.pass_tokens)
        return [functools.partial(self._loss, row, taught) for row in rows]

    def idle(self, model: Any) -> Tensor:
        return self._loss([Transcript([0, 0], {1})], 1, model)

    def _loss(self, row: Sequence[Transcript], taught: int, model: Any) -> Tensor:
        inputs = Pack([Tree(each.ids) for each in row], model.device).inputs()
        starts = itertools.accumulate((len(each.ids) for each in row), initial=0)
        places = [
            start + place for each, start in zip(row, starts, strict=False) for place in sorted(each.taught)
        ]
        inputs["shift_labels"] = inputs["input_ids"][:, places]

        def only_replies(_module: Any, _inputs: Any, output: Any) -> None:
            # Off a GPU, TRL would project the prompt's tokens onto the vocabulary too.
            output.last_hidden_state = output.last_hidden_state[:, [place - 1 for place in places]]

        hook = self.optimizer.model.get_decoder().register_forward_hook(only_replies)
        # TRL launches its kernel on the current GPU, which its trainer has set to the first.
        with hook, torch.accelerator.device_index(model.device.index):
            return self._trl.compute_loss(model, inputs, num_items_in_batch=taught)
