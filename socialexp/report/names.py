"""The settings (traits) that tell runs apart, and short names built from only those that differ."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from socialexp.io.secrets import without_secrets
from socialexp.report.neutral import is_neutral
from socialexp.report.runs import Run

Traits = dict[str, str]

ROW_LABELS = ("variant", "method", "model", "policy", "data")
MAX_WORDS = 3
"""The most settings in a name, unless it takes more to tell its row from the others."""
MAX_VALUE = 40

_EVALUATION = {"benchmark", "score_on", "partner", "judge"}
_WITHIN_A_ROW = {"task", "seed", "evaluate_before", "analyses", "measures", "api"}
"""These choose a run's seed or what else it measures. What `api` chooses shows in the roles' settings."""
_DIGEST = re.compile(r"[0-9a-f]{12}")
_PATH = re.compile(r"[\w.~-]*(/[\w.~@+=-]+){2,}/?")


def row_traits(runs: Sequence[Run]) -> dict[Run, Traits]:
    """Return the settings that define each run's row. Runs in one row differ only in seed or evaluation."""
    traits = {}
    mixed_code = len({run.results["code"] for run in runs if run.results}) > 1
    # One command can mean two things, if a YAML file or some code was edited between its runs.
    for peers in _grouped(runs, lambda run: without_addresses(_asked(run))):
        resolved = {run: settings(run) | _code(run) for run in peers if run.config or run.results}
        keys = sorted(_differing_settings(resolved), key=lambda key: not key.endswith(".name"))
        if mixed_code and any(run.results.get("code") for run in peers):
            keys.append("code")
        for run in peers:
            own = resolved[run] if run in resolved else next(iter(resolved.values()), {})
            traits[run] = _asked(run) | {key: own[key] for key in keys if key in own}
    return {run: traits[run] for run in runs}


def protocol_traits(runs: Sequence[Run]) -> dict[Run, Traits]:
    """Return each finished run's protocol, with the settings of its benchmark, partner and judge."""
    traits = {}
    for peers in _grouped(runs, lambda run: flat(run.results["protocol"])):
        resolved = {run: _evaluation_settings(run) for run in peers}
        differing = _differing_settings(resolved)
        for run, own in resolved.items():
            kept = [key for key in own if key in differing or all(key in t for t in resolved.values())]
            protocol = flat(run.results["protocol"])
            traits[run] = protocol | {key: own[key] for key in kept if key not in protocol}
    return traits


def settings(run: Run) -> Traits:
    """Return every resolved setting of what the run trained, but for those that change no result."""
    return _resolved(run, "method", "model", "policy")


def evaluation_overrides(run: Run) -> Traits:
    found = without_addresses(_overrides(run, evaluation=True))
    return {key: value for key, value in found.items() if key != "benchmark"}


def evaluated_alike(one: Run, other: Run) -> bool:
    """Return whether two runs were evaluated alike, as far as can be told without their results."""
    if one.config and other.config:
        resolved = {run: without_addresses(_resolved(run, "benchmark")) for run in (one, other)}
        return not _differing_settings(resolved)
    return evaluation_overrides(one) == evaluation_overrides(other)


def without_addresses(traits: Traits) -> Traits:
    """Return the traits without the addresses of servers, which a cluster changes from job to job."""
    return {key: value for key, value in traits.items() if not key.endswith(".base_url")}


def _asked(run: Run) -> Traits:
    labels = {key: run.job["labels"].get(key) for key in ROW_LABELS}
    labels |= {key: run.job.get(key) for key in ("experiment", "scale")}
    said = {*labels, "model.name"}
    overrides = {key: value for key, value in _overrides(run, evaluation=False).items() if key not in said}
    return {key: str(value) for key, value in labels.items() if value} | overrides


def _code(run: Run) -> Traits:
    return {"code": run.results["code"] or "released"} if run.results else {}


def _evaluation_settings(run: Run) -> Traits:
    """The protocol's digests cover what a `path` holds, so the same file may lie anywhere."""
    own = {key.removeprefix("benchmark."): value for key, value in _resolved(run, "benchmark").items()}
    elsewhere = ("name", "_target_", "partner", "judge")
    roles = [role for role in ("partner", "judge") if role in run.results["protocol"]]
    return {
        key: value
        for key, value in own.items()
        if key.partition(".")[0] not in elsewhere and key.rpartition(".")[2] != "path"
    } | _resolved(run, *roles)


def _resolved(run: Run, *roots: str) -> Traits:
    found = flat(without_secrets({root: run.config[root] for root in roots if root in run.config}))
    # Our classes are known by name, so that moving one to another module sets no run apart.
    return {
        key: value.rpartition(".")[2]
        if key.endswith("._target_") and value.startswith("socialexp.")
        else value
        for key, value in found.items()
        if not is_neutral(key, run.config) and not _is_analysis(key)
    }


def _is_analysis(key: str) -> bool:
    return bool(re.match(r"benchmark\.(sets\.\w+\.)?analyses\b", key))


