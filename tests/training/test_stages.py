"""Each kind of training learns, and leaves what plain transformers and peft load."""

import asyncio
import dataclasses
import math

import peft
import pytest
import torch
import transformers

from socialexp.errors import Failure, UserError
from socialexp.models.local.tokens import prompt_ids, reply_ids
from socialexp.models.messages import Request, assistant, user
from socialexp.pipeline import store
from socialexp.pipeline.component import component
from socialexp.training.engine import heads, weights
from socialexp.training.engine.packing import Tree, packed_attention
from socialexp.training.examples import Example, ScoredExample
from socialexp.training.reward_model.trainer import Case, split
from socialexp.training.rl.advantages import advantages
from tests.training import toys
from tests.training.toys import (
    EvenTokens,
    Listed,
    NotANumber,
    local,
    plain_log_probs,
    prompt,
    stage_of,
    trained,
)


def figures(stage):
    return store.record(stage)["figures"]


def with_examples(stage, examples):
    return dataclasses.replace(stage, examples=Listed(items=tuple(examples)))


@pytest.mark.parametrize("lora", [True, False])
def test_cloning_learns_the_reply(tiny_model, lora):
    model = local(tiny_model(), lora)
    stage = stage_of("cloning", model, steps=30, learning_rate=3e-2 if lora else 1e-2, micro_batch_tokens=512)
    stage = trained(with_examples(stage, [Example(prompt(i), "a deal") for i in range(12)]))
    reply = asyncio.run(model.with_weights(stage).generate(Request(prompt(99), 8, temperature=0)))
    assert (reply.text, reply.cut_off) == ("a deal", False)


def test_cloning_loss_is_the_mean_over_reply_tokens_and_turns_share_a_sequence(tiny_model):
    opening = [user("the price")]
    later = [*opening, assistant("a deal"), user("where")]
    examples = [Example(opening, "a deal"), Example(later, "she will know"), Example(prompt(1), "the goal")]
    stage = trained(with_examples(stage_of("cloning", local(tiny_model()), steps=1), examples))

    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_model())
    network = transformers.AutoModelForCausalLM.from_pretrained(tiny_model())
    pairs = [(prompt_ids(tokenizer, e.messages, False), reply_ids(tokenizer, e.reply)) for e in examples]
    expected = torch.cat([plain_log_probs(network, *pair) for pair in pairs])
    assert store.curves(stage)[1]["loss"] == pytest.approx(-expected.mean().item(), abs=1e-5)
    assert (figures(stage)["sequences"], figures(stage)["reply_tokens"]) == (2, len(expected))


def test_long_examples_are_counted_and_never_cut(tiny_model):
    examples = [Example(prompt(1), "a deal"), Example([user("price " * 200)], "a deal")]
    stage = trained(with_examples(stage_of("cloning", local(tiny_model()), steps=1, max_length=60), examples))
    assert figures(stage)["too_long"] == 1
    assert "left out 1 of 2" in figures(stage)["notes"][0]
    with pytest.raises(UserError, match="every example is over 60 tokens"):
        trained(with_examples(stage, examples[1:]))


@pytest.mark.parametrize("lora", [True, False])
def test_the_regression_model_learns_its_targets(tiny_model, lora):
    model = local(tiny_model(), lora, context=100)
    stage = trained(stage_of("regression", model, steps=30, learning_rate=1e-2, micro_batch_tokens=512))
    assert toys.score(stage, prompt(99), ["a deal", "the answer was"]) == pytest.approx([9, 2], abs=1)
    assert figures(stage)["held_out"] == 4
    assert figures(stage)["held_out_mse"] < 1
    assert figures(stage)["held_out_mse_of_mean"] == pytest.approx(3.5**2)
    with pytest.raises(Failure, match="context of 100"):
        toys.score(stage, prompt(1), ["price " * 100])


def test_the_pairwise_model_learns_and_plain_peft_gives_its_scores(tiny_model):
    stage = trained(stage_of("pairwise", local(tiny_model()), steps=15, learning_rate=1e-2))
    assert store.curves(stage)[1]["loss"] == pytest.approx(math.log(2))
    assert figures(stage)["held_out_accuracy"] == 1
    texts = ["a deal", "the answer was"]
    scores = toys.score(stage, prompt(99), texts)
    assert scores[0] > scores[1] + 1

    folder = stage.folder / "reward_model"
    network = peft.AutoPeftModelForSequenceClassification.from_pretrained(folder, num_labels=1)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    rows = [prompt_ids(tokenizer, prompt(99), False) + reply_ids(tokenizer, text) for text in texts]
    assert scores == pytest.approx([network(torch.tensor([row])).logits.item() for row in rows], abs=1e-4)


