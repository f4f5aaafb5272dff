"""`task=plan` against what runs then ask of a server."""

from collections import Counter
from pathlib import Path

from socialexp.dialogue.rules import game_of
from socialexp.io.files import load_json
from socialexp.tasks.plan import costs, local_use, steps
from tests.compose import build, command, run

SCENARIOS = ("data=scenarios", f"data.path='{Path(__file__).parents[2] / 'examples/scenarios.yaml'}'")


def never_leave(body):
    return None if "response_format" in body else f"I say {body['seed']}."


def planned_calls(*overrides):
    return {role: cost.calls for (role, _), cost in costs(steps([build(*overrides)])).items()}


def made_calls(folder):
    return {role: tally["calls"] for role, tally in load_json(folder / "results.json")["usage"].items()}


def test_it_is_exact_for_an_evaluation_of_known_length(server, tmp_path, real_data):
    hard = ("method=none", "benchmark=sotopia_hard", "model=api", "benchmark.limit=10")
    server.respond = never_leave
    planned = planned_calls(*hard)
    assert server.log == []
    assert made_calls(run(tmp_path, *hard)) == planned
    assert len(server.log) == 10 * (20 + 1) + 2  # Two roles' test calls.
    assert planned_calls(*hard) == {}


def test_it_bounds_a_whole_training_within_a_quarter(server, small, tmp_path):
    savoir = (*small("savoir"), *SCENARIOS, "train_partner=api", "data.max_turns=6", "model.attempts=10")
    server.respond = never_leave
    planned = sum(planned_calls(*savoir).values())
    local = sum(use.calls for use in local_use(steps([build(*savoir)])).values())
    made = made_calls(run(tmp_path, *savoir))["model"]
    assert local / 2 < made <= local
    assert 40 < len(server.log) <= planned <= 1.25 * len(server.log)


def test_it_prices_the_retries_of_a_game(server, tmp_path):
    bargain = ("method=none", "model=api", "benchmark=bargain", "partner=self", "benchmark.limit=1")
    server.respond = lambda body: "Deal at $40, or $50?"  # It is no clear move.
    planned = planned_calls(*bargain, "benchmark.max_turns=4")
    assert made_calls(run(tmp_path, *bargain, "benchmark.max_turns=4")) == planned == {"model": 4 * 3}


def test_a_game_with_an_order_of_its_own_may_give_one_seat_every_turn(monkeypatch):
    bargain = ("method=none", "model=api", "benchmark=bargain", "benchmark.limit=2", "benchmark.max_turns=4")
    assert planned_calls(*bargain) == {"model": 2 * 2 * 3}
    game = game_of(build(*bargain).benchmark.matches()[0].task)
    monkeypatch.setattr(game, "next_seat", classmethod(lambda cls, dialogue: 0))
    assert planned_calls(*bargain) == {"model": 2 * 4 * 3}


def test_the_rows_of_an_ablation_share_cloning_and_episodes(terse_model):
    sweep = command("experiment=savoir_ablation", "scale=laptop", f"model.name='{terse_model}'", "seed=0,1")
    stages = Counter((step.stage.name, step.jobs) for step in steps(sweep.tasks))
    assert stages["cloning", 4] == stages["episodes", 4] == 2
    assert stages["credit", 1] == stages["rl", 1] == 8


def test_a_plan_needs_no_key_and_writes_nothing(socialexp, tmp_path, real_data):
    status, printed = socialexp("task=plan", "method=none", "model=api", "benchmark=sotopia_hard")
    assert status == 0
    assert "2,102" in printed  # 100 dialogues of 20 turns and a rating, and two roles' test calls.
    assert "About $" in printed
    assert list(tmp_path.iterdir()) == []
