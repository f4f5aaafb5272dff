"""What shares a device during RL, and whether it fits there. The formulas are in engine/sizing.py."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from socialexp.errors import UserError
from socialexp.models.local import devices
from socialexp.models.local.devices import GIB
from socialexp.models.local.model import LocalModel
from socialexp.pipeline import runtime
from socialexp.training.engine import sizing
from socialexp.training.reward_model.stage import RewardModel


@dataclass(frozen=True)
class LoadedModel:
    """One model that a rank keeps loaded during RL."""

    name: str
    device: str
    """The device as the config names it, such as "auto" or "cuda:1"."""
    memory: sizing.Memory


def policy(model: LocalModel, reference: bool, staleness: int = 0) -> LoadedModel:
    """Return the policy with its optimizer, its reference copy and its caches, but with no activations."""
    shape, trainer = sizing.shape_of(model), runtime.current().trainer
    memory = sizing.rl(shape, model, trainer, reference=reference, staleness=staleness)
    return LoadedModel("the policy", model.device, memory)


def critic(model: LocalModel) -> LoadedModel:
    """Return a critic of the policy's size, with its optimizer."""
    memory = sizing.supervised(sizing.shape_of(model), model, runtime.current().trainer)
    return LoadedModel("the critic", model.device, memory)


def frozen(components: Iterable[Any], past: Sequence[LocalModel] = ()) -> list[LoadedModel]:
    """Return the reward models and local chat models among these, and the checkpoints that are loaded.

    Roles with equal weights share one copy, and adapters share their base model.
    """
    found: dict[Hashable, LoadedModel] = {}
    chatting: dict[Hashable, LocalModel] = {}
    for part in components:
        if isinstance(part, RewardModel):
            memory = sizing.reward_model(sizing.shape_of(part.model), part.model, part.settings.head)
            device = part.settings.device or part.model.device
            found[part.key, device] = LoadedModel("the reward model", device, memory)
        elif isinstance(part, LocalModel) and part.decodes_here:
            weights = (part.name, part.revision, part.trained and part.trained.key, part.dtype)
            chatting.setdefault((weights, devices.resolve(part.device)), part)
    loaded, bases = list(found.values()), set[Hashable]()
    for model in (*chatting.values(), *(one for one in past if one.decodes_here)):
        memory = sizing.chat_model(sizing.shape_of(model), model)
        if (start := model.known_files()) and (model.lora if model.trained else start.adapter):
            if (base := (start.base.identity(), model.dtype, devices.resolve(model.device))) in bases:
                memory = replace(memory, resting=memory.resting - model.weight_bytes())
            bases.add(base)
        name = "the policy's frozen copy" if model.role == "model" else model.role
        loaded.append(LoadedModel(name, model.device, memory))
    return loaded


def servers(model: LocalModel) -> list[LoadedModel]:
    """Return the share of the first rank's GPU that the model's vLLM servers hold, if they have none."""
    if not (engine := model.engine) or engine.url or engine.gpus or not engine.devices():
        return []
    held = sizing.Memory(engine.memory_share * devices.memory("cuda:0"))
    return [LoadedModel("vLLM (engine.memory)", "auto", held)]


def check(models: Sequence[LoadedModel]) -> None:
    """Raise `UserError` if the models on any one device do not fit there together."""
    for device, together in by_device(models).items():
        needed, available = sum(t.memory.peak for t in together), devices.memory(device)
        if needed > available:
            shares = ", ".join(
                f"{together.count(t) * t.memory.peak / GIB:.1f} for {t.name}" for t in dict.fromkeys(together)
            )
            raise UserError(
                f"RL needs about {needed / GIB:.1f} GiB on {device}, which has {available / GIB:.1f} GiB for "
                f"this process: {shares}. Lower kv_cache_gib, move a model with its device key, set "
                "model.lora, or choose a smaller model.name."
            )


def set_aside(models: Sequence[LoadedModel]) -> None:
    """Keep caches that follow the free memory out of the room of the models that load only on first use."""
    for device, together in by_device(models).items():
        devices.reservations()[device] = sum(loaded.memory.resting for loaded in together)


def by_device(models: Sequence[LoadedModel]) -> dict[str, list[LoadedModel]]:
    found: dict[str, list[LoadedModel]] = defaultdict(list)
    for loaded in models:
        # Each rank loads its own copy, so a GPU that is named by its number gets one from every rank.
        copies = runtime.current().trainer.processes if ":" in loaded.device else 1
        found[devices.resolve(loaded.device)] += [loaded] * copies
    return found
