"""Filling a run folder from its finished stages, and saying what came of the run."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from socialexp.dialogue.parties import DialoguePolicy
from socialexp.evaluation.benchmark import Benchmark
from socialexp.evaluation.calibration import calibration_of
from socialexp.evaluation.dialogue import DialogueBenchmark
from socialexp.evaluation.measures import Measure, Measuring
from socialexp.evaluation.questions import QuestionBenchmark, breakdowns
from socialexp.evaluation.questions_suite import Suite
from socialexp.evaluation.scales import as_record
from socialexp.evaluation.statistics import summarise
from socialexp.io.files import load_json, load_jsonl, write_json, write_jsonl
from socialexp.io.hashing import digest
from socialexp.methods.credit.text import credit_text, most_telling
from socialexp.models.chat import ChatModel
from socialexp.models.local.model import LocalModel
from socialexp.models.local.weights import point_adapters
from socialexp.models.roles import Role
from socialexp.pipeline import store
from socialexp.pipeline.code import digest_of
from socialexp.pipeline.component import parts
from socialexp.pipeline.stages import Stage, describe, in_order
from socialexp.pipeline.usage import Usage
from socialexp.questions.data import QuestionData
from socialexp.questions.policy import QuestionPolicy
from socialexp.report.items import graded
from socialexp.report.runs import MEASURES, read_items
from socialexp.report.write import Report
from socialexp.tasks import outputs
from socialexp.tasks.outputs import JOB, RESULTS
from socialexp.training.engine.stage import TrainingStage

LIBRARIES = ("socialexp", "torch", "transformers", "peft", "openai")
AXES = ("episodes", "tokens", "dollars")
"""What a curve can be drawn against, besides its steps."""


@dataclass(frozen=True)
class Measured:
    """The stages that take one measure of a run's evaluations."""

    name: str
    measure: Measure
    """As the config gives it, and so the same for every seed."""
    after: Measuring
    before: Measuring | None

    def record(self) -> dict[str, Any]:
        scale = self.measure.scale
        return {
            "definition": digest([describe(self.measure), _code_version(self.measure)])[:12],
            "scale": scale and as_record({"": scale})[""],
            "meaning": self.measure.meaning,
            "people": store.record(self.after)["figures"].get("people"),
        }


