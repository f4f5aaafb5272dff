"""Which servers a job needs and what each is started with, worked out before any stage is built.

A server holds one set of base weights, under any number of adapters. Between stages it can swap them for
others of the same architecture. So each architecture needs as many servers as one stage has bases of it.
"""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from socialexp.errors import UserError
from socialexp.io.files import read_json
from socialexp.io.hashing import digest
from socialexp.models.local import devices
from socialexp.models.local.devices import GIB
from socialexp.models.local.engine import Vllm
from socialexp.models.local.heads import Heads
from socialexp.models.local.settings import BYTES, LocalSettings
from socialexp.models.local.support import PLAIN
from socialexp.models.local.weights import ADAPTER_CONFIG
from socialexp.pipeline import runtime

ADAPTER_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)
"""The values that --max-lora-rank takes."""
NOT_PLAIN_LORA: tuple[str, ...] = (
    *("use_dora", "modules_to_save", "lora_bias", "rank_pattern", "alpha_pattern"),
    *("trainable_token_indices", "layer_replication", "alora_invocation_tokens", "embeddings"),
)
"""The settings of a PEFT adapter that vLLM refuses or, worse, ignores."""
WORKING_BYTES = GIB
"""What a server takes on a GPU for a forward pass, at the least [ours]."""


class Use(NamedTuple):
    """A model that generates in a stage. It is `live` if it is the policy that RL is training."""

    model: LocalSettings
    live: bool = False

    @property
    def has_own_weights(self) -> bool:
        """Whether full fine-tuning has replaced its base weights, or is about to."""
        return not self.model.lora and (self.live or bool(self.model.trained))

    def base(self) -> str:
        """Return a name for its base weights, which need not exist yet."""
        model = self.model
        if self.has_own_weights:
            return model.trained.key if model.trained and not self.live else "live"
        return given.base.identity() if (given := model.known_files()) else model.name

    def rank(self) -> int:
        """Return the rank of its adapter, or 0 if it has none."""
        model = self.model
        if self.has_own_weights:
            return 0
        if (given := model.known_files()) and given.adapter:
            config = read_json(given.adapter.folder / ADAPTER_CONFIG)
            refuse_unless_plain(config | {"embeddings": given.adapter_embeddings()}, model)
            return config["r"]
        return model.lora.rank if model.lora and (self.live or model.trained) else 0


@dataclass(frozen=True)
class ServerSpec:
    """What the servers of one architecture are started with."""

    engine: Vllm
    dtype: str
    context: int
    rank: int
    """The highest rank of an adapter, or 0 if none is needed."""
    memory: float
    """One server's share of each of its GPUs."""
    needed: float
    """The bytes without which one server does not start, on each of its GPUs."""


def engine_of(model: LocalSettings) -> Vllm:
    assert model.engine
    return model.engine


def architecture(model: LocalSettings) -> str:
    """Return a key that models share if one server can hold the weights of either."""
    return digest([model.config(), model.dtype, dataclasses.asdict(engine_of(model))])


def context_of(model: LocalSettings) -> int:
    if limit := model.context or model.config().get("max_position_embeddings"):
        return limit
    raise UserError(f"The config of {model.name} states no context length. Set {model.role}.context.")


def plan_servers(stages: Iterable[Iterable[Use]]) -> None:
    """Size the servers for the models of each stage. Raises `UserError` if vLLM could not serve them."""
    served = [[use for use in uses if use.model.engine] for uses in stages]
    if any(served):
        _check_given_servers([use for uses in served for use in uses if engine_of(use.model).url])
        own = [[use for use in uses if not engine_of(use.model).url] for uses in served]
        planned().update(_specs(own))


def spec_for(use: Use) -> ServerSpec:
    """Return the job's spec for this model's server. A model outside the plan is sized as if alone."""
    spec = planned().get(key := architecture(use.model))
    if spec and spec.rank >= use.rank() and spec.context >= context_of(use.model):
        return spec
    return _specs([[use]])[key]


def planned() -> dict[str, ServerSpec]:
    """Return the running job's specs, by architecture."""
    return runtime.current().lasting(ServerSpec, dict)


