"""Finding run folders, and reading what they hold."""

import functools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from socialexp.errors import UserError
from socialexp.evaluation.dialogue import tally
from socialexp.evaluation.scales import Scales, from_record
from socialexp.io.files import load_json, load_jsonl, read_yaml, stream_jsonl
from socialexp.stored import runs as stored

ITEM_FILES = ("episodes.jsonl", "answers.jsonl")
MEASURES = "measures.jsonl"
_SCORE_KEYS = (
    *("id", "cluster", "error", "metrics", "categories"),
    *("partner", "outcome", "forfeit", "unparsed", "faults"),
)


@dataclass(frozen=True, eq=False)
class Run:
    """A run folder, finished or not, with its records in today's form."""

    folder: Path
    job: dict[str, Any]
    """The job's labels, seed and overrides, and its status and error if it has no results."""
    results: dict[str, Any]
    """The content of results.json. It is empty unless the run finished."""
    config: dict[str, Any]
    """The resolved config, with every value as text. It is empty if the job ended before writing one."""
    schema: str
    """Runs with the same schema list the same settings."""

    @property
    def seed(self) -> int:
        return self.job["seed"]

    @property
    def benchmark(self) -> str:
        """The option that `benchmark` chose, or the name that the user gave to a game of their own."""
        option = self.job["labels"]["benchmark"]
        if self.config.get("score_on") == "validation":
            return f"{self.config['data']['name']} validation"
        return self.config.get("benchmark", {}).get("name", option) if option == "game" else option

    @property
    def failed(self) -> bool:
        return not self.results and self.job["status"] == "failed"

    @property
    def stages(self) -> list[dict[str, Any]]:
        return self.results.get("stages", [])

    @property
    def episodes_played(self) -> int | None:
        """How many episodes and rollouts its training played, or None if it had RL and counted none."""
        figures = [stage["figures"] for stage in self.stages if stage.get("trains", True)]
        played = [found["episodes_played"] for found in figures if "episodes_played" in found]
        return sum(played) if played or not any(found.get("on_policy") for found in figures) else None

    @property
    def validations(self) -> list[tuple[float, float]]:
        """The episodes played so far and the score, at each validation. The first model is that before RL.

        A stage's own episodes are spread evenly over its steps.
        """
        points, played = list[tuple[float, float]](), 0
        for figures in (stage["figures"] for stage in self.stages if stage.get("trains", True)):
            own, scorings = figures.get("episodes_played", 0), figures.get("validation", [])
            for one in scorings:
                if one["step"]:
                    points.append((played + own * one["step"] / scorings[-1]["step"], one["score"]))
                elif not points:  # A later round starts from a model that has its point already.
                    points.append((0, one["score"]))
            played += own
        return points

    @property
    def judges(self) -> dict[str, str]:
        """The name of the `judge` of its evaluation, and of its `train_judge`, where it had them."""
        found = {role: name for role, name in self.results.get("protocol", {}).items() if role == "judge"}
        return found | self.results.get("judges", {})

    @property
    def scales(self) -> Scales:
        return from_record(self.results["scales"])

    @property
    def measures(self) -> dict[str, dict[str, Any]]:
        """Each measure's "definition", "scale" and "meaning", and the "people"'s value, by its name."""
        return self.results.get("measures", {})

    @property
    def partners(self) -> dict[str, dict[str, Any]]:
        """What it records of each partner of its panel, by name. It is empty without a panel."""
        return self.results.get("partners", {})

    def against(self, partner: str) -> "Run":
        """Return the run as it would be, had it met only this partner of its panel."""
        results = self.results | {
            **tally(list(_with_partner(self.scores, partner))),
            "metrics": _of_partner(self.results["metrics"], partner),
            "protocol": self.results["protocol"] | {"partner": self.partners[partner]["label"]},
            "partners": {},
        }
        return _Against(self.folder, self.job, results, self.config, self.schema, self, partner)

    def records(self, name: str) -> list[dict[str, Any]]:
        """Return the rows of an optional file such as "credit.jsonl", or an empty list if it is missing."""
        return load_jsonl(self.folder / name) if (self.folder / name).exists() else []

    def items(self, subfolder: str = "") -> Iterator[dict[str, Any]]:
        """Yield the run's episodes or answers, with their transcripts."""
        return read_items(self.folder / subfolder)

    @functools.cached_property
    def scores(self) -> list[dict[str, Any]]:
        return self._scores("")

    @functools.cached_property
    def scores_before(self) -> list[dict[str, Any]]:
        """The item scores of the model before RL. The list is empty if that model was not evaluated."""
        return self._scores("before") if self.results.get("before") else []

    def _scores(self, subfolder: str) -> list[dict[str, Any]]:
        """Return the items with their measures. Without their transcripts, a large sweep fits in memory."""
        items = [{key: item[key] for key in _SCORE_KEYS if key in item} for item in self.items(subfolder)]
        measured = {row["id"]: row for row in self.records(str(Path(subfolder, MEASURES)))}
        return [item | measured.get(item["id"], {}) for item in items]


