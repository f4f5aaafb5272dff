import asyncio
import multiprocessing
import time
from pathlib import Path

import pytest

from socialexp.errors import Stopped, UserError
from socialexp.io.files import load_json, write_json
from socialexp.pipeline import runtime, store, work
from socialexp.pipeline.component import component, unkeyed
from socialexp.pipeline.runtime import Runtime
from socialexp.pipeline.stages import Stage


@component
class Holder:
    stages: dict[str, Stage]


@component
class Add(Stage):
    """Adds its amount to the totals of the stages that it holds, and notes each build in `log`."""

    name = "add"
    amount: int
    holder: Holder | None = None
    source: Path | None = None
    log: Path | None = unkeyed(None)
    pause: float = unkeyed(0.0)

    async def build(self, folder):
        if self.log:
            with self.log.open("a") as file:
                file.write(f"{self.amount}\n")
        time.sleep(self.pause)
        total = self.amount + sum(total_of(stage) for stage in self.needs())
        write_json(folder / "total.json", {"total": total})


@component
class First(Add):
    name = "first"


def total_of(stage):
    return load_json(stage.folder / "total.json")["total"]


@pytest.fixture
def log(tmp_path):
    (tmp_path / "log").touch()
    return tmp_path / "log"


def chain(log, *amounts):
    stage = First(amount=amounts[0], log=log)
    for amount in amounts[1:]:
        stage = Add(amount=amount, holder=Holder(stages={"before": stage}), log=log)
    return stage


def built(log):
    amounts = [int(line) for line in log.read_text().split()]
    log.write_text("")
    return amounts


def test_a_changed_input_redoes_its_stage_and_what_follows_and_nothing_else(log):
    store.build([chain(log, 1, 10, 100)])
    assert built(log) == [1, 10, 100]
    store.build([chain(log, 1, 10, 100)])
    assert built(log) == []
    store.build([changed := chain(log, 1, 20, 100)])
    assert built(log) == [20, 100]
    assert total_of(changed) == 121


def test_force_redoes_the_named_stage_and_what_follows(log):
    stage = chain(log, 1, 10)
    store.build([stage])
    built(log)
    store.build([stage], force=["add"])
    assert built(log) == [10]
    store.build([stage], force=["first"])
    assert built(log) == [1, 10]
    with pytest.raises(UserError, match="Its stages: first, add"):
        store.build([stage], force=["rl"])


def test_a_file_counts_by_its_bytes_and_an_unkeyed_field_not_at_all(tmp_path):
    for name, text in [("a", "same"), ("b", "same"), ("c", "other")]:
        (tmp_path / name).write_text(text)
    a, b, c = (Add(amount=1, source=tmp_path / name).key for name in "abc")
    assert a == b != c
    assert Add(amount=1, pause=5).key == Add(amount=1).key


def _build_slowly(cache, log):
    with Runtime(cache).active():
        store.build([Add(amount=7, log=log, pause=1.5)])


def test_jobs_that_run_at_once_build_a_stage_once(tmp_path, log):
    context = multiprocessing.get_context("spawn")
    jobs = [context.Process(target=_build_slowly, args=(tmp_path / "shared", log)) for _ in range(3)]
    for job in jobs:
        job.start()
    for job in jobs:
        job.join()
    assert [job.exitcode for job in jobs] == [0, 0, 0]
    assert built(log) == [7]


@component
class Interrupted(Stage):
    name = "interrupted"

    async def build(self, folder):
        resumed = (folder / "work").exists()
        runtime.current().log(1, {"loss": 1.0 if resumed else 9.0})
        if not resumed:
            (folder / "work").touch()
            with (folder / store.CURVES).open("a") as file:
                file.write('\n{"format": 1, "step": 2, "met')
            raise Stopped("halfway")
        runtime.current().log(2, {"loss": 0.5})


def test_an_interrupted_stage_is_not_done_and_resumes_from_what_it_left():
    stage = Interrupted()
    with pytest.raises(Stopped):
        store.build([stage])
    assert not stage.done
    store.build([stage])
    assert store.curves(stage) == {1: {"loss": 1.0}, 2: {"loss": 0.5}}


def test_a_later_format_is_refused_with_the_remedy(tmp_path):
    (tmp_path / "new.json").write_text('{"format": 2}')
    with pytest.raises(UserError, match="upgrade socialexp"):
        load_json(tmp_path / "new.json")


def test_the_jobs_of_one_command_force_a_stage_once(log, job):
    for command, expected in [("monday", [1, 10]), ("monday", []), ("tuesday", [1, 10])]:
        job.command_id = command
        store.build([chain(log, 1, 10)], force=["first"])
        assert built(log) == expected


def test_a_stopped_rank_finishes_its_calls_before_it_waits_for_the_others(job, monkeypatch):
    events = []

    async def call():
        await asyncio.sleep(0.01)
        events.append("answered")

    async def refused(_):
        job.in_flight["key"] = asyncio.create_task(call())
        raise Stopped("over budget")

    monkeypatch.setattr(work, "stop_together", lambda reason: reason and events.append("met"))
    with pytest.raises(Stopped):
        asyncio.run(work.each("items", [1], refused))
    assert events == ["answered", "met"]
