"""Waiting for SLURM's queue, with a script in the place of squeue."""

import os

import pytest
from submitit import SlurmJob

from socialexp.cluster import slurm
from socialexp.errors import UserError


@pytest.fixture
def squeue(tmp_path, monkeypatch):
    """Takes the script's last line, in which $n counts its calls. Returns the file that counts them."""

    def write(line):
        script, calls = tmp_path / "squeue", tmp_path / "calls"
        script.write_text(f"#!/bin/sh\necho >> '{calls}'\nn=$(wc -l < '{calls}')\n{line}\n")
        script.chmod(0o755)
        return calls

    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(slurm, "POLL_SECONDS", 0)
    monkeypatch.setattr(slurm, "POLLS_UNANSWERED", 2)
    return write


def test_a_busy_controller_is_asked_again(squeue):
    calls = squeue("case $n in 1|3|5) exit 1;; 2|4) echo 7_1;; *) echo 8;; esac")
    slurm.wait_for(["7_0", "7_1"])
    assert calls.read_text().count("\n") == 6


def test_submitit_sees_a_killed_job_end_without_accounting(squeue, tmp_path):
    calls = squeue("case $n in 1) echo 7_0;; 2) exit 1;; esac")
    with slurm.watched_by_squeue():
        job = SlurmJob(tmp_path, "7_0")
        assert [job.done() for _ in range(3)] == [False, False, True]
    assert calls.read_text().count("\n") == 3


def test_one_that_never_answers_ends_the_wait(squeue):
    squeue("echo 'Invalid credential' >&2; exit 1")
    with pytest.raises(UserError, match="Invalid credential"):
        slurm.wait_for(["7"])
