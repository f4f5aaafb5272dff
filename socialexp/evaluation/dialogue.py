"""Scoring a model on a set of dialogue tasks, against a partner or itself."""

import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any, ClassVar, Self

from socialexp.dialogue.casting import judge_for, player_for, with_clone
from socialexp.dialogue.data import DialogueData
from socialexp.dialogue.dimensions import with_overall
from socialexp.dialogue.episodes import OUTCOMES, EndRules, Episode, Stale, run_episode
from socialexp.dialogue.held_out import refuse_shared_scenarios
from socialexp.dialogue.parties import DialoguePolicy, ModelPlayer, Player, Seating
from socialexp.dialogue.partners import Panel, Past, Pool, members_of
from socialexp.dialogue.policy import MAX_TOKENS
from socialexp.dialogue.rules import Scales, most_requests, rules_of
from socialexp.dialogue.sizes import agent_prompt_tokens, judge_prompt_tokens, turn_tokens
from socialexp.dialogue.sotopia.export import export_record
from socialexp.dialogue.state import Task
from socialexp.dialogue.tasks import Seats, TaskSet, check_rules_apply
from socialexp.errors import UserError
from socialexp.evaluation.benchmark import Benchmark, Policy
from socialexp.evaluation.panel import PanelEvaluation, named
from socialexp.evaluation.scales import BOUNDS
from socialexp.evaluation.statistics import Estimate, summarise
from socialexp.io.files import append_json, load_json_at, write_jsonl, write_text
from socialexp.io.hashing import derive_seed, digest, seeded_sample
from socialexp.models.chat import ChatModel
from socialexp.models.local.model import LocalModel
from socialexp.models.roles import Role, Rules, SelfPlay
from socialexp.pipeline import failures, runtime
from socialexp.pipeline.component import Count, component, unkeyed
from socialexp.pipeline.stages import Stage
from socialexp.pipeline.usage import Calls
from socialexp.pipeline.work import AT_ONCE, each

PLAYED = "played"
FAULTS = ("invalid_moves", "cut_off_turns", "partner_invalid_moves", "partner_cut_off_turns")


@dataclass(frozen=True)
class Match:
    """One planned episode."""

    id: str
    task: Task
    seats: tuple[int, ...]
    """The seats that the evaluated model plays and is scored in."""


@component
class DialogueBenchmark(Benchmark):
    """A set of dialogue tasks, with the partner that the model talks to and the judge that scores it."""

    source: TaskSet
    partner: Role
    judge: Role
    path: Path | None = unkeyed(None)
    """The user's own file or folder of tasks. The config passes it on to `source`."""
    limit: Count | None = None
    sample_seed: int = 0
    """The seed that picks the `limit` episodes, so that every model and run seed plays the same ones."""
    seats: Seats = "listed"
    max_turns: Count = 20
    stale: Stale = "second_agent_passes"
    max_tokens: Count = MAX_TOKENS
    """The most tokens that the partner may generate in one turn."""
    repeats: Count = 1
    """How often each task and seat is played. More episodes narrow the intervals of a model that samples."""

    @property
    def self_play(self) -> bool:
        return isinstance(self.partner, SelfPlay)

    @property
    def rules(self) -> EndRules:
        return EndRules(max_turns=self.max_turns, stale=self.stale)

    def evaluation(self, model: ChatModel, policy: Policy, seed: int) -> Stage:
        check_rules_apply(self.source, self.partner)
        if any(isinstance(one, Past | Pool) for one in (self.partner, *members_of(self.partner))):
            raise UserError("Only training plays a pool or past checkpoints. Use partner=panel.")
        if not isinstance(self.partner, Panel):
            return DialogueEvaluation(benchmark=self, model=model, policy=policy.dialogue, seed=seed)
        parts = {
            name: replace(self, partner=member).evaluation(model, policy, seed)
            for name, member in self.partner.present.items()
        }
        return PanelEvaluation(parts=parts, policy=policy.dialogue, label=self.partner.label())

    def beside(self, start: ChatModel, policy: Policy) -> Self:
        clone = ModelPlayer(model=start, policy=policy.dialogue)
        return replace(self, partner=with_clone(self.partner, clone))

    def matches(self) -> list[Match]:
        """Return the episodes to play. In self-play, one episode serves all of a task's seats."""
        pairs = self.source.pairs(self.seats)
        if self.self_play:
            seats: dict[Task, tuple[int, ...]] = {}
            for task, seat in pairs:
                seats[task] = (*seats.get(task, ()), seat)
            matches = [Match(f"{task.id}/self", task, scored) for task, scored in seats.items()]
        else:
            matches = [Match(f"{task.id}/{seat}", task, (seat,)) for task, seat in pairs]
        chosen = seeded_sample(matches, self.limit, self.sample_seed)
        return chosen + [replace(m, id=f"{m.id}/{again}") for again in range(1, self.repeats) for m in chosen]

    def protocol(self) -> dict[str, Any]:
        """Return the settings that must be equal for two runs' scores to be comparable."""
        return {
            "benchmark": self.name,
            "tasks": digest([digest(asdict(match)) for match in self.matches()])[:12],
            "limit": self.limit,
            "seats": self.seats,
            "partner": self.partner.label(),
            "judge": self.judge.label(),
            "max_turns": self.max_turns,
            "stale": self.stale,
            "max_tokens": self.max_tokens,
        }

    def scales(self) -> Scales:
        scales = {**getattr(self.source, "scales", {}), **getattr(self.judge, "scales", {})}
        partners = self.partner.present if isinstance(self.partner, Panel) else {}
        plain = {**BOUNDS, **scales}
        for name in partners:
            scales |= named(plain, name, first=False)
        return scales

    def people(self) -> dict[str, Estimate]:
        """Return the human players' scores on the whole split. It is empty unless the judge is the rules."""
        rows = []
        for episode, seat in self.source.people() if isinstance(self.judge, Rules) else ():
            first, second = (rules_of(episode.task).scores(episode.dialogue, side) for side in (0, 1))
            metrics = episode_metrics(replace(episode, scores=(first, second)), (seat,))
            rows.append({"cluster": episode.task.scenario_id, "metrics": metrics})
        return summarise(rows, self.scales())

    def check(self) -> None:
        check_rules_apply(self.source, self.partner, self.judge)
        judge_for(self.judge)

    def overlap_notes(self, data: Any) -> list[str]:
        return data.source.overlap_notes(self.name) if isinstance(data, DialogueData) else []

    def refuse_overlap(self, data: Any) -> None:
        if isinstance(data, DialogueData):
            refuse_shared_scenarios(data.source.tasks(), self.source.tasks(), self.name)


