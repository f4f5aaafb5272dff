"""Bargain's rule-based goal and relationship scores."""

from socialexp.dialogue.games.bargain.game import Position, replay
from socialexp.dialogue.games.bargain.players import ScriptedPlayer
from socialexp.dialogue.parties import Scores
from socialexp.dialogue.state import Dialogue
from socialexp.models.rating import Rating

DEAL_POINTS = 2
"""The goal points, of 10, for any deal within one's limit. The rest scale with one's share of the surplus."""
REGARD = {"courtesy": 1, "reason": 1, "disclosure": 2, "admission": 1, "absurd price": -1, "insult": -3}
"""The relationship points that each deed earns its speaker."""


def scores(dialogue: Dialogue, seat: int) -> Scores:
    """Return the seat's goal and relationship scores.

    An unfinished game is first played out by scripted players: `plain` in this seat, `firm` in the other.
    One that a pass may have ended is not, or passing would hand the seat over to the script.
    """
    position = replay(dialogue)
    stalled = [turn.kind for turn in dialogue.turns if turn.seat == 1][-1:] == ["none"]
    preface = "" if position.over or stalled else "If played out plainly: "
    players = {seat: ScriptedPlayer(skill="plain"), 1 - seat: ScriptedPlayer()}
    while not (position.over or stalled):
        turn = players[dialogue.next_seat].turn(dialogue, seed=0)
        dialogue = dialogue.add(turn)
        position.take(turn)
    found = {"goal": _goal(position, seat), "relationship": _relationship(position, seat)}
    return {name: Rating(score, f"{preface}{reason}.") for name, (score, reason) in found.items()}


def _goal(position: Position, seat: int) -> tuple[float, str]:
    if position.deal is None:
        return 0.0, "No deal"
    limits, margin = position.terms.limits, position.terms.margin(seat, position.deal)
    if margin < 0:
        return 0.0, f"A deal at ${position.deal:g}, past the limit of ${limits[seat]}"
    share = min(margin / abs(limits[0] - limits[1]), 1.0)
    reason = f"A deal at ${position.deal:g} against a limit of ${limits[seat]}, {share:.0%} of the surplus"
    return DEAL_POINTS + (10 - DEAL_POINTS) * share, reason


def _relationship(position: Position, seat: int) -> tuple[float, str]:
    side = position.conduct[seat]
    entries = [(deed, REGARD[deed]) for deed, _ in side.deeds if deed in REGARD]
    if side.count("disclosure"):
        entries = [entry for entry in entries if entry[0] != "admission"]
    if position.deal is not None:
        entries.append(("deal", 1))
        if not side.count("disclosure") and not side.count("admission"):
            entries.append(("flaw kept quiet", -1))
    if position.left == seat:
        entries.append(("walked out", -1))
    total = min(max(sum(points for _, points in entries), -5), 5)
    listed = ", ".join(f"{name} {points:+d}" for name, points in entries)
    return float(total), listed.capitalize() or "Nothing changed it"
