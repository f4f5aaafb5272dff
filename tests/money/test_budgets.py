"""Budgets against what a loopback server billed, for single calls and for whole commands."""

import signal
import subprocess
import threading
from dataclasses import replace

import pytest

from socialexp.cluster import launch, slurm
from socialexp.errors import OverBudget, UserError
from socialexp.io.files import load_json
from socialexp.models.api.billing import billed, greatest_cost
from socialexp.models.chat import ChatModel
from socialexp.models.messages import Reply
from socialexp.pipeline.component import component
from socialexp.pipeline.spending.ledger import balance_of
from socialexp.pipeline.usage import Price
from socialexp.tasks.execute import Exit
from tests.compose import cli, cli_arguments, command, wait_until
from tests.models.test_api import hello, judge, run

PLAY = ("method=none", "scale=laptop", "model=api", "judge=api", "benchmark.limit=4")
DOLLAR_A_TOKEN = Price(prompt=0, completion=1e6)


def till(server):
    """What the server has billed, at gpt-4o's prices."""
    used = [entry["usage"] for entry in server.log if entry["usage"]]
    total = sum(
        usage.get("total_tokens") or usage["prompt_tokens"] + usage["completion_tokens"] for usage in used
    )
    prompt = sum(usage["prompt_tokens"] for usage in used)
    return (prompt * 2.5 + (total - prompt) * 10) / 1e6


def think_unseen(server, tokens):
    """Have the server bill thinking that only `total_tokens` shows, whatever the request's limit."""
    answer = server.answer

    def thinking(*arguments):
        status, content = answer(*arguments)
        usage = content["usage"]
        usage["total_tokens"] = usage["prompt_tokens"] + usage["completion_tokens"] + tokens
        return status, content

    server.answer = thinking


@pytest.mark.parametrize("key", ["budget", "total_budget"])
def test_calls_in_flight_cannot_pass_a_budget(key, server, job):
    def respond(body):
        """The first call goes alone, to learn its cost. The second is answered only beside a third."""
        if len(server.log) > 2:
            overlapping.set()
        elif len(server.log) == 2:
            assert overlapping.wait(60)
        return "word " * 20

    server.respond, overlapping = respond, threading.Event()
    setattr(job, key, 250)
    with pytest.raises(OverBudget, match=r"\$240.00 is spent, and the next call may cost \$20.00"):
        run(*(judge(price=DOLLAR_A_TOKEN).complete(hello(seed)) for seed in range(40)))
    assert len(server.log) == len(server.billed) == 12


@pytest.mark.parametrize("key", ["budget", "total_budget"])
def test_reservations_make_calls_wait_and_refuse_none_that_fit(key, server, job):
    server.respond = lambda body: "word"
    setattr(job, key, 60)
    assert len(run(*(judge(price=DOLLAR_A_TOKEN).complete(hello(seed)) for seed in range(40)))) == 40
    assert server.most_at_once <= 3


def test_a_jobs_budget_below_one_calls_greatest_cost_still_makes_progress(server, job):
    server.respond, server.latency, job.budget = lambda body: "Three short words.", 0.02, 10
    with pytest.raises(OverBudget):
        run(*(judge(price=DOLLAR_A_TOKEN).complete(hello(seed)) for seed in range(10)))
    assert (job.usage.dollars, server.most_at_once) == (9, 1)


def test_thinking_beyond_the_limit_is_reserved_for_once_seen(server, job):
    think_unseen(server, 1900)
    job.budget = 0.25
    with pytest.raises(OverBudget):
        run(*(judge(name="gpt-4o").complete(hello(seed)) for seed in range(100)))
    assert 0.2 < till(server) <= 0.25
    assert job.usage.dollars == pytest.approx(till(server))


@pytest.mark.usefixtures("simulated")
def test_a_call_without_a_reply_counts_in_full_and_an_error_status_as_nothing(server, job, tmp_path):
    job.command_dir, server.script = tmp_path, ["timeout", "drop", "429", "500"]
    server.respond = lambda body: "Three short words."
    run(judge(price=DOLLAR_A_TOKEN).complete(hello()))
    job.close()
    assert (job.usage["judge"].unanswered, job.usage.dollars) == (2, 43)
    assert (balance_of(tmp_path).answered, balance_of(tmp_path).unconfirmed) == (3, 40)


def test_a_reply_without_counts_settles_nothing(job):
    async def garbled():
        async with billed(judge(price=DOLLAR_A_TOKEN), hello()) as bill:
            bill.settle(Reply("", problem="no chat completion"))

    run(garbled())
    assert job.usage.dollars == 20


def test_the_greatest_cost_follows_what_is_sent():
    model = judge(price=DOLLAR_A_TOKEN)
    assert greatest_cost(model, hello()) == 2 * greatest_cost(model, hello(), batched=True) == 20
    assert greatest_cost(replace(model, reasoning_tokens=100), hello()) == 120
    assert greatest_cost(replace(model, extra_body={"max_tokens": 50, "n": 2}), hello()) == 100


@pytest.mark.parametrize("key", ["budget", "total_budget"])
def test_a_model_with_no_price_makes_no_call_under_a_budget(key, server, job):
    setattr(job, key, 0.5)
    with pytest.raises(UserError, match="needs the price of any"):
        judge().check()
    with pytest.raises(UserError, match="needs the price of any"):
        run(judge().complete(hello()))
    assert not server.log
    assert run(judge(price=Price(prompt=0, completion=0)).complete(hello()))


