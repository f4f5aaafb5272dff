"""A group's samples as they finish, so that a short one is scored while a long one is still being drawn."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Generator, Sequence
from contextlib import asynccontextmanager
from typing import Any

from socialexp.models.messages import Reply, Request
from socialexp.pipeline.work import under_way
from socialexp.training.rl.objective import Sampler, streamed

Arriving = Sequence[Awaitable[Reply]]
"""A group's replies. Each can be awaited on its own, any number of times."""


class _Shared:
    """A reply that several rewards wait for. Cancelling one of them must not cancel it for the others."""

    def __init__(self, reply: asyncio.Future[Reply]) -> None:
        self._reply = reply

    def __await__(self) -> Generator[Any, None, Reply]:
        return asyncio.shield(self._reply).__await__()


@asynccontextmanager
async def arrivals(sampler: Sampler, request: Request, count: int) -> AsyncIterator[Arriving]:
    """Start to sample a group, and yield its replies. If sampling fails, each of them raises the error.

    Those of a sampler without `stream` all arrive at once.
    """
    replies: list[asyncio.Future[Reply]] = [asyncio.Future() for _ in range(count)]

    def deliver(index: int, reply: Reply) -> None:
        if not replies[index].done():
            replies[index].set_result(reply)

    async def sample() -> None:
        try:
            drawn = await streamed(sampler, request, count, deliver)
            for index, reply in zip(range(count), drawn, strict=True):
                deliver(index, reply)
        except Exception as error:
            for waiting in (reply for reply in replies if not reply.done()):
                waiting.set_exception(error)

    async with under_way(replies), under_way([sample()]) as [sampling]:
        yield [_Shared(reply) for reply in replies]
        await sampling


async def all_of(arriving: Arriving) -> list[Reply]:
    return [await reply for reply in arriving]


def arrived(reply: Reply) -> Awaitable[Reply]:
    """Return a finished reply in the form of one that is still to arrive."""
    future: asyncio.Future[Reply] = asyncio.Future()
    future.set_result(reply)
    return future
