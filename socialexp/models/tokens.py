"""Messages as token ids, in which only the chat template can write a special token."""

from collections.abc import Sequence
from typing import Any

import jinja2

from socialexp.core.errors import UserError
from socialexp.models.messages import Message

ZERO_WIDTH_SPACE = "\u200b"


def as_text(tokenizer: Any, text: str) -> str:
    """Break up whatever spells a special token, so that `<|im_end|>` in an utterance ends no turn."""
    for token in tokenizer.added_tokens_decoder.values():
        if token.special and token.content in text:
            text = text.replace(token.content, token.content[0] + ZERO_WIDTH_SPACE + token.content[1:])
    return text.encode(errors="replace").decode()  # Tokenizers refuse half a surrogate pair.


def prompt_text(tokenizer: Any, messages: Sequence[Message], thinking: bool) -> str:
    """Up to where the model's reply begins."""
    plain = [{**message, "content": as_text(tokenizer, message["content"])} for message in messages]
    try:
        return tokenizer.apply_chat_template(
            plain, tokenize=False, add_generation_prompt=True, enable_thinking=thinking
        )
    except jinja2.TemplateError as error:
        raise UserError(f"The chat template refuses the prompt ({error}). Choose another model.") from None


def prompt_ids(tokenizer: Any, messages: Sequence[Message], thinking: bool) -> list[int]:
    return encode(tokenizer, prompt_text(tokenizer, messages, thinking))


def reply_ids(tokenizer: Any, text: str) -> list[int]:
    """A reply as the model would have written it after `prompt_ids`, with its end-of-turn token."""
    return [*encode(tokenizer, as_text(tokenizer, text)), tokenizer.eos_token_id]


def encode(tokenizer: Any, text: str) -> list[int]:
    return tokenizer.encode(text, add_special_tokens=False, verbose=False)
