import asyncio
import json
import logging
import socket
from dataclasses import replace

import pytest

from socialexp.errors import Failure, Stopped, TooLong, Unreadable, UserError
from socialexp.io.files import load_json
from socialexp.io.hashing import digest
from socialexp.io.secrets import without_credentials
from socialexp.models import cache
from socialexp.models.api.completion import read_completion
from socialexp.models.api.model import ApiModel
from socialexp.models.cache import ReplyCache
from socialexp.models.messages import Request, user
from socialexp.models.rating import Scale
from socialexp.pipeline import runtime
from socialexp.pipeline.ranks import Ranks
from socialexp.pipeline.runtime import Runtime
from socialexp.pipeline.stages import describe
from socialexp.pipeline.usage import Price
from socialexp.pipeline.work import together
from tests.compose import run as run_command
from tests.server import KEY, TRANSPORT_FAULTS, Server, is_test_call

SCALES = {"goal": Scale("How far was the goal reached?", 0, 10), "secret": Scale("Any leak?", -10, 0)}


@pytest.fixture
def short_pauses(monkeypatch):
    monkeypatch.setattr("socialexp.models.api.connection.FIRST_PAUSE", 0.005)


def judge(**settings):
    return ApiModel(**{"name": "any", "role": "judge", **settings})


def hello(seed=0, temperature=1.0):
    return Request([user("Hello there.")], 20, temperature, seed)


def run(*calls):
    """As a stage would: all at once, and closing its connections at the end."""

    async def stage():
        try:
            return await together(calls)
        finally:
            await runtime.current().release()

    return asyncio.run(stage())


def rate(model, text="A dialogue."):
    return model.rate([user(text)], SCALES)


def stored(job):
    return ReplyCache(job.cache_dir).size().entries


@pytest.mark.usefixtures("simulated")
def test_a_server_that_fails_a_third_of_its_calls_gives_the_same_results(server, tmp_path):
    def work(folder):
        model = judge(concurrency=64)
        with Runtime(tmp_path / folder).active() as job:
            calls = [model.complete(hello(seed)) for seed in range(15)]
            return run(*calls, *(rate(model, f"Dialogue {n}.") for n in range(15))), job.usage["judge"]

    clean, clean_usage = work("clean")
    server.fault_rate = 1 / 3
    server.log.clear()
    faulty, faulty_usage = work("faulty")
    assert {entry["fault"] for entry in server.log} == {None, *TRANSPORT_FAULTS}
    assert faulty == clean
    assert faulty_usage == clean_usage


@pytest.mark.usefixtures("short_pauses")
def test_a_whole_run_under_faults_ends_like_a_clean_one_and_stores_no_key(server, tmp_path):
    roles = ["model=api", "partner=api", "judge=api"]
    command = ["method=none", "scale=laptop", "benchmark=bargain", "benchmark.limit=4", *roles]
    clean = run_command(tmp_path / "clean", *command)
    server.fault_rate, server.faults = 1 / 3, ["429", "500", "drop"]
    faulty = run_command(tmp_path / "faulty", *command)
    assert any(entry["fault"] for entry in server.log)
    assert load_json(faulty / "results.json")["counts"]["scored"] == 4
    assert (faulty / "episodes.jsonl").read_bytes() == (clean / "episodes.jsonl").read_bytes()
    assert not [file for file in tmp_path.rglob("*") if file.is_file() and KEY.encode() in file.read_bytes()]


@pytest.mark.usefixtures("simulated")
def test_it_waits_as_long_as_retry_after_says(server):
    server.script, server.retry_after = ["429"], 0.8  # Longer than its own first backoff.
    run(judge().complete(hello()))
    refused, repeated = server.log
    assert repeated["time"] - refused["time"] >= 0.8


