"""`task=crossplay`: finished runs play each other."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from socialexp.dialogue.parties import ModelPlayer
from socialexp.errors import UserError
from socialexp.evaluation.benchmark import Benchmark
from socialexp.evaluation.crossplay import ENOUGH_SEEDS, Pairing, Row, identity, meetings
from socialexp.evaluation.dialogue import DialogueBenchmark
from socialexp.io.files import write_jsonl
from socialexp.models.local.engine import Vllm
from socialexp.pipeline import runtime, store
from socialexp.pipeline.component import Count, component
from socialexp.report import crossplay
from socialexp.report.browser import PAGE_ITEMS, SAMPLE_ITEMS
from socialexp.report.runs import Run, find_runs
from socialexp.report.table import rows_of
from socialexp.tasks.job import OneOrMore, UserPath
from socialexp.tasks.players import player_of
from socialexp.tasks.run import StagedTask
from socialexp.tasks.servers import try_servers

EPISODES = "crossplay.jsonl"


@dataclass(frozen=True)
class Side:
    """One agent's part in a pairing."""

    pairing: Pairing
    place: int
    """Its index among the pairing's players."""
    seed: int
    partner_seed: int


@component
class Crossplay(StagedTask):
    """The task that plays each row of some runs with each row, and writes the matrix of their scores."""

    outputs: ClassVar[tuple[str, ...]] = (*crossplay.FILES, EPISODES)

    runs: OneOrMore[UserPath]
    benchmark: Benchmark
    names: dict[str, str] | tuple[str, ...] | None = None
    transcripts: Count = PAGE_ITEMS
    engine: Vllm | None = None
    server: tuple[str | None, str | None] | None = None
    """The `base_url` and `api_key_env` that the user has chosen, and that a run's API model may have too."""
    seed: int = 0
    run_dir: UserPath | None = None

    def __post_init__(self) -> None:
        # Now, and not in `check`: claiming a folder already writes to it.
        if self.run_dir and self.run_dir.resolve() in map(Path.resolve, self.runs):
            raise UserError(
                f"task=crossplay would replace the report in {self.run_dir}. Set another run_dir."
            )

    @functools.cached_property
    def found(self) -> list[Run]:
        if not self.runs:
            raise UserError("task=crossplay needs runs or sweeps: 'crossplay.runs=[outputs/a,outputs/b]'.")
        return find_runs(self.runs)

    @functools.cached_property
    def players(self) -> dict[str, dict[int, ModelPlayer]]:
        """Each row's agents, by seed in order. One that was evaluated on several benchmarks plays once."""
        if not (runs := [run for run in self.found if not _lacks_agent(run)]):
            raise UserError(f"crossplay.runs holds no agent. {self.cost_notes[0]}")
        players: dict[str, dict[int, ModelPlayer]] = {}
        for row, own in rows_of(runs, self.names or (), "crossplay.names").items():
            by_seed = {run.seed: run for run in sorted(own, key=lambda run: run.seed)}
            players[row] = {seed: self._player(run) for seed, run in by_seed.items()}
        return players

    def _player(self, run: Run) -> ModelPlayer:
        player = player_of(run.folder, "model", self.engine, self.server).player
        assert isinstance(player, ModelPlayer)
        return player

    @functools.cached_property
    def cells(self) -> dict[tuple[str, str], list[list[Side]]]:
        """The pairings of each agent and partner. Within one row, both sides of a pairing are the agent."""
        if not isinstance(self.benchmark, DialogueBenchmark):
            raise UserError(f"task=crossplay needs a dialogue benchmark, and {self.benchmark.name} is none.")
        players = self.players
        cells: dict[tuple[str, str], list[list[Side]]] = {(a, b): [] for a in players for b in players}
        # The same seeds must meet however the rows are listed, or the cache would not hold their pairings.
        ordered = sorted(players, key=lambda row: identity(next(iter(players[row].values()))))
        for row, other in itertools.combinations_with_replacement(ordered, 2):
            ring = meetings(list(players[row]), list(players[other]))
            # Within a row of two seeds, both steps of the ring are the same meeting.
            for seed, other_seed in ring[:1] if row == other and len(ring) == 2 else ring:
                agent, partner = players[row][seed], players[other][other_seed]
                pairing = Pairing.of(self.benchmark, agent, partner, self.seed)
                ours = Side(pairing, pairing.players.index(agent), seed, other_seed)
                theirs = Side(pairing, 1 - ours.place, other_seed, seed)
                if row == other:
                    cells[row, row].append([ours, theirs])
                else:
                    cells[row, other].append([ours])
                    cells[other, row].append([theirs])
        return cells

    @functools.cached_property
    def stages(self) -> list[Pairing]:
        pairings = (sides[0].pairing for cell in self.cells.values() for sides in cell)
        return list({pairing.key: pairing for pairing in pairings}.values())

    @property
    def cost_notes(self) -> list[str]:
        """What a plan says beside its price."""
        return [f"{run.folder.name} is left out: {why}." for run in self.found if (why := _lacks_agent(run))]

    def run(self, run_dir: Path) -> None:
        try_servers(self.pending())
        self.build()
        if not runtime.current().ranks.is_main:
            return
        sample, scales = max(self.transcripts // len(self.cells), SAMPLE_ITEMS), self.benchmark.scales()
        cells = {cell: crossplay.Meeting.of(self._pairings(*cell), scales, sample) for cell in self.cells}
        matrix = crossplay.Matrix(self.benchmark.name, list(self.players), cells, self._notes())
        matrix.write(run_dir)
        episodes = (row for cell in self.cells for rows in self._pairings(*cell) for row in rows)
        write_jsonl(run_dir / EPISODES, episodes)
        matrix.show(run_dir)

    def _pairings(self, agent: str, partner: str) -> Iterator[Iterator[Row]]:
        for sides in self.cells[agent, partner]:
            yield _episodes(agent, partner, sides)

    def _notes(self) -> list[str]:
        notes = [note for stage in self.stages for note in store.record(stage)["figures"]["notes"]]
        if few := [row for row, seeds in self.players.items() if len(seeds) < ENOUGH_SEEDS]:
            notes.append(
                f"With under {ENOUGH_SEEDS} seeds, the intervals do not cover how training varies in "
                f"{'; '.join(few)}."
            )
        if any(sides[0].seed == sides[0].partner_seed for cell in self.cells.values() for sides in cell):
            notes.append("For lack of another seed, some agents met their own, and may share a clone.")
        return list(dict.fromkeys([*self.cost_notes, *notes]))


def _episodes(agent: str, partner: str, sides: Sequence[Side]) -> Iterator[Row]:
    for side in sides:
        who = {"agent": agent, "agent_seed": side.seed, "partner": partner, "partner_seed": side.partner_seed}
        for row in side.pairing.seen_by(side.place):
            yield row | who | {"id": f"{row['id']}/{row['seats'][0]}@{side.seed}-{side.partner_seed}"}


def _lacks_agent(run: Run) -> str:
    """Return why a run cannot play, or nothing if it can."""
    if not run.results:
        return "it did not finish"
    return "it holds new scores, and no model" if "rejudged" in run.results else ""
