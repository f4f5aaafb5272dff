"""Sotopia-RL's credit (arXiv 2508.03905), which is step 3 of [credit/recipe.py: CreditPipeline].

On each dimension, by default goal, relationship and knowledge:

1. A judge gives the episode its score G. [recipe.py: RatedCredit.assess]
2. It reads the episode again, and rates each utterance A, from 0 to 3. [raters.py: rate_utterances]
3. An utterance gets G A / 3 (direct), G A / sum(A) (scaled), or G if it is the one rated highest (singular).
   [recipe.py: divide] With uniform, each gets G and none is rated. So too after a forfeit, whose G is lowest.

Each dimension is then min-maxed over the data set, and they are averaged. [credit/stages.py: Rescale]
"""

from collections.abc import Sequence
from typing import Literal

from socialexp.dialogue.casting import check_own_judge
from socialexp.dialogue.data import DialogueData
from socialexp.dialogue.dimensions import Dimension
from socialexp.dialogue.judge import QUESTION_TOKENS, verdict
from socialexp.dialogue.parties import Player
from socialexp.dialogue.sizes import judge_prompt_tokens
from socialexp.dialogue.state import Task
from socialexp.methods.credit.rule import Cast, CreditRule, UtteranceCredit
from socialexp.methods.dialogue_stages import Side
from socialexp.methods.sotopia_rl.raters import TOP_RATING, check_rates_utterances, rate_utterances
from socialexp.models.chat import rating_tokens
from socialexp.pipeline.component import component
from socialexp.pipeline.usage import Calls
from socialexp.pipeline.work import together

Attribution = Literal["direct", "scaled", "singular", "uniform"]


@component
class RatedCredit(CreditRule):
    """Credit that divides the episode's score on each dimension among the utterances, by `attribution`."""

    attribution: Attribution = "direct"

    async def assess(self, side: Side, cast: Cast, seed: int) -> list[UtteranceCredit]:
        judge = self.judge(cast.judge, side.seat)
        scores, forfeit = await verdict(side.episode.dialogue, judge, [side.seat])  # Step 1

        async def divided(dimension: Dimension) -> list[float]:
            score = scores[side.seat][dimension].score
            if self.attribution == "uniform" or forfeit:
                return [score] * len(side.turns)
            ratings = await rate_utterances(cast.judge, side, dimension, score)  # Step 2
            return divide(self.attribution, score, ratings)  # Step 3

        rows = zip(side.turns, *await together(map(divided, self.dimensions)), strict=True)
        return [
            UtteranceCredit(turn, dict(zip(self.dimensions, shares, strict=True))) for turn, *shares in rows
        ]

    def cast(self, agent: Player, data: DialogueData) -> Cast:
        if self.attribution != "uniform":
            check_rates_utterances(data.judge, data.source)
        check_own_judge(data.judge, self.dimensions)
        return super().cast(agent, data)

    def calls(self, cast: Cast, tasks: Sequence[Task], seat: int, utterances: int) -> list[Calls]:
        tokens = judge_prompt_tokens(tasks, cast.rules.max_turns, cast.turn_tokens)
        calls = self.judge(cast.judge, seat).calls(1, tokens)
        if self.attribution != "uniform":
            read, written = tokens + QUESTION_TOKENS * utterances, rating_tokens(cast.judge, utterances)
            calls += cast.judge.calls(len(self.dimensions), read, written)
        return calls


def divide(attribution: Attribution, score: float, ratings: Sequence[float]) -> list[float]:
    """Return each utterance's share of the score, under an attribution that uses ratings."""
    if attribution == "singular":
        chosen = max(range(len(ratings)), key=lambda index: (ratings[index], index))
        return [score if index == chosen else 0.0 for index in range(len(ratings))]
    whole = TOP_RATING if attribution == "direct" else sum(ratings)
    return [score * rating / whole if whole else 0.0 for rating in ratings]
