"""Outages, rate limits and requests that cannot succeed: only the last are failures."""

import asyncio

import pytest

from socialexp.errors import Failure, Stopped, UserError
from socialexp.models.api import connection
from socialexp.models.api.client import Client as ApiClient
from socialexp.models.api.diagnosis import Kind, diagnose
from socialexp.models.api.pacing import asked_pause
from socialexp.models.local.vllm.client import Client
from socialexp.models.messages import Request, user
from socialexp.pipeline.usage import Price
from tests.models.test_api import hello, judge, outcome, rate, run
from tests.server import Limit, Server, is_test_call, limited_tokens


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(connection, "FIRST_PAUSE", 0.005)
    monkeypatch.setattr(connection, "RETRY_PAUSE", 0.02)


def ratings(model, count):
    return run(*(outcome(rate(model, f"Dialogue {number}.")) for number in range(count)))


def failed(outcomes):
    return [number for number, one in enumerate(outcomes) if isinstance(one, Failure)]


def poison(fault, text="Dialogue 0."):
    return lambda body: fault if text in body["messages"][-1]["content"] else None


def tries_at(server, text="Dialogue 0."):
    return sum(text in body["messages"][-1]["content"] for body in server.requests)


OUTAGES = ["500", "503", "429", "404", "drop", "html", "no_choices", "broken_off"]
OUTAGES += ["429_in_200", "502_in_200", "limit_in_200", "full_context"]


@pytest.mark.parametrize("fault", OUTAGES)
def test_an_outage_that_outlasts_the_retries_loses_nothing(server, job, fault):
    server.retry_after = None
    model = judge(retries=1, concurrency=4)
    run(model.complete(hello()))
    server.go_down(after=6, requests=16, fault=fault)
    assert failed(ratings(model, 20)) == []
    assert sum(entry["fault"] == fault for entry in server.log) == 16
    assert job.usage["judge"].failed == 0
    assert fault == "broken_off" or server.paid_twice() == 0


@pytest.mark.parametrize("fault", ["500", "429", "429_in_200", "timeout"])
@pytest.mark.usefixtures("simulated")
def test_past_the_patience_it_stops_and_the_next_run_pays_for_the_rest(server, job, fault):
    server.go_down(after=8, fault=fault)
    run(*(rate(judge(), f"Dialogue {number}.") for number in range(8)))
    with pytest.raises(Stopped, match=r"judge\.patience"):
        ratings(judge(patience=1, concurrency=4), 20)
    server.fault_for = None
    assert failed(ratings(judge(), 20)) == []
    assert (len(server.billed), job.usage["judge"].failed) == (20, 0)


def test_a_server_that_has_answered_is_waited_for_when_its_port_closes(server):
    with Server() as first:
        model = judge(base_url=first.url, retries=0)
        run(model.complete(hello()))

    async def restart():
        await asyncio.sleep(0.2)
        with Server(port=first.server_port) as second:
            while not any(not is_test_call(entry["body"]) for entry in second.billed):
                await asyncio.sleep(0.01)

    assert run(rate(model), restart())[0]


@pytest.mark.usefixtures("simulated")
def test_a_server_that_fails_most_calls_at_random_gets_no_request_blamed(server):
    server.fault_rate, server.faults, server.retry_after = 0.7, ["500"], 0
    assert failed(ratings(judge(), 100)) == []
    longest = max(tries_at(server, f"Dialogue {number}.") for number in range(100))
    assert longest > judge().retries + 1


@pytest.mark.parametrize("others", [0, 19])
@pytest.mark.parametrize(
    ("fault", "tries"), [("500", 5), ("drop", 5), ("400", 3), ("403", 3), ("too_long", 1), ("moderation", 1)]
)
def test_a_request_that_alone_keeps_failing_is_a_failure(server, job, fault, tries, others):
    server.fault_for = poison(fault)
    assert failed(ratings(judge(retries=4), 1 + others)) == [0]
    assert (tries_at(server), job.usage["judge"].failed) == (tries, 1)
    assert sum(map(is_test_call, server.requests)) <= 2
    assert job.usage["judge"].calls == len(server.billed)


@pytest.mark.usefixtures("simulated")
def test_a_slow_request_gets_longer_and_one_that_never_ends_fails(server):
    def timeouts(text):
        return [entry["timeout"] for entry in server.log if text in str(entry["body"])]

    server.script, server.fault_for = [None, "timeout"], poison("timeout")
    outcomes = ratings(judge(timeout=30, retries=2), 3)
    assert failed(outcomes) == [0]
    assert "no reply in 120 seconds" in str(outcomes[0]) and "judge.timeout" in str(outcomes[0])
    assert (timeouts("Dialogue 0.")[:4], timeouts("Dialogue 1.")) == ([30, 60, 120, 120], [30, 60])


