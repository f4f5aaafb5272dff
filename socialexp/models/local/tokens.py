"""Tokenizing chat messages so that only the chat template can produce a special token.

A tokenizer's vocabulary must not change once it has been used here.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any, Literal
from weakref import WeakKeyDictionary

import jinja2

from socialexp.errors import UserError
from socialexp.models.messages import Message, assistant, system, user, without_system

ZERO_WIDTH_SPACE = "\u200b"
REMEMBERED_CHARACTERS = 4_000_000
MARK = "Lorem ipsum"
"""A message's text, to be found again in what a template makes of it."""

Render = Callable[[Sequence[Message], bool], str]
"""Takes messages and whether to open a reply after them, and returns a chat template's text."""


class _Notes:
    """A cache for one tokenizer: properties that are slow to look up, and the ids of recent messages."""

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
        self.takes_system: dict[str, bool] = {}
        self.end_of_turn: dict[str | None, int] = {}
        """Both are kept by the template's text, since a tokenizer's template can be replaced."""


_notes: WeakKeyDictionary[Any, _Notes] = WeakKeyDictionary()


def _notes_on(tokenizer: Any) -> _Notes:
    return _notes.get(tokenizer) or _notes.setdefault(tokenizer, _Notes(tokenizer))


def _any_of(texts: Sequence[str]) -> str:
    return "|".join(map(re.escape, texts)) or "(?!)"


def as_text(tokenizer: Any, text: str) -> str:
    """Break up whatever spells a special token, so that `<|im_end|>` in an utterance ends no turn."""
    return _as_text(_notes_on(tokenizer), text)


def _as_text(notes: _Notes, text: str) -> str:
    if notes.any_special.search(text):
        for token in notes.special:
            text = text.replace(token, token[0] + ZERO_WIDTH_SPACE + token[1:])
    return text.encode(errors="replace").decode()  # Tokenizers refuse half a surrogate pair.


def renderer(tokenizer: Any, thinking: bool = False) -> Render:
    from transformers.utils.chat_template_utils import _compile_jinja_template

    # This is `apply_chat_template`, sandbox and all, less the copying that turns objects into plain text.
    return lambda messages, add_generation_prompt: _compile_jinja_template(
        tokenizer.get_chat_template()
    ).render(
        messages=messages,
        tools=None,
        documents=None,
        add_generation_prompt=add_generation_prompt,
        enable_thinking=thinking,
        **_notes_on(tokenizer).variables,
    )


def system_handling(render: Render) -> Literal["kept", "dropped", "rejected"]:
    """Return what a template does with a system message, in a chat's first turn and in a later one."""
    chat = [system(MARK), user("Hello."), assistant("Hello."), user("Goodbye.")]
    try:
        return "kept" if all(MARK in render(chat[:end], True) for end in (2, 4)) else "dropped"
    except (jinja2.TemplateError, TypeError):
        return "rejected"


def after_reply(render: Render) -> tuple[str, str]:
    """Return what a template writes after a reply: at the end of a chat, and before another turn."""
    chat = [user("Hello."), assistant(MARK), user("Goodbye.")]
    try:
        last, followed = (render(chat[:end], False).partition(MARK)[2] for end in (2, 3))
    except (jinja2.TemplateError, TypeError):
        return "", ""
    return last, followed.partition("Goodbye.")[0]


def end_of_turn(tokenizer: Any) -> int:
    """Return the token with which the chat template ends a reply. If it writes none, that is the EOS."""
    known, template = (
        _notes_on(tokenizer).end_of_turn,
        tokenizer.chat_template and tokenizer.get_chat_template(),
    )
    if template not in known:
        added, known[template] = tokenizer.added_tokens_decoder, tokenizer.eos_token_id
        # Some templates close no turn. There a model ends its reply by opening the user's.
        for text in after_reply(renderer(tokenizer)) if template else ():
            if ids := [id_ for id_ in encode(tokenizer, text) if id_ in added and added[id_].content.strip()]:
                known[template] = next((id_ for id_ in ids if added[id_].special), ids[0])
                break
    return known[template]


def prompt_text(tokenizer: Any, messages: Sequence[Message], thinking: bool) -> str:
    """Render the chat template, up to where the model's reply begins.

    If the template rejects or drops a system message, that text opens the first user turn.
    """
    notes, template, render = (
        _notes_on(tokenizer),
        tokenizer.get_chat_template(),
        renderer(tokenizer, thinking),
    )
    if template not in notes.takes_system:
        notes.takes_system[template] = system_handling(render) == "kept"
    shown = messages if notes.takes_system[template] else without_system(messages)
    try:
        return render([{"role": m["role"], "content": _as_text(notes, m["content"])} for m in shown], True)
    except jinja2.TemplateError as error:
        raise UserError(f"The chat template refuses the prompt ({error}). Choose another model.") from None


def prompt_ids(tokenizer: Any, messages: Sequence[Message], thinking: bool) -> list[int]:
    return encode(tokenizer, prompt_text(tokenizer, messages, thinking))


def reply_ids(tokenizer: Any, text: str) -> list[int]:
    """Return a reply's ids as the model would write them after `prompt_ids`, with the end-of-turn token."""
    return [*encode(tokenizer, as_text(tokenizer, text)), end_of_turn(tokenizer)]


def encode(tokenizer: Any, text: str) -> list[int]:
    """Return the text's token ids. It is split at special tokens, so a repeated message is tokenized once."""
    notes = _notes_on(tokenizer)
    if notes.characters > REMEMBERED_CHARACTERS:
        notes.ids, notes.characters = {}, 0
    ids, start = [], 0
    for end in (*[found.start() for found in notes.border.finditer(text, 1)], len(text)):
        piece, start = text[start:end], end
        if (known := notes.ids.get(piece)) is None:
            known = notes.ids[piece] = _fresh_ids(tokenizer, piece)
            notes.characters += len(piece)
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
