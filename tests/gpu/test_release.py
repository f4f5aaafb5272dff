"""No stage leaves a model alive, since the next one needs its memory."""

import gc
import subprocess
import sys
import weakref
from pathlib import Path

import pytest
import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

from socialexp.cluster.process_group import join
from socialexp.models.local.model import LocalModel
from socialexp.models.local.settings import Lora
from socialexp.pipeline.ranks import Trainer
from socialexp.pipeline.runtime import Runtime
from tests.gpu.sizes import DEVICE
from tests.training.toys import stage_of, trained
from tests.training.two_ranks import Judged

LORA = Lora(targets=("v_proj",))


def survivors(folder, lora):
    """Run four stages, and count after each the modules, parameters and optimizers that are still alive."""
    model = LocalModel(
        name=str(folder), device=DEVICE, lora=lora, dtype="bfloat16", gradient_checkpointing=True
    )
    reward_model = stage_of("regression", model, steps=1, head="likelihood")
    stages = [
        *(stage_of(kind, model, steps=1) for kind in ("cloning", "pairwise")),
        reward_model,
        stage_of("grpo", model, Judged(reward_model=reward_model, judge=model), steps=1, states_per_step=5),
    ]
    alive, seen, counts = weakref.WeakValueDictionary(), set(), []

    def watch(*things):
        alive.update({id(thing): thing for thing in things})
        seen.update(map(id, things))

    def watch_parts(module, _):
        # Fused layers call no part. The module itself may be a function that transformers wraps once for all.
        _, *parts = module.modules()
        watch(*parts, *module.parameters())

    with (
        torch.nn.modules.module.register_module_forward_pre_hook(watch_parts),
        register_optimizer_step_pre_hook(lambda optimizer, *_: watch(optimizer, *optimizer.state)),
    ):
        for stage in stages:
            seen.clear()
            trained(stage)
            assert len(seen) > 50
            counts.append(len(alive))
    return counts


def test_without_zero(tiny_model):
    assert survivors(tiny_model(), LORA) == [0] * 4


def under_zero(folder, cache):
    ranks = join()
    for stage, offload, lora in [(3, False, LORA), (3, True, None), (2, False, None), (2, True, LORA)]:
        gc.freeze()  # DeepSpeed collects garbage often, and would walk all that is imported each time.
        trainer = Trainer(zero_stage=stage, offload=offload)
        with Runtime(Path(cache, f"{stage}-{offload}"), trainer, ranks).active():
            assert (counts := survivors(folder, lora)) == [0] * 4, f"{trainer} left {counts}"


@pytest.mark.cluster  # A process group and DeepSpeed's patches need a process of their own.
def test_under_zero(tiny_model, tmp_path, pytestconfig):
    program = "import sys, tests.gpu.test_release as t; t.under_zero(*sys.argv[1:])"
    command = [sys.executable, "-c", program, tiny_model(), tmp_path]
    done = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-6000:]