def _differing_settings(resolved: Mapping[Run, Traits]) -> list[str]:
    """Return the keys in which these runs differ. To lack a key differs only within one schema."""
    by_schema = _grouped(list(resolved), lambda run: {"schema": run.schema})
    within = {key for runs in by_schema for key in _differing([resolved[run] for run in runs])}
    return [
        key
        for key in _differing(list(resolved.values()))
        if key in within or len({traits[key] for traits in resolved.values() if key in traits}) > 1
    ]


def _grouped(runs: Sequence[Run], traits: Callable[[Run], Traits]) -> Collection[list[Run]]:
    groups = defaultdict(list)
    for run in runs:
        groups[frozenset(traits(run).items())].append(run)
    return groups.values()


def flat(tree: Mapping[str, Any], prefix: str = "") -> Traits:
    traits: Traits = {}
    for key, value in tree.items():
        if isinstance(value, Mapping):
            traits |= flat(value, f"{prefix}{key}.")
        else:
            traits[prefix + key] = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return traits


def _overrides(run: Run, evaluation: bool) -> Traits:
    traits = {}
    for override in run.job["overrides"]:
        key, _, value = override.lstrip("+").partition("=")
        root = re.split(r"[./]", name := key.lstrip("~"))[0]
        counts = root not in _WITHIN_A_ROW and not is_neutral(name, run.config) and not _is_analysis(name)
        if counts and (root in _EVALUATION) == evaluation:
            traits[key] = value
    return traits


def row_names(rows: Sequence[Traits]) -> list[str]:
    """Return a unique name for each row: its variant or else its method, then the settings that differ."""
    leads = [row.get("variant", row["method"]) for row in rows]
    one_family = len({lead.rpartition("/")[0] for lead in leads if "/" in lead}) == 1
    names = []
    for row, lead in zip(rows, leads, strict=True):
        peers = [other for other, its_lead in zip(rows, leads, strict=True) if its_lead == lead]
        title = lead.rpartition("/")[2] if one_family else lead
        needed = _differing(peers)
        # The variant or method implies these, so they are named only if they also vary within it.
        implied = {"variant", "method", "policy", "data", "experiment", *needed}
        keys = [key for key in (*needed, *(k for k in _differing(rows) if k not in implied)) if key in row]
        shown = keys if len(keys) <= MAX_WORDS else _telling(row, peers, keys) or keys[:1]
        words = [_word(key, row, rows) for key in shown]
        if more := len(keys) - len(shown):
            words.append(f"{more} more changes" if more > 1 else "1 more change")
        names.append(", ".join(words if words and len(peers) == len(rows) else [title, *words]))
    return numbered(names)


def _telling(row: Traits, peers: Sequence[Traits], keys: Sequence[str]) -> list[str]:
    """Return those of the keys, in order, that each tell the row from some further peer."""
    telling = []
    for key in keys:
        if len(alike := [peer for peer in peers if peer.get(key) == row[key]]) < len(peers):
            telling.append(key)
            peers = alike
    return telling


def column_name(benchmark: str, protocol: Traits, peers: Sequence[Traits]) -> str:
    """Return the benchmark's name, followed by the settings in which this protocol differs from its peers."""
    keys = _differing([protocol, *peers])
    # Name only the cause: a different judge implies different settings, and a different limit other tasks.
    keys = [key for key in keys if key in protocol and key.partition(".")[0] not in set(keys) - {key}]
    keys.sort(key=lambda key: bool(_DIGEST.fullmatch(protocol[key])))
    words = ", ".join(_word(key, protocol, peers) for key in _telling(protocol, peers, keys))
    return f"{benchmark} ({words})" if words else benchmark


def _differing(all_traits: Sequence[Traits]) -> list[str]:
    keys = dict.fromkeys(key for traits in all_traits for key in traits)
    return [key for key in keys if len({traits.get(key) for traits in all_traits}) > 1]


def _word(key: str, traits: Traits, others: Sequence[Traits]) -> str:
    value = _path_end(traits[key], {other[key] for other in others if key in other})
    if key == "model":
        return value
    return f"{key.removeprefix('method.')}={value if len(value) <= MAX_VALUE else value[:MAX_VALUE] + '...'}"


def _path_end(value: str, others: Collection[str]) -> str:
    """Return as little of a long path's end as tells it from the others. Any other value stays whole."""
    if not _PATH.fullmatch(path := value.strip("'\"")):
        return value
    parts = path.rstrip("/").split("/")
    rivals = [other.strip("'\"").rstrip("/").split("/") for other in others if other != value]
    lengths = range(1, len(parts))
    length = next((n for n in lengths if all(rival[-n:] != parts[-n:] for rival in rivals)), len(parts))
    return "/".join(parts[-length:])


def numbered(names: Sequence[str]) -> list[str]:
    """Return the names with " #1", " #2" and so on appended to those that repeat."""
    return [
        f"{name} #{names[: index + 1].count(name)}" if names.count(name) > 1 else name
        for index, name in enumerate(names)
    ]
