"""Sending no faster than a server allows, oldest request first.

Where the server states its limits in headers, requests wait until there is room for them. Otherwise, and when
other jobs use the same account, a refusal pauses all requests and halves how many may be under way, as in
TCP's congestion control. A refused request keeps its place, so short prompts cannot starve a long one.
"""

import asyncio
import math
import re
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime

POLL_SECONDS = 0.25
"""How often a waiting request looks for a reason to stop."""
HEADROOM = 0.2
"""The share of a limit that is left unused, so that another job's long prompt still finds room."""
HEADROOM_SECONDS = 10
"""The headroom is never more than comes back in this time, or a daily limit would lose hours."""
TRUSTED_SECONDS = 60
"""Headers that are older than this hold no request back."""

_UNITS: dict[str, float] = {"ms": 1e-3, "s": 1, "m": 60, "h": 3600, "": 1}
_kept: dict[object, set[asyncio.Semaphore]] = {}


def seconds_in(duration: str) -> float:
    """Return the length of a duration such as "6m0s", "12ms" or "1.5"."""
    return sum(float(n) * _UNITS[unit] for n, unit in re.findall(r"(\d+(?:\.\d+)?)(ms|s|m|h|)", duration))


def asked_pause(headers: Mapping[str, str], text: str) -> float | None:
    """Return the seconds for which a server asks to be left alone, in its headers or in its words."""
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d*)?", given := headers.get(name, "")):
            return float(given) / per_second
    with suppress(ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time())
    found = re.search(r"(?:try again|retry) (?:in|after) (\d[\d.hms]*)( minute)?", text, re.IGNORECASE)
    return seconds_in(found[1]) * (60 if found[2] else 1) if found else None


@dataclass(frozen=True)
class Permit:
    """When a request was let through, and how much had been asked of each limit by then, with it."""

    time: float
    asked: Mapping[str, float]


@dataclass(frozen=True)
class Allowance:
    """A limit on requests or tokens, as a token bucket in the state that one response's headers gave."""

    limit: float
    remaining: float
    per_second: float
    permit: Permit

    @classmethod
    def read(cls, unit: str, headers: Mapping[str, str], permit: Permit) -> "Allowance | None":
        """Read OpenAI's headers, in which "reset" is the time until the bucket is full again."""
        try:
            limit, remaining = (
                float(headers[f"x-ratelimit-{name}-{unit}"]) for name in ("limit", "remaining")
            )
            reset = seconds_in(headers[f"x-ratelimit-reset-{unit}"])
        except (KeyError, ValueError):
            return None
        usable = 0 <= remaining < limit < math.inf and reset > 0  # Azure sends -1 for "unknown".
        return cls(limit, remaining, (limit - remaining) / reset, permit) if usable else None

    def ready_at(self, cost: float, asked_since: float) -> float:
        """Return the time from which the bucket holds `cost`, after what has been asked since."""
        headroom = min(HEADROOM * self.limit, HEADROOM_SECONDS * self.per_second)
        lacking = min(cost + headroom, self.limit) + asked_since - self.remaining
        return self.permit.time + min(lacking / self.per_second, TRUSTED_SECONDS)


class Pacer:
    """The queue in front of one model on one server. Each `admit` must be followed by one `leave`."""

    def __init__(self, most: int) -> None:
        self._most, self._under_way = most, 0
        self._window = self._safe_window = float(most)
        """How many requests may be under way, and up to where that number grows quickly."""
        self._narrowed_at = self._paused_until = self._read_at = -math.inf
        self._widened = True
        self._asked = {"requests": 0.0, "tokens": 0.0}
        self._allowances: dict[str, Allowance] = {}
        self._waiting: dict[int, asyncio.Event] = {}

    async def admit(self, place: int, tokens: float, check: Callable[[], None]) -> Permit:
        """Wait until all earlier places have gone and there is room. `check` may end the wait by raising."""
        costs = {"requests": 1, "tokens": tokens}
        check()
        if self._waiting or self._delay(costs) > 0:
            await self._queue(place, costs, check)
        self._under_way += 1
        self._asked = {unit: self._asked[unit] + cost for unit, cost in costs.items()}
        return Permit(time.monotonic(), self._asked)

    def leave(self) -> None:
        self._under_way -= 1
        self._wake()

    def read(self, permit: Permit, headers: Mapping[str, str]) -> None:
        """Take note of the limits that a response states, unless a later request's response already has."""
        if permit.time >= self._read_at:
            self._read_at = permit.time
            found = {unit: Allowance.read(unit, headers, permit) for unit in self._asked}
            self._allowances = {unit: allowance for unit, allowance in found.items() if allowance}

    def refill_seconds(self, tokens: float) -> dict[str, float]:
        """Return how long each limit that the server has stated takes to earn one such request back."""
        costs = {"requests": 1, "tokens": tokens}
        return {unit: costs[unit] / allowance.per_second for unit, allowance in self._allowances.items()}

    def widen(self, permit: Permit) -> None:
        """Let more through after an answer. One that left before the last refusal shows nothing."""
        if permit.time > self._narrowed_at:
            step = 1 if self._window < self._safe_window else 1 / self._window
            self._window, self._widened = min(self._window + step, self._most), True

    def narrow(self, permit: Permit, pause: float = 0.0) -> None:
        """Let nothing through for `pause` seconds, and then half as much. One burst's refusals count once."""
        now = time.monotonic()
        self._paused_until = max(self._paused_until, now + pause)
        if permit.time > self._narrowed_at:
            self._window, self._narrowed_at = max(1.0, self._window / 2), now
            if self._widened:
                self._safe_window, self._widened = self._window, False

    async def _queue(self, place: int, costs: Mapping[str, float], check: Callable[[], None]) -> None:
        woken = self._waiting[place] = asyncio.Event()
        try:
            while (delay := self._delay(costs) if place == min(self._waiting) else math.inf) > 0:
                with suppress(TimeoutError):
                    async with asyncio.timeout(min(delay, POLL_SECONDS)):
                        await woken.wait()
                woken.clear()
                check()
        finally:
            del self._waiting[place]
            self._wake()

    def _delay(self, costs: Mapping[str, float]) -> float:
        if self._under_way >= int(self._window):
            return math.inf
        ready = [
            allowance.ready_at(costs[unit], self._asked[unit] - allowance.permit.asked[unit])
            for unit, allowance in self._allowances.items()
        ]
        return max([self._paused_until, *ready]) - time.monotonic()

    def _wake(self) -> None:
        if self._waiting:
            self._waiting[min(self._waiting)].set()


@contextmanager
def keeping_slots() -> Iterator[None]:
    """Have the running task keep its slot among a model's `concurrency` until its reply is in the cache.

    So a kill loses at most `concurrency` requests that were paid for. Without that, one that must be asked
    again would queue behind thousands of others, and replies would pile up in front of a slow disk.
    """
    kept = _kept[task := asyncio.current_task()] = set[asyncio.Semaphore]()
    try:
        yield
    finally:
        del _kept[task]
        for slots in kept:
            slots.release()


@asynccontextmanager
async def slot(slots: asyncio.Semaphore) -> AsyncIterator[None]:
    """Hold one of `slots` during the block, unless the running task has kept one."""
    if (kept := _kept.get(asyncio.current_task())) is None:
        async with slots:
            yield
        return
    if slots not in kept:
        await slots.acquire()
        kept.add(slots)
    yield
