"""SOTOPIA's episode export, read and written."""

from collections import Counter
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from socialexp.dialogue.dimensions import DIMENSIONS, with_overall
from socialexp.dialogue.episodes import Episode
from socialexp.dialogue.sotopia.export import export_record
from socialexp.dialogue.sotopia.export_reading import exported_episode, read_export
from socialexp.dialogue.sotopia.tasks import Sotopia
from socialexp.errors import UserError
from socialexp.models.rating import Rating
from tests.dialogue.samples import (
    TASK,
    dialogue_of,
    dialogues,
    json_values,
    quick,
    read_lines,
    texts,
    write_lines,
)

MODELS = ["judge", "first", "second"]
SCORES = tuple(
    {name: Rating(getattr(s, end), "As said.") for name, s in DIMENSIONS.items()} for end in ("low", "high")
)
RECORD = export_record(Episode("e", TASK, dialogue_of("Hi.", ("leave", "")).turns, SCORES), MODELS)


@pytest.fixture(scope="module")
def examples(real_data):
    return read_lines(real_data / "sotopia_episodes" / "example_episodes.jsonl")


def test_real_episodes_are_read(examples):
    episodes = [exported_episode(record, "here") for record in examples]
    tasks = {(task.scenario_id, *(c.name for c in task.characters)): task for task in Sotopia().tasks()}
    for record, episode in zip(examples, episodes, strict=True):
        assert len(episode.turns) == len(record["raw_messages"]) - 1
        assert [turn.seat for turn in episode.turns] == [index % 2 for index in range(len(episode.turns))]
        for scores, rewards in zip(episode.scores, record["rewards"], strict=True):
            assert with_overall(scores)["overall"] == pytest.approx(rewards["overall_score"])
            assert all(rating.score == rewards[name] and rating.reason for name, rating in scores.items())
        task = tasks[record["environment_id"], *record["agents_background"]]
        assert (episode.task.goals, episode.task.judge_notes) == (task.goals, task.judge_notes)
        assert [c.secret for c in episode.task.characters] == [c.secret for c in task.characters]
        assert episode.task.relationship == min(task.relationship, 3)
    assert len(Counter(turn.kind for episode in episodes for turn in episode.turns)) == 5


def test_real_episodes_are_written_as_upstream_wrote_them(examples):
    def actions(record):
        return [[list(m) for m in messages if m[0] != "Environment"] for messages in record["raw_messages"]]

    for record in examples:
        episode = exported_episode(record, "here")
        written = export_record(episode, MODELS)
        assert actions(written) == actions(record)
        assert written["rewards"] == [pytest.approx(rewards) for rewards in record["rewards"]]
        assert exported_episode(written, "here").turns == episode.turns


def test_a_real_transcript_alone_gives_the_same_actions(examples):
    for record in examples:
        whole, alone = (exported_episode(record | change, "here") for change in ({}, {"raw_messages": None}))
        assert [t for t in alone.turns if t.kind != "none"] == [t for t in whole.turns if t.kind != "none"]


def test_seats_alternate_in_real_transcripts_without_raw_messages(real_data):
    episodes = list(read_export(real_data / "sotopia_episodes" / "rated_utterance_episodes.jsonl"))
    assert len(episodes) == 30
    assert all(turn.seat == index % 2 for episode, _ in episodes for index, turn in enumerate(episode.turns))


@quick
@given(dialogues)
def test_any_episode_survives_the_export(dialogue):
    episode = Episode("e", TASK, dialogue.turns, SCORES)
    record = export_record(episode, MODELS)
    assert exported_episode(record, "here") == episode
    alone = exported_episode(record | {"raw_messages": None}, "here")
    taken = [[(t.seat, t.kind) for t in turns if t.kind != "none"] for turns in (alone.turns, dialogue.turns)]
    assert taken[0] == taken[1]


def test_the_order_of_keys_does_not_decide_the_seats():
    turned = {key: dict(reversed(RECORD[key].items())) for key in ("agents_background", "social_goals")}
    assert exported_episode(RECORD | turned, "here") == exported_episode(RECORD, "here")


def test_a_secret_after_a_curly_apostrophe_stays_secret():
    curled = {name: text.replace("'", "’") for name, text in RECORD["agents_background"].items()}
    assert exported_episode(RECORD | {"agents_background": curled}, "here").task == TASK


def test_rewards_as_dicts_or_pairs():
    pairs = [[rewards["overall_score"], rewards] for rewards in RECORD["rewards"]]
    for rewards in (RECORD["rewards"], pairs):
        assert exported_episode(RECORD | {"rewards": rewards}, "here").scores == SCORES


@pytest.mark.parametrize("failed", [0, 0.0, [0, {"goal": 11}], {"goal": "high"}, {"goal": None}, {}])
def test_a_failed_judge_call_in_an_export_is_no_zero(failed):
    for rewards in ([failed, failed], [RECORD["rewards"][0], failed]):
        episode = exported_episode(RECORD | {"rewards": rewards}, "here")
        assert (episode.scores, len(episode.turns)) == (None, 2)
        assert "no valid scores" in episode.error


@pytest.mark.parametrize("gap", ["\n", "\r\n", "\n\n"])
def test_plain_lines_are_speech(gap):
    lines = gap.join(["Ann Lee: Good day.", "Bo Müller: Flour? It is dear.", "Ann Lee: [action] pays"])
    episode = exported_episode(RECORD | {"raw_messages": None, "social_interactions": lines}, "here")
    assert episode.turns == dialogue_of("Good day.", "Flour? It is dear.", ("action", "pays")).turns


def test_a_failed_episode_keeps_its_cause():
    episode = Episode("e", TASK, dialogue_of("Hi.").turns, None, "turn 2 (seat 1): no reply")
    assert exported_episode(export_record(episode, MODELS), "here") == episode


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"scenario": None}, "line 2: scenario"),
        ({"social_goals": {"Ann": "x", "Bo": "y"}}, "line 2: social_goals must name the same"),
        ({"raw_messages": None, "social_interactions": None}, "line 2: an episode needs"),
        ({"raw_messages": [[["Cy", "Environment", "did nothing"]]]}, "line 2: 'Cy' takes a turn"),
        ({"format": 2}, "upgrade socialexp"),
    ],
)
def test_a_bad_record_is_named(tmp_path, change, message):
    with pytest.raises(UserError, match=message):
        list(read_export(write_lines(tmp_path / "export.jsonl", [RECORD, RECORD | change])))


@quick
@given(st.dictionaries(st.sampled_from(list(RECORD)), json_values, max_size=2), texts)
def test_any_record_is_an_episode_or_a_clear_error(change, transcript):
    for record in (RECORD | change, RECORD | {"raw_messages": None, "social_interactions": transcript}):
        with suppress(UserError):
            episode = exported_episode(record, "here")
            assert exported_episode(export_record(episode, MODELS), "here").turns == episode.turns
