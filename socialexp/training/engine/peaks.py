"""The peak memory of training on each device, in bytes, as the tables of docs/clusters.md give it.

It is what `sizing` counts before a run, plus what a micro-batch of `tokens` tokens takes.
"""

from socialexp.models.local.model import LocalModel
from socialexp.models.local.settings import BYTES
from socialexp.pipeline.ranks import Trainer
from socialexp.training.engine import sizing
from socialexp.training.engine.sizing import (
    BUCKET,
    FP32,
    LIVE_PARAMETERS,
    LOGITS_AT_ONCE,
    Memory,
    Shape,
    adapted,
)


def supervised(shape: Shape, model: LocalModel, trainer: Trainer, tokens: int, device: str = "cuda") -> float:
    memory = sizing.supervised(shape, model, trainer)
    return memory.resting + max(_learning(shape, model, trainer, tokens, device), memory.sampling)


def rl(shape: Shape, model: LocalModel, trainer: Trainer, tokens: int, device: str = "cuda") -> float:
    return in_rl(sizing.rl(shape, model, trainer), shape, model, trainer, tokens, device)


def in_rl(
    memory: Memory, shape: Shape, model: LocalModel, trainer: Trainer, tokens: int, device: str = "cuda"
) -> float:
    """Return the peak of a policy for which `sizing.rl` counts `memory`."""
    inference = tokens * _layer_activations(shape, model, trainer)  # With no gradient, one layer's.
    return memory.resting + max(_learning(shape, model, trainer, tokens, device), memory.sampling + inference)


def _learning(shape: Shape, model: LocalModel, trainer: Trainer, tokens: int, device: str) -> float:
    """Return the extra bytes during a forward and backward pass."""
    width, stage, trained = BYTES[model.dtype], trainer.zero_stage, sizing.trained_parameters(shape, model)
    logits = 3 * FP32 * min(LOGITS_AT_ONCE[device], tokens * shape.vocabulary)
    learning = _activations(shape, model, trainer, tokens) + logits
    if not model.lora:  # One pass's gradients before accumulation: all of them, or the largest matrix's.
        learning += width * (shape.vocabulary * shape.hidden if stage or width == FP32 else trained)
    if stage:
        learning += FP32 * min(BUCKET, trained)
    if stage == 3:
        learning += width * min(shape.parameters, LIVE_PARAMETERS + shape.vocabulary * shape.hidden)
        learning += width * min(BUCKET, shape.parameters)  # Parameters that are being prefetched.
    return learning


def _layer_activations(shape: Shape, model: LocalModel, trainer: Trainer) -> float:
    """Return the bytes of one token's activations in one layer."""
    width = BYTES[model.dtype]
    inner = width * (2 * shape.queries + 2 * shape.keys + 2 * shape.mlp)
    inputs = width * (2 * shape.hidden + shape.queries + shape.mlp)
    fuses = trainer.zero_stage != 3  # The linear layers of any model, and all else of a plain one.
    if fuses and shape.plain:
        return 2 * shape.hidden * width + inner + inputs
    if not fuses and model.lora and width < FP32:  # peft gives each adapter an fp32 input.
        inputs = FP32 * sum(inputs for inputs, _ in adapted(shape, model))
    norms, activation = 2 * shape.hidden * (FP32 + (0 if model.lora else width)), width * shape.mlp
    return norms + activation + inner + inputs


def _activations(shape: Shape, model: LocalModel, trainer: Trainer, tokens: int) -> float:
    layer = _layer_activations(shape, model, trainer)
    if model.gradient_checkpointing:  # One layer's activations and gradients, and every layer's input.
        return tokens * (1.5 * layer + shape.layers * shape.hidden * BYTES[model.dtype])
    return tokens * layer * shape.layers