@component
class DialogueEvaluation(Stage):
    """The stage that plays and judges a benchmark's episodes with one model."""

    name: ClassVar[str] = "evaluation"
    judging_can_wait = True
    exports: ClassVar[tuple[str, ...]] = ("episodes.jsonl", "sotopia_episodes.jsonl")

    benchmark: DialogueBenchmark
    model: ChatModel
    policy: DialoguePolicy
    seed: int

    async def build(self, folder: Path) -> Mapping[str, Any]:
        benchmark, matches = self.benchmark, self.benchmark.matches()
        agent, partner = self._players()
        judge, rules = judge_for(benchmark.judge), benchmark.rules
        spool = f"{runtime.current().ranks.rank}.jsonl"
        write_text(folder / PLAYED / spool, "")

        async def play(match: Match) -> dict[str, Any]:
            """Play one episode and write it to disk at once, so that transcripts do not fill memory."""
            seating = Seating.of(match.task, agent, partner, match.seats)
            seed = derive_seed(self.seed, match.id)
            row = _row(match, await run_episode(match.id, match.task, seating, judge, rules, seed), rules)
            place = spool, append_json(folder / PLAYED / spool, row)
            kept = {key: value for key, value in row.items() if key not in ("task", "scores")}
            return kept | {"turns": len(row["turns"]), "place": place}

        episodes = await each("Playing and judging", matches, play, episodes_at_once(self, [self.model]))
        if runtime.current().ranks.is_main:
            self._collect(matches, [episode["place"] for episode in episodes], folder)

        errors = [episode["error"] for episode in episodes if episode["error"]]
        if len(errors) == len(episodes):
            raise UserError(
                f"None of the {len(episodes)} episodes could be scored. The first failed at {errors[0]}. "
                f"What was played is in {folder / 'episodes.jsonl'}."
            )
        notes = [*benchmark.source.notes(), *benchmark.judge.notes()]
        if errors:
            lean = failures.lean(failures.sums((one["turns"], bool(one["error"])) for one in episodes))
            notes.append(
                f"{len(errors)} of {len(episodes)} episodes failed and are in no mean; force=evaluation "
                f"tries them again.{lean} First: {errors[0]}"
            )
        if forfeits := [episode["forfeit"] for episode in episodes if episode["forfeit"]]:
            notes.append(
                f"The model forfeited {len(forfeits)} of {len(episodes)} episodes, which have the lowest "
                f"scores. First: {forfeits[0]}"
            )
        return tally(episodes) | {
            "metrics": summarise(episodes),
            "headline": "goal",
            "protocol": benchmark.protocol(),
            "notes": notes,
            **({"people": people} if (people := benchmark.people()) else {}),
        }

    def _collect(self, matches: Sequence[Match], places: Sequence[tuple[str, int]], folder: Path) -> None:
        """Write the episodes in the order of `matches`. A place is a rank's file and an offset in it."""
        played = folder / PLAYED
        write_jsonl(folder / "episodes.jsonl", (load_json_at(played / name, at) for name, at in places))
        exported = (
            export_record(Episode.from_record(load_json_at(played / name, at)), self._labels(match))
            for match, (name, at) in zip(matches, places, strict=True)
        )
        write_jsonl(folder / "sotopia_episodes.jsonl", exported)
        shutil.rmtree(played)

    def calls(self) -> Sequence[Calls]:
        matches, cap = self.benchmark.matches(), self.benchmark.max_turns
        tasks = [match.task for match in matches]
        agent, partner = self._players()
        turns_by_seat = [most_requests(tasks, cap, seat) for seat in (0, 1)]
        total = sum(turns_by_seat) * len(matches)
        own = sum(turns_by_seat[seat] for match in matches for seat in match.seats)
        if self.benchmark.self_play:
            own = total
        turn = turn_tokens(agent, partner)
        prompt = agent_prompt_tokens(tasks, cap, turn)
        planned = [
            *agent.calls(own, prompt),
            *partner.calls(total - own, prompt),
            *judge_for(self.benchmark.judge).calls(len(matches), judge_prompt_tokens(tasks, cap, turn)),
        ]
        return [calls for calls in planned if calls.count]

    def _players(self) -> tuple[Player, Player]:
        agent = ModelPlayer(model=self.model, policy=self.policy)
        return agent, player_for(self.benchmark.partner, agent, self.benchmark.max_tokens)

    def _labels(self, match: Match) -> list[str]:
        own = self.model.label()
        other = own if self.benchmark.self_play else self.benchmark.partner.label()
        return [self.benchmark.judge.label(), *(own if seat in match.seats else other for seat in (0, 1))]


