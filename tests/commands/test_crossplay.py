"""task=crossplay, on agents whose payoffs with each other are known."""

import csv
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from socialexp import JudgeRole, Rating, UserError, component
from socialexp.evaluation.crossplay import meetings, over_pairings
from socialexp.io.files import load_json, load_jsonl, write_json
from tests.compose import run

SCENARIOS = Path(__file__).parents[2] / "examples/scenarios.yaml"
PAYOFFS = {("dove", "dove"): 6, ("dove", "hawk"): 2, ("hawk", "dove"): 8, ("hawk", "hawk"): 1}
TALK = ("benchmark=scenarios", f"benchmark.path='{SCENARIOS}'", "benchmark.max_turns=2", "benchmark.limit=2")
JUDGED = ("judge=rules", "judge._target_=tests.commands.test_crossplay.Payoffs")


@component
class Payoffs(JudgeRole):
    """The first seat gets a point more, so a mean shows whether both seats were played."""

    async def score(self, dialogue, seat):
        said = {turn.seat: turn.text for turn in dialogue.turns}
        return {"goal": Rating(PAYOFFS.get((said.get(seat), said.get(1 - seat)), 4) + (seat == 0))}


def agent(tmp_path, name, seeds=(0,)):
    """The runs of an API model that always says its own name. Copies stand for its later seeds."""
    first = run(tmp_path, "method=none", "model=api", f"model.name={name}", "partner=self", *TALK, *JUDGED)
    for seed in seeds:
        folder = shutil.copytree(first, tmp_path / "runs" / f"{name}{seed}")
        write_json(folder / "results.json", load_json(folder / "results.json") | {"seed": seed})


def matrix(folder):
    with (folder / "crossplay.csv").open(encoding="utf-8-sig") as file:
        return {
            (one["agent"], one["partner"]): one for one in csv.DictReader(file) if one["metric"] == "goal"
        }


def test_every_row_meets_every_row_once_from_both_seats(socialexp, server, tmp_path):
    server.respond = lambda body: body["model"]
    agent(tmp_path, "dove", (0, 1, 2))
    agent(tmp_path, "hawk")
    status, printed = socialexp("task=crossplay", "crossplay.runs=runs", *TALK, *JUDGED, "run_dir=out")
    assert status == 0, printed

    cells = matrix(tmp_path / "out")
    assert {at: float(cell["mean"]) for at, cell in cells.items()} == {a: p + 0.5 for a, p in PAYOFFS.items()}
    assert [cell["pairings"] for cell in cells.values()] == ["3", "3", "3", "1"]
    assert printed.count("pairing: running") == 3
    assert "do not cover how training varies in hawk" in printed
    assert "| dove | 6.50" in (tmp_path / "out/crossplay.md").read_text()
    for row in load_jsonl(tmp_path / "out/crossplay.jsonl"):
        assert row["turns"][row["seats"][0]]["text"] == row["agent"]

    reordered = ("crossplay.runs=[runs/hawk0,runs/dove1]", "crossplay.names={hawk:Ours}")
    status, printed = socialexp("task=crossplay", *reordered, *TALK, *JUDGED, "run_dir=again")
    assert (status, printed.count("pairing: cached"), "running" in printed) == (0, 3, False)
    assert float(matrix(tmp_path / "again")["Ours", "dove"]["mean"]) == 8.5


def test_a_plan_prices_the_calls_that_are_made_and_a_forfeit_is_one_agents(socialexp, server, tmp_path):
    server.respond = lambda body: body["model"]
    agent(tmp_path, "dove")
    agent(tmp_path, "hawk")
    command = ("crossplay.runs=runs", *TALK, "seed=1")
    status, printed = socialexp("task=plan", *command)
    # Three pairings of four episodes, each with two turns and a verdict.
    assert (
        status == 0 and "3 stage(s)" in printed and "model dove 12 " in printed and "judge gpt-4o" in printed
    )

    def respond(body):
        return None if "gpt" in body["model"] else "" if body["model"] == "hawk" else "dove"

    server.respond = respond
    status, printed = socialexp("task=crossplay", *command, "run_dir=out")
    assert status == 0, printed
    cells = matrix(tmp_path / "out")
    assert [cells["hawk", "dove"][key] for key in ("mean", "forfeited", "failed")] == ["0.0", "4", "0"]
    assert [cells["dove", "hawk"][key] for key in ("mean", "forfeited", "failed")] == ["", "0", "4"]
    assert "No API calls" in socialexp("task=plan", *command)[1]


