"""The user's scenarios and SOTOPIA-pi's, and keeping test scenarios out of training."""

import json
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from socialexp.dialogue.data import TrainingTasks
from socialexp.dialogue.episodes import Episode
from socialexp.dialogue.prompts import briefing
from socialexp.dialogue.sotopia.export import export_record
from socialexp.dialogue.sotopia.records import Scenario, checked, marked_up_task
from socialexp.dialogue.sotopia.scenarios import Scenarios
from socialexp.dialogue.sotopia.tasks import Sotopia, SotopiaPi
from socialexp.dialogue.state import Character, Task
from socialexp.errors import UserError
from socialexp.io.files import load_json
from tests.compose import build, run
from tests.dialogue.samples import (
    ANN,
    BO,
    TASK,
    dialogue_of,
    json_values,
    quick,
    read_lines,
    texts,
    write_lines,
)

EXAMPLE = Path(__file__).parents[2] / "examples" / "scenarios.yaml"
MILL = {
    "id": "007",
    "scenario": "Agent1 visits Agent2's 磨坊 & café.",
    "goals": ["no", "Sell (<extra_info>at 1.10"],
    "characters": [{"name": "Inés", "secret": "Broke."}, {"name": "小王"}],
    "relationship": "Friends",
}
MILL_TASK = Task(
    "007",
    "007",
    "Inés visits 小王's 磨坊 & café.",
    (Character("Inés", secret="Broke."), Character("小王")),
    ("no", "Sell (at 1.10"),
    3,
)


