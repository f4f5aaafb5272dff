"""The example that wraps a game of TextArena, against that package's own play."""

import asyncio
import importlib.util
import random
from pathlib import Path

import pytest

from socialexp.dialogue.casting import RuleJudge
from socialexp.dialogue.episodes import EndRules, run_episode
from socialexp.dialogue.parties import ModelPlayer, Seating
from socialexp.dialogue.policy import DirectPolicy
from socialexp.io.files import load_json
from tests.compose import run
from tests.fakes import FakeModel
from tests.optional import lacking

EXAMPLE = Path(__file__).parents[2] / "examples/textarena_game"
VALID = [
    "Hello.",
    "[Accept]",
    "[Deny]",
    "[pass]",
    "[Offer: 1 Wheat -> 2 Ore]",
    "Or [Offer: 2 Ore -> 1 Wood]?",
]
INVALID = ["[Offer: 99 Ore -> 1 Wood]", "[Accept] [Offer: gold]"]


@pytest.fixture(autouse=True)
def installed(monkeypatch):
    if not importlib.util.find_spec("textarena"):
        lacking("textarena is not installed")
    monkeypatch.syspath_prepend(EXAMPLE)


def by_textarena(seed, actions):
    """Each turn's player and what the game had told it by then, the rewards, and the invalid moves."""
    import textarena

    env, turns, done = textarena.make("SimpleNegotiation-v0-raw"), [], False
    env.reset(num_players=2, seed=seed)
    while not done:
        player, observations = env.get_observation()
        turns.append((player, [text for sender, text, _ in observations if sender == textarena.GAME_ID]))
        done, _ = env.step(actions[len(turns) - 1])
    rewards, players = env.close()
    warned = sum("attempted an invalid move" in text for _, text in env.state.logs)
    return turns, rewards, warned + sum(player["invalid_move"] for player in players.values())


def test_it_plays_and_scores_as_textarena_does():
    from trading import Trading

    outcomes, rules = set(), EndRules(max_turns=22, stale="never")
    for seed, task in enumerate(Trading(first_seed=0, games=30).tasks()):
        actions = random.Random(seed).choices(VALID + INVALID, k=22)
        model = FakeModel(name=task.id, respond=lambda request, script=iter(actions): next(script))  # noqa: B008
        seating = Seating.of(task, ModelPlayer(model=model, policy=DirectPolicy()), None, (0, 1))
        episode = asyncio.run(run_episode(task.id, task, seating, RuleJudge(), rules, seed))
        turns, rewards, invalid = by_textarena(seed, actions)
        assert [turn.seat for turn in episode.turns] == [player for player, _ in turns]
        assert {seat: episode.scores[seat]["reward"].score for seat in (0, 1)} == rewards
        assert sum(bool(turn.invalid) for turn in episode.turns) == invalid
        for request, (player, told) in zip(model.requests, turns, strict=True):
            seen = request.messages[0]["content"] + request.messages[-1]["content"]
            assert all(text in seen for text in told)
            assert task.goals[1 - player] not in seen and f"Player {1 - player} attempted" not in seen
        outcomes.add((rules.outcome(episode.dialogue), rewards[0]))
    assert {("turn limit", 1), ("turn limit", -1), ("invalid move", 1), ("invalid move", -1)} <= outcomes


def test_its_variant_evaluates_a_model(server, tmp_path):
    server.respond = lambda body: INVALID[0]
    chosen = ("variant=trading", "method=none", "model=api", "benchmark.limit=2")
    results = load_json(run(tmp_path, *chosen, config_dir=str(EXAMPLE / "conf")) / "results.json")
    assert results["endings"] == {"invalid move": 2}
    assert results["counts"]["invalid_moves"] + results["counts"]["partner_invalid_moves"] == 4
