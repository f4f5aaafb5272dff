"""Tokenizing chat messages so that only the chat template can produce a special token.

A tokenizer's vocabulary must not change once it has been used here.
"""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal
from weakref import WeakKeyDictionary

import jinja2

from socialexp.errors import UserError
from socialexp.models.messages import Message, assistant, system, user, without_system
from socialexp.models.reasoning import closing, closing_marker, opened_by

ZERO_WIDTH_SPACE = "\u200b"
REMEMBERED_CHARACTERS = 4_000_000
MARK = "Lorem ipsum"
"""A message's text, to be found again in what a template makes of it."""
DATE = datetime(2024, 7, 26)
"""Today, for a template that writes the date [ours]. It is the date that Llama 3's write without a clock."""

_ASKS_DATE = re.compile(r"""strftime_now\(\s*(['"])(.*?)\1\s*\)""")


class _Cache:
    """A tokenizer's properties that are slow to look up, and the ids of recent messages."""

    def __init__(self, tokenizer: Any) -> None:
        added = list(tokenizer.added_tokens_decoder.values())
        self.special = [token.content for token in added if token.special]
        self.any_special = re.compile(_any_of(self.special))
        self.variables = tokenizer.special_tokens_map
        # Text can be split before a special token without changing its ids, unless that token's match
        # depends on the text to its left, or it may lie inside another added token.
        inner = {character for token in added for character in token.content[1:]}
        borders = [
            token.content
            for token in added
            if token.special and tokenizer.is_fast and token.content[0] not in inner
            if not (token.lstrip or token.single_word or token.normalized or tokenizer.split_special_tokens)
        ]
        self.border = re.compile(_any_of(borders))
        self.ids: dict[str, list[int]] = {}
        self.characters = 0
        self.takes_system: dict[tuple[str, bool], bool] = {}
        self.end_of_turn: dict[str | None, int] = {}
        """Both are kept by the template's text, since a tokenizer's template can be replaced."""


_caches: WeakKeyDictionary[Any, _Cache] = WeakKeyDictionary()


def _cache_of(tokenizer: Any) -> _Cache:
    return _caches.get(tokenizer) or _caches.setdefault(tokenizer, _Cache(tokenizer))


def _any_of(texts: Sequence[str]) -> str:
    return "|".join(map(re.escape, texts)) or "(?!)"


def as_text(tokenizer: Any, text: str) -> str:
    """Break up whatever spells a special token, so that `<|im_end|>` in an utterance ends no turn."""
    cache = _cache_of(tokenizer)
    if cache.any_special.search(text):
        for token in cache.special:
            text = text.replace(token, token[0] + ZERO_WIDTH_SPACE + token[1:])
    return text.encode(errors="replace").decode()  # Tokenizers refuse half a surrogate pair.


def with_fixed_date(template: str) -> str:
    """Return a chat template with `DATE` written in wherever it asks for today's."""
    return _ASKS_DATE.sub(lambda asked: f"{asked[1]}{DATE.strftime(asked[2])}{asked[1]}", template)


def _render(tokenizer: Any, messages: Sequence[Message], opens_reply: bool, thinking: bool = False) -> str:
    from transformers.utils.chat_template_utils import _compile_jinja_template

    # This is `apply_chat_template`, sandbox and all, less the copying that turns objects into plain text.
    return _compile_jinja_template(tokenizer.get_chat_template()).render(
        messages=messages,
        tools=None,
        documents=None,
        add_generation_prompt=opens_reply,
        enable_thinking=thinking,
        strftime_now=DATE.strftime,
        **_cache_of(tokenizer).variables,
    )


def system_handling(tokenizer: Any, thinking: bool = False) -> Literal["kept", "dropped", "rejected"]:
    """Return what the template does with a system message, in a chat's first turn and in a later one."""
    chat = [system(MARK), user("Hello."), assistant("Hello."), user("Goodbye.")]
    try:
        kept = all(MARK in _render(tokenizer, chat[:end], True, thinking) for end in (2, 4))
    except (jinja2.TemplateError, TypeError):
        return "rejected"
    return "kept" if kept else "dropped"


