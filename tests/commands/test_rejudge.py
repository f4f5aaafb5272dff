"""Scoring stored runs again gives what a run with that judge would have given, and plays no turn."""

import json
import shutil
import statistics
from pathlib import Path

import pytest

import socialexp
from socialexp.errors import UserError
from socialexp.io.files import load_json, load_jsonl, write_jsonl
from socialexp.io.hashing import path_digest
from socialexp.tasks.execute import Exit, execute
from socialexp.tasks.rejudge import comparing
from tests.compose import build, command, run

STORED = Path(__file__).parents[1] / "fixtures/format_1/run"
PLAY = ("method=none", "scale=laptop", "model=api", "benchmark.limit=6", "benchmark.max_turns=4", "judge=api")


def goals(**by_judge):
    """A server's `respond`, under which each named judge gives `goal(transcript)` and otherwise zeros."""

    def respond(body):
        if goal := by_judge.get(body["model"]):
            keys = body["response_format"]["json_schema"]["schema"]["properties"]
            score = goal(body["messages"][1]["content"])
            return json.dumps({key: {"reason": "So.", "score": score * key.endswith("goal")} for key in keys})
        return None

    return respond


def asked(server):
    return [entry["body"]["model"] for entry in server.log]


def test_it_equals_a_run_with_that_judge_and_needs_no_cache(server, tmp_path, capsys):
    server.respond = goals(old=lambda text: len(text) % 11, new=lambda text: len(text) % 7)
    old, direct = (run(tmp_path, *PLAY, f"judge.name={name}") for name in ("old", "new"))
    shutil.rmtree(tmp_path / "cache")
    server.log.clear()
    untouched, arguments = path_digest(old), ("task=rejudge", f"rejudge.path='{old}'", "judge.name=new")
    again = run(tmp_path, *arguments)

    assert asked(server) == ["new"] * 6
    assert path_digest(old) == untouched
    for name in ("episodes.jsonl", "sotopia_episodes.jsonl"):
        assert load_jsonl(again / name) == load_jsonl(direct / name)
    ours, theirs = load_json(again / "results.json"), load_json(direct / "results.json")
    for key in ("metrics", "counts", "protocol", "judges", "labels"):
        assert ours[key] == theirs[key]
    assert ours["judges"] == {"judge": "new"} and ours["rejudged"]["judge"] == "old"

    first, second = (
        [row["metrics"]["goal"] for row in load_jsonl(f / "episodes.jsonl")] for f in (old, again)
    )
    found = load_json(again / "agreement.json")["judges"][0]["metrics"]["goal"]
    assert found["correlation"]["mean"] == pytest.approx(statistics.correlation(first, second))
    assert found["difference"]["mean"] == pytest.approx(statistics.fmean(second) - statistics.fmean(first))
    assert found["difference"]["low"] < found["difference"]["mean"] < found["difference"]["high"]
    assert "new against old, on bargain" in capsys.readouterr().out

    assert run(tmp_path, *arguments) == again and len(server.log) == 6
    table = run(tmp_path, "task=report", f"report.folders=['{old}','{again}','{direct}']") / "table.csv"
    assert {"bargain (judge=old)", "bargain (judge=new)"} == {
        part
        for line in table.read_text().splitlines()
        for part in line.split(",")
        if part.startswith("bargain")
    }


