"""Doing a part of every loop of a stage, and working out from it what the whole would cost.

A trial keeps one account: what has been spent, plus what the real run would have spent besides. A loop that
is cut short enters the cost of its rest there. So all that lies outside the loops counts once, as measured,
and no stage needs a rule of its own.
"""

import itertools
import math
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from socialexp.pipeline import runtime

T = TypeVar("T")
R = TypeVar("R")

CLOCKS = ("seconds", "cpu_seconds")
TALLIES = ("dollars", "calls", "prompt_tokens", "completion_tokens")
BUSY = "busy"
"""The seconds that a server, an engine or a rate limit needs for some work, if it is never idle."""
WAVES = "waves"
"""How many calls came one after another, if those that were under way together count as one."""

LEAST_ITEMS = (1, 2, 8)
"""The sizes of the rounds that a loop over items always gets. The first only warms up. [ours]"""
GROWTH = 8
STEPS = (3, 20)
"""The fewest steps that a training loop gets, and the most that it needs. [ours]"""
BRIEF = 0.03
"""A loop that has had its share goes on within this part of its time limit. [ours]

The share of a short loop fills no batch, and so makes each item seem dearer than it is.
"""
_GOLDEN = (math.sqrt(5) - 1) / 2


class Cost(dict[tuple[str, Hashable], float]):
    """Amounts by their unit and by whose they are, as in ("dollars", "judge"). A clock is nobody's."""

    def __missing__(self, key: tuple[str, Hashable]) -> float:
        return 0.0

    def __add__(self, other: "Cost") -> "Cost":
        return Cost({key: self[key] + other[key] for key in {*self, *other}})

    def __sub__(self, other: "Cost") -> "Cost":
        return self + other * -1

    def __mul__(self, factor: float) -> "Cost":
        return Cost({key: amount * factor for key, amount in self.items()})

    def of(self, unit: str) -> dict[Any, float]:
        return {whose: amount for (its, whose), amount in self.items() if its == unit}

    def total(self, unit: str) -> float:
        return sum(self.of(unit).values())

    def at_capacity(self) -> "Cost":
        """Return the cost with at least the seconds that its busiest server needs."""
        return Cost({**self, ("seconds", None): max([self.total("seconds"), *self.of(BUSY).values()])})


class Round(NamedTuple):
    """Items that ran at once, and what they cost."""

    items: int
    cost: Cost


def extrapolated(rounds: Sequence[Round], count: int, at_once: int) -> Cost:
    """Return the cost of `count` items like those of these rounds, of which `at_once` run at a time.

    A round takes a latency for each wave of calls, however many it holds, and a time for each call. The two
    largest rounds tell these apart. They cannot show a capacity that they did not fill, so the busiest
    server sets a floor.
    """
    spent = sum((one.cost for one in rounds), Cost())
    whole = spent * (count / sum(one.items for one in rounds))
    small, large = rounds[-2:][0], rounds[-1]
    # One item may make ten times the calls of another. Where none is made, an item counts as one.
    c1, c2, calls = (
        (one.cost.total("calls") or 0.1) if spent.total("calls") else one.items
        for one in (small, large, Round(count, whole))
    )
    w1, w2 = (max(one.cost.total(WAVES), 1) for one in (small, large))
    # The longest item decides the waves, unless more items wait for a place.
    waves = w1 if count <= small.items else w2 + w1 * max(0, count / at_once - 1)
    for clock in CLOCKS if c2 / w2 > 1.5 * c1 / w1 else ():
        t1, t2 = small.cost.total(clock), large.cost.total(clock)
        per_call = max(0.0, (t2 / w2 - t1 / w1) / (c2 / w2 - c1 / w1))
        if (latency := (t2 - per_call * c2) / w2) > 0:
            whole[clock, None] = latency * waves + per_call * calls
    for server, busy in large.cost.of(BUSY).items():  # A fuller batch takes longer.
        whole[BUSY, server] = busy / c2 * calls
    return whole.at_capacity()


def spread(count: int, offset: float) -> Iterator[int]:
    """Yield all indices below `count`, so that any number of the first cover the range evenly.

    Two lists in the same order, such as questions and several samples of each, begin with matching items.
    """
    places = (int((offset + turn * _GOLDEN) % 1 * count) for turn in range(count))
    seen: set[int] = set()
    for index in itertools.chain(places, range(count)):
        if index not in seen:
            seen.add(index)
            yield index


