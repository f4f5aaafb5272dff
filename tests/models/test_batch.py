"""Judging through the Batch API, set against direct calls and against what the server says that it billed."""

import asyncio
import itertools
import json
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import pytest

from socialexp.dialogue.episodes import EndRules
from socialexp.dialogue.games.bargain.players import ScriptedPlayer
from socialexp.dialogue.games.bargain.tasks import Bargain
from socialexp.errors import Failure, OverBudget, Stopped, UserError
from socialexp.io.files import load_json, load_jsonl
from socialexp.io.locks import Lock
from socialexp.methods.credit.rule import Cast
from socialexp.methods.credit.stages import Credit
from socialexp.methods.dialogue_stages import Episodes
from socialexp.methods.savoir.estimators import KernelShap
from socialexp.methods.savoir.recipe import GameCredit
from socialexp.methods.sotopia_rl.recipe import RatedCredit
from socialexp.models.api.batch import queue
from socialexp.models.api.batch.client import BatchClient
from socialexp.models.api.batch.pending import PendingBatches
from socialexp.models.api.batch.records import Records
from socialexp.models.api.model import ApiModel
from socialexp.models.local.model import LocalModel
from socialexp.models.messages import Reply, Request, user
from socialexp.models.rating import Scale
from socialexp.pipeline import deferral, runtime, store, work
from socialexp.pipeline.ranks import Ranks
from socialexp.pipeline.runtime import Runtime
from socialexp.pipeline.spending.account import Account
from socialexp.pipeline.spending.ledger import balance_of
from socialexp.pipeline.usage import Price
from socialexp.pipeline.work import each, together
from socialexp.tasks import plan
from tests import compose
from tests.server import KEY, Server, is_test_call

SCALES = {"goal": Scale("How far was the goal reached?", 0, 100)}
PRICE = Price(prompt=1000, completion=2000)
TEXTS = [f"Dialogue number {number}." for number in range(24)]


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(work, "SHORTEST_PAUSE", 0.001)


@pytest.fixture
def listed_at_once(monkeypatch):
    """The server lists a batch as soon as it has made it, so one that is missing need not be waited for."""
    monkeypatch.setattr("socialexp.models.api.batch.pending.TIMEOUTS_TO_APPEAR", 0)


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


def judge(**settings):
    usual = {
        "name": "any",
        "role": "judge",
        "batch": True,
        "price": PRICE,
        "structured_output": "json_object",
    }
    return ApiModel(**usual | settings)


async def score(model, text):
    try:
        return (await model.rate([user(text)], SCALES))["goal"].score
    except Failure:
        return None


def stage(cache, items, job, ready=lambda job: None, **settings):
    """Run the items as a stage whose judging can wait would, two at a time, in a job of their own."""

    async def build():
        try:
            with deferral.allowed():
                return await each("items", items, job, at_once=2)
        finally:
            await runtime.current().release()

    with Runtime(cache, command_dir=cache.parent / "command", **settings).active() as running:
        ready(running)
        return asyncio.run(build())


def scores(cache, texts=TEXTS, model=None, **settings):
    model = model or judge()
    return stage(cache, texts, lambda text: score(model, text), **settings)


@pytest.fixture(scope="module")
def truth(tmp_path_factory):
    """The scores that direct calls get from another server."""
    with Server() as plain:
        plain.key = None
        model = judge(batch=False, base_url=plain.url, api_key_env=None)
        return scores(tmp_path_factory.mktemp("direct") / "cache", model=model)


def sizes(server):
    return [batch["request_counts"]["total"] for batch in server.batches.values()]


def bill(server):
    return sum(PRICE.of(**entry["usage"]) / (2 if entry.get("batched") else 1) for entry in server.billed)


def records(cache):
    return list(cache.glob("batches/*/batch-*.json"))


def assert_settled(server, cache):
    """Nothing was paid twice, nothing is pending, and the ledger agrees with the server."""
    balance = balance_of(cache.parent / "command")
    assert (server.paid_twice(), records(cache), balance.held) == (0, [], 0)
    assert balance.answered == pytest.approx(bill(server))


