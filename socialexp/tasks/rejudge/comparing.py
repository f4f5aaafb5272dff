"""How far two judges agree on the same episodes, and whether they put a table's rows in the same order."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from socialexp.dialogue.dimensions import DIMENSIONS
from socialexp.evaluation.agreement import correlation
from socialexp.evaluation.scales import BOUNDS
from socialexp.evaluation.statistics import Estimate, estimate, excludes_zero, paired, pooled

Row = Mapping[str, Any]
"""An evaluated episode, with "id", "cluster" and "metrics"."""
Both = Sequence[tuple[Row, Row]]
"""The same episodes under two judges."""

JUDGED = ("goal", "overall", *(name for name in DIMENSIONS if name != "goal"))


def agreement(both: Both, metrics: Iterable[str] = JUDGED) -> dict[str, dict[str, Estimate | None]]:
    """Return, by metric, the judges' correlation, and the mean and mean size of second minus first."""
    found: dict[str, dict[str, Estimate | None]] = {}
    for metric in metrics:
        if shared := _scored_by_both(both, metric):
            pairs = [(one["metrics"][metric], other["metrics"][metric]) for one, other in shared]
            clusters = [one["cluster"] for one, _ in shared]
            gaps = [second - first for first, second in pairs]
            width = BOUNDS[metric][1] - BOUNDS[metric][0]
            found[metric] = {
                "correlation": correlation(zip(clusters, ([pair] for pair in pairs), strict=True)),
                "difference": estimate(gaps, clusters, (-width, width)),
                "distance": estimate([abs(gap) for gap in gaps], clusters, (0, width)),
            }
    return found


def _scored_by_both(both: Both, metric: str) -> Both:
    return [pair for pair in both if all(metric in row["metrics"] for row in pair)]


def order(rows: Mapping[str, Mapping[int, Both]], metric: str) -> dict[str, Any] | None:
    """Compare the order of rows, each given by its name and seeds, on the episodes that both judges scored.

    Return None if fewer than two rows have any.
    """
    shared = {name: {s: _scored_by_both(both, metric) for s, both in by.items()} for name, by in rows.items()}
    old, new = (
        {
            name: {seed: [pair[side] for pair in both] for seed, both in by.items()}
            for name, by in shared.items()
        }
        for side in (0, 1)
    )
    means = [{name: e for name, by in side.items() if (e := pooled(by, metric))} for side in (old, new)]
    if len(means[0]) < 2:
        return None
    first, second = (sorted(side, key=lambda name: -side[name]["mean"]) for side in means)
    pairs = []
    for higher, lower in itertools.combinations(first, 2):
        was, now = (paired(side[higher], side[lower], metric) for side in (old, new))
        leads = [side[higher]["mean"] - side[lower]["mean"] for side in means]
        swapped = leads[0] > 1e-9 and leads[1] < -1e-9
        pairs.append({"rows": [higher, lower], "old": was, "new": now, "swapped": swapped})
    return {"old": first, "new": second, "holds": not any(pair["swapped"] for pair in pairs), "pairs": pairs}


def as_text(
    judges: Sequence[Mapping[str, Any]],
    orders: Sequence[Mapping[str, Any]],
    quoted: Callable[[str], str] = str,
) -> str:
    """Return the comparison as Markdown that also reads well in a terminal. Names go through `quoted`."""
    lines = []
    for entry in judges:
        first, second = entry["judges"]
        lines += [quoted(f"{second} against {first}, on {entry['benchmark']}:"), ""]
        if not entry["metrics"]:
            lines += ["No episode has a score from both.", ""]
            continue
        cells = [
            [quoted(metric), str(found["difference"]["n"]), *map(_shown, found.values())]
            for metric, found in entry["metrics"].items()
        ]
        lines += [
            *_table(["metric", "episodes", "correlation", "mean difference", "mean distance"], cells),
            "",
        ]
    for entry in orders:
        lines += [*_order_lines(entry, quoted), ""]
    return "\n".join([*lines, "Intervals are 95%, clustered by scenario.", ""])


def _order_lines(entry: Mapping[str, Any], quoted: Callable[[str], str]) -> Iterator[str]:
    swaps = sum(pair["swapped"] for pair in entry["pairs"])
    verdict = "holds" if entry["holds"] else f"changes: {swaps} of {len(entry['pairs'])} pairs swap"
    yield quoted(f"On {entry['column']}, the rows' order by {entry['metric']} {verdict}.")
    yield ""
    yield f"- Before, best first: {quoted('; '.join(entry['old']))}"
    yield f"- Now: {quoted('; '.join(entry['new']))}"
    for pair in entry["pairs"]:
        was, now = (bool(pair[side] and excludes_zero(pair[side])) for side in ("old", "new"))
        if pair["swapped"] or was != now:
            said = {
                (True, True): "Both intervals exclude zero, so the judges disagree.",
                (True, False): "Only the first interval excludes zero.",
                (False, True): "Only the new interval excludes zero.",
                (False, False): "Neither interval excludes zero, so the swap may be chance.",
            }[was, now]
            gaps = f"was {_shown(pair['old'])}, now {_shown(pair['new'])}"
            yield f"- {quoted(' minus '.join(pair['rows']))}: {gaps}. {said}"


def _shown(found: Estimate | None) -> str:
    if found is None:
        return "none"
    span = "(no interval)" if found["low"] is None else f"[{found['low']:z.2f}, {found['high']:z.2f}]"
    return f"{found['mean']:z.2f} {span}"


def _table(header: list[str], rows: Sequence[list[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    for cells in (header, ["-" * width for width in widths], *rows):
        yield "| " + " | ".join(map(str.ljust, cells, widths)) + " |"