@dataclass(frozen=True)
class Limits:
    """How much of each loop a trial runs."""

    share: float
    seconds: float
    """How long a loop may take after it has warmed up."""
    dollars: float
    """What one rank may spend on the stage. Only a loop's first two rounds or steps may pass it."""
    offset: float
    """From 0 to 1. It decides which items run, and what a policy in training samples."""


class Traffic:
    """Watches the calls under way, to find how busy each server is and in how many waves the calls came."""

    def __init__(self) -> None:
        self.cost = Cost()
        self._under_way: Counter[tuple[Hashable, float]] = Counter()
        self._call_seconds, self._time = 0.0, time.monotonic()

    @contextmanager
    def calling(self, server: Hashable, slots: float, calls: int = 1) -> Iterator[None]:
        """Count the block as so many calls to a server that can work on `slots` at once."""
        self._add(server, slots, calls)
        started, call_seconds = self._time, self._call_seconds
        try:
            yield
        finally:
            self._add(server, slots, -calls)
            if self._call_seconds > call_seconds:  # A call among n others is 1/n of a wave.
                self.cost[WAVES, None] += calls * (self._time - started) / (self._call_seconds - call_seconds)

    def keep_busy(self, server: Hashable, seconds: float) -> None:
        self.cost[BUSY, server] += seconds

    def _add(self, server: Hashable, slots: float, calls: int) -> None:
        passed = (now := time.monotonic()) - self._time
        for (its, room), count in self._under_way.items():
            self.keep_busy(its, passed * min(count / room, 1))
        self._call_seconds += passed * self._under_way.total()
        self._under_way[server, slots] += calls
        self._time = now


