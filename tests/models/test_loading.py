"""Weights are loaded whole or refused, from a folder or the hub's cache, and merged whole."""

import http.server
import json
import os
import shutil
import socket
import threading
from contextlib import contextmanager

import huggingface_hub
import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from socialexp.errors import UserError
from socialexp.io.downloads import hub_snapshot
from socialexp.models.local import loading
from socialexp.models.local.engine import Vllm
from socialexp.models.local.model import LocalModel
from socialexp.models.local.settings import Lora
from socialexp.tasks.export.weights import save_merged

IDS = torch.tensor([[5, 60, 7, 80]])
QUERY = "model.layers.1.self_attn.q_proj"


def local(folder, **settings):
    return LocalModel(name=str(folder), device="cpu", kv_cache_gib=0.01, **settings)


def save_adapter(base, folder, config=None, **settings):
    """Save an adapter whose every weight has moved, and return its logits."""
    torch.manual_seed(0)
    config = config or peft.LoraConfig(**{"target_modules": "all-linear", "r": 4, "lora_alpha": 8} | settings)
    network = peft.get_peft_model(transformers.AutoModelForCausalLM.from_pretrained(base), config).eval()
    with torch.no_grad():
        for weight in network.parameters():
            weight += 0.05 * torch.randn_like(weight) * weight.requires_grad
        network.save_pretrained(folder, save_embedding_layers=False)
        return network(input_ids=IDS).logits


def rewrite(file, change):
    save_file(change(load_file(file)), file, metadata={"format": "pt"})


def prefixed(prefix):
    return lambda tensors: {prefix + name: tensor for name, tensor in tensors.items()}


def without(part):
    return lambda tensors: {name: tensor for name, tensor in tensors.items() if part not in name}


def narrowed(tensors):
    return {name: tensor[1:].clone() if QUERY in name else tensor for name, tensor in tensors.items()}


def assert_refused(folder, cause):
    served = local(folder, engine=Vllm())
    for attempt in (local(folder).check, served.check, lambda: loading.load_frozen(local(folder))):
        with pytest.raises(UserError, match=cause):
            attempt()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (prefixed("_orig_mod."), r"have no place, such as _orig_mod\..*torch\.compile"),
        (without(f"{QUERY}.bias"), f"1 are missing, such as {QUERY}.bias"),
        (lambda tensors: tensors | {f"{QUERY}.scale": torch.ones(1)}, "1 have no place"),
        (narrowed, "2 have another shape"),
    ],
)
def test_a_checkpoint_that_would_not_load_whole_is_refused(tiny_model, tmp_path, change, cause):
    folder = shutil.copytree(tiny_model(), tmp_path / "model")
    rewrite(folder / "model.safetensors", change)
    assert_refused(folder, cause)
    with pytest.raises(UserError, match=cause):
        loading.load_base(local(folder), transformers.AutoModelForSequenceClassification, num_labels=1)


def test_only_a_language_model_may_lack_a_score_head(tiny_model, tmp_path):
    classifier = transformers.AutoModelForSequenceClassification
    loading.load_base(local(tiny_model()), classifier, num_labels=1).save_pretrained(tmp_path)
    rewrite(tmp_path / "model.safetensors", without("score"))
    with pytest.raises(UserError, match=r"missing, such as score\.weight"):
        loading.load_base(local(tmp_path), classifier, num_labels=1)