def about(body, *numbers):
    return any(f"number {number}." in body["messages"][-1]["content"] for number in numbers)


def test_all_items_share_one_batch_and_get_what_direct_calls_get_at_half_the_price(server, cache, truth):
    jobs = []
    assert scores(cache, TEXTS + TEXTS[:3], ready=jobs.append) == truth + truth[:3]
    assert len(set(truth)) > 15
    assert (sizes(server), server.log) == ([24], [])
    assert jobs[0].usage["judge"].dollars == pytest.approx(
        sum(PRICE.of(**e["usage"]) for e in server.billed) / 2
    )
    assert_settled(server, cache)
    assert server.batches["batch_1"]["input_file_id"] not in server.files
    assert scores(cache, model=judge(batch=False)) == truth
    assert len(server.billed) == 24


def test_work_that_cannot_wait_goes_directly(server, truth):
    async def step():
        try:
            return await each("items", TEXTS, lambda text: score(judge(), text))
        finally:
            await runtime.current().release()

    assert (asyncio.run(step()), sizes(server)) == (truth, [])


def test_slow_siblings_join_the_batch_and_dependent_requests_take_a_round_each(server, cache):
    async def late(text, delay):
        for _ in range(delay):
            await asyncio.sleep(0)
        return await score(judge(), text)

    async def item(text):
        try:
            first = await together(late(f"{text} Rollout {number}.", 20 * number) for number in range(3))
            return await score(judge(), f"{text} They scored {first}.")
        except Exception:
            return "swallowed"

    assert "swallowed" not in stage(cache, TEXTS[:5], item)
    assert (sizes(server), server.log) == ([15, 5], [])


def test_a_long_chain_of_requests_ends_directly(server, cache):
    async def item(text):
        return [await score(judge(), f"{text} Step {step}.") for step in range(6)]

    stage(cache, TEXTS[:3], item)
    assert (sizes(server), len(server.log)) == ([3] * 4, 6)


def test_a_few_stragglers_do_not_cost_another_day(server, cache):
    async def item(number):
        await score(judge(), f"Dialogue {number}.")
        return await score(judge(), "Its closing turn.") if number == 7 else None

    assert stage(cache, range(60), item)[7] is not None
    assert (sizes(server), len(server.log)) == ([60], 1)


@pytest.mark.parametrize("limit", ["MOST_REQUESTS", "MOST_BYTES"])
def test_files_keep_to_the_limits_and_run_side_by_side(server, cache, truth, monkeypatch, limit):
    monkeypatch.setattr(queue, limit, {"MOST_REQUESTS": 10, "MOST_BYTES": 5000}[limit])
    server.most_requests, server.most_bytes = (10, 10**9) if limit == "MOST_REQUESTS" else (10**9, 5000)
    done = []
    server.after = done.append
    assert scores(cache) == truth
    assert 3 <= len(sizes(server)) <= 4
    assert "create" not in done[done.index("retrieve") :]


def test_each_model_has_its_own_file(server, cache):
    stage(cache, TEXTS[:4], lambda text: together(score(judge(name=name), text) for name in ("one", "two")))
    assert sizes(server) == [4, 4]


def test_unreadable_replies_are_asked_again_directly_and_a_failure_is_paid_once(server, cache, tmp_path):
    def fault(body):
        return "not_json" if about(body, 1) or (about(body, 2, 3) and body["seed"] == 0) else None

    async def item(text, model):
        return await score(model, text), await score(model, f"After {text[-3:]}")

    server.line_fault = server.fault_for = fault
    batched = stage(cache, TEXTS[:6], lambda text: item(text, judge()))
    assert (sizes(server), len(server.log)) == ([6, 6], 2 + 1 + 1)
    assert_settled(server, cache)
    assert batched == stage(tmp_path / "other", TEXTS[:6], lambda text: item(text, judge(batch=False)))
    assert [first is None for first, _ in batched] == [False, True, False, False, False, False]


