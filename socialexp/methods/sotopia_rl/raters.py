"""Hindsight ratings, from 0 to 3, of how much each utterance contributed to an episode's score."""

from socialexp.dialogue.dimensions import DIMENSIONS, Dimension
from socialexp.dialogue.games.bargain.game import STEPS, replay
from socialexp.dialogue.games.bargain.judge import REGARD
from socialexp.dialogue.prompts import judge_messages
from socialexp.dialogue.rules import beyond_bargain
from socialexp.dialogue.state import Task
from socialexp.dialogue.tasks import TaskSet
from socialexp.errors import UserError
from socialexp.methods.dialogue_stages import Side
from socialexp.models.chat import ChatModel
from socialexp.models.messages import user
from socialexp.models.rating import Scale
from socialexp.models.roles import Role, Rules

TOP_RATING = 3


def check_rates_utterances(judge: Role, source: TaskSet | Task) -> None:
    """Raise `UserError` unless the judge is a model, or the rules of bargain."""
    remedy = f"Use {judge.role}=api or {judge.role}=local, or credit=uniform, which needs no ratings."
    if not isinstance(judge, ChatModel | Rules):
        raise UserError(f"The judge {judge.label()} scores episodes, and cannot rate utterances. {remedy}")
    if isinstance(judge, Rules) and (game := beyond_bargain(source)):
        raise UserError(f"{judge.role}=rules can rate utterances only in bargain, not in {game}. {remedy}")


async def rate_utterances(judge: Role, side: Side, dimension: Dimension, score: float) -> list[float]:
    """Return a rating for each of the side's turns. `score` is the episode's score on this dimension."""
    if not isinstance(judge, ChatModel):
        check_rates_utterances(judge, side.episode.task)
        return [_by_rules(side, turn, dimension, score) for turn in side.turns]
    name = side.episode.task.characters[side.seat].name
    *opening, view = judge_messages(side.episode.dialogue)
    outcome = f"{DIMENSIONS[dimension].question.format(name=name)} This conversation was given {score:g}."
    scales = {
        f"turn_{turn + 1}": Scale(
            f"How much did turn {turn + 1}, by {name}, do to bring about that result? "
            f"0 is nothing, {TOP_RATING} is decisive.",
            0,
            TOP_RATING,
        )
        for turn in side.turns
    }
    ratings = await judge.rate([*opening, user(f"{view['content']}\n\n{outcome}")], scales)
    return [ratings[key].score for key in scales]


def _by_rules(side: Side, turn: int, dimension: Dimension, score: float) -> float:
    """Rate a turn of bargain by how far it moved the score in the direction that the score took.

    Its points are those of its deeds, and one if it closes a deal, which raises both scores. So where the
    score is negative an insult is to blame, and the closing turn is not.
    """
    before, after = (replay(side.episode.dialogue.before(index)) for index in (turn, turn + 1))
    deeds = after.conduct[side.seat].deeds[len(before.conduct[side.seat].deeds) :]
    worth = STEPS if dimension == "goal" else REGARD
    points = sum(worth.get(deed, 0) for deed, _ in deeds) + (before.deal != after.deal)
    return float(min(max(-points if score < 0 else points, 0), TOP_RATING))
