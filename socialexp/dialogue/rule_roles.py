"""The judge and the player that a role set to `rules` stands for. Both follow the task's game."""

from socialexp.dialogue.dimensions import checked_scores
from socialexp.dialogue.parties import Judge, Player, Scores
from socialexp.dialogue.rules import rules_of
from socialexp.dialogue.state import Dialogue, Turn
from socialexp.pipeline.component import component


@component
class RuleJudge(Judge):
    """A judge that scores a dialogue by the rules of its task's game."""

    async def score(self, dialogue: Dialogue) -> tuple[Scores, Scores]:
        game = rules_of(dialogue.task)
        needed, author = ("goal", *game.dimensions), f"{game.__name__}.scores()"
        first, second = (
            checked_scores(game.scores(dialogue, seat), needed, author, game.scales) for seat in (0, 1)
        )
        return first, second


@component
class RulePlayer(Player):
    """The scripted player of the task's game: its partner, or its teacher if `teaching`."""

    teaching: bool = False

    async def act(self, dialogue: Dialogue, seed: int) -> Turn:
        return rules_of(dialogue.task).scripted_turn(dialogue, seed, self.teaching)
