"""The memory that training takes on each device at any micro-batch size, calculated from a model's config."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from socialexp.models.local.heads import Heads
from socialexp.models.local.model import LocalModel
from socialexp.models.local.settings import BYTES
from socialexp.models.local.support import PLAIN
from socialexp.pipeline.ranks import Trainer

FP32 = 4
BUCKET = 50_000_000
"""The most elements that ZeRO sends at once."""
LIVE_PARAMETERS = 500_000_000
"""The most parameters that ZeRO-3 keeps gathered during a pass."""
LOGITS_AT_ONCE = {"cpu": 2**23, "cuda": 2**27}
"""The most logits that the learner holds at once, by kind of device."""


@dataclass(frozen=True)
class Shape:
    """The dimensions of a dense decoder with gated MLPs, such as Qwen or Llama."""

    layers: int
    hidden: int
    mlp: int
    queries: int
    """The total width of the query heads. `keys` is the total width of the key heads."""
    keys: int
    vocabulary: int
    tied: bool
    others: int = 0
    """The number of parameters that these dimensions leave out, such as norms, biases and experts."""
    plain: bool = False
    """Whether its layers can be fused whole."""

    @classmethod
    def of(cls, config: Mapping[str, Any]) -> Self | None:
        """Read the shape from a transformers config. Return None for a config of another kind."""
        if {"hidden_size", "intermediate_size", "num_attention_heads", "num_hidden_layers"} - set(config):
            return None
        heads = Heads.of(config.get)
        return cls(
            layers=config["num_hidden_layers"],
            hidden=config["hidden_size"],
            mlp=config["intermediate_size"],
            queries=heads.queries * heads.size,
            keys=heads.keys * heads.size,
            vocabulary=config["vocab_size"],
            tied=config.get("tie_word_embeddings", False),
            plain=config.get("model_type") in PLAIN,
        )

    def linears(self) -> dict[str, tuple[int, int]]:
        """Return the input and output width of each linear layer in a decoder layer."""
        attention = {"q_proj": self.queries, "k_proj": self.keys, "v_proj": self.keys}
        widening = attention | {"gate_proj": self.mlp, "up_proj": self.mlp}
        narrowing = {"o_proj": (self.queries, self.hidden), "down_proj": (self.mlp, self.hidden)}
        return {name: (self.hidden, width) for name, width in widening.items()} | narrowing

    @property
    def parameters(self) -> int:
        embeddings = self.vocabulary * self.hidden * (1 if self.tied else 2)
        layer = sum(inputs * outputs for inputs, outputs in self.linears().values())
        return embeddings + self.layers * layer + self.others


def shape_of(model: LocalModel) -> Shape:
    """Return a shape with all of the model's parameters. For an unknown kind of config, it has only those."""
    shape = Shape.of(model.config()) or Shape(0, 0, 0, 0, 0, 0, tied=True)
    return replace(shape, others=max(0, model.parameters() - shape.parameters))


@dataclass(frozen=True)
class Memory:
    """The memory that one or more models need on one device, in bytes."""

    resting: float = 0
    """The bytes that are always held: weights, gradients and the optimizer's state."""
    sampling: float = 0
    """The extra bytes while RL samples and scores, or while ZeRO-3 gathers the model to save it."""

    @property
    def peak(self) -> float:
        return self.resting + self.sampling


def supervised(shape: Shape, model: LocalModel, trainer: Trainer) -> Memory:
    """Estimate the memory for cloning or reward-model training."""
    stage, weights = trainer.zero_stage, _weights(shape, model)
    # Adam's two moments and the gradient, and a master copy unless the weights themselves can be stepped.
    copies = 3 if not stage and (model.lora or BYTES[model.dtype] == FP32) else 4
    state = FP32 * copies * trained_parameters(shape, model)
    shard = 0 if trainer.offload else 1 / (trainer.nodes * trainer.processes)
    if stage == 3:
        return Memory(shard * (weights + state), sampling=weights)
    return Memory(weights + (shard * state if stage else state))


def rl(
    shape: Shape, model: LocalModel, trainer: Trainer, *, reference: bool = True, staleness: int = 0
) -> Memory:
    """Estimate the policy's memory in GRPO. Add that of each `reward_model` and `chat_model` on its device.

    There is no `reference` without a KL term, and a policy that an external engine samples has no caches.
    With `staleness`, each step under way has its own trained weights and caches, also during the update.
    """
    memory = supervised(shape, model, trainer)
    trained = trained_parameters(shape, model) * (FP32 if model.lora else BYTES[model.dtype])
    copy = trained if reference else 0
    caches = 0 if model.engine else 2 * model.kv_cache_bytes()
    if staleness:
        return Memory(memory.resting + copy + (staleness + 1) * (trained + caches))
    if trainer.zero_stage == 3:
        return Memory(memory.resting, memory.sampling + max(caches, copy))
    return Memory(memory.resting + copy, caches)


def reward_model(shape: Shape, model: LocalModel, head: str = "linear") -> Memory:
    """Estimate the memory of a trained reward model, which stays loaded until the end of RL."""
    if head == "likelihood":  # It compares two whole language models: the trained one and its start.
        return Memory(2 * _weights(shape, model))
    output_layer = 0 if shape.tied else shape.vocabulary * shape.hidden
    return Memory(_weights(shape, model) - BYTES[model.dtype] * output_layer)


def chat_model(shape: Shape, model: LocalModel) -> Memory:
    """Estimate the memory of a local partner or judge. Its prefix cache stays while the policy learns."""
    weights = _weights(shape, model if model.trained else replace(model, lora=None))
    return Memory(weights + model.kv_cache_bytes(), sampling=model.kv_cache_bytes())


def offloaded(shape: Shape, model: LocalModel, trainer: Trainer) -> float:
    """Return the bytes that `trainer.offload` moves to the CPU memory of each node."""
    if not trainer.offload:
        return 0
    weights = _weights(shape, model) if trainer.zero_stage == 3 else 0
    return (weights + 4 * FP32 * trained_parameters(shape, model)) / trainer.nodes


def adapted(shape: Shape, model: LocalModel) -> list[tuple[int, int]]:
    targets = model.lora.targets if model.lora else ()
    return [sides for name, sides in shape.linears().items() if targets == "all-linear" or name in targets]


def trained_parameters(shape: Shape, model: LocalModel) -> int:
    if not model.lora:
        return shape.parameters
    return shape.layers * model.lora.rank * sum(map(sum, adapted(shape, model)))


def _weights(shape: Shape, model: LocalModel) -> float:
    return BYTES[model.dtype] * shape.parameters + (
        FP32 * trained_parameters(shape, model) if model.lora else 0
    )
