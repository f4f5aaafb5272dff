"""Weights in 16 bits, for inference with a small float32 model on an x86 CPU.

Decoding is limited mostly by memory bandwidth. Frozen weights that were published in 16 bits lose nothing
when stored in float16, and FBGEMM multiplies by such weights in float32.
"""

from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from socialexp.pipeline import runtime

MOST_PARAMETERS = 2e9
"""The limit on the model's size: the float16 copies take 50% more memory, which a large one cannot spare."""
ROUNDING = 2.0**-24
"""The largest rounding error allowed in a weight: the spacing of the smallest float16 numbers."""

_copies: WeakKeyDictionary[nn.Module, tuple[Tensor, Any]] = WeakKeyDictionary()
"""For each layer, its first row and column (to detect changes) and its packed float16 weights, if any."""


def suits(network: Any) -> bool:
    embeddings = network.get_input_embeddings().weight
    return (
        (embeddings.device.type, embeddings.dtype) == ("cpu", torch.float32)
        and torch.backends.quantized.engine in ("x86", "fbgemm")
        and runtime.current().trainer.zero_stage != 3  # ZeRO-3 keeps no whole weights between steps.
        and network.num_parameters() < MOST_PARAMETERS
    )


def packed(layer: nn.Linear) -> Any:
    """Return a frozen layer's weights in FBGEMM's form if that loses nothing, and otherwise as they are."""
    weight = layer.weight
    if weight.requires_grad:
        return weight
    edges = torch.cat([weight[0], weight[:, 0]])
    if layer not in _copies or not torch.equal(_copies[layer][0], edges):
        lossless = all((part.half().float() - part).abs().max() <= ROUNDING for part in weight.split(1024))
        _copies[layer] = edges, torch.ops.quantized.linear_prepack_fp16(weight, None) if lossless else None
    return weight if (copy := _copies[layer][1]) is None else copy
