"""The text format of a turn: plain text is speech, a tag marks any other action, and a move comes last."""

import functools
import re
from collections.abc import Callable
from typing import Any, get_args

from socialexp.dialogue.state import ActionKind, Dialogue, Turn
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
_EMOJI = "\u200d\u2190-\u2bff\ufe0f\U0001f000-\U0001faff"
_DECORATION = re.compile(rf"[*_`\\{_EMOJI}]|^[ \t>#+-]+", re.MULTILINE)
_SENTENCE_END = re.compile(r"\n|(?<=[.!?])(?<!\.[a-z]\.)(?<!\.\.)\s")  # Not after "e.g." or "...".
_TAG = re.compile(r"(\w ?[\"'“‘(]?)?\[ ?(\w+)[^\[\]]*\](?=(.?))")
_CONFIRM = "If you make that move yourself, now, send it alone. If you only speak of it, leave it out."


@functools.lru_cache(maxsize=8192)  # Every turn of a rollout reads all the turns before it again.
def sentences(text: str) -> tuple[str, ...]:
    """Return the text's sentences in lower case, without Markdown or emoji. A line ends one too."""
    parts = _SENTENCE_END.split(_DECORATION.sub("", text).lower())
    return tuple(" ".join(part.split()) for part in parts if any(map(str.isalnum, part)))


def last_sentence(turn: Turn) -> str:
    """Return the sentence in which a turn makes its move: in lower case, without Markdown or a full stop.

    A turn that was cut off or found invalid has none. Match the whole of it, so that a move is never
    guessed from talk.
    """
    return "" if turn.cut_off or turn.invalid else _ending(turn)


def _ending(turn: Turn) -> str:
    return "".join(sentences(turn.text)[-1:]).rstrip('.! "”').lstrip('"“')


def doubt(dialogue: Dialogue, turn: Turn, contested: bool = False) -> str:
    """Return a request to confirm the move that ends this turn, unless it stands by itself or is confirmed.

    After a colon or a question, or in a quotation, it may be a condition, a request or the partner's words.
    `contested` says that the turn also holds another move.
    """
    if dialogue.rejected and _ending(dialogue.rejected[-1]) == _ending(turn):
        return ""
    before = sentences(turn.text)[:-1]
    led_into = before and (before[-1][-1] in ":?," or turn.text.strip().splitlines()[-1].startswith(">"))
    return _CONFIRM if led_into or contested else ""


def near_miss(turn: Turn, *moves: str) -> bool:
    """Return whether a turn without a move ends with only a move's name, or with only an unknown tag."""
    letters = re.sub(r"[\W_]", "", _ending(turn))
    return letters in moves or bool(re.fullmatch(r"[\[<【].*[\]>】]", _ending(turn)))


def reminder(dialogue: Dialogue, names: re.Pattern[str], made_move: Callable[[Turn], Any], form: str) -> str:
    """Return a reminder for the next seat if its last turn named a move, and yet made none."""
    own = next((turn for turn in reversed(dialogue.turns) if turn.seat == dialogue.next_seat), None)
    missed = own and names.search(own.text) and not made_move(own)
    return f"(Your last turn made no move. {form})" if missed else ""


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