@dataclass(frozen=True, eq=False)
class _Against(Run):
    """The part of a run that was played with one partner. Its ids and metrics lack the partner's name."""

    whole: Run
    partner: str

    def items(self, subfolder: str = "") -> Iterator[dict[str, Any]]:
        return _with_partner(self.whole.items(subfolder), self.partner)

    def _scores(self, subfolder: str) -> list[dict[str, Any]]:
        return list(_with_partner(self.whole.scores_before if subfolder else self.whole.scores, self.partner))


def _with_partner(items: Iterable[dict[str, Any]], partner: str) -> Iterator[dict[str, Any]]:
    return (
        item
        | {"id": item["id"].removesuffix(f"@{partner}"), "metrics": _of_partner(item["metrics"], partner)}
        for item in items
        if item["partner"] == partner
    )


def _of_partner(metrics: dict[str, Any], partner: str) -> dict[str, Any]:
    suffix = f"_{partner}"
    return {name.removesuffix(suffix): value for name, value in metrics.items() if name.endswith(suffix)}


def read_items(folder: Path) -> Iterator[dict[str, Any]]:
    for name in ITEM_FILES:
        if (folder / name).exists():
            return map(stored.upgraded_item, stream_jsonl(folder / name))
    raise UserError(
        f"{folder} has no {' or '.join(ITEM_FILES)}, though its run has results. "
        "Copy the whole run folder, or run its command again."
    )


def find_runs(folders: Sequence[Path]) -> list[Run]:
    """Return each run in and under the folders once, in the folders' order and then in sweep order."""
    runs: dict[Path, Run] = {}
    for folder in folders:
        if not folder.is_dir():
            raise UserError(f"{folder} is not a folder. Name the folder of a run or of a sweep.")
        for run in sorted(_runs_under(folder), key=_place):
            runs.setdefault(run.folder.resolve(), run)
    if not runs:
        raise UserError(f"There is no run in {', '.join(map(str, folders))}. A run's folder holds job.json.")
    return list(runs.values())


def _runs_under(folder: Path) -> Iterator[Run]:
    for found in {path.parent for name in ("job.json", "results.json") for path in folder.rglob(name)}:
        job, results = (_read(found / name) for name in ("job.json", "results.json"))
        # Other tasks, such as task=report itself, leave folders too.
        other_task = any(item.startswith("task=") and item != "task=run" for item in job.get("overrides", ()))
        if not other_task and (job or "headline" in results):
            yield _checked(_run(found, job, results))


def _run(folder: Path, job: dict[str, Any], results: dict[str, Any]) -> Run:
    path = folder / "config.yaml"
    config = stored.upgraded_config(read_yaml(path)) if path.exists() else {}
    upgraded = stored.upgraded_results(results, config)
    return Run(folder, stored.upgraded_job(job) | upgraded, upgraded, config, stored.schema_of(results))


def _read(path: Path) -> dict[str, Any]:
    return load_json(path) if path.exists() else {}


def _checked(run: Run) -> Run:
    scored = ("counts", "metrics", "headline", "protocol") if run.results else ("status",)
    if missing := [key for key in ("labels", "seed", "overrides", *scored) if key not in run.job]:
        path = run.folder / ("results.json" if run.results else "job.json")
        raise UserError(f"{path} has no {missing[0]!r}. Run its command again, or move the folder away.")
    return run


def _place(run: Run) -> tuple[list[Any], int, list[Any]]:
    return _natural(str(run.folder.parent)), run.job.get("number") or 0, _natural(run.folder.name)


def _natural(name: str) -> list[Any]:
    """Return a natural sort key, under which 2 sorts before 10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", name))]
