"""Two real ranks against one process. One launch runs every case, since starting the ranks costs the most."""

import json
import subprocess
import sys

import pytest
import torch

from perf import shapes
from socialexp.pipeline import store
from socialexp.pipeline.runtime import Runtime
from tests.gpu.memory import SMALL
from tests.training.toys import local, saved_weights, trained
from tests.training.two_ranks import CASES, until_stopped

LOOPBACK = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", *LOOPBACK]


def results(stage):
    return saved_weights(trained(stage).folder), store.curves(stage), store.record(stage)["figures"]


def compare(case, models, work):
    stage = case.stage(models)
    with Runtime(work / str(case)).active():
        assert stage.done == (case.stop != "leave")
        weights, curves, figures = results(stage)
    with Runtime(work / "one process").active():
        expected_weights, expected_curves, expected_figures = results(stage)
    errors = torch.cat([(weights[name] - w).float().flatten() for name, w in expected_weights.items()]).abs()
    if case.dtype == "float32":
        # Where a gradient happens to cancel to less than Adam's epsilon, the update magnifies its rounding.
        torch.testing.assert_close(weights, expected_weights, atol=2e-4, rtol=0)
        assert (errors > 2e-5).sum() <= 2
        assert curves == {step: pytest.approx(point, abs=1e-4) for step, point in expected_curves.items()}
        assert figures.pop("notes") == expected_figures.pop("notes")
        assert figures == pytest.approx(expected_figures, abs=1e-4)
    else:  # bf16 rounds differently in other batches.
        assert errors.mean() < 5e-4  # Each update moves a weight by up to 3e-3.
        assert {w.dtype for w in weights.values()} == {w.dtype for w in expected_weights.values()}


@pytest.mark.cluster  # It needs no SLURM, but starts several processes.
def test_two_ranks_train_as_one_process_does(tiny_model, tmp_path, pytestconfig, subtests):
    (models,) = {tiny_model(name).parent for name in ("qwen2", "qwen3", "llama")}
    shapes.save("qwen2.5-7b", tmp_path / "small", **SMALL)
    for case in CASES:
        if case.stop == "take_up":
            with Runtime(tmp_path / str(case)).active():
                until_stopped(case.stage(models))
    # Imported and not run as __main__, so that its classes have the keys that they have here.
    program = "import sys, pathlib, tests.training.two_ranks as t; t.main(*map(pathlib.Path, sys.argv[1:]))"
    command = [*TORCHRUN, "--no-python", sys.executable, "-c", program, models, tmp_path]
    done = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-6000:]

    print(done.stdout)  # The measured memory, for docs/clusters.md.
    for case in CASES:
        with subtests.test(str(case)):
            compare(case, models, tmp_path)
    for rank in (0, 1):
        found = json.loads((tmp_path / f"rank{rank}.json").read_text())
        assert found["held"] == [local(models / "qwen2").parameters() // 2] * 2
        assert found["error"] == found["error ahead"] == "The key is wrong."
        assert "not finite in update 3" in found["not finite"]
        assert found["sizing"] == pytest.approx([1, 1, 1], abs=0.15)