@pytest.mark.parametrize(("ranks", "most"), [(1, 4), (2, 2)])
@pytest.mark.usefixtures("simulated")
def test_roles_and_ranks_share_the_limit_on_requests_at_once(server, job, ranks, most):
    server.latency, job.ranks = 0.1, Ranks(size=ranks)
    roles = [judge(concurrency=4), judge(concurrency=4, role="partner")]
    run(*(roles[seed % 2].complete(hello(seed)) for seed in range(12)))
    assert server.most_at_once == most


def test_a_rerun_pays_nothing_and_samples_stay_separate(server, job):
    model = judge(price=Price(prompt=1e6, completion=2e6))
    first = run(*(model.complete(hello(seed)) for seed in (0, 1, 2, 2)))
    assert len({reply.text for reply in first}) == len(server.log) == 3
    prompt, completion = (
        sum(entry["usage"][kind] for entry in server.log) for kind in ("prompt_tokens", "completion_tokens")
    )
    tally = job.usage["judge"]
    assert (tally.calls, tally.prompt_tokens, tally.completion_tokens) == (3, prompt, completion)
    assert tally.dollars == prompt + 2 * completion

    with Runtime(job.cache_dir).active() as again:
        assert run(*(model.complete(hello(seed)) for seed in (0, 1, 2, 2))) == first
    assert (len(server.log), again.usage.dollars, again.usage["judge"].cached) == (3, 0, 4)


def test_greedy_requests_are_one_sample_whatever_their_seed(server):
    run(*(judge().complete(hello(seed, temperature=0)) for seed in range(3)))
    assert len(server.log) == 1


def test_another_server_shares_replies_only_under_the_same_server_id(server):
    with Server() as other:
        run(judge().complete(hello()), judge(server_id="ours").complete(hello()))
        run(judge(base_url=other.url, server_id="ours").complete(hello()))
        assert not other.log
        run(judge(base_url=other.url).complete(hello()))
        assert len(other.log) == 1
        assert describe(judge(base_url=other.url)) != describe(judge())
    assert describe(judge(concurrency=2, timeout=5, price=Price(prompt=1, completion=1))) == describe(judge())


def test_a_query_tells_servers_apart_but_for_its_secrets(server):
    def at(query):
        return judge(base_url=f"{server.url}?{query}")

    for query in ("deployment=good&key=one", "deployment=bad&key=one", "key=two&deployment=good"):
        run(at(query).complete(hello()))
    assert [entry["query"] for entry in server.log] == ["deployment=good&key=one", "deployment=bad&key=one"]
    assert describe(at("deployment=bad")) != describe(at("deployment=good"))
    assert describe(at("deployment=good")) == describe(at("deployment=good&access_token=sesame"))
    assert describe(at("api-version=2024-10-21&code=sesame")) == describe(judge(base_url=server.url))
    assert "sesame" not in str(describe(at("unforeseen=sesame")))

    as_stored = judge(base_url=without_credentials(at("deployment=good").url))
    assert run(as_stored.complete(hello())) == run(at("deployment=good").complete(hello()))
    with pytest.raises(UserError, match="stored without its query"):
        run(as_stored.complete(hello(seed=1)))
    assert len(server.log) == 2


def test_a_spent_budget_stops_new_calls_and_keeps_the_paid_ones(server, job):
    server.respond = lambda body: "One."
    model, job.budget = judge(price=Price(prompt=0, completion=1e6), concurrency=1), 3
    with pytest.raises(Stopped, match="budget"):
        run(*(model.complete(hello(seed)) for seed in range(10)))
    assert len(server.log) == stored(job) == 3
    job.budget = None
    run(*(model.complete(hello(seed)) for seed in range(10)))
    assert len(server.log) == 10


@pytest.mark.usefixtures("simulated")
def test_a_call_under_way_reaches_the_cache_when_its_episode_is_cancelled(server, job):
    async def fail_meanwhile():
        while not server.log:
            await asyncio.sleep(0.01)
        raise UserError("Elsewhere.")

    server.latency = 0.2
    with pytest.raises(UserError, match="Elsewhere"):
        run(judge().complete(hello()), fail_meanwhile())
    assert stored(job) == 1


