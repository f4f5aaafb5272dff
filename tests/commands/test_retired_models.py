"""Models that their providers shut down: the remedy comes first, and one override replaces them all."""

import pytest

from socialexp.errors import UserError
from socialexp.io.files import load_json
from socialexp.models.api.model import ApiModel
from socialexp.pipeline.stages import RECORD
from socialexp.tasks.plan import needed_models, retirement_warnings
from tests.compose import build, command, run

AZURE = "https://mine.openai.azure.com/openai/v1"
TALK = ["method=none", "model=api", "benchmark=bargain", "benchmark.limit=2", "partner=api", "judge=api"]
LUNA = ("gpt-6-luna", "max_completion_tokens", {"reasoning_effort": "none"})


@pytest.fixture(autouse=True)
def key(monkeypatch):
    """A key for the checks, which send nothing."""
    monkeypatch.setenv("OPENAI_API_KEY", "unused")


@pytest.mark.parametrize(
    ("day", "settings", "told"),
    [
        ("2026-10-15", {}, None),
        ("2026-10-16", {}, "warning"),
        ("2027-01-13", {}, "warning"),
        ("2027-01-14", {}, "error"),
        ("2026-12-29", {"name": "o1"}, "error"),
        ("2026-12-29", {"name": "deepseek-reasoner", "base_url": "https://api.deepseek.com"}, "error"),
        (
            "2026-12-29",
            {"name": "claude-3-5-sonnet-20241022", "base_url": "https://api.anthropic.com/v1/"},
            "error",
        ),
        ("2026-12-29", {"name": "gpt-4.1-2025-04-14"}, "warning"),
        ("2026-12-29", {"name": "gpt-4o-2024-11-20"}, "warning"),
        ("2026-12-29", {"name": "gpt-4o-2024-05-13"}, "error"),
        ("2026-12-29", {"name": "gpt-3.5-turbo-0125"}, "error"),
        ("2030-01-01", {"name": "gpt-6-luna"}, None),
        ("2030-01-01", {"base_url": "http://localhost:8000/v1"}, None),
        ("2030-01-01", {"base_url": "https://api.openai.com.example.com/v1"}, None),
        ("2027-01-13", {"base_url": AZURE}, None),
        ("2027-04-14", {"base_url": AZURE}, "warning"),
        ("2030-01-01", {"shutdown": "never"}, None),
        ("2027-02-01", {"shutdown": "2027-03-01"}, "warning"),
        ("2027-03-01", {"shutdown": "2027-03-01", "name": "mine"}, "error"),
    ],
)
def test_what_a_role_is_told(calendar, day, settings, told):
    calendar(day)
    judge = ApiModel(**{"name": "gpt-4o", "role": "judge"} | settings)
    assert len(retirement_warnings([judge])) == bool(told)
    if told == "error":
        with pytest.raises(UserError, match=r"shut down.*api=gpt_6_luna.*judge\.shutdown=never"):
            judge.check()
    else:
        judge.check()


def said(capsys):
    return " ".join("".join(capsys.readouterr()).split())


def test_a_command_and_its_plan_warn_once_and_then_only_the_command_stops(calendar, capsys, tmp_path):
    line = [*TALK, f"cache_dir='{tmp_path}'"]
    calendar("2026-12-29")
    command(*line, "seed=0,1", multirun=True).check()
    assert said(capsys).count("gpt-4o-2024-08-06 (judge) shuts down on 2027-01-14") == 1
    calendar("2027-01-14")
    command(*line, "task=plan").print_plan()
    assert "gpt-4o (model, partner) was shut down on 2027-01-14" in said(capsys)
    with pytest.raises(UserError, match="was shut down"):
        command(*line).check()
    for remedy in ("api=gpt_6_luna", "+api.shutdown=never"):
        command(*line, remedy).check()
    assert said(capsys) == ""


def test_nothing_is_said_of_a_model_whose_stages_are_cached(calendar):
    calendar("2030-01-01")
    task = build(*TALK)
    assert needed_models(task)
    task.evaluation.folder.mkdir(parents=True)
    (task.evaluation.folder / RECORD).write_text('{"format": 1}')
    task.check()
    assert needed_models(task) == []


