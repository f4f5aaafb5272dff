"""No way in which the tested agent fails leaves a mean, or scores better than playing on or leaving."""

import asyncio
import random

import pytest

from socialexp.dialogue.casting import RuleJudge
from socialexp.dialogue.episodes import EndRules, run_episode
from socialexp.dialogue.games.bargain.tasks import Bargain
from socialexp.dialogue.games.casino import Casino
from socialexp.dialogue.games.dealornodeal import DealOrNoDeal
from socialexp.dialogue.judge import ModelJudge
from socialexp.dialogue.parties import ModelPlayer, Seating
from socialexp.dialogue.policy import DirectPolicy
from socialexp.dialogue.sotopia.export import export_record
from socialexp.dialogue.sotopia.export_reading import exported_episode
from socialexp.dialogue.state import Dialogue, Turn
from socialexp.errors import Failure, TooLong
from socialexp.evaluation.dialogue import episode_metrics
from socialexp.models.messages import Reply
from tests.dialogue.samples import TASK, text_of, verdict
from tests.fakes import FakeModel

CONTEXT = 20_000
DEAL = DealOrNoDeal.task("d", "Rules.", ["a", "b"], pool=[2, 1, 1], values=[[4, 1, 1], [0, 7, 3]])
CAMP = Casino.task("c", "Rules.", ["a", "b"], values=[[4, 5, 3], [4, 3, 5]])
LINES = {
    TASK: ["Hi.", "No.", "[gesture] nods"],
    DEAL: ["Hi.", "[select]", "books=2 hats=0 balls=0", "books=0 hats=1 balls=1"],
    CAMP: ["Hi.", "[accept]", "[submit] food=3 water=3 firewood=3", "[submit] food=1 water=0 firewood=0"],
    Bargain(split="test").tasks()[0]: ["Thank you.", "You are a fool.", "I offer $55.", "Deal."],
}


def overflow():
    raise TooLong("the prompt does not fit the context")


WAYS = {
    "empty": lambda: "",
    "only a tag": lambda: "[gesture]",
    "broken JSON": lambda: '{"action_type": "speak", "argu',
    "only reasoning": lambda: "<think>Hm.</think>",
    "cut off while reasoning": lambda: Reply("<think>Well", cut_off=True),
    "refusal": lambda: Reply("", problem="the server refused"),
    "own context": overflow,
}


def judge(request):
    """Arbitrary scores that follow the transcript, so that stopping early is often rewarded."""
    if len(text := text_of(request.messages)) > CONTEXT:
        overflow()
    rng, ranges = random.Random(text), {"goal": (0, 10), "secret": (-10, 0), "relationship": (-5, 5)}
    return verdict(request, **{f"agent_{n}_{k}": rng.randint(*ranges[k]) for n in (1, 2) for k in ranges})


def played(task, seats, seed, opening=(), then=None, partner=None):
    """Both sides say random lines of the task. With `then`, the agent does that instead."""

    def line(request):
        if len(text_of(request.messages)) > CONTEXT:
            overflow()
        return random.Random(request.seed).choice(LINES[task])

    def player(instead):
        name = f"{task.id} {instead}"
        model = FakeModel(name=name, respond=(lambda request: instead()) if instead else line)
        return ModelPlayer(model=model, policy=DirectPolicy())

    seating = Seating.of(task, player(then), player(partner), seats)
    scorer = RuleJudge() if task.game else ModelJudge(model=FakeModel(name="judge", respond=judge))
    return asyncio.run(run_episode("e", task, seating, scorer, EndRules(max_turns=6), seed, opening))


def leave():
    return "[leave]"


@pytest.mark.parametrize("seats", [(0,), (1,), (0, 1)], ids=str)
@pytest.mark.parametrize("task", LINES, ids=lambda task: task.id)
def test_no_way_of_failing_raises_a_score(task, seats):
    tried = 0
    for seed in range(8):
        whole = played(task, seats, seed)
        own = [index for index, turn in enumerate(whole.turns) if turn.seat in seats]
        opening = whole.turns[: random.Random(seed).choice(own)]
        others = [episode_metrics(one, seats) for one in (whole, played(task, seats, seed, opening, leave))]
        for way in WAYS.values():
            failed = played(task, seats, seed, opening, way)
            assert failed.forfeit and not failed.error
            metrics = episode_metrics(failed, seats)
            for name in others[0].keys() - {"turns", "reply_words", "pareto"}:
                assert metrics[name] <= min(other[name] for other in others), name
                tried += 1
    assert tried >= 2 * 8 * len(WAYS)


def flood():
    return "Blah. " * CONTEXT


@pytest.mark.parametrize(("seat", "taken", "whom"), [(0, 0, "partner"), (1, 5, "judge")])
def test_an_agent_that_floods_another_context_forfeits(seat, taken, whom):
    episode = played(TASK, (seat,), 0, played(TASK, (seat,), 0).turns[:taken], flood)
    assert f"too long for the {whom}" in episode.forfeit and not episode.error
    assert episode_metrics(episode, (seat,))["overall"] == pytest.approx(-30 / 7)


def down():
    raise Failure("the server is down")


@pytest.mark.parametrize("fault", [*WAYS.values(), down])
def test_a_partners_failure_is_never_scored(fault):
    episode = played(TASK, (0,), 0, partner=fault)
    assert episode.broken_off and episode.scores is None and not episode.forfeit


def test_nor_is_a_failure_of_the_agents_server_or_a_judge_that_the_partner_floods():
    assert played(TASK, (0,), 0, then=down).broken_off
    flooded = played(TASK, (0,), 0, played(TASK, (0,), 0).turns[:5], partner=flood)
    assert flooded.error.startswith("judge: ") and flooded.scores is None


def test_a_forfeit_needs_no_judge_and_outlasts_an_export():
    episode = played(TASK, (0,), 0, then=WAYS["empty"])
    exported = exported_episode(export_record(episode, ["judge", "a", "b"]), "here")
    again = asyncio.run(exported.judged_by(ModelJudge(model=FakeModel(respond=lambda request: down())), (0,)))
    assert again.scores == exported.scores == episode.scores


def test_passing_does_not_hand_a_bargain_over_to_the_script():
    task = Bargain(split="test").tasks()[0]
    stalled = Dialogue(task, (Turn(0, "speak", "I offer $55."), Turn(1, "none")))
    assert EndRules().ending(stalled) == "stale" and Bargain.scores(stalled, 1)["goal"].score == 0
