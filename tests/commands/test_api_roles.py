"""Which hosted model each role gets, and that one model's settings never reach another."""

import pytest

from socialexp.cli.command import read_command
from socialexp.cli.compose import search_path
from socialexp.io.files import load_json
from socialexp.tasks.execute import Exit, execute

TALK = ("method=none", "model=api", "benchmark=bargain", "benchmark.limit=2", "partner=api", "judge=api")
LUNA = ("gpt-6-luna", "max_completion_tokens", {"reasoning_effort": "none"})


def job_of(*overrides):
    """As a user types it. The other tests' helper would choose GPT-4o."""
    with search_path():
        (job,) = read_command(overrides).jobs
    return job


def plain(name):
    return name, "max_tokens", None


def sent(role):
    return role["name"], role["max_tokens_field"], role["extra_body"]


@pytest.mark.parametrize(
    ("overrides", "changed"),
    [
        ("", {}),
        ("api=gpt_6_luna model.name=gpt-6-luna", {}),
        ("model.name=gpt-4o judge.name=Qwen/Qwen3-8B", {"model": "gpt-4o", "judge": "Qwen/Qwen3-8B"}),
        ("api.name=x", {"model": "x", "partner": "x", "judge": "x"}),
        ("api=custom api.name=x judge.name=gpt-6-luna", {"model": "x", "partner": "x"}),
        ("api=gpt_4o", {"model": "gpt-4o", "partner": "gpt-4o", "judge": "gpt-4o-2024-08-06"}),
    ],
)
def test_the_successors_settings_go_with_its_name_alone(overrides, changed):
    config = job_of(*TALK, *overrides.split()).config
    for role in ("model", "partner", "judge", "teacher", "train_judge"):
        name = changed.get(role if role in ("model", "judge") else "partner")
        assert sent(config[role]) == (plain(name) if name else LUNA)


def test_a_roles_keys_win_over_the_apis_and_those_over_what_the_model_needs():
    own = (
        "api.extra_body={store:true}",
        "judge.extra_body={reasoning_effort:low}",
        "partner.extra_body=null",
    )
    config = job_of(*TALK, *own, "api.max_tokens_field=max_tokens").config
    assert {role: sent(config[role])[1:] for role in ("model", "judge", "partner")} == {
        "model": ("max_tokens", {"reasoning_effort": "none", "store": True}),
        "judge": ("max_tokens", {"reasoning_effort": "low", "store": True}),
        "partner": ("max_tokens", None),
    }


@pytest.mark.parametrize("api", ["api=gpt_6_luna", "api=gpt_4o"])
def test_each_member_of_a_panel_gets_its_own_models_settings(api, tmp_path):
    panel = "rejudge.panel=[other,gpt-6-luna]"
    task = job_of("task=rejudge", f"rejudge.path='{tmp_path}'", panel, api).task
    assert [sent(vars(judge)) for judge in task.judges] == [plain("other"), LUNA]


def test_a_run_with_the_default_is_sent_what_it_accepts_and_names_its_judge(server, tmp_path, calendar):
    calendar("2027-01-14")
    server.models, server.rejected = ["gpt-6-luna"], ["max_tokens"]
    place = (f"run_dir='{tmp_path / 'run'}'", f"cache_dir='{tmp_path / 'cache'}'", "wandb.mode=disabled")
    assert execute(job_of(*TALK, *place)) == Exit.DONE
    results = load_json(tmp_path / "run/results.json")
    assert (results["counts"]["scored"], results["judges"]) == (2, {"judge": "gpt-6-luna"})
    assert {body["reasoning_effort"] for body in server.requests} == {"none"}
