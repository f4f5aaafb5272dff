"""`cost=thrifty`: what it changes, what it leaves alone, and what the plan then comes to."""

from collections import Counter
from pathlib import Path

import pytest

from socialexp.io.files import load_json
from socialexp.methods.savoir.budgeted import BudgetedSurrogate
from socialexp.methods.savoir.estimators import InOrder, KernelShap
from socialexp.methods.savoir.surrogate import Surrogate
from socialexp.pipeline.stages import in_order
from socialexp.tasks.plan import costs, steps
from tests.compose import build, command, run

SCENARIOS = ("data=scenarios", f"data.path='{Path(__file__).parents[2] / 'examples/scenarios.yaml'}'")


def keys(task):
    return {stage.name: stage.key for stage in in_order(task.stages)}


def judge_cost(*tasks):
    (cost,) = (cost for (role, _), cost in costs(steps(tasks)).items() if role == "train_judge")
    return cost


def test_the_ablation_costs_a_fifth_with_the_same_episodes_rows_and_evaluation(real_data):
    ablation = ("experiment=savoir_ablation", "data=scenarios", f"data.path='{real_data}/sotopia_pi_draft'")
    paper, thrifty = command(*ablation).tasks, command(*ablation, "cost=thrifty").tasks
    assert judge_cost(*thrifty).dollars <= 400
    assert judge_cost(*paper).dollars > 1700

    distinct = Counter(name for name, _ in {entry for task in thrifty for entry in keys(task).items()})
    assert distinct["credit"] == distinct["reward_model"] == distinct["rl"] == 4
    for theirs, ours in zip(paper, thrifty, strict=True):
        shared = {name for name, key in keys(ours).items() if keys(theirs)[name] == key}
        assert shared == {"demonstrations", "cloning", "episodes"}
        assert ours.benchmark == theirs.benchmark


@pytest.mark.parametrize(
    ("overrides", "estimator", "rollouts"),
    [
        ("credit=shapley", BudgetedSurrogate(), 2),
        ("variant=savoir/shapley_only", BudgetedSurrogate(), 0),
        ("variant=savoir/utility_only", InOrder(), 2),
        ("credit=surrogate", Surrogate(), 1),
        ("experiment=quickstart", BudgetedSurrogate(per_player=12), 2),
        ("experiment=negotiation variant=negotiation/savoir seed=4", BudgetedSurrogate(per_player=4), 1),
        (
            "method.credit.rollouts=3 method.credit.estimator.per_player=20",
            BudgetedSurrogate(per_player=20),
            3,
        ),
    ],
)
def test_it_replaces_only_kernel_shap_and_never_judges_more(overrides, estimator, rollouts):
    paper, thrifty = (build(*overrides.split(), f"cost={c}").method.credit for c in ("paper", "thrifty"))
    assert (thrifty.estimator, thrifty.rollouts) == (estimator, rollouts)
    assert isinstance(paper.estimator, KernelShap) == isinstance(estimator, BudgetedSurrogate)
    for players in range(25):
        assert estimator.judged(players, rollouts) <= paper.estimator.judged(players, rollouts)


@pytest.mark.parametrize(
    "method", ["method=sotopia_rl", "method=lhrl_vgr", "method=episode_grpo", "method=social_r1"]
)
def test_every_method_with_a_paid_judge_pays_less(method, terse_model):
    given = (method, "scale=laptop", f"model.name='{terse_model}'", "train_judge=api")
    paper, thrifty = build(*given), build(*given, "cost=thrifty")
    assert judge_cost(thrifty).calls == judge_cost(paper).calls
    assert judge_cost(thrifty).completion_tokens < judge_cost(paper).completion_tokens / 5
    assert keys(thrifty)["rl"] != keys(paper)["rl"]
    assert thrifty.cost_notes == ["With cost=thrifty, the training judge gives scores without reasons."]
    assert paper.cost_notes == []


@pytest.mark.parametrize(
    ("judge", "changes"),
    [
        ("train_judge=rules", False),
        ("train_judge=local", False),  # It is scored by its token probabilities, and writes nothing.
        ("train_judge=local train_judge.scoring=json", True),
        ("train_judge=api train_judge.explains=true", False),
    ],
)
def test_it_says_so_where_it_changes_no_result(judge, changes, terse_model):
    given = ("method=sotopia_rl", "scale=laptop", f"model.name='{terse_model}'", *judge.split())
    paper, thrifty = build(*given), build(*given, "cost=thrifty")
    assert (keys(thrifty) != keys(paper)) == changes
    assert ("changes no result" in thrifty.cost_notes[0]) != changes


def test_a_run_asks_its_training_judge_for_scores_alone_in_batches_and_says_so(server, small, tmp_path):
    given = (*small("savoir"), *SCENARIOS, "model.attempts=10", "judge=api", "judge.name=evaluator")
    results = load_json(run(tmp_path, *given, "cost=thrifty") / "results.json")
    ratings = [entry for entry in server.billed if "agent_" in str(entry["body"].get("response_format"))]
    asked = {
        (e["body"]["model"], "reason" in str(e["body"]["response_format"]), bool(e.get("batched")))
        for e in ratings
        if "The conversation" in e["body"]["messages"][-1]["content"]  # Test calls have none.
    }
    assert asked == {("gpt-4o", False, True), ("evaluator", True, False)}
    assert results["cost"] == "thrifty"
    assert any("With cost=thrifty" in note and "surrogate" in note for note in results["notes"])
    assert results["protocol"] == load_json(run(tmp_path, *given) / "results.json")["protocol"]
