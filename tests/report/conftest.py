from pathlib import Path

import pytest

from tests.compose import command


@pytest.fixture(scope="package")
def trained_sweep(tmp_path_factory, tiny_model):
    """A sweep of one SAVOIR job on a tiny model, as the command leaves it, with W&B offline."""
    import wandb

    from socialexp.tasks.execute import Exit, execute

    root = tmp_path_factory.mktemp("trained")
    small = ["method.episodes=2", "method.demonstrations=2", "method.group_size=2", "method.grpo.steps=2"]
    small += [
        "benchmark.limit=3",
        "benchmark.max_turns=4",
        "data.max_turns=4",
        "policy.dialogue.max_tokens=6",
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WANDB_DATA_DIR", str(root / "staging"))
        sweep = command(
            *(
                "method=savoir",
                "scale=laptop",
                "evaluate_before=true",
                f"model.name='{tiny_model()}'",
                *small,
            ),
            *(f"run_dir='{root / 'sweep'}'", f"cache_dir='{root / 'cache'}'", "wandb.mode=offline"),
            multirun=True,
        )
        (job,) = sweep.jobs
        assert execute(job) == sweep.conclude() == Exit.DONE
        wandb.teardown()
    return Path(job.run_dir)
