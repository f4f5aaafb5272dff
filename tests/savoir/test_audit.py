"""The credit audit, on two games in which Shapley values are known to rank the worse move higher."""

import itertools
from collections.abc import Callable

import pytest

from socialexp.dialogue.episodes import EndRules
from socialexp.dialogue.parties import JudgeRole, Player
from socialexp.dialogue.state import Turn
from socialexp.dialogue.tasks import TaskSet
from socialexp.errors import UserError
from socialexp.io.files import load_json, load_jsonl
from socialexp.methods.credit.audit import AlternativeCredit, Audit, Outcome, RuleCredit, ranking
from socialexp.methods.credit.replays import Replays
from socialexp.methods.credit.rule import Cast
from socialexp.methods.dialogue_stages import Episodes
from socialexp.methods.savoir.estimators import KernelShap
from socialexp.methods.savoir.recipe import GameCredit
from socialexp.methods.utility import Utility
from socialexp.models.rating import Rating
from socialexp.pipeline import store
from socialexp.pipeline.component import component, unkeyed
from tests.compose import build, run
from tests.pretrained import CREDIT, DIALOGUE, FIXTURES
from tests.savoir.games import TASK

GOAL = {"goal": 1}


def said(dialogue):
    return " ".join(turn.text for turn in dialogue.turns if turn.seat == 0)


@component
class Rotating(Player):
    """Seat 0 takes its possible replies in rotation, so that ten rollouts give the exact mean."""

    reply: Callable = unkeyed(None)

    async def act(self, dialogue, seed):
        return Turn(dialogue.next_seat, "speak", "Hm." if dialogue.next_seat else self.reply(said(dialogue)))


@component
class Payoffs(JudgeRole):
    paid: dict

    async def score(self, dialogue, seat):
        return {"goal": Rating(10 * self.paid.get(said(dialogue), 0))}


@component
class OneTask(TaskSet):
    def tasks(self):
        return [TASK]


def audited(replies, paid, turn, signal, **settings):
    """Return each move's true value and its signal at this turn of seat 0, and that state's metrics."""
    rotations = {before: itertools.cycle(lines) for before, lines in replies.items()}
    player = Rotating(reply=lambda before: next(rotations[before]) if before in rotations else "offer")
    judge, rules = Payoffs(paid=paid), EndRules(max_turns=4)
    episodes = Episodes(tasks=OneTask(), player=player, partner=None, rules=rules, count=16, seed=0)
    replays = Replays(
        episodes=episodes, judge=judge, utility=Utility(weights=GOAL), moves=10, replays=1, seed=0
    )
    rule = GameCredit(weights=GOAL, estimator=KernelShap(), rollouts=10, **settings)
    cast = Cast(judge=judge, rules=rules, players=(player, player))
    audit = Audit(replays=replays, signal=Outcome() if signal is Outcome else signal(rule=rule, cast=cast))
    store.build([audit])
    fork, row = next(one for one in zip(replays.forks(), audit.rows(), strict=True) if one[0].turn == turn)
    found = zip(fork.moves, fork.values, row["signals"], strict=True)
    return {move.text: pytest.approx([value, signal]) for move, value, signal in found}, row["metrics"]


CLOSING = {"offer": ["close"] * 4 + ["offer"]}, {"offer close": 1, "offer offer": 0.3}
PROPOSING = {"": ["x"] * 9 + ["y"], "x": ["x!"], "y": ["y!"]}, {"x x!": 1, "y y!": 0.8}


def test_deletion_prefers_repeating_an_offer_to_closing():
    moves, metrics = audited(*CLOSING, 2, RuleCredit)
    assert moves == {"close": [0.86 + 0.14, -0.36], "offer": [0.86 - 0.56, -0.28]}
    assert metrics == pytest.approx({"gain": -0.35, "ordered_pairs": 0})
    assert audited(*CLOSING, 2, Outcome)[1] == pytest.approx({"gain": 0.35, "ordered_pairs": 1})


def test_resampling_prefers_the_rarer_and_worse_proposal():
    moves, metrics = audited(*PROPOSING, 0, RuleCredit, dropped="resampled")
    assert moves == {"x": [0.98 + 0.02, 0.06], "y": [0.98 - 0.18, 0.27]}
    assert metrics == pytest.approx({"gain": -0.1, "ordered_pairs": 0})


def test_alternatives_are_credited_against_each_other():
    moves, metrics = audited(*CLOSING, 2, AlternativeCredit, dropped="resampled", alternatives=12)
    assert moves == {"close": [1, 0.7], "offer": [0.3, -0.7]}
    assert metrics["ordered_pairs"] == 1


def test_a_ranking_is_that_worked_out_by_hand():
    # Of six pairs, one is in the wrong order, and one ties in its values.
    found = ranking([3, 1, 4, None, 1], [0.5, 0.1, 0.3, 0.9, 0.1])
    assert found == pytest.approx({"gain": (0.4 - 0.2 + 0.4 + 0.2 + 0 + 0.2) / 6 / 2, "ordered_pairs": 4 / 5})
    assert ranking([0.1 + 0.2, 0.3], [1, 0]) == {"gain": 0, "ordered_pairs": 0.5}
    assert ranking([1, 2], [0.5, 0.5]) == {"gain": 0}
    assert ranking([1, None], [1, 0]) == {}


def test_two_methods_share_their_replays_and_use_the_stages_of_their_runs(tmp_path, server):
    both = f"""model.name='{FIXTURES / "turns"}' model.lora=null train_partner=pool method.cloning=null
        policy.dialogue.max_tokens=16 method.grpo.steps=1 train_judge=api"""
    savoir = f"""{CREDIT} {both} method=savoir method.episodes=2 method.credit.rollouts=0
        method.credit.alternatives=3""".split()
    ppo = f"{DIALOGUE} {both} method=turn_ppo".split()
    audit = ("task=audit", "audit.states=3", "audit.moves=3", "audit.replays=1")
    signals = {}
    for method in (savoir, ppo):
        planned = sum(calls.count for stage in build(*method, *audit).pending() for calls in stage.calls())
        server.log.clear()
        folder = run(tmp_path, *method, *audit)
        assert 0 < len(server.requests) <= planned
        summary, rows = load_json(folder / "audit.json"), load_jsonl(folder / "audit.jsonl")
        for name, figures in summary["signals"].items():
            states = filter(None, (ranking(row["signals"][name], row["values"]) for row in rows))
            gains = [state["gain"] for state in states]
            assert figures["gain"]["mean"] == pytest.approx(sum(gains) / len(gains))
        signals |= summary["signals"]
    assert list(signals) == ["outcome", "credit", "alternatives", "reward", "critic"]
    assert len(list(tmp_path.glob("cache/stages/replays-*/"))) == 1
    assert [stage.name for stage in build(*savoir).pending()] == ["rl", "evaluation"]
    assert [stage.name for stage in build(*ppo).pending()] == ["evaluation"]


@pytest.mark.parametrize(
    ("override", "complaint"), [("method=lhrl_vgr", "has no method.credit"), ("audit.moves=1", "moves")]
)
def test_what_cannot_be_audited_says_why(override, complaint):
    with pytest.raises(UserError, match=complaint):
        build("task=audit", "scale=laptop", override).check()
