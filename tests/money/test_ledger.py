"""The ledger against a till, with real processes that spend at once and are killed."""

import asyncio
import random
import signal
from contextlib import contextmanager

import pytest

from socialexp.errors import OverBudget, Stopped, UserError
from socialexp.pipeline.runtime import Runtime
from socialexp.pipeline.spending import lease
from socialexp.pipeline.spending.account import account
from socialexp.pipeline.spending.ledger import LEDGER, balance_of, used_up
from tests.money.spender import AT_ONCE, COST, GREATEST, hold_and_die, paid, spend, start


@pytest.fixture(autouse=True)
def quick_ticks(monkeypatch):
    monkeypatch.setattr(lease, "TICK_SECONDS", 0.02)


@contextmanager
def job_in(folder, total_budget=None, name="job", **settings):
    with Runtime(
        folder, total_budget=total_budget, command_dir=folder, run_dir=folder / name, **settings
    ).active():
        yield account()


def ended(*processes):
    for process in processes:
        process.join(60)
    return [process.exitcode for process in processes]


def test_processes_at_once_spend_the_whole_budget_and_no_more(tmp_path):
    assert ended(*(start(spend, tmp_path, 30) for _ in range(4))) == [0] * 4
    assert 30 - GREATEST < paid(tmp_path) <= 30
    assert balance_of(tmp_path).answered == balance_of(tmp_path).spent == pytest.approx(paid(tmp_path))
    assert used_up(tmp_path, 30) and not used_up(tmp_path, 31)

    spend(tmp_path, 31)
    assert 31 - GREATEST < paid(tmp_path) <= 31


def test_dozens_of_kills_are_never_under_counted_and_cost_little(tmp_path):
    rng = random.Random(0)
    for _ in range(12):
        before = balance_of(tmp_path).spent - paid(tmp_path) if balance_of(tmp_path) else 0
        doomed = [start(spend, tmp_path, 1000, rng.randint(1, 1000)) for _ in range(3)]
        assert ended(*doomed) == [-signal.SIGKILL] * 3
        assert balance_of(tmp_path).spent - paid(tmp_path) > before
    assert balance_of(tmp_path).leased == 0
    assert balance_of(tmp_path).spent < 1.07 * paid(tmp_path)
    assert len([path for path in tmp_path.rglob("*") if path.is_file()]) <= 3


def test_kills_cannot_carry_the_spend_past_the_budget(tmp_path):
    while ended(start(spend, tmp_path, 5, 60)) != [0]:
        assert paid(tmp_path) <= balance_of(tmp_path).spent <= 5 + 1e-6
    assert 3 < paid(tmp_path) <= 5


def test_few_calls_write_to_the_ledger(tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "TICK_SECONDS", 3600)  # Every tick writes too.
    spend(tmp_path, 100)
    assert paid(tmp_path) / COST > 9990
    assert len((tmp_path / LEDGER).read_text().splitlines()) < 400


def test_an_idle_process_gives_its_lease_back(tmp_path):
    with job_in(tmp_path, 10) as money:
        for _ in range(AT_ONCE):
            asyncio.run(money.reserve(1))
        assert balance_of(tmp_path).leased >= AT_ONCE
        for _ in range(AT_ONCE):
            money.settle(1, answered=0.25)
        with job_in(tmp_path, 10, "other") as other:
            asyncio.run(other.reserve(8))
            other.settle(8)
    assert balance_of(tmp_path).spent == 2


def test_a_call_that_waits_for_money_hears_a_stop_and_holds_nothing(tmp_path):
    with job_in(tmp_path, 10) as money:
        asyncio.run(money.reserve(8))
        preempted = job_in(tmp_path, 10, "other", stop_reason="Preempted.")
        with preempted as other, pytest.raises(Stopped, match="Preempted"):
            asyncio.run(other.reserve(3))
        money.settle(8, unanswered=8)
    assert (balance_of(tmp_path).unconfirmed, used_up(tmp_path, 10)) == (8, None)


def test_a_hold_outlives_its_process_and_is_settled_once_by_any_command(tmp_path):
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    assert ended(start(hold_and_die, ours, 10, "batch", [4, 4, 4])) == [-signal.SIGKILL]
    assert (balance_of(ours).held, balance_of(ours).spent) == (8, 0)
    with job_in(ours, 10) as money, pytest.raises(OverBudget, match=r"\$8.00 is held for batches"):
        asyncio.run(money.reserve(3))
    assert used_up(ours, 10) is None

    for folder, dollars in ((theirs, 5), (ours, 7)):
        with job_in(folder) as money:
            money.settle_hold("batch", dollars, str(ours))
    assert (balance_of(ours).held, balance_of(ours).spent, balance_of(theirs).spent) == (0, 5, 0)


def test_a_hold_that_is_watched_is_waited_for(tmp_path):
    ended(start(hold_and_die, tmp_path, 10, "first", [9]))
    with job_in(tmp_path, 10) as money:
        with pytest.raises(OverBudget):
            money.hold("second", [2, 2])
        money.watch("first")
        assert money.hold("second", [2, 2]) == 0
        money.settle_hold("first", 7, str(tmp_path))
        assert money.hold("second", [2, 2]) == 1


def test_a_jobs_own_budget_counts_its_holds(tmp_path):
    with job_in(tmp_path, budget=10) as money:
        assert money.hold("batch", [4, 4, 4]) == 2
        assert money.hold("next", [4]) == 0
        money.settle_hold("batch", 7, str(tmp_path))
        with pytest.raises(OverBudget, match=r"\$7.00 is spent"):
            asyncio.run(money.reserve(4))


def test_a_jobs_own_budget_is_freed_when_another_job_collects_its_work(tmp_path):
    with job_in(tmp_path, budget=1) as money:
        assert money.hold("first", [1.0]) == 1
        with job_in(tmp_path, name="other") as other:
            other.settle_hold("first", 0.1, str(tmp_path))
        assert money.hold("second", [0.3] * 4) == 3


def test_a_line_that_a_kill_cut_short_is_passed_over(tmp_path):
    spend(tmp_path, 1)
    with (tmp_path / LEDGER).open("ab") as file:
        file.write(b'\n{"format": 1, "process": "ab\xc3')
    spend(tmp_path, 2)
    assert balance_of(tmp_path).spent == pytest.approx(paid(tmp_path))
    assert paid(tmp_path) > 1.9


def test_format_1_opens_and_a_later_format_is_refused(tmp_path):
    (tmp_path / LEDGER).write_text("""
{"format": 1, "process": "a", "answered": 1.0, "unanswered": 0.0, "lease": 9.0}
{"format": 1, "process": "a", "answered": 2.0, "unanswered": 0.5, "lease": 0.25}
{"format": 1, "hold": "b", "dollars": 8.0, "settled": false, "watcher": "a", "job": ""}
{"format": 1, "hold": "b", "dollars": 4.0, "settled": true, "watcher": "", "job": ""}
{"format": 1, "used_up": 7.0}""")
    assert str(balance_of(tmp_path)).startswith("This command has spent $6.75 in all. $0.75 of it may not")
    assert used_up(tmp_path, 7)
    (tmp_path / LEDGER).write_text('{"format": 2}')
    with pytest.raises(UserError, match="upgrade socialexp"):
        balance_of(tmp_path)


def test_no_call_goes_out_that_the_ledger_cannot_record(tmp_path):
    with job_in(tmp_path, 10) as money:
        (tmp_path / LEDGER).unlink()
        (tmp_path / LEDGER).mkdir()
        with pytest.raises(UserError, match="Cannot keep the ledger"):
            asyncio.run(money.reserve(1))
