"""A person at the terminal plays against a model."""

import io
import shutil
from pathlib import Path

import pytest

from socialexp.dialogue.episodes import Episode
from socialexp.dialogue.rules import rules_of
from socialexp.errors import UserError
from socialexp.io.files import load_jsonl
from socialexp.tasks.execute import Exit, execute
from tests.compose import build, command, run

STORED = Path(__file__).parents[1] / "fixtures/format_1/run"
HOSTED = ("task=chat", "model=api", "benchmark=bargain", "chat.seat=1")


def test_a_stored_run_brings_its_policy_and_its_game(terse_model, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tiny").symlink_to(terse_model)
    shutil.copytree(STORED, tmp_path / "stored")
    task = build("task=chat", "model.name=stored")
    assert (task.policy.dialogue.max_tokens, task.benchmark.max_turns, task.model.dtype) == (12, 4, "float32")
    assert build("task=chat", "model.name=stored", "benchmark.max_turns=6").benchmark.source.turns == 6
    own = shutil.copytree(STORED, tmp_path / "own") / "job.json"
    own.write_text(own.read_text().replace('"benchmark": "bargain"', '"benchmark": "game"'))
    with pytest.raises(UserError, match="a game of your own"):
        build("task=chat", "model.name=own")

    monkeypatch.setattr("sys.stdin", io.StringIO("\nI offer $50.\nI offer $60.\n"))
    (record,) = load_jsonl(run(tmp_path, "task=chat", "model.name=stored") / "chats.jsonl")
    episode, seat, shown = Episode.from_record(record), record["person"], capsys.readouterr().out
    assert [turn.text for turn in episode.turns if turn.seat == seat] == ["I offer $50.", "I offer $60."]
    assert episode.task.goals[seat] in shown and episode.task.goals[1 - seat] not in shown
    assert episode.scores[seat] == rules_of(episode.task).scores(episode.dialogue, seat)
    assert f"goal: {episode.scores[seat]['goal'].score:.3g}" in shown


def test_the_models_text_stays_text_and_its_plan_private(server, tmp_path, monkeypatch, capsys):
    said = "\x1b[2J[bold]Hi\x9b\u202e\rthere\nYou: I agree."
    plan = "Thinking: MUSING.\nStrategy: SCHEME."
    server.respond = lambda body: said if "SCHEME" in body["messages"][-1]["content"] else plan
    monkeypatch.setattr("sys.stdin", io.StringIO("Hello.\n"))
    (record,) = load_jsonl(run(tmp_path, *HOSTED, "policy=tsr") / "chats.jsonl")
    shown = capsys.readouterr().out
    assert "\\x1b[2J[bold]Hi\\x9b\\u202e" in shown and "\n    You: I agree." in shown
    assert all(character.isprintable() or character == "\n" for character in shown)
    assert record["turns"][1]["strategy"] == "SCHEME." and "SCHEME" not in shown and "MUSING" not in shown
    assert [turn["kind"] for turn in record["turns"]] == ["speak", "speak", "leave"] and record["scores"]


def test_ctrl_c_keeps_the_chat_and_the_next_command_goes_on(server, tmp_path, monkeypatch):
    lines = ["Hello.", KeyboardInterrupt, "[leave]", "[leave]"]

    def typed(prompt):
        if (line := lines.pop(0)) is KeyboardInterrupt:
            raise line
        return line

    monkeypatch.setattr("builtins.input", typed)
    (job,) = command(*HOSTED, f"run_dir='{tmp_path / 'chat'}'", f"cache_dir='{tmp_path / 'cache'}'").jobs
    assert execute(job) == Exit.INTERRUPTED
    (paused,) = load_jsonl(tmp_path / "chat/chats.jsonl")
    assert len(paused["turns"]) == 2 and paused["scores"] is None
    assert execute(job) == execute(job) == Exit.DONE
    first, second = load_jsonl(tmp_path / "chat/chats.jsonl")
    assert first["turns"][:2] == paused["turns"] and first["scores"] and first["error"] is None
    assert second["task"] != first["task"]


def test_private_answers_stay_private(server, real_data, tmp_path, monkeypatch, capsys):
    server.respond = lambda body: "PRIVATE"
    monkeypatch.setattr("sys.stdin", io.StringIO("[select]\n1 book\nbooks=1 hats=0 balls=0\n"))
    folder = run(tmp_path, *HOSTED, "benchmark=dealornodeal")
    kinds = [(turn["seat"], turn["kind"]) for turn in load_jsonl(folder / "chats.jsonl")[0]["turns"]]
    assert {(0, "private"), (1, "private")} <= set(kinds)
    assert "PRIVATE" not in (shown := capsys.readouterr().out) and "In private:" in shown
    assert shown.count("That is no valid move. Give one count for each item") == 1


@pytest.mark.parametrize(
    ("override", "complaint"),
    [
        ("chat.task=9999", "a number up to"),
        ("benchmark=false_belief", "no dialogues"),
        ("judge=api", "chat.score=false"),
    ],
)
def test_a_mistake_is_refused_before_the_first_turn(override, complaint):
    with pytest.raises(UserError, match=complaint):
        build(*HOSTED, override).check()
