"""The requests of one role that wait for a batch, and the polling that gets each of them a reply.

Nothing depends on how requests were once grouped. A poll stores the batches that have ended, and submits each
request that is neither in the reply cache nor in a pending batch. The same step therefore serves a first
submission, a restart, a second job that wants the same requests, and the rest of an expired batch.
"""

import math
import re
import time
from collections import Counter
from contextlib import suppress
from typing import NoReturn

from socialexp.errors import Stopped, UserError
from socialexp.models import cache
from socialexp.models.api.batch.client import Batch, Refused, Unanswered
from socialexp.models.api.batch.pending import PendingBatches, Results, Spool
from socialexp.models.api.batch.records import Record, Records
from socialexp.models.api.billing import greatest_cost
from socialexp.models.api.completion import CHARACTERS_PER_TOKEN
from socialexp.models.api.diagnosis import Diagnosis, Kind, who
from socialexp.models.api.endpoint import Endpoint
from socialexp.models.messages import Request
from socialexp.pipeline import runtime
from socialexp.pipeline.progress import say
from socialexp.pipeline.spending.account import account

MOST_REQUESTS = 50_000
MOST_BYTES = 200_000_000
"""OpenAI's limits on one input file."""
NOT_WORTH_A_DAY = 0.02
"""Requests that are left over go directly, if they are at most this share of all that were queued."""
FRUITLESS_TRIES = 3
"""How many batches in a row may leave the same requests without a single reply."""
FEW_REJECTIONS = 10
"""Up to this many rejected requests never stop a run, whatever their share of the batch."""
ABANDONED_SECONDS = 2 * 24 * 3600
"""For so long, a batch that failed or was cancelled is left for its own job, which must learn of that."""
LIMIT_USED = 0.8
"""The share of a stated limit on enqueued tokens that is filled, since our count is an estimate."""


