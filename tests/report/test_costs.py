"""What the page says that the runs cost."""

import asyncio
from dataclasses import asdict
from pathlib import Path

import pytest

from socialexp.io.files import load_json
from socialexp.models.messages import Reply, Request, user
from socialexp.pipeline.runtime import Runtime
from socialexp.pipeline.usage import Tally
from socialexp.report import costs
from socialexp.report.runs import find_runs
from socialexp.report.table import build_table
from socialexp.training.rl.live import LiveModel, Tallied
from tests.report.folders import make_run

API = {"_target_": "socialexp.models.api.model.ApiModel", "name": "j", "role": "judge", "price": None}


def stage(key, name="evaluation", **roles):
    usage = {role: asdict(tally) for role, tally in roles.items()}
    return {"name": name, "key": key, "seconds": 60, "usage": usage}


def column(panel, title):
    return {name: row[title].main for name, row in panel.rows.items()}


@pytest.mark.parametrize(
    ("judge", "tally", "price"),
    [
        (API, Tally(calls=3, dollars=1.5), "$1.50"),
        (API, Tally(calls=3, dollars=0.0004), "<$0.01"),
        (API, Tally(calls=3), "unknown"),
        (API, Tally(cached=3), "free"),
        (API | {"price": {"prompt": 0, "completion": 0.0}}, Tally(calls=3), "free"),
        (API | {"price": {"prompt": 1, "completion": 2}}, Tally(calls=3), "unknown"),  # Priced only later.
        ({"_target_": "socialexp.models.local.model.LocalModel", "name": "j"}, Tally(calls=3), "free"),
        ({"_target_": "mine.Judge", "name": "j"}, Tally(calls=3), "unknown"),
    ],
)
def test_free_and_unknown_are_told_apart(tmp_path, judge, tally, price):
    make_run(tmp_path, config={"judge": judge}, results={"stages": [stage("a", judge=tally)]})
    assert column(costs.by_model("", find_runs([tmp_path])), "Price") == {"judge: j": price}


def test_rows_and_models_stay_apart_and_a_shared_stage_counts_once(tmp_path):
    shared = stage("shared", "demonstrations", teacher=Tally(calls=10, dollars=2))
    for name, calls, dollars in (("a", 3, 1), ("b", 4, 0)):
        stages = [shared, stage(name, model=Tally(calls=calls, dollars=dollars))]
        config = {
            "model": API | {"name": name, "role": "model"},
            "data": {"teacher": API | {"role": "teacher"}},
        }
        make_run(tmp_path / name, model=name, config=config, results={"stages": stages})
    table = build_table(find_runs([tmp_path]))
    assert list(column(costs.by_row(table), "Price").values()) == [
        "$3.00",
        "$2.00 + unknown",
        "$3.00 + unknown",
    ]
    assert list(column(costs.by_row(table), "Minutes").values()) == ["2.0", "2.0", "3.0"]
    assert column(costs.by_model("", table.runs), "Calls") == {
        "teacher: j": "10",
        "model: a": "3",
        "model: b": "4",
    }


def test_rl_counts_every_sample(trained_sweep):
    [rl] = [stage for stage in load_json(trained_sweep / "results.json")["stages"] if stage["name"] == "rl"]
    assert rl["usage"]["model"]["calls"] == 2 * rl["figures"]["groups"] > 0
    assert rl["usage"]["model"]["completion_tokens"] == rl["figures"]["tokens"]
    assert "did not count" not in costs.by_row(build_table(find_runs([trained_sweep]))).caption


def test_the_first_releases_run_has_its_price_and_says_what_it_lacks():
    table = build_table(find_runs([Path(__file__).parents[1] / "fixtures/format_1/run"]))
    prices = column(costs.by_model("", table.runs), "Price")
    assert (prices.pop("model: tiny"), *prices.values()) == ("free", "$0.01")
    assert "did not count its samples" in costs.by_row(table).caption


def test_a_turn_of_a_whole_episode_counts_once(tmp_path):
    class Plain:
        async def sample(self, request, count):
            return [
                Reply("Hi.", prompt_tokens=3, completion_tokens=2, prompt_ids=(1, 2, 3), token_ids=(4, 5))
            ]

    with (job := Runtime(cache_dir=tmp_path)).active():
        asyncio.run(LiveModel(sampler=Tallied(Plain())).complete(Request([user("Hello.")], 5)))
    assert job.usage["model"] == Tally(calls=1, prompt_tokens=3, completion_tokens=2)
