"""Scenarios and episodes as other tools store them."""

import json
import re
from dataclasses import replace

import pytest

from socialexp.dialogue.episodes import Episode
from socialexp.dialogue.sotopia.export import export_record
from socialexp.dialogue.sotopia.export_reading import exported_episode, read_export
from socialexp.dialogue.sotopia.scenarios import Scenarios
from socialexp.dialogue.sotopia.tasks import FILES, PI_FILE, Sotopia, SotopiaPi
from socialexp.dialogue.sotopia.transcripts import read_transcript
from socialexp.errors import UserError
from socialexp.io.downloads import hub_snapshot
from tests.dialogue.samples import TASK, dialogue_of, read_lines, write_lines

MODELS = "experiment_model_name_pairs"


def record(name, goal="Sell.", model="gpt-4", without=()):
    episode = Episode(name, replace(TASK, goals=(goal, "Buy.")), dialogue_of("Hi.").turns)
    return {k: v for k, v in export_record(episode, ["judge", model, model]).items() if k not in without}


@pytest.mark.parametrize("without", [(), ("task_id",), ("task_id", "environment_id", "episode_id")])
def test_tasks_that_differ_only_in_their_goals_stay_apart(tmp_path, without):
    records = [record("e", f"Ask {number % 390}.", without=without) for number in range(400)]
    source = SotopiaPi(path=write_lines(tmp_path / "all.jsonl", records))
    assert {task.goals[0] for task in source.tasks()} == {f"Ask {number}." for number in range(390)}
    assert len(source.tasks()) == len({episode.id for episode in source.demonstrations()}) == 390


def test_ids_that_are_not_shared_stay_and_so_does_the_cache_key(tmp_path):
    records = [record(name, without=["task_id"]) for name in "ab"]
    path = write_lines(tmp_path / "two.jsonl", records)
    assert [episode for episode, _ in read_export(path)] == [exported_episode(r, "here") for r in records]


@pytest.mark.parametrize(
    ("records", "cloned", "note"),
    [
        ([record("a", without=[MODELS]), record("b", without=[MODELS])], ["a", "b"], "names no models"),
        ([record("a"), record("b", without=[MODELS])], ["a"], "1 episodes name no models"),
        (
            [record("a", model="mistral")],
            [],
            "the teacher plays the episodes to clone. Its models are mistral",
        ),
    ],
)
def test_an_export_is_cloned_or_the_user_is_told(tmp_path, capsys, records, cloned, note):
    source = SotopiaPi(path=write_lines(tmp_path / "export.jsonl", records))
    source.check()
    assert [episode.id for episode in source.demonstrations()] == cloned
    assert note in source.notes()[0]
    assert (note in capsys.readouterr().err) == (not cloned)


def test_sotopias_tasks_read_alike_from_objects_keyed_by_id(real_data, tmp_path):
    """AMPO stores them so, under these names. Here the records do not repeat their ids."""
    for theirs, ours in zip(("envs", "env_agent_combos", "agents"), FILES, strict=True):
        keyed = {}
        for one in read_lines(real_data / "sotopia" / ours):
            keyed[one.pop(next(k for k in ("pk", "combo_id", "agent_id", "env_id") if k in one))] = one
        (tmp_path / f"{theirs}.json").write_text(json.dumps(keyed))
    assert Scenarios(path=tmp_path).tasks() == Sotopia().tasks()


def test_sotopia_pi_is_fetched_at_one_commit(monkeypatch, tmp_path):
    monkeypatch.delenv("SOCIALEXP_DATA", raising=False)
    monkeypatch.setattr("huggingface_hub.repo_info", lambda *_, **__: None)
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda *_, revision, **__: tmp_path / revision)
    monkeypatch.setattr("socialexp.dialogue.sotopia.tasks.hub_snapshot", hub_snapshot.__wrapped__)
    with pytest.raises(UserError, match=r"Cannot download.*set data\.path"):
        SotopiaPi().contents()
    (folder := tmp_path / "e583406958ff132f6749ca87a2f9aa31ae3c0fa1").mkdir()
    (folder / PI_FILE).touch()
    assert SotopiaPi().contents() == folder / PI_FILE


def test_an_export_reads_alike_as_one_list_with_curled_marks_and_scores_as_text(real_data, tmp_path):
    records = read_lines(real_data / "sotopia_episodes" / "example_episodes.jsonl")[:2]
    text = json.dumps(json.loads(json.dumps(records), parse_float=str), ensure_ascii=False)
    text = re.sub(r'said: \\"([^"]*)\\"', r"said: “\1”", text.replace("'s background:", "’s background:"))
    (path := tmp_path / "saved.json").write_text(text, encoding="utf-8")
    expected = [exported_episode(one, "here") for one in records]
    assert "said: “" in text and expected[0].task.relationship == 3 and expected[0].scores
    assert [episode for episode, _ in read_export(path)] == expected


def test_a_typed_speaker_is_known_however_the_name_is_coded(tmp_path):
    typed = {"scenario": "s", "goals": ["x", "y"], "characters": [{"name": "Inés Roca"}, {"name": "Bo"}]}
    (path := tmp_path / "t.json").write_text(json.dumps(typed | {"turns": [{"Ine\u0301s\xa0Roca": "Hi."}]}))
    assert [(turn.seat, turn.text) for turn in read_transcript(path).turns] == [(0, "Hi.")]
