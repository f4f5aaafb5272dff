import asyncio
import json
import shutil
from dataclasses import replace

import peft
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from socialexp.errors import Failure, UserError
from socialexp.models.local import devices, loading
from socialexp.models.local.model import LocalModel
from socialexp.models.messages import Request, user
from socialexp.models.rating import Scale, label_request
from socialexp.pipeline.runtime import Runtime
from socialexp.pipeline.stages import describe
from tests.compose import build

GREEDY = Request([user("What is the price ?")], 8, temperature=0)


def say(model):
    return asyncio.run(model.complete(GREEDY)).text


def generated(network, folder):
    tokenizer = AutoTokenizer.from_pretrained(folder)
    inputs = tokenizer.apply_chat_template(GREEDY.messages, add_generation_prompt=True, return_tensors="pt")
    output = network.generate(**inputs, max_new_tokens=8, do_sample=False)
    return tokenizer.decode(output[0, inputs["input_ids"].shape[1] :])


@pytest.fixture
def folder(tiny_model, tmp_path):
    return shutil.copytree(tiny_model(), tmp_path / "my model")


def test_a_name_is_a_folder_an_adapter_or_a_trained_run(folder, tmp_path):
    network = AutoModelForCausalLM.from_pretrained(folder)
    untrained = generated(network, folder)
    assert say(LocalModel(name=str(folder))) == untrained

    torch.manual_seed(0)
    adapted = peft.get_peft_model(
        network, peft.LoraConfig(target_modules="all-linear", init_lora_weights=False)
    )
    adapted.save_pretrained(tmp_path / "run" / "adapter")
    trained = generated(adapted, folder)
    adapted.merge_and_unload().save_pretrained(tmp_path / "full" / "model")
    AutoTokenizer.from_pretrained(folder).save_pretrained(tmp_path / "full" / "model")
    for name in ("run", "run/adapter", "full"):
        model = LocalModel(name=str(tmp_path / name))
        model.check()
        assert say(model) == trained != untrained


def test_cached_replies_belong_to_the_weights_and_need_no_loading(folder, job, monkeypatch):
    model = LocalModel(name=str(folder))
    first, described = say(model), describe(model)
    with Runtime(job.cache_dir).active(), monkeypatch.context() as patch:
        patch.delattr(loading, "load_frozen")
        assert say(model) == first

    network = AutoModelForCausalLM.from_pretrained(folder)
    network.lm_head.weight.data = -network.lm_head.weight.data
    network.save_pretrained(folder.with_name("changed"))
    (folder.with_name("changed") / "model.safetensors").replace(folder / "model.safetensors")
    with Runtime(job.cache_dir).active():
        assert say(model) != first and describe(model) != described


def test_a_judges_score_is_the_mean_label_under_its_probabilities(folder):
    scale, shown = Scale("How good ?", 1, 5), [user("a deal")]
    tokenizer = AutoTokenizer.from_pretrained(folder)
    inputs = tokenizer.apply_chat_template(
        label_request(shown, scale).messages, add_generation_prompt=True, return_tensors="pt"
    )
    logits = AutoModelForCausalLM.from_pretrained(folder)(**inputs).logits[0, -1]
    expected = logits[tokenizer.convert_tokens_to_ids(list("12345"))].softmax(0) @ torch.arange(1.0, 6)

    judge = LocalModel(name=str(folder), role="judge")
    ratings = asyncio.run(judge.rate(shown, {"good": scale, "leak": Scale("Any leak ?", -10, 0)}))
    assert ratings["good"].score == pytest.approx(expected.item(), abs=1e-4)
    assert -10 < ratings["leak"].score < 0
    assert "not reliable" in judge.notes()[0]
    assert not replace(judge, reliable_from_billions=1e-6).notes()


def test_a_judge_that_cannot_write_json_gives_no_score(folder):
    judge = LocalModel(name=str(folder), scoring="json", context=230)
    with pytest.raises(Failure, match="judge's reply"):
        asyncio.run(judge.rate([user("a")], {"a": Scale("a", 0, 1)}))


def test_a_model_too_large_for_the_machine_is_refused_from_its_header_alone(folder, monkeypatch):
    model = LocalModel(name=str(folder), dtype="bfloat16", device="cpu")
    assert model.parameters() == AutoModelForCausalLM.from_pretrained(folder).num_parameters()
    header = json.dumps({"weight": {"dtype": "BF16", "shape": [1024**2, 15 * 1024]}}).encode()
    (folder / "model.safetensors").write_bytes(len(header).to_bytes(8, "little") + header)
    monkeypatch.setattr(devices, "memory", lambda device: 16 * devices.GIB)
    with pytest.raises(UserError, match=r"needs about 32 GiB .* has 16 GiB.*scale=laptop"):
        model.check()


@pytest.mark.parametrize(
    ("damage", "settings", "advice"),
    [
        (shutil.rmtree, {}, "There is no folder"),
        (lambda f: (f / "config.json").unlink(), {}, "holds no model"),
        (lambda f: (f / "chat_template.jinja").unlink(), {}, "no chat template"),
        (lambda f: (f / "model.safetensors").rename(f / "pytorch_model.bin"), {}, "pickles can run code"),
        (lambda f: (f / "model.safetensors").write_text("version https://git-lfs"), {}, "Git LFS pointer"),
        (lambda f: (f / "model.safetensors").write_bytes(b""), {}, "damaged"),
        (lambda f: None, {"context": 10**6}, "Lower model.context"),
        (lambda f: None, {"device": "cuda:99"}, "no cuda:99"),
    ],
)
def test_check_names_the_cause(folder, damage, settings, advice):
    damage(folder)
    with pytest.raises(UserError, match=advice):
        LocalModel(name=str(folder), **settings).check()


def test_a_local_role_defaults_to_the_agents_model_and_shares_its_loaded_weights(folder):
    task = build(
        "method=none", "model=smol", f"model.name='{folder}'", "benchmark=sotopia_hard", "partner=local"
    )
    partner = task.benchmark.partner
    assert (partner.role, partner.name) == ("partner", str(folder))
    assert partner._decoder().batcher is task.model._decoder().batcher
