"""Which weights a local model has, how they are loaded, and whether they fit this machine."""

import dataclasses
import math
from abc import ABC
from typing import Annotated, Any, Literal, Self

import pydantic

from socialexp.errors import UserError
from socialexp.models.chat import ChatModel
from socialexp.models.local import devices, template
from socialexp.models.local.devices import GIB
from socialexp.models.local.engine import Vllm
from socialexp.models.local.support import Support, support, text_config
from socialexp.models.local.weights import Unavailable, Weights, locate, tensor_shapes
from socialexp.models.messages import QWEN3_THINKING, Sampling
from socialexp.pipeline import runtime
from socialexp.pipeline.component import Count, Positive, component, unkeyed
from socialexp.pipeline.stages import Stage

BYTES = {"float32": 4, "bfloat16": 2, "float16": 2}
RESERVED_KV_GIB = 2.0
"""What a check of memory counts for a KV cache that is sized from free memory."""
CPU_PARAMETERS = 10**9
"""From this size on, `device=auto` does not fall back to the CPU beside GPUs that torch cannot use [ours]."""
SMALLER = "scale=laptop runs any experiment with a small model on a CPU."


@component
class Lora:
    """The settings of a LoRA adapter."""

    rank: Count = 8
    alpha: Positive = 16
    targets: Literal["all-linear"] | tuple[str, ...] = "all-linear"
    """The layers to adapt: all linear layers, or a list of names such as q_proj and v_proj."""


