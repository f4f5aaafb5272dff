"""The peak of all tensors in a small training run, from the profiler's record of every allocation."""

import gc
import itertools
import shutil

import torch
import transformers

from socialexp.core import runtime
from socialexp.training import heads, sizing, weights
from socialexp.training.packing import Tree
from socialexp.training.settings import TrainingSettings

TOKENS = 192


def save_small_model(tiny, folder):
    """Three million parameters: weights, optimizer and activations all count at this size."""
    shutil.copytree(tiny, folder, dirs_exist_ok=True)
    sizes = {"hidden_size": 256, "intermediate_size": 768, "head_dim": 64}
    layers = {"num_hidden_layers": 4, "layer_types": ["full_attention"] * 4}
    config = transformers.AutoConfig.from_pretrained(tiny, **sizes, **layers)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)


def calculated_over_measured(model):
    def load(model, seed):
        network = weights.loading.load_trainable(model, seed)
        for parameter in network.parameters():  # Weights that are mapped from their file are never allocated.
            parameter.data = parameter.data.clone()
        return network

    gc.collect()
    with (
        torch.autograd.profiler.profile(profile_memory=True) as profile,
        weights.trainable(model, TrainingSettings(), 0, load) as optimizer,
    ):
        for passes in (1, 2):  # The first update creates Adam's state.
            with optimizer.passes() as network:
                for _ in range(passes):
                    tree = Tree([5] * (TOKENS - 31), [[7] * 32])
                    optimizer.backward(heads.log_probs(network, [tree], [1.0]).mean())
            optimizer.step(1e-4)
    events = sorted(
        (e for e in profile.kineto_results.events() if e.name() == "[memory]"), key=lambda e: e.start_ns()
    )
    measured = max(itertools.accumulate(event.nbytes() for event in events))
    shape = sizing.Shape.of(model.weights().config())
    calculated = sizing.supervised(shape, model, runtime.current().trainer, TOKENS, "cpu").peak
    print(f"calculated {calculated / 2**20:.1f} MiB, measured {measured / 2**20:.1f} MiB")
    return calculated / measured
