"""Continuous batching: requests join and leave between the forward passes of one network."""

import asyncio
import bisect
import contextvars
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, TypeVar

import torch

from socialexp.models.local import devices
from socialexp.models.local.attention import read
from socialexp.models.local.fusing import fused
from socialexp.models.local.kv_cache import Arena, Feed, KvCache, Layout
from socialexp.models.local.overhead import LowOverhead, handed_over
from socialexp.models.local.prefix_cache import BLOCK, PrefixCache, TokenIds
from socialexp.models.local.sampling import Draw, Pick, draw, pick
from socialexp.pipeline import runtime

T = TypeVar("T")

Program = Generator[tuple[Feed, Draw | Pick], Any, T]
"""A generator that drives decoding after a prompt: it yields tokens to feed, and a `Draw` or a `Pick`.

It is sent their result. Its first feed is empty, and stands for the prompt.
"""

PROMPT_TOKENS_A_PASS: dict[str, int] = {"cpu": 384, "cuda": 2048}
NARROW = 512
"""A network n times narrower than this prefills n times as many tokens a pass, to amortise the overhead."""
WORTH_WAITING = 8
"""A request waits for another's prefill if sharing that prefix saves it at least this many tokens."""
RUNNING_SHARE = 0.4
PREFIX_SHARE = 0.2
"""With no size given, the running requests and the prefix cache may take these shares of the free memory."""

# The event loop stays free for API calls, and two networks never fight over the same cores.
_worker = ThreadPoolExecutor(1, thread_name_prefix="forward")


async def between_passes(work: Callable[[], T]) -> T:
    """Run another network's inference on the thread of the forward passes, in turn with them."""
    with handed_over(_worker):
        return await _on_worker(work)


def _on_worker(work: Callable[[], T]) -> asyncio.Future[T]:
    return asyncio.get_running_loop().run_in_executor(_worker, contextvars.copy_context().run, work)


@dataclass(eq=False)
class _Job:
    prompt: TokenIds
    program: Program[Any]
    branches: int
    capacity: int
    result: asyncio.Future[Any]
    feed: Feed
    wants: Draw | Pick