def test_a_silent_server_is_a_timeout(server):
    async def silence():
        client = ApiClient(judge())
        # On a busy machine, the time may be up before there is a connection.
        while (outcome := await client.complete(judge().body(hello()), 0.05)) == "no connection":
            pass
        await client.close()
        return outcome

    server.go_down(after=0, fault="timeout")
    assert run(silence()) == ["timeout"]


@pytest.mark.parametrize("fault", ["garbled", "400", "403", "408"])
def test_a_one_off_rejection_is_asked_again(server, fault):
    server.script = [fault]
    assert failed(ratings(judge(), 1)) == []
    assert len(server.log) == 2


@pytest.mark.parametrize(
    ("fault", "after", "advice"),
    [
        *(("403", after, "Check OPENAI_API_KEY") for after in (0, 3)),
        *(("400", after, "structured_output=none") for after in (0, 3)),
        *(("too_long", after, "extra_body={max_tokens:N}") for after in (0, 3)),
        ("moderation", 3, "blocks even a greeting"),
    ],
)
def test_a_rejection_of_every_request_ends_the_run_and_fails_none(server, job, fault, after, advice):
    server.go_down(after, fault=fault)
    with pytest.raises(UserError, match=advice):
        ratings(judge(concurrency=1), 40)
    assert job.usage["judge"].failed == 0
    assert len(server.log) < 10


def test_a_rate_limit_with_a_5xx_status_fails_no_long_prompt(server):
    def limit(body):
        return "limit_in_503" if "Dialogue 0." in str(body) and tries_at(server) < 8 else None

    server.fault_for, server.retry_after = limit, None
    assert failed(ratings(judge(retries=1), 4)) == []
    assert tries_at(server) >= 8


def long_and_short(model, count):
    texts = [f"{number} " + "word " * (800 if number % 4 == 0 else 80) for number in range(count)]
    return [model.complete(Request([user(text)], 20)) for text in texts]


@pytest.mark.parametrize("states_limits", [True, False], ids=["headers", "no headers"])
@pytest.mark.parametrize("share", [0.5, 0.25])
@pytest.mark.usefixtures("simulated")
def test_a_token_limit_slows_it_down_and_long_prompts_keep_their_place(server, share, states_limits):
    asked = 8 * 1020 + 24 * 120  # By 32 slots at once.
    server.limits, server.states_limits = {"tokens": Limit(share * asked, seconds=0.2)}, states_limits
    server.latency = 0.02
    assert len(run(*long_and_short(judge(retries=0), 96))) == len(server.billed) == 96
    assert any(entry["fault"] == "limited" for entry in server.log)
    # Without headers only refusals show the limit, so a tighter one draws more. A client that pauses but
    # never narrows its window sends about 150 / share.
    assert len(server.log) < (2 * 96 if states_limits else 96 / share)
    order = [int(entry["body"]["messages"][0]["content"].split()[0]) for entry in server.billed]
    long = [place - number for place, number in enumerate(order) if number % 4 == 0]
    assert max(long) < 32


@pytest.mark.parametrize("unit", ["tokens", "requests"])
@pytest.mark.usefixtures("simulated")
def test_stated_limits_are_kept_without_a_refusal(server, unit):
    cost = limited_tokens({"messages": hello().messages, "max_tokens": 20}) if unit == "tokens" else 1
    server.limits = {unit: Limit(10 * cost, seconds=0.25)}
    run(*(judge(concurrency=2).complete(hello(seed)) for seed in range(40)))
    assert [entry["fault"] for entry in server.log] == [None] * 40


@pytest.mark.usefixtures("simulated")
def test_after_a_rate_limit_it_returns_to_full_speed(server):
    server.script, server.latency = ["429"], 0.03

    async def afterwards():
        await judge(concurrency=4).complete(hello())
        await asyncio.gather(*(judge(concurrency=4).complete(hello(seed)) for seed in range(1, 30)))

    run(afterwards())
    assert server.most_at_once == 4


@pytest.mark.parametrize("pause", [1801, 1801.2, "Fri, 01 Jan 2100 00:00:00 GMT"])
def test_a_pause_beyond_the_patience_stops_at_once(server, pause):
    server.script, server.retry_after = ["429"], pause
    with pytest.raises(Stopped, match=r"a pause of (1801|\d{9,}) seconds"):
        run(judge().complete(hello()))


@pytest.mark.parametrize("fault", ["429", "500", "timeout"])
def test_a_stop_ends_any_wait(server, job, monkeypatch, fault):
    async def stop_meanwhile():
        while not server.log:
            await asyncio.sleep(0.01)
        job.stop_reason = "Preempted."

    monkeypatch.setattr(connection, "GRACE_SECONDS", 0.05)
    server.script, server.retry_after = [fault], 1000
    with pytest.raises(Stopped, match="Preempted"):
        run(judge().complete(hello()), stop_meanwhile())
    assert len(server.log) == 1


