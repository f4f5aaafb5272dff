"""DeepSpeed ZeRO, stages 2 and 3."""

import copy
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import deepspeed
import torch
from deepspeed import utils as fragments
from deepspeed.runtime.zero.parameter_offload import FWD_MODULE_STACK
from torch import Tensor
from transformers.integrations.deepspeed import HfDeepSpeedConfig, unset_hf_deepspeed_config

from socialexp.pipeline import runtime
from socialexp.training.engine.optimizers import MOMENTS, Optimizer
from socialexp.training.engine.settings import TrainingSettings
from socialexp.training.engine.sizing import BUCKET, LIVE_PARAMETERS

# On a CPU, DeepSpeed would spend minutes compiling a shared-memory transport, and hang on the lock of a
# compilation that was killed. It reads this table for nothing else, and gloo needs no compiler.
deepspeed.ops.__compatible_ops__ = {}
# DeepSpeed calls collectives by deprecated names, and torch would warn of it in every pass.
warnings.filterwarnings("ignore", r"`torch\.distributed\.\w+` is deprecated", FutureWarning)


def _config(dtype: torch.dtype) -> dict[str, Any]:
    job = runtime.current()
    stage = job.trainer.zero_stage
    zero: dict[str, Any] = {"stage": stage}
    if stage == 3:
        zero["stage3_param_persistence_threshold"] = 0
        zero["stage3_prefetch_bucket_size"] = BUCKET
        zero["stage3_max_live_parameters"] = zero["stage3_max_reuse_distance"] = LIVE_PARAMETERS
    if job.trainer.offload:
        zero["offload_optimizer"] = {"device": "cpu"}
        if stage == 3:
            zero["offload_param"] = {"device": "cpu"}
    return {
        "zero_optimization": zero,
        "bf16": {"enabled": dtype == torch.bfloat16},
        "data_types": {"grad_accum_dtype": "fp32"},
        # A step has as many passes as its samples need, so the batch size here is a formality.
        "managed_gradient_accumulation": False,
        "train_micro_batch_size_per_gpu": 1,
        "train_batch_size": job.ranks.size,
        # torch's fused AdamW serves for offloading too, and needs no compiler.
        "zero_force_ds_cpu_optimizer": False,
    }


@contextmanager
def sharding(dtype: torch.dtype) -> Iterator[None]:
    """Have transformers treat models as sharded. The switch is global, so a judge must load outside this."""
    switch = HfDeepSpeedConfig(_config(dtype))  # It is active while a reference to it exists.
    try:
        yield
    finally:
        unset_hf_deepspeed_config()
        del switch


class ZeroOptimizer(Optimizer):
    """AdamW under DeepSpeed ZeRO, which shards the optimizer state, gradients and (in stage 3) weights."""

    def __init__(self, model: Any, settings: TrainingSettings) -> None:
        super().__init__(model)
        trainer = runtime.current().trainer
        self._sharded = trainer.zero_stage == 3
        self._dtype = model.get_input_embeddings().weight.dtype
        config = _config(self._dtype)
        config["gradient_clipping"] = settings.max_grad_norm
        elements = sum(getattr(p, "ds_numel", p.numel()) for p in self.trainable.values())
        config["zero_optimization"]["reduce_bucket_size"] = min(BUCKET, elements)
        precise = [name for name, p in self.trainable.items() if p.dtype != self._dtype]
        if len(precise) == len(self.trainable) and not self._sharded:
            config["bf16"]["enabled"] = False  # ZeRO-2 would round the fp32 trainable weights to bf16.
        elif precise and self._sharded and not trainer.offload:
            config["data_types"]["keep_in_fp32_modules"] = precise

        self._twin = _hollow_copy(model) if self._sharded else None
        self._adam = torch.optim.AdamW(
            self.trainable.values(), weight_decay=settings.weight_decay, fused=True
        )
        runtime.current().ranks.barrier()  # Ranks load at their own pace, and the GPUs' collectives time out.
        self._engine = deepspeed.initialize(model=model, optimizer=self._adam, config=config)[0]

    @contextmanager
    def passes(self) -> Iterator[Any]:
        with sharding(self._dtype), super().passes():
            yield self._engine

    def backward(self, loss: Tensor) -> None:
        self._engine.backward(loss * runtime.current().ranks.size)  # DeepSpeed averages over the ranks.

    def step(self, rate: float) -> float:
        for group in self._adam.param_groups:
            group["lr"] = rate
        self._engine.step()
        self.updates += 1
        norm = float(self._engine.get_global_grad_norm())
        return norm if self._engine.was_step_applied() else float("nan")

    @contextmanager
    def whole(self) -> Iterator[Any]:
        if self._twin is None:
            with super().whole() as model:
                yield model
            return
        # ZeRO-3's hooks would make every forward pass a collective call. The twin is a copy without them.
        pairs = list(zip(self._twin.parameters(), self.model.parameters(), strict=True))
        runtime.current().ranks.barrier()  # Another rank may still be sampling or saving.
        with deepspeed.zero.GatheredParameters([sharded for _, sharded in pairs]):
            for hollow, sharded in pairs:
                hollow.data = sharded.data
            try:
                yield self._twin
            finally:
                for hollow, _ in pairs:
                    hollow.data = hollow.new_empty(0)

    def tensor(self, name: str, kind: str) -> Tensor:
        if kind == "weight":
            return fragments.safe_get_full_fp32_param(self.trainable[name])
        return fragments.safe_get_full_optimizer_state(self.trainable[name], kind)

    def restore(
        self, read: Callable[[str, str], Tensor], updates: int, idle: Callable[[Any], Tensor]
    ) -> None:
        for name in self.trainable:
            self._set(name, "weight", read(name, "weight"))
        # A step that changes nothing copies the fp32 weights into the model and creates Adam's state.
        with self.passes() as model:
            self.backward(idle(model) * 0)
        self.step(0.0)
        for name in self.trainable:
            for kind in MOMENTS:
                self._set(name, kind, read(name, kind))
        for state in self._adam.state.values():
            state["step"] += updates - 1
        self.updates = updates

    def _set(self, name: str, kind: str, value: Tensor) -> None:
        parameter, ranks = self.trainable[name], runtime.current().ranks
        if self._sharded:
            # DeepSpeed's setters for whole tensors fail on a size that the ranks do not divide.
            padded = torch.nn.functional.pad(value.flatten(), (0, -value.numel() % ranks.size))
            value = padded.chunk(ranks.size)[ranks.rank]
            set_weight = fragments.safe_set_local_fp32_param
            set_moment = fragments.safe_set_local_optimizer_state
        else:
            set_weight = fragments.safe_set_full_fp32_param
            set_moment = fragments.safe_set_full_optimizer_state
        if kind == "weight":
            set_weight(parameter, value)
        else:
            set_moment(parameter, value, kind)

    def close(self) -> None:
        self._engine.destroy()
        # ZeRO-3 pushes a module when its forward starts, and pops it when it returns. Checkpointing cuts each
        # recomputation short, so modules stay on this global stack, and keep the model and the engine alive.
        FWD_MODULE_STACK.clear()


def _hollow_copy(model: Any) -> Any:
    """Return a copy of the model with the same modules and buffers, but with empty parameters."""
    device = deepspeed.get_accelerator().current_device_name()
    hollow = {
        id(p): torch.nn.Parameter(torch.empty(0, dtype=p.dtype, device=device), requires_grad=False)
        for p in model.parameters()
    }
    return copy.deepcopy(model, hollow).to(device).eval()
