"""Any method with any model and any benchmark."""

import itertools

import pytest

from socialexp.io.files import load_json, load_jsonl
from socialexp.pipeline.component import parts
from socialexp.pipeline.stages import in_order
from tests.compose import build, run
from tests.pretrained import FIXTURES, REASONING

METHODS = ("savoir", "lhrl_vgr", "social_r1")
MODELS = {"qwen7b": "Qwen/Qwen2.5-7B-Instruct", "qwen4b": "Qwen/Qwen3-4B"}
BENCHMARKS = ("sotopia", "sotopia_hard", "tombench_hard")
PATIENT = ("benchmark.limit=2", "model.attempts=50")  # Off its training, a tiny model often says nothing.
REWARDS = {
    "savoir": "LearnedReward",
    "lhrl_vgr": "GoalProgress StrategyFollowing Freshness StrategyCompleteness",
    "social_r1": "FormatReward OutcomeReward StructureReward ContentReward LengthReward",
}


@pytest.mark.parametrize(
    ("method", "model", "benchmark"), list(itertools.product(METHODS, MODELS, BENCHMARKS))
)
def test_every_combination_builds_its_objects(method, model, benchmark):
    task = build(f"method={method}", f"model={model}", f"benchmark={benchmark}")
    assert (task.method.name, task.model.name, task.benchmark.name) == (method, MODELS[model], benchmark)
    assert (task.model.dtype, task.model.gradient_checkpointing, task.model.lora.rank) == (
        "bfloat16",
        True,
        8,
    )
    assert task.method.policy in (task.policy.dialogue, task.policy.questions)
    assert [type(reward).__name__ for reward in parts(task.method.rewards)] == REWARDS[method].split()


@pytest.mark.parametrize("method", METHODS)
def test_one_training_is_evaluated_on_all_three_benchmarks(
    method, small, server, real_data, tmp_path, capsys
):
    (tmp_path / "hard.csv").write_text(
        "story,question,A,B,answer\nAnn hid a key in a box.,Where is it?,box,bag,A\n"
        "Bo left before it rained.,Does Bo know?,yes,no,B\n"
    )
    reasoning = (*REASONING.split(), f"model.name='{FIXTURES / 'reasoning'}'")  # It knows the form already.
    training = reasoning if method == "social_r1" else small(method)
    folders = {}
    for benchmark in BENCHMARKS:
        own = f"benchmark.path='{tmp_path / 'hard.csv'}'" if "tom" in benchmark else "benchmark.max_turns=2"
        folders[benchmark] = run(tmp_path, *training, f"benchmark={benchmark}", own, *PATIENT)
        results = load_json(folders[benchmark] / "results.json")
        assert results["headline"] == ("accuracy" if "tom" in benchmark else "goal")
        assert results["counts"]["scored"] + results["counts"]["failed"] == 2
        assert results["counts"]["scored"] > 0
    assert capsys.readouterr().err.count("rl: running") == 1

    # The run's folder stands for the trained model, with the policy that it was trained with.
    trained = f"model.name='{folders['sotopia']}'"
    again = ("method=none", "scale=laptop", trained, "benchmark=sotopia_hard", "benchmark.max_turns=2")
    replayed = run(tmp_path, *again, *PATIENT)
    assert load_jsonl(replayed / "episodes.jsonl") == load_jsonl(folders["sotopia_hard"] / "episodes.jsonl")


@pytest.mark.parametrize(
    ("change", "redone"),
    [
        ("judge=api", ["evaluation"]),
        ("benchmark.limit=5", ["evaluation"]),
        ("method.grpo.kl=0.5", ["rl", "evaluation"]),
        ("method.reward_model.learning_rate=0.5", ["reward_model", "rl", "evaluation"]),
        ("method.credit.rollouts=5", ["credit", "rescale", "reward_model", "rl", "evaluation"]),
        ("method.grpo.checkpoint_every=3", []),
        ("trainer=zero3", []),
    ],
)
def test_a_setting_redoes_its_stage_and_what_follows(change, redone, small):
    before = {stage.key for stage in in_order(build(*small("savoir")).stages)}
    after = in_order(build(*small("savoir"), change).stages)
    assert [stage.name for stage in after if stage.key not in before] == redone


@pytest.mark.parametrize(
    "change", ["method=lhrl_vgr", "method=episode_grpo", "method=none", "credit=scaled", "benchmark=tombench"]
)
def test_the_quickstart_takes_any_other_choice(change):
    assert build("experiment=quickstart", change).evaluate_before
