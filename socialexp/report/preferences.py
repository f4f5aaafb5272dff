"""Preference rates and inter-rater agreement, from people's choices between two runs."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from socialexp.evaluation.scales import SHARE
from socialexp.evaluation.statistics import Estimate, estimate
from socialexp.report.formats import one_line
from socialexp.report.grid import counted
from socialexp.report.rating_sheet import Vote

FIRST, TIE, SECOND = 1.0, 0.5, 0.0


def preferences(votes: Sequence[Vote], key: Mapping[str, Any]) -> dict[str, Any]:
    """Return the preference rates and the agreement between raters.

    Intervals are clustered by scenario or story, and treat the raters as fixed.
    """
    items = key["items"]

    def outcome(vote: Vote) -> float:
        if vote.choice == "tie":
            return TIE
        return FIRST if (vote.choice == "a") == (items[vote.item]["a"] == 0) else SECOND

    def share(found: Sequence[tuple[str, float]]) -> Estimate | None:
        clusters = [items[item]["cluster"] for item, _ in found]
        return estimate([float(value) for _, value in found], clusters, SHARE) if found else None

    by_item, by_rater = defaultdict(list), defaultdict(list)
    for vote in votes:
        by_item[vote.item].append(outcome(vote))
        by_rater[vote.rater].append((vote.item, outcome(vote)))
    outcomes = [(vote.item, outcome(vote)) for vote in votes]
    shared = {item: found for item, found in by_item.items() if len(found) > 1}
    agreeing = [
        (i, fmean(a == b for a, b in itertools.combinations(found, 2))) for i, found in shared.items()
    ]
    return {
        "compare": key["compare"],
        "runs": key["runs"],
        "counts": {"items": len(items), "rated": len(by_item), "votes": len(votes), "raters": len(by_rater)},
        **{
            name: share([(item, value == wanted) for item, value in outcomes])
            for name, wanted in {"first": FIRST, "second": SECOND, "tie": TIE}.items()
        },
        "win_rate": share(outcomes),
        "by_rater": {rater: share(found) for rater, found in by_rater.items()},
        "chose_a": share([(vote.item, vote.choice == "a") for vote in votes if vote.choice != "tie"]),
        "agreement": share(agreeing),
        "alpha": alpha(list(shared.values())),
    }


def alpha(units: Sequence[Sequence[float]]) -> float | None:
    """Return Krippendorff's nominal alpha over units rated at least twice; None if all ratings are equal."""
    totals = Counter(value for unit in units for value in unit)
    by_chance = totals.total() ** 2 - sum(count**2 for count in totals.values())
    observed = sum(
        sum(a != b for a, b in itertools.permutations(unit, 2)) / (len(unit) - 1) for unit in units
    )
    return 1 - (totals.total() - 1) * observed / by_chance if by_chance else None


def summary(found: Mapping[str, Any]) -> str:
    """Format the result of `preferences` for the terminal."""
    counts, (first, second) = found["counts"], (run["name"] for run in found["runs"])
    lines = {
        f"Prefer {first}": _percent(found["first"]),
        f"Prefer {second}": _percent(found["second"]),
        "Tie": _percent(found["tie"]),
        f"Win rate of {first}, a tie as half": _percent(found["win_rate"]),
        **{f"Win rate by rater {rater}": _percent(rate) for rater, rate in found["by_rater"].items()},
        "Chose A, ties aside": _percent(found["chose_a"]),
        "Two raters agree": _percent(found["agreement"]) if found["agreement"] else "no item has two ratings",
        "Krippendorff's alpha": "none" if found["alpha"] is None else f"{found['alpha']:.2f}",
    }
    width = max(map(len, lines))
    return "\n".join(
        [
            f"{found['compare'].capitalize()}: {counted(counts['votes'], 'rating')} of {counts['rated']} "
            f"of the {counts['items']} items, by {counted(counts['raters'], 'rater')}.",
            *(f"  {one_line(name):<{width}}  {value}" for name, value in lines.items()),
            "95% intervals over scenarios or stories. They hold for these raters.",
        ]
    )


def _percent(rate: Estimate | None) -> str:
    if rate is None:
        return "none"
    interval = "no interval" if rate["low"] is None else f"[{rate['low']:.1%}, {rate['high']:.1%}]"
    return f"{rate['mean']:6.1%} {interval}"
