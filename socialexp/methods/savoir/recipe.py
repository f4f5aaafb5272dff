"""SAVOIR's credit (arXiv 2604.18982), which is step 3 of [credit/recipe.py: CreditPipeline].

1. The players of a game are one seat's n utterances. H(S) keeps the partner's opening, then each utterance
   in the coalition S with the partner's reply to it. [game.py: CoalitionGame.history]
2. Choose min(12 n + 2, 200) coalitions, which is all of them for n <= 6. [estimators.py: KernelShap.count]
3. v(S) is the mean utility U of J rollouts from H(S) to the end. [rollouts.py: Rollouts.utilities]
       U = sum_d w_d score_d / sum_d w_d, with the judge's scores on 0..1    [utility.py: Utility.utility]
4. An utterance's credit is its Shapley value, and the values sum to v(all) - v(empty):
       phi_i = sum over S without i of |S|! (n - |S| - 1)! / n! x (v(S + i) - v(S))
   It is exact [estimators.py: shapley_weights], or else KernelSHAP's [estimators.py: KernelShap.estimate].
5. A turn that ends the dialogue is no player. It gets U of stopping there, minus v(all).

Ablations: expected utility only is v(through i) - v(before i) [estimators.py: InOrder], and Shapley only is
`rollouts=0`, which judges H(S) as it stands. Our additions are [surrogate.py: Surrogate], a cheaper step 4,
[budgeted.py: BudgetedSurrogate], which is that of `cost=thrifty`, and [alternatives.py: credit_alternatives].
The config keys are in [settings.py: GameSettings].
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from socialexp.dialogue.state import Task
from socialexp.errors import UserError
from socialexp.methods.credit.rule import Cast, UtteranceCredit
from socialexp.methods.dialogue_stages import Side
from socialexp.methods.savoir.alternatives import credit_alternatives
from socialexp.methods.savoir.game import CoalitionGame
from socialexp.methods.savoir.rollouts import Rollouts, side_calls
from socialexp.methods.savoir.settings import UTILITY, GameSettings
from socialexp.pipeline.component import component
from socialexp.pipeline.usage import Calls


@component
class GameCredit(GameSettings):
    """Credit from a cooperative game among one seat's utterances, with v(S) estimated by rollouts."""

    async def assess(self, side: Side, cast: Cast, seed: int) -> list[UtteranceCredit]:
        game = CoalitionGame.of(side, cast.rules)  # Step 1
        size, rollouts = len(game.players), Rollouts(self, game, side.seat, cast)
        coalitions = self.estimator.allot(size, seed, self.rollouts)  # Step 2
        worths = await rollouts.worths(coalitions, seed)  # Step 3
        credits = []
        if size:  # Step 4
            shapley = self.estimator.estimate(size, seed, worths)
            credits = list(map(_credit, game.players, shapley.values, shapley.stderrs))
        if game.closing is not None:  # Step 5
            going_on = worths[frozenset(range(size))]
            stopping = await rollouts.utilities(game.dialogue, rollouts.seed_for(seed, "closing"))
            noise = going_on.variance * (1 if cast.rules.ending(game.dialogue) else 2)
            credits.append(_credit(game.closing, fmean(stopping) - going_on.mean, math.sqrt(noise)))
        return credits

    def check_sides(self, utterances: int) -> None:
        self.estimator.check_players(utterances)

    def for_sides(self, sides: Sequence[Side], cast: Cast) -> "GameCredit":
        lengths = [len(CoalitionGame.of(side, cast.rules).players) for side in sides]
        return replace(self, estimator=self.estimator.for_sides(lengths, self.rollouts))

    def affordable(self, sides: Sequence[Side], cast: Cast, rows: Sequence[Mapping[str, Any]]) -> int:
        if self.most_judged is None:
            return super().affordable(sides, cast, rows)
        # Alternatives that repeat each other are judged once, so finished sides may have left some over.
        spent = sum(
            self._judged(side, cast, None if row["error"] else len(row.get("alternatives", ())))
            for side, row in zip(sides, rows, strict=False)
        )
        totals = itertools.accumulate(self._judged(side, cast) for side in sides[len(rows) :])
        count = sum(spent + total <= self.most_judged for total in totals)
        if sides and not (rows or count):
            needed = self._judged(sides[0], cast)
            raise UserError(
                f"The first side needs up to {needed} judged dialogues. Raise method.credit.most_judged."
            )
        return count

    def _judged(self, side: Side, cast: Cast, alternatives: int | None = None) -> int:
        """Return the most dialogues that are judged for a side, given its alternatives if they are known."""
        game = CoalitionGame.of(side, cast.rules)
        others = self.alternatives * len(side.turns) if alternatives is None else alternatives
        histories = others + (game.closing is not None)
        return self.estimator.judged(len(game.players), self.rollouts) + histories * max(self.rollouts, 1)

    async def assess_alternatives(self, side: Side, cast: Cast, seed: int) -> list[UtteranceCredit]:
        return await credit_alternatives(self, side, cast, seed)

    def calls(self, cast: Cast, tasks: Sequence[Task], seat: int, utterances: int) -> list[Calls]:
        return side_calls(self, cast, tasks, seat, utterances)


def _credit(turn: int, value: float, stderr: float) -> UtteranceCredit:
    return UtteranceCredit(turn, {UTILITY: float(value)}, None if math.isnan(stderr) else float(stderr))