@pytest.mark.parametrize(
    ("headers", "text", "seconds"),
    [
        ({"retry-after-ms": "250", "retry-after": "1"}, "", 0.25),
        ({"retry-after": "soon"}, "Please try again in 1m6.5s. Visit", 66.5),
        ({}, "Please try again in 120ms.", 0.12),
        ({}, "Please retry after 6 seconds.", 6),
        ({"retry-after": "Thu, 01 Jan 1970 00:00:00 GMT"}, "", 0),
        ({"retry-after": "-1"}, "Try again later.", None),
    ],
)
def test_the_pause_that_a_server_asks_for(headers, text, seconds):
    assert asked_pause(headers, text) == pytest.approx(seconds)


TEMPERATURE = "Unsupported value: 'temperature' does not support 0 with this model."


@pytest.mark.parametrize(
    ("settings", "said", "remedy"),
    [
        ({"name": "gpt-6-luna"}, TEMPERATURE, "'judge.extra_body={reasoning_effort:none}'"),
        ({"name": "o3"}, TEMPERATURE, "Set 'judge.omit=[temperature]'"),
        ({}, "max_tokens is too large: 3750. This model supports at most 2048.", "{max_tokens:N}"),
        ({"reasoning_tokens": 9000}, "max_tokens: 9750 > 8192", "lower judge.reasoning_tokens"),
        ({"max_tokens_field": "max_completion_tokens"}, "Unknown: max_completion_tokens", "field=max_tokens"),
        (
            {"extra_body": {"verbosity": 1}},
            "Unrecognized argument: verbosity",
            "verbosity in judge.extra_body",
        ),
    ],
)
def test_a_rejected_setting_gets_its_remedy(settings, said, remedy):
    diagnosis = diagnose(judge(**settings), 400, said)
    assert diagnosis.certain and remedy in diagnosis.remedy


@pytest.mark.parametrize(
    ("status", "said", "kind"),
    [
        (429, "You exceeded your current quota, please check your plan. RESOURCE_EXHAUSTED", Kind.LIMITED),
        (403, "Rate limit exceeded.", Kind.LIMITED),
        (500, "The request took too long.", Kind.FAULT),
        (500, "The request exceeds the available context size.", Kind.TOO_LONG),
        (400, "The response was filtered by the content management policy.", Kind.BLOCKED),
        (200, '{"error": {"message": "Oops."}}', Kind.FAULT),
        (200, '{"choices": [{"message": {"content": ""}, "finish_reason": null}]}', Kind.FAULT),
        (200, '{"choices": [{"message": {"content": "I wi"}, "finish_reason": "abort"}]}', Kind.FAULT),
    ],
)
def test_words_decide_where_the_status_misleads(status, said, kind):
    assert diagnose(judge(), status, said).kind is kind


def test_a_query_stays_after_the_path_and_its_secret_out_of_keys_and_messages(server, monkeypatch):
    query = "api-version=2024-10-21&code=opensesame"
    model = judge(base_url=f"{server.url}?{query}")
    run(model.complete(hello()))
    assert server.log[0]["query"] == query
    assert model.identity() == judge().identity()
    monkeypatch.setattr(server, "answer", lambda *_: (401, {"error": f"Bad query {query}"}))
    with pytest.raises(UserError, match="Bad query") as error:
        run(model.complete(hello(1)))
    assert "opensesame" not in str(error.value)


def test_a_given_vllm_server_is_waited_for_and_never_fails_an_item(monkeypatch):
    statuses = [503] * 5 + [200] + [502] * 9

    async def send(self, path, body):
        return statuses.pop(0), '{"choices": ["reply"]}'

    monkeypatch.setattr(Client, "_send", send)
    monkeypatch.setattr("socialexp.models.local.vllm.client.POLL_SECONDS", 0.001)
    assert asyncio.run(Client(patience=60).complete({})) == ["reply"]
    with pytest.raises(UserError, match=r"status 502.*same command"):
        asyncio.run(Client().complete({}))


@pytest.mark.parametrize(
    ("fault", "unanswered"),
    [("500", 0), ("429_in_200", 0), ("html", 0), ("broken_off", 0), ("drop", 1), ("timeout", 1)],
)
@pytest.mark.usefixtures("simulated")
def test_each_attempt_is_billed_as_the_server_may_have_billed_it(server, job, fault, unanswered):
    server.script = [fault]
    run(judge(price=Price(prompt=1e6, completion=1e6)).complete(hello()))
    tally, billed = job.usage["judge"], sum(sum(entry["usage"].values()) for entry in server.billed)
    assert (tally.calls, tally.unanswered) == (len(server.billed), unanswered)
    assert tally.dollars > billed + hello().max_tokens if unanswered else tally.dollars == billed
