"""`task=audit`: how well the signals that a method learns from rank moves by their true advantage."""

import functools
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar

import pydantic
from rich import box
from rich.console import Console
from rich.table import Table

from socialexp.dialogue.actions import write_action
from socialexp.dialogue.casting import against_clone
from socialexp.dialogue.parties import ModelPlayer
from socialexp.errors import UserError
from socialexp.evaluation.statistics import paired
from socialexp.io.files import write_json, write_jsonl
from socialexp.io.hashing import derive_seed
from socialexp.methods.credit.audit import (
    FILE,
    SCALES,
    AlternativeCredit,
    Audit,
    Outcome,
    RuleCredit,
    Signal,
    TurnReward,
)
from socialexp.methods.credit.objective import SingleTurn
from socialexp.methods.credit.replays import Replays
from socialexp.methods.credit.rule import CreditRule
from socialexp.methods.dialogue_stages import Episodes
from socialexp.methods.method import Method
from socialexp.methods.partners import with_clones
from socialexp.methods.turn_ppo.audit import CriticAdvantage
from socialexp.methods.utility import Utility
from socialexp.models.chat import ChatModel
from socialexp.pipeline import runtime, store
from socialexp.pipeline.component import Count, component, parts
from socialexp.pipeline.progress import say
from socialexp.pipeline.stages import Stage, in_order
from socialexp.report.grid import interval
from socialexp.tasks.run import StagedTask
from socialexp.tasks.servers import try_servers
from socialexp.training.rl.stage import Grpo

SUMMARY = "audit.json"
BASELINE = "outcome"
COLUMNS = {"gain": "Gain", "gain_over_outcome": "Over outcome", "ordered_pairs": "Ordered pairs"}


@component
class AuditCredit(StagedTask):
    """The task that audits a method's signals, with the agent and the partner that its RL starts with."""

    method: Method
    model: ChatModel
    states: Count
    moves: Annotated[int, pydantic.Field(ge=2)]
    replays: Count
    draws: Count = 1
    learned: bool = True
    """Whether to audit a reward model or a critic too, which is trained unless it is in the cache."""
    seed: int = 0

    outputs: ClassVar[tuple[str, ...]] = (FILE, SUMMARY)

    @functools.cached_property
    def audits(self) -> dict[str, Audit]:
        """Each signal's stage. Methods with one clone, partner, judge and utility share the replays."""
        method: Any = self.method
        if not isinstance(getattr(method, "credit", None), Utility):
            raise UserError(
                f"method={method.name} has no method.credit to audit. "
                "Use one that learns from an episode's utility, such as savoir or episode_grpo."
            )
        method = with_clones(method, method, self.model, method.policy, self.seed)
        training, rule = method.train(self.model, self.seed), method.credit
        agent = ModelPlayer(model=training.start, policy=method.policy)
        data, seed = against_clone(method.data, agent), derive_seed(self.seed, "audit")
        replays = Replays(
            episodes=Episodes.of(data, agent, seed, self.states),
            judge=data.judge,
            utility=Utility(weights=rule.weights),
            moves=self.moves,
            replays=self.replays,
            seed=seed,
        )
        signals: dict[str, Signal] = {BASELINE: Outcome()}
        if isinstance(rule, CreditRule):
            signals["credit"] = RuleCredit(rule=rule, cast=rule.cast(agent, data))
            if rule.credits_alternatives:
                signals["alternatives"] = AlternativeCredit(rule=rule, cast=rule.cast(agent, data))
        if self.learned:
            signals.update(_learned(training.trained))
        return {name: Audit(replays=replays, signal=one, draws=self.draws) for name, one in signals.items()}

    @property
    def stages(self) -> list[Stage]:
        return list(self.audits.values())

    def run(self, run_dir: Path) -> None:
        if calls := sum(each.count for stage in self.pending() for each in stage.calls()):
            say(f"At most {calls:,} API calls, retries aside. audit.states makes them fewer.")
        try_servers(self.pending())
        usage = self.build()
        if not runtime.current().ranks.is_main:
            return
        replays = self.audits[BASELINE].replays
        forks, rows = replays.forks(), {name: audit.rows() for name, audit in self.audits.items()}
        signals = {name: store.record(audit)["figures"] for name, audit in self.audits.items()}
        for name in signals.keys() - {BASELINE}:
            signals[name]["gain_over_outcome"] = paired({0: rows[name]}, {0: rows[BASELINE]}, "gain", SCALES)
        notes = [
            note for stage in (replays.episodes, replays) for note in store.record(stage)["figures"]["notes"]
        ]
        summary = {"states": len(forks), "signals": signals, "notes": notes, "usage": usage.record()}
        write_json(run_dir / SUMMARY, summary)
        states = [
            {
                "id": fork.id,
                "before": list(map(write_action, fork.state.turns)),
                "moves": list(map(write_action, fork.moves)),
                "values": fork.values,
                "signals": {name: its[place]["signals"] for name, its in rows.items()},
            }
            for place, fork in enumerate(forks)
        ]
        write_jsonl(run_dir / FILE, states)
        _show(summary, run_dir)


def _learned(trained: ChatModel) -> Iterator[tuple[str, Signal]]:
    """Yield the signals that the first round of RL gets from a model that is itself trained."""
    stages = in_order([part for part in parts(trained) if isinstance(part, Stage)])
    if rl := next((stage for stage in stages if isinstance(stage, Grpo)), None):
        if rl.critic:
            yield "critic", CriticAdvantage(rl=rl)
        for part in rl.components():
            if isinstance(part, SingleTurn):
                yield "reward", TurnReward(objective=part)


def _show(summary: Mapping[str, Any], run_dir: Path) -> None:
    table = Table("Signal", "States", *COLUMNS.values(), box=box.SIMPLE_HEAD)
    for name, figures in summary["signals"].items():
        entries = [interval(figures.get(key), sign="" if key == "ordered_pairs" else "+") for key in COLUMNS]
        states = figures["gain"]["n"] if "gain" in figures else 0
        table.add_row(name, str(states), *(f"{entry.main or '-'}\n{entry.detail}" for entry in entries))
    Console(markup=False, highlight=False, emoji=False, width=80).print(table)
    print(
        f"The agent had a choice of moves in {summary['states']} states. A signal may have failed in some.",
        "Gain: the utility, on 0..1, that choosing one of two moves by the signal earns over a coin.",
        "Ordered pairs: the share that it ranks as the replays do. Intervals are 95%, over scenarios.",
        *summary["notes"],
        f"Saved in {run_dir / SUMMARY}",
        sep="\n",
    )
