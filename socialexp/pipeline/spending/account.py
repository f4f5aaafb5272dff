"""The running job's money: its own `budget`, and its share in the command's `total_budget`."""

import asyncio
import math
from collections.abc import Sequence
from pathlib import Path

from socialexp.errors import OverBudget
from socialexp.pipeline import runtime
from socialexp.pipeline.spending.lease import Lease, how_many
from socialexp.pipeline.spending.ledger import ROUNDING, HoldEntry, Ledger, in_dollars

POLL_SECONDS = 0.01


class Account:
    """What this rank has spent and reserved since it started. `account()` returns the running job's."""

    def __init__(self, job: runtime.Runtime) -> None:
        self._job = job
        self._spent = self._reserved = self._dearest = 0.0
        self._held: dict[str, float] = {}
        self.folder = job.command_dir or (job.cache_dir if job.total_budget is not None else None)
        """Where the ledger lies. A program that names no folder and sets no `total_budget` keeps none."""
        self._lease = Lease(self.folder, job.total_budget, str(job.run_dir or "")) if self.folder else None
        self._ledger = Ledger(self.folder) if self.folder else None

    def _left(self, needed: float, held: float = 0.0) -> float:
        """Return what `budget` leaves this rank beside `held`. Raises `OverBudget` if that is too little."""
        job = self._job
        if job.budget is None:
            return math.inf
        spent = max(self._spent, job.usage.dollars)
        if needed > (left := job.budget / job.ranks.size - spent - held) + ROUNDING:
            whose = f" by one of {job.ranks.size} ranks" if job.ranks.size > 1 else ""
            call = f", and the next call may cost {in_dollars(needed)}" if left > ROUNDING else ""
            raise OverBudget(
                f"The budget of ${job.budget:g} can pay for no more: {in_dollars(spent + held)} is spent"
                f"{whose}{call}."
            )
        return left

    def _still_held(self) -> float:
        """Return what this rank's holds take of `budget`. Another process may have collected their work."""
        if self._held and self._job.budget is not None and self._ledger:
            with self._ledger.locked() as ledger:
                for name in list(self._held):
                    if (entry := ledger.holds.get(name)) and entry.settled:
                        self._release(name, entry.dollars)
        return sum(self._held.values())

    def _has_room(self, dollars: float) -> bool:
        job, held = self._job, self._still_held()
        if job.budget is not None and dollars > job.budget / job.ranks.size + ROUNDING:
            # No rerun could ever reserve this much, so it goes alone while the dearest call so far fits.
            self._left(max(self._dearest, 2 * ROUNDING), held)
            return self._reserved <= ROUNDING
        return self._reserved + dollars <= self._left(dollars, held) + ROUNDING

    async def reserve(self, dollars: float) -> None:
        """Reserve a call's greatest cost, waiting while other calls hold the rest of a budget.

        Raises `OverBudget` if a budget could not pay for it even if they cost nothing.
        """
        while not self._has_room(dollars):
            self._job.check_stop()
            await asyncio.sleep(POLL_SECONDS)
        self._reserved += dollars
        try:
            if self._lease:
                await self._lease.reserve(dollars, self._job.check_stop)
        except BaseException:
            self._reserved -= dollars
            raise

    def settle(self, reserved: float, answered: float = 0.0, unanswered: float = 0.0) -> None:
        """Replace a call's reservation by its cost, which is known if it was `answered`."""
        self._reserved -= reserved
        self._spent += answered + unanswered
        self._dearest = max(self._dearest, answered + unanswered)
        if self._lease:
            self._lease.settle(reserved, answered, unanswered)

    def charge(self, dollars: float) -> None:
        """Count a cost that nothing was reserved for. If it uses the budget up, no further call starts."""
        self._spent += dollars
        if self._lease and (refusal := self._lease.charge(dollars)):
            self._job.overdrawn = str(refusal)

    def hold(self, name: str, costs: Sequence[float]) -> int:
        """Set aside the greatest `costs` of as many of a batch's first requests as fit, and return how many.

        A hold outlives its process, so first store its new `name` and our `folder` with the batch. It never
        waits: it returns 0 while other work holds the rest of a budget, and raises `OverBudget` if a budget
        can never pay for the first request.
        """
        self._held.pop(name, None)
        held = self._still_held()
        count = how_many(costs, self._left(costs[0]) - self._reserved - held)
        if count and self._lease:
            count = self._lease.hold(name, costs[:count])
        self._held[name] = sum(costs[:count])
        return count

    def watch(self, name: str) -> None:
        """Say that this process will settle a hold that another took, so that it is worth waiting for."""
        if self._lease:
            self._lease.watch(name)

    def settle_hold(self, name: str, dollars: float, folder: str | None) -> None:
        """Replace a hold in `folder` by what its batch cost. Only the first call counts, in any process."""
        self._release(name, dollars)
        # The command's folder may have been moved since, with its ledger.
        for ledger in (Ledger(Path(place)) for place in (self.folder, folder) if place):
            if ledger.path.exists():
                with ledger.locked():
                    if hold := ledger.holds.get(name):
                        if not hold.settled:
                            ledger.write(HoldEntry(name, dollars, settled=True))
                        return

    def _release(self, name: str, dollars: float) -> None:
        if self._held.pop(name, None) is not None:
            self._spent += dollars

    def close(self) -> None:
        if self._lease:
            self._lease.close()


def account() -> Account:
    job = runtime.current()
    return job.lasting("account", lambda: Account(job))
