"""The reply cache: what the first release stored, packing it, and disks that refuse."""

import asyncio
import errno
import fcntl
import json
import os
import tarfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from socialexp.models.released_replies import ReleasedReplies

from socialexp.errors import UserError
from socialexp.io.files import load_json
from socialexp.io.hashing import digest
from socialexp.io.log_store import LogStore
from socialexp.models import cache
from socialexp.models.cache import ReplyCache
from socialexp.models.messages import Request, user
from socialexp.pipeline.runtime import Runtime
from socialexp.tasks.execute import Exit, execute
from tests.compose import command, run
from tests.disks import read_only
from tests.fakes import FakeModel

PLAY = ("method=none", "scale=laptop", "model=api", "judge=api", "benchmark.limit=2", "wandb.mode=disabled")


@pytest.fixture
def released(tmp_path):
    """The replies, by whole keys, of a cache that commit 7973122 made. It lies where `job` looks."""
    with tarfile.open(Path(__file__).parents[1] / "fixtures/format_1/cache.tar.xz") as archive:
        replies = [member for member in archive if member.name.startswith("cache/replies")]
        archive.extractall(tmp_path, replies, filter="data")
    files = list(tmp_path.glob("cache/replies/*/*.json"))
    assert len(files) > 20
    return {(f.parent.name + f.stem).ljust(64, "f"): json.loads(f.read_bytes())["reply"] for f in files}


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def loaded(replies, keys):
    return {key: replies.load(key) for key in keys}


def ask(model, text):
    return asyncio.run(model.complete(Request([user(text)], 10))).text


def test_a_released_cache_is_read_as_it_is_and_new_replies_go_beside_it(released, job):
    before = contents(job.cache_dir)
    with read_only(job.cache_dir):
        assert loaded(cache, released) == released
        assert cache.load(digest("new")) is None
    cache.save(digest("new"), "reply")
    assert loaded(cache, [*released, digest("new")]) == released | {digest("new"): "reply"}
    assert before.items() <= contents(job.cache_dir).items()
    assert cache.current().released_size().entries == len(released)


def test_a_miss_tries_one_released_file_and_lists_no_folder(released, monkeypatch):
    tried, read = [], Path.read_bytes
    cache.current()
    with monkeypatch.context() as patch:
        patch.setattr(Path, "read_bytes", lambda path: tried.append(path) or read(path))
        for listing in ("listdir", "scandir"):
            patch.setattr(os, listing, None)
        assert cache.load(digest("new")) is None
    assert len(tried) == 1


def test_packing_keeps_every_reply_for_a_job_that_is_running(released, job):
    files = list(job.cache_dir.rglob("*"))
    size = sum(path.stat().st_size for path in files if path.is_file())
    assert cache.current().released_size() == (len(released), len(files), size)
    packer = ReplyCache(job.cache_dir)
    assert packer.pack() == (len(released), 0)
    assert [path.name for path in job.cache_dir.iterdir()] == ["reply_store"]
    assert loaded(cache, released) == loaded(ReplyCache(job.cache_dir), released) == released
    assert packer.size().entries == len(released)
    assert (packer.released_size(), packer.pack()) == ((0, 0, 0), (0, 0))


def test_packing_leaves_damaged_files_and_prefers_the_store(released, job):
    newer, *damaged = list(released)[:4]
    for key, text in zip(damaged, ("", "[1]", '{"format": 1, "rep'), strict=True):
        (job.cache_dir / "replies" / key[:2] / f"{key[2:40]}.json").write_text(text)
    cache.save(newer, "newer")
    expected = released | {newer: "newer"} | dict.fromkeys(damaged)
    assert loaded(cache, released) == expected
    assert cache.current().pack() == (len(released) - 3, 3)
    assert loaded(cache, released) == expected
    assert len(list(job.cache_dir.glob("replies/*/*"))) == 3


@pytest.mark.parametrize(
    ("owner", "step", "after"), [(LogStore, "put", 9), (LogStore, "sync", 0), (ReleasedReplies, "delete", 9)]
)
def test_packing_that_is_cut_short_loses_nothing_and_resumes(owner, step, after, released, job, monkeypatch):
    real, calls = getattr(owner, step), iter(range(after))

    def interrupted(*arguments):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        real(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(owner, step, interrupted)
        ReplyCache(job.cache_dir).pack()
    left = len(released) - after * (step == "delete")
    assert loaded(cache, released) == released
    assert cache.current().pack() == (left, 0)
    assert loaded(cache, released) == released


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
