"""How near SmolLM2's learning step comes to the fastest matrix product that torch has on this machine."""

import statistics
import time
from dataclasses import replace
from typing import Any

import torch

from perf import step_sides, steps
from perf.step_meter import Work
from perf.timing import ROUNDS
from socialexp.models.local.model import LocalModel
from socialexp.training.engine import sizing

SHAPES = ((1024, 1024, 1024), (2048, 2048, 2048), (912, 576, 1536))
"""Rows, inputs and outputs. The last is the step's own largest product."""


def needed(work: Work) -> float:
    """Return the floating-point operations that the reference's pass and the policy's two passes need.

    The prompt counts once, attention is causal, and the last layer counts only where a reply token follows.
    """
    model = LocalModel(name=work.model)
    shape = sizing.shape_of(model)
    scored, tokens = sum(work.replies), work.prompt + sum(work.replies) - len(work.replies)
    keys = 2 * shape.hidden * shape.keys
    rest = shape.hidden * (2 * shape.queries + 3 * shape.mlp)
    frozen = tokens * (shape.layers * (keys + rest) - rest) + scored * (
        rest + shape.vocabulary * shape.hidden
    )
    of_replies = sum((length - 1) * (work.prompt + length / 2) for length in work.replies)
    pairs = (shape.layers - 1) * work.prompt**2 / 2 + shape.layers * of_replies
    # A frozen weight serves two forward passes and one gradient. All else has two gradients.
    return 2 * (
        3 * frozen + 4 * (2 * pairs * shape.queries + tokens * sizing.trained_parameters(shape, model))
    )


def fastest_product(dtype: torch.dtype) -> float:
    """Return the most operations a second of any product: torch's default in both layouts, or oneDNN's."""
    rates = []
    for rows, inputs, outputs in SHAPES:
        left, weight = torch.randn(rows, inputs).to(dtype), torch.randn(outputs, inputs).to(dtype)
        forms: list[tuple[Any, tuple[Any, ...]]] = [(torch.mm, (left, weight.T))]
        if dtype == torch.float32 or torch.ops.mkldnn._is_mkldnn_bf16_supported():
            # Where bfloat16 is emulated, the other layout would take minutes.
            forms.append((torch.mm, (left, weight.T.contiguous())))
            forms.append((torch.ops.mkldnn._linear_pointwise, (left, weight, None, "none", [], "")))
        for multiply, arguments in forms:
            until = time.perf_counter() + 0.3
            while (start := time.perf_counter()) < until:
                multiply(*arguments)
                rates.append(2 * rows * inputs * outputs / (time.perf_counter() - start))
    return max(rates)


def _rounds(work: Work) -> list[tuple[float, float]]:
    """Return each round's GFLOPS: ours, and the fastest product's."""
    rounds = []
    for _ in range(ROUNDS):
        seconds = steps.measure(step_sides.ours, work).learning_seconds
        rounds.append((needed(work) / seconds / 1e9, fastest_product(getattr(torch, work.dtype)) / 1e9))
        print("  {:.0f} GFLOPS of {:.0f}".format(*rounds[-1]), flush=True)
    return rounds


def _measure(name: str, dtype: str) -> dict[str, Any]:
    work = replace(steps.DIALOGUE, dtype=dtype)
    rounds, later = _rounds(work), _rounds(replace(work, repeated=True))
    ratios = [ours / fastest for ours, fastest in rounds]
    found = {"range": [min(ratios), max(ratios)], "operations": needed(work), "gflops": rounds}
    found["in_a_later_step"] = statistics.median(ours / fastest for ours, fastest in later)
    return {name: statistics.median(ratios), **found}


def in_float32() -> dict[str, Any]:
    return _measure("learner_efficiency", "float32")


def in_bfloat16() -> dict[str, Any]:
    return _measure("learner_efficiency_bfloat16", "bfloat16")
