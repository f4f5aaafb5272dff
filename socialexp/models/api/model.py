"""A model behind any OpenAI-compatible server. The openai package is imported on the first request."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from socialexp.errors import Failure, UserError
from socialexp.io.hashing import digest
from socialexp.io.secrets import without_credentials
from socialexp.models import cache
from socialexp.models.api.batch.records import Records, batch_key, batched_reply
from socialexp.models.api.diagnosis import greeting, plain_form
from socialexp.models.api.endpoint import Endpoint
from socialexp.models.api.pacing import keeping_slots
from socialexp.models.api.prices import Tariff, priced, tariff_of
from socialexp.models.api.retirement import Shutdown, retirement
from socialexp.models.chat import T
from socialexp.models.messages import QWEN3_THINKING, Reply, Request, Sampling
from socialexp.pipeline import deferral, runtime
from socialexp.pipeline.component import component, unkeyed
from socialexp.pipeline.deferral import Deferred
from socialexp.pipeline.usage import Calls, Price

if TYPE_CHECKING:
    from socialexp.models.api.batch.queue import BatchQueue
    from socialexp.models.api.connection import Connection

ALWAYS_REASONS = r"deepseek-r1|qwq|(?<!non-)thinking|exaone-deep|minimax-m|thinker"
"""The names of models whose chat template opens their reasoning, so that a reply starts inside it."""


@component
class ApiModel(Endpoint):
    """A chat model behind an API. Its fields are explained in conf/model/_api.yaml.

    It never holds the API key, so the key cannot end up in anything that is stored.
    """

    price: Price | None = unkeyed(None)
    shutdown: Shutdown = unkeyed("auto")

    @property
    def takes_batches(self) -> bool:
        """Whether it may wait for a batch. One that is out has been paid for, whatever `batch` now says."""
        return self.batch or (self.judges and bool(Records(self).load()))

    def contents(self) -> list[str | None]:
        return [self.server, self.rating_prompts()]

    def identity(self) -> Any:
        settings = [self.structured_output, self.reasoning_tokens, sorted(self.omit), self.extra_body]
        usual = {"dialect": "auto", "thinking": False, "system_messages": True}
        unusual = [f"{name}={getattr(self, name)}" for name in usual if getattr(self, name) != usual[name]]
        return ["api", self.server, self.name, *settings, *unusual]

    async def ask(self, request: Request, read: Callable[[Reply], T]) -> T:
        switched_on = self.thinking and request.thinking is not False
        if switched_on or self.reasoning_tokens or re.search(ALWAYS_REASONS, self.name, re.IGNORECASE):
            return await super().ask(request, lambda reply: read(reply.after_unseen_opening()))
        return await super().ask(request, read)

    def reasoning_sampling(self, thinking: bool | None) -> Sampling | None:
        # Only a name is known. Qwen3's Instruct and Coder models never think, and Thinking ones always do.
        if not re.search("qwen3(?!.*(instruct|coder))", self.name, re.IGNORECASE):
            return None
        return QWEN3_THINKING if self.thinks(thinking) or "thinking" in self.name.lower() else None

    def tariff(self) -> Tariff | None:
        return tariff_of(self.name, self.url, self.price, (self.extra_body or {}).get("service_tier"))

    def dollars(self, reply: Reply) -> float:
        return tariff.dollars(reply) if (tariff := self.tariff()) else 0.0

    def _charge(self, dollars: float) -> None:
        """Charge nothing, since each attempt was billed as it was made."""

    def calls(self, count: int, prompt_tokens: float, completion_tokens: float) -> list[Calls]:
        completion_tokens += self.reasoning_tokens
        calls = Calls(self.role, self.name, count, prompt_tokens, completion_tokens, None)
        tariff = self.tariff()
        return [priced(calls, tariff, self.batch and deferral.is_allowed()) if tariff else calls]

    def check(self) -> None:
        address = urlsplit(self.url)
        if address.scheme not in ("http", "https") or not address.hostname:
            raise UserError(f"{self.role}.base_url must look like http://localhost:8000/v1.")
        self.key()
        if self.batch and not self.judges:
            raise UserError(f"Only judging can wait for a batch. Set {self.role}.batch=false.")
        if (found := retirement(self.name, self.url, self.shutdown)) and found.has_happened:
            raise UserError(found.message([self.role]))
        self._check_price()

    def _check_price(self) -> None:
        job = runtime.current()
        # A trial's own budget asks for no price. The user's has been checked before it starts.
        if job.has_budget and self.tariff() is None and not job.trial:
            raise UserError(
                f"A budget needs the price of {self.name} at {without_credentials(self.url)}. Give its "
                f"dollars per million tokens, as in '{self.role}.price={{prompt:2.5,completion:10}}', "
                "or zeros for a server of your own."
            )

    async def try_out(self, like: Request | None = None) -> None:
        """Make one uncached test call in the form of `like`. Raises `UserError` if none can work."""
        self._check_price()
        request = greeting(like or plain_form(self.judges))
        with suppress(Failure):
            self.count(await self._connection().send(self, request))

    async def generate(self, request: Request) -> Reply:
        self._check_price()
        if self.judges and (reply := self._from_batch(request)):
            return reply
        return await self._connection().send(self, request)

    def _from_batch(self, request: Request) -> Reply | None:
        """Return a batch's reply, or None if the request must go directly. Raises `Deferred` to wait."""
        key = batch_key(self, request)
        if stored := cache.load(key):
            return None if stored["completion"] is None else batched_reply(stored["completion"], request)
        backlog = deferral.backlog()
        if backlog and backlog.accepting and (self.batch or key in self._keys_in_batches()):
            queue = backlog.queue(digest([self.role, self.identity()]), self._batch_queue)
            if queue.takes(key, request):
                raise Deferred
        return None

    def _keys_in_batches(self) -> set[str]:
        return runtime.current().shared(
            ("keys in batches", self.server, self.name),
            lambda: {key for record in Records(self).load() for key in record.keys},
        )

    async def try_batches(self) -> None:
        """Raise `UserError` if the server has no Batch API, and store any batches that have ended."""
        queue = self._batch_queue()
        try:
            await queue.catch_up()
        finally:
            await queue.close()

    def _batch_queue(self) -> "BatchQueue":
        from socialexp.models.api.batch.queue import BatchQueue

        return BatchQueue(self)

    async def _fetch_and_store(self, key: str, fetch: Callable[[], Awaitable[T]]) -> T:
        with keeping_slots():
            return await super()._fetch_and_store(key, fetch)

    async def _store(self, key: str, answer: Any) -> None:
        await asyncio.to_thread(cache.save, key, answer)  # A slow disk must not hold up other calls.

    def _connection(self) -> "Connection":
        from socialexp.models.api.connection import Connection

        # Roles that use the same model on the same server share one concurrency limit.
        key = ("api", self.url, self.name, self.api_key_env, self.concurrency, self.timeout, self.retries)
        return runtime.current().shared(key, lambda: Connection(self))
