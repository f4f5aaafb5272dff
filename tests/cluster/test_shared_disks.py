"""Disks whose locks hold within one node only."""

import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import psutil
import pytest

from socialexp.cluster import shared_disks
from socialexp.cluster.launch import execute_together
from socialexp.errors import UserError
from socialexp.io.files import load_json
from socialexp.pipeline.ranks import Ranks
from socialexp.tasks.execute import Exit
from tests.compose import command
from tests.disks import read_only

PLAY = ("method=none", "scale=laptop", "model=api")


@pytest.fixture
def on_two_nodes(tmp_path, monkeypatch):
    """Calls `work(job, ranks)` for two ranks, each on a thread."""
    meeting, values = threading.Barrier(2), [None, None]

    def gather(ranks, value):
        values[ranks.rank] = value
        meeting.wait()
        gathered = [*values]
        meeting.wait()
        return gathered

    def call(work):
        with ThreadPoolExecutor(2) as nodes:
            return list(nodes.map(work, [job] * 2, [Ranks(0, 2), Ranks(1, 2)]))

    monkeypatch.setattr(Ranks, "gather", gather)
    (job,) = command(
        *PLAY, "trainer.nodes=2", f"run_dir='{tmp_path}/run'", f"cache_dir='{tmp_path}/new'"
    ).jobs
    return call


def test_a_disk_with_shared_locks_passes_and_so_does_a_read_only_one(on_two_nodes, tmp_path):
    assert on_two_nodes(shared_disks.unshared) == [None, None]
    with read_only(tmp_path):
        assert on_two_nodes(shared_disks.unshared) == [None, None]
    assert not any(tmp_path.iterdir())


def test_nodes_that_do_not_see_each_others_locks_are_refused(on_two_nodes, tmp_path, monkeypatch):
    holders, lock = [], shared_disks.Lock
    monkeypatch.setattr(
        shared_disks, "Lock", lambda path: holders.append(threading.get_ident()) or lock(path)
    )
    monkeypatch.setattr(shared_disks, "is_locked", lambda path: threading.get_ident() in holders)
    assert on_two_nodes(execute_together) == [Exit.FAILED] * 2
    assert "Rank 1 does not see the lock" in load_json(tmp_path / "run/job.json")["error"]


def test_a_sweep_is_not_submitted_to_a_disk_with_local_locks(server, tmp_path, monkeypatch):
    mounts = {"/": "rw,local_lock=none", f"{tmp_path}/lustre": "rw,localflock"}
    listed = [SimpleNamespace(mountpoint=path, opts=options) for path, options in mounts.items()]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: listed)

    def check(seeds, folder):
        place = (f"run_dir='{tmp_path}/run'", f"cache_dir='{tmp_path}/{folder}/cache'")
        command(*PLAY, "hydra/launcher=slurm", f"seed={seeds}", *place, multirun=True).check()

    check("0", "lustre"), check("0,1", "lustre2")
    with pytest.raises(UserError, match=r"cache_dir.*mounted with localflock"):
        check("0,1", "lustre")
