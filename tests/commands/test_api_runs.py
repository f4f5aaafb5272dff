"""Whole commands against a loopback server: sweeps, budgets, plans, interruptions."""

import base64
import errno
import fcntl
import itertools
import os
import shutil
import signal
import subprocess
import threading
import zlib
from pathlib import Path

import pytest

from socialexp.io.files import load_json, load_jsonl
from socialexp.pipeline.stages import in_order
from socialexp.report.runs import find_runs
from socialexp.tasks.execute import Exit, execute
from tests.compose import build, cli, cli_arguments, command, run, wait_until
from tests.server import KEY, is_test_call

PLAY = ("method=none", "scale=laptop", "model=api", "judge=api", "benchmark.limit=12")
BRIEFLY = (*PLAY[:-1], "benchmark.limit=2")


@pytest.fixture
def main(socialexp):
    """Like `cli`, but in this process, which saves the seconds that a new one takes to start."""

    def printed_by(*arguments, status=0):
        ended, printed = socialexp(*arguments)
        assert ended == status, printed
        return printed

    return printed_by


def results(folder):
    return load_json(folder / "results.json")


def rejects_a_few(body):
    return "400" if not is_test_call(body) and zlib.crc32(str(body["messages"]).encode()) % 10 == 0 else None


def test_a_failed_job_leaves_the_sweep_running_and_is_all_that_a_rerun_does(main, server, tmp_path):
    sweep = ("-m", *BRIEFLY, "model.name=absent,present", "seed=0,1", "run_dir=sweep")
    server.models = ["present", "gpt-4o", "gpt-4o-2024-08-06"]
    printed = main(*sweep, status=1)
    jobs = [load_json(path) for path in (tmp_path / "sweep").glob("*/job.json")]
    assert sorted((job["labels"]["model"], job["status"]) for job in jobs) == [
        *[("absent", "failed")] * 2,
        *[("present", "done")] * 2,
    ]
    assert "2 of 4 jobs finished" in printed
    assert "failed" in (tmp_path / "sweep/table.md").read_text().splitlines()[2]

    server.models, server.log = None, []
    main(*sweep)
    # The server's replies do not depend on the model, so even the judge has seen these dialogues.
    assert {body["model"] for body in server.requests} == {"absent"}
    assert all((tmp_path / "sweep" / name).exists() for name in ("table.tex", "table.csv", "report.html"))


def test_a_budget_stops_the_run_and_the_rest_is_paid_for_once(main, server, tmp_path):
    whole = results(run(tmp_path / "whole", *PLAY))
    calls, price = len(server.log), sum(tally["dollars"] for tally in whole["usage"].values())
    server.log = []
    slowly = (*PLAY, "model.concurrency=1", "judge.concurrency=1", "run_dir=run")
    assert "budget" in main(*slowly, f"budget={price / 4:f}", status=3)
    assert 0 < len(server.log) < calls
    assert load_json(tmp_path / "run/job.json")["status"] == "stopped"

    main(*slowly)
    assert len(server.log) == calls
    assert results(tmp_path / "run")["metrics"] == whole["metrics"]
    (stage,) = results(tmp_path / "run")["stages"]  # Its cost is that of both attempts.
    assert sum(tally["calls"] for tally in stage["usage"].values()) == len(server.billed)
    assert sum(tally["dollars"] for tally in stage["usage"].values()) == pytest.approx(price)


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 75)])
def test_an_interrupted_run_resumes_and_holds_its_folder_meanwhile(main, server, tmp_path, number, status):
    whole = load_jsonl(run(tmp_path / "whole", *BRIEFLY) / "episodes.jsonl")
    calls, server.log, released = len(server.log), [], threading.Event()
    server.respond = lambda body: None if len(server.log) < 3 or released.wait() else ""
    slowly = (*BRIEFLY, "model.concurrency=1", "run_dir=run")
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(cli_arguments(tmp_path, *slowly), cwd=tmp_path, **options) as process:
        wait_until(lambda: len(server.log) >= 3, process)
        assert "Another job is running" in main(*slowly, status=1)
        process.send_signal(number)
        released.set()
        printed = process.communicate()[0]
    assert process.returncode == status
    assert "the same command resumes" in printed
    assert "Traceback" not in printed

    main(*slowly)
    assert load_jsonl(tmp_path / "run/episodes.jsonl") == whole
    assert len(server.log) <= calls + 1


def test_a_failed_rerun_does_not_show_the_old_scores(main, server, tmp_path):
    folder = run(tmp_path, *PLAY)
    server.key = "another"
    with pytest.raises(AssertionError, match="was refused"):
        run(tmp_path, *PLAY, f"cache_dir='{tmp_path / 'empty'}'")
    (found,) = find_runs([folder])
    assert found.failed
    assert load_json(folder / "results.previous.json")["counts"]["scored"] == 12
    assert "holds the results of another" in main(*PLAY, "seed=1", f"run_dir='{folder}'", status=1)


def test_another_commands_results_are_not_overwritten(main, server, tmp_path):
    before = results(run(tmp_path, *BRIEFLY, f"run_dir='{tmp_path / 'run'}'"))
    assert "seed=1" in main(*BRIEFLY, "seed=1", "run_dir=run", status=1)
    assert results(tmp_path / "run") == before


def test_a_setting_that_changes_no_result_resumes_in_the_same_folder(server, tmp_path):
    same = (*BRIEFLY, f"run_dir='{tmp_path / 'run'}'")
    before, server.log = results(run(tmp_path, *same)), []
    after = results(run(tmp_path, *same, "model.concurrency=4", "judge.timeout=5"))
    assert "model.concurrency=4" in after["overrides"]
    assert (after["stages"], after["metrics"], server.log) == (before["stages"], before["metrics"], [])

    (job,) = command(*same, "model.concurrency=4", "benchmark.limit=3", f"cache_dir='{tmp_path}'").jobs
    assert execute(job) == Exit.FAILED
    assert results(tmp_path / "run") == after


