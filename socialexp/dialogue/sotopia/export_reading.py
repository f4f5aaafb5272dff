"""Reading SOTOPIA's episode exports: with raw messages, or with a transcript alone."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, Field

from socialexp.dialogue.dimensions import DIMENSIONS
from socialexp.dialogue.episodes import Episode
from socialexp.dialogue.parties import Scores
from socialexp.dialogue.sotopia.export import ENVIRONMENT, LEFT, PASSED, PERSONALITY, SECRETS
from socialexp.dialogue.sotopia.records import checked, marked_up_task
from socialexp.dialogue.state import ActionKind, Character, Task, Turn
from socialexp.errors import UserError
from socialexp.io.files import check_format, numbered_jsonl, parse_json, read_text
from socialexp.io.hashing import digest
from socialexp.models.rating import Rating
from socialexp.models.reasoning import holds_reasoning, outside_reasoning

Named = TypeVar("Named", Task, Episode)

_FORMS: dict[ActionKind, re.Pattern[str]] = {
    "speak": re.compile(r'(?:said: )?"(.*?)"?', re.DOTALL),  # Raters saw some truncated speech.
    "none": re.compile(rf"{PASSED}()"),
    "leave": re.compile(rf'{LEFT}(?:\.|: "(.*)")?', re.DOTALL),
    "non-verbal communication": re.compile(r"\[non-verbal communication\] ?(.*)", re.DOTALL),
    "action": re.compile(r"\[action\] ?(.*)", re.DOTALL),
}
# Match a curly apostrophe too: an undetected secret would be shown to the partner as personality.
_SECRET = re.compile(r"(?<!\S)\S+" + SECRETS.replace("'", "['’]"))

_CURLED_SPEECH = re.compile(r"\Asaid: “(.*)”\Z", re.DOTALL)
_NUMBER = re.compile(r"-?\d+(\.\d+)?")


class _Export(BaseModel, defer_build=True):
    episode_id: str = ""
    environment_id: str = ""
    task_id: str = ""
    scenario: str
    agents_background: Annotated[dict[str, str], Field(min_length=2, max_length=2)]
    social_goals: dict[str, str]
    relationship: Annotated[int, Field(ge=0, le=5)] | None = None
    experiment_model_name_pairs: list[str] | None = None
    raw_messages: list[list[tuple[str, str, str]]] | None = None
    social_interactions: str | None = None
    reasoning: str | None = None
    rewards: list[Any] | None = None
    error: str | None = None
    forfeit: str | None = None


Exported = tuple[Episode, list[str]]
"""An episode, and the names of the models in its seats if the file has them."""


def read_export(path: Path) -> list[Exported]:
    """Return a file's episodes. Episodes or tasks share an id only if they are the same."""
    return told_apart(list(as_exported(path)))


def told_apart(exported: Sequence[Exported]) -> list[Exported]:
    """Return the episodes with a hash of the content added to each id that stands for several things.

    A made-up task id covers only the scenario and the names, and joined files may number their own alike.
    """
    tasks = _with_own_ids([episode.task for episode, _ in exported])
    episodes = _with_own_ids([replace(e, task=task) for (e, _), task in zip(exported, tasks, strict=True)])
    return [(episode, models) for episode, (_, models) in zip(episodes, exported, strict=True)]


def _with_own_ids(things: Sequence[Named]) -> list[Named]:
    first: dict[str, Named] = {}
    shared = {thing.id for thing in things if first.setdefault(thing.id, thing) != thing}
    return [replace(t, id=f"{t.id}-{digest(asdict(t))[:8]}") if t.id in shared else t for t in things]


def as_exported(path: Path) -> Iterator[Exported]:
    """Yield each episode of a file under the ids that its own record gives it."""
    for place, record in episode_records(path):
        if "format" in record:
            check_format(record, path)
        episode = exported_episode(record, place)
        yield episode, (record.get("experiment_model_name_pairs") or [])[1:]  # The first is the judge.


def episode_records(path: Path) -> list[tuple[str, Any]]:
    """Return the records of a file that has one a line, or all in one JSON list, each with its place."""
    if not (text := read_text(path)).lstrip().startswith("["):
        return [(f"{path}, line {number}", record) for number, record in numbered_jsonl(path)]
    records = parse_json(text, path, 1)
    if not all(isinstance(record, dict) for record in records):
        raise UserError(f"{path} should hold a list of episodes, each a JSON object.")
    return [(f"{path}, entry {number}", record) for number, record in enumerate(records, 1)]


def exported_episode(record: Mapping[str, Any], place: str) -> Episode:
    """Parse one record of an export. `place` is its location, for error messages."""
    export = checked(_Export, record, place)
    names = _by_seat(export)
    if set(names) != set(export.social_goals):
        raise UserError(f"{place}: social_goals must name the same two agents as agents_background.")
    first, second = (_character(name, export.agents_background[name]) for name in names)
    scenario_id = export.environment_id or digest(export.scenario)[:10]
    task = marked_up_task(
        export.task_id or f"{scenario_id}-{digest(names)[:8]}",
        scenario_id,
        export.scenario,
        (first, second),
        (export.social_goals[names[0]], export.social_goals[names[1]]),
        _relationship(export, second),
    )
    if export.raw_messages:
        turns = _turns_from_rounds(export.raw_messages, names, place)
    elif export.social_interactions is not None:
        turns = _turns_from_text(export.social_interactions, names, place)
    else:
        raise UserError(f"{place}: an episode needs raw_messages or social_interactions.")
    if export.forfeit and turns:
        turns[-1] = replace(turns[-1], forfeit=export.forfeit)
    scores = _scores(export)
    error = export.error or (
        "judge: the export holds no valid scores" if export.rewards and not scores else None
    )
    name = export.episode_id or digest(record)[:16]
    return Episode(name, task, tuple(turns), scores, error, forfeit=export.forfeit)


