"""The one list of settings that change no result, and the folders that it names."""

from dataclasses import replace

import pytest

from socialexp.models.api.model import ApiModel
from socialexp.models.local.model import LocalModel
from socialexp.pipeline.stages import describe
from socialexp.pipeline.usage import Price
from socialexp.report.neutral import OF_A_MODEL, is_neutral
from socialexp.tasks.names import folder_in, folder_name

CONFIG = {"method": {"data": {"judge": {"_target_": "socialexp.models.api.model.ApiModel"}, "source": {}}}}


@pytest.mark.parametrize(
    "key",
    [
        "budget",
        "trainer.nodes",
        "hydra/launcher",
        "judge.concurrency",
        "api.timeout",
        "train_judge.price.prompt",
        "model.device",
        "engine.url",
        "model.engine.gpus",
        "method.grpo.micro_batch_tokens",
        "method.reward_model.device",
        "method.data.judge.retries",
    ],
)
def test_keys_that_say_how_a_job_runs(key):
    assert is_neutral(key, CONFIG)


@pytest.mark.parametrize(
    "key",
    [
        "judge",
        "judge.name",
        "judge.base_url",
        "judge.explains",
        "model.revision",
        "model.thinking",
        "engine",
        "engine.args",
        "model.extra_body.timeout",
        "data.source.patience",
        "benchmark.source.price.low",
        "method.data.source.price",
        "method.rewards.mine.batch",
        "method.search.device",
        "data.path",
    ],
)
def test_keys_that_can_change_a_result(key):
    assert not is_neutral(key, CONFIG)


def test_no_neutral_field_of_a_model_reaches_its_key(job, tiny_model):
    others = {"price": Price(prompt=1, completion=2), "shutdown": "never", "device": "cpu"}
    for model in (ApiModel(name="any"), LocalModel(name=str(tiny_model()))):
        for name in OF_A_MODEL & vars(model).keys():
            value = getattr(model, name)
            other = others[name] if name in others else not value if isinstance(value, bool) else value * 2
            assert describe(replace(model, **{name: other})) == describe(model), name


def test_a_command_keeps_its_folder_whatever_its_concurrency(tmp_path):
    command = ["method=none", "total_budget=1"]
    folders = {
        folder_in(tmp_path, [*command, f"judge.{key}=2"]) for key in ("concurrency", "timeout", "retries")
    }
    assert folders == {tmp_path / folder_name(command)}


def test_a_folder_that_was_named_with_its_concurrency_is_found(tmp_path):
    (stored := tmp_path / "none-760e84").mkdir()
    assert folder_in(tmp_path, ["method=none", "judge.concurrency=2", "total_budget=5"]) == stored