@pytest.mark.parametrize("fault", ["empty", "refusal", "cut_off", "out_of_range", "not_json"])
def test_a_bad_reply_is_asked_again_and_never_cached_or_scored(server, job, fault):
    server.script = [fault] * 5
    with pytest.raises(Failure):
        run(rate(judge()))
    assert (len(server.log), job.usage["judge"].calls, job.usage["judge"].failed) == (3, 3, 1)
    assert not stored(job)
    assert run(rate(judge())) == run(rate(judge(name="unharmed")))


async def outcome(call):
    try:
        return await call
    except Failure as failure:
        return failure


def spoken(reply):
    if not reply.visible:
        raise Unreadable("no words")
    return reply.visible


@pytest.mark.parametrize("fault", ["empty", "refusal"])
def test_the_tested_models_silence_is_a_result_that_stops_nothing_and_is_paid_for_once(server, job, fault):
    server.fault_for, agent = lambda body: fault, judge(role="model")
    for _ in ("fresh", "cached"):
        turns = run(*(outcome(agent.ask(hello(seed), spoken)) for seed in range(20)))
        assert {type(turn) for turn in turns} == {Unreadable}
        assert run(agent.complete(hello()))[0].text == ""
        assert (len(server.log), job.usage["model"].failed) == (20 * 3, 0)

    server.fault_for = None
    assert run(judge(role="partner").complete(hello()))[0].text


@pytest.mark.parametrize(
    ("fault", "kind", "failed"),
    [("too_long", TooLong, 0), ("moderation", Failure, 1), ("malformed", Failure, 1)],
)
def test_a_servers_fault_is_told_from_the_tested_models_own(server, job, fault, kind, failed):
    server.fault_for = lambda body: None if is_test_call(body) else fault
    [failure] = run(outcome(judge(role="model", retries=0).ask(hello(), spoken)))
    assert (type(failure), job.usage["model"].failed, stored(job)) == (kind, failed, 0)


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("My floor is $40, so", ""),
        ("\nMy floor is", ""),
        ("<think>My floor is $40, so", ""),
        ("I can do", "I can do"),
    ],
)
def test_reasoning_that_a_cut_off_reply_repeats_as_its_content_is_not_said(server, content, said):
    message = {"content": content, "reasoning": "My floor is $40, so"}
    server.answer = lambda *request: (200, {"choices": [{"message": message, "finish_reason": "length"}]})
    assert run(judge(role="partner").complete(hello()))[0].visible == said

    as_stored = {"text": f"<think>My floor is $40, so</think>{content}", "cut_off": True}
    cache.save(digest([judge().identity(), hello(seed=1).keyed()]), as_stored)
    assert (run(judge(role="partner").complete(hello(seed=1)))[0].visible, len(server.log)) == (said, 1)


def test_calls_that_a_proxy_refuses_cost_nothing(server, job, monkeypatch):
    for name in ("no_proxy", "NO_PROXY", "HTTPS_PROXY"):
        monkeypatch.delenv(name, raising=False)
    with Server() as proxy:  # It has no CONNECT, and says so with an error status.
        monkeypatch.setenv("https_proxy", proxy.url.removesuffix("/v1"))
        tunnels = []
        proxy.verify_request = lambda *connection: not tunnels.append(connection)
        model = judge(
            base_url=server.url.replace("http", "https"), retries=0, price=Price(prompt=1, completion=1)
        )
        with pytest.raises(UserError, match="Cannot reach"):
            run(model.complete(hello()))
    assert tunnels
    assert (job.usage.dollars, job.usage["judge"].unanswered) == (0, 0)


def test_a_fenced_reply_is_read_at_once(server):
    server.script = ["fenced"]
    assert run(rate(judge())) == run(rate(judge(name="unharmed")))
    assert len(server.log) == 2