@component
class LocalSettings(ChatModel, ABC):
    """What is known of a local model without loading it. conf/model/_local.yaml explains the fields."""

    name: str = dataclasses.field(metadata={"keyed": False})
    """Where the weights lie. They are keyed by their content, so moving them redoes nothing."""

    revision: str | None = unkeyed(None)
    """A hub branch, tag or commit."""
    dtype: Literal["float32", "bfloat16", "float16"] = "float32"
    device: Annotated[str, pydantic.Field(pattern=r"^(auto|cpu|cuda(:\d+)?)$")] = unkeyed("auto")
    thinking: bool = False
    """The chat template's thinking switch (Qwen3's), unless a request sets it."""
    context: Count | None = None
    """The most tokens in a prompt and its reply. None is the model's own limit."""
    lora: Lora | None = dataclasses.field(default_factory=Lora)
    """The LoRA adapter that training adds. None means full fine-tuning."""
    gradient_checkpointing: bool = unkeyed(False)
    trained: Stage | None = None
    """The stage whose weights replace those of `name`."""
    batch_size: Count = unkeyed(64)
    """The most replies that are generated at once."""
    kv_cache_gib: Positive | None = unkeyed(2.0)
    """The GiB of KV cache for running requests, and again for prefixes. None sizes both from free memory."""
    engine: Vllm | None = unkeyed(None)
    """What generates its replies, if not this process's decoder. It is keyed through `contents`, if set."""
    generates: bool = unkeyed(True)
    """False in a stage that only trains it, and has dropped its engine."""

    def with_weights(self, stage: Stage) -> Self:
        """Return this model with the weights that `stage` saves in its `adapter/` (PEFT) or `model/`."""
        return dataclasses.replace(self, trained=stage)

    def start(self) -> Weights:
        """Return the model's files before any training."""
        return locate(self.name, self.revision)

    def config(self) -> dict[str, Any]:
        """Return the language model's config, which is known before any weights are downloaded or trained."""
        return text_config(self.start().config())

    def support(self) -> Support:
        return support(self.start().config())

    def known_files(self) -> Weights | None:
        """Return `start()`, or None if the files are not to be had yet. A plan is made without them."""
        try:
            return self.start()
        except Unavailable:
            return None

    def weights(self) -> Weights:
        """Return the model's files after training. The stage `trained` must have been built."""
        start = self.start()
        return start.after(self.trained.folder) if self.trained else start

    def contents(self) -> list[str | None] | None:
        try:
            return [*self.start().identity(), self.rating_prompts(), *self.engine_identity()]
        except Unavailable:
            # A plan can still be made. `check` keeps any stage from running on it.
            return [self.name, self.revision]

    def engine_identity(self) -> list[str]:
        """Return what the engine adds to cache keys. The local decoder adds nothing."""
        return [self.engine.identity()] if self.engine else []

    def adaptations(self) -> list[str]:
        """Name the ways in which this model is run otherwise than most. They are part of its identity."""
        if (start := self.known_files()) is None:
            return []
        quirks, stops = template.quirks(start), start.generation_config().get("eos_token_id")
        needed = {
            "system message": quirks.drops_system,
            "stop token": quirks.end_of_turn not in (None, *(stops if isinstance(stops, list) else [stops])),
            "packing": not self.support().packs,
            "fixed date": "strftime_now" in start.chat_template(),
        }
        return [name for name, applies in needed.items() if applies]

    def reasons(self, thinking: bool | None) -> bool:
        """Return whether the model reasons before it replies to a request with this `thinking`."""
        start, thinking = self.known_files(), self.thinking if thinking is None else thinking
        return start is not None and template.reasons(start.chat_template(), thinking)

    def reasoning_sampling(self, thinking: bool | None) -> Sampling | None:
        if not self.reasons(thinking):
            return None
        given = self.start().generation_config()
        if given.get("do_sample") and given.get("temperature"):
            return Sampling(given["temperature"], given.get("top_p"), given.get("top_k") or None)
        return QWEN3_THINKING if self.config().get("model_type", "").startswith("qwen3") else None

    def parameters(self) -> int:
        """Return the parameter count without adapters. It needs no downloaded or trained weights."""
        return sum(map(math.prod, tensor_shapes(self.start().base).values()))

    def kv_cache_bytes(self) -> float:
        """Return the bytes to count for its KV cache. Its prefix cache may take as many again."""
        return (self.kv_cache_gib or RESERVED_KV_GIB) * GIB

    def weight_bytes(self) -> int:
        return self.parameters() * BYTES[self.dtype]

    def check(self) -> None:
        try:
            start = self.start()
        except UserError as error:
            hint = f" {SMALLER}" if isinstance(error, Unavailable) else ""
            raise UserError(f"{self.role}.name: {error}{hint}") from None
        if not start.chat_template():
            raise UserError(
                f"{self.role}.name: {self.name} has no chat template. Choose its instruction-tuned version."
            )
        if missing := start.unembedded_tokens(self.config().get("vocab_size", math.inf)):
            raise UserError(
                f"{self.role}.name: the tokenizer of {self.name} adds {missing[0]}, and the adapter has no "
                "embedding for it. Save the adapter again with save_embedding_layers=True."
            )
        limit = self.config().get("max_position_embeddings")
        if self.context and limit and self.context > limit:
            raise UserError(f"{self.name} reads at most {limit} tokens. Lower {self.role}.context.")
        if self.decodes_here:
            self.check_memory(self.weight_bytes() + self.kv_cache_bytes(), "run")
            self.check_decoder()

    @property
    def decodes_here(self) -> bool:
        """Whether the local decoder generates its replies."""
        return self.generates and not self.engine

    def check_decoder(self) -> None:
        """Raise `UserError` unless the local decoder can run this architecture."""
        if not self.support().decodes:
            raise UserError(
                f"{self.role}.name: the local decoder needs plain or sliding-window attention of one shape "
                f"in every layer, and {self.name} ({self.config().get('model_type')}) has another kind. Set "
                f"engine=vllm, or serve it yourself and set {self.role}=api."
            )

    def check_memory(self, needed: float, purpose: str) -> None:
        """Raise `UserError` unless its device has `needed` bytes. `purpose` is a verb, such as "train"."""
        if runtime.current().submitting:
            return
        try:
            device = devices.resolve(self.device)
        except UserError as error:
            raise UserError(f"{error} Set {self.role}.device to one that it has, or to cpu.") from None
        fell_back = self.device == "auto" and device == "cpu"
        if fell_back and (remedy := devices.unusable_gpus()) and self.parameters() >= CPU_PARAMETERS:
            raise UserError(f"{remedy} To {purpose} {self.name} on the CPU, set {self.role}.device=cpu.")
        if needed > (available := devices.memory(device)):
            raise UserError(
                f"{self.name} needs about {needed / GIB:.0f} GiB to {purpose} in {self.dtype}, and {device} "
                f"has {available / GIB:.0f} GiB for this process. Use a larger machine or a smaller "
                f"{self.role}.name. {SMALLER}"
            )
