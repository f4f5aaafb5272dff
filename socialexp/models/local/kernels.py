"""Products, attention, RMSNorm, SwiGLU and rotary embeddings, each in the fastest form that the machine has.

The choice follows from the processor and the shapes, never from a timing, so a resumed run rounds alike.
"""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function

WORTH_COMPILING = 2**26
"""oneDNN compiles a kernel for each new shape, which pays from this many multiplications on."""
ROUND, WORTH_REUSING = 32, 2**22
"""Shapes whose sizes are multiples of `ROUND` come again, so their kernels pay from fewer multiplications."""
WORTH_BANDS = 2**23
"""From this many multiplications of queries and keys for one KV head on, oneDNN beats torch's attention."""
BAND = 512
"""How many queries attend at once in `_Banded`, so that their scores stay in the processor's cache."""
WORTH_WIDENING = 4
"""From this many rows on, converting a matrix to float32 costs less than emulated bfloat16 does."""


def _processor() -> set[str]:
    """Return the words in which Linux describes the processor. Only a recent torch could tell as much."""
    info = Path("/proc/cpuinfo")
    return set(info.read_text().split()) if info.exists() else set()


@functools.cache
def prefers_onednn() -> bool:
    """Return whether this is an AMD processor with AVX-512, which MKL's float32 products leave unused."""
    return torch.backends.mkldnn.is_available() and {"AuthenticAMD", "avx512f"} <= _processor()


@functools.cache
def emulates_bfloat16() -> bool:
    """Return whether the processor lacks bfloat16 products, as x86 and Arm name them."""
    return _processor().isdisjoint({"avx512_bf16", "amx_bf16", "bf16"})


def emulated(tensor: Tensor) -> bool:
    return tensor.dtype == torch.bfloat16 and tensor.is_cpu and emulates_bfloat16()


