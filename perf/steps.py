"""A whole GRPO step (sampling, reference, policy, update) beside TRL's, each in a process of its own."""

import functools
import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from typing import Any

from perf import step_sides
from perf.step_meter import Measurement, Work

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
DIALOGUE = Work(MODEL, prompt=600, replies=(40,) * 8)
DIALOGUE_16 = Work(MODEL, prompt=600, replies=(40,) * 16)
REASONING = Work(MODEL, prompt=200, replies=(50, 137, 225, 312, 400))

Setting = tuple[int, bool]
"""The peer's micro-batch, and whether it samples by continuous batching. Checkpointing would only slow it."""


@functools.cache
def _measured(side: Callable[..., Measurement], work: Work, *setting: Any) -> Measurement:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        found = process.submit(side, work, *setting).result()
    print(f"  {side.__name__}{setting or ''}: {found.seconds:.1f} s, {found.peak_gib:.2f} GiB", flush=True)
    return found


def speedup(name: str, work: Work, settings: list[Setting]) -> dict[str, Any]:
    """The peer is given its fastest sampling and its fastest learning, whichever settings they came from."""
    ours = _measured(step_sides.ours, work)
    peers = {setting: _measured(step_sides.trl, work, *setting) for setting in settings}
    best = min(p.sampling_seconds for p in peers.values()) + min(p.learning_seconds for p in peers.values())
    tried = [{"micro_batch": m, "continuous_batching": c, **asdict(peer)} for (m, c), peer in peers.items()]
    return {name: best / ours.seconds, "work": asdict(work), "ours": asdict(ours), "peer": tried}


def dialogue_speedup() -> dict[str, Any]:
    return speedup("dialogue_step_speedup", DIALOGUE, [(1, True), (2, False), (8, False)])


def dialogue_speedup_group_16() -> dict[str, Any]:
    return speedup("dialogue_step_speedup_group_16", DIALOGUE_16, [(1, True), (2, False)])


def reasoning_speedup() -> dict[str, Any]:
    return speedup("reasoning_step_speedup", REASONING, [(1, True), (5, False)])


def dialogue_memory() -> dict[str, Any]:
    ours = _measured(step_sides.ours, DIALOGUE)
    peer = _measured(step_sides.trl, DIALOGUE, len(DIALOGUE.replies), False)
    ratio = ours.peak_gib / peer.peak_gib
    return {"dialogue_step_memory": ratio, "ours_gib": ours.peak_gib, "peer_gib": peer.peak_gib}