class Trial:
    """The trial of one stage on one rank. The running job holds it as `trial`."""

    def __init__(
        self,
        limits: Limits,
        folder: Path,
        watch: Callable[[Any, Any, bool], Any],
        batched: Iterable[str] = (),
    ) -> None:
        self.limits, self.folder, self.watch = limits, folder, watch
        self.batched = set(batched)
        """The roles whose requests the real run sends in batches. A trial sends them directly."""
        self.batch_waits = 0
        self.loops: list[tuple[str, int, int]] = []
        """What each loop counts, how many of them ran, and how many the real run has."""
        self.traffic = Traffic()
        self._besides = Cost()
        self._occasions: defaultdict[tuple[str, int], list[Cost]] = defaultdict(list)
        self._start = Cost()
        self._start = self.spent()

    def spent(self) -> Cost:
        """Return what the trial of this stage has really cost so far."""
        now = Cost({("seconds", None): time.monotonic(), ("cpu_seconds", None): time.process_time()})
        for role, tally in runtime.current().usage.items():
            now.update({(unit, role): getattr(tally, unit) for unit in TALLIES})
        return now + self.traffic.cost - self._start

    def forecast(self) -> Cost:
        """Return what the real stage would have cost up to this point."""
        repeated = (costs[-1] * (times - len(costs)) for (_, times), costs in self._occasions.items())
        return sum(repeated, self._account())

    def _account(self) -> Cost:
        return self.spent() + self._besides

    def _routine(self) -> Cost:
        return self._account() - sum(itertools.chain(*self._occasions.values()), Cost())

    async def some(
        self, items: Sequence[T], run: Callable[[Sequence[T]], Awaitable[Sequence[R]]], at_once: int
    ) -> dict[int, R]:
        """Run some of this rank's share of the items, in growing rounds, and return the results by index."""
        ranks, started = runtime.current().ranks, self.spent()
        count = len(ranks.share(range(len(items))))
        waiting = itertools.islice(self._distinct(items), ranks.rank, None, ranks.size)
        rounds: list[Round] = []
        results: dict[int, R] = {}
        while size := self._next_size(rounds, count, at_once):
            with self.aside():
                indices = list(itertools.islice(waiting, size))
            if not indices:
                break
            before = self._account()
            results.update(zip(indices, await run([items[index] for index in indices]), strict=True))
            rounds.append(Round(len(indices), self._account() - before))
        if measured := rounds[1:] or rounds:
            self._besides += extrapolated(measured, count, at_once)
            self._besides -= sum((one.cost for one in rounds), Cost())
            warming = rounds[0].cost - extrapolated(measured, 1, at_once)
            self._besides += Cost({(clock, None): max(0.0, warming.total(clock)) for clock in CLOCKS})
        asked = (self.spent() - started).of("calls")
        self.batch_waits += any(asked.get(role) for role in self.batched)
        self.loops.append(("items", len(results), count))
        return results

    def _distinct(self, items: Sequence[Any]) -> Iterator[int]:
        """Skip the copies with which an earlier stage was filled up, as the cache would answer for them."""
        seen: set[int] = set()
        for index in spread(len(items), self.limits.offset):
            if (mark := hash(repr(items[index]))) not in seen:
                seen.add(mark)
                yield index

    def _next_size(self, rounds: Sequence[Round], count: int, at_once: int) -> int:
        """Return how many items the next round has. One that is not twice the last would show nothing new."""
        limits, done = self.limits, sum(one.items for one in rounds)
        if len(rounds) < 2:
            return min(LEAST_ITEMS[len(rounds)], count - done)
        used, last = sum(one.cost.total("seconds") for one in rounds[1:]), rounds[-1].items
        least = LEAST_ITEMS[len(rounds)] if len(rounds) < len(LEAST_ITEMS) else 0
        for size in range(min(GROWTH * last, max(at_once, least), count - done), 0, -1):
            cost = extrapolated(rounds[1:], size, at_once)
            seconds = used + cost.total("seconds")
            if size < min(2 * last, count - done):
                break
            within_share = done + size <= limits.share * count or seconds <= BRIEF * limits.seconds
            wanted = size <= least or (within_share and seconds <= limits.seconds)
            if wanted and self.spent().total("dollars") + cost.total("dollars") <= limits.dollars:
                return size if size >= 2 * last or least else 0
        return 0

    def steps(self, total: int) -> Iterator[int]:
        """Yield the first few steps of `total`. Every rank must call this, and gets the same."""
        limits, (fewest, most) = self.limits, STEPS
        planned = max(fewest, min(math.ceil(limits.share * total), most))
        costs: list[Cost] = []
        for step in range(total):
            before = self._routine()
            yield step
            costs.append(self._routine() - before)
            seconds = sum(cost.total("seconds") for cost in [*costs[1:], costs[-1]])
            wanted = len(costs) < fewest or seconds <= limits.seconds * (1 if len(costs) < planned else BRIEF)
            affordable = self.spent().total("dollars") + costs[-1].total("dollars") <= limits.dollars
            if len(costs) > 1 and not all(runtime.current().ranks.gather(wanted and affordable)):
                break
        if warm := costs[max(1, len(costs) // 4) :] or costs:
            self._besides += (sum(warm, Cost()) * ((total - len(costs)) / len(warm))).at_capacity()
        self.loops.append(("steps", len(costs), total))

    @contextmanager
    def occasion(self, name: str, times: int) -> Iterator[None]:
        before = self._account()
        yield
        self._occasions[name, times].append(self._account() - before)

    @contextmanager
    def aside(self) -> Iterator[None]:
        """Leave out of the forecast the time of a block that awaits nothing, and that only a trial has."""
        seconds, cpu_seconds = time.monotonic(), time.thread_time()
        yield
        self._besides["seconds", None] -= time.monotonic() - seconds
        self._besides["cpu_seconds", None] -= time.thread_time() - cpu_seconds


def steps(start: int, total: int) -> Iterable[int]:
    """Return the steps that a training loop takes: from `start` to `total`, or in a trial some of them."""
    return trial.steps(total) if (trial := runtime.current().trial) else range(start, total)


def occasion(name: str, times: int) -> AbstractContextManager[None]:
    """Mark work between steps that the real run does so many times, however often a trial comes to it."""
    return trial.occasion(name, times) if (trial := runtime.current().trial) else nullcontext()


def is_due(step: int, due: range) -> bool:
    """Return whether an `occasion` at these steps comes now. A trial has it once, to measure it."""
    return bool(due) and step == 1 if runtime.current().trial else step in due


def watched(model: Any, sampler: T, live: bool = False) -> T:
    """Return a local model's sampler, which a trial wraps. It is `live` if its weights are being trained."""
    return trial.watch(model, sampler, live) if (trial := runtime.current().trial) else sampler


def looked_up(results: Mapping[T, R], keys: Iterable[T]) -> list[R]:
    """Return each key's result. In a trial, a key whose item did not run gets another's."""
    if runtime.current().trial:
        others = itertools.cycle(results.values())
        return [results[key] if key in results else next(others) for key in keys]
    return [results[key] for key in keys]
