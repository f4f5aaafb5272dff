"""The reply cache: read-only and refusing disks."""

import asyncio
import errno
import fcntl
import os
from types import SimpleNamespace

import pytest

from socialexp.errors import UserError
from socialexp.io.files import load_json
from socialexp.io.hashing import digest
from socialexp.models import cache
from socialexp.models.messages import Request, user
from socialexp.pipeline.runtime import Runtime
from socialexp.tasks.execute import Exit, execute
from tests.compose import command, run
from tests.disks import read_only
from tests.fakes import FakeModel

PLAY = ("method=none", "scale=laptop", "model=api", "judge=api", "benchmark.limit=2", "wandb.mode=disabled")


def ask(model, text):
    return asyncio.run(model.complete(Request([user(text)], 10))).text


def test_a_read_only_cache_gives_its_replies_and_nothing_is_asked_that_it_could_not_keep(job):
    model = FakeModel()
    ask(model, "known")
    with read_only(job.cache_dir), Runtime(job.cache_dir).active():
        assert ask(model, "known") == "Hello."
        with pytest.raises(UserError, match=r"permission.*read-only.*set cache_dir"):
            ask(model, "new")
    assert len(model.requests) == 1


def test_a_read_only_cache_serves_a_finished_command_and_refuses_another_first(server, tmp_path):
    first = load_json(run(tmp_path, *PLAY) / "results.json")
    calls = len(server.log)
    with read_only(tmp_path / "cache"):
        (again,) = command(*PLAY, f"cache_dir='{tmp_path / 'cache'}'", f"run_dir='{tmp_path / 'b'}'").jobs
        assert execute(again) == Exit.DONE
        with pytest.raises(UserError, match=r"permission.*set cache_dir"):
            command(*PLAY, "seed=1", f"cache_dir='{tmp_path / 'cache'}'").check()
    assert load_json(tmp_path / "b/results.json")["metrics"] == first["metrics"]
    assert len(server.log) == calls


@pytest.mark.parametrize("place", ["file", "file/deep/cache"])
def test_a_cache_dir_under_a_file_is_refused_first(place, server, tmp_path):
    (tmp_path / "file").touch()
    advice = f"the file {tmp_path / 'file'} is in the way.*set cache_dir"
    with pytest.raises(UserError, match=advice):
        command(*PLAY, f"cache_dir='{tmp_path / place}'").check()
    with Runtime(tmp_path / place).active(), pytest.raises(UserError, match=advice):
        ask(FakeModel(), "new")


def test_a_later_releases_store_is_refused_first(server, tmp_path):
    (tmp_path / "reply_store").mkdir()
    (tmp_path / "reply_store/store.json").write_text('{"format": 2}')
    with pytest.raises(UserError, match="upgrade socialexp"):
        command(*PLAY, f"cache_dir='{tmp_path}'").check()


@pytest.mark.parametrize(
    ("code", "inodes", "free", "cause"),
    [
        (errno.ENOSPC, 100, 0, "no inodes left"),
        (errno.ENOSPC, 100, 50, "Free some space"),
        (errno.ENOSPC, 0, 0, "Free some space"),
        (errno.EDQUOT, 100, 50, "quota.*number of files"),
        (errno.EROFS, 100, 50, "its disk is read-only"),
        (errno.ENOLCK, 100, 50, "flock mount option"),
        (errno.EIO, 100, 50, "Input/output error"),
    ],
)
def test_a_disks_refusal_is_named_before_a_call_and_on_saving(code, inodes, free, cause, monkeypatch):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(fcntl, "fcntl", refuse)
    monkeypatch.setattr(fcntl, "flock", refuse)
    monkeypatch.setattr(os, "statvfs", lambda _: SimpleNamespace(f_files=inodes, f_favail=free))
    model = FakeModel()
    for attempt in (lambda: ask(model, "new"), lambda: cache.save(digest("new"), "reply")):
        with pytest.raises(UserError, match=f"{cause}.*set cache_dir"):
            attempt()
    assert not model.requests


def test_an_evaluation_keeps_no_file_for_each_episode(server, tmp_path):
    counts = []
    server.respond = lambda _: counts.append(len(list(tmp_path.glob("cache/stages/*/played/*"))))
    run(tmp_path, *PLAY, "benchmark.limit=12", "model.concurrency=1", "judge.concurrency=1")
    assert max(counts) == 1
