"""Episodes, credit and rescaling, with scripted players and a loopback server."""

import json
import random
from collections import Counter
from dataclasses import replace

import pytest

from socialexp.dialogue.casting import player_for
from socialexp.dialogue.episodes import EndRules
from socialexp.dialogue.games.bargain.players import ScriptedPlayer
from socialexp.dialogue.games.bargain.tasks import Bargain
from socialexp.dialogue.rules import GameRules
from socialexp.errors import UserError
from socialexp.io.files import load_jsonl, write_jsonl
from socialexp.methods.cloning import DemonstratedTurns
from socialexp.methods.credit.rule import Cast
from socialexp.methods.credit.stages import Credit, Rescale, RewardedTurns
from socialexp.methods.dialogue_stages import Demonstrations, Episodes
from socialexp.methods.savoir.budgeted import BudgetedSurrogate
from socialexp.methods.savoir.estimators import InOrder, KernelShap
from socialexp.methods.savoir.recipe import GameCredit
from socialexp.methods.savoir.surrogate import Surrogate
from socialexp.methods.sotopia_rl.recipe import RatedCredit
from socialexp.models.api.model import ApiModel
from socialexp.pipeline import store
from socialexp.pipeline.component import component
from socialexp.pipeline.usage import Calls
from tests.fakes import FakeModel
from tests.savoir.games import PLAIN
from tests.server import instance

TASKS, WEIGHTS = Bargain(split="tuning"), {"goal": 1, "relationship": 1}
SHAPLEY = GameCredit(weights=WEIGHTS, estimator=KernelShap())
EPISODES = Episodes(
    tasks=TASKS,
    player=ScriptedPlayer(skill="fair"),
    partner=ScriptedPlayer(),
    rules=EndRules(),
    count=3,
    seed=0,
)
CREDIT = Credit(episodes=EPISODES, rule=SHAPLEY, cast=PLAIN, seed=0)


def built(stage):
    store.build([stage])
    return store.record(stage)["figures"]


def rewards(rule, scope, *sides):
    """What rescaling makes of these parts."""
    credit = replace(CREDIT, rule=rule)
    store.build([credit])
    write_jsonl(credit.folder / "credit.jsonl", [{"credit": [{"parts": p} for p in side]} for side in sides])
    store.build([rescale := Rescale(credit=credit, scope=scope)])
    return [entry["reward"] for row in load_jsonl(rescale.folder / "credit.jsonl") for entry in row["credit"]]


@pytest.mark.parametrize(
    ("scope", "expected"), [("dataset", [0, 2.5, 5, 10, 5]), ("episode", [0, 10, 0, 10, 5])]
)
def test_rescaling_by_hand(scope, expected):
    sides = [[{"utility": value} for value in side] for side in ([-0.1, 0], [], [0.1, 0.3], [0.1])]
    assert rewards(SHAPLEY, scope, *sides) == pytest.approx(expected)


def test_sotopia_rl_rescales_each_dimension_before_the_mean():
    side = [{"goal": 0, "relationship": 1}, {"goal": 10, "relationship": -1}, {"goal": 5, "relationship": 1}]
    rule = RatedCredit(weights={"goal": 3, "relationship": 1})
    assert rewards(rule, "dataset", side) == pytest.approx([2.5, 7.5, 6.25])


def test_the_reward_model_sees_each_utterance_after_its_history_and_nothing_later():
    store.build([rescale := Rescale(credit=CREDIT, scope="dataset")])
    rows, examples = load_jsonl(rescale.folder / "credit.jsonl"), iter(RewardedTurns(rescaled=rescale).load())
    for row in rows:
        for entry in row["credit"]:
            example, turn = next(examples), entry["turn"]
            assert (example.reply, example.target) == (row["turns"][turn]["text"], entry["reward"])
            assert example.group == row["task"]["scenario_id"]
            assert len(example.messages) == 2 + turn - row["seat"]
    assert next(examples, None) is None


def test_more_utterances_only_add_to_the_credit_of_fewer():
    few, all_of_it = replace(CREDIT, utterances=5), replace(CREDIT, utterances=100)
    assert built(few)["sides"] == 2
    assert "Raise method.episodes" in built(all_of_it)["notes"][-1]
    assert load_jsonl(few.folder / "credit.jsonl") == load_jsonl(all_of_it.folder / "credit.jsonl")[:2]