def test_an_expired_batch_is_billed_for_what_it_did_and_the_rest_is_sent_again(server, cache, truth):
    server.endings = [("expired", 0.25), ("expired", 0), ("expired", 0.5)]
    assert scores(cache) == truth
    assert sizes(server) == [24, 18, 18, 9]
    assert_settled(server, cache)


def test_batches_that_answer_nothing_do_not_go_on_for_ever(server, cache):
    server.endings = [("expired", 0)] * 9
    with pytest.raises(UserError, match=r"answered nothing in 3 batches.*judge.batch=false"):
        scores(cache)
    assert_settled(server, cache)


def test_cancelling_a_batch_ends_the_job_and_keeps_what_was_done(server, cache, truth):
    server.endings = [("cancelled", 0.75)]
    with pytest.raises(UserError, match=r"batch_1 was cancelled. Its 18 replies"):
        scores(cache)
    assert scores(cache) == truth
    assert sizes(server) == [24, 6]
    assert_settled(server, cache)


def test_a_server_error_goes_into_another_batch_and_a_blocked_prompt_fails_alone(server, cache, truth):
    def fault(body):
        return (
            "too_long" if about(body, 5) else "500" if about(body, 6, 7) and sizes(server) == [24] else None
        )

    server.line_fault = server.fault_for = fault
    assert scores(cache) == [*truth[:5], None, *truth[6:]]
    assert sizes(server) == [24, 2]


@pytest.mark.parametrize(
    ("setting", "value", "remedy"),
    [
        ("models", ["another"], r"not supported by the Batch API.*judge.batch=false"),
        ("rejected", ["seed"], r"judge.omit=\[seed\]"),
        ("line_fault", lambda body: "400", r"refused 24 requests of batch_1.*judge.batch=false"),
        ("line_fault", lambda body: "no_credit", "no credit"),
        ("most_bytes", 10, r"refused a batch \(413"),
        ("key", "sk-another-0123456789abcdef", "Check OPENAI_API_KEY"),
    ],
)
def test_a_refused_batch_names_its_remedy_and_is_not_sent_at_the_full_price(
    server, cache, setting, value, remedy
):
    before = getattr(server, setting)
    setattr(server, setting, value)
    with pytest.raises(UserError, match=remedy) as raised:
        scores(cache)
    assert KEY not in str(raised.value)
    assert_settled(server, cache)
    setattr(server, setting, before)
    assert None not in scores(cache)
    assert server.log == []


def test_the_limit_on_enqueued_tokens_is_learned_and_kept(server, cache, truth):
    server.token_limit = 600
    assert scores(cache) == truth
    statuses = [batch["status"] for batch in server.batches.values()]
    assert statuses[0] == "failed"
    assert 2 <= statuses.count("completed") == len(statuses) - 1 <= 5
    assert_settled(server, cache)


@pytest.mark.parametrize(
    "faults",
    [
        {"upload": ["500", "drop", "lost", "429"]},
        {"create": ["lost"], "list": ["500", "drop"]},
        {"create": ["429", "500", "drop"]},
        {"retrieve": ["500", "429", "drop", "cut"]},
        {"download": ["503", "cut", "lost"], "delete": ["500"]},
    ],
    ids=lambda faults: "+".join(faults),
)
def test_outages_change_nothing(server, listed_at_once, cache, truth, faults):
    server.faults_of.update({operation: list(script) for operation, script in faults.items()})
    assert scores(cache) == truth
    assert (sizes(server), any(server.faults_of.values())) == ([24], False)
    assert_settled(server, cache)


def test_a_lost_batch_is_found_on_a_later_page(server, listed_at_once, cache, truth):
    def others_submit(operation):
        if operation == "create":
            other = server.batches["batch_1"] | {"input_file_id": "theirs"}
            server.batches |= {f"theirs_{n}": other | {"id": f"theirs_{n}"} for n in range(150)}

    server.after, server.faults_of["create"] = others_submit, ["lost"]
    assert scores(cache) == truth
    assert_settled(server, cache)


def test_an_outage_past_the_patience_stops_the_job_and_the_batch_is_fetched_later(server, cache, truth):
    server.faults_of["retrieve"] = ["503"]
    with pytest.raises(Stopped, match=r"judge.patience"):
        scores(cache, model=judge(patience=0))
    assert scores(cache) == truth
    assert_settled(server, cache)


