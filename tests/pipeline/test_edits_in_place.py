"""Which stages an edit of one of socialexp's own files reaches."""

import pytest

from socialexp.pipeline import code
from socialexp.pipeline.stages import in_order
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
