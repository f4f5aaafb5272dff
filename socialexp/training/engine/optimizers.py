"""The optimizer interface, and its implementation without DeepSpeed: AdamW or Muon."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from socialexp.pipeline import runtime
from socialexp.training.engine.packing import packed_attention, runs
from socialexp.training.engine.settings import TrainingSettings

MOMENTUM = 0.95
NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
ITERATIONS = 5
BATCHED = 2**20
"""Small matrices of one shape are orthogonalised together, up to this many numbers at once."""
ADAM_RMS = 0.2
"""The typical RMS of an Adam update. Muon's are scaled to it, so that one learning rate serves both."""


class Muon(torch.optim.AdamW):
    """Each of `matrices` steps along its orthogonalised momentum (Liu et al., arXiv 2502.16982).

    AdamW takes the rest. Both use AdamW's state keys, so checkpoints are alike. `torch.optim.Muon` is not
    used: it orthogonalises in bfloat16, which most CPUs lack, and it does not handle embeddings or norms.
    """

    def __init__(
        self, parameters: Iterable[Tensor], matrices: Collection[Tensor], weight_decay: float
    ) -> None:
        super().__init__(parameters, weight_decay=weight_decay, fused=True)
        alike = defaultdict(list)
        for matrix in matrices:
            alike[matrix.shape].append(matrix)
        self._batches = [
            batch for same in alike.values() for batch in runs(same, lambda each, _: each.numel(), BATCHED)
        ]

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        rate, decay = (self.param_groups[0][key] for key in ("lr", "weight_decay"))
        for batch in self._batches:
            if not (matrices := [matrix for matrix in batch if matrix.grad is not None]):
                continue
            directions = orthogonalised(torch.stack([self._momentum(matrix) for matrix in matrices]))
            for matrix, direction in zip(matrices, directions, strict=True):
                size = rate * ADAM_RMS * max(matrix.shape) ** 0.5
                matrix.mul_(1 - rate * decay).add_(direction, alpha=-size)
                matrix.grad = None  # AdamW skips a parameter that has no gradient.
        super().step()

    def _momentum(self, matrix: Any) -> Tensor:
        """Update the matrix's momentum, and return its Nesterov form."""
        state = self.state[matrix]
        if not state:
            state.update(exp_avg=torch.zeros_like(matrix), exp_avg_sq=matrix.new_zeros(()))
        return matrix.grad.lerp_(state["exp_avg"].lerp_(matrix.grad, 1 - MOMENTUM), MOMENTUM)


def orthogonalised(matrices: Tensor) -> Tensor:
    """Return a batch of matrices with their singular values moved near 1, by Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT.contiguous()).mT
    a, b, c = NEWTON_SCHULZ
    matrices = matrices / torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True).clamp(min=1e-7)
    for _ in range(ITERATIONS):
        gram = matrices @ matrices.mT
        factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        factor.diagonal(dim1=1, dim2=2).add_(a)
        matrices = factor @ matrices
    return matrices


MOMENTS = ("exp_avg", "exp_avg_sq")


class Optimizer(ABC):
    """AdamW or Muon on a model's trainable parameters, with fp32 state. Every rank makes the same calls."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self.trainable = {name: p for name, p in model.named_parameters() if p.requires_grad}
        self.updates = 0
        self._routers = [
            module for module in model.modules() if any("jitter" in name for name in vars(module))
        ]

    @contextmanager
    def passes(self) -> Iterator[Any]:
        """Yield the module to call in the model's place. Forward and backward passes run in this block."""
        for router in self._routers:  # In training mode it would pick other experts than the sampler did.
            router.training = False
        with packed_attention(self.model):
            yield self.model

    @abstractmethod
    def backward(self, loss: Tensor) -> None:
        """Accumulate the gradient of `loss`. A step's gradient is the sum over all passes of all ranks."""

    @abstractmethod
    def step(self, rate: float) -> float:
        """Clip the gradient and apply it. Returns its norm before clipping."""

    @contextmanager
    def whole(self) -> Iterator[Any]:
        """Yield the unsharded model, for inference that may differ between ranks."""
        try:
            yield self.model.eval()
        finally:
            self.model.train()

    @abstractmethod
    def tensor(self, name: str, kind: str) -> Tensor:
        """Return a trainable parameter's unsharded fp32 "weight", or one of its `MOMENTS`."""

    @abstractmethod
    def restore(
        self, read: Callable[[str, str], Tensor], updates: int, idle: Callable[[Any], Tensor]
    ) -> None:
        """Load the tensors that `tensor` returned. `idle` computes a dummy loss from the model."""

    def close(self) -> None:  # noqa: B027
        """Release the resources that would otherwise outlive the optimizer."""


class PlainOptimizer(Optimizer):
    """Plain data parallelism: every rank holds all weights, gradients and optimizer state."""

    def __init__(self, model: Any, settings: TrainingSettings) -> None:
        super().__init__(model)
        self._max_norm = settings.max_grad_norm
        # Small updates vanish in bf16, so such parameters get fp32 master copies.
        self._masters = {
            name: p if p.dtype == torch.float32 else p.detach().float() for name, p in self.trainable.items()
        }
        self._copies = [(p, self._masters[n]) for n, p in self.trainable.items() if self._masters[n] is not p]
        self._adam = torch.optim.AdamW(self._masters.values(), weight_decay=settings.weight_decay, fused=True)
        if settings.optimizer == "muon":
            matrices = [p for name, p in self._masters.items() if p.ndim == 2 and ".layers." in name]
            self._adam = Muon(self._masters.values(), matrices, settings.weight_decay)

    def backward(self, loss: Tensor) -> None:
        loss.backward()
        for parameter, master in self._copies:
            if parameter.grad is not None:
                master.grad = (
                    parameter.grad.float() if master.grad is None else master.grad.add_(parameter.grad)
                )
                parameter.grad = None

    def step(self, rate: float) -> float:
        if runtime.current().ranks.size > 1:
            gradients = [master.grad for master in self._masters.values() if master.grad is not None]
            for transfer in [torch.distributed.all_reduce(grad, async_op=True) for grad in gradients]:
                transfer.wait()
        norm = torch.nn.utils.clip_grad_norm_(self._masters.values(), self._max_norm)
        self._adam.param_groups[0]["lr"] = rate
        self._adam.step()
        self._adam.zero_grad()
        self._copy_down()
        self.updates += 1
        return norm.item()

    @torch.no_grad()
    def _copy_down(self) -> None:
        for parameter, master in self._copies:
            parameter.copy_(master)

    def tensor(self, name: str, kind: str) -> Tensor:
        master = self._masters[name]
        return master if kind == "weight" else self._adam.state[master][kind]

    def restore(
        self, read: Callable[[str, str], Tensor], updates: int, idle: Callable[[Any], Tensor]
    ) -> None:
        for name, master in self._masters.items():
            master.data.copy_(read(name, "weight"))
            state = {kind: read(name, kind) for kind in MOMENTS} | {"step": torch.tensor(float(updates))}
            self._adam.state[master] = {
                key: value.to(master.device, copy=True) for key, value in state.items()
            }
        self._copy_down()
        self.updates = updates