def stopped_while_waiting(server, cache, texts=TEXTS, **settings):
    jobs, server.held = [], True
    server.after = lambda operation: operation == "retrieve" and setattr(jobs[0], "stop_reason", "SIGTERM")
    with pytest.raises(Stopped, match="SIGTERM"):
        scores(cache, texts, ready=jobs.append, **settings)
    server.held, server.after = False, lambda operation: None


def test_a_stopped_job_leaves_its_batch_held_and_a_restart_may_group_otherwise(server, cache, truth):
    stopped_while_waiting(server, cache, TEXTS[:16])
    assert balance_of(cache.parent / "command").held > bill(server) > 0
    [record] = records(cache)
    assert load_json(record)["batch_id"] == "batch_1"
    assert not any(KEY.encode() in path.read_bytes() for path in cache.parent.rglob("*") if path.is_file())
    assert scores(cache, TEXTS[:7:-1]) == truth[:7:-1]
    assert scores(cache) == truth
    assert sizes(server) == [16, 8]
    assert_settled(server, cache)


@pytest.mark.parametrize("ready", [True, False])
def test_a_batch_that_is_out_is_collected_after_batch_is_turned_off(server, cache, truth, ready):
    assert not judge(batch=False).takes_batches
    stopped_while_waiting(server, cache, TEXTS[:16])
    assert judge(batch=False).takes_batches
    polls, server.held = itertools.count(), not ready
    server.after = lambda operation: next(polls) == 3 and setattr(server, "held", False)
    assert scores(cache, model=judge(batch=False)) == truth
    assert (sizes(server), len(server.log)) == ([16], 8)
    assert_settled(server, cache)


def test_a_record_of_the_first_format_is_taken_up(server, cache, truth):
    stopped_while_waiting(server, cache)
    [path] = records(cache)
    now = json.loads(path.read_text())
    fields = ("name", "ledger", "keys", "tokens", "enqueued", "file_id", "asked_at", "batch_id")
    path.write_text(json.dumps({"format": 2}))
    with pytest.raises(UserError, match="upgrade socialexp"):
        scores(cache)
    path.write_text(json.dumps({"format": 1} | {name: now[name] for name in fields}))
    assert (scores(cache), sizes(server)) == (truth, [24])


def test_a_batch_that_the_server_does_not_know_is_not_paid_again_unasked(server, cache):
    stopped_while_waiting(server, cache, TEXTS[:12])
    server.batches = {"theirs": server.batches["batch_1"]}
    with pytest.raises(UserError, match=f"delete {records(cache)[0]}"):
        scores(cache)
    assert None not in scores(cache, TEXTS[12:])
    assert (len(server.billed), len(records(cache))) == (24, 1)


class Killed(BaseException):
    """It passes every handler of errors, as a kill does."""


STEPS = [
    (Records, "save", 1),
    (Account, "hold", 1),
    (BatchClient, "upload", 1),
    (Records, "save", 2),
    (BatchClient, "create", 1),
    (Records, "save", 3),
    (BatchClient, "download", 1),
    (queue.cache, "save", 9),
    (queue.cache, "save", 24),
    (Account, "settle_hold", 1),
    (Records, "delete", 1),
    (PendingBatches, "collect", 1),
    (queue.cache, "save", 24 + 9),
]


@pytest.mark.parametrize(("owner", "step", "call"), STEPS, ids=lambda part: getattr(part, "__name__", part))
@pytest.mark.usefixtures("listed_at_once")
def test_a_kill_after_any_step_loses_nothing_and_pays_nothing_twice(server, cache, truth, owner, step, call):
    real, calls = getattr(owner, step), []

    def die(result):
        calls.append(step)
        if len(calls) >= call:
            patch.setattr(Records, "delete", lambda *_: die(None))  # The dead tidy nothing up.
            patch.setattr(Account, "settle_hold", lambda *_: die(None))
            raise Killed
        return result

    async def awaited(*arguments):
        return die(await real(*arguments))

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Killed):
        patch.setattr(owner, step, awaited if asyncio.iscoroutinefunction(real) else lambda *a: die(real(*a)))
        scores(cache)
    model = judge()
    assert (
        scores(cache, TEXTS[::-1], model, ready=lambda job: asyncio.run(model.try_batches())) == truth[::-1]
    )
    assert (sizes(server), server.log) == ([24], [])
    assert_settled(server, cache)


