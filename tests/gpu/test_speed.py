"""The ratios of `make perf`, on this device and in bfloat16.

They are recorded and held to no target, since a timing depends on the machine. A test fails if its benchmark
cannot run here, or if the two sides did not do the same work.
"""

import math
import pkgutil
import statistics

import pytest

from perf import decoding, rollouts, step_sides
from perf.step_meter import Work
from socialexp.models.messages import Request, system, user
from tests.dialogue.samples import dialogue_of
from tests.gpu.sizes import DEVICE, sized
from tests.optional import importable

DTYPE = "bfloat16"
ROUNDS = sized(3, 1)
STEPS = sized(
    {
        "dialogue_step_speedup": (600, (40,) * 8),
        "dialogue_step_speedup_group_16": (600, (40,) * 16),
        "reasoning_step_speedup": (200, (50, 137, 225, 312, 400)),
    },
    {"dialogue_step_speedup": (60, (2, 3))},
)
"""Each figure's prompt and replies, in tokens."""

BENCHMARKS = {
    "rollout_speedup": "tests.gpu.test_speed:generated_rollouts",
    "decode_speedup": "tests.gpu.test_speed:generated_turns",
}
"""Further figures. Each function takes a model, a device and a dtype, and returns its figure by its name."""
SHRUNK = sized({}, {"perf.rollouts.REPLY_TOKENS": 2, "perf.rollouts.TURNS": 1, "perf.timing.ROUNDS": 1})
"""The constants that make those benchmarks tiny."""


@pytest.mark.parametrize("name", STEPS)
def test_a_grpo_step_beside_trls(qwen, record, name):
    importable("datasets", "trl")
    work = Work(str(qwen("qwen2.5-0.5b")), *STEPS[name], device=DEVICE, dtype=DTYPE)
    group, ratios = len(work.replies), []
    for _ in range(ROUNDS):  # The meter raises an error if a side draws other lengths than these.
        ours = step_sides.ours(work)
        # A GPU is fastest with large micro-batches, but more than 8 replies may not fit a small one.
        peers = [step_sides.trl(work, min(group, 8), continuous) for continuous in (False, True)]
        best = min(p.sampling_seconds for p in peers) + min(p.learning_seconds for p in peers)
        ratios.append(best / ours.seconds)
    record(median=statistics.median(ratios), least=min(ratios), most=max(ratios))
    record(seconds=ours.seconds, gib=ours.peak_gib, peer_gib=peers[0].peak_gib)
    assert all(side.sampling_seconds > 0 < side.learning_seconds for side in (ours, *peers))


def generated_rollouts(model, device, dtype):
    """`rollout_speedup` on made-up histories, since its own need a download."""
    turns = [f"My offer is {price}, and that is a fair price for it." for price in range(sized(8, 2))]
    return rollouts.measure(model, device, dtype, [dialogue_of(*turns[: n + 1]) for n in range(len(turns))])


def generated_turns(model, device, dtype):
    """`decode_speedup` on made-up turns of eight briefings."""
    briefings = [system(f"You are seller {number}. " * sized(80, 2)) for number in range(8)]
    turns = [[briefings[n % 8], user(f"I offer {n}. " * (1 + n))] for n in range(sized(64, 2))]
    requests = [Request(turn, sized(8, 2) + n % 40, temperature=0) for n, turn in enumerate(turns)]
    return decoding.speedup(model, device, dtype, requests)


@pytest.mark.parametrize("name", BENCHMARKS)
def test_a_benchmark(qwen, record, monkeypatch, name):
    for constant, value in SHRUNK.items():
        monkeypatch.setattr(constant, value)
    found = pkgutil.resolve_name(BENCHMARKS[name])(str(qwen("qwen2.5-0.5b")), DEVICE, DTYPE)
    record(**{key: value for key, value in found.items() if isinstance(value, int | float)})
    assert 0 < found[name] < math.inf
