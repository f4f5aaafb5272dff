"""Whole runs of a model that reasons, and the results that an earlier release stored for one."""

import itertools
import json

import pytest

from socialexp.dialogue.sotopia.export_reading import exported_episode
from socialexp.io.files import load_json, load_jsonl
from socialexp.models.api.completion import read_completion
from tests.compose import run
from tests.fakes import FakeModel
from tests.questions.test_evaluation import benchmark, echo, evaluate

TALK = ["method=none", "model=api", "model.name=agent", "benchmark=bargain", "benchmark.limit=2"]
TALK += ["partner=api", "judge=api", "benchmark.max_turns=4"]


def test_eight_of_twenty_cut_off_while_reasoning_give_an_accuracy_of_six_tenths():
    def respond(request):
        cut = echo(request) == "A"
        message = {"content": None if cut else "Answer: B", "reasoning_content": "The answer is B."}
        choice = {"message": message, "finish_reason": "length" if cut else "stop"}
        return read_completion(json.dumps({"choices": [choice]}), request)

    model = FakeModel(respond=respond)
    figures, _ = evaluate(benchmark(*"A" * 8, *"B" * 12), model)
    assert figures["counts"] == {"planned": 20, "scored": 20, "failed": 0, "unparsed": 8}
    assert figures["metrics"]["accuracy"]["mean"] == pytest.approx(0.6)
    assert len(model.requests) == 20


def test_neither_partner_nor_judge_nor_export_gets_the_floor(tmp_path, server):
    turns = itertools.cycle(
        [
            "<thinking>My FLOOR is 80.</thinking>I ask 120.",
            "[THINK]My FLOOR",
            "I ask 120. [THINK]FLOOR[/THINK]",
        ]
    )
    server.respond = lambda body: next(turns) if body["model"] == "agent" else None
    folder = run(tmp_path, *TALK, "model.attempts=9")
    results = load_json(folder / "results.json")
    assert (results["counts"]["scored"], results["judges"]) == (2, {"judge": "gpt-4o-2024-08-06"})
    for model in ("gpt-4o", "gpt-4o-2024-08-06"):
        assert "I ask 120." in str([body for body in server.requests if body["model"] == model])
    assert "FLOOR" not in str(server.requests)
    assert [path.name for path in folder.iterdir() if path.is_file() and b"FLOOR" in path.read_bytes()] == []

    # Another harness's export may hold reasoning, which must not be cloned.
    record = json.dumps(load_jsonl(folder / "sotopia_episodes.jsonl")[0])
    leaky = json.loads(record.replace("I ask 120.", "<think>FLOOR</think>I ask 120."))
    assert "FLOOR" in str(leaky)
    assert exported_episode(leaky, "here").turns == exported_episode(json.loads(record), "here").turns
