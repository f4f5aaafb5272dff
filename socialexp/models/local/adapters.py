"""LoRA layers that add their update in place. peft's make three more tensors of the output's size."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from peft.tuners import lora
from torch import Tensor, nn
from torch.nn.functional import linear

from socialexp.pipeline import runtime

Forward = Callable[[Tensor], Tensor]


def fused_adapters(network: Any) -> AbstractContextManager[None]:
    """Return a context in which the network's plain LoRA layers are fused. Gradients flow as usual."""
    # ZeRO-3 gathers a weight only when its own module is called.
    layers = [] if runtime.current().trainer.zero_stage == 3 else filter(can_fuse, network.modules())
    return forwards_replaced({layer: fused(layer, layer.base_layer.forward) for layer in layers})


def can_fuse(layer: Any) -> bool:
    """Return whether this is a linear layer with plain LoRA adapters of its own dtype, and no dropout."""
    if type(layer) is not lora.Linear or type(layer.base_layer) is not nn.Linear:
        return False
    if layer.lora_variant or layer.merged or layer.disable_adapters:
        return False
    dropping = any(each.training and getattr(each, "p", 0) for each in layer.lora_dropout.values())
    return not dropping and all(p.dtype == layer.base_layer.weight.dtype for p in layer.lora_A.parameters())


def fused(layer: Any, base: Forward) -> Forward:
    """Return a LoRA layer's forward function, in which `base` multiplies by the base weights."""
    names = [name for name in layer.active_adapters if name in layer.lora_A]
    factors = [
        (layer.lora_A[n].weight, layer.lora_B[n].weight, layer.lora_B[n].bias, layer.scaling[n])
        for n in names
    ]

    def forward(inputs: Tensor) -> Tensor:
        rows = inputs.flatten(0, -2)
        outputs = base(rows)
        for down, up, bias, scale in factors:
            outputs.addmm_(linear(rows, down), up.t(), alpha=scale)
            if bias is not None:
                outputs.add_(bias, alpha=scale)
        return outputs.view(*inputs.shape[:-1], outputs.shape[1])

    return forward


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
