"""`api_efficiency`: how near judged SOTOPIA-Hard episodes come to the least time that the server allows."""

import asyncio
import multiprocessing
import random
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from socialexp.dialogue.casting import judge_for, player_for
from socialexp.dialogue.episodes import EndRules, Episode, run_episode
from socialexp.dialogue.parties import Seating
from socialexp.dialogue.sotopia.tasks import Sotopia
from socialexp.models.api.model import ApiModel
from socialexp.models.messages import Request, user
from socialexp.pipeline.runtime import Runtime
from socialexp.pipeline.work import each
from tests.server import Server

TURNS = (2, 20)
"""Episode lengths are drawn evenly from this range. The client does not know them."""


def measure(episodes: int = 100, latency: float = 0.2, concurrency: int = 32) -> dict[str, Any]:
    rng = random.Random(0)
    lengths = [rng.randint(*TURNS) for _ in range(episodes)]
    with (
        loopback(latency) as url,
        tempfile.TemporaryDirectory() as cache,
        Runtime(Path(cache)).active() as job,
    ):
        model = ApiModel(name="any", base_url=url, api_key_env=None, concurrency=concurrency)
        seconds, played = asyncio.run(_play(job, model, lengths))
    if [len(episode.turns) for episode in played if episode.scores] != lengths:
        raise RuntimeError("Some episodes failed or ended early, so the time means nothing.")

    # Each turn waits for the one before it, and the judge for the last.
    calls, longest_chain = sum(lengths) + episodes, max(lengths) + 1
    least = latency * max(calls / concurrency, longest_chain)
    return {
        "api_efficiency": least / seconds,
        "seconds": seconds,
        "least_seconds": least,
        "calls": calls,
    }


@contextmanager
def loopback(latency: float) -> Iterator[str]:
    """In a process of its own, so that its work is not counted as the client's."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(latency, theirs))
    process.start()
    theirs.close()
    try:
        yield ours.recv()
    finally:
        process.kill()
        process.join()


def _serve(latency: float, pipe: Connection) -> None:
    with Server(latency=latency, respond=_small_talk) as server:
        server.key = None
        pipe.send(server.url)
        pipe.poll(None)  # Until the other end closes.


def _small_talk(body: dict[str, Any]) -> str | None:
    return None if "response_format" in body else f"Let me think about point {body['seed']}."


async def _play(job: Runtime, model: ApiModel, lengths: list[int]) -> tuple[float, list[Episode]]:
    tasks, players, judge = Sotopia(hard=True).tasks(), [player_for(model, None)] * 2, judge_for(model)

    async def episode(index: int) -> Episode:
        rules = EndRules(max_turns=lengths[index])
        return await run_episode(
            str(index), tasks[index % len(tasks)], Seating(tuple(players)), judge, rules, index
        )

    await model.complete(Request([user("Hello.")], 1))  # Imports are not timed.
    started = time.perf_counter()
    played = await each("episodes", range(len(lengths)), episode)
    seconds = time.perf_counter() - started
    await job.release()
    return seconds, played
