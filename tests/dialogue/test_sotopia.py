"""The real SOTOPIA files. What is expected is read from them here, without the package's readers."""

import hashlib
import re
import threading
from collections import Counter
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from socialexp.dialogue.held_out import fingerprints, sotopia_fingerprints
from socialexp.dialogue.prompts import agent_messages, judge_messages
from socialexp.dialogue.sotopia.export_reading import read_export
from socialexp.dialogue.sotopia.tasks import FILES, Sotopia
from socialexp.dialogue.state import Dialogue, Turn
from socialexp.errors import UserError
from socialexp.evaluation.dialogue import DialogueBenchmark
from socialexp.io import downloads
from socialexp.io.files import load_json, load_jsonl
from socialexp.models.roles import SelfPlay
from tests.compose import build, run
from tests.dialogue.samples import read_lines, text_of
from tests.fakes import FakeModel
from tests.server import is_test_call

HARD = ("method=none", "benchmark=sotopia_hard", "model=api", "partner=api", "judge=api")


@pytest.fixture(scope="module")
def tasks(real_data):
    return Sotopia().tasks()


@pytest.fixture(scope="module")
def originals(real_data):
    """By task id: the scenario's record, and its two characters'."""
    scenarios, combos, people = (read_lines(real_data / "sotopia" / name) for name in FILES)
    scenarios, people = {s["env_id"]: s for s in scenarios}, {p["agent_id"]: p for p in people}
    return {c["combo_id"]: (scenarios[c["env_id"]], [people[a] for a in c["agent_ids"]]) for c in combos}


def plain(text):
    return re.sub(r"</?\w+>", "", text).strip().strip('"')


def judge_only(scenario):
    return [text.strip() for text in re.findall(r'<p viewer="environment">(.*?)</p>', scenario["scenario"])]


def test_no_agent_sees_the_partners_secret_or_goal_or_the_judges_text(tasks, originals):
    checked = Counter()
    for task in tasks:
        scenario, people = originals[task.id]
        goals = [plain(goal) for goal in scenario["agent_goals"]]
        dialogue = Dialogue(task, tuple(Turn(index % 2, "speak", "Hello.") for index in range(4)))
        judged = text_of(judge_messages(dialogue))
        for seat in (0, 1):
            seen = text_of(agent_messages(dialogue.before(2 + seat), seat))
            hidden = {"secret": people[1 - seat]["secret"].strip(), "viewer": "".join(judge_only(scenario))}
            hidden["goal"] = goals[1 - seat] if goals[0] != goals[1] else ""
            for kind, text in hidden.items():
                if text:
                    assert text not in seen, (task.id, kind)
                    assert text in judged, (task.id, kind)
                    checked[kind] += 1
            assert goals[seat] in seen
            assert people[seat]["secret"].strip() in seen
            assert plain(scenario["scenario"].partition("<p ")[0]) in seen
            assert not re.search(r"</?\w+[ >]", seen)
    assert checked == {"secret": 900, "goal": 880, "viewer": 100}


def test_real_profiles_show_by_relationship(tasks, originals):
    for task in tasks:
        scenario, people = originals[task.id]
        closeness = int(scenario["relationship"])
        for seat in (0, 1):
            seen, other = text_of(agent_messages(Dialogue(task), seat)), people[1 - seat]
            assert f"{other['first_name']} {other['last_name']}" in seen
            assert (other["public_info"].strip() in seen) == (closeness >= 2)
            assert (other["personality_and_values"].strip() in seen) == (closeness >= 3)


@pytest.mark.parametrize(
    ("hard", "seats", "self_play", "episodes", "scenarios"),
    [
        (False, "listed", False, 900, 90),
        (False, "listed", True, 450, 90),
        (True, "listed", False, 100, 14),
        (True, "both", False, 140, 14),
        (True, "both", True, 70, 14),
    ],
)
def test_the_number_of_episodes(real_data, hard, seats, self_play, episodes, scenarios):
    partner = SelfPlay() if self_play else FakeModel()
    benchmark = DialogueBenchmark(
        name="b", source=Sotopia(hard=hard), partner=partner, judge=FakeModel(), seats=seats
    )
    matches = benchmark.matches()
    assert len(matches) == len({match.id for match in matches}) == episodes
    assert len({match.task.scenario_id for match in matches}) == scenarios
    assert benchmark.protocol()["seats"] == seats


