"""Faster forward functions for a network's layers, shared by the learner and the decoder.

A linear layer adds its LoRA update in place, where peft makes three more tensors of the output's size. A
plain transformer's whole stack is replaced too. The values and gradients are those of transformers' own code.
"""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Protocol

import torch
from peft.tuners import lora
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from transformers import CONFIG_MAPPING, MODEL_MAPPING
from transformers.modeling_outputs import BaseModelOutputWithPast

from socialexp.models.local import compact
from socialexp.models.local.kernels import gated, products, rms_norm, rotated
from socialexp.models.local.support import PLAIN
from socialexp.pipeline import runtime

Forward = Callable[..., Any]
_PLAIN_BODIES = {MODEL_MAPPING[CONFIG_MAPPING[name]] for name in PLAIN}


class Row(Protocol):
    """Many sequences in one row of tokens. A network is given it as `row`, and it does their attention."""

    kept: Tensor | None
    """The places, in order, whose outputs are used. None means all. The last layer skips the others."""

    def attend(
        self, query: Tensor, key: Tensor, value: Tensor, scale: float | None, window: int | None, last: bool
    ) -> Tensor:
        """Attend, on [tokens, heads, size]. With `last`, the output has the `kept` tokens alone."""


def attended(
    row: Row, query: Tensor, key: Tensor, value: Tensor, options: Mapping[str, Any]
) -> tuple[Tensor, None]:
    """Do a row's attention in the shapes of transformers' interface, for a layer that is not replaced."""
    query, key, value = (part.squeeze(0).transpose(0, 1) for part in (query, key, value))
    mixed = row.attend(query, key, value, options.get("scaling"), options.get("sliding_window"), last=False)
    return mixed[None], None


def fused(network: Any, *, inference: bool = False) -> AbstractContextManager[None]:
    """Return a context in which the network's layers are fused.

    With `inference`, the weights must not change inside it, and no gradient flows.
    """
    if runtime.current().trainer.zero_stage == 3 and not inference:
        return forwards_replaced({})  # ZeRO-3 gathers a weight only when its own module is called.
    linears = functools.partial(_Linears, fixed=inference, compacts=inference and compact.suits(network))
    return forwards_replaced(dict(_forwards(network, linears)))


def _forwards(module: Any, linears: Callable[..., "_Linears"]) -> Iterator[tuple[nn.Module, Forward]]:
    if _is_plain(module):
        yield module, _Stack(module, linears)
    elif can_fuse(module):
        yield module, linears([module]).forward
    elif not isinstance(module, lora.LoraLayer):
        for child in module.children():
            yield from _forwards(child, linears)


def _is_plain(body: Any) -> bool:
    """Return whether this is a stack of the layers that `_Layer` computes, none exchanged or hooked."""
    if type(body) not in _PLAIN_BODIES or body.config.hidden_act != "silu":
        return False
    for name, part in (*body.layers.named_modules(), ("norm", body.norm)):
        if part._forward_hooks or part._forward_pre_hooks or "forward" in vars(part):
            return False
        if name.endswith("_proj") and not can_fuse(part):
            return False
        if name.endswith(("self_attn", "mlp", "norm")) and type(part).__module__ != type(body).__module__:
            return False
    return True


def can_fuse(layer: Any) -> bool:
    """Return whether this is a linear layer, with no adapters or with plain LoRA without dropout."""
    if type(layer) is not lora.Linear:
        return type(layer) is nn.Linear
    unusual = layer.lora_variant or layer.merged or layer.disable_adapters
    dropping = any(each.training and getattr(each, "p", 0) for each in layer.lora_dropout.values())
    return type(layer.base_layer) is nn.Linear and not unusual and not dropping


