"""Loading a network for training, and saving it in the form that transformers and peft load."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import torch

from socialexp.models.local import loading
from socialexp.models.local.model import LocalModel
from socialexp.models.local.overhead import LowOverhead
from socialexp.models.local.weights import downloaded
from socialexp.pipeline import runtime
from socialexp.training.engine.optimizers import Optimizer, PlainOptimizer
from socialexp.training.engine.settings import TrainingSettings

Loader = Callable[[LocalModel, int], Any]
"""Takes a model and a seed, and returns its network, ready to train."""


@contextmanager
def trainable(
    model: LocalModel, settings: TrainingSettings, seed: int, load: Loader = loading.load_trainable
) -> Iterator[Optimizer]:
    """Load the model for training, and yield it wrapped in the optimizer that the job's `trainer` selects."""
    optimizer: Optimizer
    runtime.current().shared(LowOverhead, LowOverhead)
    if runtime.current().trainer.zero_stage:
        from socialexp.training.engine import zero

        # ZeRO-3 shards as it loads, by collectives that would not outwait another rank's download.
        downloaded(model.weights().base)
        runtime.current().ranks.barrier()
        with zero.sharding(getattr(torch, model.dtype)):
            network = load(model, seed)
        optimizer = zero.ZeroOptimizer(_prepared(network), settings)
    else:
        optimizer = PlainOptimizer(_prepared(load(model, seed)), settings)
    with closing(optimizer):
        yield optimizer


def _prepared(network: Any) -> Any:
    for name in loading.other_modalities(network):  # They would get no gradient.
        network.get_submodule(name).requires_grad_(False)
    # Without dropout a step needs no random state, and a sample keeps its sampling probability.
    for module in network.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0.0
        for name, value in list(vars(module).items()):  # Some layers keep a rate as a plain number.
            if ("dropout" in name or name == "layerdrop") and isinstance(value, float):
                setattr(module, name, 0.0)
    return network


def save(optimizer: Optimizer, model: LocalModel, folder: Path) -> None:
    """Gather the network and save it on the main rank. Every rank must call this."""
    with optimizer.whole() as network:
        if runtime.current().ranks.is_main:
            save_network(network, model, folder)


def save_network(network: Any, model: LocalModel, folder: Path) -> None:
    # Left to itself, peft asks the hub whether the vocabulary has changed.
    options = {"save_embedding_layers": bool(model.weights().adapter_embeddings())} if model.lora else {}
    for adapter in getattr(network, "peft_config", {}).values():
        # peft keeps them in a set, whose order would give equal weights another digest in each process.
        for name in ("target_modules", "target_parameters"):
            if isinstance(targets := getattr(adapter, name, None), set):
                setattr(adapter, name, sorted(targets))
    network.save_pretrained(folder, **options)
    loading.load_tokenizer(model).save_pretrained(folder)


def policy_folder(model: LocalModel, stage_folder: Path) -> Path:
    return stage_folder / ("adapter" if model.lora else "model")
