"""The memory that training takes on each device, calculated from a model's config. See docs/clusters.md."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from socialexp.models.local.model import LocalModel
from socialexp.models.local.settings import BYTES
from socialexp.pipeline.ranks import Trainer

FP32 = 4
BUCKET = 50_000_000
"""The most elements that ZeRO sends at once."""
LIVE_PARAMETERS = 500_000_000
"""The most parameters that ZeRO-3 keeps gathered during a pass."""
LOGITS_AT_ONCE: dict[str, int] = {"cpu": 2**23, "cuda": 2**27}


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

    @classmethod
    def of(cls, config: Mapping[str, Any]) -> Self | None:
        """Read the shape from a transformers config. Return None for a config of another kind."""
        if not {"hidden_size", "intermediate_size", "num_attention_heads", "num_hidden_layers"} <= set(
            config
        ):
            return None
        hidden, heads = config["hidden_size"], config["num_attention_heads"]
        head = config.get("head_dim") or hidden // heads
        return cls(
            layers=config["num_hidden_layers"],
            hidden=hidden,
            mlp=config["intermediate_size"],
            queries=heads * head,
            keys=config.get("num_key_value_heads", heads) * head,
            vocabulary=config["vocab_size"],
            tied=config.get("tie_word_embeddings", False),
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
    learning: float = 0
    """The extra bytes during a forward and backward pass."""
    sampling: float = 0
    """The extra bytes while RL samples and scores, or while ZeRO-3 gathers the model to save it."""

    @property
    def peak(self) -> float:
        return self.resting + max(self.learning, self.sampling)

    def __add__(self, other: "Memory") -> "Memory":
        return Memory(
            self.resting + other.resting, self.learning + other.learning, self.sampling + other.sampling
        )


def supervised(
    shape: Shape, model: LocalModel, trainer: Trainer, tokens: int, device: str = "cuda"
) -> Memory:
    """Estimate the memory for cloning or reward-model training, with `tokens` tokens in a micro-batch."""
    width, stage, ranks = BYTES[model.dtype], trainer.zero_stage, trainer.nodes * trainer.processes
    trained = _trained(shape, model)
    weights = _weights(shape, model)
    # Adam's two moments and the gradient, and a master copy unless the weights themselves can be stepped.
    state: float = FP32 * trained * (3 if not stage and (model.lora or width == FP32) else 4)
    if stage:
        state = 0 if trainer.offload else state / ranks
    if stage == 3:
        weights = 0 if trainer.offload else weights / ranks

    learning = _activations(shape, model, tokens) + 3 * FP32 * min(
        LOGITS_AT_ONCE[device], tokens * shape.vocabulary
    )
    if not model.lora:  # One pass's gradients before accumulation: all of them, or the largest matrix's.
        learning += width * (shape.vocabulary * shape.hidden if stage or width == FP32 else trained)
    if stage:
        learning += FP32 * min(BUCKET, trained)
    if stage == 3:
        learning += width * min(shape.parameters, LIVE_PARAMETERS + shape.vocabulary * shape.hidden)
        learning += width * min(BUCKET, shape.parameters)  # Parameters that are being prefetched.
        return Memory(weights + state, learning, _weights(shape, model))  # Saving gathers the whole model.
    return Memory(weights + state, learning)


def rl(
    shape: Shape,
    model: LocalModel,
    trainer: Trainer,
    tokens: int,
    device: str = "cuda",
    *,
    reference: bool = True,
    samples_here: bool = True,
    staleness: int = 0,
) -> Memory:
    """Estimate the policy's memory in GRPO. Add that of each `reward_model` and `chat_model` on its device.

    There is no `reference` without a KL term, and a policy that an external engine samples has no caches.
    With `staleness`, each step under way has its own trained weights and caches, also during the update.
    """
    memory = supervised(shape, model, trainer, tokens, device)
    trained = _trained(shape, model) * (FP32 if model.lora else BYTES[model.dtype])
    copy = trained if reference else 0
    caches = 2 * model.kv_cache_bytes() if samples_here else 0
    inference = tokens * _layer_activations(shape, model)  # A pass without gradients holds one layer's.
    if staleness:
        return Memory(
            memory.resting + copy + (staleness + 1) * (trained + caches), memory.learning + inference
        )
    if trainer.zero_stage == 3:
        return replace(memory, sampling=_weights(shape, model) + max(caches, copy) + inference)
    return Memory(memory.resting + copy, memory.learning, caches + inference)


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
    return (weights + 4 * FP32 * _trained(shape, model)) / trainer.nodes


def _adapted(shape: Shape, model: LocalModel) -> list[tuple[int, int]]:
    targets = model.lora.targets if model.lora else ()
    return [sides for name, sides in shape.linears().items() if targets == "all-linear" or name in targets]


def _trained(shape: Shape, model: LocalModel) -> int:
    if not model.lora:
        return shape.parameters
    return shape.layers * model.lora.rank * sum(map(sum, _adapted(shape, model)))


def _weights(shape: Shape, model: LocalModel) -> float:
    return BYTES[model.dtype] * shape.parameters + (FP32 * _trained(shape, model) if model.lora else 0)


def _layer_activations(shape: Shape, model: LocalModel) -> float:
    """Return the bytes of one token's activations in one layer."""
    width = BYTES[model.dtype]
    norms = 2 * shape.hidden * (FP32 + (0 if model.lora else width))
    layer = norms + width * (2 * shape.queries + 2 * shape.keys + 3 * shape.mlp)
    if model.lora and width < FP32:  # Each adapter keeps its own fp32 copy of its input.
        return layer + FP32 * sum(inputs for inputs, _ in _adapted(shape, model))
    return layer + width * (2 * shape.hidden + shape.queries + shape.mlp)


def _activations(shape: Shape, model: LocalModel, tokens: int) -> float:
    layer = _layer_activations(shape, model)
    if model.gradient_checkpointing:  # One layer's activations and gradients, and every layer's input.
        return tokens * (1.5 * layer + shape.layers * shape.hidden * BYTES[model.dtype])
    return tokens * layer * shape.layers