class Batcher:
    """The scheduler of continuous batching. Nothing else may use the network while a `run` is under way."""

    def __init__(self, network: Any, batch_size: int, kv_cache_bytes: int | None) -> None:
        self.network, self.batch_size = network, batch_size
        self.layout = Layout(network)
        self._kv_cache_bytes = kv_cache_bytes
        self.prefixes = PrefixCache(0)
        self.tokens_read = 0
        self._narrowness = max(1, NARROW // network.config.get_text_config().hidden_size)
        if self._narrowness > 1 or self.layout.device.type == "cpu":
            runtime.current().shared(LowOverhead, LowOverhead)
        self._arrived: list[_Job] = []
        self._waiting: deque[_Job] = deque()
        self._running: dict[_Job, KvCache] = {}
        self._awaited = False
        self._driver: asyncio.Task[None] | None = None
        self._pass: asyncio.Future[Any] | None = None

    async def run(self, prompt: TokenIds, program: Program[T], branches: int, tokens: int) -> T:
        """Prefill the prompt, run `program` to its end, and return its result.

        The program may feed `tokens` tokens in all. Each of its `branches` takes one slot of the batch.
        """
        result = asyncio.get_running_loop().create_future()
        job = _Job(prompt, program, branches, len(prompt) + tokens, result, *next(program))
        self._arrived.append(job)
        if self._driver is None or self._driver.done():
            self._driver = asyncio.create_task(self._drive())
        try:
            return await job.result
        except asyncio.CancelledError:
            if self._pass and not self._pass.done():  # The caller may go on to use the network.
                await asyncio.wait([self._pass])
            raise

    async def _drive(self) -> None:
        arena = Arena(self.layout, 0)  # It is freed when idle, to leave memory for training.
        try:
            with _evaluating(self.network), fused(self.network, inference=True), handed_over(_worker):
                while self._update_queue():
                    runtime.current().check_stop()
                    self._pass = _on_worker(lambda: self._advance(arena))
                    for job, result in await self._pass:
                        if not job.result.done():
                            job.result.set_result(result)
        except Exception as error:
            for job in (*self._arrived, *self._waiting, *self._running):
                if not job.result.done():
                    job.result.set_exception(error)
        finally:
            self._arrived, self._waiting, self._running = [], deque(), {}

    def _update_queue(self) -> bool:
        """Queue the new jobs, and free the finished ones' KV cache. Return whether any job is left."""
        # The newest requests go first. They continue the dialogues whose turns have just ended, so these are
        # played out while the prefix cache still holds them, and queued dialogues start only as others end.
        self._waiting.extendleft(reversed(self._arrived))
        self._arrived.clear()
        while self._waiting and self._waiting[0].result.done():
            self._waiting.popleft()
        for job in [job for job in self._running if job.result.done()]:
            cache = self._running.pop(job)
            cache.arena.give_back(cache)
        return bool(self._waiting or self._running)

    @torch.inference_mode()
    def _advance(self, arena: Arena) -> list[tuple[_Job, Any]]:
        return self._step(self._admit(arena))

    def _admit(self, arena: Arena) -> dict[_Job, KvCache]:
        """Start the jobs that fit, and return those that run in this pass, with their new tokens appended."""
        budget = PROMPT_TOKENS_A_PASS[self.layout.device.type] * self._narrowness
        if self._waiting:
            self._size(arena)
            self._start_jobs(arena, budget)
        active = {}
        for job, cache in self._running.items():
            if job.feed:
                cache.extend(job.feed)
            elif budget:
                cache.extend_trunk(job.prompt[len(cache.tokens) : len(cache.tokens) + budget])
                budget -= len(cache.positions)
            else:
                continue
            active[job] = cache
        return active

    def _size(self, arena: Arena) -> None:
        """Set the limits of both caches. Free memory is read again, as other models may have been loaded."""
        token_bytes = self.layout.token_bytes
        if self._kv_cache_bytes is not None:
            arena.limit = self.prefixes.capacity = self._kv_cache_bytes // token_bytes
            return
        held = (arena.size + self.prefixes.size) * token_bytes
        room = devices.room_for_caches(str(self.layout.device), held) / token_bytes
        arena.limit, self.prefixes.capacity = int(RUNNING_SHARE * room), int(PREFIX_SHARE * room)

    def _start_jobs(self, arena: Arena, budget: int) -> None:
        """Start jobs from the front of the queue, until `budget` prompt tokens are waiting for prefill."""
        unfinished = [job for job in self._running if not job.feed]
        budget -= sum(len(job.prompt) - len(self._running[job].tokens) for job in unfinished)
        reading = sorted(job.prompt for job in unfinished)
        rows = self.batch_size - sum(job.branches for job in self._running)
        put_off = []
        while self._waiting and budget > 0:
            job = self._waiting[0]
            if job.result.done():
                self._waiting.popleft()
                continue
            if self._running and job.branches > rows:
                break
            # The last prompt token is always recomputed, because its logits are needed.
            pieces = self.prefixes.find(job.prompt[:-1])
            known = sum(piece.shape[3] for piece in pieces)
            if _shared(job.prompt, known + WORTH_WAITING, reading):
                put_off.append(self._waiting.popleft())
                continue
            expected = max(1, min(len(self._waiting) + len(put_off), rows // job.branches))
            if (cache := arena.take(job.capacity, job.branches, expected)) is None:
                break
            self._running[self._waiting.popleft()] = cache
            cache.restore(job.prompt, pieces)
            bisect.insort(reading, job.prompt)
            budget -= len(job.prompt) - known
            rows -= job.branches
        self._waiting.extendleft(reversed(put_off))
        self._awaited = bool(put_off)

    def _step(self, active: dict[_Job, KvCache]) -> list[tuple[_Job, Any]]:
        """Run one forward pass, and return the jobs that it finished, with their results."""
        wanted = [len(job.feed) or int(len(each.tokens) == len(job.prompt)) for job, each in active.items()]
        logits = read(self.network, list(active.values()), wanted)
        self.tokens_read += sum(len(cache.positions) for cache in active.values())
        firsts = accumulate(wanted, initial=0)
        ready = {job: first for job, count, first in zip(active, wanted, firsts, strict=False) if count}
        drawn = iter(draw(logits, [(row, j.wants) for j, row in ready.items() if isinstance(j.wants, Draw)]))
        picked = iter(pick(logits, [(row, j.wants) for j, row in ready.items() if isinstance(j.wants, Pick)]))
        finished = []
        for job in ready:
            cache = active[job]
            # A short prompt that nobody waits for is cached only once, with its reply.
            if not job.feed and (self._awaited or job.branches > 1 or len(cache.positions) >= BLOCK):
                self.prefixes.add(job.prompt, cache.kv)
            try:
                job.feed, job.wants = job.program.send(next(drawn if isinstance(job.wants, Draw) else picked))
            except StopIteration as end:
                finished.append((job, end.value))
                if job.branches == 1:  # Cache the reply too: it will be in its speaker's next prompt.
                    self.prefixes.add(tuple(cache.tokens), cache.kv)
        return finished


def _shared(prompt: TokenIds, length: int, others: list[TokenIds]) -> bool:
    """Return whether any of the sorted prompts `others` has the same first `length` tokens as `prompt`."""
    start = prompt[:length]
    index = bisect.bisect_left(others, start)
    return len(start) == length and index < len(others) and others[index][:length] == start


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
