"""Loading models that only generate, so that all the adapters of one base model share its weights."""

import copy
from typing import Any

import torch

from socialexp.models.local import devices, loading
from socialexp.models.local.settings import LocalSettings
from socialexp.models.local.switches import unsharded
from socialexp.pipeline import runtime


def load(model: LocalSettings) -> Any:
    """Return the model's network. Its modules are its own, since a decoder patches them while it runs."""
    weights = model.weights()
    if not (weights.adapter and weights.leaves_base_alone()):
        return loading.load_frozen(model)
    key = ("base", weights.base.identity(), model.dtype, devices.resolve(model.device))
    with unsharded(), torch.random.fork_rng(devices=[]):
        base = runtime.current().shared(key, lambda: loading.load_base(model))
        # New parameters over the same storage: an adapter such as PiSSA's replaces a parameter's data.
        views = {id(p): torch.nn.Parameter(p.data, requires_grad=False) for p in base.parameters()}
        network = loading.with_adapter(copy.deepcopy(base, views), weights.adapter)
    return network.requires_grad_(False).eval()
