"""The tutorial's commands work as its page prints them. `make test-install` also runs them at full size."""

import os
import sysconfig
from pathlib import Path

from tests import tutorial

COPIES = Path(__file__).parents[1] / "examples/tutorial"
SHRUNK = (
    *("method.demonstrations=100", "method.cloning.steps=70"),
    *("method.grpo.steps=1", "method.grpo.states_per_step=2", "benchmark.repeats=1"),
)


def test_the_examples_are_the_files_on_the_page():
    paths = [path for path in COPIES.rglob("*") if path.is_file() and path.suffix != ".pyc"]
    copies = {path.relative_to(COPIES).as_posix(): path.read_text(encoding="utf-8") for path in paths}
    assert copies == tutorial.files()


def test_the_commands_lead_from_an_empty_folder_to_an_agent_and_a_table(tmp_path):
    env = os.environ | {"PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]}
    printed, (trained, control) = tutorial.follow(tmp_path, env, SHRUNK)
    assert (tmp_path / "outputs/agent/model/config.json").exists()
    assert "1. First said:" in printed
    for row in (trained, control):
        assert (row["benchmark"], row["planned"], row["failed"]) == ("market", "72", "0")
        assert float(row["mean"]) > 1  # Random weights would never agree on a price.
