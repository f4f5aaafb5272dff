"""The text format of a turn: plain text is speech, a tag marks any other action, and a move comes last."""

import functools
import re
from typing import get_args

from socialexp.dialogue.state import ActionKind, Turn
from socialexp.errors import Unreadable
from socialexp.models.rating import json_objects
from socialexp.models.reasoning import outside_reasoning

TAGS: dict[ActionKind, str] = {
    "speak": "say",
    "non-verbal communication": "gesture",
    "action": "action",
    "none": "pass",
    "leave": "leave",
}
_KINDS: dict[str, ActionKind] = {name: kind for kind, tag in TAGS.items() for name in (kind, tag)}
_TAGGED = re.compile(rf"\[({'|'.join(_KINDS)})\]:?(.*)", re.IGNORECASE | re.ASCII | re.DOTALL)
_LEAVE = re.compile(r"\s*\[leave\]\.?\s*", re.IGNORECASE | re.ASCII)
_QUOTED = re.compile(r'"([^"]*)"')
_MARKDOWN = re.compile(r"[*_`\\]|^[ \t>#+-]+", re.MULTILINE)
_SENTENCE_END = re.compile(r"\n|(?<=[.!?])(?<!\.[a-z]\.)(?<!\.\.)\s")  # Not after "e.g." or "...".
_TAG = re.compile(r"(\w ?[\"'“‘(]?)?\[ ?(\w+)[^\[\]]*\](?=(.?))")


@functools.lru_cache(maxsize=8192)  # Every turn of a rollout reads all the turns before it again.
def sentences(text: str) -> tuple[str, ...]:
    """Return the text's sentences in lower case, without Markdown. The end of a line ends one too."""
    parts = _SENTENCE_END.split(_MARKDOWN.sub("", text).lower())
    return tuple(" ".join(part.split()) for part in parts if any(map(str.isalnum, part)))


def last_sentence(turn: Turn) -> str:
    """Return the sentence in which a turn makes its move: in lower case, without Markdown or a full stop.

    A turn that was cut off has none. Match the whole of it, so that a move is never guessed from talk.
    """
    found = sentences(turn.text)
    return found[-1].rstrip(".! ") if found and not turn.cut_off else ""


def tags_used(text: str) -> set[str]:
    """Return the first word of each [tag] in the text, unless it is only spoken of inside a sentence."""
    tags = (tag for sentence in sentences(text) for tag in _TAG.findall(sentence))
    return {name for before, name, after in tags if not (before and after)}


def write_action(turn: Turn) -> str:
    """Return the shortest text that `read_action` parses as this turn, without its thinking or strategy."""
    if turn.kind == "private" or (turn.kind == "speak" and _reads_as_itself(turn.text)):
        return turn.text
    return f"[{TAGS[turn.kind]}] {turn.text}".strip()


def read_action(text: str, seat: int) -> Turn:
    """Parse a reply as a turn. Raises `Unreadable` if it holds no action: an empty reply is not a pass."""
    kind, content = _kind_and_content(text.strip())
    content = "" if kind == "none" else content.strip()
    if not content and kind not in ("none", "leave"):
        raise Unreadable(f"the reply holds no words: {text[:80]!r}")
    return Turn(seat, kind, content)


def _kind_and_content(text: str) -> tuple[ActionKind, str]:
    if tagged := _TAGGED.fullmatch(text):
        return _KINDS[tagged[1].lower()], tagged[2]
    if "action_type" in text and "{" in text:
        return _from_json(text)
    if _LEAVE.search(text) and "leave" in tags_used(text):
        return "leave", _LEAVE.sub(" ", text)
    quoted = _QUOTED.fullmatch(text)
    return "speak", quoted[1] if quoted else text


def _from_json(text: str) -> tuple[ActionKind, str]:
    """Parse an action in SOTOPIA's JSON format, which models trained on its data write."""
    actions = [found for found in json_objects(text) if "action_type" in found]
    if len(actions) == 1:
        kind, content = str(actions[0]["action_type"]).lower(), actions[0].get("argument") or ""
        if kind in get_args(ActionKind) and isinstance(content, str):
            return _KINDS[kind], outside_reasoning(content)
    raise Unreadable(f"the reply is not one JSON action: {text[:80]!r}")


def _reads_as_itself(speech: str) -> bool:
    try:
        return _kind_and_content(speech) == ("speak", speech)
    except Unreadable:
        return False
