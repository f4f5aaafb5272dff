"""Each row of an ablation changes exactly what it names."""

import functools

import pytest

from socialexp.cli.compose import compose, search_path
from socialexp.errors import UserError
from tests.compose import build

GOAL_ALONE = {"weights.relationship": 0, "weights.knowledge": 0}
OTHERS = ("believability", "secret", "social_rules", "financial_and_material_benefits")


def flat(node, prefix=""):
    if not isinstance(node, dict):
        return {prefix[:-1]: node}
    return {
        key: value for name, part in node.items() for key, value in flat(part, f"{prefix}{name}.").items()
    }


@functools.cache
def settings(*overrides):
    from omegaconf import OmegaConf

    with search_path():
        composed = compose(overrides)
    config = OmegaConf.to_container(composed)
    if "credit" in config["method"]:
        config["method"]["credit"] = OmegaConf.to_container(composed.method.credit, resolve=True)
    return flat({key: value for key, value in config.items() if key != "hydra"})


def changes(before, after):
    keys = [key for key in before | after if before.get(key) != after.get(key)]
    return {key.removeprefix("method.credit."): after.get(key) for key in keys}


@pytest.mark.parametrize(
    ("variant", "expected"),
    [
        ("savoir/full", {}),
        ("savoir/shapley_only", {"rollouts": 0}),
        ("savoir/seven_dimensions", {f"weights.{name}": 1 for name in OTHERS}),
        (
            "savoir/utility_only",
            {
                "estimator._target_": "socialexp.methods.savoir.estimators.InOrder",
                "estimator.per_player": None,
                "estimator.max_coalitions": None,
            },
        ),
        ("sotopia_rl/full", {}),
        ("sotopia_rl/direct", GOAL_ALONE),
        *(
            (f"sotopia_rl/{row}", GOAL_ALONE | {"attribution": row})
            for row in ("scaled", "singular", "uniform")
        ),
    ],
)
def test_a_variant_changes_only_what_it_names(variant, expected):
    assert (
        changes(settings(f"method={variant.partition('/')[0]}"), settings(f"variant={variant}")) == expected
    )


@pytest.mark.parametrize("scale", ["paper", "laptop"])
def test_the_baselines_differ_from_savoir_only_in_credit(scale):
    savoir, baseline, cloning = (
        settings(f"variant={row}", f"scale={scale}")
        for row in ("savoir/full", "savoir/sotopia_rl", "sotopia_rl/cloning")
    )
    outside = {key for key in savoir | baseline if savoir.get(key) != baseline.get(key)}
    assert {key for key in outside if not key.startswith("method.credit.")} == {"method.name"}
    assert {key for key in cloning if cloning[key] != savoir[key]} == {"method.name", "method._target_"}


def test_rollouts_are_scripted_only_on_a_laptops_bargain():
    key = "method.credit.rollout_agent"
    assert settings("scale=laptop")[key] == "teacher"
    assert settings("scale=laptop", "data=sotopia_pi")[key] == settings("data=bargain")[key] == "model"


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("method.credit.weights.knowledge=1", "rules scores only goal and relationship"),
        ("method.rewards.reward_model.weight=0", "RL could learn nothing"),
        ("data=false_belief", "holds questions"),
        ("model=api", "trains weights"),
    ],
)
def test_what_cannot_train_is_refused(override, message):
    with pytest.raises(UserError, match=message):
        build("scale=laptop", "model.name=/nowhere", override).training  # noqa: B018