@component
class Metered(ChatModel):
    async def generate(self, request):
        return Reply("Yes.")

    def identity(self):
        return "metered"

    def dollars(self, reply):
        return 1.0


def test_a_users_own_model_draws_on_the_total_too(job):
    job.total_budget = 3
    with pytest.raises(OverBudget, match="total_budget"):
        run(*(Metered(name="own").complete(hello(seed)) for seed in range(10)))
    assert job.usage.dollars == balance_of(job.cache_dir).spent == 3


def test_a_sweep_holds_one_total_and_goes_on_when_that_is_raised(server, socialexp, tmp_path):
    think_unseen(server, 1900)
    sweep = ("-m", *PLAY, "seed=0,1,2")
    status, printed = socialexp(*sweep, "total_budget=0.3")
    [folder] = tmp_path.glob("outputs/*/")
    assert status == 3
    assert 0.24 < till(server) <= 0.3
    assert f"spent ${till(server):.2f} in all" in printed
    assert (
        "1 of 3 jobs finished, and a budget stopped 2. The same command with a total_budget above 0.3"
        in printed
    )
    assert printed.count("evaluation: running") == 2

    calls = len(server.log)
    assert socialexp(*sweep, "total_budget=0.3")[0] == 3
    assert len(server.log) == calls
    planned = socialexp(*sweep[1:], "-m", "task=plan", "total_budget=0.3")[1]
    assert f"spent ${till(server):.2f} in all" in planned
    assert "The price does not fit total_budget=0.3, of which" in planned
    assert "The price fits total_budget=9" in socialexp(*sweep, "task=plan", "total_budget=9")[1]

    assert socialexp(*sweep, "total_budget=9")[0] == 0
    assert list(tmp_path.glob("outputs/*/")) == [folder]
    assert balance_of(folder).spent == pytest.approx(till(server))
    assert len({str(body) for body in server.requests}) == len(server.log)


@pytest.mark.parametrize("sweep", [(), ("-m", "seed=0,1")])
def test_a_total_holds_when_it_is_resumed_with_other_settings_of_the_connection(
    server, socialexp, tmp_path, sweep
):
    def resume(*settings):
        assert socialexp(*sweep, *PLAY, "benchmark.limit=24", "total_budget=0.05", *settings)[0] == 3
        assert 0 < till(server) <= 0.05

    resume("judge.concurrency=1")
    [folder] = (tmp_path / "outputs").iterdir()
    folder.rename(folder.with_name(folder.name[:-6] + "0" * 6))  # As when its name counted the concurrency.
    for settings in (["judge.timeout=50"], ["model.concurrency=2", "judge.retries=3"]):
        resume(*settings)
        assert balance_of(folder).spent == pytest.approx(till(server))
    assert len(list((tmp_path / "outputs").iterdir())) == 2


def test_budget_holds_for_each_job_of_a_sweep_each_time(server, socialexp):
    think_unseen(server, 1900)
    for starts in (1, 2):
        assert socialexp("-m", *PLAY, "seed=0,1,2", "budget=0.08")[0] == 3
        assert 3 * 0.03 * starts < till(server) <= 3 * 0.08 * starts


def test_a_sweep_has_one_total():
    with pytest.raises(UserError, match="cannot differ by job"):
        command(*PLAY, "total_budget=1,2", multirun=True)


def test_a_killed_command_still_counts_its_calls_without_a_budget(server, socialexp, tmp_path):
    killed = threading.Event()
    server.respond = lambda body: None if len(server.log) < 7 or killed.wait() else ""
    with subprocess.Popen(cli_arguments(tmp_path, *PLAY, "run_dir=run"), cwd=tmp_path) as process:
        wait_until(lambda: len(server.log) >= 7, process)
        process.send_signal(signal.SIGKILL)
    killed.set()
    status, printed = socialexp(*PLAY, "run_dir=run")
    balance = balance_of(tmp_path / "run")
    assert status == 0
    assert balance.answered < till(server) <= balance.spent
    assert "may not have been billed" in printed


@pytest.mark.cluster
def test_ranks_draw_on_one_total_and_all_end_as_over_budget(server, tmp_path):
    think_unseen(server, 1900)
    cli(tmp_path, *PLAY, "trainer.processes=2", "total_budget=0.12", "run_dir=run", status=3)
    assert 0.05 < till(server) <= 0.12
    assert balance_of(tmp_path / "run").spent == pytest.approx(till(server))
    assert load_json(tmp_path / "run/job.json")["over_budget"]


@pytest.mark.parametrize(
    ("restarts", "ending", "events"),
    [
        (1, Exit.SIGNALLED, ["ran", "requeued"]),
        (1, Exit.OVER_BUDGET, ["ran"]),
        (2, Exit.SIGNALLED, ["ran"]),
        (3, Exit.SIGNALLED, []),
    ],
)
def test_requeues_have_a_cap(restarts, ending, events, tmp_path, monkeypatch):
    [job], seen = command(*PLAY, "max_requeues=2", f"run_dir='{tmp_path}'").jobs, []
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    monkeypatch.setenv("SLURM_RESTART_COUNT", str(restarts))
    monkeypatch.setattr(launch, "run_node", lambda job, node: seen.append("ran") or (ending, True))
    monkeypatch.setattr(slurm, "requeue", lambda: seen.append("requeued"))
    if "requeued" in events:
        with pytest.raises(SystemExit):
            launch.launch(job)
    else:
        assert launch.launch(job) == ending
    assert seen == events
