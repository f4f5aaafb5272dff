"""Training for behaviour cloning: cross-entropy on reply tokens, equal to TRL's SFT loss if unweighted."""

import functools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torch import Tensor

from socialexp.errors import UserError
from socialexp.models.local.model import LocalModel
from socialexp.training.engine import heads, loop, weights
from socialexp.training.engine.loop import Supervised, fitting
from socialexp.training.engine.packing import Tree, laid_out, runs
from socialexp.training.engine.sequences import Encoder, TokenSequence, by_dialogue, merged
from socialexp.training.engine.settings import CloningSettings
from socialexp.training.examples import Example


async def fine_tune(
    model: LocalModel, examples: Sequence[Example], settings: CloningSettings, seed: int, folder: Path
) -> dict[str, Any]:
    """Fine-tune the model on the examples, save it in `folder`, and return the stage's statistics."""
    dialogues, figures = dialogues_of(model, examples, settings)
    with weights.trainable(model, settings, seed) as optimizer:
        trainer = CloningTrainer(optimizer, dialogues, settings, seed)
        await loop.run(trainer, settings, folder)
        weights.save(optimizer, model, weights.policy_folder(model, folder))
    return {"steps": trainer.total, **figures}


def dialogues_of(
    model: LocalModel, examples: Sequence[Example], settings: CloningSettings
) -> tuple[list[list[TokenSequence]], dict[str, Any]]:
    """Tokenize the examples and drop overlong ones. Return each dialogue's sequences, and their counts."""
    tokens = Encoder(model)
    singles = [transcript(tokens, example) for example in examples]
    singles, figures = fitting(singles, lambda each: len(each.ids), min(settings.max_length, tokens.context))
    if not any(any(single.taught.values()) for single in singles):
        raise UserError("cloning: every example has the weight 0, so there is nothing to learn.")
    transcripts = merged(singles)
    taught = sum(len(each.taught) for each in transcripts)
    return by_dialogue(transcripts), {"sequences": len(transcripts), "reply_tokens": taught, **figures}


def transcript(tokens: Encoder, example: Example) -> TokenSequence:
    """Tokenize an example, with loss on its reply tokens only."""
    if not 0 <= example.weight < math.inf:
        raise UserError(
            f"cloning: {example.reply!r} has the weight {example.weight}. Give it a finite one of 0 or more."
        )
    prompt, reply = tokens.taught(example.messages, example.reply, example.thinking)
    ids, chat = prompt + reply, (*(message["content"] for message in example.messages), example.reply)
    return TokenSequence(ids, dict.fromkeys(range(len(prompt), len(ids)), example.weight), [chat])


class CloningTrainer(Supervised[list[TokenSequence]]):
    """The training step of behaviour cloning. An item is the sequences of one dialogue."""

    def passes(
        self, mine: Sequence[list[TokenSequence]], batch: Sequence[list[TokenSequence]]
    ) -> list[loop.Pass]:
        total = sum(sum(each.taught.values()) for dialogue in batch for each in dialogue) or 1.0
        sequences = [each for dialogue in mine for each in dialogue]
        rows = runs(sequences, lambda each, _: len(each.ids), self.settings.micro_batch_tokens)
        return [functools.partial(_loss, row, total) for row in rows]


def _loss(row: Sequence[TokenSequence], total: float, model: Any) -> Tensor:
    """Return the weighted cross-entropy of one row, divided by `total`, the weight of the whole batch."""
    pack = laid_out(model, [Tree(each.ids[:1], [each.ids[1:-1]]) for each in row])
    places = [path[place - 1] for each, path in zip(row, pack.paths, strict=True) for place in each.taught]
    tokens = [each.ids[place] for each in row for place in each.taught]
    log_probs = heads.following(model, pack, places, tokens, [1.0] * len(tokens))
    return -log_probs @ log_probs.new_tensor([w for each in row for w in each.taught.values()]) / total