def test_a_first_release_run_with_failures_and_a_panel(server, tmp_path):
    stored = shutil.copytree(STORED, tmp_path / "stored")
    rows = load_jsonl(stored / "episodes.jsonl")
    rows[0] |= {"scores": None, "metrics": {}, "error": "turn 3 (seat 0): no words", "unparsed": True}
    rows[1] |= {"scores": None, "metrics": {}, "error": "judge: refused"}
    write_jsonl(stored / "episodes.jsonl", rows)
    server.respond = goals(a=lambda text: 2, b=lambda text: 7)
    again = run(tmp_path, "task=rejudge", f"rejudge.path='{stored}'", "rejudge.panel=[a,{name:b,timeout:9}]")

    results, found = load_json(again / "results.json"), load_jsonl(again / "episodes.jsonl")
    assert found[0] == rows[0] | {"forfeit": None}
    assert [row["metrics"]["goal"] for row in found[1:]] == [4.5, 4.5]
    assert results["counts"] == {"planned": 3, "scored": 2, "failed": 1, "unparsed": 1, "forfeited": 0}
    assert results["before"]["metrics"]["goal"]["mean"] == 4.5
    with pytest.raises(UserError, match="holds no model"):
        _ = socialexp.load(again).agent
    assert results["protocol"]["judge"] == "a + b" and results["labels"]["model"] == "tiny"
    judges = {
        tuple(entry["judges"]): entry["metrics"] for entry in load_json(again / "agreement.json")["judges"]
    }
    assert judges["a", "b"]["goal"]["difference"]["mean"] == 5
    assert judges["rules", "a + b"]["goal"]["difference"]["n"] == 1


