"""Each form that a machine may choose, beside torch's or transformers' own."""

import peft
import pytest
import torch
import transformers
from torch.utils._python_dispatch import TorchDispatchMode

from socialexp.models.local import kernels
from socialexp.training.engine import heads
from socialexp.training.engine.packing import Tree, packed_attention
from tests.training import toys

TREES = [Tree(list(range(10, 40)), [[4, 5, 6], [4, 7], list(range(50, 60))]), Tree([3] * 140, [[8] * 150])]


class Operators(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        self.seen.append(str(function))
        return function(*arguments, **options or {})


def adapted(folder, dtype):
    """A network whose adapters are in float32 and not zero, as they are after training."""
    torch.manual_seed(0)
    network = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=dtype)
    return peft.get_peft_model(network, peft.LoraConfig(target_modules="all-linear", init_lora_weights=False))


def with_gradient(network, values):
    values = values.float()
    weights = [weight for weight in network.parameters() if weight.requires_grad]
    slopes = torch.autograd.grad(values @ torch.linspace(-1, 1, len(values)), weights)
    return values, torch.cat([slope.flatten() for slope in slopes])


def theirs(network):
    plain = [toys.plain_log_probs(network, tree.trunk, branch) for tree in TREES for branch in tree.branches]
    return with_gradient(network, torch.cat(plain))


def ours(network):
    with packed_attention(network):
        return with_gradient(network, heads.log_probs(network, TREES, [1.0, 1.0]))


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
@pytest.mark.parametrize("lora", [False, True])
def test_onednn_gives_the_values_and_gradients_of_transformers(tiny_model, monkeypatch, lora):
    monkeypatch.setattr(kernels, "prefers_onednn", lambda: True)
    monkeypatch.setattr(kernels, "WORTH_COMPILING", 0)
    monkeypatch.setattr(kernels, "WORTH_BANDS", 0)
    monkeypatch.setattr(kernels, "BAND", 100)
    monkeypatch.setattr(kernels, "ROUND", 16)  # So that the row is padded.
    network = transformers.AutoModelForCausalLM.from_pretrained(tiny_model())
    network = adapted(tiny_model(), torch.float32) if lora else network
    with Operators() as operators:
        found = ours(network)
    assert "mkldnn._linear_pointwise.default" in operators.seen
    assert not any("attention" in name for name in operators.seen)
    torch.testing.assert_close(found, theirs(network), atol=1e-3, rtol=1e-4)


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
@pytest.mark.parametrize("mask_rows", [None, 1, 37])
def test_attention_in_bands_is_torchs(monkeypatch, mask_rows):
    monkeypatch.setattr(kernels, "BAND", 32)
    monkeypatch.setattr(kernels, "WORTH_BANDS", 0)
    torch.manual_seed(0)
    inputs = [torch.randn(2, *shape, requires_grad=True) for shape in [(6, 37, 8), (2, 37, 8), (2, 37, 5)]]
    mask = mask_rows and torch.randn(2, 1, mask_rows, 37).index_fill(3, torch.tensor([3, 36]), -torch.inf)
    slopes, found = torch.randn(2, 6, 37, 5), []
    for banded in (True, False):
        monkeypatch.setattr(kernels, "prefers_onednn", lambda banded=banded: banded)
        mixed = kernels.attention(*inputs, mask, None)
        assert ("Banded" in mixed.grad_fn.name()) == banded
        found.append((mixed, *torch.autograd.grad(mixed, inputs, slopes)))
    torch.testing.assert_close(*found)


def test_a_long_row_is_padded_by_at_most_a_sixteenth(monkeypatch):
    monkeypatch.setattr(kernels, "prefers_onednn", lambda: True)
    lengths = [kernels.rounded(tokens, torch.device("cpu")) for tokens in (1, 511, 513, 4000, 4096, 4097)]
    assert lengths == [1, 511, 544, 4096, 4096, 4352]
    assert kernels.rounded(4000, torch.device("cuda")) == 4000


@pytest.mark.parametrize("emulated", [False, True])
def test_bfloat16_errs_no_more_than_in_transformers(tiny_model, monkeypatch, emulated):
    monkeypatch.setattr(kernels, "emulates_bfloat16", lambda: emulated)
    network = adapted(tiny_model(), torch.bfloat16)
    found, usual = ours(network), theirs(network)
    for own, peer, exact in zip(found, usual, theirs(network.float()), strict=True):
        assert 0 < (own - exact).norm() < 1.5 * (peer - exact).norm()


def test_a_pass_rounds_alike_with_and_without_a_gradient(tiny_model, monkeypatch):
    monkeypatch.setattr(kernels, "prefers_onednn", torch.backends.mkldnn.is_available)
    monkeypatch.setattr(kernels, "emulates_bfloat16", lambda: False)
    network = adapted(tiny_model(), torch.bfloat16)
    with packed_attention(network):
        policy = heads.log_probs(network, TREES, [1.0, 1.0])
        with torch.no_grad():
            assert policy.equal(heads.log_probs(network, TREES, [1.0, 1.0]))


def test_lora_is_fused_on_a_bfloat16_model(tiny_model, monkeypatch):
    network, called, forward = adapted(tiny_model(), torch.bfloat16), set(), peft.tuners.lora.Linear.forward
    monkeypatch.setattr(
        peft.tuners.lora.Linear, "forward", lambda layer, x: called.add(layer) or forward(layer, x)
    )
    ours(network)
    assert not called
    theirs(network)
    assert len(called) == 14
