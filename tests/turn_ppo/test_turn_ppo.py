"""Turn-level PPO: advantages and values worked out by hand, resuming, and whole commands."""

import asyncio
import statistics
from dataclasses import replace

import pytest
import torch

from socialexp.dialogue.state import Dialogue
from socialexp.errors import Stopped
from socialexp.io.files import load_json, load_jsonl
from socialexp.methods.reinforcement import Shuffled
from socialexp.methods.turn_ppo.objective import ValuedTurns, critic_messages
from socialexp.models.messages import user
from socialexp.pipeline import store
from socialexp.pipeline.runtime import Runtime
from socialexp.training.reward_model.stage import score
from socialexp.training.rl.advantages import generalised_advantages
from socialexp.training.rl.micro_batches import GroupPass
from socialexp.training.rl.objective import Step
from socialexp.training.rl.settings import CRITIC, CriticSettings
from tests.compose import build, run
from tests.episode_grpo.test_objective import OBJECTIVE, Scripts
from tests.savoir.games import TASK
from tests.training.toys import WORDS, TwoTurns, local, saved_weights, stage_of, stop_after, trained


@pytest.mark.parametrize(
    ("gamma", "gae_lambda", "expected"),
    [
        (0.9, 0.5, [0.25 + 0.45 * -0.14 + 0.45**2 * 0.6, -0.14 + 0.45 * 0.6, 0.6]),
        (0.9, 0.0, [0.25, -0.14, 0.6]),  # The one-step errors.
        (1.0, 1.0, [0.8, 0.5, 0.6]),  # The reward minus each value.
    ],
)
def test_gae_is_that_worked_out_by_hand(gamma, gae_lambda, expected):
    assert generalised_advantages([0.2, 0.5, 0.4], 1.0, gamma, gae_lambda) == pytest.approx(expected)


def test_each_episode_is_a_trajectory_unless_its_judge_failed():
    objective = ValuedTurns(**vars(replace(OBJECTIVE, group_size=3)))
    scripts = Scripts(("a", "8"), ("b", "endless"), ("c", "unratable"))
    found = asyncio.run(objective.experience((TASK, 0), scripts, Step(0, 1, 0)))
    said = [([reply.text for reply in one.replies], one.reward) for one in found.trajectories]
    assert said == [(["a", "8"], 0.8), (["b", "endless"], -0.1)]
    assert [len(state) for state in found.trajectories[0].states] == [2, 4]  # Each ends before its reply.
    assert [group.advantages for group in found.groups[4:]] == [[None], [None]]


def test_only_the_critic_reads_the_partners_goal():
    dialogue = Dialogue(replace(TASK, goals=("Sell high.", "Buy low.")))
    assert "Buy low." in critic_messages(dialogue)[0]["content"]
    assert "Buy low." not in str(OBJECTIVE.policy.request(dialogue, 0).messages)


def test_the_policy_learns_from_each_turns_advantage_and_a_control_from_anothers(tiny_model, monkeypatch):
    loss, learned = GroupPass.loss, {}

    def recording(self, *arguments, **options):
        learned.update((group.replies[0].prompt_ids, *group.advantages) for group in self.groups)
        return loss(self, *arguments, **options)

    monkeypatch.setattr(GroupPass, "loss", recording)
    stage = stage_of("ppo", local(tiny_model()), TwoTurns(count=3), steps=1, states_per_step=3)
    stage = trained(replace(stage, critic=CriticSettings(gamma=0.8, gae_lambda=0.5)))
    # A new critic values every state at 0, so the two turns have 0.4 and 1 times the reward.
    raw = [0.2, 0.4, 0.5, 1.0]
    expected = [(one - statistics.fmean(raw)) / (statistics.stdev(raw) + 1e-4) for one in raw]
    ranked = sorted(learned, key=learned.get)
    assert [learned[prompt] for prompt in ranked] == pytest.approx(expected)
    assert max(map(len, ranked[:2])) < min(map(len, ranked[2:]))  # The closing prompts are longer.
    assert store.curves(stage)[1]["critic/loss"] == pytest.approx(statistics.fmean(one**2 for one in raw))

    trained(replace(stage, objective=Shuffled(objective=stage.objective)))
    assert sorted(learned.values()) == pytest.approx(expected) and sorted(learned, key=learned.get) != ranked


def test_the_critic_learns_the_discounted_return(tiny_model):
    stage = stage_of("ppo", local(tiny_model(), lora=False), TwoTurns(count=3), steps=40, states_per_step=3)
    stage = trained(replace(stage, critic=CriticSettings(gamma=0.5, rate=3.0)))
    states = [[user(f"{word} {turn}")] for word in WORDS[:2] for turn in ("opens", "and then closes")]
    values = [asyncio.run(score(stage.folder / CRITIC, state, [""]))[0] for state in states]
    assert values == pytest.approx([0.5, 1.0, 0.25, 0.5], abs=0.05)


@pytest.mark.parametrize(("lora", "staleness"), [(True, 1), (False, 0)])
def test_a_stopped_run_ends_with_the_same_policy_and_critic(tiny_model, tmp_path, job, lora, staleness):
    stage = stage_of("ppo", local(tiny_model(), lora), staleness=staleness)
    with Runtime(tmp_path / "other cache").active():
        weights, curves = saved_weights(trained(stage).folder), store.curves(stage)
    stop_after(2)
    with pytest.raises(Stopped):
        trained(stage)
    job.stop_reason = None
    job.sinks.clear()
    torch.testing.assert_close(saved_weights(trained(stage).folder), weights, atol=0, rtol=0)
    assert store.curves(stage) == curves
    assert any(weight.any() for name, weight in weights.items() if CRITIC in name and "score" in name)


def test_it_trains_on_scenarios_against_a_pool_within_the_planned_calls(tmp_path, server, terse_model):
    command = f"""method=turn_ppo scale=laptop model.name='{terse_model}' benchmark.limit=1
        data=scenarios data.path=examples/scenarios.yaml train_judge=api train_partner=pool
        method.cloning=null method.both_seats=true policy.dialogue.max_tokens=12 data.max_turns=4
        benchmark.max_turns=2 method.grpo.steps=2 method.grpo.states_per_step=4 teacher=api""".split()
    planned = sum(calls.count for calls in build(*command).training.trained.trained.calls())
    folder = run(tmp_path, *command)
    (rl,) = (stage for stage in load_json(folder / "results.json")["stages"] if stage["name"] == "rl")
    assert (rl["figures"]["episodes_played"], rl["figures"]["updates"]) == (8, 2)
    assert 0 < rl["usage"]["train_judge"]["calls"] <= planned
    logged = {name for point in load_jsonl(folder / "curves.jsonl") for name in point["metrics"]}
    assert {"critic/loss", "critic/value", "critic/explained"} <= logged