def test_a_tight_budget_is_held_in_parts_and_never_passed(server, cache, truth):
    stopped_while_waiting(server, cache)
    greatest, cost = balance_of(cache.parent / "command").held, bill(server)
    server.batches.clear(), server.batched.clear()

    cache, budget, committed = cache.parent / "tight" / "cache", cost + greatest / 3, []

    def note(operation):
        if operation == "create":
            balance = balance_of(cache.parent / "command")
            committed.append(balance.spent + balance.held)

    server.after = note
    with pytest.raises(OverBudget, match="can hold only 2 of the next 24"):
        scores(cache, total_budget=greatest / 10)
    assert (sizes(server), records(cache)) == ([], [])
    assert scores(cache, total_budget=budget) == truth
    assert len(sizes(server)) > 2
    assert budget / 2 < max(committed) <= budget
    assert_settled(server, cache)


def test_two_jobs_that_want_the_same_requests_pay_for_them_once(server, cache, truth):
    def end_when_all_are_sent(operation):
        server.held = len(server.batched) < len(TEXTS)

    server.after = end_when_all_are_sent
    with ThreadPoolExecutor() as pool:
        jobs = [pool.submit(scores, cache, texts) for texts in (TEXTS[:16], TEXTS[8:])]
    assert [job.result() for job in jobs] == [truth[:16], truth[8:]]
    assert sizes(server) == [16, 8]
    assert_settled(server, cache)


@dataclass(frozen=True)
class ThreadRanks(Ranks):
    met: list = field(default_factory=list)

    def gather(self, value):
        values, barrier = self.group
        values[self.rank] = value
        barrier.wait(timeout=20)
        gathered = list(values)
        barrier.wait(timeout=20)
        self.met.append(gathered)
        return gathered


def test_a_rank_with_nothing_to_wait_for_meets_the_other_at_every_poll(server, cache, truth):
    scores(cache, TEXTS[1::2])
    server.polls, group = 12, ([None, None], threading.Barrier(2))
    ranks = [ThreadRanks(rank, 2, group=group) for rank in (0, 1)]
    with ThreadPoolExecutor() as pool:
        jobs = [pool.submit(scores, cache, ranks=each) for each in ranks]
    assert [job.result() for job in jobs] == [truth, truth]
    assert ranks[1].met.count([False, True]) >= 12
    assert_settled(server, cache)


def test_ranks_keep_meeting_while_another_job_builds_their_stage(cache):
    played = Episodes(
        tasks=Bargain(split="tuning"),
        player=ScriptedPlayer(),
        partner=None,
        rules=EndRules(),
        count=1,
        seed=0,
    )
    group = ([None, None], threading.Barrier(2))
    ranks = [ThreadRanks(rank, 2, group=group) for rank in (0, 1)]

    def build(rank):
        with Runtime(cache, ranks=rank, stop_reason="SIGTERM" if rank.is_main else None).active():
            store.build([played])

    played.folder.parent.mkdir(parents=True)
    with Lock(played.folder.with_suffix(".lock")), ThreadPoolExecutor() as pool:
        errors = [job.exception() for job in [pool.submit(build, rank) for rank in ranks]]
    assert [type(error) for error in errors] == [Stopped, Stopped]


EVALUATE = ("method=none", "scale=laptop", "model=api", "judge=api", "benchmark.limit=3")