def _specs(stages: Sequence[Sequence[Use]]) -> dict[str, ServerSpec]:
    alike: dict[str, list[Use]] = defaultdict(list)
    servers: dict[str, int] = defaultdict(int)
    for uses in stages:
        bases = defaultdict(set)
        for use in uses:
            alike[key := architecture(use.model)].append(use)
            bases[key].add(use.base())
            servers[key] = max(servers[key], len(bases[key]))
    contexts = {key: max(context_of(use.model) for use in uses) for key, uses in alike.items()}
    needs = {key: _needed(uses[0].model, contexts[key]) for key, uses in alike.items()}
    # Every server lasts until the job ends, so they divide the memory, in proportion to their needs.
    total = sum(servers[key] * needed for key, needed in needs.items())
    specs = {}
    for key, uses in alike.items():
        model, engine, rank = uses[0].model, engine_of(uses[0].model), max(use.rank() for use in uses)
        share = engine.memory_share * needs[key] / total
        specs[key] = ServerSpec(engine, model.dtype, contexts[key], rank, share, needs[key])
        _check_spec(specs[key], model)
    return specs


def _needed(model: LocalSettings, context: int) -> float:
    """Return a server's least bytes on each GPU. vLLM starts only if its cache holds one whole context."""
    config, gpus = model.config(), engine_of(model).gpus or 1
    heads = Heads.of(config.get) if config.get("num_attention_heads") else Heads(gpus, gpus, 0)
    # With fewer KV heads than GPUs, each head is copied to several.
    if heads.queries % gpus or max(heads.keys, gpus) % min(heads.keys, gpus):
        raise UserError(
            f"vLLM cannot divide the {heads.queries} attention heads and {heads.keys} KV heads of "
            f"{model.name} among {gpus} GPUs. Change engine.gpus."
        )
    cache = heads.token_bytes(_full_attention_layers(config), BYTES[model.dtype]) * context
    return model.weight_bytes() / gpus + cache / min(heads.keys, gpus) + WORKING_BYTES


def _full_attention_layers(config: dict[str, Any]) -> int:
    """Return how many layers surely keep the keys and values of every token, uncompressed."""
    if config.get("kv_lora_rank"):
        return 0
    if kinds := config.get("layer_types"):
        return kinds[: len(kinds) - (config.get("num_kv_shared_layers") or 0)].count("full_attention")
    return config["num_hidden_layers"] if config.get("model_type") in PLAIN else 0


def _check_spec(spec: ServerSpec, model: LocalSettings) -> None:
    if spec.rank > (highest := max(ADAPTER_RANKS)):
        raise UserError(f"vLLM serves adapters up to rank {highest}. Lower {model.role}.lora.rank.")
    if runtime.current().submitting or not (gpus := spec.engine.devices()):
        return
    if spec.rank and spec.dtype == "float32":
        raise UserError(f"On a GPU, vLLM's adapters need 16 bits. Set {model.role}.dtype=bfloat16.")
    room = spec.memory * min(devices.memory(f"cuda:{index}") for index in gpus)
    if spec.needed > room and not spec.engine.is_resized:
        raise UserError(
            f"vLLM needs {spec.needed / GIB:.1f} GiB a GPU for the weights of {model.name} and a KV cache of "
            f"{spec.context:,} tokens, and its share is {room / GIB:.1f} GiB. Raise engine.gpus or "
            f"engine.memory, or lower {model.role}.context."
        )


def _check_given_servers(uses: Sequence[Use]) -> None:
    """Refuse what a server that others may share cannot do: it keeps its one set of base weights."""
    first: dict[str | None, Use] = {}
    for use in uses:
        model = use.model
        if use.has_own_weights or not model.known_files():
            raise UserError(
                f"The server at engine.url keeps its weights, and {model.role}.lora=null trains them all. "
                "Leave engine.url out, so that the job starts its own servers, or train an adapter."
            )
        use.rank()  # It refuses an adapter that vLLM cannot serve.
        if (other := first.setdefault(engine_of(model).url, use)).base() != use.base():
            role = other.model.role if model.role == "model" else model.role
            raise UserError(
                f"The server at engine.url has one base model, and this job uses {other.model.name} and "
                f"{model.name}. Leave engine.url out, or keep one in the job's process: {role}.engine=null."
            )


def refuse_unless_plain(config: dict[str, Any], model: LocalSettings) -> None:
    """Raise `UserError` unless vLLM computes an adapter with this PEFT config as PEFT does."""
    unusual = [key for key in NOT_PLAIN_LORA if config.get(key)]
    usual = {"peft_type": "LORA", "bias": "none"}
    if unusual := unusual + [key for key, value in usual.items() if config.get(key, value) != value]:
        raise UserError(
            f"vLLM serves plain LoRA only, and the adapter of {model.name} sets {unusual[0]}. "
            "Leave out engine=vllm for it."
        )