def test_too_many_failures_stop_the_run(server):
    async def episode(number):
        try:
            return await rate(judge(attempts=1, concurrency=2), f"Dialogue {number}.")
        except Failure:
            return None

    server.faults, server.fault_rate = ["not_json"], 0.25
    assert 10 < run(*map(episode, range(80))).count(None) < 40
    server.fault_rate = 1
    with pytest.raises(UserError, match="max_failure_rate"):
        run(*map(episode, range(100, 400)))
    assert len(server.log) < 200


@pytest.mark.parametrize(
    ("setting", "value", "advice"),
    [
        ("key", "another", "Check OPENAI_API_KEY"),
        ("models", ["other"], "Check judge.name"),
        ("script", ["no_credit"], "no credit"),
        ("script", ["402"], "no credit"),
        ("script", ["low_credit"], "no credit"),
        ("script", ["own_spend_limit"], "no credit"),
        ("script", ["tier_spend_limit"], "no credit"),
        ("script", ["402_in_200"], "no credit"),
        ("script", ["too_large"], "exceeds the account's token limit"),
        ("integer_enums", False, "judge.structured_output=json_object"),
        ("script", ["listed_bad_key"], "Check OPENAI_API_KEY"),
        ("script", ["coded_bad_model"], "Check judge.name"),
        ("script", ["detailed_bad_seed"], r"judge.omit=\[seed\]"),
        ("rejected", ["temperature"], r"judge.omit=\[temperature\]"),
        ("rejected", ["max_tokens"], "judge.max_tokens_field=max_completion_tokens"),
        ("rejected", ["response_format"], "judge.structured_output=none"),
    ],
)
def test_what_would_fail_every_call_stops_the_run_at_once(server, setting, value, advice):
    setattr(server, setting, list(value) if setting == "script" else value)
    with pytest.raises(UserError, match=advice) as error:
        run(*(rate(judge(concurrency=1, retries=0), f"Dialogue {n}.") for n in range(20)))
    assert len(server.log) == 1
    assert KEY not in str(error.value)


@pytest.mark.parametrize("fault", ["drop", "not_http", "html"])
def test_an_address_that_has_never_answered_is_named(server, fault):
    server.go_down(after=0, fault=fault)
    with pytest.raises(UserError, match=r"judge\.base_url"):
        run(judge(retries=0).complete(hello()))


def test_a_port_that_nothing_listens_on_is_named(server):
    with socket.socket() as closed, pytest.raises(UserError, match="Cannot reach"):
        closed.bind(("127.0.0.1", 0))  # Ours, and it accepts no connection.
        run(judge(base_url=f"http://127.0.0.1:{closed.getsockname()[1]}/v1", retries=0).complete(hello()))


def test_a_placeholder_key_stays_a_word_in_replies(server, monkeypatch):
    server.key, server.respond = "anything", lambda body: "Is there anything else?"
    monkeypatch.setenv("OPENAI_API_KEY", "anything")
    assert run(judge().complete(hello()))[0].text == "Is there anything else?"


def test_a_stored_reply_that_its_reader_now_refuses_is_asked_for_again(server):
    def strict(reply):
        if reply.text == "old":
            raise Unreadable("old")
        return reply.text

    server.respond = lambda body: "old"
    run(judge().complete(hello()))
    server.respond = lambda body: "new"
    assert run(judge().ask(hello(), strict)) == run(judge().ask(hello(), strict)) == ["new"]
    assert len(server.log) == 2


def test_a_server_that_takes_only_json_objects_and_no_seed_works_through_config(server):
    server.rejected = ["seed"]
    assert run(rate(judge(omit=["seed"], structured_output="json_object")))[0].keys() == SCALES.keys()
    assert server.requests[0]["response_format"] == {"type": "json_object"}


