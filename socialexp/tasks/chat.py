"""`task=chat`: a person plays one seat of a dialogue in the terminal, and a model the other."""

import sys
import textwrap
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Literal, NoReturn

from socialexp.dialogue.actions import read_action, write_action
from socialexp.dialogue.casting import judge_for
from socialexp.dialogue.dimensions import with_overall
from socialexp.dialogue.episodes import Episode, attempt, take_turn
from socialexp.dialogue.parties import ModelPlayer, Seating
from socialexp.dialogue.prompts import briefing
from socialexp.dialogue.rules import game_of
from socialexp.dialogue.state import Dialogue, Task, Turn
from socialexp.dialogue.tasks import check_rules_apply
from socialexp.errors import Failure, Stopped, Unreadable, UserError
from socialexp.evaluation.benchmark import Benchmark, Policy
from socialexp.evaluation.dialogue import DialogueBenchmark
from socialexp.io.files import load_jsonl, write_jsonl
from socialexp.io.hashing import derive_seed
from socialexp.models.chat import ChatModel
from socialexp.pipeline import runtime
from socialexp.pipeline.blocking import LoopThread
from socialexp.pipeline.component import Count, component
from socialexp.pipeline.progress import printable
from socialexp.tasks.execute import on_stop_signals
from socialexp.tasks.job import require_one_process
from socialexp.tasks.servers import plan_engines_of

FILE = "chats.jsonl"
UNFINISHED = "The chat was not finished."
HELP = (
    "Type what you say, or start with [action], [gesture], [pass] or [leave]. Ctrl-D leaves, Ctrl-C pauses."
)


@component
class Chat:
    """The task that plays one of a benchmark's tasks between the user and a model."""

    task: Count | str | None = None
    """The task's number in the benchmark, from 1, or its id. By default each chat takes the next one."""
    seat: Literal[1, 2] | None = None
    """The user's seat. The first opens the dialogue."""
    score: bool = True
    model: ChatModel
    policy: Policy
    benchmark: Benchmark
    seed: int = 0

    @property
    def dialogues(self) -> DialogueBenchmark:
        if not isinstance(self.benchmark, DialogueBenchmark):
            raise UserError(
                f"{self.benchmark.name} has no dialogues. Choose one that has: benchmark=bargain."
            )
        return self.benchmark

    def check(self) -> None:
        require_one_process("chat")
        self.dialogues.source.check()
        self._task(0)
        judges = [self.dialogues.judge] if self.score else []
        for judge in judges:
            try:
                check_rules_apply(self.dialogues.source, judge)
                judge_for(judge)
                getattr(judge, "check", lambda: None)()
            except UserError as error:
                raise UserError(f"{error} To chat without scores, set chat.score=false.") from None
        getattr(self.model, "check", lambda: None)()
        plan_engines_of([self.model, *judges])

    def _task(self, played: int) -> Task:
        tasks = self.dialogues.source.tasks()
        if self.task is None:
            return tasks[played % len(tasks)]
        for number, task in enumerate(tasks, 1):
            if self.task in (number, task.id):
                return task
        raise UserError(
            f"chat.task={self.task} is not in {self.benchmark.name}. Give a number up to {len(tasks)}, or an "
            f"id such as {tasks[0].id}."
        )

    def run(self, run_dir: Path) -> None:
        path = run_dir / FILE
        earlier = load_jsonl(path) if path.exists() else []
        unfinished = earlier.pop() if earlier and earlier[-1]["error"] == UNFINISHED else None
        task, name = self._task(len(earlier)), f"chat-{len(earlier) + 1}"
        seat = self.seat - 1 if self.seat else 1 - self.dialogues.source.listed_seats(task)[0]
        episode = Episode(name, task, (), error=UNFINISHED)
        if unfinished and (stored := Episode.from_record(unfinished)).task == task:
            episode = stored
        elif unfinished:  # The benchmark has changed since.
            earlier.append(unfinished | {"error": "The chat was given up."})
            episode = replace(episode, id=f"chat-{len(earlier) + 1}")

        def keep(episode: Episode) -> Episode:
            write_jsonl(path, [*earlier, episode.record() | {"person": seat}])
            return episode

        _show(f"{briefing(task, seat)}\n\n{HELP}\n")
        for turn in episode.turns:
            _show_turn(task, turn, seat)
        seating = Seating.of(task, ModelPlayer(model=self.model, policy=self.policy.dialogue), None, ())
        rules, seed = self.dialogues.rules, derive_seed(self.seed, episode.id)
        try:
            with _models() as loop:
                while (outcome := rules.outcome(dialogue := episode.dialogue)) is None:
                    if dialogue.next_seat == seat:
                        episode = keep(replace(episode, turns=_with_own_turn(dialogue).turns))
                    else:
                        dialogue = loop.wait_for(take_turn(dialogue, seating, seed))
                        episode = keep(replace(episode, turns=dialogue.turns))
                        _show_turn(task, dialogue.turns[-1], seat)
                _show(f"\nThe dialogue is over ({outcome}).")
                scores = (
                    loop.wait_for(judge_for(self.dialogues.judge).score(dialogue)) if self.score else None
                )
            _show_scores(keep(replace(episode, scores=scores, error=None)), seat)
        except Failure as failure:
            cause = f"judge: {failure}" if rules.ending(episode.dialogue) else str(failure)
            keep(replace(episode, error=cause))
            raise UserError(
                printable(f"The chat failed at {cause}. The same command starts another.")
            ) from None
        finally:
            if episode.turns:
                print(f"\nThe transcript is in {path}, as {episode.id}.")