def settings_of(*overrides):
    models = needed_models(build(*overrides))
    return {model.role: (model.name, model.max_tokens_field, model.extra_body) for model in models}


@pytest.mark.parametrize(
    ("overrides", "roles"),
    [
        ("method=savoir", "judge partner teacher train_judge train_partner"),
        ("method=lhrl_vgr router=dialogue_mode", "judge partner teacher train_judge"),
        (
            "method=social_r1 data=false_belief benchmark=false_belief teacher=api train_judge=api",
            "teacher train_judge",
        ),
    ],
)
def test_one_override_fills_every_api_role(overrides, roles, tiny_model):
    bargain = ["data=bargain", "benchmark=bargain", *(f"{role}=api" for role in roles.split())]
    given = [*overrides.split(), *bargain * ("data=" not in overrides), f"model.name={tiny_model()}"]
    models = needed_models(build(*dict.fromkeys(given), "api=gpt_6_luna"))
    assert {model.role for model in models} == set(roles.split())
    assert all((model.name, model.max_tokens_field, model.extra_body) == LUNA for model in models)


def test_a_roles_own_override_wins():
    own = ["judge.name=gpt-4o", "partner.max_tokens_field=max_tokens", "partner.extra_body={store:true}"]
    assert settings_of(*TALK, "api=gpt_6_luna", *own) == {
        "model": LUNA,
        "judge": ("gpt-4o", "max_tokens", None),
        "partner": ("gpt-6-luna", "max_tokens", {"reasoning_effort": "none", "store": True}),
    }


@pytest.mark.parametrize(("cost", "batch"), [("paper", True), ("thrifty", False)])
def test_it_wins_over_the_defaults_of_a_cost(cost, batch):
    given = ("scale=laptop", "train_judge=api", f"cost={cost}", "api=gpt_6_luna", f"+api.batch={batch}")
    [job] = command(*given).jobs
    assert job.config["train_judge"]["batch"] is batch


def test_a_providers_key_goes_only_to_its_own_server():
    api = ["api=custom", "api.name=other", "api.base_url=http://localhost:1/v1", "api.api_key_env=OTHER_KEY"]
    models = needed_models(build(*TALK, *api, "judge.base_url=http://localhost:2/v1"))
    assert {model.role: (model.name, model.url[-4], model.api_key_env) for model in models} == {
        "model": ("other", "1", "OTHER_KEY"),
        "partner": ("other", "1", "OTHER_KEY"),
        "judge": ("other", "2", "OPENAI_API_KEY"),
    }


def test_rows_that_are_hosted_models_stay_those_models():
    rows = "variant=" + ",".join(f"savoir/{name}" for name in ("gpt_4o", "o1", "against_gemini_3_pro"))
    before, after = (command(rows, *api, multirun=True).jobs for api in ([], ["api=gpt_6_luna"]))
    for old, new, role in zip(before, after, ("model", "model", "partner"), strict=True):
        assert new.config[role] == old.config[role]
        assert new.config["judge"]["name"] == "gpt-6-luna"


@pytest.mark.parametrize(
    ("override", "complaint"),
    [
        ("api=custom", "needs a value for api.name"),
        ("+api.nmae=x", "no key api.nmae"),
        ("api=gpt-6-luna", "Choose from: custom, gpt_4o, gpt_6_luna"),
        ("judge.shutdown=soon", "judge.shutdown cannot be 'soon'"),
    ],
)
def test_a_wrong_override_is_named(override, complaint):
    with pytest.raises(UserError, match=complaint):
        command(*TALK, override)


def test_the_successor_is_sent_what_it_accepts(tmp_path, server):
    server.models, server.rejected = ["gpt-6-luna"], ["max_tokens"]
    results = load_json(run(tmp_path, *TALK, "api=gpt_6_luna") / "results.json")
    assert (results["counts"]["scored"], results["judges"]) == (2, {"judge": "gpt-6-luna"})
    assert {(body["reasoning_effort"], "temperature" in body) for body in server.requests} == {("none", True)}
