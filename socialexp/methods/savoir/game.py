"""One side of an episode as a cooperative game, whose players are that seat's utterances."""

from dataclasses import dataclass

from socialexp.dialogue.episodes import EndRules
from socialexp.dialogue.state import Dialogue
from socialexp.methods.dialogue_stages import Side
from socialexp.methods.savoir.estimators import Coalition


@dataclass(frozen=True)
class Game:
    dialogue: Dialogue
    players: tuple[int, ...]
    """The turn at which each stands."""
    closing: int | None
    """The turn with which this seat ended the dialogue, by leaving or by passing.

    It is no player: it would be blamed for every shorter dialogue that it cut off.
    """

    @classmethod
    def of(cls, side: Side, rules: EndRules) -> "Game":
        dialogue, turns = side.episode.dialogue, side.turns
        if dialogue.turns[-1].seat == side.seat and rules.ending(dialogue) in ("left", "stale"):
            return cls(dialogue, tuple(turns[:-1]), turns[-1])
        return cls(dialogue, tuple(turns), None)

    def history(self, coalition: Coalition) -> Dialogue:
        """H(S): the partner's opening, then each utterance in S with the partner's reply to it."""
        owners = {*self.players, self.closing}
        wanted = {self.players[player] for player in coalition}
        kept, keeping = [], True
        for index, turn in enumerate(self.dialogue.turns):
            if index in owners:
                keeping = index in wanted
            if keeping:
                kept.append(turn)
        return Dialogue(self.dialogue.task, tuple(kept))
