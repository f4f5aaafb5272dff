"""Rollouts, which play a coalition's history to its end and have it judged, and what they cost."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from socialexp.dialogue.episodes import BrokenOff, play, wind_up
from socialexp.dialogue.parties import Seating
from socialexp.dialogue.rules import most_answers, most_attempts, most_turns
from socialexp.dialogue.sizes import agent_prompt_tokens, judge_prompt_tokens
from socialexp.dialogue.state import Dialogue, Task
from socialexp.errors import Failure
from socialexp.io.hashing import derive_seed
from socialexp.methods.credit.rule import ROLLOUTS, Cast
from socialexp.methods.savoir.estimators import Coalition, Worth, pooled
from socialexp.methods.savoir.game import CoalitionGame
from socialexp.methods.savoir.settings import GameSettings
from socialexp.pipeline import failures
from socialexp.pipeline.usage import Calls
from socialexp.pipeline.work import together


@dataclass(frozen=True)
class Rollouts:
    """The rollouts of one seat's game."""

    rule: GameSettings
    game: CoalitionGame
    seat: int
    cast: Cast

    @property
    def resampling(self) -> bool:
        """Whether utterances outside a coalition are resampled (our addition) rather than deleted."""
        return self.rule.dropped == "resampled"

    @property
    def seating(self) -> Seating:
        assert self.cast.players
        own, partner = self.cast.players
        seating = Seating.of(self.game.dialogue.task, own, partner, [self.seat])
        if self.rule.rollout_agent == "teacher":  # Its failure says nothing of the model.
            return replace(seating, scored=())
        if self.rule.rollout_partner == "model":  # As in any self-play, the model answers for every seat.
            return replace(seating, scored=tuple(range(len(seating.players))))
        return seating

    def history(self, coalition: Coalition) -> Dialogue:
        """Return the dialogue from which a coalition's rollouts start, which is H(S) unless resampling."""
        return self.game.unchanged(coalition) if self.resampling else self.game.history(coalition)

    def goes_on(self, history: Dialogue) -> bool:
        """Return whether anything is played from this history, which makes its utility noisy."""
        return bool(self.cast.players) and not self.cast.rules.ending(history)

    def within(self, coalition: Coalition) -> "Rollouts":
        """Return a coalition's rollouts. When resampling, the credited seat repeats the kept utterances."""
        if not (self.resampling and self.cast.players):
            return self
        own, other = self.cast.players
        return replace(self, cast=replace(self.cast, players=(self.game.recited(coalition, own), other)))

    def seed_for(self, seed: int, *history: int | str) -> int:
        return seed if self.rule.common_seeds else derive_seed(seed, *history)

    async def worths(self, counts: Mapping[Coalition, int], seed: int) -> dict[Coalition, Worth]:
        """Estimate each coalition's v(S) from so many rollouts. Raise `Failure` if all those of one fail."""
        utilities = await together(
            self.within(S).utilities(self.history(S), self.seed_for(seed, *sorted(S)), count)
            for S, count in counts.items()
        )
        noisy = {S for S in counts if self.goes_on(self.history(S))}
        return pooled(dict(zip(counts, utilities, strict=True)), noisy)

    async def utilities(self, history: Dialogue, seed: int, count: int | None = None) -> list[float]:
        """Return each rollout's utility from this history, or the history's own if none is played.

        `count` replaces the rule's number of rollouts. A forfeit has the lowest utility. A rollout in
        which the partner or the judge fails is left out. Raise `Failure` if all are.
        """
        count = self.rule.rollouts if count is None else count
        if not self.goes_on(history):
            return [await self._utility(history)]
        if not count:
            return [await self._utility(await wind_up(history, self.seating, seed))]

        async def rollout(number: int) -> float | Failure:
            its_seed = derive_seed(seed, "rollout", number)
            dialogue = history
            try:
                dialogue = await play(history, self.seating, self.cast.rules, its_seed)
                outcome: float | Failure = await self._utility(dialogue)
            except Failure as failure:
                outcome, dialogue = failure, failure.dialogue if isinstance(failure, BrokenOff) else dialogue
            failures.counts().add(ROLLOUTS, len(dialogue.turns), isinstance(outcome, Failure))
            return outcome

        outcomes = await together(map(rollout, range(count)))
        if utilities := [outcome for outcome in outcomes if not isinstance(outcome, Failure)]:
            return utilities
        raise Failure(f"every rollout from one history failed: {outcomes[0]}")

    async def _utility(self, dialogue: Dialogue) -> float:
        return await self.rule.utility(dialogue, self.seat, self.cast.judge)


def side_calls(
    rule: GameSettings, cast: Cast, tasks: Sequence[Task], seat: int, utterances: int
) -> list[Calls]:
    """Return upper bounds on the judge's and the players' API calls for a side of this many utterances."""
    cap = cast.rules.max_turns
    judged = rule.estimator.charged(utterances, rule.rollouts, longest=most_turns(tasks, cap, 0))
    judged += rule.alternatives * utterances * max(rule.rollouts, 1)
    # With no rollout the judge reads a history alone, which holds half of the side's exchanges on average.
    shown = cap if rule.rollouts else min(cap, seat + utterances + 2 * most_answers(tasks))
    calls = rule.judge(cast.judge, seat).calls(judged, judge_prompt_tokens(tasks, shown, cast.turn_tokens))
    # Each kept utterance and its reply save both players one turn of the rollout.
    spared = rule.estimator.spared(utterances, rule.rollouts) if rule.dropped == "deleted" else 0
    turns = judged * most_turns(tasks, cap, seat) - spared if rule.rollouts else 0
    turns += judged * most_answers(tasks)
    turns += (rule.alternatives + most_turns(tasks, cap, seat)) * utterances if rule.alternatives else 0
    turns *= most_attempts(tasks)
    for player in cast.players or ():
        # Rollouts play a dialogue's second half, on average, where prompts are longer.
        calls += player.calls(turns, agent_prompt_tokens(tasks, round(1.5 * cap), cast.turn_tokens))
    return calls
