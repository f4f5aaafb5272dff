"""Setting aside the items whose requests are answered later, as those of a batch are.

An item that waited in memory would hold its dialogues for a day, and a stage has hundreds of thousands. So a
model queues the request and raises `Deferred`, which ends the item. `work.each` runs it again once the queues
are answered, and all that the item had asked by then comes from the reply cache.
"""

from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any, Protocol, TypeVar

from socialexp.errors import Failure


class Deferred(BaseException):
    """A request has been queued, and its item will run again.

    Like a cancellation it is no `Exception`, so that a judge's own error handling cannot make it a score.
    """


class Queue(Protocol):
    """Requests that are answered together."""

    async def poll(self) -> bool:
        """Send and fetch whatever is due, and return whether no request is left to wait for."""

    async def close(self) -> None: ...


T = TypeVar("T")
Q = TypeVar("Q", bound=Queue)


class Backlog:
    """What one rank keeps between the rounds of `work.each`."""

    def __init__(self) -> None:
        self.accepting = True
        """Whether requests may still be queued. Otherwise they are sent at once."""
        self.failures: dict[str, Failure] = {}
        """The requests that failed, by key. The cache holds no failure, and a replay must not pay again."""
        self._queues: dict[Hashable, Any] = {}

    def queue(self, key: Hashable, create: Callable[[], Q]) -> Q:
        """Return the key's queue, which is created on first use."""
        if key not in self._queues:
            self._queues[key] = create()
        return self._queues[key]

    async def poll(self) -> bool:
        """Poll every queue, and return whether all are answered."""
        answered = [await queue.poll() for queue in list(self._queues.values())]
        return all(answered)

    async def close(self) -> None:
        self.accepting = False
        while self._queues:
            await self._queues.popitem()[1].close()


_allowed = ContextVar("deferral allowed", default=False)
_backlog: ContextVar[Backlog | None] = ContextVar("backlog", default=None)


@contextmanager
def _setting(variable: ContextVar[T], value: T) -> Iterator[T]:
    token = variable.set(value)
    try:
        yield value
    finally:
        variable.reset(token)


def allowed(may_defer: bool = True) -> AbstractContextManager[bool]:
    """Let `work.each` set items aside within the block. Every rank must enter it alike."""
    return _setting(_allowed, may_defer)


def is_allowed() -> bool:
    return _allowed.get()


def at_once() -> AbstractContextManager[Backlog | None]:
    """Have the requests within the block sent at once, even if the running item could wait."""
    return _setting(_backlog, None)


def new_backlog() -> AbstractContextManager[Backlog | None]:
    """Give the backlog of the work that starts within the block, or None if that work cannot wait."""
    return _setting(_backlog, Backlog() if _allowed.get() else None)


def backlog() -> Backlog | None:
    """Return the backlog of the running item, or None if the item cannot be set aside."""
    return _backlog.get()
