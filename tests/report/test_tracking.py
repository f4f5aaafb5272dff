"""What the real W&B client wrote offline, read back from its own files."""

import json
import os
import socket
import struct
import subprocess
import sys
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import wandb
from wandb.proto.wandb_internal_pb2 import Record

from socialexp.errors import Stopped
from socialexp.io.files import load_json, load_jsonl
from socialexp.report.tracking import Tracking
from socialexp.report.write import write_report
from tests.report.folders import MARKUP, episode, make_run

BLOCK, HEADER = 32768, 7


@pytest.fixture(autouse=True)
def own_session(tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_DATA_DIR", str(tmp_path / "staging"))
    yield
    wandb.teardown()


class Logged:
    """One `offline-run-*` folder. Its log is in LevelDB's format."""

    def __init__(self, folder):
        (log,) = folder.glob("*.wandb")
        data, at, pending, records = log.read_bytes(), HEADER, b"", []
        while at + HEADER <= len(data):
            if (left := BLOCK - at % BLOCK) < HEADER:
                at += left
                continue
            _, size, kind = struct.unpack_from("<IHB", data, at)
            pending += data[at + HEADER : at + HEADER + size]
            at += HEADER + size
            if kind in (1, 4):  # A whole record, or the last piece of one.
                records.append(Record.FromString(pending))
                pending = b""
        self.folder, self.records = folder, records
        self.run, self.exit = self.all("run")[0], self.all("exit")[0]
        self.config = values(self.run.config.update)
        self.history = [values(row.item) for row in self.all("history")]
        self.summary = values(item for change in self.all("summary") for item in change.update)

    def all(self, kind):
        return [getattr(record, kind) for record in self.records if record.HasField(kind)]

    def curve(self, stage, metric):
        key = f"{stage}/{metric}"
        return [(row[f"{stage}/step"], row[key]) for row in self.history if key in row]

    def table(self, name):
        (path,) = (row[f"{name}.path"] for row in self.history if f"{name}.path" in row)
        table = json.loads((self.folder / "files" / path).read_text())
        return [dict(zip(table["columns"], row, strict=True)) for row in table["data"]]


def values(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


def logged(run_dir):
    found = map(Logged, run_dir.glob("wandb/offline-run-*"))
    return sorted(found, key=lambda one: one.run.start_time.ToNanoseconds())


def test_a_job_is_one_run_of_its_sweep_with_config_curves_samples_and_table(trained_sweep):
    (job,), (sweep,) = logged(trained_sweep), logged(trained_sweep.parent)
    results, curves = load_json(trained_sweep / "results.json"), load_jsonl(trained_sweep / "curves.jsonl")
    assert (job.run.run_group, sweep.run.run_group, job.exit.exit_code) == ("sweep", "sweep", 0)
    assert job.config["method"]["grpo"]["steps"] == 2 and "${" not in str(job.config)
    for stage, metric in (("cloning", "loss"), ("rl", "malformed")):
        expected = [(point["step"], point["metrics"][metric]) for point in curves if point["stage"] == stage]
        assert job.curve(stage, metric) == expected != []
    assert ("rl/*", "rl/step") in [(metric.glob_name, metric.step_metric) for metric in job.all("metric")]
    ids = [row["id"] for row in load_jsonl(trained_sweep / "episodes.jsonl")]
    assert [row["id"] for row in job.table("samples/evaluation")] == ids
    assert "[credit " in job.table("samples/training")[0]["text"]
    goal = results["metrics"]["goal"]["mean"]
    assert job.summary["metrics"]["goal"]["mean"] == job.table("table")[0]["mean"] == goal
    assert sweep.table("table") == job.table("table")


def test_a_resumed_job_continues_its_run_and_fills_in_cached_stages(tmp_path):
    points = [("cloning", 1, 2.0), ("rl", 1, 0.1), ("rl", 2, 0.2), ("rl", 3, 0.3)]
    curves = [{"stage": stage, "step": step, "metrics": {"x": x}} for stage, step, x in points]
    folder, tracking = tmp_path / "run", Tracking(mode="offline")
    with pytest.raises(Stopped), tracking.start(folder, {}) as tracker:
        tracker.log("rl", 1, {"x": 0.1})
        raise Stopped
    with tracking.start(folder, {}) as tracker:
        tracker.log("rl", 2, {"x": 0.2})
        tracker.log("rl", 1, {"x": 0.3})  # A second stage of that name.
        make_run(folder, rows=[episode(0, 5, MARKUP), episode(1, None)], files={"curves.jsonl": curves})
        tracker.log_results(write_report([folder], folder))
    first, second = logged(folder)
    assert first.run.run_id == second.run.run_id and second.run.resume
    assert first.curve("rl", "x") + second.curve("rl", "x") == [(1, 0.1), (2, 0.2), (3, 0.3)]
    assert second.curve("cloning", "x") == [(1, 2.0)]
    scored, failed = second.table("samples/evaluation")
    assert MARKUP in scored["text"] and (failed["score"], failed["error"]) == (None, "judge: no reply")


def test_a_forced_command_draws_its_curves_in_a_run_of_its_own(tmp_path):
    for forced_by in (None, "first", "first", None, "second"):
        with Tracking(mode="offline").start(tmp_path, {}, forced_by=forced_by):
            pass
    ids = Counter(each.run.run_id for each in logged(tmp_path))
    assert sorted(ids.values()) == [1, 1, 3]


def test_no_key_reaches_any_file(tmp_path, monkeypatch):
    secret = "sk-0123456789abcdef"
    monkeypatch.setenv("OPENAI_API_KEY", secret)
    monkeypatch.setattr(sys, "argv", ["socialexp", f"judge.base_url=http://me:{secret}@127.0.0.1/v1"])
    url, body = f"http://me:{secret}@127.0.0.1/v1?key={secret}", {"api_key": secret}
    judge = {"base_url": url, "extra_body": body, "api_key_env": "OPENAI_API_KEY", "max_tokens": 9}
    with Tracking(mode="offline").start(tmp_path, {"judge": judge}):
        pass
    assert logged(tmp_path)[0].config["judge"] == judge | {
        "base_url": "http://127.0.0.1/v1",
        "extra_body": {},
    }
    assert not any(secret.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_disabled_writes_nothing(tmp_path):
    with Tracking(mode="disabled").start(tmp_path / "run", {}) as tracker:
        tracker.log("rl", 1, {"x": 1.0})
    assert not (tmp_path / "run").exists()


def train_online(folder, port, fails):
    """A job in a process of its own, which must end well. Returns all that it printed.

    Only the step that `fails` has a short timeout, so that a slow machine fails no other.
    """
    script = f"""
import wandb
from pathlib import Path
from socialexp.report.tracking import Tracking

def init(mode, settings, init=wandb.init, **rest):
    for step in ("init", "finish"):
        if (mode, step) != ("online", {fails!r}):
            setattr(settings, step + "_timeout", 300)
    return init(mode=mode, settings=settings, **rest)

wandb.init = init
with Tracking(mode="online", timeout=3).start(Path("run"), {{}}) as tracker:
    for step in (1, 2, 3):
        tracker.log("rl", step, dict(x=step / 10))
    print("trained", flush=True)
"""
    env = os.environ | {"WANDB_BASE_URL": f"http://127.0.0.1:{port}", "WANDB_API_KEY": "a" * 40}
    return subprocess.check_output(
        [sys.executable, "-c", script], cwd=folder, env=env, stderr=subprocess.STDOUT, text=True
    )


def test_with_the_server_down_the_job_goes_on_and_logs_offline(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # Ours, and it accepts no connection.
        printed = train_online(tmp_path, closed.getsockname()[1], fails="init")
    assert printed.index("trained") < printed.index("Logging offline")
    assert logged(tmp_path / "run")[0].curve("rl", "x") == [(1, 0.1), (2, 0.2), (3, 0.3)]


class OpensRunsOnly(BaseHTTPRequestHandler):
    """A server that is down for everything but opening a run."""

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        project = {"id": "p", "name": "socialexp", "entity": {"id": "e", "name": "team"}}
        run = {"id": "r", "name": "run", "project": project}
        self.send_response(200 if self.path == "/graphql" else 503)
        self.end_headers()
        self.wfile.write(json.dumps({"data": {"upsertBucket": {"bucket": run}}}).encode())


def test_a_server_that_fails_later_lets_the_job_end_with_its_curve_on_disk(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), OpensRunsOnly) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        printed = train_online(tmp_path, server.server_port, fails="finish")
        server.shutdown()
    assert "wandb sync --include-online" in printed
    (folder,) = tmp_path.glob("run/wandb/run-*")
    assert Logged(folder).curve("rl", "x") == [(1, 0.1), (2, 0.2), (3, 0.3)]
