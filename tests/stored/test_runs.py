"""A run's folder that a release wrote opens in every later one."""

import importlib
import shutil
from pathlib import Path

import pytest
from safetensors.torch import load_file

import socialexp
from tests.stored.study import COMMITS, FIRST, FIXTURES, SECOND, means, read

QUIET = "wandb.mode=disabled"


def finished():
    return [path.parent for path in sorted(Path("runs").glob("*/results.json"))]


@pytest.mark.parametrize("commit", COMMITS)
def test_every_run_loads_with_its_scores(commit, open_study):
    open_study(commit)
    assert len(finished()) == {FIRST: 7, SECOND: 12}[commit]
    for folder in finished():
        result, stored = socialexp.load(folder), read(folder / "results.json")
        assert {name: metric.mean for name, metric in result.metrics.items()} == means(stored)
        items = result.answers if "accuracy" in stored["metrics"] else result.episodes
        assert len(items) == stored["counts"]["planned"]
        assert result.frame()[stored["headline"]].mean() == pytest.approx(means(stored)[stored["headline"]])


@pytest.mark.parametrize("commit", COMMITS)
def test_they_make_one_report(commit, open_study):
    open_study(commit)
    socialexp.run("task=report", "report.folders=runs", "run_dir=report", QUIET)
    table, page = (Path("report", name).read_text(encoding="utf-8") for name in ("table.md", "report.html"))
    assert all(method in table for method in ("savoir", "lhrl_vgr", "social_r1"))
    assert read("runs/savoir/credit.jsonl")[0]["id"] in page


def test_the_first_releases_run_of_a_game_makes_a_report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(FIXTURES / "format_1/run", "stored")
    socialexp.run("task=report", "report.folders=stored", "run_dir=report", QUIET)
    assert read("stored/credit.jsonl")[0]["id"] in Path("report/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("commit", COMMITS)
def test_a_new_run_of_the_same_command_shares_its_row_and_column(commit, open_study):
    study = open_study(commit)
    shutil.copytree("runs/savoir", "both/old")
    study.run("savoir", "run_dir=both/new")
    table = socialexp.load("both").table()
    assert len(table[["row", "benchmark"]].drop_duplicates()) == 1


@pytest.mark.parametrize("commit", COMMITS)
def test_each_trained_agent_replies_and_each_reward_is_built(commit, open_study):
    from transformers import AutoTokenizer

    open_study(commit)
    if commit == SECOND:
        importlib.import_module("brevity")  # A stored config may name only code that the user has imported.
    trained = [folder for folder in finished() if socialexp.load(folder).weights]
    assert len(trained) == {FIRST: 3, SECOND: 8}[commit]
    for folder in trained:
        result = socialexp.load(folder)
        assert result.agent.chat("Who has the van?", max_tokens=4, temperature=0)
        if folder.name in ("savoir", "own_reward"):
            assert callable(result.reward(AutoTokenizer.from_pretrained("turns")))


@pytest.mark.parametrize("commit", COMMITS)
def test_its_reward_model_gives_the_scores_that_both_releases_got(commit, open_study):
    open_study(commit)
    socialexp.run("task=explain", "explain.path=runs/savoir", "explain.reward_model=runs/savoir", "run_dir=x")
    values = [entry["value"] for row in read("x/credit.jsonl") for entry in row["credit"]]
    assert values == pytest.approx([3.813, 3.871, 3.189, 4.298], abs=2e-3)


@pytest.mark.parametrize("commit", COMMITS)
def test_its_adapter_is_exported_merged(commit, open_study):
    open_study(commit)
    socialexp.run("task=export", "model.name=runs/savoir", "export.path=merged")
    layer = "model.layers.0.self_attn.q_proj"
    adapter = load_file("runs/savoir/adapter/adapter_model.safetensors")
    config = read("runs/savoir/adapter/adapter_config.json")
    down, up = (adapter[f"base_model.model.{layer}.lora_{half}.weight"] for half in "AB")
    base, merged = (load_file(f"{name}/model.safetensors")[f"{layer}.weight"] for name in ("turns", "merged"))
    update = config["lora_alpha"] / config["r"] * up @ down
    assert (merged - base - update).abs().max() < update.abs().max() / 100


@pytest.mark.parametrize("commit", COMMITS)
def test_another_judge_scores_its_episodes(commit, open_study, server):
    study = open_study(commit)
    again = socialexp.run("task=rejudge", "rejudge.path=runs/lhrl_vgr", "judge.name=another", QUIET)
    assert [body["model"] for body in study.paid()] == ["another"] * 2
    assert again.counts["scored"] == 2
    assert [e.turns for e in again.episodes] == [e.turns for e in socialexp.load("runs/lhrl_vgr").episodes]