def episodes_at_once(stage: Stage, models: Sequence[ChatModel]) -> int:
    """Return how many episodes of these models the stage plays at a time.

    With no API to wait for, episodes beyond one batch would only push each other out of the KV cache.
    """
    sizes = [model.batch_size for model in models if isinstance(model, LocalModel) and model.decodes_here]
    return min(sizes) if sizes and not stage.calls() else AT_ONCE


def _row(match: Match, episode: Episode, rules: EndRules) -> dict[str, Any]:
    return episode.record() | {
        "cluster": match.task.scenario_id,
        "seats": list(match.seats),
        "ending": rules.ending(episode.dialogue),
        "outcome": OUTCOMES["forfeit"] if episode.forfeit else rules.outcome(episode.dialogue),
        "faults": _faults(episode, match.seats),
        "metrics": episode_metrics(episode, match.seats),
    }


def _faults(episode: Episode, seats: tuple[int, ...]) -> dict[str, int]:
    """Count the invalid moves and the cut-off turns of the agent and of its partner, in all attempts."""
    counts = dict.fromkeys(FAULTS, 0)
    for turn in (attempt for taken in episode.turns for attempt in (*taken.rejected, taken)):
        whose = "" if turn.seat in seats else "partner_"
        counts[f"{whose}invalid_moves"] += bool(turn.invalid)
        counts[f"{whose}cut_off_turns"] += turn.cut_off
    return counts


def tally(rows: Sequence[Mapping[str, Any]]) -> dict[str, dict[str, int]]:
    """Return the "counts" of these rows of episodes.jsonl, and the "endings" of those that were scored."""
    scored = [row for row in rows if not row["error"]]
    counts = {
        "planned": len(rows),
        "scored": len(scored),
        "failed": len(rows) - len(scored),
        "unparsed": sum(row["unparsed"] for row in rows),
        "forfeited": sum(bool(row.get("forfeit")) for row in rows),
    }
    if all("faults" in row for row in rows):  # An export does not record them.
        counts |= {name: sum(row["faults"][name] for row in rows) for name in FAULTS}
    endings = Counter(row["outcome"] for row in scored if row.get("outcome"))
    return {"counts": counts, "endings": dict(endings.most_common())}


def episode_metrics(episode: Episode, seats: tuple[int, ...]) -> dict[str, float]:
    """Return an episode's metrics, averaged over `seats`. "reply_words" is absent if they never spoke."""
    if episode.scores is None:
        return {}
    scores = [with_overall(episode.scores[seat]) for seat in seats]
    metrics = {name: fmean(seat[name] for seat in scores) for name in scores[0] if name in scores[-1]}
    talk = [turn for turn in episode.turns if turn.kind != "private"]
    if words := [len(turn.text.split()) for turn in talk if turn.seat in seats and turn.text]:
        metrics["reply_words"] = fmean(words)
    return metrics | {"turns": len(talk)}
