"""Continuous batching: requests join and leave between the forward passes of one network."""

import asyncio
import contextvars
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from torch import Tensor

from socialexp.core import runtime
from socialexp.models.attention import Feed, History, Layout, read
from socialexp.models.compact import compact_weights
from socialexp.models.prefixes import PrefixCache, Tokens, common_length

T = TypeVar("T")

Program = Generator[Feed, Tensor, T]
"""What to do after a prompt. It is sent the logits after the prompt, and then after each token it yields.

Its first `yield` only waits for the prompt.
"""

PROMPT_TOKENS_A_PASS = {"cpu": 384, "cuda": 4096}
WORTH_WAITING = 8
"""A request waits for another's prompt to be read if that saves it so many tokens."""

# The event loop stays free for API calls, and two networks never fight over the same cores.
_worker = ThreadPoolExecutor(1, thread_name_prefix="forward")


@dataclass(eq=False)
class _Job:
    prompt: Tokens
    program: Program[Any]
    branches: int
    capacity: int
    result: asyncio.Future[Any]
    feed: Feed = ()


class Batcher:
    """Nothing else may use the network while a call to `run` is under way."""

    def __init__(self, network: Any, batch_size: int, kv_cache_bytes: int) -> None:
        self.network, self.batch_size = network, batch_size
        self.layout = Layout(network)
        self.capacity = kv_cache_bytes // self.layout.token_bytes
        self.prefixes = PrefixCache(self.capacity)
        self.tokens_read = 0
        self._waiting: list[_Job] = []
        self._running: dict[_Job, History] = {}
        self._driver: asyncio.Task[None] | None = None
        self._pass: asyncio.Future[Any] | None = None

    async def run(self, prompt: Tokens, program: Program[T], branches: int, tokens: int) -> T:
        """What `program` returns. It may feed `tokens` tokens in all. A branch is a place in the batch."""
        next(program)
        result = asyncio.get_running_loop().create_future()
        job = _Job(prompt, program, branches, len(prompt) + tokens, result)
        self._waiting.append(job)
        if self._driver is None or self._driver.done():
            self._driver = asyncio.create_task(self._drive())
        try:
            return await job.result
        except asyncio.CancelledError:
            if self._pass and not self._pass.done():  # The caller may go on to use the network.
                await asyncio.wait([self._pass])
            raise

    async def _drive(self) -> None:
        try:
            with _evaluating(self.network), compact_weights(self.network):
                while self._drop_finished():
                    runtime.current().check_stop()
                    self._pass = asyncio.get_running_loop().run_in_executor(
                        _worker, contextvars.copy_context().run, self._step, self._admit()
                    )
                    for job, result in await self._pass:
                        if not job.result.done():
                            job.result.set_result(result)
        except Exception as error:
            for job in (*self._waiting, *self._running):
                if not job.result.done():
                    job.result.set_exception(error)
        finally:
            self._waiting, self._running = [], {}

    def _drop_finished(self) -> bool:
        """Returns whether any job is left."""
        self._waiting = [job for job in self._waiting if not job.result.done()]
        self._running = {job: history for job, history in self._running.items() if not job.result.done()}
        return bool(self._waiting or self._running)

    def _admit(self) -> list[tuple[_Job, History, Feed]]:
        """Start the jobs that there is room for, and choose what each running job reads in this pass."""
        budget = PROMPT_TOKENS_A_PASS[self.layout.device.type]
        reading = [job for job, history in self._running.items() if history.length < len(job.prompt)]
        unread = sum(len(job.prompt) - self._running[job].length for job in reading)
        for job in list(self._waiting):
            if unread >= budget or not self._has_room(job):
                break
            # The last token is always read afresh, for its logits.
            pieces = self.prefixes.find(job.prompt[:-1])
            known = sum(piece.shape[3] for piece in pieces)
            if any(common_length(job.prompt, other.prompt) >= known + WORTH_WAITING for other in reading):
                continue
            self._waiting.remove(job)
            self._running[job] = History(self.layout, job.capacity, job.branches)
            for piece in pieces:
                self._running[job].restore(job.prompt, piece)
            reading.append(job)
            unread += len(job.prompt) - known

        feeds = []
        for job, history in self._running.items():
            tokens = job.prompt[history.length : history.length + budget]
            budget -= len(tokens)
            if feed := job.feed or history.as_trunk(tokens):
                feeds.append((job, history, feed))
        return feeds

    def _has_room(self, job: _Job) -> bool:
        jobs = [*self._running, job]
        rows, tokens = sum(job.branches for job in jobs), sum(job.capacity for job in jobs)
        return not self._running or (rows <= self.batch_size and tokens <= self.capacity)

    def _step(self, feeds: list[tuple[_Job, History, Feed]]) -> list[tuple[_Job, Any]]:
        """One forward pass. Returns the jobs that it finished, with their results."""
        wanted = [
            (history, feed, len(job.feed) or int(history.length + len(feed) == len(job.prompt)))
            for job, history, feed in feeds
        ]
        finished = []
        for (job, history, feed), logits in zip(feeds, read(self.network, self.layout, wanted), strict=True):
            self.tokens_read += len(feed)
            if history.length == len(job.prompt):
                self.prefixes.add(job.prompt, history.kv)
            if len(logits):
                try:
                    job.feed = job.program.send(logits)
                except StopIteration as end:
                    finished.append((job, end.value))
                    if job.branches == 1:  # A turn comes back as part of its speaker's next prompt.
                        self.prefixes.add(tuple(history.tokens), history.kv)
        return finished


@contextmanager
def _evaluating(network: Any) -> Iterator[None]:
    training = [module for module in network.modules() if module.training]
    for module in training:
        module.training = False
    try:
        yield
    finally:
        for module in training:
            module.training = True