def test_the_shipped_fingerprints_are_those_of_the_real_tasks(tasks):
    assert sotopia_fingerprints() == set().union(*map(fingerprints, tasks))


def test_sotopia_hard_runs_against_a_server(real_data, originals, server, tmp_path):
    overrides = (*HARD, "model.name=ours", "partner.name=theirs", "benchmark.max_turns=4")
    planned = Counter({calls.model: calls.count for calls in build(*overrides).evaluation.calls()})
    folder = run(tmp_path, *overrides)
    results, rows = load_json(folder / "results.json"), load_jsonl(folder / "episodes.jsonl")

    assert [results["counts"][name] for name in ("planned", "scored", "failed")] == [100, 100, 0]
    assert Counter(tuple(row["seats"]) for row in rows) == {(0,): 55, (1,): 45}
    goal = results["metrics"]["goal"]
    assert goal["mean"] == pytest.approx(sum(r["scores"][r["seats"][0]]["goal"]["score"] for r in rows) / 100)
    assert goal["low"] < goal["mean"] < goal["high"]
    assert goal["clusters"] == 14
    requests = [body for body in server.requests if not is_test_call(body)]
    assert Counter(body["model"] for body in requests) == planned
    assert {(b["model"] in ("ours", "theirs"), b["temperature"]) for b in server.requests} == {
        (True, 1),
        (False, 0),
    }

    secrets = {person["secret"].strip() for _, people in originals.values() for person in people}
    for body in requests:
        told = sum(
            secret in body["messages"][0]["content"] + body["messages"][1]["content"] for secret in secrets
        )
        assert told == (1 if body["model"] in ("ours", "theirs") else 2)

    for row, (episode, models) in zip(rows, read_export(folder / "sotopia_episodes.jsonl"), strict=True):
        assert episode.record().items() <= row.items()
        assert models.index("ours") == row["seats"][0]


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A loopback server in place of the manifest's addresses, and an empty download cache."""
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *arguments):
            asked.append(self.path)

    (tmp_path / "good").write_bytes(b"pinned")
    (tmp_path / "changed").write_bytes(b"something else")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as host:
        threading.Thread(target=host.serve_forever, args=(0.01,), daemon=True).start()
        url, sha256 = f"http://127.0.0.1:{host.server_port}", hashlib.sha256(b"pinned").hexdigest()
        entries = {
            f"set/{name}": {"url": f"{url}/{name}", "sha256": sha256} for name in ("good", "changed", "gone")
        }
        monkeypatch.setattr(downloads, "manifest", lambda: entries)
        monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "downloads")
        monkeypatch.delenv("SOCIALEXP_DATA", raising=False)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield asked
        host.shutdown()
    downloads._download.cache_clear()


def test_a_download_is_kept_and_fetched_again_if_damaged(mirror):
    for damage, requests in ((False, 1), (True, 1), (False, 2)):
        downloads._download.cache_clear()
        path = downloads.data_file("set/good")
        assert (path.read_bytes(), len(mirror)) == (b"pinned", requests)
        if damage:
            path.write_bytes(b"pin")


@pytest.mark.parametrize(("name", "message"), [("changed", "pinned SHA-256"), ("gone", "set SOCIALEXP_DATA")])
def test_a_changed_or_missing_download_is_never_used(mirror, tmp_path, name, message):
    with pytest.raises(UserError, match=message):
        downloads.data_file(f"set/{name}")
    assert not list((tmp_path / "downloads" / "set").iterdir())


def test_the_pins_are_commits_and_the_hashes_of_the_real_files(real_data):
    pinned = {name: entry for name, entry in downloads.manifest().items() if name.startswith("sotopia")}
    assert {f"sotopia/{name}" for name in FILES} <= pinned.keys()
    for name, entry in pinned.items():
        assert re.match(r"https://.+/[0-9a-f]{40}/", entry["url"])
        if "human_ratings" not in name:  # A copy of those may have the raters' ids blanked.
            assert hashlib.sha256((real_data / name).read_bytes()).hexdigest() == entry["sha256"]


def test_a_data_folder_without_the_files_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setenv("SOCIALEXP_DATA", str(tmp_path))
    with pytest.raises(UserError, match=r"environment_profiles\.jsonl is missing"):
        Sotopia().check()
