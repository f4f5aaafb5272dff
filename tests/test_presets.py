"""A run's numbers come from at most three places, and a user's method gets its preset as ours do."""

import functools
from pathlib import Path

import pytest
from omegaconf import OmegaConf

from socialexp.cli.command import read_command
from socialexp.cli.compose import compose, leaves, search_path
from socialexp.cli.sources import files_of
from socialexp.errors import UserError
from tests.compose import build, command

CONF = Path(__file__).parents[1] / "conf"
TRAINING = [file.stem for file in sorted(CONF.glob("method/[!_]*.yaml")) if file.stem != "none"]
EXPERIMENTS = [f"experiment={file.stem}" for file in sorted(CONF.glob("experiment/*.yaml"))]
SMALL = [f"method={method} {small}" for method in TRAINING for small in ("scale=laptop", "model=nano")]


@functools.cache
def keys_in(path, package):
    """The keys that a file sets. One in the `credit` section stands for the key of the rule that reads it."""
    given = OmegaConf.to_container(OmegaConf.load(path))
    keys = [f"{package}.{key}".lstrip(".") for key, _ in leaves(given) if key != "defaults"]
    keys = [f"method.{key}" if key.startswith("credit.") else key for key in keys]
    return {key.replace("credit.estimator.", "credit.") for key in keys if not key.endswith("_target_")}


@pytest.mark.parametrize("line", [*EXPERIMENTS, *SMALL])
def test_every_row_builds_and_takes_each_number_from_at_most_three_places(line):
    with search_path():
        jobs = read_command([*line.split(), "seed=0"]).composed.jobs
        for config in jobs:
            files, places = [file for file in files_of(config.hydra) if file.path.is_relative_to(CONF)], {}
            for file in files:
                for key in keys_in(file.path, file.package):
                    places.setdefault(key, []).append(file.name)
            assert {key: names for key, names in places.items() if len(names) > 3} == {}
            assert sum(file.name.startswith("preset/") for file in files) <= 1
            assert sum(file.name.startswith("variant/") for file in files) <= 1


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    """A user's methods and model, which build on ours or copy them."""
    folder = tmp_path_factory.mktemp("own")
    files = {
        "method/built": "# @package _global_\ndefaults: [episode_grpo, _self_]\nmethod: {grpo: {kl: 0.11}}",
        "method/copied": (CONF / "method/episode_grpo.yaml").read_text("utf-8"),
        "method/tuned": "# @package _global_\ndefaults: [cloning]",
        "preset/nano/tuned": "# @package _global_\nmethod: {cloning: {steps: 7}}",
        "data/negotiation": "# @package _global_\ndefaults: [dealornodeal]",
        "data/mine": "# @package _global_\ndefaults: [chats]",
        "model/wider": "defaults: [nano, _self_]\narchitecture: {width: 256}",
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / f"{name}.yaml").write_text(text, encoding="utf-8")
    return str(folder)


def method_of(line, config_dir=None):
    with search_path(config_dir):
        return dict(leaves(OmegaConf.to_container(compose(line.split()).method)))


@pytest.mark.parametrize("small", ["model=nano", "scale=laptop", "experiment=negotiation"])
def test_a_method_of_your_own_takes_the_preset_of_the_one_that_it_builds_on(small, own):
    ours = method_of(f"method=episode_grpo {small}")
    assert ours["cloning.learning_rate"] > method_of("method=episode_grpo")["cloning.learning_rate"]
    assert method_of(f"method=copied {small}", own) == ours
    assert method_of(f"method=built {small}", own) == ours | {"grpo.kl": 0.11}


def test_a_model_of_your_own_does_too_and_a_preset_of_your_own_comes_first(own):
    assert method_of("method=built model=wider", own)["cloning.steps"] == 1300
    assert method_of("method=tuned model=nano", own)["cloning.steps"] == 7
    assert method_of(f"method=tuned model=nano hydra.searchpath=[file://{own}]")["cloning.steps"] == 7
    assert method_of("method=cloning model=nano preset=none")["cloning.steps"] == 500
    with pytest.raises(UserError, match=r"no preset=nano/clone\. Choose from: .*nano/cloning"):
        command("preset=nano/clone")


def test_data_of_your_own_takes_a_preset_by_what_it_builds_on_and_not_by_its_name(own):
    assert method_of("method=cloning data=negotiation", own)["cloning.steps"] == 500
    assert method_of("method=cloning data=mine", own)["cloning.epochs"] == 3


def test_the_quickstart_is_a_row_of_haggling():
    quickstart, row = build("experiment=quickstart"), ("experiment=haggling", "variant=haggling/savoir")
    assert quickstart == build(*row, "seed=0")


def test_another_credit_rule_keeps_what_defines_it_under_a_preset():
    (job,) = command("experiment=negotiation", "variant=negotiation/shapley_only", "seed=0").jobs
    assert [job.config["method"]["credit"][key] for key in ("rollouts", "alternatives")] == [0, 5]


@pytest.mark.parametrize("game", ["bargain_prices", "casino", "dealornodeal"])
def test_a_chat_model_has_room_for_its_move_beside_a_small_agent(game):
    task = build("method=episode_grpo", "model=nano", f"data={game}", f"benchmark={game}", "partner=api")
    assert (task.benchmark.max_tokens, task.method.data.max_tokens) == (512, 512)
