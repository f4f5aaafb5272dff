"""What SLURM is asked for, and the warnings about hardware that would stand idle. Nothing is submitted."""

import pytest

from socialexp.cli import hardware
from socialexp.cli.allocation import Allocation
from socialexp.errors import UserError
from socialexp.training.engine import sizing
from tests.compose import command

RELEASED_SITE = "gpus_per_node: ${trainer.processes}\ncpus_per_task: 8\nmem_gb: null\n"


@pytest.fixture
def submitted(tiny_model, tmp_path):
    (site := tmp_path / "conf/hydra/launcher/site/released.yaml").parent.mkdir(parents=True)
    site.write_text(RELEASED_SITE)
    fixed = (
        "hydra/launcher=slurm",
        "scale=laptop",
        f"model.name='{tiny_model()}'",
        f"cache_dir='{tmp_path}'",
    )
    return lambda line: command(*fixed, *line.split(), multirun=True, config_dir=str(tmp_path / "conf"))


EIGHT = "method=none trainer.processes=8"
NO_GPUS = "hydra.launcher.gpus_per_node=null"


@pytest.mark.parametrize(
    ("line", "asked", "keys"),
    [
        ("method=none", (1, 1, 8, 48), []),
        (f"{EIGHT} trainer.nodes=2", (2, 8, 64, 384), []),
        ("method=none trainer.nodes=2", (2, 1, 8, 48), ["trainer.processes"]),
        (f"method=none trainer.nodes=2 {NO_GPUS}", (2, 0, 8, None), []),
        ("method=none hydra.launcher.gpus_per_node=4", (1, 4, 32, 192), ["trainer.processes=4"]),
        (f"{EIGHT} {NO_GPUS} hydra.launcher.gres=gpu:a100:8", (1, 8, 64, 384), []),
        (f"{EIGHT} hydra.launcher.mem_per_cpu=4G", (1, 8, 64, None), []),  # SLURM takes one or the other.
        (f"{EIGHT} hydra/launcher/site=released", (1, 8, 8, None), ["cpus_per_task", "mem_gb"]),
    ],
)
def test_the_allocation_follows_the_trainer_or_a_warning_names_the_key(submitted, capsys, line, asked, keys):
    submission = submitted(line)
    allocation = submission.allocation
    assert (allocation.nodes, allocation.gpus, allocation.cpus, allocation.memory_gb) == asked
    submission.check()
    warnings = capsys.readouterr().err.splitlines()
    assert all(key in warning for key, warning in zip(keys, warnings, strict=True))


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("trainer.processes=2,4", "Set hydra.launcher.gpus_per_node=4"),  # The first job's is asked for.
        ("trainer.nodes=2,4", "a command of its own"),
        ("model.device=cuda:1", "Set hydra.launcher.gpus_per_node=2"),
    ],
)
def test_a_job_that_needs_more_than_is_asked_for_is_not_submitted(submitted, line, advice):
    with pytest.raises(UserError, match=advice):
        submitted(f"method=none {line}").check()


def test_offloading_is_compared_with_the_memory(submitted, monkeypatch):
    (job,) = submitted("method=cloning trainer=zero3 trainer.offload=true model.lora=null").jobs
    monkeypatch.setattr(sizing, "shape_of", lambda model: sizing.Shape(0, 0, 0, 0, 0, 0, True, 2**32))
    # Five float32 numbers for each parameter.
    assert "keeps 80 GiB" in " ".join(hardware.allocation_warnings(job, Allocation(1, 1, 8, 48, False)))
    assert not any(hardware.allocation_warnings(job, Allocation(1, 1, 8, 96, False)))


@pytest.mark.parametrize(
    ("line", "keys"),
    [
        # Its ridge probe has no batch.
        ("method=savoir method.grpo.states_per_step=16 seed=0,1", ["cloning.batch_size"]),
        (
            "method=social_r1 method.cloning.batch_size=32",
            ["rewards.content.reward_model.batch_size", "grpo.states_per_step"],
        ),
    ],
)
def test_each_stage_that_leaves_ranks_idle_is_named_once(submitted, capsys, line, keys):
    submitted(f"{line} trainer.nodes=2 trainer.processes=8").check()
    warnings = capsys.readouterr().err.splitlines()
    assert [warning.partition("Set ")[2] for warning in warnings] == [
        f"method.{key} to 16 or a multiple of it." for key in keys
    ]
