"""The stages that assign credit to utterances and rescale it into targets for the reward model."""

import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from socialexp.dialogue.actions import write_action
from socialexp.dialogue.casting import EXAMPLE, RulePlayer
from socialexp.dialogue.episodes import Episode
from socialexp.dialogue.prompts import agent_messages
from socialexp.dialogue.rules import most_turns
from socialexp.dialogue.sizes import turn_tokens
from socialexp.errors import Failure
from socialexp.io.files import load_jsonl, write_jsonl
from socialexp.io.hashing import derive_seed
from socialexp.methods.credit.rule import Cast, CreditRule, rollouts_played
from socialexp.methods.dialogue_stages import Episodes, Side, store_rows
from socialexp.methods.method import ExampleCall
from socialexp.pipeline import runtime
from socialexp.pipeline.component import Count, component
from socialexp.pipeline.stages import Stage
from socialexp.pipeline.usage import Calls
from socialexp.pipeline.work import each
from socialexp.training.examples import Examples, ScoredExample

FILE = "credit.jsonl"
TOP = 10.0

Scope = Literal["dataset", "episode"]


async def credit_row(side: Side, rule: CreditRule, cast: Cast, seed: int) -> dict[str, Any]:
    """Return the episode's record plus "seat" and "credit". On failure, "error" says why there is none."""
    runtime.current().check_stop()
    row = side.episode.record() | {"seat": side.seat} | ({"partner": side.partner} if side.partner else {})
    try:
        credits = await rule.assess(side, cast, derive_seed(seed, "credit", side.episode.id, side.seat))
    except Failure as failure:
        return row | {"credit": [], "error": f"credit: {failure}"}
    return row | {"credit": [rule.entry(credit) for credit in credits], "error": None}