@pytest.mark.parametrize("alternatives", [0, 3])
def test_a_budget_is_spent_and_never_passed(alternatives):
    """A side has two utterances, so four coalitions. Its alternatives are all alike, and cost nothing."""
    talker = player_for(FakeModel(respond=lambda request: "Hm."), None)
    rules = EndRules(max_turns=4)
    cast = replace(PLAIN, rules=rules, players=(talker, talker), explorer=talker if alternatives else None)
    episodes = replace(EPISODES, player=talker, partner=None, rules=rules, count=10)
    rule = replace(SHAPLEY, rollouts=1, alternatives=alternatives, most_judged=30)
    credit = Credit(episodes=episodes, utterances=100, rule=rule, cast=cast, seed=0)
    # A side is begun only if 4 + 2 x alternatives are left.
    sides, figures = 6 if alternatives else 7, built(credit)
    assert figures["sides"] == sides
    note = f"Only {2 * sides} of 100 utterances got credit. Raise method.credit.most_judged."
    assert note in figures["notes"]
    with pytest.raises(UserError, match=f"needs up to {4 + 2 * alternatives} judged dialogues"):
        built(replace(credit, rule=replace(rule, most_judged=3)))


def test_self_play_credits_both_seats():
    store.build([episodes := replace(EPISODES, partner=None)])
    assert [side.seat for side in episodes.sides()] == [0, 1] * 3


def test_a_teachers_failures_are_counted_and_not_cloned():
    def respond(request):
        return "" if "Sell it" in request.messages[0]["content"] else "I offer $30."

    teacher = player_for(FakeModel(role="teacher", respond=respond), None)
    shown = Demonstrations(tasks=TASKS, teacher=teacher, rules=EndRules(max_turns=1), count=8, seed=0)
    figures, examples = built(shown), DemonstratedTurns(demonstrations=shown).load()
    assert 0 < figures["failed"] == 8 - len(examples) < 8
    assert f"{figures['failed']} of 8 demonstrations failed" in " ".join(figures["notes"])
    with pytest.raises(UserError, match="All 2 demonstrations failed"):
        built(replace(shown, rules=EndRules(), count=2))


def test_an_episode_that_the_judge_cannot_score_is_counted_and_gets_no_reward(server):
    store.build([EPISODES])
    unlucky = EPISODES.sides()[1].episode.task
    server.respond = lambda body: (
        "No." if all(g in body["messages"][1]["content"] for g in unlucky.goals) else None
    )
    cast = Cast(judge=ApiModel(name="any", role="train_judge"), rules=EndRules())
    credit = replace(CREDIT, rule=RatedCredit(weights=WEIGHTS), cast=cast)
    figures = built(credit)
    assert (figures["sides"], figures["failed"]) == (3, 1)
    assert "1 of 3 credit assignments failed" in figures["notes"][0]
    store.build([rescale := Rescale(credit=credit, scope="dataset")])
    assert unlucky.id not in {example.group for example in RewardedTurns(rescaled=rescale).load()}


@pytest.mark.parametrize("cap", [5, 6])
@pytest.mark.parametrize(
    "rule",
    [
        SHAPLEY,
        replace(SHAPLEY, rollouts=0),
        replace(SHAPLEY, estimator=InOrder()),
        replace(SHAPLEY, estimator=Surrogate(per_player=1), rollouts=1),
        replace(SHAPLEY, estimator=BudgetedSurrogate(per_player=3)),
        RatedCredit(weights=WEIGHTS),
        RatedCredit(weights=WEIGHTS, attribution="uniform"),
    ],
)
def test_planned_calls_are_a_tight_upper_bound(rule, cap, monkeypatch):
    monkeypatch.setattr(GameRules, "retries", 0)  # These players make no invalid move.

    @component
    class Counted(FakeModel):
        def calls(self, count, prompt_tokens, completion_tokens):
            return [Calls(self.role, self.name, count, prompt_tokens, completion_tokens, None)]

    def respond(request):  # Nobody closes a deal, and no two turns are alike, so none comes from the cache.
        return (
            json.dumps(instance(request.schema, random.Random(0))) if request.schema else f"Hm{request.seed}x"
        )

    models = [Counted(role=role, name=role, respond=respond) for role in ("own", "other", "teacher", "judge")]
    own, other, teacher = (player_for(model, None) for model in models[:3])
    rules = EndRules(max_turns=cap)
    episodes = replace(EPISODES, player=own, partner=other, rules=rules, count=4)
    cast = Cast(judge=models[3], rules=rules, players=(own, other) if getattr(rule, "rollouts", 0) else None)
    shown = Demonstrations(tasks=TASKS, teacher=teacher, rules=rules, count=2, seed=0)
    stages, planned = [shown, episodes, Credit(episodes=episodes, rule=rule, cast=cast, seed=0)], Counter()
    for calls in (calls for stage in stages for calls in stage.calls()):
        planned[calls.role] += calls.count
    store.build(stages)
    for model in models:
        assert len(model.requests) <= planned[model.role] <= 1.5 * len(model.requests), model.role
