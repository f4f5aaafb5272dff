"""Every stage from demonstrations to RL, on the tiny model."""

import itertools
from pathlib import Path

import pytest

from socialexp.io.files import load_json, load_jsonl
from socialexp.pipeline import store
from socialexp.pipeline.stages import in_order
from tests.compose import build, run
from tests.small import SAVOIR

SCENARIOS = Path(__file__).parents[2] / "examples" / "scenarios.yaml"
VARIANTS = [
    *(f"savoir/{row}" for row in ("full", "shapley_only", "utility_only", "seven_dimensions", "sotopia_rl")),
    *(f"sotopia_rl/{row}" for row in ("direct", "scaled", "singular", "uniform")),
]


def small(model):
    return [*SAVOIR, f"model.name='{model}'", "benchmark.max_turns=2"]


def stages_of(task):
    return {stage.name: stage for stage in in_order([task.training.trained.trained])}


def test_every_variant_updates_the_clone_by_rewards_of_its_own(terse_model, server):
    common = [
        *small(terse_model),
        "data=scenarios",
        f"data.path='{SCENARIOS}'",
        "method.reward_model.held_out=0",
    ]
    targets, adapters, clones = {}, {}, set()
    for variant in VARIANTS:
        stages = stages_of(build(*common, f"variant={variant}"))
        store.build([stages["rl"]])
        assert store.record(stages["rl"])["figures"]["updates"] == 1
        targets[variant] = [example.target for example in stages["reward_model"].examples.load()]
        adapters[variant] = stages["rl"].folder / "adapter"
        clones.add(stages["cloning"].folder / "adapter")
    (adapters["clone"],) = clones
    for one, other in itertools.combinations(VARIANTS, 2):
        assert targets[one] != pytest.approx(targets[other]), (one, other)
    assert len({(folder / "adapter_model.safetensors").read_bytes() for folder in adapters.values()}) == 10


def test_savoir_runs_and_its_reward_model_explains_a_transcript(terse_model, tmp_path, capsys):
    folder = run(tmp_path, "method=savoir", "scale=laptop", "evaluate_before=true", *small(terse_model))
    results = load_json(folder / "results.json")
    figures = {stage["name"]: stage["figures"] for stage in results["stages"]}
    assert results["before"]["counts"]["planned"] == results["counts"]["planned"] == 1
    assert figures["rl"]["updates"] == 1
    printed = capsys.readouterr().out
    assert "goal before RL" in printed
    assert "each utterance's credit" in printed

    asked = [f"explain.path='{folder / 'credit.jsonl'}'", f"explain.reward_model='{folder}'"]
    explained = run(tmp_path, "task=explain", *asked)
    (stderr,) = {entry["stderr"] for row in load_jsonl(explained / "credit.jsonl") for entry in row["credit"]}
    assert stderr**2 == pytest.approx(figures["reward_model"]["held_out_mse"])
    assert f"± {stderr:.3f}" in capsys.readouterr().out

    # One of the two episodes was held out, so explaining it must reproduce that error.
    errors = []
    for number, row in enumerate(load_jsonl(folder / "credit.jsonl"), 1):
        again = run(tmp_path, "task=explain", *asked, f"explain.episode={number}")
        (side,) = (side for side in load_jsonl(again / "credit.jsonl") if side["seat"] == row["seat"])
        pairs = list(zip(side["credit"], row["credit"], strict=True))
        errors.append(sum((got["value"] - taught["reward"]) ** 2 for got, taught in pairs) / len(pairs))
    assert pytest.approx(stderr**2, rel=1e-3) in errors


def test_it_trains_on_sotopia_with_a_tiny_teacher_partner_and_judge(terse_model, real_data):
    drafts = real_data / "sotopia_pi_draft"
    roles = [f"{role}=local" for role in ("teacher", "train_partner", "train_judge")]
    given = ["data=scenarios", f"data.path='{drafts}'", "data.max_tokens=8", "method.utterances=2", *roles]
    for method in ("savoir", "sotopia_rl"):  # They share the clone and its episodes.
        stages = stages_of(build(*small(terse_model), f"method={method}", *given))
        store.build([stages["rl"]])
        figures = {name: store.record(stage)["figures"] for name, stage in stages.items()}
        assert figures["demonstrations"]["episodes"] == figures["episodes"]["episodes"] == 2
        assert (figures["credit"]["utterances"], figures["credit"]["failed"]) == (2, 0)
        assert any("not reliable" in note for note in figures["credit"]["notes"])
        assert figures["rl"]["updates"] == 1
