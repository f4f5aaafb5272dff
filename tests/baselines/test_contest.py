"""The contest is fair, as far as its plan can show."""

import pytest

from socialexp.dialogue.casting import player_for
from socialexp.tasks.plan import steps
from tests.compose import command
from tests.games.made import write_corpora

ROWS = (
    *("clone", "paper", "savoir", "uniform", "lhrl_vgr"),
    *("episode_grpo", "turn_ppo", "filtered_cloning", "sdpo"),
)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SOCIALEXP_DATA", str(write_corpora(tmp_path_factory.mktemp("data"))))
        yield


@pytest.fixture(scope="module")
def rows(data):
    """A plan counts only a model's calls, so one takes the place of the rules."""
    return dict(zip(ROWS, command("experiment=contest", "seed=21", "train_judge=api").tasks, strict=True))


def planned_episodes(stage):
    if stage.name == "episodes":
        return stage.count
    if stage.name == "judging" or (stage.name == "credit" and not stage.cast.players):
        return 0  # It judges the episodes that are counted already.
    calls = stage.calls()
    if validation := getattr(stage, "validation", None):
        calls = calls[: -len(validation.calls(1))]
    # The goal scores come first, and any ratings of turns or strategies after them.
    return next((one.count for one in calls if one.role == "train_judge"), 0)


def test_every_row_plans_the_same_number_of_judged_episodes(rows):
    planned = {row: sum(planned_episodes(step.stage) for step in steps([task])) for row, task in rows.items()}
    assert planned == dict.fromkeys(ROWS, 6144) | {"clone": 0}


def test_every_row_has_the_same_clone_and_the_same_partners(rows, data):
    (negotiation,) = command("experiment=negotiation", "variant=negotiation/clone", "seed=21").tasks
    clone = negotiation.training.start.trained.key
    held_out = player_for(negotiation.seated_benchmark.partner.present["held_out"], None)
    for row, task in rows.items():
        assert clone in {step.stage.key for step in steps([task])}, row
        assert task.method.data.partner == rows["clone"].method.data.partner, row
        panel = task.seated_benchmark.partner.present
        met = player_for(panel["held_out"], None)
        assert list(panel) == ["held_out", "self"] and met.policy == held_out.policy, row
        assert met.model.trained.key == held_out.model.trained.key, row


def test_no_row_is_named_for_a_version_of_its_own(rows):
    """A report adds "code=..." to the name of every row, if one has a raised version that another lacks."""
    for row, task in rows.items():
        parts = (part for step in steps([task]) for part in (step.stage, *step.stage.components()))
        raised = {type(part).__name__ for part in parts if getattr(part, "results_version", 1) != 1}
        assert raised == {"DealOrNoDeal"}, row
