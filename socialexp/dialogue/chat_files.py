"""Reading a user's own dialogues: OpenAI's `messages`, ShareGPT, or a table with an utterance a row."""

import itertools
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from socialexp.errors import UserError
from socialexp.io.sheets import folded
from socialexp.io.tables import by_name, table_records

ASSISTANT, SYSTEM = "assistant", "system"
_NAMES = {
    "messages": ("messages", "conversations", "conversation"),
    "dialogue": (
        *("dialogue_id", "dialog_id", "conversation_id", "conv_id", "chat_id"),
        *("dialogue", "dialog", "conversation", "chat"),
    ),
    "speaker": ("speaker", "role", "from", "speaker_id"),
    "text": ("text", "content", "value", "utterance", "message"),
    "turn": ("turn", "turn_id"),
}
"""What files call each part. The first that a record has counts."""
_ROLES = {"human": "user", "gpt": ASSISTANT, "chatgpt": ASSISTANT, "developer": SYSTEM} | {
    role: role for role in ("user", ASSISTANT, SYSTEM)
}
_TOOLS = ("tool", "function", "function_call", "observation")

Record = Mapping[str, Any]
Placed = tuple[str, Record]


class Utterance(NamedTuple):
    speaker: str
    text: str


@dataclass(frozen=True)
class Chat:
    """One dialogue of a file."""

    system: str
    """The system messages that open it."""
    turns: tuple[Utterance, ...]
    """No speaker has two in a row, and there are at most two speakers."""


def speaker_name(given: str) -> str:
    """Return a speaker's name as chats hold it, in which ShareGPT's roles are OpenAI's."""
    return _ROLES.get(folded(given), given)


def read_chats(path: Path) -> list[Chat]:
    """Return a file's dialogues. A `UserError` names the line of any that cannot be read as it was meant."""
    records = table_records(path, _is_header, "the columns dialogue, speaker and text")
    if not records:
        raise UserError(f"{path} holds no dialogues.")
    if isinstance(_part("messages", records[0][1]), list) or not _is_header(records[0][1]):
        return [_chat(_messages(place, record)) for place, record in records]
    rows: dict[str, list[Placed]] = {}
    for place, record in records:
        rows.setdefault(folded(_text("dialogue", record, place)), []).append((place, record))
    return [_chat(_in_order(its)) for its in rows.values()]


def _is_header(names: Collection[str]) -> bool:
    return all(any(name in names for name in _NAMES[part]) for part in ("dialogue", "speaker", "text"))


def _part(part: str, record: Record) -> Any:
    return next((record[name] for name in _NAMES[part] if name in record), None)


def _text(part: str, record: Record, place: str) -> str:
    value = _part(part, record)
    if isinstance(value, list) and all(isinstance(one, dict) and "text" in one for one in value):
        value = "\n".join(str(one["text"]) for one in value)  # OpenAI's content may come in parts.
    if isinstance(value, list | dict | bool):
        raise UserError(f"{place}: the {part} is {str(value)[:60]}, and only text can be cloned.")
    if value is None or not (text := unicodedata.normalize("NFC", str(value)).strip()):
        raise UserError(f"{place}: the {part} is missing or empty. Every utterance needs its own.")
    return text.replace("\r\n", "\n")


def _messages(place: str, record: Record) -> Iterator[Placed]:
    if not (isinstance(messages := _part("messages", record), list) and messages):
        raise UserError(
            f"{place}: expected a list of messages under `messages` or `conversations`, or else the keys "
            f"dialogue, speaker and text. It has {', '.join(record)[:100]}."
        )
    if record.get(SYSTEM):  # ShareGPT may keep it beside the messages.
        yield place, {"speaker": SYSTEM, "text": record[SYSTEM]}
    for number, message in enumerate(messages, 1):
        yield (own := f"{place}, message {number}"), by_name(message, own)


def _in_order(rows: Sequence[Placed]) -> Sequence[Placed]:
    """Return a dialogue's rows, unless their own numbers show that a sheet was sorted by something else."""
    turns = [(place, str(_part("turn", row))) for place, row in rows]
    for (_, last), (place, turn) in itertools.pairwise(one for one in turns if one[1].isdecimal()):
        if float(turn) < float(last):
            raise UserError(f"{place}: turn {turn} follows turn {last}. Sort the rows by dialogue and turn.")
    return rows


def _chat(messages: Iterable[Placed]) -> Chat:
    system: list[str] = []
    turns: list[Utterance] = []
    speakers: dict[str, str] = {}
    for place, message in messages:
        speaker = speaker_name(_text("speaker", message, place))
        if speaker in _TOOLS or message.get("tool_calls") or message.get("function_call"):
            raise UserError(f"{place}: a tool's call or result is not talk. Take this dialogue out.")
        if message.get("weight") == 0:
            raise UserError(f"{place}: it has the weight 0, and a speaker is cloned whole. Take it out.")
        if speaker == SYSTEM:
            if turns:
                raise UserError(
                    f"{place}: a system message can only open a dialogue. If this is a speaker, rename it."
                )
            system += [_text("text", message, place)] if _part("text", message) else []
            continue
        speaker, text = speakers.setdefault(folded(speaker), speaker), _text("text", message, place)
        if len(speakers) > 2:
            raise UserError(
                f"{place}: a dialogue has two speakers, and this one has {', '.join(speakers.values())}."
            )
        if turns and turns[-1].speaker == speaker:
            text = f"{turns.pop().text}\n{text}"
        turns.append(Utterance(speaker, text))
    return Chat("\n".join(system), tuple(turns))