@dataclass(frozen=True)
class Outcome:
    """What a run has trained and measured. All its stages are finished."""

    model: ChatModel
    data: Any
    """The training data, or None if the method has none."""
    benchmark: Benchmark
    evaluation: Stage
    evaluation_before: Stage | None
    notes: Sequence[str] = ()
    """Caveats on the run as a whole, beside those of its stages."""
    partners: Mapping[str, Any] | None = None
    """What is known of each member, if the benchmark's partner is a panel."""

    def publish(self, run_dir: Path, usage: Usage, measured: Sequence[Measured] = ()) -> None:
        """Copy the stages' exports and trained weights to `run_dir`, and write its curves and results."""
        chain = in_order([stage for stage in (self.evaluation_before, self.evaluation) if stage])
        outputs.clear(run_dir)
        for stage in chain:
            _copy(stage, stage.exports, run_dir, "before" if stage is self.evaluation_before else "")
        if isinstance(self.model, LocalModel) and self.model.trained:
            _copy(self.model.trained, ("adapter", "model"), run_dir)
        curves, spans = _curves(chain, self.model)
        write_jsonl(run_dir / "curves.jsonl", curves)
        results = self._results(chain, run_dir) | {"usage": usage.record(), "spans": spans}
        if measured:
            _write_values({one.name: one.after for one in measured}, run_dir, Path(MEASURES))
            if before := {one.name: one.before for one in measured if one.before}:
                _write_values(before, run_dir, Path("before", MEASURES))
            results["measures"] = {one.name: one.record() for one in measured}
        write_json(run_dir / RESULTS, results)

    def _results(self, chain: list[Stage], run_dir: Path) -> dict[str, Any]:
        records = {stage.key: store.record(stage) for stage in chain}
        results = dict(records[self.evaluation.key]["figures"])
        results |= self._estimates(results, run_dir) | {"scales": as_record(self.benchmark.scales())}
        if rules := self._rules():
            results["protocol"] = results["protocol"] | {"rules": rules}
        policies = [p for p in self.evaluation.components() if isinstance(p, DialoguePolicy | QuestionPolicy)]
        results["code"] = _code_version(self.model, *policies)
        results["notes"] = self._notes(records)
        results["judges"] = _judges(chain)
        if self.partners:
            results["partners"] = self.partners
        if self.evaluation_before:
            before = records[self.evaluation_before.key]["figures"]
            metrics = self._estimates(before, run_dir / "before")["metrics"]
            results["before"] = {"counts": before["counts"], "metrics": metrics}
        if isinstance(self.benchmark, DialogueBenchmark):
            results["calibration"] = calibration_of(self.benchmark.judge)
            if "people" in results:
                results["people"] = self.benchmark.people()
        if (run_dir / JOB).exists():
            results |= {k: v for k, v in load_json(run_dir / JOB).items() if k not in ("status", "error")}
        training = {stage.key for stage in _training(self.model)}
        results["stages"] = [
            {k: v for k, v in record.items() if k != "inputs"} | {"trains": key in training}
            for key, record in records.items()
        ]
        results["versions"] = {name: version(name) for name in LIBRARIES}
        return results

    def _estimates(self, figures: Mapping[str, Any], folder: Path) -> dict[str, Any]:
        """Return an evaluation's metrics and breakdowns, with the intervals that tables give its items."""
        rows = list(read_items(folder))
        found: dict[str, Mapping[str, Any]] = {
            "metrics": summarise(rows, self.benchmark.scales()),
            "breakdowns": breakdowns(graded(figures["protocol"], rows)),
        }
        return {
            kind: {name: fresh.get(name, stored) for name, stored in figures[kind].items()}
            for kind, fresh in found.items()
            if kind in figures
        }

    def _rules(self) -> str:
        """Return a digest of how the benchmark plays and scores, or nothing if that is as first shipped."""
        benchmark = self.benchmark
        if isinstance(benchmark, QuestionBenchmark):
            benchmark = replace(benchmark, analyses={})
        source = getattr(benchmark, "source", benchmark)
        # The user's code may score by files that its tasks do not show. A suite's protocol has all its
        # questions, and a set that is missing has no files to describe.
        own_files = describe(source) if digest_of(source) and not isinstance(source, Suite) else None
        rules = [_code_version(benchmark), own_files, _versions([self.evaluation])]
        return digest(rules)[:12] if any(rules) else ""

    def _notes(self, records: dict[str, dict[str, Any]]) -> list[str]:
        by_stage = {key: record["figures"].get("notes", []) for key, record in records.items()}
        earlier = by_stage.pop(self.evaluation_before.key) if self.evaluation_before else []
        notes = [*self.notes, *(note for theirs in by_stage.values() for note in theirs)]
        if isinstance(self.data, QuestionData):
            notes += self.data.notes()
        notes += self.benchmark.overlap_notes(self.data)
        return list(dict.fromkeys([*notes, *(f"Before RL: {note}" for note in earlier if note not in notes)]))


def _code_version(*components: Any) -> str:
    """Name the user's or edited code in these components, and any raised versions, as in "loss@577ae8dd"."""
    found = list(components)
    for each in found:
        found += parts(each)
    version: list[Mapping[str, Any]] = [digest_of(*components), _versions(found)]
    names = sorted({name.rpartition(".")[2] for part in version for name in part if " " not in name})
    return f"{'+'.join(names[:2])}@{digest(version)[:8]}" if any(version) else ""


def _versions(components: Iterable[Any]) -> dict[str, int]:
    versions = {type(each).__name__: getattr(each, "results_version", 1) for each in components}
    return {name: version for name, version in versions.items() if version != 1}


def _judges(chain: list[Stage]) -> dict[str, str]:
    """Return the name of each judge that the stages use, by its role."""
    roles = (part for stage in chain for part in stage.components() if isinstance(part, Role))
    return {role.role: role.label() for role in roles if "judge" in role.role}


def _copy(stage: Stage, names: tuple[str, ...], run_dir: Path, under: str = "") -> None:
    for name in names:
        if (source := stage.folder / name).exists():
            outputs.copy(source, run_dir, Path(under, name))
            if source.is_dir() and isinstance(stage, TrainingStage):
                point_adapters(run_dir / under / name, stage.model.weights().base)


