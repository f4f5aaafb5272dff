"""One side of an episode as a cooperative game, whose players are that seat's utterances."""

from collections.abc import Mapping
from dataclasses import dataclass

from socialexp.dialogue.episodes import EndRules
from socialexp.dialogue.parties import Player
from socialexp.dialogue.rules import question_at
from socialexp.dialogue.state import Dialogue, Turn
from socialexp.methods.dialogue_stages import Side
from socialexp.methods.savoir.estimators import Coalition
from socialexp.pipeline.component import component


@dataclass(frozen=True)
class CoalitionGame:
    """The cooperative game of one side, which builds the dialogue history of any coalition."""

    dialogue: Dialogue
    """The conversation without its last private answers or a forfeit, from where every rollout plays anew."""
    players: tuple[int, ...]
    """The turn index of each player, that is, of each utterance."""
    closing: int | None
    """The index of the turn with which this seat ended the dialogue, or None if it did not.

    That turn leaves, passes, or calls for a game's private answers. It is not a player, because it would
    be blamed for every shorter dialogue that it cut off.
    """

    @classmethod
    def of(cls, side: Side, rules: EndRules) -> "CoalitionGame":
        dialogue, turns = side.episode.dialogue, side.turns
        while dialogue.turns[-1].kind == "private" or dialogue.forfeit:
            dialogue = dialogue.before(-1)
        stopped = rules.ending(dialogue) in ("left", "stale") or question_at(dialogue)
        if stopped and dialogue.turns[-1].seat == side.seat:
            return cls(dialogue, tuple(turns[:-1]), turns[-1])
        return cls(dialogue, tuple(turns), None)

    def history(self, coalition: Coalition) -> Dialogue:
        """Return H(S): the partner's opening, then each utterance in S with the partner's reply to it."""
        owners = {*self.players, self.closing}
        wanted = {self.players[player] for player in coalition}
        kept, keeping = [], True
        for index, turn in enumerate(self.dialogue.turns):
            if index in owners:
                keeping = index in wanted
            if keeping:
                kept.append(turn)
        return Dialogue(self.dialogue.task, tuple(kept))

    def unchanged(self, coalition: Coalition) -> Dialogue:
        """Return the dialogue before the first utterance that is not in S."""
        first = next((player for player in range(len(self.players)) if player not in coalition), None)
        return self.history(frozenset(range(len(self.players) if first is None else first)))

    def recited(self, coalition: Coalition, player: Player) -> Player:
        """Return `player`, changed so that it repeats each utterance in S in its place among its own."""
        return _Reciter(
            player=player, lines={member: self.dialogue.turns[self.players[member]] for member in coalition}
        )


def spoken(dialogue: Dialogue, seat: int) -> int:
    """Return how many utterances the seat has made. No index says that, as seats need not alternate."""
    return sum(turn.seat == seat and turn.kind != "private" for turn in dialogue.turns)


@component
class _Reciter(Player):
    player: Player
    lines: Mapping[int, Turn]

    async def act(self, dialogue: Dialogue, seed: int) -> Turn:
        line = None if question_at(dialogue) else self.lines.get(spoken(dialogue, dialogue.next_seat))
        return line or await self.player.act(dialogue, seed)