@pytest.mark.parametrize(
    "change", [prefixed("base_model.model."), without(QUERY), without("lm_head"), narrowed]
)
def test_an_adapter_that_would_not_load_whole_is_refused(tiny_model, tmp_path, change):
    save_adapter(tiny_model(), tmp_path, modules_to_save=["lm_head"])
    rewrite(tmp_path / "adapter_model.safetensors", change)
    assert_refused(tmp_path, "does not fit its base model")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("architecture", "settings"),
    [
        ("qwen2", {"modules_to_save": ["lm_head", "embed_tokens", "norm"]}),
        ("llama", {"modules_to_save": ["lm_head"]}),
        ("qwen2", {"use_dora": True}),
        ("qwen2", {"init_lora_weights": "pissa"}),
        ("qwen2", {"trainable_token_indices": [5, 7]}),
        ("qwen2", {"config": peft.IA3Config()}),
        ("qwen3_moe", {}),
    ],
)
def test_an_adapter_of_any_kind_passes_the_check_and_is_exported(
    tiny_model, tmp_path, architecture, settings
):
    expected = save_adapter(tiny_model(architecture), tmp_path / "adapter", **settings)
    (model := local(tmp_path)).check()
    save_merged(model, tmp_path / "merged", "float32", 0.05, 1.0)
    merged = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "merged")
    torch.testing.assert_close(merged(IDS).logits, expected, atol=1e-4, rtol=0)
    assert not merged.config.tie_word_embeddings


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [
        ({"lora": Lora(rank=16, alpha=8)}, "Set model.lora.rank=4 model.lora.alpha=8 to"),
        ({"lora": Lora(rank=4, alpha=16)}, "Set model.lora.rank=4 model.lora.alpha=8 to"),
        ({"lora": Lora(rank=4, alpha=8, targets=("q_proj",))}, r"targets=\[down_proj,gate_proj,k_proj,"),
        ({"lora": None, "dtype": "bfloat16"}, "round most of its update away"),
    ],
)
def test_training_on_from_an_adapter_never_ignores_the_settings(tiny_model, tmp_path, settings, remedy):
    expected = save_adapter(tiny_model(), tmp_path)
    model = local(tmp_path, **settings)
    for attempt in (model.check_trainable, lambda: loading.load_trainable(model, 0)):
        with pytest.raises(UserError, match=remedy):
            attempt()
    for lora in (Lora(rank=4, alpha=8), None):
        (model := local(tmp_path, lora=lora)).check_trainable()
        torch.testing.assert_close(loading.load_trainable(model, 0)(input_ids=IDS).logits, expected)


def test_no_layer_is_replaced_with_code_from_the_hub(tiny_model, tmp_path):
    folder = shutil.copytree(tiny_model("qwen3_moe"), tmp_path / "model")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"experts_implementation": "sonicmoe"}))
    network, usual = loading.load_base(local(folder)), loading.load_base(local(tiny_model("qwen3_moe")))
    assert not network.train().use_kernels
    assert network.config._experts_implementation == usual.config._experts_implementation


@contextmanager
def closed_port():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        yield unheard.getsockname()[1]


@contextmanager
def forbidding_proxy():
    class Forbids(http.server.BaseHTTPRequestHandler):
        def do_CONNECT(self):
            self.send_error(403)

    with http.server.HTTPServer(("127.0.0.1", 0), Forbids) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server.server_port
        server.shutdown()


@pytest.mark.parametrize("proxy", [closed_port, forbidding_proxy])
def test_a_cached_hub_model_loads_behind_a_proxy_that_refuses(tiny_model, tmp_path, monkeypatch, proxy):
    repository, commit = tmp_path / "hub" / "models--someone--tiny", "a" * 40
    shutil.copytree(tiny_model(), repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(commit)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    monkeypatch.setattr("socialexp.models.local.weights.hub_snapshot", hub_snapshot.__wrapped__)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with proxy() as port:
        monkeypatch.setenv("ALL_PROXY", f"http://127.0.0.1:{port}")
        hub, files = f"https://127.0.0.1:{port}", "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(huggingface_hub.hf_api.api, "endpoint", hub)
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", hub)
        monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", hub + files)
        huggingface_hub.close_session()  # A session reads the proxy as it opens.
        try:
            (model := local("someone/tiny")).check()
            assert model.contents()[0] == f"someone/tiny@{commit}"
            network = loading.load_frozen(model)
            with pytest.raises(UserError, match=r"judge\.name: someone/other is no folder"):
                local("someone/other", role="judge").check()
        finally:
            huggingface_hub.close_session()
    assert network.name_or_path == "someone/tiny"
    assert torch.equal(network(IDS).logits, loading.load_frozen(local(tiny_model()))(IDS).logits)
