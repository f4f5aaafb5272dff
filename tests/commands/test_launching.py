"""Hydra's own features, and child ranks, with a task that only notes where it ran."""

import lzma
import os
import sys

import pytest
import yaml

from socialexp.cli.entry import _main
from socialexp.cluster.launch import launch
from socialexp.cluster.node import Node, run_node
from socialexp.io.files import load_json
from socialexp.pipeline.ranks import Trainer
from socialexp.tasks import folder
from socialexp.tasks.execute import Exit
from tests.compose import command

XZ = b"\xfd7zXZ"
"""How the compressed configs inside a pickle begin."""

PROBE = """
import os
from hydra.experimental.callback import Callback
from socialexp.io.files import write_json

if os.environ.get("PROBE_BREAKS"):
    raise ImportError("No module named 'needed'")

class Probe:
    def __init__(self, word):
        self.word, self.built_in = word, os.getpid()

    def check(self):
        pass

    def run(self, run_dir):
        seen = {"word": self.word, "cwd": os.getcwd(), "built_in": self.built_in, "ran_in": os.getpid()}
        write_json(run_dir / "seen.json", seen | {"variable": os.environ.get("WORD")})

class Announce(Callback):
    def on_job_start(self, config, **kwargs):
        print("starting seed", config.seed)
"""


@pytest.fixture
def probe(tmp_path, monkeypatch):
    """The overrides of a job that runs the probe. Its config is in the folder `conf`."""
    (tmp_path / "probe.py").write_text(PROBE)
    (tmp_path / "conf/task").mkdir(parents=True)
    (tmp_path / "conf/task/probe.yaml").write_text("_target_: probe.Probe\nword: ${oc.env:WORD,none}")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)
    yield ("task=probe", "method=none", "run_dir=run")
    sys.modules.pop("probe", None)


def test_a_sweep_keeps_hydras_features(probe, tmp_path, monkeypatch, capsys):
    features = ("+hydra.job.env_set.WORD=set", "hydra.job.chdir=true")
    features += ("+hydra.callbacks.mine._target_=probe.Announce",)
    monkeypatch.setattr(sys, "argv", ["socialexp", "--config-dir=conf", "-m", *probe, "seed=3,4", *features])
    assert _main() == 0
    assert capsys.readouterr().out.splitlines() == ["starting seed 3", "starting seed 4"]
    for path in (paths := list(tmp_path.glob("run/*/seen.json"))):
        seen = load_json(path)
        assert (seen["word"], seen["variable"], seen["cwd"]) == ("set", "set", str(path.parent))
    assert len(paths) == 2
    record = yaml.safe_load((tmp_path / "run/multirun.yaml").read_text())
    assert "seed=3,4" in record["hydra"]["overrides"]["task"]


def test_a_rank_gets_the_task_that_its_parent_built(probe, tmp_path):
    (job,) = command(*probe, config_dir="conf").jobs
    assert run_node(job, Node(0, Trainer(), tmp_path / "board")) == (Exit.DONE, False)
    seen = load_json(tmp_path / "run/seen.json")
    assert seen["built_in"] == os.getpid() != seen["ran_in"]


def test_a_rank_that_dies_at_its_start_leaves_a_cause(probe, tmp_path, monkeypatch):
    (job,) = command(*probe, config_dir="conf").jobs
    assert launch(job) == Exit.DONE
    monkeypatch.setenv("PROBE_BREAKS", "1")
    assert run_node(job, Node(0, Trainer(), tmp_path / "board"))[0] == Exit.FAILED
    record = load_json(tmp_path / "run/job.json")
    assert (record["status"], record["error"]) == ("failed", "Rank 0 exited with status 1.")


@pytest.mark.parametrize("breaks", ["", "1"], ids=["refused", "dead"])
def test_a_rank_leaves_another_jobs_record_alone(breaks, probe, tmp_path, monkeypatch, capfd):
    (job,) = command(*probe, config_dir="conf").jobs
    monkeypatch.setenv("PROBE_BREAKS", breaks)
    with folder.claimed(tmp_path / "run", job.description()):
        assert run_node(job, Node(0, Trainer(), tmp_path / "board"))[0] == Exit.FAILED
    assert load_json(tmp_path / "run/job.json")["status"] == "running"
    assert ("exited with status" in capfd.readouterr().err) == bool(breaks)


@pytest.mark.parametrize("launcher", ["basic", "submitit_local"])
def test_a_password_reaches_the_job_and_no_file(launcher, probe, tmp_path, monkeypatch):
    """submitit pickles a job for a process of its own, here as under SLURM. The probe writes backwards."""
    urls = [f"http://ann:hunter2-{n}@localhost:1/v1?deployment={n}" for n in "ab"]
    (tmp_path / "conf/variant").mkdir()
    (tmp_path / "conf/variant/own.yaml").write_text("# @package _global_\njudge:\n  base_url: ${task.word}")
    (tmp_path / "probe.py").write_text(PROBE.replace('"word": self.word', '"word": self.word[::-1]'))
    line = ("variant=own", f"task.word='{urls[0]}','{urls[1]}'", "hydra.output_subdir=.hydra")
    line += (f"hydra/launcher={launcher}", "partner.base_url=http://bo:hunter2@localhost:2")
    monkeypatch.setattr(sys, "argv", ["socialexp", "--config-dir=conf", "-m", *probe, *line])
    assert _main() == 0
    assert sorted(load_json(path)["word"][::-1] for path in tmp_path.glob("run/*/seen.json")) == urls
    written = [path.read_bytes() for path in (tmp_path / "run").rglob("*") if path.is_file()]
    packed = [data[data.index(XZ) :] for data in written if XZ in data]
    assert bool(packed) == (launcher != "basic")
    written += [lzma.LZMADecompressor().decompress(data) for data in packed]
    assert not any(b"hunter2" in data for data in written)
