import json
from dataclasses import replace

import pytest

from socialexp.dialogue.data import TrainingTasks
from socialexp.dialogue.episodes import EndRules
from socialexp.dialogue.games.bargain.judge import scores
from socialexp.dialogue.games.bargain.players import ScriptedPlayer
from socialexp.dialogue.games.bargain.tasks import Bargain
from socialexp.dialogue.prompts import quote
from socialexp.errors import Failure, UserError
from socialexp.methods.dialogue_stages import Demonstrations, Episodes
from socialexp.methods.lhrl_vgr.rewards import GoalProgress
from socialexp.methods.lhrl_vgr.states import StateChoice, TrainingStates
from socialexp.methods.lhrl_vgr.teaching import Plans
from socialexp.models.messages import Reply
from socialexp.models.roles import Rules
from socialexp.pipeline import store
from socialexp.pipeline.component import component
from socialexp.pipeline.stages import in_order
from tests.compose import build
from tests.fakes import FakeModel

PLAYED = {"tasks": TrainingTasks(source=Bargain(split="train"), limit=6), "rules": EndRules(), "seed": 0}
DEMONSTRATIONS = Demonstrations(teacher=ScriptedPlayer(skill="mixed"), **PLAYED)
EPISODES = Episodes(player=ScriptedPlayer(skill="good"), partner=ScriptedPlayer(), **PLAYED)


def built(stage):
    store.build([stage])
    return stage


def plans(teacher, turns=1, **settings):
    return built(
        Plans(demonstrations=DEMONSTRATIONS, teacher=teacher, turns=turns, max_tokens=20, seed=0, **settings)
    )


def test_the_teacher_thinks_without_knowing_the_turn_and_then_explains_it():
    answers = iter(["**Thinking:** They are\nkeen.", Reply("Hold firm. And th", cut_off=True)])
    teacher = FakeModel(respond=lambda request: next(answers))
    [(_, turn)] = plans(teacher).planned()
    assert (turn.thinking, turn.strategy) == ("They are keen.", "Hold firm.")
    think, explain = (request.messages[-1]["content"] for request in teacher.requests)
    assert quote(turn.text) not in think and quote(turn.text) in explain and "They are keen." in explain


def test_a_teacher_that_writes_no_plan_stops_the_run():
    with pytest.raises(UserError, match=r"All 2 plans failed.*teacher_tokens"):
        plans(FakeModel(respond=lambda request: Reply("They are", cut_off=True)), turns=2)


def test_scripted_strategies_can_name_their_mode():
    strategies = {turn.strategy for _, turn in plans(Rules(), turns=100, names_mode=True).planned()}
    assert {"[goal] Be firm and name a price.", "[relationship] Be kind and thank them."} <= strategies


def states(judge, **choice):
    return built(
        TrainingStates(
            episodes=EPISODES, goal=GoalProgress(judge=judge), choice=StateChoice(**choice), seed=0
        )
    )


def test_states_are_the_agents_turns_and_mostly_those_whose_goal_is_not_met():
    every = states(Rules(), keep_met=1).load()
    assert len(every) == sum(len(side.turns) for side in EPISODES.sides())
    assert all(
        state.score == scores(state.dialogue, state.dialogue.next_seat)["goal"].score for state in every
    )
    met = [state for state in every if state.score >= 6]
    kept = states(Rules(), met_from=6, keep_met=0.25).load()
    assert [state for state in kept if state not in met] == [state for state in every if state not in met]
    assert len(met) >= 4 and sum(state in met for state in kept) == -(-len(met) // 4)


def test_a_state_that_the_judge_fails_on_is_counted_and_left_out():
    def respond(request):
        if len(judge.requests) == 2:
            raise Failure("down")
        return json.dumps(dict.fromkeys(request.schema["required"], 3))

    judge = FakeModel(respond=respond)
    stage = states(judge, scored=5)
    assert [state.score for state in stage.load()] == [3] * 4 and store.record(stage)["figures"][
        "failed"
    ] == 1


def test_settings_redo_only_the_stages_that_use_them(tiny_model):
    task = build("method=lhrl_vgr", "scale=laptop", f"model.name={tiny_model()}")

    def keys(**changes):
        training = replace(task.method, **changes).train(task.model, 0)
        return {stage.name: stage.key for stage in in_order([training.trained.trained])}

    def redone(**changes):
        return [name for name, key in keys(**changes).items() if key != keys()[name]]

    assert redone(alpha=0.0, plans=8) == ["rl"]
    assert redone(policy=replace(task.method.policy, temperature=0.5)) == ["episodes", "states", "rl"]


def test_a_policy_without_plans_is_refused():
    with pytest.raises(UserError, match="policy=tsr"):
        build("method=lhrl_vgr", "policy=direct")


def test_rules_know_strategies_only_in_two_games_and_say_so_before_any_work():
    def checked(*overrides):
        rl = build("method=lhrl_vgr", "scale=laptop", *overrides).training.trained.trained
        for part in (rl.objective, rl.model.trained.examples.plans):
            part.check()

    checked()
    coins = [f"data.source._target_={__name__}.Coins"]
    with pytest.raises(UserError, match=r"train_judge=rules knows strategies only in .*, not in coin"):
        checked(*coins)
    with pytest.raises(UserError, match="teacher=rules knows strategies only in bargain"):
        checked(*coins, "router=always_goal", "method.alpha=0")


@component
class Coins(Bargain):
    name = "coin_haggling"

    def tasks(self):
        return [replace(task, game=task.game | {"name": self.name}) for task in super().tasks()]
