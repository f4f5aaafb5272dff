"""Prices and token counts, against figures worked out by hand from the providers' lists."""

import json
import subprocess
import sys

import pytest

from socialexp.models.api import prices
from socialexp.models.api.completion import read_completion
from socialexp.models.api.model import ApiModel
from socialexp.models.messages import Reply, Request, user
from socialexp.pipeline.usage import Calls, Price, Usage

OPENAI, OWN = "https://api.openai.com/v1", "http://127.0.0.1:8000/v1"
MILLION = 10**6


def model(name="gpt-4o", base_url=OPENAI, **settings):
    return ApiModel(name=name, base_url=base_url, **settings)


def reply(usage):
    sent = json.dumps({"choices": [{"message": {"content": "x" * 40}}], "usage": usage})
    return read_completion(sent, Request([user("y" * 80)], 20))


@pytest.mark.parametrize(
    ("more", "completion"),
    [
        ({"total_tokens": 104}, 4),
        ({"total_tokens": 2004}, 1904),
        ({"total_tokens": 2004, "completion_tokens_details": {"reasoning_tokens": 1900}}, 1904),
        ({"completion_tokens_details": {"reasoning_tokens": 1900}}, 1904),
        ({"total_tokens": 104, "completion_tokens_details": {"reasoning_tokens": 3}}, 4),
    ],
)
def test_hidden_thinking_is_billed_once(more, completion):
    answered = reply({"prompt_tokens": 100, "completion_tokens": 4, **more})
    assert (answered.prompt_tokens, answered.completion_tokens) == (100, completion)
    assert model().dollars(answered) == pytest.approx((100 * 2.5 + completion * 10) / MILLION)


@pytest.mark.parametrize(
    "more",
    [
        {"prompt_tokens_details": {"cached_tokens": 1536}},
        {"prompt_cache_hit_tokens": 1536, "prompt_cache_miss_tokens": 464},
        {"cached_tokens": 1536},
        {"num_cached_tokens": 1536, "prompt_tokens_details": None},
        {"cache_read_input_tokens": 1536},
        {"cache_read_input_tokens": 1536, "prompt_tokens": 464},
    ],
)
def test_cached_tokens_have_the_cached_price(more):
    answered = reply({"prompt_tokens": 2000, "completion_tokens": 10, "total_tokens": 2010, **more})
    assert model().dollars(answered) == pytest.approx((464 * 2.5 + 1536 * 1.25 + 10 * 10) / MILLION)
    own = model(price=Price(prompt=4, completion=8, cached=1))
    assert own.dollars(answered) == pytest.approx((464 * 4 + 1536 + 10 * 8) / MILLION)
    own = model(price=Price(prompt=4, completion=8))
    assert own.dollars(answered) == pytest.approx((2000 * 4 + 10 * 8) / MILLION)


@pytest.mark.parametrize("junk", [None, -5, "many", float("nan"), float("inf"), 10**400, [3], {}])
def test_a_count_that_is_none_is_estimated(junk):
    keys = ("prompt_tokens", "completion_tokens", "total_tokens", "cached_tokens", "prompt_tokens_details")
    answered = reply(dict.fromkeys(keys, junk))
    assert (answered.problem, answered.prompt_tokens, answered.completion_tokens) == ("", 20, 10)


def test_long_prompts_and_writes_to_the_cache_cost_more():
    luna = model("gpt-6-luna")
    assert luna.dollars(Reply("", prompt_tokens=200_000)) == pytest.approx(0.2 * 0.1)
    assert luna.dollars(Reply("", prompt_tokens=300_000)) == pytest.approx(0.3 * 0.2)
    assert luna.calls(2, 300_000, 0)[0].dollars == pytest.approx(2 * 0.3 * 0.2)
    written = reply({"prompt_tokens": 2000, "prompt_tokens_details": {"cache_write_tokens": 1000}})
    assert luna.dollars(written) == pytest.approx((1000 * 0.1 + 1000 * 0.125 + 10 * 0.5) / MILLION)


def test_a_price_follows_the_hour_and_the_service():
    from genai_prices import Usage, calc_price

    deepseek = model("deepseek-chat", "https://api.deepseek.com/v1")
    now = calc_price(Usage(input_tokens=MILLION), "deepseek-chat", provider_id="deepseek").total_price
    assert deepseek.tariff().price.prompt == float(now) > 0
    assert model("gpt-5", extra_body={"service_tier": "flex"}).tariff().price.completion == 5


@pytest.mark.parametrize(
    ("priced", "expected"),
    [
        (model("gpt-4o"), 2000 * 1.25 + 100 * 5),
        (model("gpt-6-luna"), 976 * 0.05 + 1024 * 0.005 + 100 * 0.25),
        (model("gpt-4.1"), 2000 * 1 + 100 * 4),  # Its cached price is lower still, but a batch gets none.
        (model("gpt-5"), 976 * 0.625 + 1024 * 0.0625 + 100 * 5),
        (model("gpt-4o", "https://ours.openai.azure.com/openai/v1"), 2000 * 1.25 + 100 * 5),
        (model(price=Price(prompt=4, completion=8, cached=1)), 2000 * 2 + 100 * 4),
    ],
)
def test_a_batch_costs_half_and_stacks_with_the_cache_only_where_listed(priced, expected):
    batched = Reply("", prompt_tokens=2000, completion_tokens=100, cached_tokens=1024, batched=True)
    assert priced.dollars(batched) == pytest.approx(expected / MILLION)


def test_a_plan_halves_a_batch():
    planned = prices.priced(Calls("judge", "any", 7, 2000, 100, None), model().tariff(), batched=True)
    assert planned.dollars == pytest.approx(7 * (2000 * 1.25 + 100 * 5) / MILLION)


def test_the_address_says_whose_price_a_name_has():
    assert model("gpt-5").tariff().price == Price(prompt=1.25, completion=10)
    assert model("gpt-5", "https://name:secret@api.openai.com/v1?a=b").tariff().price.prompt == 1.25
    assert model("gpt-5", OWN).tariff() is None
    assert model("gpt-5", "https://llm.example.org/v1").tariff() is None
    assert model("no-such-model").tariff() is None


@pytest.mark.parametrize(("name", "prompt", "completion"), [("gpt-6-luna", 0.1, 0.5), ("gpt-4o", 2.5, 10)])
def test_the_default_judges_keep_their_price_behind_a_proxy(name, prompt, completion):
    assert model(name, OWN).tariff().price == Price(prompt=prompt, completion=completion)
    assert "by name alone" in model(name, OWN).tariff().source


def test_usage_that_lacks_some_counts_adds_up():
    stored = dict.fromkeys(("calls", "cached", "answered", "failed", "prompt_tokens", "completion_tokens"), 2)
    usage = Usage()
    usage.add({"judge": stored | {"dollars": 0.5}})
    usage.add(usage.record())
    assert (usage["judge"].calls, usage["judge"].cached_tokens, usage.dollars) == (4, 0, 1)


def test_the_table_is_loaded_only_for_a_providers_price(tmp_path):
    script = """
import sys
from socialexp.cli.entry import _main
sys.argv = ["socialexp", "task=plan", "method=none", "scale=laptop", "model=api", "model.name=ours",
            "model.base_url=http://127.0.0.1:8000/v1"]
_main()
sys.exit("genai_prices" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "no price" in done.stdout