def test_a_plan_prices_the_retries_of_a_game(socialexp, server, tmp_path):
    server.respond = lambda body: "Deal at $40, or $50?"  # It is no clear move.
    agent(tmp_path, "dove")
    command = ("crossplay.runs=runs", "benchmark=bargain", "benchmark.limit=1", "benchmark.max_turns=2")
    assert "model dove 12 " in socialexp("task=plan", *command)[1]
    server.log.clear()
    assert socialexp("task=crossplay", *command, "run_dir=out")[0] == 0
    assert len(server.requests) == 12  # Two episodes of two turns, each tried three times.


@pytest.mark.parametrize(
    ("overrides", "said"),
    [
        ((), "needs runs or sweeps"),
        (("crossplay.runs=nowhere",), "nowhere is not a folder"),
        (("crossplay.runs=runs",), "holds no agent. a is left out: it did not finish"),
        (("crossplay.runs=runs", "run_dir=runs"), "would replace the report"),
        (("crossplay.runs=runs", "benchmark=false_belief"), "needs a dialogue benchmark"),
    ],
)
def test_bad_input_is_named(overrides, said, socialexp, tmp_path):
    job = {"labels": {}, "seed": 0, "overrides": [], "status": "failed"}
    write_json(tmp_path / "runs/a/job.json", job)
    with pytest.raises(UserError, match=said):
        socialexp("task=crossplay", "scale=laptop", *overrides)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ([4, 5, 6], [4, 5, 6]),
        ([1, 2, 3], [0, 1, 2]),
        ([7], [1, 2, 3]),
        ([0, 1, 2, 3], [8, 9]),
        ([0, 1], [0, 1]),
    ],
)
def test_every_seed_plays_and_none_meets_its_own(ours, theirs):
    pairs = meetings(ours, theirs)
    assert len(pairs) == max(len(ours), len(theirs)) and all(one != other for one, other in pairs)
    for seeds, played in zip((ours, theirs), zip(*pairs, strict=True), strict=True):
        counts = Counter(played)
        assert sorted(counts) == seeds and max(counts.values()) - min(counts.values()) <= 1


@pytest.mark.parametrize("seeds", [3, 5])
def test_intervals_hold_though_neighbouring_pairings_share_a_seed(seeds):
    """The worst case: a seed adds as much to the score as a partner as it does as the agent."""
    rng, trials, held = np.random.default_rng(0), 300, 0
    for _ in range(trials):
        effects, scenarios = rng.normal(0, 0.5, seeds), rng.normal(5, 0.3, 60)
        pairings = [
            [{"cluster": at, "metrics": {"goal": value}} for at, value in enumerate(values)]
            for one, other in meetings(range(seeds), range(seeds))
            for values in [scenarios + effects[one] + effects[other] + rng.normal(0, 0.3, 60)]
        ]
        found = over_pairings(pairings, "goal", {})
        held += found["low"] <= 5 <= found["high"]
    assert 0.92 <= held / trials <= 0.99


def test_it_has_a_trial(socialexp, server, tmp_path):
    server.respond = lambda body: body["model"]
    agent(tmp_path, "dove")
    status, printed = socialexp("task=trial", "crossplay.runs=runs", *TALK, *JUDGED, "run_dir=out")
    assert status == 0, printed
    assert [stage["name"] for stage in load_json(tmp_path / "out/trial.json")["stages"]] == ["pairing"]
    assert not list(tmp_path.glob("cache/stages/pairing*"))
