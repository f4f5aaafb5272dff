"""What a release stored in its cache serves the same commands today, unless its result was wrong."""

import os
import shutil
import sys
import time
from pathlib import Path

import pytest

import socialexp
from tests.disks import read_only
from tests.stored.study import COMMITS, FIRST, SECOND, means, read

FINISHED = {  # SAVOIR and the user's reward have tests of their own.
    FIRST: ("lhrl_vgr", "social_r1"),
    SECOND: ("cloning", "sotopia_rl", "episode_grpo", "lhrl_vgr", "social_r1", "questions"),
}
STAGES = Path("outputs/cache/stages")


def weights(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*.safetensors")}


@pytest.mark.parametrize(("commit", "name"), [(c, name) for c, names in FINISHED.items() for name in names])
def test_the_same_command_makes_no_call_and_trains_nothing(commit, name, open_study, server):
    study, folder = open_study(commit), Path("runs", name)
    before, trained = read(folder / "results.json"), weights(folder)
    # The analyses of Social-R1's answers had too narrow intervals, and are worked out again.
    assert study.run(name) == (["evaluation"] if name == "social_r1" else [])
    assert server.log == []
    assert means(read(folder / "results.json")) == pytest.approx(means(before))
    assert weights(folder) == trained


@pytest.mark.parametrize("commit", COMMITS)
def test_a_read_only_cache_serves_from_another_place(commit, open_study, server):
    study = open_study(commit)
    cache = Path("outputs/cache").rename("shared")
    with read_only(cache):
        assert study.run("savoir", "cache_dir=shared", "run_dir=again") == []
        assert study.run("calibration", "cache_dir=shared") == []
    assert server.log == []
    assert weights(Path("again")) == weights(Path("runs/savoir")) != {}


def test_a_server_that_is_known_by_its_address_is_the_same_server(open_study):
    study = open_study(SECOND)
    assert study.pending("by_address") == []
    assert study.pending("by_address", "api.name=gpt-4o-mini") == ["evaluation"]


@pytest.mark.parametrize("commit", COMMITS)
def test_a_change_redoes_the_stages_that_it_touches(commit, open_study):
    study = open_study(commit)
    assert "credit" in study.pending("savoir", "train_judge.name=another")
    tests = Path("test.yaml")
    tests.write_text(tests.read_text(encoding="utf-8").replace("noon", "ten"), encoding="utf-8")
    assert study.pending("lhrl_vgr", "method.cloning.checkpoint_every=7") == ["evaluation"]


@pytest.mark.parametrize("commit", COMMITS)
def test_new_rl_builds_on_the_stored_stages(commit, open_study):
    study, more = open_study(commit), ("method.grpo.learning_rate=1e-2", "run_dir=new")
    assert study.run("savoir", *more) == ["rl", "evaluation"]
    old, new = weights(Path("runs/savoir")), weights(Path("new"))
    assert [path.parent.name for path in old if new[path] != old[path]] == ["adapter"]
    assert study.pending("savoir", *more) == []


@pytest.mark.parametrize("commit", COMMITS)
def test_unfinished_rl_resumes_from_its_checkpoint(commit, open_study):
    study = open_study(commit)
    [draft] = STAGES.glob("rl-*.partial")
    [first] = read(draft / "curves.jsonl")
    assert study.run("draft") == ["rl", "evaluation"]
    assert "resuming after step 1 of 3" in study.printed
    points = [point for point in read("runs/draft/curves.jsonl") if point["stage"] == "rl"]
    assert [point["step"] for point in points] == [1, 2, 3]
    assert points[0]["metrics"] == first["metrics"]
    assert points[1]["metrics"]["kl"] > 0  # The second step began away from the clone.


@pytest.mark.parametrize(("commit", "name"), [(FIRST, "sound"), (SECOND, "sotopia_rl"), (SECOND, "own_game")])
def test_a_forced_stage_buys_no_stored_reply_again(commit, name, open_study):
    study = open_study(commit)
    before = read(f"runs/{name}/results.json")
    assert set(study.run(name, "force=evaluation")) == {"evaluation"}
    assert study.paid() == []
    assert means(read(f"runs/{name}/results.json")) == pytest.approx(means(before))


@pytest.mark.parametrize("commit", COMMITS)
def test_the_calibration_stands_beside_its_judges_scores(commit, open_study):
    study, name = open_study(commit), {FIRST: "sound", SECOND: "cloning"}[commit]
    stored = read("runs/calibration/calibration.json")
    shutil.rmtree("data")
    study.run(name)
    found = read(f"runs/{name}/results.json")["calibration"]
    assert found["episodes"] == 6
    assert found["dimensions"]["goal"]["bias"]["mean"] == stored["dimensions"]["goal"]["bias"]["mean"]
    study.run(name, "judge.name=another", "run_dir=other")
    assert read("other/results.json")["calibration"] is None


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [("brevity.py", "turn.text,", "turn.text * 2,"), ("lengths.py", "half /", "-half /")],
)
def test_a_reward_that_was_edited_since_runs_again(file, old, new, open_study):
    study, path = open_study(SECOND), Path(file)
    assert study.run("own_reward") == []

    # The archive's dates come from another clock, which may be ahead of this one.
    later = max(time.time(), *(record.stat().st_mtime for record in STAGES.glob("*/stage.json"))) + 60
    path.write_text(path.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")
    os.utime(path, (later, later))
    del sys.modules["brevity"], sys.modules["lengths"]
    assert study.pending("own_reward") == ["rl", "evaluation"]


def test_an_episode_that_was_lost_to_an_outage_is_judged_and_no_other(open_study):
    study = open_study(FIRST)
    assert read("runs/outage/results.json")["counts"]["failed"] == 1
    assert study.run("outage") == ["evaluation"]
    assert read("runs/outage/results.json")["counts"]["scored"] == 4
    assert len(study.paid()) == 1
    assert study.pending("outage") == []


@pytest.mark.parametrize(
    ("error", "redone"),
    [
        ("no reply from judge (gpt-4o at http://127.0.0.1/v1) in 9 tries: timed out", ["evaluation"]),
        ("judge: judge (gpt-4o at http://127.0.0.1/v1) answered: 400 not allowed", []),
    ],
)
def test_only_a_failure_that_may_have_passed_is_tried_again(error, redone, open_study):
    study = open_study(FIRST)
    [lost] = [row["error"] for row in read("runs/outage/episodes.jsonl") if row["error"]]
    for path in STAGES.glob("evaluation-*/*.jsonl"):
        text = path.read_text(encoding="utf-8")
        path.write_text(text.replace(lost.partition(" {")[0], error), encoding="utf-8")
    assert study.pending("outage") == redone


def test_a_dialogue_that_leaked_reasoning_is_played_again(open_study):
    study, secret = open_study(FIRST), "hide my limit"
    assert secret in str(read("runs/leak/episodes.jsonl"))
    assert study.run("leak") == ["evaluation"]
    episodes = read("runs/leak/episodes.jsonl")
    assert [episode["turns"][0]["text"] for episode in episodes] == ["Shall we take turns?"] * 2
    assert secret not in str([episodes, study.paid()])
    assert study.pending("leak") == []


def test_misread_answers_are_read_again_at_no_cost(open_study):
    """Each reply weighs A in its reasoning and answers B, which is right in two questions of three."""
    study = open_study(FIRST)
    assert socialexp.load("runs/misread").metrics["accuracy"].mean == pytest.approx(1 / 3)
    assert study.run("misread") == ["evaluation"]
    assert socialexp.load("runs/misread").metrics["accuracy"].mean == pytest.approx(2 / 3)
    assert study.paid() == []
    assert study.pending("misread") == []


def test_episodes_in_which_the_agent_wrote_nothing_come_back_into_the_mean(open_study, server):
    study = open_study(SECOND)
    server.respond = lambda body: "" if body["model"] == "agent" and "share a van" in str(body) else None
    before = read("runs/silent/results.json")
    assert (before["counts"]["scored"], before["counts"]["failed"]) == (2, 2)
    assert study.run("silent") == ["evaluation"]
    after = read("runs/silent/results.json")
    assert (after["counts"]["scored"], after["counts"]["failed"]) == (4, 0)
    assert means(after)["goal"] == means(before)["goal"] / 2 > 0


def test_a_game_whose_moves_have_changed_is_played_and_trained_on_again(open_study):
    study = open_study(SECOND)
    stored = [stage["name"] for stage in read("runs/bargain/results.json")["stages"]]
    assert study.pending("bargain") == stored
