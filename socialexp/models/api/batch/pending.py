"""The life of one batch, in steps of which any may be the process's last.

    record, hold, upload, record, create, record ... download, store, settle, delete the record

So a batch that may exist always has a record, and a record goes only when the batch's replies are safe. Each
method needs the records' lock.
"""

import asyncio
import json
import math
import os
import tempfile
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, NamedTuple

from socialexp.errors import OverBudget
from socialexp.io.secrets import LONGER_THAN_A_WORD
from socialexp.models import cache
from socialexp.models.api.batch.client import ENDPOINT, Batch, BatchClient, Refused, Unanswered
from socialexp.models.api.batch.records import Record, Records, batched_reply
from socialexp.models.api.diagnosis import Diagnosis, Kind, diagnose
from socialexp.models.api.endpoint import Endpoint
from socialexp.models.messages import Request
from socialexp.pipeline.spending.account import account

SMALLEST_PART = 1 / 8
"""The least share of a file that is sent if the budget cannot hold it all. Each part may take a day."""
LEFT_FREE = 0.1
"""The share of the budget's rest that such a part leaves, since a restart must pay for its test calls."""
TIMEOUTS_TO_APPEAR = 2
"""A batch whose creation went unanswered is looked for during this many of the role's timeouts."""


class Line(NamedTuple):
    """Where a request lies in the spool, and what sending it takes."""

    offset: int
    bytes: int
    tokens: int
    """An estimate of its prompt tokens."""
    dollars: float
    """The most that it can cost."""


class Spool:
    """The requests that wait for a batch, kept on disk as the lines of its input file.

    The file has no name, and ends with the process. A restart fills another as it replays its items.
    """

    def __init__(self, folder: Path) -> None:
        self.lines: dict[str, Line] = {}
        """The requests that have no reply yet, by key."""
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115

    def add(self, key: str, body: dict[str, Any], tokens: int, dollars: float) -> None:
        line = json.dumps({"custom_id": key, "method": "POST", "url": ENDPOINT, "body": body}) + "\n"
        offset = self._file.seek(0, os.SEEK_END)
        self.lines[key] = Line(offset, self._file.write(line.encode()), tokens, dollars)

    def copy(self, keys: list[str], into: IO[bytes]) -> None:
        """Write the input file of a batch of these requests, and rewind it."""
        for key in keys:
            self._file.seek(self.lines[key].offset)
            into.write(self._file.read(self.lines[key].bytes))
        into.seek(0)

    def close(self) -> None:
        self._file.close()


@dataclass
class Results:
    """What a batch's output and error files held."""

    completed: int = 0
    """How many requests the server ran, and so billed."""
    stored: int = 0
    dollars: float = 0.0
    rejected: dict[str, Diagnosis] = field(default_factory=dict)
    """The requests that another batch would not help, by key."""


class PendingBatches:
    """The pending batches of one model, on its server and on record."""

    def __init__(self, model: Endpoint, records: Records) -> None:
        self._model, self._records, self.client = model, records, BatchClient(model)

    async def submit(self, spool: Spool, keys: list[str], enqueued: int) -> Record | None:
        """Submit these requests, or as many as the budget can hold.

        Return None if other work holds the budget for now. Raise `OverBudget` if waiting would not help.
        """
        ledger = str(folder) if (folder := account().folder) else None
        record = Record(uuid.uuid4().hex[:16], ledger, keys=[], tokens=0, enqueued=enqueued)
        self._records.save(record)
        try:
            record.keys = keys[: self._afford(record, [spool.lines[key].dollars for key in keys])]
        finally:
            if not record.keys:
                await self._close(record, dollars=0.0)
        if not record.keys:
            return None
        record.tokens = sum(spool.lines[key].tokens for key in record.keys)
        record.enqueued += record.tokens
        try:
            with tempfile.TemporaryFile(dir=self._records.folder) as file:
                spool.copy(record.keys, file)
                record.file_id = await self.client.upload(record.name, file)
            record.asked_at = time.time()
            self._records.save(record)
            record.batch_id = await self.client.create(record.name, record.file_id)
        except (Refused, Unanswered) as error:
            if isinstance(error, Refused) or record.asked_at is None:
                await self._close(record, dollars=0.0)
            raise
        self._records.save(record)
        return record

    def _afford(self, record: Record, costs: list[float]) -> int:
        """Hold the greatest costs of the first requests, and return of how many."""
        if (count := account().hold(record.name, costs)) in (0, len(costs)):
            return count
        if count >= SMALLEST_PART * len(costs):
            return account().hold(record.name, costs[: math.ceil((1 - LEFT_FREE) * count)])
        if record.enqueued:  # Those batches will cost less than they hold.
            return 0
        raise OverBudget(
            f"The budget can hold only {count:,} of the next {len(costs):,} requests to {self._model.role}. "
            "Raise it to go on."
        )

    async def recover(self, record: Record, may_drop: bool) -> bool:
        """Look for the batch of a record that lacks its id, and return whether the record still stands."""
        if record.asked_at is not None and record.file_id:
            overdue = time.time() - record.asked_at > TIMEOUTS_TO_APPEAR * self._model.timeout
            record.batch_id = await self.client.find(record.file_id)
            if record.batch_id:
                self._records.save(record)
            if record.batch_id or not (overdue and may_drop):
                return True
        await self._close(record, dollars=0.0)
        return False

    async def collect(self, record: Record, batch: Batch) -> Results:
        """Store an ended batch's replies, and charge what they cost in place of its hold."""
        results, keys = Results(), set(record.keys)
        for file_id in filter(None, (batch.output_file_id, batch.error_file_id)):
            with tempfile.TemporaryFile(dir=self._records.folder) as file:
                await self.client.download(file_id, file)
                file.seek(0)
                for line in file:
                    self._store(line.decode(errors="replace"), keys, results)
                    await asyncio.sleep(0)  # Let a stop signal through.
        if results.completed < (billed := (batch.request_counts or {}).get("completed", 0)):
            raise Unanswered(
                f"the files of {batch.id} hold {results.completed} of its {billed} replies; "
                f"to pay for the rest again, delete {self._records.path(record)}"
            )
        cache.current().sync()
        await self._close(record, results.dollars)
        return results

    def _store(self, line: str, keys: set[str], results: Results) -> None:
        """Store one line of a batch's results. Doing it twice does no harm."""
        try:
            result = json.loads(self.client.hidden(line, LONGER_THAN_A_WORD))
            key, response = str(result["custom_id"]), result["response"]
            status, body = int(response["status_code"]), json.dumps(response["body"])
        except (ValueError, LookupError, TypeError, RecursionError):  # It has no response, as after expiry.
            return
        if key not in keys:
            return
        if status == 200:
            results.completed += 1
            results.dollars += self._model.dollars(batched_reply(body, Request([], max_tokens=0)))
        if (diagnosis := diagnose(self._model, status, body)) is None:
            cache.save(key, {"completion": body})
            results.stored += 1
        elif diagnosis.kind not in (Kind.FAULT, Kind.LIMITED):
            results.rejected[key] = diagnosis

    async def _close(self, record: Record, dollars: float) -> None:
        account().settle_hold(record.name, dollars, record.ledger)
        self._records.delete(record)
        if record.file_id:
            with suppress(Refused, Unanswered):  # The server deletes it anyway, after 30 days.
                await self.client.delete(record.file_id)
