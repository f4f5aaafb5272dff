"""The likelihood head, targets that are known only by their differences, and the warning of a poor fit."""

import dataclasses

import pytest
import transformers
from peft import AutoPeftModelForCausalLM

from socialexp.errors import UserError
from socialexp.io.files import load_json
from socialexp.models.local.tokens import prompt_ids, reply_ids
from socialexp.models.messages import user
from socialexp.pipeline import store
from socialexp.training.examples import Preference, ScoredExample
from socialexp.training.reward_model.settings import RewardModelSettings
from socialexp.training.reward_model.stage import RegressionRewardModel, fit_warning
from tests.training import toys

ASKED = [user("a story")]


def fitted(model, examples, **settings):
    settings = RewardModelSettings(**{"held_out": 0, "learning_rate": 3e-3} | settings)
    listed = toys.Listed(items=tuple(examples))
    return toys.trained(RegressionRewardModel(model=model, examples=listed, settings=settings, seed=0))


@pytest.mark.parametrize("lora", [True, False])
def test_a_likelihood_score_is_the_change_in_transformers_log_probability(tiny_model, lora):
    examples = [ScoredExample(ASKED, "a deal", 8.0, "a"), ScoredExample(ASKED, "the price", 2.0, "a")]
    stage = fitted(toys.local(tiny_model(), lora), examples, head="likelihood", beta=0.5, steps=5)

    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_model())
    loader = AutoPeftModelForCausalLM if lora else transformers.AutoModelForCausalLM
    after = loader.from_pretrained(stage.folder / "reward_model")
    before = transformers.AutoModelForCausalLM.from_pretrained(tiny_model())

    def change(reply):
        ids = prompt_ids(tokenizer, ASKED, False), reply_ids(tokenizer, reply)
        return (toys.plain_log_probs(after, *ids) - toys.plain_log_probs(before, *ids)).sum().item()

    replies = ["a deal", "the price", "she will know"]
    scores = toys.score(stage, ASKED, replies)
    # The targets' mean is 5, and their standard deviation 3.
    assert scores == pytest.approx([5 + 3 * 0.5 * change(reply) for reply in replies], abs=1e-3)
    assert scores[0] > 5 > scores[1]


@pytest.mark.parametrize("head", ["linear", "likelihood"])
def test_only_the_differences_of_alternatives_are_fitted(tiny_model, head):
    def scores(shift):
        others = [("a deal", shift + 1.0), ("the price", shift - 1.0)]
        examples = [ScoredExample(ASKED, "is it", 5.0, "a", others)]
        stage = fitted(toys.local(tiny_model(), False), examples, head=head, steps=8)
        return toys.score(stage, ASKED, ["a deal", "the price"])

    better, worse = scores(0)
    assert better > worse + 0.1
    assert scores(7) == pytest.approx([better, worse], abs=0.01)


def test_a_likelihood_head_cannot_be_fitted_in_closed_form(tiny_model):
    with pytest.raises(UserError, match="ridge=null"):
        fitted(toys.local(tiny_model()), [], head="likelihood", ridge=1.0)


def test_preferences_and_alternatives_cannot_be_fitted_in_closed_form(tiny_model):
    with pytest.raises(UserError, match="Set its ridge to null"):
        toys.stage_of("pairwise", toys.local(tiny_model()), ridge=1.0)
    examples = [ScoredExample(ASKED, "a deal", 1.0, "story", [("the price", 2.0), ("is it", 3.0)])]
    with pytest.raises(UserError, match="cannot learn from alternatives"):
        fitted(toys.local(tiny_model()), examples, ridge=1.0)


def test_easy_preferences_are_learned_from_and_not_measured(tiny_model):
    pairs = [Preference(ASKED, "a deal", "is it", str(n // 3), easy=n % 3 > 0) for n in range(12)]
    stage = toys.stage_of("pairwise", toys.local(tiny_model()), steps=1, held_out=0.5)
    stage = toys.trained(dataclasses.replace(stage, examples=toys.Listed(items=tuple(pairs))))
    figures = store.record(stage)["figures"]
    assert (figures["examples"], figures["held_out"]) == (12, 2)


@pytest.mark.parametrize(
    ("figures", "warns"),
    [
        ({"held_out": 100, "held_out_accuracy": 0.61}, False),
        ({"held_out": 100, "held_out_accuracy": 0.59}, True),
        ({"held_out": 100, "held_out_correlation": 0.21, "held_out_mse": 0.9}, False),
        ({"held_out": 100, "held_out_correlation": 0.19, "held_out_mse": 0.9}, True),
        ({"held_out": 100, "held_out_correlation": 0.5, "held_out_mse": 1.1}, True),
        ({"held_out": 100, "held_out_correlation": None, "held_out_mse": 0.9}, True),
        ({"held_out": 0}, False),
    ],
)
def test_it_must_beat_chance_by_two_standard_errors(figures, warns):
    assert bool(fit_warning(figures | {"held_out_mse_of_mean": 1.0})) == warns


def test_a_model_that_predicts_nothing_says_so_in_its_results(tiny_model):
    examples = [ScoredExample(ASKED, "a deal", float(n % 2), str(n // 2)) for n in range(20)]
    stage = fitted(toys.local(tiny_model()), examples, held_out=0.3, steps=2)
    (note,) = store.record(stage)["figures"]["notes"]
    assert "does not predict held-out credit" in note
    assert load_json(stage.folder / "reward_model" / "scoring.json")["head"] == "linear"