def test_results_with_and_without_an_evaluation_before_rl_differ(small):
    plain, both = (build(*small("savoir"), f"evaluate_before={wanted}") for wanted in (False, True))
    stored = [
        {"stages": [{"name": stage.name, "key": stage.key} for stage in in_order(task.stages)]} | more
        for task, more in ((plain, {}), (both, {"before": {}}))
    ]
    assert [task.reproduces(old) for task in (plain, both) for old in stored] == [True, False, False, True]


def test_a_job_sees_a_file_as_it_is_at_its_start_and_replaces_its_own_results(server, tmp_path):
    path = Path(shutil.copy(Path(__file__).parents[2] / "examples/scenarios.yaml", tmp_path))
    own = ("benchmark=scenarios", f"benchmark.path='{path}'", "benchmark.limit=1", "benchmark.max_turns=2")
    place = (f"run_dir='{tmp_path / 'run'}'", f"cache_dir='{tmp_path / 'cache'}'", "wandb.mode=disabled")
    checked = command(*PLAY, *own, *place)
    checked.check()
    assert execute(checked.jobs[0]) == Exit.DONE
    path.write_text(path.read_text().replace(" the ", " the EDITED "))
    assert execute(checked.jobs[0]) == Exit.DONE
    assert "EDITED" in (tmp_path / "run/episodes.jsonl").read_text()


def test_no_key_is_stored_or_printed(server, tmp_path):
    server.fault_for = rejects_a_few  # The server's messages quote the key.
    printed = cli(tmp_path, *PLAY, "wandb.mode=offline", "max_failure_rate=1")
    stored = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert any(path.suffix == ".wandb" for path in stored)
    assert any(b"That went wrong" in path.read_bytes() for path in stored)
    assert [path for path in stored if KEY.encode() in path.read_bytes()] == []
    assert KEY not in printed


@pytest.mark.parametrize(
    ("setting", "value", "advice"),
    [
        ("key", "another", "was refused"),
        ("models", ["another"], "Check judge.name"),
        ("rejected", ["response_format"], "judge.structured_output=none"),
    ],
)
def test_a_judge_that_cannot_work_is_found_before_training(server, small, tmp_path, setting, value, advice):
    setattr(server, setting, value)
    with pytest.raises(AssertionError, match=advice):
        run(tmp_path, *small("savoir"), "judge=api")
    assert len(server.log) == 1
    assert not (tmp_path / "cache/stages").exists()


def test_a_key_in_a_url_or_in_place_of_its_variable_is_not_stored_or_printed(main, server, tmp_path):
    server.key = "Basic " + base64.b64encode(b"ann:opensesame").decode()
    server.fault_for = rejects_a_few
    url, pasted = server.url.replace("//", "//ann:opensesame@"), "gsk_0123456789abcdefGHIJKLmnop"
    sweep = (f"judge.base_url='{url}'", f"model.api_key_env={pasted},OPENAI_API_KEY", "max_failure_rate=1")
    sweep += (f"model.base_url={url}", "judge.extra_body={api_key:opensesame2}")
    sweep += ("hydra.sweep.subdir=${hydra.job.num}",)  # They would share a folder, and so one record.
    printed = main("-m", *PLAY, *sweep, status=1)
    assert "1 of 2 jobs finished" in printed
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    texts = {path: path.read_text(errors="replace") for path in files} | {"output": printed}
    secrets = ("opensesame", pasted, server.key)
    assert [name for name, text in texts.items() if any(secret in text for secret in secrets)] == []


@pytest.mark.parametrize("room", [0, 0.5, 0.99])
def test_a_full_disk_is_named_and_the_same_command_resumes(server, tmp_path, monkeypatch, capsys, room):
    def disk_with_room_for(files):
        written = itertools.count()

        def fsync(file):
            # The ledger is appended to, as often as timing has it, and so does not count as a new file.
            if not fcntl.fcntl(file, fcntl.F_GETFL) & os.O_APPEND and next(written) >= files:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        monkeypatch.setattr(os, "fsync", fsync)
        return written

    written = disk_with_room_for(float("inf"))
    whole = load_jsonl(run(tmp_path / "whole", *PLAY) / "episodes.jsonl")
    disk_with_room_for(int(room * (next(written) - 1)))  # The job is done before its last write.
    place = (f"run_dir='{tmp_path / 'run'}'", f"cache_dir='{tmp_path / 'cache'}'", "wandb.mode=disabled")
    (job,) = command(*PLAY, *place).jobs
    assert execute(job) == Exit.FAILED
    assert "The disk is full" in capsys.readouterr().err

    disk_with_room_for(float("inf"))
    assert execute(job) == Exit.DONE
    assert load_jsonl(tmp_path / "run/episodes.jsonl") == whole


def test_force_resumes_while_a_job_keeps_failing_and_another_force_starts_afresh(main, server):
    server.models = ["present", "gpt-4o", "gpt-4o-2024-08-06"]
    sweep = ("-m", *BRIEFLY, "model.name=absent,present", "run_dir=sweep")
    printed = [main(*sweep, f"force={f}", status=1) for f in ("evaluation", "evaluation", "[evaluation]")]
    assert ["evaluation: done" in text for text in printed] == [True, False, True]
    assert "To redo it again, delete" in printed[1]
