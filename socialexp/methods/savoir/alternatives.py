"""Credit for alternative utterances that the model might have said at a turn.

A reward model that sees one utterance per state must guess how it compares with the rest. Here several are
sampled and rolled out in the same coalition with the same seeds, so that only the utterance differs.
"""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from socialexp.dialogue.episodes import take_turn
from socialexp.dialogue.rules import question_at
from socialexp.dialogue.state import Dialogue, Turn
from socialexp.io.hashing import derive_seed
from socialexp.methods.credit.rule import Cast, UtteranceCredit
from socialexp.methods.dialogue_stages import Side, distinct_turns
from socialexp.methods.savoir.estimators import Coalition
from socialexp.methods.savoir.game import CoalitionGame, spoken
from socialexp.methods.savoir.rollouts import Rollouts
from socialexp.methods.savoir.settings import UTILITY, GameSettings
from socialexp.pipeline.work import together


async def credit_alternatives(rule: GameSettings, side: Side, cast: Cast, seed: int) -> list[UtteranceCredit]:
    """Return the credit of the alternatives that are sampled at each of the side's turns."""
    rollouts = Rollouts(rule, CoalitionGame.of(side, cast.rules), side.seat, cast)
    turns = side.turns if cast.explorer else []
    found = await together(_at_turn(rollouts, turn, derive_seed(seed, turn)) for turn in turns)
    return [credit for at_turn in found for credit in at_turn]


async def _at_turn(rollouts: Rollouts, turn: int, seed: int) -> list[UtteranceCredit]:
    """Return each alternative's worth in one coalition, minus the mean worth of the other alternatives.

    This is a one-sample estimate of its value relative to theirs.
    """
    rule, game, size = rollouts.rule, rollouts.game, len(rollouts.game.players)
    assert rollouts.cast.explorer
    utterances = await distinct_turns(
        rollouts.cast.explorer, game.dialogue.before(turn), rule.alternatives, seed
    )
    coalition = frozenset(range(size))
    if turn != game.closing:
        coalition = rule.estimator.joined(size, game.players.index(turn), seed)
    rollouts = rollouts.within(coalition)
    if len(utterances) < 2 or (opening := await _opening(rollouts, turn, coalition, seed)) is None:
        return []

    async def worth(utterance: Turn) -> float:
        history = await _history(rollouts, coalition, opening, utterance, seed)
        return fmean(await rollouts.utilities(history, seed))

    values = against_the_rest(await together(map(worth, utterances)))
    return [
        UtteranceCredit(turn, {UTILITY: value}, alternative=said)
        for said, value in zip(utterances, values, strict=True)
    ]


def against_the_rest(worths: Sequence[float]) -> list[float]:
    """Return each worth minus the mean of the others (a leave-one-out baseline)."""
    return [worth - (sum(worths) - worth) / (len(worths) - 1) for worth in worths]


async def _opening(rollouts: Rollouts, turn: int, coalition: Coalition, seed: int) -> Dialogue | None:
    """Return the coalition's dialogue before the turn, or None if it ends before reaching that."""
    game, seat = rollouts.game, rollouts.seat
    dialogue = rollouts.history(frozenset(member for member in coalition if game.players[member] < turn))
    if not rollouts.resampling:
        return dialogue
    place = spoken(game.dialogue.before(turn), seat)
    while _talking(rollouts, dialogue) and (dialogue.next_seat != seat or spoken(dialogue, seat) < place):
        dialogue = await take_turn(dialogue, rollouts.seating, seed)
    return dialogue if _talking(rollouts, dialogue) else None


async def _history(
    rollouts: Rollouts, coalition: Coalition, opening: Dialogue, utterance: Turn, seed: int
) -> Dialogue:
    """Return the history from which rollouts start, with `utterance` after the opening.

    When resampling, it ends with that utterance, and the rollouts replay the coalition's later ones.
    """
    dialogue = opening.add(utterance)
    if rollouts.resampling:
        return dialogue
    while _talking(rollouts, dialogue) and dialogue.next_seat != utterance.seat:
        dialogue = await take_turn(dialogue, rollouts.seating, seed)
    if not _talking(rollouts, dialogue):
        return dialogue
    later = rollouts.game.history(coalition).turns[len(opening.turns) :]
    return replace(dialogue, turns=dialogue.turns + later)


def _talking(rollouts: Rollouts, dialogue: Dialogue) -> bool:
    return not (rollouts.cast.rules.ending(dialogue) or question_at(dialogue))
