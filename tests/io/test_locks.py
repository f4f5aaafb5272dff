"""Locks, both Linux's record locks and the `flock` of other systems."""

import fcntl
import subprocess
import sys

import pytest

from socialexp.io import locks
from socialexp.io.locks import Lock, is_locked
from tests.disks import read_only

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="Record locks are for Linux.")


@pytest.fixture(params=[pytest.param(True, marks=on_linux), False], ids=["record", "flock"])
def path(request, tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "RECORD_LOCKS", request.param)
    return tmp_path / "new/lock"


def test_a_lock_keeps_out_its_own_process_and_outlasts_others_tries(path):
    assert not is_locked(path) and not path.parent.exists()
    with Lock(path):
        for other in (Lock(path), Lock(path, shared=True)):
            assert not other.acquire(seconds=0.01)
            other.close()
            assert is_locked(path)
    assert not is_locked(path)


def test_readers_of_a_read_only_folder_share_a_lock_and_keep_a_writer_out(path):
    with Lock(path):
        pass
    readers = [Lock(path, shared=True), Lock(path, shared=True)]
    with read_only(path.parent):
        assert not is_locked(path)
        assert all(reader.acquire(seconds=0) for reader in readers)
        assert is_locked(path)
    for reader in readers:
        assert not Lock(path).acquire(seconds=0)
        reader.close()
    with Lock(path):
        assert is_locked(path)


@on_linux
def test_it_is_a_record_lock_which_gpfs_shares_and_a_kill_frees_it(tmp_path):
    path = tmp_path / "lock"
    hold = "import fcntl, sys; fcntl.lockf(file := open(sys.argv[1], 'w'), fcntl.LOCK_EX); input('held')"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", hold, path], **pipes) as holder:
        assert holder.stdout.read(4) == b"held"
        assert is_locked(path) and not Lock(path).acquire(seconds=0)
        holder.kill()
    with Lock(path), path.open("w") as file, pytest.raises(BlockingIOError):
        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
