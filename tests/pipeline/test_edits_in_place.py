"""Which stages an edit of one of socialexp's own files reaches."""

from collections import defaultdict

import pytest

from socialexp.pipeline import code, reads
from socialexp.pipeline.stages import in_order
from socialexp.training.rl import loss
from tests.compose import build

AFTER_CREDIT = ["rescale", "reward_model", "rl", "evaluation"]


@pytest.fixture
def reaching(monkeypatch):
    """`reaching(module)` names the stages of SAVOIR whose keys an edit of that module changes."""
    monkeypatch.setattr(code, "_touched", lambda: frozenset(code._keyed_modules()))
    stages = in_order(build("method=savoir", "scale=laptop", "model=nano", "train_judge=api").stages)
    return lambda module: [stage.name for stage in stages if f"socialexp.{module}" in stage.reach.ours]


def test_an_edit_reaches_the_stages_that_use_the_file_and_those_after_them(reaching):
    assert reaching("training.rl.loss") == reaching("training.rl.advantages") == ["rl", "evaluation"]
    assert reaching("methods.savoir.estimators") == ["credit", *AFTER_CREDIT]
    assert reaching("training.reward_model.trainer") == AFTER_CREDIT[1:]
    assert "cloning" in reaching("training.sft.trainer")
    for module in (
        "methods.lhrl_vgr.rewards",
        "dialogue.games.casino",
        "models.api.connection",
        "pipeline.work",
    ):
        assert reaching(module) == []


def test_what_an_edited_file_of_ours_reads_is_a_condition_too(monkeypatch, tmp_path):
    for name in ("_touched", "edited_modules"):
        monkeypatch.setattr(code, name, lambda: frozenset({loss.__name__}))
    stages = in_order(build("method=episode_grpo", "scale=laptop", "model=nano").stages)
    rl = next(stage for stage in stages if stage.name == "rl")
    monkeypatch.setattr(reads, "variables", defaultdict(dict))
    monkeypatch.setenv("FLOOR", "0")
    exec("import os\nos.environ['FLOOR']", {"__name__": loss.__name__})
    rl.write_conditions(tmp_path)
    assert rl.broken_condition(tmp_path) is None
    monkeypatch.setenv("FLOOR", "-9")
    assert rl.broken_condition(tmp_path) == "the variable FLOOR"
