"""A trial in the folder of the command that it forecasts."""

from socialexp.tasks.folder import COMMAND_ID

FORCED = ("method=none", "model=api", "benchmark=false_belief", "force=[evaluation]")


def test_a_trial_neither_begins_nor_ends_a_force(server, socialexp, monkeypatch):
    monkeypatch.setenv(COMMAND_ID, "")  # The commands set it, and it must not reach other tests.
    command = (*FORCED, "run_dir=run")
    for resumes in (False, True):
        assert socialexp(*command, "task=trial", "benchmark.limit=1")[0] == 0
        status, printed = socialexp(*command, "budget=0", "benchmark.limit=4")
        assert status == 3, printed
        assert ("Resuming: what force has redone stays" in printed) == resumes
