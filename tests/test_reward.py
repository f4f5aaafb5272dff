"""The reward protocol, and what each method makes of a user's reward."""

import asyncio
import math
from collections.abc import Callable
from dataclasses import replace

import pytest

from socialexp.errors import Failure, UserError
from socialexp.methods.reward import Reward
from socialexp.models.local.model import LocalModel
from socialexp.pipeline.component import component
from socialexp.pipeline.usage import Calls
from tests.compose import build


@component
class ByOne(Reward):
    async def score(self, state, sample):
        if not sample:
            raise Failure("empty")
        return len(sample)


@component
class ByGroup(Reward):
    function: Callable

    async def score_group(self, state, samples):
        return self.function(samples)


@component
class Fussy(ByOne):
    ngram: int = 0  # A key of the node that it replaces in LHRL-VGR.
    start: LocalModel | None = None

    def with_stages(self, setup):
        return replace(self, start=setup.start)

    def check_items(self, items):
        raise UserError(f"no {type(items[0]).__name__} suits it")

    def calls(self, samples, prompt_tokens):
        return [Calls("mine", "model", samples, prompt_tokens, 1, None)]

    def notes(self):
        return ["It is fussy."]


def rl(method, *overrides):
    return build(f"method={method}", "scale=laptop", *overrides).training.trained.trained


def mine(name="ByOne", **keys):
    return [f"+method.rewards.mine.{k}={v}" for k, v in ({"_target_": f"{__name__}.{name}"} | keys).items()]


def test_either_way_to_score_gives_the_other():
    assert asyncio.run(ByOne().score_group(None, ["ab", "", "c"])) == [2, None, 1]
    by_group = ByGroup(function=lambda samples: [len(sample) or None for sample in samples])
    assert asyncio.run(by_group.score(None, "ab")) == 2
    with pytest.raises(Failure):
        asyncio.run(by_group.score(None, ""))


def test_a_reward_with_neither_is_refused_when_it_is_built():
    class Misspelt(Reward):
        async def scores(self, state, sample):
            return 1

    with pytest.raises(UserError, match="Misspelt scores nothing"):
        Misspelt()


@pytest.mark.parametrize("given", [[1], [1, 2, 3], [1, math.inf], [1, [2]], [1, "high"], 1, None])
def test_an_output_that_is_no_number_for_each_sample_is_named(given):
    with pytest.raises(UserError, match=r"method\.rewards\.mine gave"):
        asyncio.run(ByGroup(function=lambda _: given).checked_scores("mine", None, ["a", "b"]))


@pytest.mark.parametrize(
    ("method", "overrides", "message"),
    [
        ("savoir", mine(term="process"), "mine.term=process would have no effect"),
        ("lhrl_vgr", ["+method.rewards.fresh.weight=2"], "fresh.weight=2.0 would have no effect"),
        ("lhrl_vgr", ["+method.rewards.content.enabled=false"], "content.enabled=False would have no effect"),
        ("social_r1", mine(term="factor", weight=2), "mine.weight=2.0 would have no effect"),
        (
            "social_r1",
            ["+method.rewards.mine._target_=socialexp.methods.lhrl_vgr.rewards.Freshness"],
            r"must be a Reward\[Item, Reply\], and Freshness reads a Dialogue",
        ),
    ],
)
def test_what_a_method_cannot_use_is_refused(method, overrides, message):
    with pytest.raises(UserError, match=message):
        rl(method, *overrides)


def test_a_disabled_reward_is_left_out_with_its_stages():
    stage = rl("savoir", *mine(), "+method.rewards.reward_model.enabled=false")
    assert list(stage.objective.rewards) == ["mine"]
    assert "reward_model" not in {need.name for need in stage.needs()}


@pytest.mark.parametrize(
    ("method", "overrides", "item"),
    [
        ("savoir", [*mine("Fussy"), "method.group_size=6"], "Task"),
        ("social_r1", [*mine("Fussy"), "method.group_size=6"], "Item"),
        (
            "lhrl_vgr",
            [f"method.rewards.fresh._target_={__name__}.Fussy", "method.plans=2", "method.replies=3"],
            "Task",
        ),
    ],
)
def test_every_method_uses_the_whole_protocol(method, overrides, item):
    stage = rl(method, *overrides, "method.shuffle_rewards=true")
    (reward,) = (part for part in stage.components() if isinstance(part, Fussy))
    assert reward.start == stage.model
    (calls,) = stage.objective.calls(states=5)
    assert calls.count == 5 * 6 and calls.prompt_tokens > 0
    control, own = stage.objective.notes()
    assert control.startswith("This is a control") and own == "It is fussy."
    with pytest.raises(UserError, match=f"no {item} suits it"):
        stage.objective.objective.check()
