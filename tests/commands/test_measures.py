"""Measures of what an agent learned, against values worked out by hand and by transformers."""

import re
import shutil
import sys
from pathlib import Path
from statistics import fmean

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import socialexp as package
from socialexp import Dialogue, LocalModel, Turn, UserError
from socialexp.dialogue.casting import EXAMPLE
from socialexp.dialogue.prompts import agent_messages
from socialexp.evaluation.drift import Drift
from socialexp.evaluation.measures import Repetition
from socialexp.io.files import load_json
from socialexp.models.roles import Rules
from socialexp.pipeline import code

OWN = Path(__file__).parents[2] / "examples/own_measure"


def talk(*texts):
    return Dialogue(EXAMPLE.task, tuple(Turn(at % 2, "speak", text) for at, text in enumerate(texts)))


def test_repetition_counts_only_what_the_seat_itself_said_before():
    dialogue = talk(
        "I want the two books.", "i want the two hats", "Yes, I want the two!", "No", "Deal", "no."
    )
    assert Repetition().values([(dialogue, 0), (dialogue, 1), (talk("Hi"), 1)]) == pytest.approx(
        [1 / 5, 1 / 4, None]
    )


def test_drift_is_the_readers_loss_on_the_seats_own_turns(tiny_model):
    tokenizer, network = (
        AutoTokenizer.from_pretrained(tiny_model()),
        AutoModelForCausalLM.from_pretrained(tiny_model()),
    )
    dialogue = talk("I offer 40.", "That is too low for me.", "Then 55, and no more.", "Deal.")

    def loss(seat):
        total = count = 0
        for index in (seat, seat + 2):
            seen = agent_messages(dialogue.before(index), seat)
            prompt = tokenizer.apply_chat_template(seen, add_generation_prompt=True)["input_ids"]
            said = [*tokenizer.encode(dialogue.turns[index].text), tokenizer.eos_token_id]
            labels = torch.tensor([[-100] * len(prompt) + said])
            total += network(torch.tensor([prompt + said]), labels=labels).loss.item() * len(said)
            count += len(said)
        return total / count

    drift = Drift(reader=LocalModel(name=str(tiny_model())))
    assert drift.values([(dialogue, 0), (talk("Hi"), 1), (dialogue, 1)]) == pytest.approx(
        [loss(0), None, loss(1)]
    )
    with pytest.raises(UserError, match="local model"):
        Drift(reader=Rules()).check()


def test_adding_or_editing_a_measure_from_outside_plays_nothing_again(
    socialexp, server, tmp_path, monkeypatch
):
    own = shutil.copytree(OWN, tmp_path / "own")
    monkeypatch.syspath_prepend(own)
    monkeypatch.delitem(sys.modules, "asking", raising=False)
    server.respond = lambda body: "I offer $9." if "How are" in str(body) else "How are you?"
    play = (
        "--config-dir",
        "own/conf",
        "method=none",
        "scale=laptop",
        "model=api",
        "benchmark.limit=4",
        "run_dir=run",
    )
    assert socialexp(*play)[0] == 0
    server.respond = lambda body: pytest.fail("A reply was bought.")

    def measured():
        status, printed = socialexp(*play, "measures=[repetition,questions]")
        del sys.modules["asking"]
        assert status == 0, printed
        found = package.load(tmp_path / "run").behaviour().set_index("measure")["after"]
        return re.findall(r"(\w+): running", printed), found["questions"]

    asking = [
        fmean("?" in turn.text for turn in episode.turns if turn.seat in episode.seats)
        for episode in package.load(tmp_path / "run").episodes
    ]
    assert measured() == (["measure", "measure"], pytest.approx(fmean(asking))) and 0 < fmean(asking) < 0.5
    (own / "asking.py").write_text((own / "asking.py").read_text().replace('"?" in', '"?" not in'))
    code.look_again()  # As a new process would.
    assert measured() == (["measure"], pytest.approx(1 - fmean(asking)))

    with pytest.raises(UserError, match="false_belief has none"):
        socialexp("method=none", "model=api", "benchmark=false_belief", "measures=repetition")


def test_another_clone_reads_the_talk_before_and_after_rl_and_is_no_part_of_training(
    socialexp, small, tmp_path
):
    command = (*small("savoir"), "evaluate_before=true", "measures=drift", "run_dir=run")
    status, printed = socialexp(*command)
    assert status == 0 and printed.count("cloning: running") == 2, printed
    result = package.load(tmp_path / "run")
    drift = result.behaviour().set_index("measure").loc["drift"]
    assert drift["before"] > 0 and drift["change"] == pytest.approx(drift["after"] - drift["before"])

    curves = result.curves()
    assert curves.query("stage == 'cloning'")["step"].tolist() == [1]
    stages = [
        stage for stage in load_json(tmp_path / "run/results.json")["stages"] if stage["name"] != "evaluation"
    ]
    tokens = sum(
        t["prompt_tokens"] + t["completion_tokens"] for stage in stages for t in stage["usage"].values()
    )
    assert curves.iloc[-1]["total/tokens"] == tokens > 0
    assert curves.iloc[-1]["total/episodes"] == result.table().iloc[0]["episodes_played"]
