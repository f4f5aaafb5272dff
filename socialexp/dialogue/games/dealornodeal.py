"""Deal or No Deal: talk over a pool of books, hats and balls, and then each name a share in secret."""

import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import ClassVar, Literal

from socialexp.dialogue.actions import doubt, last_sentence, near_miss, reminder, tags_used
from socialexp.dialogue.episodes import Episode
from socialexp.dialogue.game import Game
from socialexp.dialogue.games.dealornodeal_files import Setting, View, read_views
from socialexp.dialogue.games.shares import Counts, read_share, rest, split_scores, write_share
from socialexp.dialogue.parties import Scores
from socialexp.dialogue.rules import Scales
from socialexp.dialogue.state import Dialogue, Task, Turn
from socialexp.io.downloads import data_file
from socialexp.pipeline.component import component

ITEMS = ("book", "hat", "ball")
PLURALS = tuple(f"{item}s" for item in ITEMS)
FILES = {"train": "data.txt", "validation": "val.txt", "test": "test.txt"}
CALL = "[select]"
# The rules and the question are one line each, so a tokenizer fitted to them makes each one token.
RULES = (
    "Negotiate how to split the pool below with a partner, in short messages. You score what your items are "
    "worth to you; your partner has other values, which are hidden. Once you have agreed, end your turn with "
    f"{CALL} on a line of its own. "
    "Each of you then names a share in secret, and both score 0 unless the two shares add up to the pool."
)
QUESTION = "(The talk is over. Write only your own share, in this form: books=N hats=N balls=N)"

FORM = f"To end the talk, {CALL} must be your whole last line. To talk on, write no tag."
_NAMES_CALL = re.compile(re.escape(CALL), re.IGNORECASE)
_ITEM_WORD = re.compile(r"\b(?:basket)?(book|hat|ball)(s?)\b")


@component
class DealOrNoDeal(Game):
    """The Deal or No Deal game, with a task for each distinct setting in a split."""

    name = "dealornodeal"
    results_version: ClassVar[int] = 2
    scales: ClassVar[Scales] = {"points": (0, 10), "partner_points": (0, 10)}

    split: Literal["train", "validation", "test"]
    clone: Literal["all", "agreed"] = "all"
    """Which human dialogues are used as demonstrations: all, or only those that reached a deal."""
    permute_items: bool = False
    """Whether to augment the demonstrations with all six permutations of the three items' names."""

    def contents(self) -> list[Path]:
        return [_path(split) for split in (FILES if self.split == "train" else [self.split])]

    def tasks(self) -> list[Task]:
        settings = {view.setting.unseated: view.setting for view in reversed(self._views())}
        return [_task(settings[key]) for key in sorted(settings)]

    def listed_seats(self, task: Task) -> tuple[int, ...]:
        """Return the seats from which the files show this task. A few tasks appear from one seat only."""
        terms, seen = task.game or {}, _seen(_path(self.split))
        pool, first, second = map(tuple, (terms["pool"], *terms["values"]))
        views = (pool, first, second), (pool, second, first)
        return tuple(seat for seat in (0, 1) if views[seat] in seen and views[seat] not in views[:seat])

    def demonstrations(self) -> list[Episode]:
        return _demonstrations(self, *self.contents()) if self.split == "train" else []

    def people(self) -> list[tuple[Episode, int]]:
        return [(_episode(view, number), view.seat) for number, view in enumerate(self._views())]

    def notes(self) -> list[str]:
        return ["Deal or No Deal is by Lewis et al. (2017), under CC BY-NC 4.0: not for commercial use."]

    def overlap_notes(self, benchmark: str) -> list[str]:
        note = "The model was trained on Deal or No Deal, from which ten of SOTOPIA's test scenarios come."
        return [note] if benchmark.startswith("sotopia") else []

    def _views(self) -> list[View]:
        held_out = _held_out() if self.split == "train" else set()
        return [view for view in read_views(_path(self.split)) if view.setting.unseated not in held_out]

    @classmethod
    def over(cls, dialogue: Dialogue) -> bool:
        return len(_answers(dialogue) or ()) >= 2

    @classmethod
    def question(cls, dialogue: Dialogue) -> str:
        answers = _answers(dialogue)
        return "" if answers is None or len(answers) >= 2 else QUESTION

    @classmethod
    def wound_up(cls, dialogue: Dialogue) -> Dialogue:
        called = _answers(dialogue) is not None
        return dialogue if called else dialogue.add(Turn(dialogue.next_seat, "speak", CALL))

    @classmethod
    def scores(cls, dialogue: Dialogue, seat: int) -> Scores:
        terms, shares = dialogue.task.game or {}, _shares(dialogue)
        deal = shares[0] if _fit(terms["pool"], *shares) else None
        return split_scores(terms["pool"], terms["values"], deal, seat)

    @classmethod
    def outcome(cls, dialogue: Dialogue) -> str:
        if not cls.over(dialogue):
            return ""
        if None in (shares := _shares(dialogue)):
            return "invalid share"
        return "deal" if _fit((dialogue.task.game or {})["pool"], *shares) else "shares do not fit"

    @classmethod
    def complaint(cls, dialogue: Dialogue, turn: Turn) -> str:
        if _answers(dialogue) is None:
            if last_sentence(turn) == CALL:
                return doubt(dialogue, turn)
            other_tag = turn.kind == "none" or (turn.kind == "leave" and turn.text)
            return FORM if other_tag or "select" in tags_used(turn.text) or near_miss(turn, "select") else ""
        if (share := _share(turn)) is None:
            return "Give one count for each item, and write no other word."
        pool = (dialogue.task.game or {})["pool"]
        if min(rest(pool, share)) < 0:
            return f"The pool holds only {write_share(PLURALS, pool)}."
        return doubt(dialogue, turn)

    @classmethod
    def message(cls, dialogue: Dialogue) -> str:
        return reminder(dialogue, _NAMES_CALL, lambda _: _answers(dialogue) is not None, FORM)


