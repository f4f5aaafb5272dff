"""Scoring the policy while RL runs: the best checkpoint, and the warning of reward hacking."""

import dataclasses
from collections.abc import Callable

import pytest
import torch

from socialexp.errors import Failure, Stopped, UserError
from socialexp.methods.reinforcement import Shuffled
from socialexp.models.messages import Request
from socialexp.pipeline import store
from socialexp.pipeline.component import component, unkeyed
from socialexp.training.rl.validation import Scoring, Validation, ValidationSettings, hacking_warning
from tests.training.toys import EvenTokens, local, prompt, saved_weights, stage_of, stop_after, trained


@component
class Scripted(Validation):
    """Asks the live policy, and then gives each scoring the next of `scores`."""

    headline = "goal"

    scores: Callable = unkeyed(None)

    def items(self):
        return [0]

    async def metrics(self, item, model):
        await model.complete(Request(prompt(item), max_tokens=2))
        if (score := self.scores()) is None:
            raise Failure("the judge failed")
        return {"goal": score}


def rl(folder, steps, scores=None, **settings):
    stage = stage_of("grpo", local(folder), EvenTokens(), steps=steps, schedule="constant")
    if scores is None:
        return stage
    validation = Scripted(settings=ValidationSettings(every=2, **settings), scores=iter(scores).__next__)
    return dataclasses.replace(stage, validation=validation)


def same_weights(one, other):
    torch.testing.assert_close(saved_weights(one.folder), saved_weights(other.folder), atol=0, rtol=0)


def test_the_result_is_the_best_checkpoint(tiny_model):
    stage = trained(rl(tiny_model(), 5, [1.0, 7.0, 3.0, 2.0]))
    same_weights(stage, trained(rl(tiny_model(), 2)))
    curve = {step: m["validation/goal"] for step, m in store.curves(stage).items() if "validation/goal" in m}
    assert curve == {0: 1.0, 2: 7.0, 4: 3.0, 5: 2.0}
    assert store.record(stage)["figures"]["kept_step"] == 2


def test_scoring_alone_changes_no_weight(tiny_model):
    same_weights(trained(rl(tiny_model(), 3, [9.0, 1.0, 1.0], keep_best=False)), trained(rl(tiny_model(), 3)))


def test_a_resumed_run_remembers_its_best(tiny_model, job):
    stage = rl(tiny_model(), 5, [1.0, 7.0, 3.0, 2.0])
    stop_after(3)
    with pytest.raises(Stopped):
        trained(stage)
    job.stop_reason = None
    job.sinks.clear()
    same_weights(trained(stage), trained(rl(tiny_model(), 2)))


def test_a_run_that_never_beat_its_start_says_so(tiny_model):
    figures = store.record(trained(rl(tiny_model(), 2, [5.0, 4.0])))["figures"]
    assert figures["kept_step"] == 0
    assert any("the start was kept" in note for note in figures["notes"])


def test_a_control_keeps_its_best_trained_checkpoint_and_never_its_start(tiny_model):
    def control(stage):
        return trained(dataclasses.replace(stage, objective=Shuffled(objective=stage.objective)))

    stage = control(rl(tiny_model(), 4, [9.0, 5.0, 3.0]))
    assert store.record(stage)["figures"]["kept_step"] == 2
    same_weights(stage, control(rl(tiny_model(), 2)))


def test_a_scoring_in_which_everything_failed_is_an_error(tiny_model):
    with pytest.raises(UserError, match="All 1 validation items failed"):
        trained(rl(tiny_model(), 2, [None]))


@pytest.mark.parametrize(
    ("score", "reward", "warned"),
    [(3.0, 6.0, True), (3.0, 4.0, False), (4.8, 6.0, False), (6.0, 6.0, False), (3.0, None, False)],
)
def test_the_warning_needs_a_risen_reward_and_a_clear_fall(score, reward, warned):
    warning = hacking_warning([Scoring(0, 5.0, 0.1, 5.0), Scoring(10, score, 0.1, reward)], "goal")
    assert bool(warning) == warned
    assert not warned or "rose from 5 to 6 while the validation goal fell from 5 to 3" in warning


def test_entropy_is_that_of_the_policy(tiny_model):
    """With one token a reply, the mean surprise estimates the entropy of the first token's distribution."""
    from transformers import AutoModelForCausalLM, AutoTokenizer

    from socialexp.models.local.tokens import prompt_ids
    from socialexp.training.rl.objective import Experience, Group

    class OneToken(EvenTokens):
        async def experience(self, state, sampler, step):
            replies = await sampler.sample(Request(prompt(0), max_tokens=1, temperature=0.3), 400)
            return Experience([Group(replies, [1.0] * 400, 0.3)])

    stage = trained(stage_of("grpo", local(tiny_model()), OneToken(), steps=1, states_per_step=1))
    ids = prompt_ids(AutoTokenizer.from_pretrained(tiny_model()), prompt(0), False)
    logits = AutoModelForCausalLM.from_pretrained(tiny_model())(torch.tensor([ids])).logits[0, -1]
    exact = torch.distributions.Categorical(logits=logits / 0.3).entropy().item()
    assert store.curves(stage)[1]["entropy"] == pytest.approx(exact, abs=0.25)
