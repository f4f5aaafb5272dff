"""Whole commands against a loopback server: sweeps, budgets, plans, interruptions."""

import signal
import subprocess
import threading

import pytest

from socialexp.core.files import load_json, load_jsonl
from socialexp.report.runs import find_runs
from tests.compose import cli, cli_arguments, run, wait_until
from tests.server import KEY

PLAY = ("method=none", "scale=laptop", "model=api", "judge=api", "benchmark.limit=12")


def results(folder):
    return load_json(folder / "results.json")


def as_in_a_terminal():
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # A shell's background job inherits it as ignored.


def test_a_failed_job_leaves_the_sweep_running_and_is_all_that_a_rerun_does(server, tmp_path):
    sweep = ("-m", *PLAY, "model.name=absent,present", "seed=0,1", "run_dir=sweep")
    server.models = ["present", "gpt-4o", "gpt-4o-2024-08-06"]
    printed = cli(tmp_path, *sweep, status=1)
    jobs = [load_json(path) for path in (tmp_path / "sweep").glob("*/job.json")]
    assert sorted((job["labels"]["model"], job["status"]) for job in jobs) == [
        *[("absent", "failed")] * 2,
        *[("present", "done")] * 2,
    ]
    assert "2 of 4 jobs finished" in printed
    assert "failed" in (tmp_path / "sweep/table.md").read_text().splitlines()[2]

    server.models, server.log = None, []
    cli(tmp_path, *sweep)
    # The server's replies do not depend on the model, so even the judge has seen these dialogues.
    assert {body["model"] for body in server.requests} == {"absent"}
    assert all((tmp_path / "sweep" / name).exists() for name in ("table.tex", "table.csv", "report.html"))


def test_a_budget_stops_the_run_and_the_rest_is_paid_for_once(server, tmp_path):
    whole = results(run(tmp_path / "whole", *PLAY))
    calls, price = len(server.log), sum(tally["dollars"] for tally in whole["usage"].values())
    server.log = []
    slowly = (*PLAY, "model.concurrency=1", "judge.concurrency=1", "run_dir=run")
    assert "budget" in cli(tmp_path, *slowly, f"budget={price / 4:f}", status=3)
    assert 0 < len(server.log) < calls
    assert load_json(tmp_path / "run/job.json")["status"] == "stopped"

    cli(tmp_path, *slowly)
    assert len(server.log) == calls
    assert results(tmp_path / "run")["metrics"] == whole["metrics"]


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 75)])
def test_an_interrupted_run_resumes_and_holds_its_folder_meanwhile(server, tmp_path, number, status):
    whole = load_jsonl(run(tmp_path / "whole", *PLAY) / "episodes.jsonl")
    calls, server.log, released = len(server.log), [], threading.Event()
    server.respond = lambda body: None if len(server.log) < 3 or released.wait() else ""
    slowly = (*PLAY, "model.concurrency=1", "run_dir=run")
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    options["preexec_fn"] = as_in_a_terminal
    with subprocess.Popen(cli_arguments(tmp_path, *slowly), cwd=tmp_path, **options) as process:
        wait_until(lambda: len(server.log) == 3, process)
        assert "Another job is running" in cli(tmp_path, *slowly, status=1)
        process.send_signal(number)
        released.set()
        printed = process.communicate()[0]
    assert process.returncode == status
    assert "the same command resumes" in printed
    assert "Traceback" not in printed

    cli(tmp_path, *slowly)
    assert load_jsonl(tmp_path / "run/episodes.jsonl") == whole
    assert len(server.log) <= calls + 1


def test_a_failed_rerun_does_not_show_the_old_scores(server, tmp_path):
    folder = run(tmp_path, *PLAY)
    server.key = "another"
    with pytest.raises(AssertionError, match="was refused"):
        run(tmp_path, *PLAY, f"cache_dir='{tmp_path / 'empty'}'")
    (found,) = find_runs([folder])
    assert found.failed
    assert load_json(folder / "results.previous.json")["counts"]["scored"] == 12


def test_another_commands_results_are_not_overwritten(server, tmp_path):
    before = results(run(tmp_path, *PLAY, f"run_dir='{tmp_path / 'run'}'"))
    assert "seed=1" in cli(tmp_path, *PLAY, "seed=1", "run_dir=run", status=1)
    assert results(tmp_path / "run") == before


def test_no_key_is_stored_or_printed(server, tmp_path):
    server.fault_rate, server.faults = 0.2, ("400",)  # The server's messages quote the key.
    printed = cli(tmp_path, *PLAY, "wandb.mode=offline", "max_failure_rate=1")
    stored = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert any(path.suffix == ".wandb" for path in stored)
    assert any(b"That went wrong" in path.read_bytes() for path in stored)
    assert [path for path in stored if KEY.encode() in path.read_bytes()] == []
    assert KEY not in printed
