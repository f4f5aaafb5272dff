"""DPO's loss and gradients, beside TRL's on pairs of one turn, and beside the formula on longer segments."""

import asyncio
import math
from dataclasses import replace

import datasets
import pytest
import torch
import transformers
import trl

from socialexp.models.local.tokens import prompt_ids, prompt_text, reply_ids
from socialexp.models.messages import assistant, user
from socialexp.pipeline import store
from socialexp.training.engine import weights
from socialexp.training.examples import Example, SegmentPreference
from tests.training import toys

BETA = 0.3


def moved(network):
    """The network after some training, so that it differs from the reference."""
    noise = torch.Generator().manual_seed(0)
    for _, parameter in sorted(network.named_parameters()):
        parameter.data += 0.02 * torch.randn(parameter.shape, generator=noise)
    return network


def with_gradients(loss, network):
    names, parameters = zip(*network.named_parameters(), strict=True)
    return loss.detach(), dict(zip(names, torch.autograd.grad(loss, parameters), strict=True))


def ours(folder, preferences, micro_batch_tokens):
    stage = toys.stage_of("dpo", toys.local(folder, lora=False), beta=BETA)
    stage = replace(stage, settings=replace(stage.settings, micro_batch_tokens=micro_batch_tokens))
    with weights.trainable(stage.model, stage.settings, 0) as optimizer:
        step = asyncio.run(stage.step(optimizer, stage.encoded(preferences)[0]))
        with optimizer.passes() as network:
            moved(network)
            return with_gradients(sum(one(network) for one in step.passes(step.items, step.items)), network)


def loaded(folder):
    reference, policy = (transformers.AutoModelForCausalLM.from_pretrained(folder) for _ in range(2))
    return transformers.AutoTokenizer.from_pretrained(folder), reference, moved(policy)


def assert_same(found, expected):
    assert abs(expected[0] - math.log(2)) > 0.005
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=1e-3)


def test_pairs_of_one_turn_have_trls_loss_and_gradients(tiny_model, tmp_path):
    tokenizer, reference, policy = loaded(tiny_model())
    triples = [(toys.prompt(i), "a deal" + " for this" * i, "the answer was") for i in range(3)]
    rows = [{"prompt": prompt_text(tokenizer, p, False), "chosen": c, "rejected": r} for p, c, r in triples]
    config = trl.DPOConfig(str(tmp_path), beta=BETA, use_cpu=True, bf16=False, report_to="none")
    trainer = trl.DPOTrainer(
        policy, reference, config, train_dataset=datasets.Dataset.from_list(rows), processing_class=tokenizer
    )
    loss = trainer.compute_loss(policy, trainer.data_collator(list(trainer.train_dataset)))
    preferences = [SegmentPreference([Example(p, c)], [Example(p, r)]) for p, c, r in triples]
    assert_same(ours(tiny_model(), preferences, 4096), with_gradients(loss, policy))


def segment(*lines):
    """The examples of the speaker of every second line."""
    chat = [(assistant if index % 2 else user)(line) for index, line in enumerate(lines)]
    return [Example(chat[:index], lines[index]) for index in range(1, len(lines), 2)]


@pytest.mark.parametrize(("architecture", "micro_batch_tokens"), [("qwen2", 4096), ("qwen3", 1)])
def test_a_segment_sums_over_the_agents_tokens_alone(tiny_model, architecture, micro_batch_tokens):
    tokenizer, reference, policy = loaded(tiny_model(architecture))
    preferences = [
        SegmentPreference(
            segment("the price", "a question", "where", "she will know", "the goal", "a deal"),
            segment("the price", "the story", "think", "a deal"),
        ),
        SegmentPreference(
            segment("the goal", "know", "seller", "a deal")[1:],
            segment("the goal", "know", "seller", "think", "buyer", "think")[1:],
            cut_off=[1],
        ),
    ]

    def gain(turns, cut_off=()):
        ids = [(prompt_ids(tokenizer, t.messages, False), reply_ids(tokenizer, t.reply)) for t in turns]
        for place in cut_off:
            ids[place] = ids[place][0], tokenizer.encode(turns[place].reply, add_special_tokens=False)
        return sum(
            (toys.plain_log_probs(policy, *one) - toys.plain_log_probs(reference, *one)).sum() for one in ids
        )

    gains = [gain(one.chosen) - gain(one.rejected, one.cut_off) for one in preferences]
    losses = [-(BETA * one).sigmoid().log() for one in gains]
    found = ours(tiny_model(architecture), preferences, micro_batch_tokens)
    assert_same(found, with_gradients(sum(losses) / 2, policy))


def test_the_reference_is_the_adapter_that_training_starts_from(tiny_model):
    model = toys.local(tiny_model())
    clone = model.with_weights(toys.stage_of("cloning", model, steps=2, learning_rate=0.03))
    curves = store.curves(toys.trained(toys.stage_of("dpo", clone)))
    assert curves[1]["loss"] == pytest.approx(math.log(2), abs=1e-5)
    assert curves[4]["loss"] < curves[1]["loss"] - 1e-3


def test_no_pairs_leave_the_model_as_it_is(tiny_model):
    stage = toys.stage_of("dpo", toys.local(tiny_model(), lora=False))
    stage = toys.trained(replace(stage, examples=toys.Listed(items=())))
    given = transformers.AutoModelForCausalLM.from_pretrained(tiny_model()).state_dict()
    assert all(torch.equal(weight, given[name]) for name, weight in toys.saved_weights(stage.folder).items())
    assert "changed nothing" in store.record(stage)["figures"]["notes"][0]