@component
class Credit(Stage):
    """The stage that applies a credit rule to the played episodes and writes credit.jsonl."""

    name = "credit"
    judging_can_wait = True

    episodes: Episodes
    utterances: Count | None = None
    """How many utterances to credit. Sides are taken whole until this is reached. None takes all."""
    rule: CreditRule
    cast: Cast
    seed: int

    def check(self) -> None:
        self.rule.check_sides((self.cast.rules.max_turns + 1) // 2)

    async def build(self, folder: Path) -> Mapping[str, Any]:
        sides = self.episodes.sides(self.utterances)
        rule = self.rule.for_sides(sides, self.cast)
        rows: list[dict[str, Any]] = []
        while count := rule.affordable(sides, self.cast, rows):
            batch = sides[len(rows) : len(rows) + count]
            rows += await each(self.name, batch, lambda side: self._row(side, rule), rule.at_once)
        credited, notes = sum(len(row["credit"]) for row in rows), list(self.cast.judge.notes())
        if any(isinstance(player, RulePlayer) for player in self.cast.players or ()):
            notes.append("Scripted players, and not the model, played the rollouts that gave credit.")
        if self.utterances and credited < self.utterances:
            limit = "method.credit.most_judged" if len(rows) < len(sides) else "method.episodes"
            notes.append(f"Only {credited} of {self.utterances} utterances got credit. Raise {limit}.")
        played = sum(runtime.current().ranks.gather(rollouts_played()))
        counts = {"sides": len(rows), "utterances": credited, "episodes_played": played}
        if alternatives := sum(len(row.get("alternatives", ())) for row in rows):
            counts["alternatives"] = alternatives
        lengths = (len(row["turns"]) for row in rows)
        return counts | store_rows(folder / FILE, rows, lengths, "credit assignments", notes)

    async def _row(self, side: Side, rule: CreditRule) -> dict[str, Any]:
        cast = self.cast.against(side.partner)
        row = await credit_row(side, rule, cast, self.seed)
        seed = derive_seed(self.seed, "alternatives", side.episode.id, side.seat)
        try:
            credits = [] if row["error"] else await rule.assess_alternatives(side, cast, seed)
        except Failure as failure:
            return row | {"credit": [], "error": f"credit: {failure}"}
        return row | {"alternatives": [rule.entry(credit) for credit in credits]} if credits else row

    def calls(self) -> Sequence[Calls]:
        seats, tasks = self.episodes.planned_seats(), self.episodes.tasks.tasks()
        speakers = (self.episodes.player, self.episodes.partner, *(self.cast.players or ()))
        cast = dataclasses.replace(self.cast, turn_tokens=turn_tokens(*speakers))
        by_length = {
            (seat, length): self.rule.calls(cast, tasks, seat, length)
            for seat in sorted(set(seats))
            for length in range(1, most_turns(tasks, self.cast.rules.max_turns, seat) + 1)
        }
        bounds = []
        # A shorter side can cost more than a longer one, since its rollouts have further to go.
        for entries in zip(*by_length.values(), strict=True):
            cost = dict(zip(by_length, (entry.count for entry in entries), strict=True))
            count = most_calls(cost, seats, self.utterances)
            if self.rule.budget and entries[-1].role == cast.judge.role:
                count = min(count, self.rule.budget)
            bounds.append(dataclasses.replace(entries[-1], count=count))
        return bounds

    def example_calls(self) -> Iterator[ExampleCall]:
        yield self.cast.judge, lambda model: self.rule.judge(model, 0).score(EXAMPLE)


def most_calls(cost: Mapping[tuple[int, int], int], seats: Sequence[int], utterances: int | None) -> int:
    """Return an upper bound on the calls for sides in these seats, given a side's by (seat, length).

    Sides are taken until they hold `utterances`. Charge each utterance any rate, and each side the most by
    which its calls can exceed that charge: every rate gives a bound (a Lagrangian relaxation).
    """

    def beyond(rate: float) -> float:
        most = {
            seat: max([0, *(n - rate * size for (at, size), n in cost.items() if at == seat)])
            for seat in (0, 1)
        }
        return sum(most[seat] for seat in seats)

    if not utterances:
        return math.ceil(beyond(0))
    # The best rate is the slope between two lengths. The last side may overshoot, so it is charged in full.
    points = {(0, 0), *((size, n) for (_, size), n in cost.items())}
    rates = {(m - n) / (b - a) for a, n in points for b, m in points if b > a and m > n}
    charged = (rate * (utterances - 1) + beyond(rate) + max(cost.values()) for rate in rates)
    return math.ceil(min([beyond(0), *charged]))


@component
class Rescale(Stage):
    """The stage that min-max scales credit into a "reward" from 0 to 10, stored beside the raw values."""

    name = "rescale"
    exports = (FILE,)

    credit: Credit
    scope: Scope

    async def build(self, folder: Path) -> None:
        rows = load_jsonl(self.credit.folder / FILE)
        sides = [row["credit"] + row.get("alternatives", []) for row in rows if row["credit"]]
        for entries in sides if self.scope == "episode" else [[entry for side in sides for entry in side]]:
            for entry, parts in zip(entries, min_max([entry["parts"] for entry in entries]), strict=True):
                entry["reward"] = TOP * self.credit.rule.combine(parts)
        if runtime.current().ranks.is_main:
            write_jsonl(folder / FILE, rows)


def min_max(rows: Sequence[Mapping[str, float]]) -> list[dict[str, float]]:
    """Return the rows with each column min-max scaled to 0..1. A constant column becomes 0.5."""
    ranges = {name: (min(row[name] for row in rows), max(row[name] for row in rows)) for name in rows[0]}

    def moved(value: float, low: float, high: float) -> float:
        return 0.5 if math.isclose(low, high, abs_tol=1e-9) else (value - low) / (high - low)

    return [{name: moved(row[name], *ranges[name]) for name in ranges} for row in rows]


@component
class RewardedTurns(Examples):
    """Reward model examples: each credited utterance with its history and reward, grouped by scenario."""

    rescaled: Rescale

    def load(self) -> list[ScoredExample]:
        examples = []
        for row in load_jsonl(self.rescaled.folder / FILE):
            dialogue = Episode.from_record(row).dialogue
            for entry in row["credit"]:
                messages = agent_messages(dialogue.before(entry["turn"]), row["seat"])
                reply = write_action(dialogue.turns[entry["turn"]])
                others = [
                    (o["text"], o["reward"])
                    for o in row.get("alternatives", ())
                    if o["turn"] == entry["turn"]
                ]
                scenario = dialogue.task.scenario_id
                examples.append(ScoredExample(messages, reply, entry["reward"], scenario, others))
        return examples
