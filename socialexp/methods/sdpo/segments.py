"""Where a weak side went wrong, and which turns of a better ending made the difference."""

import random
from collections.abc import Sequence

from socialexp.dialogue.prompts import judge_messages, transcript
from socialexp.dialogue.state import Dialogue
from socialexp.methods.dialogue_stages import Side
from socialexp.models.chat import ChatModel
from socialexp.models.messages import user
from socialexp.models.rating import Scale
from socialexp.models.roles import Role


def replies(dialogue: Dialogue, seat: int, start: int) -> list[int]:
    """Return the indices of all that the seat wrote from turn `start` on, its private answers included."""
    turns = list(enumerate(dialogue.turns))[start:]
    return [index for index, turn in turns if turn.seat == seat and not turn.forfeit]


async def wrong_turn(side: Side, judge: Role, seed: int) -> int:
    """Return the index of the side's turn from which to play again."""
    if not isinstance(judge, ChatModel):
        return random.Random(seed).choice(side.turns)
    name = side.episode.task.characters[side.seat].name
    question = (
        f"{name} could have done better. At which turn should {name} have said or done something else, "
        "so as to come closer to their goal or to stay on better terms with the other person?"
    )
    return await _named_turn(judge, side.episode.dialogue, "", question, side.turns)


async def decisive_segments(
    better: Dialogue, worse: Dialogue, seat: int, start: int, judge: Role
) -> tuple[list[int], list[int]]:
    """Return the indices of the seat's turns to learn from, in two dialogues that part at turn `start`."""
    chosen, rejected = replies(better, seat, start), replies(worse, seat, start)
    if not isinstance(judge, ChatModel):
        return chosen, rejected
    name = better.task.characters[seat].name
    other = (
        f"\n\nAnother conversation was the same before turn {start + 1}, and went worse for {name}:\n"
        f"{transcript(worse)}"
    )
    question = (
        f"From turn {start + 1} on, {name} did better in the first conversation. With which of its turns "
        "does the part end that made the difference?"
    )
    last = await _named_turn(judge, better, other, question, chosen)
    length = min(chosen.index(last) + 1, len(rejected))
    return chosen[:length], rejected[:length]


async def _named_turn(
    judge: ChatModel, dialogue: Dialogue, beside: str, question: str, among: Sequence[int]
) -> int:
    """Have the judge choose among these turns, by their numbers in the transcript.

    It gets the nearest, or the earlier of two: a scale also has the partner's turns, and a judge that scores
    by probabilities gives a mean.
    """
    if len(among) == 1:
        return among[0]
    *opening, view = judge_messages(dialogue)
    numbers = ", ".join(str(index + 1) for index in among)
    scale = Scale(f"{question} Give the turn's number, one of {numbers}.", among[0] + 1, among[-1] + 1)
    named = (await judge.rate([*opening, user(view["content"] + beside)], {"turn": scale}))["turn"].score
    return min(among, key=lambda index: abs(index + 1 - named))
