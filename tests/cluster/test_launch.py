"""Several ranks on this machine, with no scheduler."""

import os
import signal
import socket
import subprocess
import threading
from pathlib import Path

import psutil
import pytest

from socialexp.io.files import load_json, load_jsonl
from tests.compose import cli, cli_arguments, run, wait_until

pytestmark = pytest.mark.cluster  # They need no SLURM, but each starts several processes.

PLAY = ("method=none", "scale=laptop", "model=api", "judge=api", "benchmark.limit=7")


def test_a_sweep_of_two_rank_jobs_plays_every_episode_once(server, tmp_path):
    alone = [load_jsonl(run(tmp_path / "alone", *PLAY, f"seed={seed}") / "episodes.jsonl") for seed in (0, 1)]
    calls, server.log = len(server.log), []
    cli(tmp_path, "-m", *PLAY, "seed=0,1", "trainer.processes=2", "wandb.mode=offline", "run_dir=sweep")
    folders = sorted(path.parent for path in tmp_path.glob("sweep/*/job.json"))
    assert [load_jsonl(folder / "episodes.jsonl") for folder in folders] == alone
    usage = [load_json(folder / "results.json")["usage"] for folder in folders]
    assert len(server.log) == sum(tally["calls"] for job in usage for tally in job.values()) == calls
    assert [len(list(folder.glob("wandb/offline-run-*"))) for folder in folders] == [1, 1]


def test_a_killed_rank_ends_the_job_with_its_cause(server, tmp_path):
    killed = threading.Event()
    server.respond = lambda body: None if killed.wait() else ""
    arguments = cli_arguments(tmp_path, *PLAY, "trainer.processes=2", "run_dir=run")
    with subprocess.Popen(arguments, cwd=tmp_path) as process:
        wait_until(lambda: server.log, process)
        ranks = {rank.environ()["RANK"]: rank for rank in psutil.Process(process.pid).children()}
        ranks["1"].send_signal(signal.SIGKILL)
        killed.set()
    assert process.returncode == 1
    assert not ranks["0"].is_running()
    assert "Rank 1 was killed by SIGKILL" in load_json(tmp_path / "run/job.json")["error"]


def test_one_ranks_error_ends_the_job_with_its_cause(server, tmp_path):
    server.script = [None, None, None, "401"]
    cli(tmp_path, *PLAY, "trainer.processes=2", "run_dir=run", status=1)
    assert "OPENAI_API_KEY" in load_json(tmp_path / "run/job.json")["error"]


def test_an_outage_stops_all_ranks_and_the_same_command_finishes(server, tmp_path):
    arguments = (*PLAY, "trainer.processes=2", "run_dir=run", "model.patience=0.5", "judge.patience=0.5")
    server.go_down(after=8)
    assert "patience" in cli(tmp_path, *arguments, status=75)
    assert load_json(tmp_path / "run/job.json")["status"] == "stopped"
    server.fault_for = None
    cli(tmp_path, *arguments)
    assert load_json(tmp_path / "run/results.json")["counts"]["scored"] == 7
    assert server.paid_twice() == 0


def test_the_torchrun_script(small, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    overrides = cli_arguments(tmp_path, *small("savoir"), "trainer=zero3", "run_dir='my run'")[3:]
    script = Path(__file__).parents[2] / "launchers/torchrun.sh"
    env = os.environ | {"PROCESSES": "2", "MASTER_PORT": str(port)}
    subprocess.run([script, *overrides], cwd=tmp_path, env=env, check=True)
    assert load_json(tmp_path / "my run/job.json")["status"] == "done"
    assert (tmp_path / "my run/adapter/adapter_model.safetensors").exists()
