"""Tokenizing training examples exactly as the model sees them at inference."""

import sys
from collections.abc import Sequence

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
