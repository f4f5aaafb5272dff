"""The chat interface that agent, partner, judge and teacher share."""

import asyncio
import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from typing import Any, ClassVar, TypeVar

from socialexp.errors import Failure, TooLong, Unreadable, UserError
from socialexp.io.hashing import derive_seed, digest
from socialexp.models import cache
from socialexp.models.messages import Message, Reply, Request, Sampling, user
from socialexp.models.rating import (
    RATING_TOKENS,
    SCORE_TOKENS,
    Rating,
    Scale,
    label_request,
    rating_request,
    read_ratings,
)
from socialexp.models.roles import Role
from socialexp.pipeline import deferral, failures, runtime
from socialexp.pipeline.component import Count, component, unkeyed
from socialexp.pipeline.spending.account import account
from socialexp.pipeline.work import together

T = TypeVar("T")

FAILURES_TOLERATED = 10
"""Up to this many failed requests never stop a run, whatever their share of all requests."""


@component
class ChatModel(Role, ABC):
    """The base class of chat models. Subclasses generate; this class caches, retries and counts usage."""

    is_free: ClassVar[bool] = False
    """Whether its replies cost nothing. A trial keeps those to itself, and all others for the real run."""

    name: str
    attempts: Count = unkeyed(3)
    """How many times a request is tried before an unreadable reply becomes a failure."""
    explains: bool = unkeyed(True)
    """Whether it writes a reason before each score that it gives. It is keyed through `rating_prompts`."""

    @abstractmethod
    async def generate(self, request: Request) -> Reply:
        """Generate one reply, bypassing the cache. Raises `Failure` if this request can never get one.

        An outage is no failure: wait for its end, or raise `Stopped`.
        """

    @abstractmethod
    def identity(self) -> Any:
        """Return as JSON all that determines a reply besides the request, such as a local model's weights."""

    def label(self) -> str:
        return self.name

    @property
    def judges(self) -> bool:
        return "judge" in self.role

    @property
    def is_tested(self) -> bool:
        return self.role == "model"

    def _is_performance(self, failure: Failure) -> bool:
        """Return whether a failure is the tested model's own doing, which is scored like any other result."""
        return self.is_tested and isinstance(failure, Unreadable | TooLong)

    @property
    def omits_reasons(self) -> bool:
        """Whether `explains=false` changes what it is asked."""
        return not self.explains

    def rating_request(self, messages: Sequence[Message], scales: Mapping[str, Scale]) -> Request:
        """Build the request with which `rate` asks for written scores."""
        request = rating_request(messages, scales, reasons=not self.omits_reasons)
        if getattr(self, "thinking", False):  # Its thoughts count towards the limit, so they keep their room.
            return dataclasses.replace(request, max_tokens=rating_request(messages, scales).max_tokens)
        return request

    def rating_prompts(self) -> str | None:
        """Return a hash of a judge's rating instructions, or None if this is no judge.

        `contents` puts it in the stages' cache keys, since the instructions affect results as any prompt
        does.
        """
        if not (self.judges or self.omits_reasons):
            return None
        shown, scale = [user("")], Scale(low=0, high=1, question="")
        requests = self.rating_request(shown, {"": scale}), label_request(shown, scale)
        return digest([request.keyed() for request in requests])

    def reasoning_sampling(self, thinking: bool | None) -> Sampling | None:
        """Return the sampling that the model's makers ask for, if it reasons with this `Request.thinking`."""
        return None

    def dollars(self, reply: Reply) -> float:
        return 0.0

    def attempts_at(self, request: Request) -> int:
        return self.attempts

    def count(self, reply: Reply) -> None:
        """Add a fresh reply to the role's usage."""
        tally = runtime.current().usage[self.role]
        tally.calls += 1
        tally.prompt_tokens += reply.prompt_tokens
        tally.completion_tokens += reply.completion_tokens
        tally.cached_tokens += reply.cached_tokens
        if dollars := self.dollars(reply):
            tally.dollars += dollars
            self._charge(dollars)

    def _charge(self, dollars: float) -> None:
        account().charge(dollars)

    async def complete(self, request: Request) -> Reply:
        """Return the reply, unparsed. Raises `Failure` if a server keeps refusing or sending nothing."""
        return await self.ask(request, lambda reply: reply)

    async def ask(self, request: Request, read: Callable[[Reply], T]) -> T:
        """Return the reply as parsed by `read`. If `read` raises `Unreadable`, the model is asked again.

        Raises `Failure` when the attempts are used up. Only a reply that `read` accepted is cached, except
        that the tested model's last attempt is its result: it is cached, and read even if it is empty.
        """
        if request.temperature == 0:
            request = dataclasses.replace(request, seed=0)

        async def fetch() -> dict[str, Any]:
            reply = await self._last_attempt(request, read)
            if reply.problem and not self.is_tested:
                raise Unreadable(reply.problem)
            stored = {key: getattr(reply, key) for key in _STORED}
            return stored | {"problem": reply.problem} if reply.problem else stored

        with self.tallied(request):
            stored = await self.cached(request.keyed(), fetch)
            if "problem" not in stored:
                with suppress(Unreadable):  # The parser may have become stricter since it was cached.
                    return read(Reply(**stored))
            if not ("problem" in stored and self.is_tested):
                stored = await self.cached([request.keyed(), stored], fetch)
            try:
                return read(reply := Reply(**stored))
            except Unreadable as error:
                raise Unreadable(reply.problem or str(error)) from None

    @contextmanager
    def tallied(self, request: Request) -> Iterator[None]:
        """Enter the block's outcome in the stage's counts, so that no failure can be dropped unseen."""
        items = failures.Items(f"requests to {self.role}", "gave no result", "prompts", "characters")
        try:
            yield
        except Failure as failure:
            failures.counts().add(items, request.characters, failed=not self._is_performance(failure))
            raise
        failures.counts().add(items, request.characters, failed=False)

    async def rate(self, messages: Sequence[Message], scales: Mapping[str, Scale]) -> dict[str, Rating]:
        """Rate what `messages` shows on every scale. Raises `Failure` unless every score is in range."""
        return await self.ask(
            self.rating_request(messages, scales), lambda reply: read_ratings(reply, scales, messages)
        )

    async def cached(self, question: Any, fetch: Callable[[], Awaitable[T]]) -> T:
        """Return the cached answer to `question`, or fetch and cache one. Question and answer are JSON."""
        job = runtime.current()
        key = digest([self.identity(), question])
        if key in job.in_flight:
            job.usage[self.role].cached += 1
        elif (answer := self._load(key, question)) is not None:
            job.usage[self.role].cached += 1
            return answer
        elif (backlog := deferral.backlog()) and key in backlog.failures:
            raise backlog.failures[key]
        else:
            self._prepare_store()
            job.in_flight[key] = asyncio.create_task(self._fetch_and_store(key, fetch))
            # If all who wait for it are cancelled, asyncio would print its error as a traceback.
            job.in_flight[key].add_done_callback(lambda task: task.cancelled() or task.exception())
        # Shielded, so that a call already paid for reaches the cache even if its episode is cancelled.
        return await asyncio.shield(job.in_flight[key])

    async def _fetch_and_store(self, key: str, fetch: Callable[[], Awaitable[T]]) -> T:
        job = runtime.current()
        tally = job.usage[self.role]
        try:
            answer = await fetch()
            await self._store(key, answer)
            tally.answered += 1
            return answer
        except Failure as failure:
            if backlog := deferral.backlog():
                backlog.failures[key] = failure
            if self._is_performance(failure):
                raise
            tally.failed += 1
            asked = tally.failed + tally.answered + tally.cached
            if tally.failed > max(FAILURES_TOLERATED, job.max_failure_rate * asked):
                raise UserError(
                    f"{tally.failed} of {asked} requests to {self.role} ({self.name}) failed; the last: "
                    f"{failure}. Mend that, or raise max_failure_rate, and run the same command to resume."
                ) from None
            raise
        finally:
            del job.in_flight[key]

    def _load(self, key: str, question: Any) -> Any | None:
        answer = cache.load(key, self.is_free)
        return runtime.current().archive.reply(self, question) if answer is None else answer

    def _prepare_store(self) -> None:
        """Raise `UserError` if a reply could not be stored, before one is paid for."""
        cache.current(self.is_free).prepare()

    async def _store(self, key: str, answer: Any) -> None:
        cache.save(key, answer, self.is_free)

    async def _last_attempt(self, request: Request, read: Callable[[Reply], object]) -> Reply:
        """Ask until `read` accepts a reply. If it accepts none, return the last with its `problem`."""
        await _run_pending_checks()
        for attempt in range(self.attempts_at(request)):
            runtime.current().check_stop()  # A user's own backend need not do so.
            with deferral.at_once() if attempt else nullcontext():  # A retry is not worth a day.
                reply = await self.generate(request)
            self.count(reply)
            if reply.problem:
                reply = dataclasses.replace(reply, text="")
            else:
                try:
                    read(reply)
                    break
                except Unreadable as error:
                    reply = dataclasses.replace(reply, problem=str(error) or "the reply is unreadable")
            request = dataclasses.replace(request, seed=derive_seed(request.seed, "again"))
        return reply


def rating_tokens(judge: Role, scales: int) -> int:
    """Estimate the tokens of the judge's reply when it rates on this many scales."""
    return scales * (SCORE_TOKENS if isinstance(judge, ChatModel) and judge.omits_reasons else RATING_TOKENS)


def pending_checks() -> list[Callable[[], Awaitable[None]]]:
    """Return the checks that this job makes just before its first uncached request, if it has any."""
    return runtime.current().lasting("pending checks", list)


async def _run_pending_checks() -> None:
    if checks := pending_checks():
        async with runtime.current().shared("pending checks", asyncio.Lock):
            await together(check() for check in checks)
            checks.clear()


_STORED = ("text", "cut_off", "prompt_tokens", "completion_tokens")