class _Linears:
    """Linear layers that read one input. Adapters compute in its dtype, as under autocast and in vLLM."""

    def __init__(self, layers: Sequence[Any], fixed: bool, compacts: bool) -> None:
        bases = [getattr(layer, "base_layer", layer) for layer in layers]
        self._dtype = bases[0].weight.dtype
        self._weights = [compact.packed(base) if compacts else base.weight for base in bases]
        self._biases = [(index, base.bias, 1.0) for index, base in enumerate(bases) if base.bias is not None]
        self._adapters = [
            (index, layer.lora_A[name], layer.lora_B[name], layer.scaling[name])
            for index, layer in enumerate(layers)
            for name in getattr(layer, "active_adapters", ())
            if name in layer.lora_A
        ]
        self._biases += [
            (index, up.bias, scale) for index, _, up, scale in self._adapters if up.bias is not None
        ]
        self._factors = functools.cache(self._cast_factors) if fixed else self._cast_factors

    def _cast_factors(self) -> tuple[Tensor, list[Tensor]]:
        """Return all adapters' down projections as one matrix, and each one's up projection."""
        down = torch.cat([down.weight for _, down, _, _ in self._adapters]).to(self._dtype)
        return down, [up.weight.to(self._dtype).T for _, _, up, _ in self._adapters]

    def __call__(self, rows: Tensor) -> Sequence[Tensor]:
        if self._adapters:
            down, ups = self._factors()
            *outputs, lows = products(rows, [*self._weights, down])
            for (index, _, _, scale), low, up in zip(
                self._adapters, lows.split([len(up) for up in ups], 1), ups, strict=True
            ):
                outputs[index].addmm_(low, up, alpha=scale)
        else:
            outputs = [*products(rows, self._weights)]
        for index, bias, scale in self._biases:
            outputs[index].add_(bias, alpha=scale)
        return outputs

    def forward(self, inputs: Tensor) -> Tensor:
        [outputs] = self(inputs.reshape(-1, inputs.shape[-1]))
        return outputs.view(*inputs.shape[:-1], outputs.shape[1])


def _norm(module: Any) -> Forward:
    return functools.partial(rms_norm, weight=module.weight, epsilon=module.variance_epsilon)


class _Stack:
    """The body of Llama, Qwen2 or Qwen3, on a `Row`. Without one, transformers' own code runs."""

    def __init__(self, body: Any, linears: Callable[..., _Linears]) -> None:
        self._body, self._norm = body, _norm(body.norm)
        self._layers = [_Layer(layer, linears, last=layer is body.layers[-1]) for layer in body.layers]

    def __call__(self, input_ids: Tensor | None = None, *, row: Row | None = None, **options: Any) -> Any:
        body = self._body
        if row is None:
            return type(body).forward(body, input_ids, **options)
        embedded = body.embed_tokens(input_ids)
        cosines, sines = (
            each.transpose(0, 1) for each in body.rotary_emb(embedded, position_ids=options["position_ids"])
        )
        sines[..., : sines.shape[2] // 2].neg_()
        hidden = embedded.squeeze(0)
        for layer in self._layers:
            if layer.recomputes and torch.is_grad_enabled():
                hidden = checkpoint(layer, hidden, cosines, sines, row, use_reentrant=False)
            else:
                hidden = layer(hidden, cosines, sines, row)
        hidden = self._norm(hidden)
        if row.kept is not None:
            hidden = hidden.new_zeros(embedded.shape[1:]).index_copy_(0, row.kept, hidden)
        return BaseModelOutputWithPast(hidden[None])


class _Layer:
    def __init__(self, layer: Any, linears: Callable[..., _Linears], last: bool) -> None:
        attention, mlp = layer.self_attn, layer.mlp
        self._last, self._size, self._scale = last, attention.head_dim, attention.scaling
        self.recomputes = layer.training and layer.gradient_checkpointing
        self._window = getattr(attention, "sliding_window", None)
        self._norms = _norm(layer.input_layernorm), _norm(layer.post_attention_layernorm)
        self._head_norms = [
            _norm(getattr(attention, n)) for n in ("q_norm", "k_norm") if hasattr(attention, n)
        ]
        self._qkv = linears([attention.q_proj, attention.k_proj, attention.v_proj])
        self._out, self._gate_up = linears([attention.o_proj]), linears([mlp.gate_proj, mlp.up_proj])
        self._down = linears([mlp.down_proj])

    def __call__(self, hidden: Tensor, cosines: Tensor, sines: Tensor, row: Row) -> Tensor:
        shape = hidden.shape[0], -1, self._size
        query, key, value = (part.view(shape) for part in self._qkv(self._norms[0](hidden)))
        if self._head_norms:
            query, key = self._head_norms[0](query), self._head_norms[1](key)
        query, key = rotated(query, cosines, sines), rotated(key, cosines, sines)
        mixed = row.attend(query, key, value, self._scale, self._window, self._last)
        if self._last and row.kept is not None:
            hidden = hidden.index_select(0, row.kept)
        hidden = self._out(mixed.flatten(1))[0].add_(hidden)
        return self._down(gated(*self._gate_up(self._norms[1](hidden))))[0].add_(hidden)


@contextmanager
def forwards_replaced(forwards: Mapping[Any, Forward]) -> Iterator[None]:
    """Give these modules other forward functions for the duration of the block."""
    before = {module: vars(module).get("forward") for module in forwards}
    for module, forward in forwards.items():
        vars(module)["forward"] = forward
    try:
        yield
    finally:
        for module, earlier in before.items():
            del vars(module)["forward"]
            if earlier:
                vars(module)["forward"] = earlier