def _share(turn: Turn) -> Counts | None:
    """Return the share that an answer names, or None unless it ends with one and holds no other count."""
    return read_share(PLURALS, last_sentence(turn)) if turn.text.count("=") == len(ITEMS) else None


def _shares(dialogue: Dialogue) -> tuple[Counts | None, Counts | None]:
    shares = {turn.seat: _share(turn) for turn in (_answers(dialogue) or ())[:2]}
    return shares.get(0), shares.get(1)


def _fit(pool: Sequence[int], first: Counts | None, second: Counts | None) -> bool:
    return first is not None and second == rest(pool, first)


def _answers(dialogue: Dialogue) -> Sequence[Turn] | None:
    """Return the turns after the first call for the selection, or None if nobody has made it."""
    for index, turn in enumerate(dialogue.turns):
        if "[" in turn.text and last_sentence(turn) == CALL:
            return dialogue.turns[index + 1 :]
    return None


def _path(split: str) -> Path:
    return data_file(f"dealornodeal/{FILES[split]}")


@functools.cache
def _seen(path: Path) -> set[tuple[Counts, ...]]:
    """Return the (pool, own values, partner's values) of every line in the file."""
    return {
        (v.setting.pool, v.setting.values[v.seat], v.setting.values[1 - v.seat]) for v in read_views(path)
    }


def _held_out() -> set[tuple[Counts, ...]]:
    return {view.setting.unseated for split in ("validation", "test") for view in read_views(_path(split))}


@functools.cache
def _task(setting: Setting) -> Task:
    name = "-".join(["dealornodeal", *(".".join(map(str, counts)) for counts in setting.unseated)])
    goals = [f"Worth: {write_share(ITEMS, values)}" for values in setting.values]
    terms = {"pool": list(setting.pool), "values": [list(values) for values in setting.values]}
    return DealOrNoDeal.task(name, f"{RULES}\nPool: {write_share(PLURALS, setting.pool)}", goals, **terms)


def _episode(view: View, number: int | str) -> Episode:
    turns = [Turn(seat, "speak", words or CALL) for seat, words in view.talk]
    caller = turns[-1].seat
    for seat in (1 - caller, caller):
        if (share := view.shares[seat]) is None:
            break
        turns.append(Turn(seat, "private", write_share(PLURALS, share)))
    task = _task(view.setting)
    return Episode(f"{task.id}/people/{number}", task, tuple(turns))


@functools.lru_cache(maxsize=2)
def _demonstrations(game: DealOrNoDeal, *_files: Path) -> list[Episode]:
    """Return each human dialogue once, merging the selections from its two participants' lines."""
    dialogues: dict[object, View] = {}
    for view in game._views():
        known = dialogues.get((view.setting, view.talk), view).shares
        shares = known[0] or view.shares[0], known[1] or view.shares[1]
        dialogues[view.setting, view.talk] = replace(view, shares=shares)
    held_out = _held_out()
    return [
        _episode(renamed, f"{number}.{way}")
        for number, view in enumerate(dialogues.values())
        if game.clone == "all" or _fit(view.setting.pool, *view.shares)
        for way, renamed in enumerate(_renamings(view) if game.permute_items else [view])
        if renamed.setting.unseated not in held_out
    ]


def _renamings(view: View) -> Iterator[View]:
    return (_renamed(view, order) for order in itertools.permutations(range(len(ITEMS))))


def _renamed(view: View, order: Sequence[int]) -> View:
    """Return the view with its items permuted: item `order[i]` takes the name and place of item `i`."""
    names = {ITEMS[old]: new for old, new in zip(order, ITEMS, strict=True)}

    def moved(counts: Counts) -> Counts:
        return tuple(counts[old] for old in order)

    first, second = view.shares
    return View(
        Setting(moved(view.setting.pool), (moved(view.setting.values[0]), moved(view.setting.values[1]))),
        view.seat,
        tuple((seat, _ITEM_WORD.sub(lambda m: names[m[1]] + m[2], words)) for seat, words in view.talk),
        (first and moved(first), second and moved(second)),
    )