@contextmanager
def _models() -> Iterator[LoopThread]:
    """Yield one loop for all the turns. This thread stays free for the terminal, and so for Ctrl-C."""
    with closing(LoopThread()) as loop:
        try:
            yield loop
        finally:
            loop.wait_for(runtime.current().release())


def _with_own_turn(dialogue: Dialogue) -> Dialogue:
    """Return the dialogue after the user's turn, for which a game may ask again."""
    if game := game_of(dialogue.task):
        for text in filter(None, (game.message(dialogue), game.question(dialogue))):
            _show_after("In private: ", text)
    while (dialogue := attempt(dialogue, _typed(dialogue.next_seat))).rejected:
        _show(f"That is no valid move. {dialogue.rejected[-1].invalid}")
    return dialogue


def _typed(seat: int) -> Turn:
    """Read the user's turn. At the end of the input they leave."""
    while True:
        try:
            with on_stop_signals(_stop):
                runtime.current().check_stop()
                line = input("You: ")
            if not sys.stdin.isatty():  # Only a terminal shows what was typed.
                _show(line)
            return read_action(line, seat)
        except EOFError:
            print("[leave]")
            return Turn(seat, "leave")
        except Unreadable:
            print("Type something. To say nothing, type [pass].")


def _stop(signal_number: int) -> NoReturn:
    raise Stopped("Stopped by a signal.")


def _show(text: str) -> None:
    print(printable(text), flush=True)


def _show_after(label: str, text: str) -> None:
    """Print a model's text with its further lines indented, so that none can pass for a line of ours."""
    _show(label + textwrap.indent(printable(text), "    ").lstrip(" "))


def _show_turn(task: Task, turn: Turn, seat: int) -> None:
    if turn.seat == seat:
        _show_after("You: ", write_action(turn))
    elif turn.kind != "private":
        _show_after(f"{task.characters[turn.seat].name}: ", write_action(turn))


def _show_scores(episode: Episode, seat: int) -> None:
    if episode.scores is None:
        return
    for side, title in ((seat, "You"), (1 - seat, "The agent")):
        ratings = episode.scores[side]
        _show(f"\n{title}, as {episode.task.characters[side].name}:")
        for name, score in with_overall(ratings).items():
            _show_after(f"  {name}: {score:.3g}  ", ratings[name].reason if name in ratings else "")