@pytest.mark.parametrize("suffix", [".yaml", ".jsonl", ".json"])
@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff\r\n" + text.replace("\n", "\r\n\r\n")])
def test_a_scenario_file_is_read(tmp_path, suffix, saved):
    text = json.dumps(MILL, ensure_ascii=False) + "\n"
    if suffix == ".yaml":
        text = yaml.safe_dump([MILL], allow_unicode=True).replace("'", "").replace("Agent2s", "Agent2's")
    (path := tmp_path / f"mine{suffix}").write_bytes(saved(text).encode())
    assert Scenarios(path=path).tasks() == [MILL_TASK]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"goals": ["one"]}, "goals"),
        ({"goal": "x"}, "goal: Extra inputs"),
        ({"scenario": " "}, "scenario"),
        ({"relationship": 6}, "use 0 to 5"),
        ({"characters": [{"name": "A"}, {"name": "A"}]}, "different names"),
        ({}, "007 is there twice"),
    ],
)
def test_a_bad_scenario_is_named_with_its_line(tmp_path, change, message):
    with pytest.raises(UserError, match=rf"mine\.jsonl, line 2: .*{message}"):
        Scenarios(path=write_lines(tmp_path / "mine.jsonl", [MILL, MILL | change])).check()


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (
            "a.yaml",
            "- scenario: A\n  goals: [x, y]\n  scenario: B\n  goals: [x, y]",
            "line 3.*scenario is there twice",
        ),
        ("a.yaml", "# Mine\n\n- scenario: A\n  goals: [x]", "line 3, entry 1: goals"),
        ("a.json", '[\n{"scenario": "A", "goals": ["x", "y"]},\n{}]', "line 3, entry 2: scenario"),
        ("a.yaml", "scenario: A\ngoals:\n- Aim: win\n- y", "goals.0: .*quotation marks around"),
        ("a.yaml", "scenario: A\ngoals: [x, y]\ncharacters: [{age: 3}, {}]", "character's keys are name"),
        ("a.yaml", "# nothing", "is empty"),
        ("a.txt", "scenario", "nor a .yaml"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(UserError, match=message):
        Scenarios(path=tmp_path / name).check()


@pytest.mark.parametrize(
    ("name", "blank"), [("a.yaml", ""), ("a.yaml", "null"), ("a.json", "null"), ("a.jsonl", "NaN")]
)
def test_a_key_left_empty_is_not_given(tmp_path, name, blank):
    people = [{"name": "Inés", "secret": None}, {"name": "小王"}]
    record = MILL | {"characters": people, "relationship": None, "judge_notes": None}
    (tmp_path / name).write_text(json.dumps(record).replace("null", blank))
    expected = replace(MILL_TASK, characters=(Character("Inés"), Character("小王")), relationship=0)
    assert Scenarios(path=tmp_path / name).tasks() == [expected]


@pytest.mark.parametrize("written", [1, "1", "1.0", "Known by name", "known-by-name"])
def test_a_relationship_as_people_write_it(written):
    assert checked(Scenario, MILL | {"relationship": written}, "here").relationship == 1


@quick
@given(st.dictionaries(st.sampled_from([*MILL, "judge_notes"]), json_values, max_size=2))
def test_any_record_is_a_scenario_or_a_clear_error(change):
    with suppress(UserError):
        scenario = checked(Scenario, MILL | change, "here")
        assert all([scenario.scenario, *scenario.goals, scenario.relationship in range(6)])


@quick
@given(texts, texts, st.sampled_from(["</p>", ""]), st.sampled_from(['"environment"', "'environment'"]))
def test_judge_only_text_reaches_no_agent(before, after, closing, viewer):
    marked = f"{before}<p viewer={viewer}>HIDDEN{closing}{after}"
    task = marked_up_task("t", "s", marked, (ANN, BO), (marked, "Sell."), 5)
    assert "HIDDEN" not in briefing(task, 0) + briefing(task, 1)
    assert task.judge_notes.count("HIDDEN") == 2


def test_the_example_file_is_evaluated(server, tmp_path):
    overrides = ("method=none", "model=api", "benchmark=scenarios", f"benchmark.path='{EXAMPLE}'")
    results = load_json(run(tmp_path, *overrides, "benchmark.max_turns=2") / "results.json")
    assert (results["counts"]["scored"], results["metrics"]["goal"]["clusters"]) == (6, 3)


def test_the_sotopia_pi_draft_may_be_trained_on(real_data):
    tasks = TrainingTasks(source=Scenarios(path=real_data / "sotopia_pi_draft")).tasks()
    assert len({task.scenario_id for task in tasks}) == 386
    assert len({task.scenario_id for task in tasks if task.characters[0].public}) == 251
    assert len({task.id for task in tasks}) == len(tasks)
    assert not any(re.search(r"</?\w+>", briefing(task, seat)) for task in tasks for seat in (0, 1))


def test_training_on_a_test_scenario_is_refused_however_it_is_dressed(real_data, tmp_path):
    for real in read_lines(real_data / "sotopia" / "environment_profiles.jsonl"):
        for kept in (
            {"id": real["env_id"]},
            {"scenario": real["scenario"].upper().replace(" ", "  ")},
            {"goals": real["agent_goals"][::-1]},
        ):
            source = Scenarios(path=write_lines(tmp_path / "mine.jsonl", [MILL | kept]))
            with pytest.raises(UserError, match="one of SOTOPIA's test scenarios"):
                TrainingTasks(source=source).check()


def test_a_run_that_would_train_on_its_own_benchmark_stops_before_any_call(server, tiny_model):
    paths = (f"data.path='{EXAMPLE}'", f"benchmark.path='{EXAMPLE}'", f"model.name='{tiny_model()}'")
    with pytest.raises(UserError, match="also in benchmark=scenarios"):
        build("method=cloning", "model=smol", "data=scenarios", "benchmark=scenarios", *paths).check()
    assert not server.requests


def test_sotopia_pi_drops_test_scenarios_and_clones_only_the_demonstrator(real_data, tmp_path):
    def record(name, task, *models):
        return export_record(Episode(name, task, dialogue_of("Hi.").turns), ["judge", *models])

    real = real_data / "sotopia_episodes" / "example_episodes.jsonl"
    broken = record("broken", TASK, "gpt-4", "gpt-4") | {"error": "turn 2 (seat 1): no reply"}
    records = [
        *read_lines(real),
        record("renamed", replace(Sotopia().tasks()[0], scenario_id="mine"), "gpt-4", "gpt-4"),
        record("expert", TASK, "gpt-4", "gpt-4-turbo"),
        record("mixed", replace(TASK, id="other"), "gpt-4", "mistral"),
        broken,
    ]
    source = SotopiaPi(path=write_lines(tmp_path / "pi.jsonl", records))
    assert [task.id for task in source.tasks()] == ["t", "other"]
    # It has no scores, which is an error to a reader of results but none to cloning.
    assert [(episode.id, episode.error) for episode in source.demonstrations()] == [("expert", None)]
    assert "21 episodes" in source.notes()[0]
    with pytest.raises(UserError, match="no episode outside"):
        SotopiaPi(path=real).check()


def test_missing_sotopia_pi_names_the_remedy(tmp_path, monkeypatch):
    monkeypatch.setenv("SOCIALEXP_DATA", str(tmp_path))
    with pytest.raises(UserError, match=r"set data\.path"):
        SotopiaPi().check()
