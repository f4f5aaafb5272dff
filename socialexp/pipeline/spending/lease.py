"""One process's draw on its command's ledger.

A locked write for each call would be too slow on a network file system. So a process leases somewhat more
than its calls in flight can cost, and spends from the lease without writing. If it is killed, its whole lease
counts as spent. A thread renews the lease, and gives back what lies idle while the job trains.
"""

import asyncio
import dataclasses
import itertools
import math
import threading
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path

from socialexp.errors import OverBudget, UserError
from socialexp.pipeline.spending.ledger import ROUNDING, HoldEntry, Ledger, ProcessEntry, in_dollars, remove

MARGIN_CALLS = 64
MARGIN_SHARE = 1 / 32
"""A lease's margin is the lesser of so many average calls, and this share of what the process has spent."""
FREE_SHARE = 1 / 8
"""The most that a margin takes of the budget's rest, so that the other processes get the last dollars too."""
TICK_SECONDS = 0.5

Answer = Future[Exception | None]
"""Holds None once a waiting call's dollars are reserved, or else why they cannot be."""


class Lease:
    """The dollars that this process may spend without asking. The ledger never shows less than it owes."""

    def __init__(self, folder: Path, total_budget: float | None, job: str) -> None:
        self._total = math.inf if total_budget is None else total_budget
        self._job, self._ledger = job, Ledger(folder)
        self._entry = ProcessEntry(uuid.uuid4().hex[:12])
        """What this process has spent so far. Its `lease` is unused."""
        self._calls, self._in_flight = 0, 0
        self._reserved = self._peak = self._ceiling = 0.0
        """The greatest cost of the calls in flight, its peak in this tick, and the ledger's `most` for us."""
        self._waiting: dict[Answer, float] = {}
        self._state, self._writing = threading.Lock(), threading.Lock()
        self._wake, self._closed = threading.Event(), False
        with self._ledger.locked() as ledger:
            self._alive = ledger.enrol(self._entry.process)
        self._keeper = threading.Thread(target=self._keep, name="ledger", daemon=True)
        self._keeper.start()

    @property
    def _used(self) -> float:
        return self._entry.most + self._reserved

    async def reserve(self, dollars: float, check_stop: Callable[[], None]) -> None:
        """Reserve a call's greatest cost, waiting while other calls hold the rest of the budget."""
        answer: Answer = Future()
        with self._state:
            if self._used + dollars <= self._ceiling + ROUNDING:
                self._take(dollars)
                return
            self._waiting[answer] = dollars
        self._wake.set()
        try:
            waited = [asyncio.wrap_future(answer)]
            while not (await asyncio.wait(waited, timeout=TICK_SECONDS))[0]:
                check_stop()
        except BaseException:
            with self._state:
                granted = self._waiting.pop(answer, None) is None and answer.result() is None
            if granted:
                self.settle(dollars)
            raise
        if refusal := answer.result():
            raise refusal

    def _take(self, dollars: float) -> None:
        self._in_flight += 1
        self._reserved += dollars
        self._peak = max(self._peak, self._reserved)

    def settle(self, reserved: float, answered: float = 0.0, unanswered: float = 0.0) -> None:
        """Replace a call's reservation by its cost."""
        with self._state:
            self._in_flight -= 1
            self._reserved = self._reserved - reserved if self._in_flight else 0.0
            self._spend(answered, unanswered)
            if self._waiting or self._used > self._ceiling + ROUNDING:
                self._wake.set()

    def _spend(self, answered: float, unanswered: float) -> None:
        entry = self._entry
        self._entry = ProcessEntry(entry.process, entry.answered + answered, entry.unanswered + unanswered)
        self._calls += bool(answered or unanswered)

    def charge(self, dollars: float) -> OverBudget | None:
        """Write down a cost that nothing was reserved for. If it used the budget up, return the refusal."""
        with self._state:
            self._spend(dollars, 0.0)
        self._renew()
        with self._writing, self._ledger.locked() as ledger:
            return self._refusal(ledger, 2 * ROUNDING, ledger.open_holds())

    def hold(self, name: str, costs: Sequence[float]) -> int:
        """Set aside the first of these costs, as many as the budget allows now, and return how many."""
        with self._writing, self._ledger.locked() as ledger:
            replaced = ledger.holds[name].dollars if name in ledger.holds else 0.0
            with self._state:
                ours = max(self._ceiling, self._used)
            free = self._total - ledger.committed(self._entry.process) - ours + replaced
            if count := how_many(costs, free):
                ledger.write(HoldEntry(name, sum(costs[:count]), False, self._entry.process, self._job))
                return count
            refusal = self._refusal(ledger, costs[0], ledger.open_holds())
        if refusal:
            raise refusal
        return 0

    def watch(self, name: str) -> None:
        """Become the process that means to settle a hold, so that others wait for what it will give back."""
        with self._writing, self._ledger.locked() as ledger:
            if (hold := ledger.holds.get(name)) and not hold.settled:
                ledger.write(dataclasses.replace(hold, watcher=self._entry.process, job=self._job))

    def close(self) -> None:
        """Write the final standing. If that fails, the last lease stays counted as spent."""
        self._closed = True
        self._wake.set()
        self._keeper.join()
        with self._state:
            self._peak = self._reserved
        with suppress(UserError):
            self._renew()
        remove(self._alive)

    def _keep(self) -> None:
        while True:
            woken = self._wake.wait(TICK_SECONDS)
            self._wake.clear()
            if self._closed:
                return
            with self._state:
                idle = self._ceiling - self._entry.most - self._peak > 2 * self._margin() + ROUNDING
                due = self._waiting or idle or self._used > self._ceiling + ROUNDING
            try:
                if due:
                    self._renew()
            except Exception as error:  # The calls that wait must hear of it, or they would wait for ever.
                with self._state:
                    self._answer(dict.fromkeys(self._waiting, error))
            with self._state:
                if not woken:
                    self._peak = self._reserved

    def _margin(self) -> float:
        if not self._peak:
            return 0.0
        return self._entry.most * min(MARGIN_SHARE, MARGIN_CALLS / max(self._calls, 1))

    def _renew(self) -> None:
        """Write this process's standing, with a lease for as many waiting calls as the budget allows."""
        answers: dict[Answer, Exception | None] = {}
        with self._writing:
            with self._ledger.locked() as ledger:
                limit = self._total - ledger.committed(self._entry.process)
                with self._state:
                    entry, ceiling, unpaid = self._entry, self._used, {}
                    for answer, dollars in self._waiting.items():
                        if ceiling + dollars <= limit + ROUNDING:
                            ceiling += dollars
                            answers[answer] = None
                        else:
                            unpaid[answer] = dollars
                    # A process that waits takes no margin: two of them could wait for each other's.
                    if not unpaid:
                        wanted = max(entry.most + self._peak - ceiling, 0.0) + self._margin()
                        ceiling += max(min(wanted, (limit - ceiling) * FREE_SHARE), 0.0)
                    self._ceiling = min(self._ceiling, ceiling)
                entry = dataclasses.replace(entry, lease=max(ceiling - entry.most, 0.0))
                if entry != ledger.processes.get(entry.process, ProcessEntry(entry.process)):
                    ledger.write(entry)
                if unpaid:
                    # Our own job collects its batches only after these calls, so we cannot wait for those.
                    holds = [hold for hold in ledger.open_holds() if hold.job != self._job]
                    if refusal := self._refusal(ledger, max(unpaid.values()), holds):
                        answers |= dict.fromkeys(unpaid, refusal)
            with self._state:
                self._ceiling = ceiling
                self._answer(answers)

    def _answer(self, answers: dict[Answer, Exception | None]) -> None:
        for answer, refusal in answers.items():
            if (dollars := self._waiting.get(answer)) is None:
                continue
            if refusal is None:
                if self._used + dollars > self._ceiling + ROUNDING:  # Newer calls took it meanwhile.
                    self._wake.set()
                    continue
                self._take(dollars)
            del self._waiting[answer]
            answer.set_result(refusal)

    def _refusal(self, ledger: Ledger, dollars: float, awaited: Sequence[HoldEntry]) -> OverBudget | None:
        """Return why the budget can never pay `dollars`, or None if it may when other work has ended."""
        balance = ledger.balance()
        left = self._total - balance.spent
        stuck = balance.held - sum(hold.dollars for hold in awaited if ledger.is_alive(hold.watcher))
        if dollars <= left - stuck + ROUNDING:
            return None
        if dollars > left + ROUNDING:
            ledger.mark_used_up(self._total)
        held = f", {in_dollars(stuck)} is held for batches" if stuck > ROUNDING else ""
        call = f", and the next call may cost {in_dollars(dollars)}" if left - stuck > ROUNDING else ""
        return OverBudget(
            f"The total_budget of ${self._total:g} can pay for no more: {in_dollars(balance.spent)} is "
            f"spent{held}{call}. Raise it to go on."
        )


def how_many(costs: Sequence[float], dollars: float) -> int:
    """Return how many of the first costs add up to no more than `dollars`."""
    return sum(total <= dollars + ROUNDING for total in itertools.accumulate(costs))
