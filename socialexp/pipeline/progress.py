"""Messages and progress, on a terminal or in a batch job's log."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from socialexp.pipeline import runtime

LOG_INTERVAL = 30.0

# No markup: what is printed often quotes a model or a user.
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Spell out the characters with which a text could steer a terminal, or reorder what it shows."""
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def say(message: str) -> None:
    """Print a message from the main rank only, so that it appears once."""
    if runtime.current().ranks.is_main:
        console.print(message)


@contextmanager
def progress(title: str, total: int, done: int = 0) -> Iterator[Callable[[], None]]:
    """Show the progress and the time left. Call the yielded function after each unit of work."""
    if console.is_terminal and runtime.current().ranks.is_main:
        with Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=console) as bar:
            task = bar.add_task(title, total=total, completed=done)
            yield lambda: bar.advance(task)
        return

    started = reported = time.monotonic()
    resumed_at = done

    def advance() -> None:
        nonlocal done, reported
        done += 1
        now = time.monotonic()
        if now - reported >= LOG_INTERVAL and not runtime.current().trial:  # A trial ends long before.
            reported = now
            left = (now - started) / (done - resumed_at) * (total - done)
            say(f"  {title}: {done}/{total}, {timedelta(seconds=round(left))} left")

    yield advance
