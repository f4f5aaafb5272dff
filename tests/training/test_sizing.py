"""The documented tables and the check before a run. tests/gpu holds the formula to measured runs."""

import dataclasses
import json

import pytest
import torch

from perf import shapes
from socialexp.errors import UserError
from socialexp.models.local import devices
from socialexp.models.local.model import LocalModel
from socialexp.models.local.settings import Lora
from socialexp.pipeline import store
from socialexp.pipeline.ranks import Trainer
from socialexp.training.engine import peaks, sizing
from socialexp.training.reward_model.scorer import Scorer
from socialexp.training.rl import memory
from tests.compose import build
from tests.gpu.memory import supervised_peaks
from tests.tiny import SHAPE, save_tiny_model
from tests.training.toys import local, stage_of, trained

SHAPES = {
    name: sizing.Shape.of(dict(zip(shapes.KEYS, shapes.SHAPES[published], strict=True)))
    for name, published in (("qwen7b", "qwen2.5-7b"), ("qwen4b", "qwen3-4b"))
}
GPUS = (1, 2, 4, 8, 32)
TRAINERS = {
    "single": Trainer(),
    "zero2": Trainer(zero_stage=2),
    "zero3": Trainer(zero_stage=3),
    "zero3, offload": Trainer(zero_stage=3, offload=True),
}


def as_documented(lora):
    return LocalModel(name="any", dtype="bfloat16", lora=lora, gradient_checkpointing=True, kv_cache_gib=2)


def table(shape):
    """A table of docs/clusters.md."""

    def cell(model, trainer):
        rl = peaks.rl(shape, model, trainer, 4096)
        stages = (
            peaks.supervised(shape, model, trainer, 4096),
            rl,
            rl + sizing.reward_model(shape, model).peak,
        )
        return " / ".join(f"{peak / devices.GIB:.0f}" for peak in stages)

    lines = ["| Training | `trainer` | " + " | ".join(map(str, GPUS)) + " |", "|---" * (len(GPUS) + 2) + "|"]
    for tuning, lora in (("LoRA", Lora()), ("Full", None)):
        for name, trainer in TRAINERS.items():
            cells = [cell(as_documented(lora), dataclasses.replace(trainer, nodes=count)) for count in GPUS]
            lines.append(f"| {tuning} | {name} | " + " | ".join(cells) + " |")
    return "\n".join(lines)


def table_of_neighbours():
    model = as_documented(Lora())
    rows = {
        "A reward model": lambda shape: sizing.reward_model(shape, model),
        "A reward model with `head=likelihood`": lambda shape: sizing.reward_model(
            shape, model, "likelihood"
        ),
        "A local partner or judge, or `train_partner=clone`": lambda shape: sizing.chat_model(shape, model),
    }
    return "\n".join(
        f"| {name} | " + " | ".join(f"{of(shape).peak / devices.GIB:.0f}" for shape in SHAPES.values()) + " |"
        for name, of in rows.items()
    )


def test_the_documented_tables_are_the_formulas(pytestconfig):
    page = (pytestconfig.rootpath / "docs/clusters.md").read_text()
    for text in (*map(table, SHAPES.values()), table_of_neighbours()):
        assert text in page


@pytest.mark.parametrize("architecture", ["qwen2", "qwen3", "llama"])
def test_a_shape_counts_the_stored_parameters(tiny_model, architecture):
    model = local(tiny_model(architecture))
    assert sizing.Shape.of(model.weights().config()).parameters == pytest.approx(
        model.parameters(), rel=0.015
    )


def test_a_layer_that_is_not_fused_is_counted_with_what_it_keeps_besides(tmp_path):
    """Mistral's layers are Llama's under another name."""

    def added_by_a_layer(architecture):
        found = []
        for layers in (2, 3):
            folder = tmp_path / f"{architecture}{layers}"
            save_tiny_model(folder, architecture, num_hidden_layers=layers)
            found.append(torch.tensor(supervised_peaks(local(folder, lora=False, dtype="bfloat16"))))
        return found[1] - found[0]

    calculated, measured = (added_by_a_layer("mistral") - added_by_a_layer("llama")).tolist()
    assert calculated == pytest.approx(measured, rel=0.05) and measured > 0