def test_the_command_survives_a_real_kill_between_creating_a_batch_and_recording_it(server, tmp_path):
    command = (*EVALUATE, "judge.batch=true", "run_dir=run")
    server.after = lambda operation: operation == "create" and (process.kill(), process.wait())
    process = subprocess.Popen(compose.cli_arguments(tmp_path, *command), cwd=tmp_path)
    assert process.wait() == -signal.SIGKILL
    assert [load_json(path)["batch_id"] for path in records(tmp_path / "cache")] == [None]

    batched = compose.run(tmp_path, *command[:-1])
    assert (len(server.batches), server.paid_twice()) == (1, 0)
    assert balance_of(tmp_path / "run").held == 0
    assert not any("response_format" in body and not is_test_call(body) for body in server.requests)
    direct = compose.run(tmp_path / "direct", *EVALUATE)
    assert load_jsonl(batched / "episodes.jsonl") == load_jsonl(direct / "episodes.jsonl")


def test_a_server_without_the_batch_api_is_found_before_any_work(tmp_path):
    with Server() as plain, pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPENAI_BASE_URL", plain.url)
        patch.setenv("OPENAI_API_KEY", KEY)
        with pytest.raises(AssertionError, match=r"has no Batch API.*judge.batch=false"):
            compose.run(tmp_path, *EVALUATE, "judge.batch=true")
    assert all(map(is_test_call, plain.requests))


def test_only_a_judge_takes_batches(server):
    with pytest.raises(UserError, match=r"partner.batch=false"):
        judge(role="partner").check()


@pytest.mark.parametrize(
    ("method", "halved", "whole"), [("savoir", {"credit"}, set()), ("lhrl_vgr", {"states"}, {"rl"})]
)
def test_the_plan_halves_only_the_judging_that_can_wait(server, method, halved, whole):
    def planned(*more):
        task = compose.build(f"method={method}", "scale=laptop", "train_judge=api", "judge=api", *more)
        return {
            (step.stage.name, step.stage.key): sum(c.dollars for c in step.calls if c.role == "train_judge")
            for step in plan.steps([task])
        }

    direct, batched = planned(), planned("train_judge.batch=true")
    assert direct.keys() == batched.keys()
    shares = {key[0]: round(batched[key] / direct[key], 2) for key in direct if direct[key]}
    assert {name for name, share in shares.items() if share < 1} == halved
    assert {shares[name] for name in halved} == {0.5}
    assert whole <= shares.keys()


@pytest.mark.parametrize(
    "rule", [GameCredit(weights={"goal": 1}, estimator=KernelShap()), RatedCredit(weights={"goal": 1})]
)
def test_credit_is_the_same_in_batches(server, tmp_path, rule):
    played = Episodes(
        tasks=Bargain(split="tuning", turns=6),
        player=ScriptedPlayer(skill="fair"),
        partner=ScriptedPlayer(),
        rules=EndRules(),
        count=3,
        seed=0,
    )

    def built(batch):
        players = (ScriptedPlayer(skill="fair"), ScriptedPlayer())
        cast = Cast(
            judge=ApiModel(name="any", role="train_judge", batch=batch), rules=EndRules(), players=players
        )
        credit = Credit(episodes=played, rule=rule, cast=cast, seed=0)
        with Runtime(tmp_path / str(batch)).active():
            store.build([credit])
            return credit.key, load_jsonl(credit.folder / "credit.jsonl"), store.record(credit)["figures"]

    batched = built(batch=True)
    assert (server.log, 1 <= len(sizes(server)) <= 2) == ([], True)
    assert batched == built(batch=False)
    assert len(server.log) == len(server.batched)


def test_a_local_model_that_keeps_no_replies_does_not_play_again_after_a_batch(server, cache, monkeypatch):
    drawn = itertools.count()

    async def generate(self, request):
        return Reply(f"Turn {next(drawn)}.")  # Another batch's rounding may change what it says.

    monkeypatch.setattr(LocalModel, "generate", generate)
    monkeypatch.setattr(LocalModel, "identity", lambda self: "tiny")
    player = LocalModel(name="tiny", cache_replies=False)

    async def item(text):
        return await score(judge(), (await player.complete(Request([user(text)], 8))).text)

    stage(cache, TEXTS[:4], item)
    assert (sizes(server), server.log, next(drawn)) == ([4], [], 4)
