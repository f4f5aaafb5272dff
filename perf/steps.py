"""A whole GRPO step (sampling, reference, policy, update) beside TRL's, each in a process of its own."""

import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from typing import Any

from perf import step_sides
from perf.step_meter import Measurement, Work
from perf.timing import alternating

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
DIALOGUE = Work(MODEL, prompt=600, replies=(40,) * 8)
DIALOGUE_16 = Work(MODEL, prompt=600, replies=(40,) * 16)
REASONING = Work(MODEL, prompt=200, replies=(50, 137, 225, 312, 400))

Setting = tuple[int, bool]
"""The peer's micro-batch, and whether it samples by continuous batching. Checkpointing would only slow it."""

_latest: dict[tuple[Any, ...], Measurement] = {}


def measure(side: Callable[..., Measurement], work: Work, *setting: Any) -> Measurement:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        _latest[side, work, setting] = process.submit(side, work, *setting).result()
    return _latest[side, work, setting]


def speedup(name: str, work: Work, settings: list[Setting]) -> dict[str, Any]:
    """The first round tries every setting, and credits the peer with its fastest sampling and learning.

    Later rounds run it with the sampler and the micro-batch that gave those.
    """
    ours: list[Measurement] = []
    peers: list[tuple[Setting, Measurement]] = []

    def time_ours() -> float:
        ours.append(measure(step_sides.ours, work))
        return ours[-1].seconds

    def time_peer() -> float:
        tried = settings
        if first := peers[: len(settings)]:
            (micro_batch, _), _ = min(first, key=lambda peer: peer[1].learning_seconds)
            (_, continuous), _ = min(first, key=lambda peer: peer[1].sampling_seconds)
            tried = [(micro_batch, continuous)]
        found = [measure(step_sides.trl, work, *setting) for setting in tried]
        peers.extend(zip(tried, found, strict=True))
        return min(one.sampling_seconds for one in found) + min(one.learning_seconds for one in found)

    return alternating(name, time_ours, time_peer) | {
        "work": asdict(work),
        "ours": [asdict(one) for one in ours],
        "peer": [{"micro_batch": m, "continuous_batching": c, **asdict(peer)} for (m, c), peer in peers],
    }


def dialogue_speedup() -> dict[str, Any]:
    return speedup("dialogue_step_speedup", DIALOGUE, [(1, True), (2, False), (8, False)])


def dialogue_speedup_group_16() -> dict[str, Any]:
    return speedup("dialogue_step_speedup_group_16", DIALOGUE_16, [(1, True), (2, False)])


def reasoning_speedup() -> dict[str, Any]:
    return speedup("reasoning_step_speedup", REASONING, [(1, True), (5, False)])


def dialogue_memory() -> dict[str, Any]:
    def measured(side: Callable[..., Measurement], *setting: Any) -> Measurement:
        return _latest.get((side, DIALOGUE, setting)) or measure(side, DIALOGUE, *setting)

    ours, peer = measured(step_sides.ours), measured(step_sides.trl, len(DIALOGUE.replies), False)
    ratio = ours.peak_gib / peer.peak_gib
    return {"dialogue_step_memory": ratio, "ours_gib": ours.peak_gib, "peer_gib": peer.peak_gib}
