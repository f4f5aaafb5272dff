"""Stages and commands against a server that goes down, rejects a setting, or fails on some prompts."""

import asyncio
import random
import statistics
from dataclasses import replace

import pytest

from socialexp.errors import Stopped
from socialexp.io.files import load_json, load_jsonl
from socialexp.io.hashing import derive_seed
from socialexp.io.secrets import without_credentials
from socialexp.methods.credit.rule import Cast
from socialexp.models.api.model import ApiModel
from socialexp.pipeline import failures, store
from socialexp.pipeline.runtime import Runtime
from socialexp.pipeline.stages import in_order
from socialexp.tasks.execute import Exit, execute
from socialexp.tasks.servers import most_demanding, worth_trying
from tests.compose import build, command, run
from tests.savoir.games import PLAIN
from tests.savoir.test_stages import CREDIT, built
from tests.server import is_test_call

PLAY = ("method=none", "scale=laptop", "model=api", "judge=api", "benchmark.limit=12")


def judged_credit(**settings):
    cast = Cast(judge=ApiModel(name="any", role="train_judge", **settings), rules=PLAIN.rules)
    return replace(CREDIT, cast=cast)


def test_credit_is_not_stored_during_an_outage_and_is_whole_afterwards(server, tmp_path):
    with Runtime(tmp_path / "clean").active():
        built(stage := judged_credit())
        clean = load_jsonl(stage.folder / "credit.jsonl")
    calls, server.log = len(server.log), []
    server.go_down(after=calls // 2)
    with pytest.raises(Stopped, match=r"train_judge\.patience"):
        built(stage := judged_credit(patience=0.1))
    assert not stage.done
    server.fault_for = None
    assert built(stage)["notes"] == []
    assert load_jsonl(stage.folder / "credit.jsonl") == clean
    assert len(server.billed) == calls


def test_a_job_stops_in_an_outage_and_the_same_command_finishes(server, tmp_path):
    clean = load_json(run(tmp_path / "clean", *PLAY) / "results.json")
    calls, server.log = len(server.log), []
    server.go_down(after=calls // 2)
    place = (f"run_dir='{tmp_path / 'run'}'", f"cache_dir='{tmp_path / 'cache'}'", "wandb.mode=disabled")
    (job,) = command(*PLAY, *place, "model.patience=0.1", "judge.patience=0.1").jobs
    assert execute(job) == Exit.SIGNALLED
    assert load_json(tmp_path / "run/job.json")["status"] == "stopped"
    server.fault_for = None
    assert execute(job) == Exit.DONE
    results = load_json(tmp_path / "run/results.json")
    assert (results["metrics"], results["notes"]) == (clean["metrics"], clean["notes"])
    assert len(server.billed) == calls


def test_a_rollout_that_is_dropped_inside_credit_is_counted_but_gets_no_note(server, capsys):
    judge = ApiModel(name="any", role="train_judge")
    stage = replace(CREDIT, cast=replace(PLAIN, judge=judge), rule=replace(CREDIT.rule, rollouts=2))
    # By content, not by arrival: losing a coalition's only dialogue would fail a whole episode's credit.
    server.fault_for = lambda body: "moderation" if derive_seed(str(body["messages"])) % 80 == 6 else None
    figures = built(stage)
    printed = " ".join(capsys.readouterr().err.split())
    assert "requests to train_judge failed" in printed and figures["notes"] == []
    assert f"of {figures['episodes_played']:,} rollouts failed" in printed


def test_an_evaluation_says_that_its_failures_are_the_long_dialogues(server, tmp_path):
    def too_long(body):
        return (
            "too_long" if "response_format" in body and "\n5. " in body["messages"][-1]["content"] else None
        )

    def leaves_at_random(body):
        return None if "response_format" in body else "[leave]" if body["seed"] % 2 else "Let me think."

    server.fault_for, server.respond = too_long, leaves_at_random
    folder = run(tmp_path, *PLAY, "benchmark.limit=24", "max_failure_rate=1")
    rows = load_jsonl(folder / "episodes.jsonl")
    lost, kept = ([len(row["turns"]) for row in rows if bool(row["error"]) == bad] for bad in (True, False))
    note = next(note for note in load_json(folder / "results.json")["notes"] if "episodes failed" in note)
    assert note.startswith(f"{len(lost)} of 24 episodes failed")
    means = f"{statistics.fmean(lost):.1f} turns on average, against {statistics.fmean(kept):.1f}"
    assert f"They lean toward long dialogues: {means}" in note


def test_random_failures_seldom_seem_to_lean():
    rng = random.Random(0)

    def leans(chance):
        lengths = [rng.randint(2, 20) for _ in range(200)]
        return "They lean" in failures.lean(failures.sums((n, rng.random() < chance(n)) for n in lengths))

    assert sum(leans(lambda n: 0.1) for _ in range(200)) <= 10
    assert sum(leans(lambda n: 0.33 if n > 11 else 0.02) for _ in range(200)) >= 195
    assert failures.lean(failures.sums([(3, True), (9, True)])) == ""


def test_work_that_is_redone_counts_once():
    items = failures.Items("things", "were lost")
    with pytest.raises(Stopped), failures.if_finished():
        failures.counts().add(items, 3, failed=True)
        raise Stopped
    with failures.if_finished():
        failures.counts().add(items, 3, failed=True)
    assert "1 of 1 things failed, and were lost." in failures.counts().notes()[0]


@pytest.mark.parametrize(
    ("setting", "value", "advice"),
    [
        ("integer_enums", False, "judge.structured_output=json_object"),
        ("script", ["low_credit"], "account for judge .* has no credit"),
        ("rejected", ["temperature"], r"judge\.omit=\[temperature\]"),
    ],
)
def test_a_judge_that_cannot_work_is_found_before_any_turn_is_paid_for(
    server, tmp_path, setting, value, advice
):
    setattr(server, setting, value)
    with pytest.raises(AssertionError, match=advice):
        run(tmp_path, *PLAY)
    assert (len(server.log), server.billed) == (1, [])


def test_test_calls_have_the_form_of_the_real_ones_and_are_paid_for_once(server, tmp_path):
    def form(body):
        return body | {"messages": body["messages"][0]["role"], "seed": None}

    play = (*PLAY, "benchmark.limit=2", "partner=api", "partner.name=other", "benchmark.max_tokens=77")
    run(tmp_path, *play)
    tests, real = server.requests[:2], server.requests[2:]
    assert all(map(is_test_call, tests)) and not any(map(is_test_call, real))
    assert all(form(body) in map(form, real) for body in tests)
    assert sorted(body["max_tokens"] for body in tests) == [77, 3750]
    run(tmp_path, *play, "seed=1")
    assert sum(map(is_test_call, server.requests)) == 2


@pytest.mark.parametrize("method", ["savoir", "sotopia_rl", "lhrl_vgr", "social_r1", "episode_grpo", "sdpo"])
def test_the_form_of_every_training_role_is_known(server, terse_model, method):
    roles = ["train_judge=api", "teacher=api", *["train_partner=api"] * (method != "social_r1")]
    task = build(f"method={method}", "scale=laptop", f"model.name='{terse_model}'", *roles)
    stages = in_order(task.stages)
    forms = {model.role: asyncio.run(most_demanding(model, stages)) for model in worth_trying(stages)}
    assert forms["train_judge"].schema and forms["train_judge"].temperature == 0
    assert len(forms) > 1 and all(forms.values())
    assert server.log == [] and store.pending(task.stages)


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        (r"model.base_url=http\://ann\:sesame@host\:80/v1", r"model.base_url=http\://host\:80/v1"),
        (r"url=https\://host/v1?key\=sesame", r"url=https\://host/v1"),
        (r"url=http\://ann\:open\ sesame@host", r"url=http\://host"),
        ("url=http://a:sesame@one/v1,http://b:sesame@two/v1", "url=http://one/v1,http://two/v1"),
        ("Write to ann@host, or see http://host/a.", "Write to ann@host, or see http://host/a."),
    ],
)
def test_credentials_are_found_however_hydra_writes_an_address(typed, stored):
    assert without_credentials(typed) == stored