def test_a_model_that_runs_but_cannot_be_trained_here_is_refused(tiny_model, job, monkeypatch):
    model = local(tiny_model(), lora=False, kv_cache_gib=1e-9)
    monkeypatch.setattr(devices, "memory", lambda device: 2 * model.weight_bytes())
    store.check([stage_of("cloning", local(tiny_model(), kv_cache_gib=1e-9))])
    with pytest.raises(UserError, match=r"to train.*trainer=zero3"):
        store.check([stage_of("cloning", model)])
    job.trainer = Trainer(zero_stage=3, nodes=8)  # An eighth of five copies, and one whole copy to save.
    store.check([stage_of("cloning", model)])


def test_what_cannot_be_trained_is_refused_before_loading(tiny_model, tmp_path, job):
    def check(model):
        stage_of("grpo", model).check()

    with pytest.raises(UserError, match="bfloat16"):
        check(local(tiny_model(), dtype="float16"))
    with pytest.raises(UserError, match="Remove lm_head"):
        check(LocalModel(name=str(tiny_model()), lora=Lora(targets=("lm_head",))))
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "granite", "logits_scaling": 8} | SHAPE))
    with pytest.raises(UserError, match="scales or caps its logits"):
        check(local(tmp_path))
    with pytest.raises(UserError, match="no cuda:99"):
        stage_of("regression", local(tiny_model()), device="cuda:99").check()
    job.trainer = Trainer(offload=True)
    with pytest.raises(UserError, match="needs ZeRO"):
        check(local(tiny_model()))


def rl_memory(*overrides):
    """The model, and the peak in RL by the name of each loaded."""
    task = build(*overrides, "model.kv_cache_gib=1", "model.lora=null")
    return task.model, [
        (each.name, each.memory.peak) for each in task.training.trained.trained.loaded_models()
    ]


def test_rl_counts_the_policy_with_its_optimizer_reference_and_caches(small):
    model, with_kl = rl_memory(*small("savoir"))
    _, without = rl_memory(*small("savoir"), "method.grpo.kl=0")
    # In float32: the weights, their gradient, Adam's two moments, and the reference.
    assert dict(with_kl)["the policy"] == 5 * model.weight_bytes() + 2 * devices.GIB
    assert dict(without)["the policy"] == 4 * model.weight_bytes() + 2 * devices.GIB


@pytest.mark.parametrize(("head", "lora"), [("linear", False), ("likelihood", True)])
def test_a_reward_model_is_counted_as_the_weights_that_it_loads(tiny_model, job, head, lora):
    stage = trained(stage_of("regression", local(tiny_model(), lora), steps=1, head=head))
    scorer = Scorer(stage.folder / "reward_model", "cpu")
    networks = [part for part in vars(scorer).values() if isinstance(part, torch.nn.Module)]
    (counted,) = memory.frozen([stage, stage])
    loaded = sum(weight.nbytes for network in networks for weight in network.parameters())
    assert counted.memory.peak == pytest.approx(loaded, rel=0.005)


@pytest.mark.parametrize(
    ("roles", "copies"),
    [
        ("train_partner=self", 0),
        ("train_partner=clone", 1),
        ("train_partner=local train_judge=local", 1),  # The same weights, so they share a decoder.
        ("train_partner=clone train_judge=local", 2),
    ],
)
def test_each_frozen_copy_is_counted_with_its_two_caches(tiny_model, roles, copies):
    episodes = ("method=episode_grpo", "scale=laptop", f"model.name='{tiny_model()}'")
    model, (_, *others) = rl_memory(*episodes, *roles.split())
    assert [peak for _, peak in others] == [model.weight_bytes() + 2 * devices.GIB] * copies


def test_a_gpu_named_by_its_number_holds_a_copy_from_every_rank(job, monkeypatch):
    monkeypatch.setattr(devices, "gpus", lambda: 3)
    monkeypatch.setattr(devices, "memory", lambda device: 24 * devices.GIB)
    policy, scorer = sizing.Memory(20 * devices.GIB), sizing.Memory(14 * devices.GIB)
    with pytest.raises(UserError, match=r"34.0 GiB on cuda:0.*20.0 for policy, 14.0 for scorer"):
        memory.check(
            [memory.LoadedModel("policy", "auto", policy), memory.LoadedModel("scorer", "cuda", scorer)]
        )
    apart = [memory.LoadedModel("policy", "auto", policy), memory.LoadedModel("scorer", "cuda:2", scorer)]
    memory.check(apart)
    job.trainer = Trainer(processes=2)
    with pytest.raises(UserError, match=r"on cuda:2.*28.0 for scorer"):
        memory.check(apart)