class BatchQueue:
    """One rank's batched requests to one model."""

    def __init__(self, model: Endpoint) -> None:
        self._model = model
        self._records = Records(model)
        self._records.folder.mkdir(parents=True, exist_ok=True)
        self._spool, self._pending = Spool(self._records.folder), PendingBatches(model, self._records)
        self._queued = 0
        self._direct: set[str] = set()
        self._awaited: set[str] = set()
        """Our requests that have been in a batch since we last looked for their replies."""
        self._watched: set[str] = set()
        """The names of the batches that we have seen running."""
        self._fruitless: Counter[str] = Counter()
        self._out_since = math.inf

    def takes(self, key: str, request: Request) -> bool:
        """Queue the request, unless it has been left over for a direct call."""
        if key not in self._direct and key not in self._spool.lines:
            tokens = request.characters // CHARACTERS_PER_TOKEN
            dollars = greatest_cost(self._model, request, batched=True)
            self._spool.add(key, self._model.body(request), tokens, dollars)
            self._queued += 1
        return key not in self._direct

    async def close(self) -> None:
        self._spool.close()
        await self._pending.client.close()

    async def catch_up(self) -> None:
        """Test the API, and store the batches that have ended since a job last ran.

        One whose replies were stored just before a kill is awaited by no item, and still holds its budget.
        """
        if self._model.batch:
            await self._pending.client.try_out()
        with suppress(Unanswered, Refused):  # If it matters, a poll meets the same error.
            async with self._records.locked():
                for record in self._records.load():
                    await self._follow(record)

    async def poll(self) -> bool:
        if not self._spool.lines:
            return True
        try:
            async with self._records.locked():
                await self._send_the_rest([each for each in self._records.load() if await self._follow(each)])
            self._out_since = math.inf
        except Unanswered as outage:
            self._bear(str(outage))
        except Refused as refusal:
            if refusal.diagnosis.kind is not Kind.LIMITED:
                self._refused("a batch", refusal.diagnosis)
            self._bear(str(refusal))
        if self._spool.lines:
            runtime.current().check_stop()
        return not self._spool.lines

    async def _follow(self, record: Record) -> bool:
        """Store the batch if it has ended, whoever submitted it. Return whether it may still be running."""
        wanted = not self._spool.lines.keys().isdisjoint(record.keys)
        may_drop = wanted or time.time() - (record.asked_at or 0) > ABANDONED_SECONDS
        try:
            if not record.batch_id:
                stands = await self._pending.recover(record, may_drop)
                if not record.batch_id:
                    return stands
            batch = await self._pending.client.retrieve(record.batch_id)
            if not batch.ended:
                self._watch(record, wanted)
                return True
            if may_drop or batch.status in ("completed", "expired"):
                results = await self._pending.collect(record, batch)
                self._awaited.update(self._spool.lines.keys() & record.keys)
                if wanted:
                    self._react(record, batch, results)
        except Refused as refusal:
            if refusal.diagnosis.kind is not Kind.MISSING:
                raise
            if wanted:  # Otherwise it may belong to another account that shares the cache.
                raise UserError(
                    f"{who(self._model)} does not know the batch {record.batch_id} or its files ({refusal}). "
                    "Use the key that submitted it. If its results are gone, as they are after 30 days, "
                    f"delete {self._records.path(record)} to pay for it again."
                ) from None
        return False

    def _watch(self, record: Record, wanted: bool = True) -> None:
        if wanted and record.name not in self._watched:
            self._watched.add(record.name)
            account().watch(record.name)
            role, count = self._model.role, len(record.keys)
            say(f"  {role}: waiting for {record.batch_id}, of {count:,} requests. It can take 24 hours.")
            if not self._model.batch:
                say("  It is paid for already. Cancel it at the provider to have the rest asked directly.")

    def _react(self, record: Record, batch: Batch, results: Results) -> None:
        """Decide what becomes of the requests that an ended batch has left without a reply."""
        counts = f"{results.stored:,} replies to {len(record.keys):,} requests"
        say(f"  {self._model.role}: {batch.id} {batch.status}, with {counts}")
        if not self._model.batch:  # They go directly.
            return
        if batch.status == "failed":
            said = self._pending.client.hidden(str((batch.errors or {}).get("data")))
            if not self._learn_limit(said, record.enqueued):
                self._give_up(f"failed {batch.id} ({said[:300]})")
            return
        if batch.status == "cancelled" and record.name in self._watched:
            raise UserError(
                f"{batch.id} was cancelled. Its {counts} are kept; the same command sends the rest."
            )
        # A prompt that is too long or was blocked says nothing about the others.
        common = [diagnosis for diagnosis in results.rejected.values() if not diagnosis.blames_prompt]
        fatal = [diagnosis for diagnosis in common if diagnosis.kind is Kind.FATAL]
        if fatal or len(common) > max(FEW_REJECTIONS, len(record.keys) / 2):
            self._refused(f"{len(common):,} requests of {batch.id}", (fatal or common)[0])
        # These go directly. If one is rejected again, that costs nothing and names the cause.
        for key in results.rejected:
            cache.save(key, {"completion": None})
        if not (results.stored or results.rejected):
            self._fruitless[record.keys[0]] += 1
            if self._fruitless[record.keys[0]] == FRUITLESS_TRIES:
                self._give_up(f"answered nothing in {FRUITLESS_TRIES} batches, the last being {batch.id}")

    def _learn_limit(self, said: str, enqueued: int) -> bool:
        """Return whether the server found too many tokens enqueued. If so, enqueue fewer from now on."""
        if not re.search(r"token_limit_exceeded|enqueued.token", said, re.IGNORECASE):
            return False
        found = re.search(r"limit:? (\d[\d,]*)", said, re.IGNORECASE)
        stated = LIMIT_USED * int(found[1].replace(",", "")) if found else 0
        # If we kept within the stated limit, the account has other batches, which will end in time.
        self._records.lower_token_limit(stated if 0 < stated < enqueued else max(enqueued / 2, stated / 4))
        say(f"  {self._model.role}: at most {self._records.token_limit():,.0f} tokens are enqueued at a time")
        return True

    async def _send_the_rest(self, running: list[Record]) -> None:
        lines, sent = self._spool.lines, {key for record in running for key in record.keys}
        for key in self._awaited - sent:
            self._forget_if_stored(key)
        self._awaited = lines.keys() & sent
        if not self._model.batch or len(lines) - len(self._awaited) <= NOT_WORTH_A_DAY * self._queued:
            for key in lines.keys() - sent:
                self._direct.add(key)
                del lines[key]
        while keys := self._next_file(enqueued := sum(record.tokens for record in running)):
            try:
                record = await self._pending.submit(self._spool, keys, enqueued)
            except Refused as refusal:  # Some servers check the limit at once.
                if self._learn_limit(str(refusal), enqueued + sum(lines[key].tokens for key in keys)):
                    return
                raise
            if record is None:
                return
            running.append(record)
            self._awaited.update(record.keys)
            self._watch(record)

    def _next_file(self, enqueued: int) -> list[str]:
        """Return as many unsent requests as a file and the account take, or none if that is too few."""
        limit, size, tokens = self._records.token_limit(), 0, 0
        keys: list[str] = []
        for key in [key for key in self._spool.lines if key not in self._awaited]:
            if self._forget_if_stored(key):  # Another job's batch may have come and gone.
                continue
            line = self._spool.lines[key]
            if enqueued + tokens + line.tokens > limit and (keys or enqueued):
                return keys if enqueued <= limit / 2 else []
            if keys and (len(keys) == MOST_REQUESTS or size + line.bytes > MOST_BYTES):
                break
            keys.append(key)
            size, tokens = size + line.bytes, tokens + line.tokens
        return keys

    def _forget_if_stored(self, key: str) -> bool:
        if stored := cache.load(key) is not None:
            self._spool.lines.pop(key, None)
        return stored

    def _bear(self, said: str) -> None:
        """Leave an outage to the next poll, unless it has outlasted the role's patience."""
        model, now = self._model, time.monotonic()
        if self._out_since == math.inf:
            self._out_since = now
            say(f"  Waiting for the Batch API of {who(model)}: {said}")
        if (lasted := now - self._out_since) >= model.patience:
            advice = f"Its batches go on. To wait longer, raise {model.role}.patience."
            raise Stopped(f"{who(model)} has been out for {lasted:.0f} seconds ({said}). {advice}")

    def _refused(self, what: str, diagnosis: Diagnosis) -> NoReturn:
        if diagnosis.kind is Kind.FATAL or diagnosis.certain:
            raise diagnosis.error() from None
        self._give_up(f"refused {what} ({diagnosis.said})")

    def _give_up(self, what: str) -> NoReturn:
        raise UserError(
            f"{who(self._model)} {what}. The same command tries again, and {self._model.role}.batch=false "
            "asks directly, at the full price. Either keeps the replies so far."
        ) from None
