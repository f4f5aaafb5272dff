"""Choosing the episodes and answers for the page's transcript browser, and for W&B's sample tables."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from typing import Any
from urllib.parse import urlencode

from socialexp.io.hashing import derive_seed, digest, seeded_sample
from socialexp.report.items import Item, evaluation_item, graded, labelled, training_item
from socialexp.report.names import flat
from socialexp.report.runs import Run
from socialexp.report.table import Column, Table

PAGE_ITEMS = 4000
"""How many items a page holds at most, over all its sources, so that a large sweep's page stays small."""
SAMPLE_ITEMS = 20

TRAINING, EVALUATION, BEFORE = "training", "evaluation", "before RL"
CREDIT = "credit.jsonl"


@dataclass(frozen=True)
class _Source:
    """One run's transcripts of one kind."""

    name: str
    kind: str
    run: Run
    tasks: str = ""
    """It is the same for evaluations of the same tasks, whose items can stand side by side."""

    @property
    def scores(self) -> list[dict[str, Any]]:
        return self.run.scores_before if self.kind == BEFORE else self.run.scores

    def total(self) -> int:
        if self.kind != TRAINING:
            return len(self.scores)
        with (self.run.folder / CREDIT).open("rb") as lines:
            return sum(bool(line.strip()) for line in lines)


def sources(table: Table, limit: int = PAGE_ITEMS) -> Iterator[dict[str, Any]]:
    """Yield each run's credited training episodes, evaluation, and evaluation before RL.

    Beyond `limit` items they are samples, and all evaluations of the same tasks hold the same ones.
    """
    found = list(_sources(table))
    totals = [source.total() for source in found]
    share = max(_share(totals, limit), SAMPLE_ITEMS)
    chosen = {
        tasks: _shared_ids([source for source in found if source.tasks == tasks], share)
        for tasks in {source.tasks for source in found if source.tasks}
    }
    for source, total in zip(found, totals, strict=True):
        run = source.run
        if source.kind == TRAINING:
            items, metric = _choose(_items(run, TRAINING), share), "the sum of the credit"
        else:
            items = _items(run, source.kind, chosen[source.tasks])
            metric = "accuracy" if "sets" in run.results["protocol"] else run.results["headline"]
        yield {
            "name": source.name,
            "kind": source.kind,
            "tasks": source.tasks,
            "model": run.job["labels"].get("model"),
            "partner": run.results["protocol"].get("partner"),
            "metric": metric,
            "total": total,
            "sizedBy": "report.transcripts",
            "items": labelled(items),
        }


def address(title: str, **filters: str) -> str:
    """Return the link, within the page, to the filtered evaluation of the run with this title."""
    return "#" + urlencode({"show": f"{EVALUATION}: {title}", **filters}, errors="replace")


def _sources(table: Table) -> Iterator[_Source]:
    trained = set()
    for column in table.parts:
        for name, run in column.named_runs():
            title = table.title(name, column)
            # Runs on several benchmarks share one training.
            if (run.folder / CREDIT).exists() and (name, run.seed) not in trained:
                trained.add((name, run.seed))
                yield _Source(f"{TRAINING}: {title}", TRAINING, run)
            for kind in (EVALUATION, BEFORE) if run.results.get("before") else (EVALUATION,):
                yield _Source(f"{kind}: {title}", kind, run, _tasks(column, run))


def _tasks(column: Column, run: Run) -> str:
    """Return what identifies a column's tasks, whoever its partner and judge are."""
    protocol = flat(run.results["protocol"])
    digests = [value for key, value in protocol.items() if key.endswith(("tasks", "questions"))]
    alone = protocol.get("partner") == "self"  # One episode then serves both seats.
    return digest([column.benchmark, digests or column.name, alone])[:8]


def _share(totals: Sequence[int], limit: int) -> int:
    """Return the most items that a source may hold. Small sources leave their spare places to the others."""
    for index, total in enumerate(sorted(totals)):
        if total > (share := limit // (len(totals) - index)):
            return share
        limit -= total
    return max(totals, default=0)


def _shared_ids(peers: Sequence[_Source], limit: int) -> set[str]:
    """Return a seeded sample of ids. Up to half are of failures, and of wrong answers in every category."""
    every = {str(row["id"]) for source in peers for row in source.scores}
    if len(every) <= limit:
        return every
    place = {name: derive_seed("page", name) for name in every}
    misses: dict[tuple[Any, ...], list[str]] = defaultdict(list)
    for source in peers:
        rows = sorted(source.scores, key=lambda row: place[str(row["id"])])
        misses[source.name, None] = [str(row["id"]) for row in rows if not row["metrics"]]
        for row in graded(source.run.results["protocol"], rows):
            for category in row["categories"].items() if row["metrics"]["accuracy"] < 1 else ():
                misses[source.name, category].append(str(row["id"]))
    in_turn = (name for name in chain.from_iterable(zip_longest(*misses.values())) if name is not None)
    reserved = islice(dict.fromkeys(in_turn), limit // 2)
    return set(islice(dict.fromkeys([*reserved, *sorted(every, key=lambda n: (place[n], n))]), limit))


def samples(run: Run) -> dict[str, list[list[Any]]]:
    """Return W&B tables of a few items of each kind, with id, score, error, text and the judge's reasons."""
    tables = {}
    for kind in (EVALUATION, TRAINING):
        if items := _choose(_items(run, kind), SAMPLE_ITEMS):
            tables[f"samples/{kind}"] = [[i["id"], i["score"], i["error"], *_as_text(i)] for i in items]
    return tables


def _as_text(item: Item) -> tuple[str, str]:
    lines = [item["title"]]
    for turn in item["turns"]:
        credit = f" [credit {turn['credit']['value']:+.2f}]" if "credit" in turn else ""
        lines.append(f"{turn['who']}: {turn['text'] or turn['kind']}{credit}")
    reasons = [
        f"{who}, {name} {score:g}: {why}" for who, rated in item["ratings"] for name, score, why in rated
    ]
    return "\n".join(lines), "\n".join(reasons)


def _choose(items: list[Item], limit: int) -> list[Item]:
    """Return a seeded sample, with up to half its places reserved for failed items."""
    failed = seeded_sample([item for item in items if item["error"]], limit // 2, 0)
    kept = {id(item) for item in failed}
    kept |= set(seeded_sample([id(item) for item in items if id(item) not in kept], limit - len(kept), 0))
    return [item for item in items if id(item) in kept]


def _items(run: Run, kind: str, ids: set[str] | None = None) -> list[Item]:
    if kind == TRAINING:
        return [training_item(row) for row in run.records(CREDIT)]
    rows = run.items("before" if kind == BEFORE else "")
    return [evaluation_item(run, row) for row in rows if ids is None or str(row["id"]) in ids]