def _by_seat(export: _Export) -> list[str]:
    """Return the agents' names in briefing order, if known, since a tool may have sorted the JSON keys."""
    opening = export.raw_messages[0] if export.raw_messages else []
    briefed = [receiver for sender, receiver, _ in opening if sender == ENVIRONMENT]
    return briefed if sorted(briefed) == sorted(export.agents_background) else list(export.agents_background)


def _character(name: str, background: str) -> Character:
    known, *secret = _SECRET.split(background, maxsplit=1)
    public, _, personality = known.partition(PERSONALITY)
    return Character(name, public.strip(), personality.strip(), "".join(secret).strip())


def _relationship(export: _Export, second: Character) -> int:
    """Return the relationship level, or if the export omits it, infer it from what seat 0 was first told."""
    if export.relationship is not None:
        return export.relationship
    told = export.raw_messages[0][0][2] if export.raw_messages and export.raw_messages[0] else ""
    found = re.search(rf"{re.escape(second.name)}['’]s background:(.*)", told)
    known = found[1] if found else ""
    signs = {3: PERSONALITY, 2: " pronouns.", 1: second.name}
    return next((level for level, sign in signs.items() if sign in known), 0)


def _turn(seat: int, action: str) -> Turn:
    action = _CURLED_SPEECH.sub(r'said: "\1"', action)
    marked = ((kind, found[1] or "") for kind, form in _FORMS.items() if (found := form.fullmatch(action)))
    kind, text = next(marked, ("speak", action))
    if not holds_reasoning(text):
        return Turn(seat, kind, text)
    # Other harnesses store a model's reasoning with its turn. It must be neither cloned nor judged.
    said = outside_reasoning(text)
    return Turn(seat, kind if said or kind == "leave" else "none", said)


def _pass_after(turns: Sequence[Turn]) -> Turn:
    return Turn(1 - turns[-1].seat if turns else 0, "none")


def _turns_from_rounds(rounds: list[list[tuple[str, str, str]]], names: list[str], place: str) -> list[Turn]:
    turns: list[Turn] = []
    for messages in rounds:
        actions = [(sender, text) for sender, _, text in messages if sender != ENVIRONMENT]
        if strangers := [sender for sender, _ in actions if sender not in names]:
            raise UserError(
                f"{place}: {strangers[0]!r} takes a turn, but the agents are {' and '.join(names)}."
            )
        if actions:
            taken = [_turn(names.index(sender), text) for sender, text in actions if text != PASSED]
            turns += taken or [_pass_after(turns)]
    return turns


def _turns_from_text(text: str, names: list[str], place: str) -> list[Turn]:
    """Parse a transcript. Blank lines separate turns and may occur in speech. An empty turn is a pass."""
    name = "|".join(map(re.escape, names))
    start = re.compile(rf"({name})(?::? (?=said: |\[|{LEFT}|{PASSED})|: )")
    text = text.replace("\r\n", "\n")
    if " said: " not in text:  # A plain transcript may have a turn on each line.
        text = re.sub(rf"(?<!\n)\n(?=(?:{name}): )", "\n\n", text)
    written: list[tuple[str | None, str]] = []
    for block in text.split("\n\n") if text else ():
        speaker, last = written[-1] if written else (None, "")
        in_speech = last.startswith('said: "') and not last[7:].endswith('"')
        if found := start.match(block):
            written.append((found[1], block[found.end() :]))
        elif not block.strip() and not in_speech:
            written.append((None, ""))
        elif speaker:
            written[-1] = speaker, f"{last}\n\n{block}"
        else:
            raise UserError(f"{place}: in social_interactions, {block[:40]!r} starts with no agent's name.")
    turns: list[Turn] = []
    if written and written[0][0] == names[1]:  # SOTOPIA's transcripts omit an opening pass.
        turns.append(_pass_after(turns))
    for speaker, action in written:
        turns.append(_turn(names.index(speaker), action.strip()) if speaker else _pass_after(turns))
    return turns


def _scores(export: _Export) -> tuple[Scores, Scores] | None:
    """Return both seats' scores, or None if they are missing or invalid.

    A seat's entry is a dict or an (overall, dict) pair. A bare number marks a failed judge call in SOTOPIA.
    """
    entries = [entry[-1] if isinstance(entry, list) and entry else entry for entry in export.rewards or ()]
    if len(entries) != 2 or not all(isinstance(entry, dict) for entry in entries):
        return None
    comments = re.split(r"^Agent [12] comments:", export.reasoning or "", flags=re.MULTILINE)[1:]
    seats: list[dict[str, Rating]] = [{}, {}]
    for ratings, entry, comment in zip(seats, entries, [*comments, "", ""], strict=False):
        parts = re.split(rf"^({'|'.join(DIMENSIONS)}):", comment, flags=re.MULTILINE)
        reasons = dict(zip(parts[1::2], parts[2::2], strict=True))
        for name, scale in DIMENSIONS.items():
            if name in entry:
                # A table that was saved as JSON may hold its numbers as text.
                is_number = type(entry[name]) is float or _NUMBER.fullmatch(str(entry[name]))
                if not is_number or not scale.low <= float(str(entry[name])) <= scale.high:
                    return None
                ratings[name] = Rating(float(entry[name]), reasons.get(name, "").strip())
    return (seats[0], seats[1]) if all(seats) or (export.forfeit and any(seats)) else None