@pytest.mark.parametrize(("groups", "share", "held"), [(10, 0.3, 3), (2, 0.9, 1), (1, 0.5, 0), (5, 0.0, 0)])
def test_no_group_is_both_trained_on_and_held_out(groups, share, held):
    cases = [Case((i,), [[1]], str(i % groups)) for i in range(4 * groups)]
    training, held_out = split(cases, share, seed=1)
    assert (len(training), len(held_out)) == (4 * (groups - held), 4 * held)
    assert not {case.group for case in training} & {case.group for case in held_out}


def test_grpo_raises_the_reward(tiny_model):
    options = {"steps": 15, "learning_rate": 2e-2, "kl": 0.001, "micro_batch_tokens": 512}
    stage = trained(stage_of("grpo", local(tiny_model(), False), EvenTokens(count=2, samples=16), **options))
    rewards = [point["reward"] for point in store.curves(stage).values()]
    assert rewards[0] < 0.65
    assert min(rewards[-3:]) > 0.75


def test_rl_after_cloning_starts_from_the_clone_and_is_held_near_it(tiny_model):
    model = local(tiny_model())
    clone = stage_of("cloning", model, learning_rate=3e-2)
    stage = trained(stage_of("grpo", model.with_weights(clone), EvenTokens(), steps=2, learning_rate=1e-3))
    assert store.curves(stage)[1]["kl"] == pytest.approx(0, abs=1e-9)
    assert store.curves(stage)[2]["kl"] > 1e-7
    torch.testing.assert_close(
        toys.saved_weights(stage.folder), toys.saved_weights(clone.folder), atol=2e-3, rtol=0
    )


@pytest.mark.parametrize(("architecture", "lora"), [("qwen2", True), ("qwen3", True), ("llama", False)])
def test_plain_transformers_gives_the_log_probs_of_the_end_of_training(
    tiny_model, monkeypatch, architecture, lora
):
    start, reply, at_end, save = [5, 9, 200, 31], [7, 8, 100], [], weights.save

    def note_then_save(optimizer, *place):
        with packed_attention(optimizer.model):
            at_end.append(heads.log_probs(optimizer.model, [Tree(start, [reply])], [1.0]))
        save(optimizer, *place)

    monkeypatch.setattr(weights, "save", note_then_save)
    stage = trained(stage_of("grpo", local(tiny_model(architecture), lora), EvenTokens(), steps=2))
    network = transformers.AutoModelForCausalLM.from_pretrained(tiny_model(architecture))
    assert not torch.allclose(plain_log_probs(network, start, reply), at_end[0], atol=1e-3)
    if lora:
        network = peft.PeftModel.from_pretrained(network, stage.folder / "adapter")
    else:
        network = transformers.AutoModelForCausalLM.from_pretrained(stage.folder / "model")
    torch.testing.assert_close(plain_log_probs(network, start, reply), at_end[0], atol=1e-5, rtol=0)


def test_a_state_whose_samples_all_failed_is_a_failed_state(tiny_model):
    @component
    class TooLong(EvenTokens):
        async def experience(self, state, sampler, step):
            raise Failure("the prompt does not fit")

    counted = figures(trained(stage_of("grpo", local(tiny_model()), TooLong(), steps=1, states_per_step=2)))
    assert "RL left out 2 of 2 states, which could not be scored." in counted["notes"]


def test_failures_are_counted_and_equal_rewards_change_nothing(tiny_model):
    counted = figures(trained(stage_of("grpo", local(tiny_model()), steps=1, states_per_step=5)))
    assert (counted["failed_states"], counted["failed_samples"], counted["groups"]) == (1, 5, 4)
    assert "RL left out 5 of 16 samples, which could not be scored." in counted["notes"][1]

    idle = figures(trained(stage_of("grpo", local(tiny_model()), EvenTokens(samples=1), steps=2)))
    assert idle["updates"] == 0
    assert "RL changed nothing" in idle["notes"][0]


def test_a_loss_that_is_not_finite_stops_with_the_last_good_weights_kept(tiny_model):
    stage = stage_of("grpo", local(tiny_model()), NotANumber(), checkpoint_every=2)
    with pytest.raises(UserError, match="not finite in update 3"):
        trained(stage)
    (file,) = stage.folder.with_suffix(".partial").glob("checkpoints/step-00000002/*.safetensors")
    assert all(tensor.isfinite().all() for tensor in toys.load_file(file).values())
    assert not stage.done


def test_advantages_are_worked_by_hand():
    assert advantages([1.0, None, 3.0, 5.0]) == pytest.approx([-2 / 2.0001, None, 0, 2 / 2.0001])
    assert advantages([2.0, None, 2.0]) == [0, None, 0]
    with pytest.raises(UserError, match="A reward is not finite"):
        advantages([1.0, math.nan])


def test_a_target_that_is_not_finite_is_named(tiny_model):
    examples = [ScoredExample(prompt(0), "a deal", math.inf, "haggle")]
    with pytest.raises(UserError, match="'a deal' in haggle has the target inf"):
        trained(with_examples(stage_of("regression", local(tiny_model())), examples))