def rounded(tokens: int, device: torch.device) -> int:
    """Return the length to pad a row to, at most a sixteenth more, so that oneDNN meets few shapes."""
    step = 2 ** tokens.bit_length() // 32
    return (
        -(-tokens // step) * step if step >= ROUND and device.type == "cpu" and prefers_onednn() else tokens
    )


def _pays(*sizes: int) -> bool:
    return math.prod(sizes) >= (WORTH_COMPILING if math.gcd(*sizes) % ROUND else WORTH_REUSING)


def _onednn(left: Tensor, right: Tensor) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(left, right.T, None, "none", [], "")


def product(left: Tensor, right: Tensor, onto: Tensor | None = None) -> Tensor:
    """Return `left @ right`, added in place to `onto` if that is given. No gradient flows."""
    if emulated(left) and left.shape[0] >= WORTH_WIDENING:
        found = product(left.float(), right.float())
    elif left.is_cpu and prefers_onednn() and left.dtype == torch.float32 and _pays(len(left), *right.shape):
        found = _onednn(left, right)
    else:
        return torch.mm(left, right) if onto is None else onto.addmm_(left, right)
    return found.to(left.dtype) if onto is None else onto.add_(found)


def products(rows: Tensor, weights: Sequence[Any]) -> Sequence[Tensor]:
    """Return the outputs of several linear layers for one input.

    Where no gradient is wanted, a weight may also be one that `compact.packed` returned.
    """
    if torch.is_grad_enabled():
        return _Products.apply(rows, *weights)
    return [
        product(rows, weight.T)
        if isinstance(weight, Tensor)
        else torch.ops.quantized.linear_dynamic_fp16(rows, weight)
        for weight in weights
    ]


def weight_gradient(slopes: Tensor, rows: Tensor) -> Tensor:
    """Return `slopes.T @ rows`. oneDNN copies a transposed left side, so the narrower one goes there."""
    return product(slopes.T, rows) if slopes.shape[1] <= rows.shape[1] else product(rows.T, slopes).T


class _Products(Function):
    """The gradients of their input add up in place."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, *weights: Tensor) -> tuple[Tensor, ...]:
        ctx.save_for_backward(rows if any(ctx.needs_input_grad[1:]) else None, *weights)
        return tuple(products(rows, weights))

    @staticmethod
    def backward(ctx: Any, *slopes: Tensor) -> tuple[Tensor | None, ...]:
        rows, *weights = ctx.saved_tensors
        of_rows = None
        if ctx.needs_input_grad[0]:
            for slope, weight in zip(slopes, weights, strict=True):
                of_rows = product(slope, weight, onto=of_rows)
        wanted = zip(slopes, ctx.needs_input_grad[1:], strict=True)
        return of_rows, *(weight_gradient(slope, rows) if needed else None for slope, needed in wanted)


def attention(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, scale: float | None) -> Tensor:
    """Attend, on [batch, heads, tokens, size]. With no additive mask it is causal. Heads may share keys."""
    banded = (
        query.is_cpu and prefers_onednn() and query[0].numel() * key.shape[2] >= WORTH_BANDS * key.shape[1]
    )
    # On those processors the gradient of torch's kernel takes several times as long in bfloat16.
    # A reference's pass has no gradient, but must round as the policy's does. Only inference is exempt.
    slow = query.is_cpu and prefers_onednn() and not query.is_inference()
    if query.dtype.itemsize == 2 and (banded or slow or emulated(query)):
        wide = None if mask is None else mask.float()
        return attention(query.float(), key.float(), value.float(), wide, scale).to(query.dtype)
    if banded and query.dtype == torch.float32:
        return _Banded.apply(query, key, value, mask, query.shape[3] ** -0.5 if scale is None else scale)
    if query.shape[1] != key.shape[1] and not (query.is_cpu or query.dtype.itemsize == 2):
        # A GPU's only float32 kernel that shares keys would hold every score in memory.
        key, value = (each.repeat_interleave(query.shape[1] // key.shape[1], 1) for each in (key, value))
    shared = query.shape[1] != key.shape[1]
    return torch.nn.functional.scaled_dot_product_attention(
        query, key, value, mask, is_causal=mask is None, scale=scale, enable_gqa=shared
    )


def _bands(
    query: Tensor, key: Tensor, mask: Tensor | None, scale: float
) -> Iterator[tuple[Any, Any, Tensor, Tensor]]:
    """Yield each band's index into the queries and into the keys, its scaled queries and their weights."""
    (batch, heads, tokens, size), group = query.shape, query.shape[1] // key.shape[1]
    height = math.ceil(tokens / math.ceil(tokens * group / BAND))
    future = query.new_full((height, height), -torch.inf).triu_(1)
    for item, head, start in itertools.product(
        range(batch), range(0, heads, group), range(0, tokens, height)
    ):
        end = min(start + height, tokens)
        asking = item, slice(head, head + group), slice(start, end)
        asked = item, head // group, slice(end if mask is None else None)
        queries = (query[asking] * scale).reshape(-1, size)
        scores = _onednn(queries, key[asked].T)
        if mask is None:
            scores.view(group, end - start, end)[..., start:].add_(future[: end - start, : end - start])
        else:
            scores.view(group, end - start, -1).add_(mask.expand(batch, heads, tokens, -1)[asking])
        yield asking, asked, queries, scores.softmax(1)


class _Banded(Function):
    """Attention as oneDNN's products, where torch's own kernel would call MKL's. It keeps no scores."""

    @staticmethod
    def forward(
        ctx: Any, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, scale: float
    ) -> Tensor:
        ctx.save_for_backward(query, key, value, mask)
        ctx.scale, mixed = scale, query.new_empty(*query.shape[:3], value.shape[3])
        for asking, asked, _, weights in _bands(query, key, mask, scale):
            mixed[asking] = _onednn(weights, value[asked]).view_as(mixed[asking])
        return mixed

    @staticmethod
    def backward(ctx: Any, slopes: Tensor) -> tuple[Tensor, Tensor, Tensor, None, None]:
        query, key, value, mask = ctx.saved_tensors
        of_query, of_key, of_value = torch.empty_like(query), torch.zeros_like(key), torch.zeros_like(value)
        for asking, asked, queries, weights in _bands(query, key, mask, ctx.scale):
            own = slopes[asking].flatten(0, 1)
            of_scores = torch.ops.aten._softmax_backward_data(
                _onednn(own, value[asked].T), weights, 1, weights.dtype
            )
            of_query[asking] = _onednn(of_scores, key[asked]).view_as(of_query[asking])
            # oneDNN would copy a transposed left side, so the narrow matrices go there.
            of_key[asked].add_(_onednn(queries.T, of_scores).T)
            of_value[asked].add_(_onednn(own.T, weights).T)
        return of_query.mul_(ctx.scale), of_key, of_value, None, None


def gated(gate: Tensor, up: Tensor) -> Tensor:
    """Return SwiGLU's `silu(gate) * up`. If no gradient is wanted, that overwrites `gate`."""
    if gate.requires_grad or up.requires_grad:
        return _Gated.apply(gate, up)
    return torch.nn.functional.silu(gate, inplace=True).mul_(up)


class _Gated(Function):
    """It computes the activation again, which is quicker than finding new memory to keep it in."""

    @staticmethod
    def forward(ctx: Any, gate: Tensor, up: Tensor) -> Tensor:
        ctx.save_for_backward(gate, up)
        return torch.nn.functional.silu(gate).mul_(up)

    @staticmethod
    def backward(ctx: Any, slopes: Tensor) -> tuple[Tensor, Tensor]:
        gate, up = ctx.saved_tensors
        return torch.ops.aten.silu_backward(slopes, gate).mul_(up), torch.nn.functional.silu(gate).mul_(
            slopes
        )


def rms_norm(states: Tensor, weight: Tensor, epsilon: float) -> Tensor:
    if not states.is_cpu:
        return torch.nn.functional.rms_norm(states, weight.shape, weight, epsilon)
    # On a CPU torch composes it of seven passes over the states, and its gradient of twice as many.
    return (
        _RmsNorm.apply(states, weight, epsilon)
        if torch.is_grad_enabled()
        else _normed(states, weight, epsilon)[0]
    )


@functools.cache
def _scalar(value: float) -> Tensor:
    return torch.tensor(value, dtype=torch.float32, device="cpu")


def _normed(states: Tensor, weight: Tensor, epsilon: float) -> tuple[Tensor, Tensor]:
    lengths = torch.linalg.vector_norm(states, 2, -1, True, dtype=torch.float32)
    scales = torch.addcmul(_scalar(epsilon), lengths, lengths, value=1 / states.shape[-1]).rsqrt_()
    return torch.mul(states, scales, out=torch.empty_like(states)).mul_(weight), scales


class _RmsNorm(Function):
    @staticmethod
    def forward(ctx: Any, states: Tensor, weight: Tensor, epsilon: float) -> Tensor:
        normed, scales = _normed(states, weight, epsilon)
        ctx.save_for_backward(states, weight, scales)
        return normed

    @staticmethod
    def backward(ctx: Any, slopes: Tensor) -> tuple[Tensor, Tensor | None, None]:
        states, weight, scales = ctx.saved_tensors
        # This is layer norm's gradient at a mean of zero, with the term that the mean takes away put back.
        wanted = [True, ctx.needs_input_grad[1], False]
        of_states, of_weight, _ = torch.ops.aten.native_layer_norm_backward(
            slopes, states, weight.shape, torch.zeros_like(scales), scales, weight.float(), None, wanted
        )
        taken = (slopes @ weight)[..., None] * scales / len(weight)
        return of_states.add_(taken.to(states.dtype)), of_weight, None


def rotated(states: Tensor, cosines: Tensor, sines: Tensor) -> Tensor:
    """Return the rotary embedding of [tokens, heads, size]. The first half of `sines` is negated."""
    if torch.is_grad_enabled():
        return _Rotation.apply(states, cosines, sines)
    return states.roll(states.shape[2] // 2, 2).mul_(sines).addcmul_(states, cosines)


class _Rotation(Function):
    """Its gradient is the opposite rotation."""

    @staticmethod
    def forward(ctx: Any, states: Tensor, cosines: Tensor, sines: Tensor) -> Tensor:
        ctx.save_for_backward(cosines, sines)
        return rotated(states, cosines, sines)

    @staticmethod
    def backward(ctx: Any, slopes: Tensor) -> tuple[Tensor, None, None]:
        cosines, sines = ctx.saved_tensors
        return rotated(slopes, cosines, -sines), None, None