def test_a_sweep_is_priced_stops_at_its_budget_and_resumes(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    old, new = (lambda text: 8 if "Kind" in text else 2), (lambda text: 1 if "Kind" in text else 6)
    judging = goals(old=old, new=new)
    server.respond = lambda body: judging(body) or f"{body['model'].title()} words."
    for name in ("kind", "curt"):
        (job,) = command(
            *PLAY, "judge.name=old", f"model.name={name}", f"run_dir=sweep/{name}", "wandb.mode=disabled"
        ).jobs
        assert execute(job) == Exit.DONE
    server.log.clear()
    arguments = ["task=rejudge", "rejudge.path=sweep", "judge.name=new", "run_dir=again", "api=gpt_4o"]
    arguments += ["judge.price={prompt:0,completion:1}", "judge.concurrency=1"]

    plan = socialexp.plan(*arguments)
    assert plan.costs["judge", "new"].calls == 12 and plan.dollars > 0 and not server.log
    (job,) = command(*arguments, "budget=0.0000001").jobs
    assert execute(job) == Exit.OVER_BUDGET and not list(Path("again").rglob("results.json"))
    (job,) = command(*arguments, f"budget={plan.dollars * 100}").jobs
    assert execute(job) == Exit.DONE and asked(server) == ["new"] * 12

    assert load_json(Path("again/kind/results.json"))["metrics"]["goal"]["mean"] == 1
    (order,) = load_json(Path("again/agreement.json"))["orders"]
    assert (order["old"], order["new"], order["holds"]) == (["kind", "curt"], ["curt", "kind"], False)
    assert [order["pairs"][0][side]["mean"] for side in ("old", "new")] == [6, -5]
    assert (
        "curt" in Path("again/table.md").read_text()
        and "1 of 1 pairs swap" in Path("again/agreement.md").read_text()
    )
    assert socialexp.run(*arguments).folder == tmp_path / "again" and len(server.log) == 12


def test_an_order_that_holds():
    def both(old, new):
        rows = [{"id": n, "cluster": n} for n in range(4)]
        return {0: [tuple(row | {"metrics": {"goal": g + row["id"]}} for g in (old, new)) for row in rows]}

    found = comparing.order({"low": both(1, 3), "high": both(2, 6), "tied": both(1, 2)}, "goal")
    assert found["holds"] and found["new"] == ["high", "low", "tied"]


def test_a_sotopia_export_gives_a_run_for_each_model(server, real_data, tmp_path):
    lines = (real_data / "sotopia_episodes/example_episodes.jsonl").read_text(encoding="utf-8").splitlines()
    pairs = (["j", "a", "b"], ["j", "b", "a"], ["j", "a", "a"])
    records = [
        json.loads(line) | {"experiment_model_name_pairs": pair}
        for line, pair in zip(lines, pairs, strict=False)
    ]
    (export := tmp_path / "export.jsonl").write_text("\n".join(map(json.dumps, records)))
    arguments = "task=rejudge", f"rejudge.path='{export}'", "judge.name=new"
    again = run(tmp_path, *arguments)

    runs = {}
    for path in again.glob("*/results.json"):
        results = load_json(path)
        rows = load_jsonl(path.with_name("episodes.jsonl"))
        runs[results["labels"]["model"], results["protocol"]["partner"]] = [row["seats"] for row in rows]
        for row in rows:
            assert row["metrics"]["goal"] == statistics.fmean(
                row["scores"][s]["goal"]["score"] for s in row["seats"]
            )
    assert runs == {("a", "b"): [[0], [1]], ("b", "a"): [[1], [0]], ("a", "self"): [[0, 1]]}
    assert len(server.log) == 3
    assert load_json(run(tmp_path, *arguments, "rejudge.agent=b") / "results.json")["counts"]["scored"] == 2
    with pytest.raises(UserError, match="Its models: a, b"):
        build(*arguments, "rejudge.agent=c").check()


def test_an_exports_tasks_are_told_apart_and_its_names_stay_text(server, real_data, tmp_path):
    lines = (real_data / "sotopia_episodes/example_episodes.jsonl").read_text(encoding="utf-8").splitlines()
    first = json.loads(lines[0])
    records = [
        first
        | {"episode_id": model + goal, "social_goals": dict.fromkeys(first["social_goals"], goal)}
        | {"experiment_model_name_pairs": ["<b>j", model, model]}
        for model, goals in {"a": ("Sell.", "Buy."), "b": ("Buy.", "Sell.")}.items()
        for goal in goals
    ]
    (export := tmp_path / "export.jsonl").write_text("\n".join(map(json.dumps, records)))
    again = run(tmp_path, "task=rejudge", f"rejudge.path='{export}'", "judge.name=new")
    ours, theirs = (
        {row["id"]: row["task"]["goals"] for row in load_jsonl(path)}
        for path in again.glob("*/episodes.jsonl")
    )
    assert ours == theirs and len(ours) == 2
    assert "new against \\<b\\>j" in (again / "agreement.md").read_text()


def test_a_panel_members_key_is_in_no_file():
    panel = "rejudge.panel=[a,{name:b,extra_body:{api_key:madeupmadeup123}}]"
    [job] = command("task=rejudge", f"rejudge.path='{STORED}'", panel).jobs
    assert "madeupmadeup123" not in job.config_text() + json.dumps(job.description())


@pytest.mark.parametrize(
    ("override", "complaint"),
    [
        (f"run_dir='{STORED}'", "never written to"),
        (f"run_dir='{STORED / 'inside'}'", "never written to"),
        ("rejudge.panel=[a,a]", "twice"),
        ("rejudge.panel=[{name:a,base_url:'http://127.0.0.1:1/v1'}]", "api_key_env"),
        ("rejudge.panel=[{name:a,colour:red}]", "colour of a"),
    ],
)
def test_a_mistake_is_refused_before_any_call(override, complaint):
    with pytest.raises(UserError, match=complaint):
        build("task=rejudge", f"rejudge.path='{STORED}'", override).check()


def test_each_partner_of_a_panel_keeps_its_own_scores(server, tmp_path):
    game = ("method=none", "scale=laptop", "model=api", "benchmark.limit=2")
    first = run(tmp_path, *game, "partner=panel", "partner.members.clone=rules")
    again = run(tmp_path, "task=rejudge", f"rejudge.path='{first}'", "judge=rules")
    old, new = (load_jsonl(folder / "episodes.jsonl") for folder in (first, again))
    assert [row["metrics"] for row in new] == [row["metrics"] for row in old]
    assert "goal_worst" in (again / "table.csv").read_text(encoding="utf-8")
