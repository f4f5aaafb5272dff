"""SAVOIR's credit: the Shapley value of each utterance, where a history is worth its expected utility."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Literal

import pydantic

from socialexp.core.component import component
from socialexp.core.errors import Failure
from socialexp.core.hashing import derive_seed
from socialexp.core.usage import Calls
from socialexp.core.work import together
from socialexp.dialogue.casting import judge_for, player_for, teacher_for
from socialexp.dialogue.data import DialogueData
from socialexp.dialogue.dimensions import unit_score
from socialexp.dialogue.episodes import play
from socialexp.dialogue.parties import Judge, Player
from socialexp.dialogue.sizes import agent_prompt_tokens, judge_prompt_tokens
from socialexp.dialogue.state import Dialogue, Task
from socialexp.methods.credit import Cast, CreditRule, Earned
from socialexp.methods.dialogue_stages import Side, most_turns
from socialexp.methods.savoir.estimators import Coalition, Estimator, Worth, pooled
from socialexp.methods.savoir.game import Game

UTILITY = "utility"


@component
class GameCredit(CreditRule):
    at_once = 16  # One side is already hundreds of rollouts.
    legend = "Credit is what an utterance adds to its speaker's utility (0 to 1), ± one standard error."

    estimator: Estimator
    rollouts: Annotated[int, pydantic.Field(ge=0)] = 2
    """From each history. With 0, a history is judged as it stands."""
    rollout_agent: Literal["model", "teacher"] = "model"
    rollout_partner: Literal["model", "train_partner"] = "model"

    def cast(self, agent: Player, data: DialogueData) -> Cast:
        cast = super().cast(agent, data)
        if not self.rollouts:
            return cast
        own = agent if self.rollout_agent == "model" else teacher_for(data.teacher, data.max_tokens)
        other = agent if self.rollout_partner == "model" else player_for(data.partner, agent, data.max_tokens)
        return dataclasses.replace(cast, players=(own, other))

    def combine(self, parts: Mapping[str, float]) -> float:
        return parts[UTILITY]

    async def assess(self, side: Side, cast: Cast, seed: int) -> list[Earned]:
        game = Game.of(side, cast.rules)
        size = len(game.players)
        worths = await self.worths(game, self.estimator.coalitions(size, seed), side.seat, cast, seed)
        earned = []
        if size:
            found = self.estimator.estimate(size, seed, worths)
            earned = list(map(_earned, game.players, found.values, found.stderrs))
        if game.closing is not None:
            going_on = worths[frozenset(range(size))]
            stopping = await self._utility(game.dialogue, side.seat, cast)
            earned.append(_earned(game.closing, stopping - going_on.mean, math.sqrt(going_on.variance)))
        return earned

    async def worths(
        self, game: Game, coalitions: Sequence[Coalition], seat: int, cast: Cast, seed: int
    ) -> dict[Coalition, Worth]:
        """v(S) of all these coalitions, as one batch. Raises `Failure` if every rollout of one fails."""
        histories = {coalition: game.history(coalition) for coalition in coalitions}
        unfinished = {
            S for S, history in histories.items() if self.rollouts and not cast.rules.ending(history)
        }

        async def sample(coalition: Coalition) -> list[float]:
            if coalition not in unfinished:
                return [await self._utility(histories[coalition], seat, cast)]
            return await self._rollouts(
                histories[coalition], seat, cast, derive_seed(seed, *sorted(coalition))
            )

        samples = dict(zip(coalitions, await together(map(sample, coalitions)), strict=True))
        return pooled(samples, unfinished)

    async def _rollouts(self, history: Dialogue, seat: int, cast: Cast, seed: int) -> list[float]:
        assert cast.players
        players = cast.players if seat == 0 else cast.players[::-1]

        async def rollout(number: int) -> float | Failure:
            try:
                ended = await play(history, players, cast.rules, derive_seed(seed, "rollout", number))
                return await self._utility(ended, seat, cast)
            except Failure as failure:
                return failure

        outcomes = await together(map(rollout, range(self.rollouts)))
        if utilities := [outcome for outcome in outcomes if not isinstance(outcome, Failure)]:
            return utilities
        raise Failure(f"every rollout from one history failed: {outcomes[0]}")

    async def _utility(self, dialogue: Dialogue, seat: int, cast: Cast) -> float:
        scores = (await self._judge(cast, seat).score(dialogue))[seat]
        return self.weighted({name: unit_score(name, scores[name].score) for name in self.dimensions})

    def _judge(self, cast: Cast, seat: int) -> Judge:
        return judge_for(cast.judge, self.dimensions, 1 if seat else 0)

    def calls(self, cast: Cast, tasks: Sequence[Task], seat: int, utterances: int) -> list[Calls]:
        cap, histories = cast.rules.max_turns, self.estimator.count(utterances)
        judged = histories * max(self.rollouts, 1)
        calls = self._judge(cast, seat).calls(judged, judge_prompt_tokens(tasks, cap))
        # Each kept utterance, with its reply, spares both players a turn.
        turns = self.rollouts * (histories * most_turns(cast.rules, seat) - self.estimator.kept(utterances))
        for player in cast.players or ():
            # Rollouts play a dialogue's second half, on average, where prompts are longer.
            calls += player.calls(turns, agent_prompt_tokens(tasks, round(1.5 * cap)))
        return calls


def _earned(turn: int, value: float, stderr: float) -> Earned:
    return Earned(turn, {UTILITY: float(value)}, None if math.isnan(stderr) else float(stderr))