def _write_values(stages: Mapping[str, Measuring], run_dir: Path, file: Path) -> None:
    by_episode: dict[str, dict[str, float]] = defaultdict(dict)
    for name, stage in stages.items():
        for episode, value in stage.by_episode().items():
            by_episode[episode][name] = value
    outputs.reserve(run_dir, [str(file)])
    write_jsonl(run_dir / file, ({"id": episode, "measures": own} for episode, own in by_episode.items()))


def _training(model: ChatModel) -> list[Stage]:
    """Return the stages that it took to train the model. A partner that only tests it is not among them."""
    return in_order([part for part in parts(model) if isinstance(part, Stage)])


def _ancestors(model: Any) -> Iterator[Stage]:
    """Yield the stages that made the model's own weights, the last first."""
    while stage := getattr(model, "trained", None):
        yield stage
        model = getattr(stage, "model", None)


def _curves(chain: list[Stage], model: ChatModel) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """Return the logged points, and what training had used at the first and last step of each stage.

    Stages of the same name continue one curve, but for those that trained a partner.
    """
    training = {stage.key for stage in _training(model)}
    own = {stage.key: stage.name for stage in _ancestors(model)}
    rows: list[dict[str, Any]] = []
    spans, used = [], dict.fromkeys(AXES, 0.0)
    for stage in chain:
        earlier = dict(used)
        if stage.key in training:
            used = {axis: used[axis] + amount for axis, amount in zip(AXES, _use(stage), strict=True)}
        if stage.name in own.values() and stage.key not in own:
            continue
        start = max((row["step"] for row in rows if row["stage"] == stage.name), default=0)
        points = sorted(store.curves(stage).items())
        rows += [{"stage": stage.name, "step": start + step, "metrics": metrics} for step, metrics in points]
        if points and rows[-1]["step"] > start:
            ends = {axis: [earlier[axis], used[axis]] for axis in AXES}
            spans.append({"stage": stage.name, "steps": [start, rows[-1]["step"]], **ends})
    return rows, spans


def _use(stage: Stage) -> tuple[float, float, float]:
    """Return how much of each of `AXES` a finished stage used."""
    record = store.record(stage)
    tallies = record["usage"].values()
    tokens = sum(tally["prompt_tokens"] + tally["completion_tokens"] for tally in tallies)
    return record["figures"].get("episodes_played", 0), tokens, sum(tally["dollars"] for tally in tallies)


def show(run_dir: Path, report: Report | None) -> None:
    """Print the headline score and, given a report, also a credited dialogue, the table and the usage."""
    results = load_json(run_dir / "results.json")
    if report:
        if (credit := run_dir / "credit.jsonl").exists():
            print("\nA training dialogue, with each utterance's credit.")
            print(credit_text(most_telling(load_jsonl(credit))))
        report.show()
        for role, tally in results["usage"].items():
            print(_spent(role, tally))
        print()
    name = results["headline"]
    if "before" in results:
        print(f"{name} before RL: {_score(results['before'], name)}")
        print(f"{name} after RL:  {_score(results, name)}")
    else:
        print(f"{name}: {_score(results, name)}")


def _score(results: Mapping[str, Any], name: str) -> str:
    counts, estimate = results["counts"], results["metrics"].get(name) or {}
    text = "none" if estimate.get("mean") is None else f"{estimate['mean']:.3g}"
    if estimate.get("low") is not None:
        text += f" [{estimate['low']:.3g}, {estimate['high']:.3g}]"
    return (
        f"{text}  ({counts['scored']} of {counts['planned']} scored, {counts['failed']} failed, "
        f"{counts['unparsed']} unparsed)"
    )


def _spent(role: str, tally: Mapping[str, Any]) -> str:
    tokens = tally["prompt_tokens"] + tally["completion_tokens"]
    price = f", ${tally['dollars']:,.2f}" if tally["dollars"] else ""
    if unanswered := tally.get("unanswered"):
        price += f" with {unanswered:,} more that got no reply"
    return f"{role}: {tally['calls']:,} calls, {tokens:,} tokens{price}; {tally['cached']:,} from the cache"
