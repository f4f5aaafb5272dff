"""What is said and refused about GPUs before a run, for models with Qwen's dimensions and no weights."""

import json
import subprocess
import sys

import pytest
import torch

from perf import shapes
from socialexp.errors import UserError
from socialexp.models.local import devices
from socialexp.models.local.devices import GIB
from socialexp.models.local.engine import Vllm
from socialexp.models.local.settings import LocalSettings
from socialexp.pipeline.ranks import Trainer
from socialexp.tasks.memory import RANK, SERVER, memory_needed
from socialexp.tasks.servers import plan_engines
from tests.compose import build

PUBLISHED = {"qwen7b": ("qwen2.5-7b", 7_615_616_512, 32768), "qwen4b": ("qwen3-4b", 4_022_468_096, 40960)}
"""Each model's shape, parameters and context."""
BARGAIN = "data=bargain benchmark=bargain teacher=rules partner=rules judge=rules"


@pytest.fixture
def overrides(tmp_path):
    def of(model, line):
        shape, parameters, context = PUBLISHED[model]
        (folder := tmp_path / model).mkdir(exist_ok=True)
        config = dict(zip(shapes.KEYS, shapes.SHAPES[shape], strict=True), max_position_embeddings=context)
        (folder / "config.json").write_text(json.dumps(config))
        (folder / "chat_template.jinja").write_text(shapes.TEMPLATE)
        header = json.dumps({"weight": {"dtype": "BF16", "shape": [parameters]}}).encode()
        (folder / "model.safetensors").write_bytes(len(header).to_bytes(8, "little") + header)
        return [f"model={model}", f"model.name='{folder}'", *BARGAIN.split(), *line.split()]

    return of


@pytest.fixture
def pending(overrides, monkeypatch):
    monkeypatch.setattr(LocalSettings, "adaptations", lambda self: [])  # The folders hold no tokenizer.
    return lambda model, line: build(*overrides(model, line)).pending()


@pytest.mark.parametrize(
    ("line", "trainer", "expected"),
    [
        # The figures of docs/clusters.md.
        ("method=cloning model.lora=null", Trainer(), [(RANK, 145, "cloning")]),
        ("method=savoir train_judge=rules train_partner=rules", Trainer(), [(RANK, 32, "rl")]),
        ("method=cloning model.lora=null", Trainer(zero_stage=3, processes=8), [(RANK, 30, "cloning")]),
        ("method=none model.device=cuda:1", Trainer(), [("cuda:1", 18, "evaluation")]),
        # 14.2 GiB of weights, 1.75 of KV cache and 1 to work in, in 90% of a GPU, or in 30% of one.
        ("method=none engine=vllm", Trainer(), [(SERVER, 19, "vLLM")]),
        ("method=cloning engine=vllm engine.gpus=0", Trainer(), [(RANK, 56, "vLLM")]),
        ("method=cloning engine=vllm engine.gpus=0 engine.memory=0.5", Trainer(), [(RANK, 35, "cloning")]),
    ],
)
def test_the_memory_that_each_gpu_needs(pending, job, line, trainer, expected):
    job.trainer = trainer
    needs = memory_needed(pending("qwen7b", line))
    assert [(need.device, round(need.bytes / GIB), need.stage) for need in needs] == expected


def test_memory_is_calculated_without_torch(overrides):
    script = """
import sys
from socialexp.tasks.execute import runtime_of
from socialexp.tasks.memory import memory_needed
from tests.compose import command
(job,) = command(*sys.argv[1:]).jobs
with runtime_of(job.settings).active():
    assert len(memory_needed(job.task.pending())) == 2 and "torch" not in sys.modules
"""
    given = overrides("qwen7b", "method=savoir engine=vllm")
    subprocess.run([sys.executable, "-c", script, *given], check=True)


def test_what_vllm_would_refuse_is_refused_first(pending, job, monkeypatch):
    monkeypatch.setattr(devices, "gpus", lambda: 8)
    monkeypatch.setattr(devices, "memory", lambda device: 40 * GIB)
    shared = "method=cloning engine=vllm engine.gpus=0"
    # 7.5 GiB of weights, and 40,960 tokens x 36 layers x 2 x 1,024 numbers of 2 bytes.
    with pytest.raises(UserError, match=r"14\.1 GiB .* 40,960 tokens, .* 12\.0 GiB.*model\.context"):
        plan_engines(pending("qwen4b", shared))
    plan_engines(pending("qwen4b", f"{shared} model.context=8192"))
    plan_engines(pending("qwen4b", f"{shared} engine.args=['--kv-cache-dtype=fp8']"))
    job.submitting = True  # The heads do not depend on the hardware.
    with pytest.raises(UserError, match=r"4 KV heads .* among 7 GPUs"):
        plan_engines(pending("qwen7b", "method=cloning engine=vllm engine.gpus=7"))


def test_beside_too_old_a_driver_nano_takes_the_cpu_and_a_large_model_gets_the_remedy(pending, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)  # The driver's own count.
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(devices, "memory", lambda device: 512 * GIB)
    monkeypatch.setattr("socialexp.models.local.engine._has_vllm", lambda python: True)
    build("experiment=quickstart").check()
    assert devices.resolve("auto") == "cpu"
    cloning, evaluation = pending("qwen7b", "method=cloning")[-2:]
    checks = (cloning.check, evaluation.model.check, Vllm().check, lambda: devices.resolve("cuda"))
    for check in checks:
        with pytest.raises(UserError, match="install a build of torch") as refusal:
            check()
        assert "zero3" not in str(refusal.value)
    pending("qwen7b", "method=cloning model.device=cpu")[-2].check()


def test_a_plan_says_what_memory_a_gpu_needs(socialexp, overrides):
    whole = overrides("qwen7b", "method=savoir train_judge=rules train_partner=rules model.lora=null")
    printed = socialexp(*whole, "task=plan", "trainer=single")[1]
    assert "It needs 172 GiB on each rank's GPU: 172 for rl, 145 for cloning" in printed
