"""Replies that 7973122 stored in a file each: reading them, and packing them into the store."""

import json
import os
import tarfile
from pathlib import Path

import pytest

from socialexp.io.hashing import digest
from socialexp.io.log_store import LogStore
from socialexp.models import cache
from socialexp.stored.replies import find, reply_files
from tests.disks import read_only
from tests.fakes import FakeModel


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


def loaded(keys):
    return {key: cache.load(key) or reply_files().get(key[:40]) for key in keys}


def test_a_released_cache_is_read_as_it_is_and_new_replies_go_beside_it(released, job):
    before = contents(job.cache_dir)
    with read_only(job.cache_dir):
        assert loaded(released) == released
        assert cache.load(digest("new")) is None
    cache.save(digest("new"), "reply")
    assert loaded([*released, digest("new")]) == released | {digest("new"): "reply"}
    assert before.items() <= contents(job.cache_dir).items()
    assert reply_files().size().entries == len(released)


def test_a_miss_tries_one_released_file_and_lists_no_folder(released, monkeypatch):
    tried, read = [], Path.read_bytes
    model = FakeModel()
    find(model, "first")
    with monkeypatch.context() as patch:
        patch.setattr(Path, "read_bytes", lambda path: tried.append(path) or read(path))
        for listing in ("listdir", "scandir"):
            patch.setattr(os, listing, None)
        assert find(model, "new") is None
    assert len(tried) == 1


def test_packing_keeps_every_reply_for_a_job_that_is_running(released, job):
    files = list(job.cache_dir.rglob("*"))
    size = sum(path.stat().st_size for path in files if path.is_file())
    assert reply_files().size() == (len(released), len(files), size)
    packer = reply_files()
    assert packer.pack() == (len(released), 0)
    assert [path.name for path in job.cache_dir.iterdir()] == ["reply_store"]
    assert loaded(released) == released
    assert cache.current().size().entries == len(released)
    assert (packer.size(), packer.pack()) == ((0, 0, 0), (0, 0))


def test_packing_leaves_damaged_files_and_prefers_the_store(released, job):
    newer, *damaged = list(released)[:4]
    for key, text in zip(damaged, ("", "[1]", '{"format": 1, "rep'), strict=True):
        (job.cache_dir / "replies" / key[:2] / f"{key[2:40]}.json").write_text(text)
    cache.save(newer, "newer")
    expected = released | {newer: "newer"} | dict.fromkeys(damaged)
    assert loaded(released) == expected
    assert reply_files().pack() == (len(released) - 3, 3)
    assert loaded(released) == expected
    assert len(list(job.cache_dir.glob("replies/*/*"))) == 3


@pytest.mark.parametrize(
    ("owner", "step", "after"), [(LogStore, "put", 9), (LogStore, "sync", 0), (Path, "unlink", 9)]
)
def test_packing_that_is_cut_short_loses_nothing_and_resumes(owner, step, after, released, job, monkeypatch):
    real, calls = getattr(owner, step), iter(range(after))

    def interrupted(*arguments, **options):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        real(*arguments, **options)

    cache.current().prepare()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(owner, step, interrupted)
        reply_files().pack()
    left = len(released) - after * (step == "unlink")
    assert loaded(released) == released
    assert reply_files().pack() == (left, 0)
    assert loaded(released) == released
