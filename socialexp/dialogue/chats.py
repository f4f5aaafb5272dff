"""`data=chats`: a user's own dialogues as demonstrations, split by dialogue."""

import functools
import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, NoReturn

import pydantic

from socialexp.dialogue.chat_files import ASSISTANT, Chat, read_chats, speaker_name
from socialexp.dialogue.dimensions import DIMENSIONS
from socialexp.dialogue.episodes import Episode
from socialexp.dialogue.parties import JudgeRole
from socialexp.dialogue.state import Character, Dialogue, Task, Turn
from socialexp.dialogue.tasks import TaskSet
from socialexp.errors import UserError
from socialexp.io.hashing import digest, path_digest
from socialexp.io.sheets import folded
from socialexp.pipeline.component import component


def _as_names(given: Any) -> list[str]:
    return [str(name) for name in (given if isinstance(given, list | tuple) else [given])]


@component
class Chats(TaskSet):
    """One split of the dialogues in a user's file."""

    path: Path | None
    split: Literal["train", "validation", "test", "all"]
    speakers: Annotated[tuple[str, ...], pydantic.BeforeValidator(_as_names)] | None = None
    """Whose turns are cloned and scored. None is the assistant if the file has one, and else everyone."""
    held_out: Annotated[float, pydantic.Field(ge=0, lt=0.5)] = 0.1
    """The share of the dialogues in the test split. The validation split has as many."""

    def tasks(self) -> list[Task]:
        return [episode.task for episode in self.demonstrations()]

    def demonstrations(self) -> list[Episode]:
        return self._in_split

    def cloned_seat(self, task: Task) -> int | None:
        seats = self.listed_seats(task)
        return seats[0] if len(seats) == 1 else None

    def listed_seats(self, task: Task) -> tuple[int, ...]:
        return tuple(seat for seat, one in enumerate(task.characters) if folded(one.name) in self._cloned)

    def notes(self) -> list[str]:
        chats, episodes = self._file
        left_out = {
            "fewer than two speakers": chats - len(episodes),
            "none of the speakers to clone": sum(not self.listed_seats(one.task) for one in episodes),
        }
        return [f"{n} of {chats} dialogues have {why}, and are left out." for why, n in left_out.items() if n]

    @functools.cached_property
    def _file(self) -> tuple[int, list[Episode]]:
        if self.path is None:
            raise UserError("Give your file of dialogues as data.path (to evaluate only, benchmark.path).")
        return _read(self.path, path_digest(self.path))

    @functools.cached_property
    def _cloned(self) -> set[str]:
        names = Counter(one.name for episode in self._file[1] for one in episode.task.characters)
        known = set(map(folded, names))
        if not self.speakers:
            return {ASSISTANT} if ASSISTANT in known else known
        chosen = {folded(speaker_name(name)): name for name in self.speakers}
        if unknown := chosen.keys() - known:
            usual = ", ".join(name for name, _ in names.most_common(10))
            raise UserError(
                f"{self.path} has no speaker {chosen[min(unknown)]}. Its speakers include {usual}."
            )
        return set(chosen)

    @functools.cached_property
    def _in_split(self) -> list[Episode]:
        usable = [episode for episode in self._file[1] if self.listed_seats(episode.task)]
        # Ids are digests, so this order is a shuffle that neither a seed nor the file's order changes.
        ids = sorted({episode.task.scenario_id for episode in usable})
        size = math.ceil(round(self.held_out * len(ids), 6))
        splits = {"test": ids[:size], "validation": ids[size : 2 * size], "train": ids[2 * size :]}
        if self.split != "all" and not splits["train"]:
            raise UserError(
                f"{self.path} has {len(ids)} distinct dialogues to clone, and none is left after the "
                "validation and the test. Add more, or set data.source.held_out=0 and another benchmark."
            )
        chosen = set(splits.get(self.split, ids))
        return [episode for episode in usable if episode.task.scenario_id in chosen]


@functools.lru_cache(maxsize=2)  # Each split asks for its file, and the test may have its own.
def _read(path: Path, content: str) -> tuple[int, list[Episode]]:
    """Return how many dialogues a file has, and those of two speakers as episodes."""
    chats = read_chats(path)
    if not (talks := [chat for chat in chats if len(chat.turns) > 1]):
        raise UserError(f"None of the {len(chats)} dialogues in {path} has two speakers.")
    episodes, seen = [], Counter[str]()
    for chat, scenario in zip(talks, scenario_ids(talks), strict=True):
        seen[scenario] += 1
        episodes.append(_episode(chat, f"{scenario}-{seen[scenario]}", scenario))
    return len(chats), sorted(episodes, key=lambda episode: episode.id)


def scenario_ids(chats: Sequence[Chat | Episode]) -> list[str]:
    """Return an id for each chat, which its copies and its beginnings share, so that no split parts them."""
    said = [tuple(folded(turn.text) for turn in chat.turns) for chat in chats]
    ids = {}
    whole: tuple[str, ...] = ()
    for texts in sorted(set(said), reverse=True):  # A dialogue comes directly before its beginnings.
        whole = whole if whole[: len(texts)] == texts else texts
        ids[texts] = digest(whole)[:12]
    return [ids[texts] for texts in said]


def _episode(chat: Chat, name: str, scenario_id: str) -> Episode:
    """Return a chat as an episode. Its system message is the assistant's goal, or else told to both."""
    first, second = (turn.speaker for turn in chat.turns[:2])
    goals = chat.system if first == ASSISTANT else "", chat.system if second == ASSISTANT else ""
    task = Task(
        id=name,
        scenario_id=scenario_id,
        scenario="" if any(goals) else chat.system,
        characters=(Character(first), Character(second)),
        goals=goals,
        judge_notes=f"Dialogue {scenario_id}",  # Checks for overlap tell tasks apart by their texts.
    )
    turns = (Turn(index % 2, "speak", turn.text) for index, turn in enumerate(chat.turns))
    return Episode(name, task, tuple(turns))


@component
class NoJudge(JudgeRole):
    """The training judge and the teacher of chats, which stops any method that would ask it."""

    dimensions = tuple(DIMENSIONS)

    def check(self) -> NoReturn:
        raise UserError(
            "data=chats has no tasks whose goals a judge could score. Clone it with method=cloning. Then "
            "train that run on a game or on scenarios, with model.name=ITS_FOLDER method.cloning=null."
        )

    async def score(self, dialogue: Dialogue, seat: int) -> NoReturn:
        self.check()