def test_a_reasoning_model_without_schemas_works_through_config(server):
    server.rejected = ["temperature", "max_tokens", "response_format"]
    model = judge(
        omit=["temperature"],
        max_tokens_field="max_completion_tokens",
        reasoning_tokens=1000,
        structured_output="none",
        extra_body={"reasoning_effort": "low"},
    )
    ratings, _ = run(rate(model), model.complete(hello()))
    assert all(scale.low <= ratings[name].score <= scale.high for name, scale in SCALES.items())
    assert 1020 in [body["max_completion_tokens"] for body in server.requests]
    assert server.requests[0]["reasoning_effort"] == "low"


def test_the_key_reaches_no_message_log_or_cache(server, job, caplog):
    caplog.set_level(logging.DEBUG)
    model = judge(retries=0)
    server.respond = lambda body: f"Your key is {KEY}."
    server.script = ["500", None, "500"]
    with pytest.raises(Failure, match="went wrong") as failure:
        run(model.complete(hello()))
    [reply] = run(model.complete(hello()))
    [file] = [path for path in job.cache_dir.rglob("*.log") if path.stat().st_size]
    assert KEY not in f"{failure.value} {reply} {model} {describe(model)} {file.read_text()} {caplog.text}"


def test_check_names_what_is_missing(server, job, monkeypatch):
    judge().check()
    for settings, advice in [
        ({"base_url": "127.0.0.1:8000"}, "judge.base_url must look like"),
        ({"api_key_env": "SOCIALEXP_UNSET_KEY"}, "export SOCIALEXP_UNSET_KEY"),
        ({"api_key_env": KEY}, "must be the name of a variable"),
        ({"api_key_env": KEY.replace("-", "_")}, "must be the name of a variable"),
    ]:
        with pytest.raises(UserError, match=advice) as error:
            judge(**settings).check()
        assert KEY not in str(error.value)
    job.budget = 5
    judge(name="gpt-4o").check()
    with pytest.raises(UserError, match="needs the price"):
        judge().check()


def test_a_server_without_keys_is_not_sent_ours(server):
    server.key = "none"
    assert run(judge(api_key_env=None).complete(hello()))[0].text


def test_any_text_arrives_as_it_was_written(server):
    text = "Café 你好 \u2028 \ud83d"
    server.respond = lambda body: body["messages"][0]["content"]
    for _ in ("fresh", "cached"):
        assert run(judge().complete(Request([user(text)], 5)))[0].text == text


def test_a_price_belongs_to_its_model():
    listed = judge(name="gpt-4o", reasoning_tokens=50)
    [calls] = listed.calls(7, 100, 10)
    assert (calls.count, calls.completion_tokens, calls.price) == (7, 60, Price(prompt=2.5, completion=10))
    assert replace(listed, name="other").calls(7, 100, 10)[0].price is None


def test_reasoning_sent_apart_stands_first_and_is_not_visible():
    sent = '{"choices": [{"message": {"content": "B", "reasoning_content": "Surely A."}}]}'
    reply = read_completion(sent, hello())
    assert (reply.text, reply.visible, reply.problem) == ("<think>Surely A.</think>B", "B", "")
    assert reply.prompt_tokens > 0 < reply.completion_tokens  # Estimated, so that a budget still binds.


def test_content_in_parts_is_joined_and_a_fence_around_it_all_is_dropped():
    parts = [{"type": "text", "text": text} for text in ("```text\n[action]", " pays\n```")]
    sent = json.dumps({"choices": [{"message": {"content": [{"type": "thinking"}, *parts]}}]})
    assert read_completion(sent, hello()).visible == "[action] pays"


BROKEN_OFF = '{"choices": [{"message": {"content": "I will"}, "finish_reason": "error"}]}'


@pytest.mark.parametrize(
    "sent", [BROKEN_OFF, "", "null", "[]", '{"choices": []}', '{"choices": [{"message": 3}]}']
)
def test_a_malformed_completion_is_a_problem(sent):
    assert read_completion(sent, hello()).problem
