"""The batches that have been submitted and not yet stored, as every job that shares a cache sees them.

The job that fetches a batch's replies may not be the one that asked, so it cannot tell which are readable.
Each goes into the reply cache as it came, under a `batch_key`, and is read when its item runs again.
"""

import asyncio
import dataclasses
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from socialexp.errors import UserError
from socialexp.io.files import load_json, write_json
from socialexp.io.hashing import digest
from socialexp.io.locks import Lock
from socialexp.models.api.completion import read_completion
from socialexp.models.api.endpoint import Endpoint
from socialexp.models.messages import Reply, Request
from socialexp.pipeline import runtime

LOCK_POLL_SECONDS = 0.05
LIMIT_SECONDS = 24 * 3600
"""How long a learned limit on enqueued tokens stands. The account's may have been raised since."""


def batch_key(model: Endpoint, request: Request) -> str:
    """Return the key of `{"completion": text}`. The text is None if a batch rejected the request."""
    return digest([model.identity(), "batch", request.keyed()])


def batched_reply(completion: str, request: Request) -> Reply:
    return dataclasses.replace(read_completion(completion, request), batched=True)


@dataclass
class Record:
    """One batch. It is written before each step of the submission that a kill could hide."""

    name: str
    """Our own name for it, which is also that of its hold on the budget."""
    ledger: str | None
    """The folder of the command whose budget pays for it."""
    keys: list[str]
    """The `custom_id` of each request, which is its reply's key in the reply cache."""
    tokens: int
    enqueued: int
    """The estimated prompt tokens of all pending batches, with this one's, when it was submitted."""
    file_id: str | None = None
    asked_at: float | None = None
    """When the server was asked to create it. If this is None, the batch surely does not exist."""
    batch_id: str | None = None


class Records:
    """The pending batches of one model on one server: a file for each, and a lock for all.

    Whoever holds the lock may carry on any of them, since the job that began it may be gone.
    """

    def __init__(self, model: Endpoint) -> None:
        self.folder = runtime.current().cache_dir / "batches" / digest([model.server, model.name])[:16]

    @asynccontextmanager
    async def locked(self) -> AsyncIterator[None]:
        """Hold the lock, which the operating system frees if the job dies."""
        lock = Lock(self.folder / "lock")
        while not lock.acquire(seconds=0):
            await asyncio.sleep(LOCK_POLL_SECONDS)
        try:
            yield
        finally:
            lock.close()

    def path(self, record: Record) -> Path:
        return self.folder / f"batch-{record.name}.json"

    def load(self) -> list[Record]:
        records = []
        for path in sorted(self.folder.glob("batch-*.json")):
            try:
                records.append(Record(**load_json(path)))
            except UserError:
                if path.exists():  # Without the lock, another job may have just collected it.
                    raise
        return records

    def save(self, record: Record) -> None:
        write_json(self.path(record), dataclasses.asdict(record))

    def delete(self, record: Record) -> None:
        self.path(record).unlink()

    def token_limit(self) -> float:
        """Return how many prompt tokens may be enqueued, as far as the server has shown."""
        path = self.folder / "limit.json"
        learned = load_json(path) if path.exists() else None
        return learned["tokens"] if learned and time.time() < learned["until"] else float("inf")

    def lower_token_limit(self, tokens: float) -> None:
        if tokens < self.token_limit():
            write_json(self.folder / "limit.json", {"tokens": tokens, "until": time.time() + LIMIT_SECONDS})
