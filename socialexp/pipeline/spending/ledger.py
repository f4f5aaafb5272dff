"""A command's ledger: one file in its folder, to which all its processes append under a lock.

A line gives the whole present standing of one process or one hold, so the last line about each counts. The
file is opened and closed under the lock, which is what makes NFS show each node the others' lines.
"""

import dataclasses
import json
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import IO, Any

from socialexp.errors import UserError, full_disk
from socialexp.io.files import FORMAT, check_format
from socialexp.io.locks import Lock, is_locked

LEDGER = "spend.jsonl"
LOCKS = ".spend"
"""The folder of the ledger's lock, and of one lock for each process, by which others see that it lives."""
ROUNDING = 1e-9
"""Sums of dollars that differ by less are equal."""


@dataclass(frozen=True)
class ProcessEntry:
    """What one process has spent, and how much more it may spend before it writes again."""

    process: str
    answered: float = 0.0
    unanswered: float = 0.0
    """The greatest cost of its calls that may have been billed, but brought no reply."""
    lease: float = 0.0

    @property
    def most(self) -> float:
        return self.answered + self.unanswered + self.lease


@dataclass(frozen=True)
class HoldEntry:
    """Money set aside for work that goes on at the provider, and once it is settled, what the work cost."""

    hold: str
    dollars: float
    settled: bool = False
    watcher: str = ""
    """The process that means to settle it."""
    job: str = ""


@dataclass(frozen=True)
class Balance:
    """A command's dollars, over all its jobs and attempts."""

    answered: float = 0.0
    unconfirmed: float = 0.0
    """What is counted for calls that timed out or were dropped, and for all that killed processes held."""
    leased: float = 0.0
    """What living processes may spend, or have spent since they last wrote."""
    held: float = 0.0
    """What is set aside for batches that have not been collected."""

    @property
    def spent(self) -> float:
        return self.answered + self.unconfirmed

    def __str__(self) -> str:
        parts = {
            "{} of it may not have been billed: it is the most that calls without a reply could cost.": (
                self.unconfirmed
            ),
            "{} more is reserved by jobs that are running.": self.leased,
            "{} more is held for batches that have not been collected.": self.held,
        }
        rest = [text.format(in_dollars(amount)) for text, amount in parts.items() if amount > ROUNDING]
        return " ".join([f"This command has spent {in_dollars(self.spent)} in all.", *rest])


def in_dollars(amount: float) -> str:
    """Return the amount to the cent, or to two digits if it is under ten cents."""
    if ROUNDING < amount < 0.1:
        return f"${Decimal(format(amount, '.2g')):f}"
    return f"${abs(amount):,.2f}"


class Ledger:
    """One process's view of a ledger. Its attributes and methods are current only inside `locked`."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.path = folder, folder / LEDGER
        self._file: IO[bytes]
        self._forget()

    def _forget(self) -> None:
        self.processes: dict[str, ProcessEntry] = {}
        self.holds: dict[str, HoldEntry] = {}
        self.used_up = -math.inf
        """The greatest `total_budget` that has turned out too small."""
        self._dead: set[str] = set()
        self._read_to = 0

    @contextmanager
    def locked(self) -> Iterator["Ledger"]:
        """Keep all other processes out, and read what they have written. New lines are on disk at the end."""
        try:
            with Lock(self.folder / LOCKS / "ledger.lock"), self.path.open("a+b") as self._file:
                self._read()
                yield self
                if self._file.tell() > self._read_to:
                    self._file.flush()
                    os.fsync(self._file.fileno())
                    self._read_to = self._file.tell()
        except OSError as error:
            advice = full_disk(error) or f"Cannot keep the ledger {self.path}: {error.strerror}."
            raise UserError(advice) from None

    def _read(self) -> None:
        if os.fstat(self._file.fileno()).st_size < self._read_to:  # It was deleted, to count afresh.
            self._forget()
        self._file.seek(self._read_to)
        for line in self._file:
            try:
                record = json.loads(line)
            except ValueError:  # A kill cut the line short, before anything was spent on the strength of it.
                continue
            check_format(record if isinstance(record, dict) else {}, self.path)
            del record["format"]
            self._apply(record)
        self._read_to = self._file.tell()

    def _apply(self, record: dict[str, Any]) -> None:
        if "process" in record:
            self.processes[record["process"]] = ProcessEntry(**record)
            self._dead.discard(record["process"])
        elif "hold" in record:
            self.holds[record["hold"]] = HoldEntry(**record)
        else:
            self.used_up = record["used_up"]

    def _append(self, record: dict[str, Any]) -> None:
        # The newline goes first, to close off a line that a kill cut short.
        self._file.write(b"\n" + json.dumps({"format": FORMAT, **record}).encode())
        self._apply(record)

    def write(self, entry: ProcessEntry | HoldEntry) -> None:
        self._append(dataclasses.asdict(entry))

    def mark_used_up(self, total_budget: float) -> None:
        if total_budget > self.used_up:
            self._append({"used_up": total_budget})

    def open_holds(self) -> list[HoldEntry]:
        return [hold for hold in self.holds.values() if not hold.settled]

    def committed(self, without: str) -> float:
        """Return the most that all holds, and all processes but one, can come to."""
        others = sum(entry.most for entry in self.processes.values() if entry.process != without)
        return others + sum(hold.dollars for hold in self.holds.values())

    def balance(self) -> Balance:
        entries = self.processes.values()
        leased = sum(entry.lease for entry in entries if entry.lease and self.is_alive(entry.process))
        collected = sum(hold.dollars for hold in self.holds.values() if hold.settled)
        return Balance(
            answered=sum(entry.answered for entry in entries) + collected,
            unconfirmed=sum(entry.unanswered + entry.lease for entry in entries) - leased,
            leased=leased,
            held=sum(hold.dollars for hold in self.open_holds()),
        )

    def enrol(self, process: str) -> Lock:
        """Return the lock, acquired, that shows a new process to be alive. Those of the dead are removed."""
        for path in (self.folder / LOCKS).glob("*.alive"):
            self.is_alive(path.stem)
        lock = self._sign_of_life(process)
        lock.acquire()
        return lock

    def is_alive(self, process: str) -> bool:
        """Return whether a process holds its lock, which the operating system frees when it dies."""
        if process not in self._dead:
            lock = self._sign_of_life(process)
            if is_locked(lock.path):
                return True
            remove(lock)
            self._dead.add(process)
        return False

    def _sign_of_life(self, process: str) -> Lock:
        name = Path(process).name  # Whatever a ledger says, no file outside its folder is touched.
        return Lock(self.folder / LOCKS / f"{name}.alive")


def remove(lock: Lock) -> None:
    lock.close()
    with suppress(OSError):
        lock.path.unlink()


def balance_of(folder: Path) -> Balance | None:
    """Return what the command in this folder has spent, or None if it has made no paid call."""
    if not (folder / LEDGER).exists():
        return None
    with Ledger(folder).locked() as ledger:
        return ledger.balance()


def used_up(folder: Path, total_budget: float | None) -> str | None:
    """Return a message if the command in this folder can pay for no more calls, and awaits no batch."""
    if total_budget is None or not (folder / LEDGER).exists():
        return None
    with Ledger(folder).locked() as ledger:
        if total_budget <= ledger.used_up and not ledger.open_holds():
            return f"The total_budget of ${total_budget:g} is spent. Raise it to go on."
    return None