def end_of_turn(tokenizer: Any) -> int:
    """Return the token with which the chat template ends a reply. If it writes none, that is the EOS."""
    known = _cache_of(tokenizer).end_of_turn
    if (template := tokenizer.chat_template and tokenizer.get_chat_template()) not in known:
        known[template] = _end_of_turn(tokenizer) if template else tokenizer.eos_token_id
    return known[template]


def _end_of_turn(tokenizer: Any) -> int:
    # TRL's function takes the chat's last token, which for Phi-3 is the end of the text and not of the turn.
    chat, added = [user("Hello."), assistant(MARK), user("Goodbye.")], tokenizer.added_tokens_decoder
    try:
        last, followed = (_render(tokenizer, chat[:end], False).partition(MARK)[2] for end in (2, 3))
    except (jinja2.TemplateError, TypeError):
        return tokenizer.eos_token_id
    # Some templates close no turn. There a model ends its reply by opening the user's.
    for text in (last, followed.partition("Goodbye.")[0]):
        if ids := [id_ for id_ in encode(tokenizer, text) if id_ in added and added[id_].content.strip()]:
            return next((id_ for id_ in ids if added[id_].special), ids[0])
    return tokenizer.eos_token_id


def prompt_text(tokenizer: Any, messages: Sequence[Message], thinking: bool) -> str:
    """Render the chat template, up to where the model's reply begins.

    If the template rejects or drops a system message, that text opens the first user turn.
    """
    takes_system = _cache_of(tokenizer).takes_system
    if (key := (tokenizer.get_chat_template(), thinking)) not in takes_system:
        takes_system[key] = system_handling(tokenizer, thinking) == "kept"
    shown: list[Message] = [
        {"role": message["role"], "content": as_text(tokenizer, message["content"])}
        for message in (messages if takes_system[key] else without_system(messages))
    ]
    try:
        return _render(tokenizer, shown, True, thinking)
    except jinja2.TemplateError as error:
        raise UserError(f"The chat template refuses the prompt ({error}). Choose another model.") from None


def prompt_ids(tokenizer: Any, messages: Sequence[Message], thinking: bool) -> list[int]:
    return encode(tokenizer, prompt_text(tokenizer, messages, thinking))


def reply_ids(tokenizer: Any, text: str) -> list[int]:
    """Return a reply's ids as the model would write them after `prompt_ids`, with the end-of-turn token."""
    return [*encode(tokenizer, as_text(tokenizer, text)), end_of_turn(tokenizer)]


def taught_ids(tokenizer: Any, prompt: str, text: str) -> list[int]:
    """Return the ids that teach a model to reply with `text` after the rendered `prompt`.

    If the prompt opens the reasoning, they go on from there and close it, so that what follows is said aloud.
    """
    if not (opening := opened_by(prompt)):
        return reply_ids(tokenizer, text)
    reasoning, close, said = text.removeprefix(opening).partition(closing_marker(opening))
    if not (text.startswith(opening) and close):
        reasoning, close, said = "", closing(prompt), text
    reasoning = reasoning.removeprefix(prompt.rpartition(opening)[2])
    reply = as_text(tokenizer, reasoning) + close + as_text(tokenizer, said)
    return [*encode(tokenizer, reply), end_of_turn(tokenizer)]


def encode(tokenizer: Any, text: str) -> list[int]:
    """Return the text's token ids. It is split at special tokens, so a repeated message is tokenized once."""
    cache = _cache_of(tokenizer)
    if cache.characters > REMEMBERED_CHARACTERS:
        cache.ids, cache.characters = {}, 0
    ids, start = [], 0
    for end in (*[found.start() for found in cache.border.finditer(text, 1)], len(text)):
        piece, start = text[start:end], end
        if (known := cache.ids.get(piece)) is None:
            known = cache.ids[piece] = _fresh_ids(tokenizer, piece)
            cache.characters += len(piece)
        ids += known
    return ids


def _fresh_ids(tokenizer: Any, text: str) -> list[int]:
    core = tokenizer.backend_tokenizer if tokenizer.is_fast else None
    # For a short text, transformers' wrapper takes longer than the tokenizing does.
    # It is needed only to reset what another call has set.
    if (
        core is None
        or core.truncation
        or core.padding
        or core.encode_special_tokens != tokenizer.split_special_tokens
    ):
        return tokenizer.encode(text, add_special_tokens=False, verbose=False)
    return core.encode(text, add_special_tokens=False).ids
