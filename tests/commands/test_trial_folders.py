"""What a trial does with the folders of other commands, and with its own."""

import pytest

from socialexp.errors import UserError
from socialexp.tasks.folder import COMMAND_ID
from socialexp.tasks.trial.task import workspace

ASK = ("method=none", "model=api", "benchmark=false_belief", "run_dir=run")
TRIAL = ("task=trial", "benchmark.limit=1")


def test_a_trial_neither_begins_nor_ends_a_sweeps_force(server, socialexp, monkeypatch):
    monkeypatch.setenv(COMMAND_ID, "")  # The commands set it, and it must not reach other tests.
    sweep = ("-m", *ASK, "force=[evaluation]")
    for resumes in (False, True):
        assert socialexp(*sweep, *TRIAL)[0] == 0
        status, printed = socialexp(*sweep, "budget=0", "benchmark.limit=4")
        assert status == 3, printed
        assert ("Resuming: what force has redone stays" in printed) == resumes


def test_a_trial_leaves_the_record_of_a_stopped_run_alone(server, socialexp, tmp_path):
    assert socialexp(*ASK, "budget=0", "benchmark.limit=1")[0] == 3
    record = (tmp_path / "run/job.json").read_text()
    with pytest.raises(UserError, match="holds a job that is no trial"):
        socialexp(*ASK, *TRIAL)
    assert (tmp_path / "run/job.json").read_text() == record


def test_a_trial_removes_the_stages_of_a_killed_trial_and_not_of_a_running_one(server, socialexp, tmp_path):
    with workspace(cache := tmp_path / "cache", tmp_path / "elsewhere") as running:
        (cache / ".trial-killed/rl").mkdir(parents=True)
        assert socialexp(*ASK, *TRIAL)[0] == 0
        assert list(cache.glob(".trial-*")) == [running]
    assert not running.exists()
