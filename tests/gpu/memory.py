"""The peak of all tensors in a training run: by CUDA's counter, or on a CPU after every operation."""

import weakref
from contextlib import nullcontext

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from perf.counters import PeakMemory
from socialexp.models.local import loading
from socialexp.pipeline import runtime
from socialexp.training.engine import heads, peaks, sizing, weights
from socialexp.training.engine.packing import Tree
from socialexp.training.engine.settings import TrainingSettings

SMALL = {
    **{"num_hidden_layers": 4, "hidden_size": 256, "intermediate_size": 768, "vocab_size": 384},
    **{"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 64},
}
"""Three million parameters: weights, optimizer and activations all count at this size."""
TOKENS = 192


class Peak(TorchDispatchMode):
    """Counts the CPU tensors of this thread, so it misses the decoder's."""

    def __init__(self):
        super().__init__()
        self.bytes, self.live = 0, weakref.WeakValueDictionary()

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        result = function(*arguments, **options or {})
        for tensor in result if isinstance(result, tuple | list) else [result]:
            if isinstance(tensor, torch.Tensor) and not tensor.is_meta:
                storage = tensor.untyped_storage()
                if id(storage) not in self.live:
                    self.live[id(storage)] = storage
                    self.bytes = max(self.bytes, sum(held.nbytes() for held in self.live.values()))
        return result


def peak_on(device):
    """A context whose value has the peak in `bytes`."""
    return Peak() if device == "cpu" else nullcontext(PeakMemory(device))


def supervised_peaks(model, tokens=TOKENS):
    """The calculated and the measured bytes of two updates, with a sixth of each pass's tokens as replies."""

    def load(model, seed):
        network = loading.load_trainable(model, seed)
        for weight in network.parameters():  # Weights that are mapped from their file come from no operation.
            weight.data = weight.data.clone()
        return network

    tree = Tree([5] * (tokens - tokens // 6 + 1), [[7] * (tokens // 6)])
    with peak_on(model.device) as peak, weights.trainable(model, TrainingSettings(), 0, load) as optimizer:
        if model.device == "cpu":
            peak.bytes = 0
        for passes in (1, 2):  # The first update creates Adam's state.
            with optimizer.passes() as network:
                for _ in range(passes):
                    optimizer.backward(heads.log_probs(network, [tree], [1.0]).mean())
            optimizer.step(1e-4)
    shape, trainer = sizing.shape_of(model), runtime.current().trainer
    calculated = peaks.supervised(shape, model, trainer, tokens, model.device)
    print(f"calculated {calculated / 2**20:.1f} MiB, measured {peak.bytes / 2**20:.1f} MiB")
    return calculated, peak.bytes
