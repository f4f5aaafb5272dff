"""Rough sizes of prompts, in tokens, for pricing a run without a tokenizer."""

from collections.abc import Sequence
from statistics import fmean

from socialexp.dialogue.parties import DialoguePolicy, Player
from socialexp.dialogue.prompts import briefing, judge_view
from socialexp.dialogue.state import Dialogue, Task

CHARACTERS_PER_TOKEN = 4
TURN_TOKENS = 60
FRAME_TOKENS = 8
"""What a prompt puts around a turn's words, such as its number and its speaker's name."""


def turn_tokens(*speakers: Player | DialoguePolicy | None) -> float:
    """Estimate the tokens that a turn by one of these speakers takes in a later prompt. None is left out."""
    return fmean(min(one.longest_turn() + FRAME_TOKENS, TURN_TOKENS) for one in speakers if one)


def agent_prompt_tokens(tasks: Sequence[Task], max_turns: int, turn: float = TURN_TOKENS) -> float:
    """Estimate an agent's prompt tokens, averaged over the turns of an episode that reaches `max_turns`."""
    characters = fmean(len(briefing(task, seat)) for task in tasks for seat in (0, 1))
    return characters / CHARACTERS_PER_TOKEN + turn * (max_turns - 1) / 2


def judge_prompt_tokens(tasks: Sequence[Task], max_turns: int, turn: float = TURN_TOKENS) -> float:
    """Estimate the judge's prompt tokens for an episode that reaches `max_turns`."""
    characters = fmean(len(judge_view(Dialogue(task))) for task in tasks)
    return characters / CHARACTERS_PER_TOKEN + turn * max_turns
