"""A command replaces what socialexp wrote in its folder, all of that, and nothing else."""

import json
import shutil

import pytest

from socialexp.errors import UserError
from socialexp.io.files import load_json, write_json
from socialexp.report.runs import find_runs
from socialexp.tasks import outputs

PLAY = ("method=none", "scale=laptop", "model=api", "benchmark.limit=2")
QUESTION = {"story": "Ann hides a key.", "question": "Who?", "options": ["Ann", "Bo"], "answer": "A"}


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def experiment(tmp_path, text):
    """Write an experiment, which can change while the command that names it stays the same."""
    (file := tmp_path / "conf/experiment/mine.yaml").parent.mkdir(parents=True, exist_ok=True)
    file.write_text(f"# @package _global_\n{text}")
    return f"--config-dir={tmp_path / 'conf'}", "experiment=mine", "run_dir=run"


def test_a_base_model_in_the_folder_is_not_replaced(socialexp, small, terse_model, tmp_path):
    before = files_in(shutil.copytree(terse_model, tmp_path / "study/model").parent)
    with pytest.raises(UserError, match="holds model, which socialexp did not write"):
        socialexp(*small("savoir"), "model.name=study/model", "model.lora=null", "run_dir=study")
    assert files_in(tmp_path / "study") == before


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("config.yaml", PLAY),
        ("results.json", PLAY),
        ("table.tex", PLAY),
        ("table.csv", ("-m", *PLAY, "seed=0,1")),
        ("answers.jsonl", (*PLAY, "benchmark=questions", "benchmark.path=study/answers.jsonl")),
    ],
)
def test_a_users_file_is_not_replaced(socialexp, server, tmp_path, name, arguments):
    (tmp_path / "study").mkdir()
    (tmp_path / "study" / name).write_text(json.dumps(QUESTION))
    with pytest.raises(UserError, match=f"holds {name}, which socialexp did not write"):
        socialexp(*arguments, "run_dir=study")
    assert not server.log
    assert files_in(tmp_path / "study") == {name: json.dumps(QUESTION).encode()}


def test_a_report_replaces_its_own_tables_and_none_of_the_users(socialexp, server, tmp_path):
    assert socialexp(*PLAY, "run_dir=run")[0] == 0
    report = ("task=report", "report.folders=[run]")
    assert [socialexp(*report, "run_dir=report")[0] for _ in range(2)] == [0, 0]
    (tmp_path / "table.tex").write_text("Mine.")
    with pytest.raises(UserError, match=r"holds table.tex"):
        socialexp(*report, "run_dir=.")
    assert (tmp_path / "table.tex").read_text() == "Mine."


def test_a_calibration_replaces_no_file_of_the_users(socialexp, server, real_data, tmp_path):
    (tmp_path / "calibration.json").write_text("Mine.")
    with pytest.raises(UserError, match=r"holds calibration.json"):
        socialexp("task=calibrate", "judge=api", "run_dir=.")
    assert (server.log, (tmp_path / "calibration.json").read_text()) == ([], "Mine.")


@pytest.mark.parametrize("has_record", [True, False])
def test_whole_weights_replace_an_adapter_and_leave_the_users_files(socialexp, small, tmp_path, has_record):
    cloning = [item for item in small("savoir")[1:] if "grpo" not in item and "reward_model" not in item]
    command = ("method=cloning", *(item for item in cloning if "episodes" not in item))
    assert socialexp(*experiment(tmp_path, "seed: 0"), *command)[0] == 0
    run = tmp_path / "run"
    assert (run / "adapter/adapter_config.json").exists()
    for name in ("notes.txt", "adapter/notes.txt"):
        (run / name).write_text("Mine.")
    if not has_record:
        (run / outputs.RECORD).unlink()

    assert socialexp(*experiment(tmp_path, "model: {lora: null}"), *command)[0] == 0
    assert (run / "model/config.json").exists()
    assert files_in(run / "adapter") == {"notes.txt": b"Mine."}
    assert (run / "notes.txt").read_text() == "Mine."

    before = files_in(run)
    with pytest.raises(UserError, match="and would replace it"):
        socialexp(*experiment(tmp_path, "model: {name: run/model}"), *command[:1], *command[2:])
    assert files_in(run) == before


def test_questions_replace_dialogues_and_free_their_names(socialexp, server, tmp_path):
    def on(benchmark):
        chosen = experiment(tmp_path, f"defaults: [{{override /benchmark: {benchmark}}}]")
        return socialexp(*chosen, *PLAY)

    assert on("bargain")[0] == on("false_belief")[0] == 0
    assert {path.name for path in (tmp_path / "run").glob("*s.jsonl")} == {"answers.jsonl", "curves.jsonl"}
    (run,) = find_runs([tmp_path / "run"])
    assert [item["error"] for item in run.items()] == [None, None]

    (tmp_path / "run/episodes.jsonl").write_text("Mine.")
    with pytest.raises(UserError, match=r"holds episodes.jsonl"):
        on("bargain")
    assert load_json(tmp_path / "run/job.json")["status"] == "done"


def test_a_record_cannot_name_files_outside_its_folder(tmp_path):
    (outside := tmp_path / "thesis.tex").write_text("Mine.")
    write_json(
        tmp_path / "run" / outputs.RECORD, {"outputs": ["../thesis.tex", str(outside), "up/thesis.tex"]}
    )
    (tmp_path / "run/up").symlink_to(tmp_path)
    outputs.clear(tmp_path / "run")
    assert outside.exists()
