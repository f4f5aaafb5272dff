"""Running many items at once, across ranks."""

import asyncio
import functools
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import TypeVar

from socialexp.errors import Stopped
from socialexp.pipeline import deferral, failures, runtime, trial
from socialexp.pipeline.deferral import Backlog, Deferred
from socialexp.pipeline.progress import progress, say

T = TypeVar("T")
R = TypeVar("R")

AT_ONCE = 256
MOST_WAITS = 4
"""How often items may wait for batches. Each wait can take a day."""
SHORTEST_PAUSE = 0.05
LONGEST_PAUSE = 300
"""The bounds on the seconds between two polls. Within them, a pause is a tenth of the time waited so far."""


async def together(work: Iterable[Awaitable[R]]) -> list[R]:
    """Await all the work like `asyncio.gather`, except that the first error cancels the rest.

    Work that is deferred cancels nothing, so that the requests of the rest go into the same batch.
    """
    async with under_way(work) as tasks:
        try:
            return await asyncio.gather(*tasks)
        except Deferred:
            for task in tasks:
                with suppress(Deferred):
                    await task
            raise


@asynccontextmanager
async def under_way(work: Iterable[Awaitable[R]]) -> AsyncIterator[Sequence[asyncio.Future[R]]]:
    """Start all the work, and yield its tasks. Those still unfinished when the block ends are cancelled."""
    tasks = [asyncio.ensure_future(item) for item in work]
    try:
        yield tasks
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def each(
    title: str, items: Sequence[T], work: Callable[[T], Awaitable[R]], at_once: int = AT_ONCE
) -> list[R]:
    """Do `work` on every item, each on one rank. Every rank gets all results, in order.

    An item runs once, unless its stage's judging can wait and it is deferred. Then it gives up its place, and
    runs again from its start when the requests of all items, on all ranks, have been answered.

    A trial runs only some items, and the others get their results, so that later stages have their real size.
    """
    ranks = runtime.current().ranks
    if trying := runtime.current().trial:
        tried = await _on_every_rank(trying.some(items, functools.partial(_all, work, at_once), at_once))
        found = {index: result for theirs in ranks.gather(tried) for index, result in theirs.items()}
        return trial.looked_up(found, range(len(items)))
    mine = ranks.share(range(len(items)))
    results: dict[int, R] = {}

    async def run_round() -> None:
        left = [index for index in mine if index not in results]
        waiting = iter(left)

        async def worker() -> None:
            for index in waiting:
                try:
                    with failures.if_finished():
                        results[index] = await work(items[index])
                except* Deferred:  # A task group wraps it.
                    pass
                advance()

        with progress(title, len(left)) as advance:
            await together(worker() for _ in range(min(at_once, len(left))))

    with deferral.new_backlog() as backlog:
        try:
            await _on_every_rank(run_round())
            waits = 0
            while backlog and any(ranks.gather(len(results) < len(mine))):
                await _wait_for(backlog)
                if (waits := waits + 1) == MOST_WAITS:
                    backlog.accepting = False
                    say(f"  {title}: after {waits} rounds of batches, any further requests go directly")
                await _on_every_rank(run_round())
        finally:
            if backlog:
                await backlog.close()

    for theirs in ranks.gather(results):
        results.update(theirs)
    return [results[index] for index in range(len(items))]


async def own_share(items: Sequence[T], work: Callable[[T], Awaitable[R]]) -> list[R]:
    """Do `work` on this rank's items, all at once and with no collective. A trial does only some."""
    mine = runtime.current().ranks.share(items)
    if trying := runtime.current().trial:
        return list((await trying.some(items, functools.partial(_all, work, len(mine)), len(mine))).values())
    return await together(map(work, mine))


async def _all(work: Callable[[T], Awaitable[R]], at_once: int, items: Sequence[T]) -> list[R]:
    places = asyncio.Semaphore(at_once)

    async def one(item: T) -> R:
        async with places:
            return await work(item)

    return await together(map(one, items))


async def _wait_for(backlog: Backlog) -> None:
    """Poll until all ranks' requests are answered. They meet after each poll, so no collective times out."""
    started = time.monotonic()

    async def poll() -> bool:
        if not (answered := await backlog.poll()):
            await asyncio.sleep(min(max((time.monotonic() - started) / 10, SHORTEST_PAUSE), LONGEST_PAUSE))
        return answered

    while not all(runtime.current().ranks.gather(await _on_every_rank(unless_stopped(poll())))):
        pass


async def unless_stopped(work: Awaitable[R], within: float = 0.25) -> R:
    """Await the work. If the job is told to stop, cancel it `within` so many seconds, and raise `Stopped`."""
    async with under_way([work]) as tasks:
        while not (reason := runtime.current().stop_reason):
            if (await asyncio.wait(tasks, timeout=within))[0]:
                return tasks[0].result()
        raise Stopped(reason)


async def _on_every_rank(work: Awaitable[R]) -> R:
    """Await this rank's work, and raise `Stopped` on every rank if the work of any was stopped."""
    try:
        result = await work
    except Stopped as stop:
        # Meeting the other ranks blocks this one's calls, whose reserved dollars they may be waiting for.
        await runtime.current().finish_calls()
        stop_together(stop)
        raise
    stop_together(None)
    return result


def stop_together(reason: Stopped | str | None) -> None:
    """Raise `Stopped` on every rank if any has a reason, so that none is left waiting for another."""
    if reasons := [given for given in runtime.current().ranks.gather(reason) if given]:
        raise reasons[0] if isinstance(reasons[0], Stopped) else Stopped(reasons[0])
