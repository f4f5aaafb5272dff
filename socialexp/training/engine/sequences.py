"""Turning examples into token sequences, and merging those that continue one another."""

import itertools
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from socialexp.models.local import loading, tokens
from socialexp.models.local.model import LocalModel
from socialexp.models.messages import Message


class Encoder:
    """A model's tokenizer and context length, for encoding prompts and replies."""

    def __init__(self, model: LocalModel) -> None:
        self.tokenizer = loading.load_tokenizer(model)
        self.context: int = model.context or model.config().get("max_position_embeddings") or sys.maxsize
        self._thinking = model.thinking

    def prompt(self, messages: Sequence[Message], thinking: bool | None = None) -> list[int]:
        return tokens.prompt_ids(self.tokenizer, messages, self._thinking if thinking is None else thinking)

    def taught(
        self, messages: Sequence[Message], text: str, thinking: bool | None
    ) -> tuple[list[int], list[int]]:
        """Return the ids of a prompt, and those that teach the model to reply to it with `text`."""
        prompt = tokens.prompt_text(
            self.tokenizer, messages, self._thinking if thinking is None else thinking
        )
        return tokens.encode(self.tokenizer, prompt), tokens.taught_ids(self.tokenizer, prompt, text)

    def reply(self, text: str) -> list[int]:
        return tokens.reply_ids(self.tokenizer, text)


@dataclass
class TokenSequence:
    """A token sequence, with the loss weights of the tokens that are trained on."""

    ids: list[int]
    taught: dict[int, float]
    """The loss weight of each token that is trained on, by its index in `ids`."""
    chats: list[tuple[str, ...]] = field(default_factory=list)
    """For each example that it holds, the texts of its messages and of its reply. The longest is first."""


def merged(singles: Sequence[TokenSequence]) -> list[TokenSequence]:
    """Merge each transcript into a longer one that starts with it. Every example is still trained on once."""
    found: list[TokenSequence] = []
    # In reverse sorted order, the sequences that extend a transcript come directly before it.
    for single in sorted(singles, key=lambda each: each.ids, reverse=True):
        host = next(
            (h for h in _continuing(found, single) if h.taught.keys().isdisjoint(single.taught)), None
        )
        if host is None:
            host = TokenSequence(single.ids, {})
            found.append(host)
        host.taught |= single.taught
        host.chats += single.chats
    return found


def _continuing(found: list[TokenSequence], start: TokenSequence) -> Iterator[TokenSequence]:
    return itertools.takewhile(lambda each: each.ids[: len(start.ids)] == start.ids, reversed(found))


def by_dialogue(sequences: Sequence[TokenSequence]) -> list[list[TokenSequence]]:
    """Group the sequences that hold turns of one dialogue, so that a batch counts dialogues.

    Turns cannot merge if the template writes a reply differently once it lies in the past, as Qwen3's does.
    """
    found: list[list[TokenSequence]] = []
    for sequence in sorted(sequences, key=lambda each: each.chats[0], reverse=True):
        if (host := _dialogue_lacking(sequence, found)) is None:
            found.append(host := [])
        host.append(sequence)
    places = {id(sequence): place for place, sequence in enumerate(sequences)}
    return sorted(found, key=lambda dialogue: places[id(dialogue[0])])


def _dialogue_lacking(turns: TokenSequence, found: list[list[TokenSequence]]) -> list[TokenSequence] | None:
    for dialogue in reversed(found):
        if dialogue[0].chats[0][: len(turns.chats[0])] != turns.chats[0]:
            break
        if not any(chat in each.chats for each in dialogue for chat in turns.chats):
            return dialogue
    return None
