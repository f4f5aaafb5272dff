"""API models play both games through the loopback server, and what cannot work is refused early."""

import json
import re

import pytest
from scipy.stats import pearsonr

from socialexp.dialogue.games.dealornodeal import QUESTION
from socialexp.errors import UserError
from socialexp.io.files import load_json, load_jsonl
from tests.compose import build, run

API = ("method=none", "model=api")


def camping(body):
    heard = body["messages"][-1]["content"]
    wanted = re.search(r"^(\w+) 5:", body["messages"][0]["content"], re.M)[1]
    share = "food=0 water=0 firewood=0".replace(f"{wanted}=0", f"{wanted}=3")
    return "Gladly! [accept]" if "[submit]" in heard else f"How is this? [submit] {share}"


def dividing(body):
    if not body["messages"][-1]["content"].endswith(QUESTION):
        return "Books to whoever reads. [select]"
    return (
        "books=2 hats=0 balls=0" if "book=4" in body["messages"][0]["content"] else "books=0 hats=1 balls=1"
    )


@pytest.mark.parametrize(
    ("game", "respond", "points", "people"),
    [("casino", camping, (15 + 27) / 2, 21), ("dealornodeal", dividing, 8, 8)],
)
def test_an_api_model_makes_a_deal(game, respond, points, people, server, made_data, tmp_path):
    server.respond = respond
    folder = run(tmp_path, *API, f"benchmark={game}", "benchmark.repeats=2")
    results = load_json(folder / "results.json")
    assert results["counts"]["failed"] == 0 and results["protocol"]["partner"] == "clone"
    assert [results["metrics"][name]["mean"] for name in ("points", "agreed")] == [points, 1]
    assert results["people"]["points"]["mean"] == people
    assert "CC BY" in results["notes"][0] and "people (reference)" in (folder / "table.md").read_text()


@pytest.mark.parametrize(("game", "points"), [("casino", 5), ("dealornodeal", 0)])
@pytest.mark.parametrize("reply", ["Lovely weather.", "[leave]", "[pass]", "[select] [submit] [accept]"])
def test_talk_that_agrees_on_nothing_is_scored(game, points, reply, server, made_data, tmp_path):
    server.respond = lambda body: reply
    results = load_json(run(tmp_path, *API, f"benchmark={game}", "benchmark.max_turns=3") / "results.json")
    assert results["counts"]["failed"] == 0 and "pareto" not in results["metrics"]
    assert [results["metrics"][name]["mean"] for name in ("points", "agreed")] == [points, 0]


def test_people_are_no_reference_under_another_judge(made_data):
    assert build(*API, "benchmark=casino", "judge=api").benchmark.people() == {}


@pytest.mark.parametrize("game", ["casino", "dealornodeal"])
@pytest.mark.parametrize(
    ("overrides", "complaint"),
    [
        (["method=sotopia_rl"], "train_judge=rules can rate utterances only in bargain.*credit=uniform"),
        (["method=savoir", "method.credit.weights.knowledge=1"], "scores only goal"),
        (["method=cloning", "data.validation.split=train"], "also in data.validation"),
    ],
)
def test_what_rules_cannot_do_is_refused_before_any_work(game, overrides, complaint, made_data, server):
    with pytest.raises(UserError, match=complaint):
        build(*overrides, "model=nano", f"data={game}", f"benchmark={game}").check()


def test_rules_write_no_plans_for_casino(made_data, server):
    with pytest.raises(UserError, match=r"teacher=rules .* not in casino.*teacher=api"):
        build("method=lhrl_vgr", "train_judge=api", "model=nano", "data=casino", "benchmark=casino").check()


def test_a_game_without_a_script_has_none_for_a_panel_either(made_data):
    with pytest.raises(UserError, match=r"partner.members.own=rules needs a scripted player.*own=clone"):
        build("method=none", "benchmark=dealornodeal", "partner=panel", "+partner.members.own=rules").check()


@pytest.mark.parametrize("choice", ["credit=uniform", "train_judge=api"])
def test_the_remedies_pass(choice, made_data, server):
    build("method=sotopia_rl", choice, "model=nano", "data=casino", "benchmark=casino").check()


CALIBRATE = ("task=calibrate", "calibrate.ratings=casino", "judge=api")


def test_calibration_compares_each_seat_with_its_own_person(server, made_data, tmp_path, capsys):
    server.respond = lambda body: json.dumps(
        {
            f"agent_{seat}_{name}": {"reason": "So.", "score": score}
            for seat, scores in ((1, (4, 2)), (2, (2, 2)))
            for name, score in zip(("satisfaction", "liking"), scores, strict=True)
        }
    )
    found = load_json(run(tmp_path, *CALIBRATE) / "calibration.json")
    satisfaction, liking = found["dimensions"]["satisfaction"], found["dimensions"]["liking"]
    assert satisfaction["correlation"]["mean"] == pytest.approx(1) and satisfaction["people"] is None
    assert (satisfaction["bias"]["mean"], liking["bias"]["mean"], liking["correlation"]) == (-1, -2, None)
    assert len(server.requests) == 2 and "Undecided" not in str(server.requests)
    assert "Between two people" not in capsys.readouterr().out
    assert not (tmp_path / "cache/calibrations").exists()  # It says nothing of SOTOPIA's dimensions.


def test_calibration_on_the_real_ratings(server, real_data, tmp_path):
    folder = run(tmp_path, *CALIBRATE, "calibrate.limit=12")
    rows = load_jsonl(folder / "calibration.jsonl")
    pairs = [(r["scores"][s]["liking"]["score"], *r["people"][s]["liking"]) for r in rows for s in (0, 1)]
    found = load_json(folder / "calibration.json")["dimensions"]["liking"]["one_person"]
    assert (found["n"], found["mean"]) == (24, pytest.approx(pearsonr(*zip(*pairs, strict=True))[0]))


@pytest.mark.parametrize(
    ("change", "complaint"), [("judge=rules", "Use judge=api"), ("calibrate.of=credit", "no utterances")]
)
def test_what_cannot_be_calibrated_on_casino(change, complaint):
    with pytest.raises(UserError, match=complaint):
        build(*CALIBRATE, change).check()
