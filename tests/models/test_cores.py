"""How many cores a process counts, and when its threads stop spinning."""

import itertools
import os
import sys
from types import SimpleNamespace

import psutil
import pytest
import torch

from socialexp.models.local import cores

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Affinity and cgroups are Linux's.")
V1 = "cpu,cpuacct/cpu.cfs_"


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    """With more, a watcher would switch the spinning by the machine's load, beside the test."""
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)


@pytest.mark.parametrize(
    ("own", "files", "expected"),
    [
        ("0::/", {"cpu.max": "max 100000"}, 8),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/user/job", {"user/job/cpu.max": "600000 100000", "user/cpu.max": "250000 100000"}, 2),
        ("1:cpu,cpuacct:/docker/hidden", {f"{V1}quota_us": "300000", f"{V1}period_us": "100000"}, 3),
        ("1:cpu,cpuacct:/", {f"{V1}quota_us": "-1", f"{V1}period_us": "100000"}, 8),
    ],
)
def test_the_cores_are_the_fewest_that_the_affinity_or_any_quota_allows(
    tmp_path, monkeypatch, own, files, expected
):
    for name, text in {"own": f"2:memory:/\n{own}\n", **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(cores, "CGROUPS", tmp_path)
    monkeypatch.setattr(cores, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)))
    assert cores.usable() == expected


@pytest.mark.parametrize(("chosen", "expected"), [(None, [1]), ("64", [])])
def test_torch_gets_no_more_threads_than_cores_unless_the_user_chose(monkeypatch, chosen, expected):
    monkeypatch.setattr(os, "environ", {"OMP_NUM_THREADS": chosen} if chosen else {})
    monkeypatch.setattr(cores, "usable", lambda: 1)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 64)
    monkeypatch.setattr(torch, "set_num_threads", (counts := []).append)
    cores.SharedCores().close()
    assert counts == expected


def test_threads_spin_only_while_others_leave_them_their_cores(monkeypatch):
    watched, others = cores.SharedCores(), [0, 2, 2.2, 2.5, 4, 1]
    watched._threads, watched.let_spin = 2, (spins := []).append
    watched._closed = SimpleNamespace(wait=lambda _: len(spins) == len(others))
    seconds = itertools.accumulate(others, initial=0)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(4)))
    monkeypatch.setattr(cores, "usable", lambda: 4)
    monkeypatch.setattr(cores, "time", SimpleNamespace(monotonic=itertools.count().__next__))
    monkeypatch.setattr(cores, "_others_seconds", lambda _: next(seconds))
    watched._watch()
    assert spins == [True, True, True, False, False, True, True]


def test_the_team_that_ends_the_spinning_outnumbers_the_cpus():
    def threads():
        return {thread.id for thread in psutil.Process().threads()}

    shared, before = cores.SharedCores(), threads()
    shared.let_spin(False)
    assert len(threads() - before) > len(os.sched_getaffinity(0))
    shared.let_spin(True)
