"""The settings (traits) that tell runs apart, and short names built from only those that differ."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from socialexp.io.secrets import without_secrets
from socialexp.report.runs import Run
from socialexp.stored.configs import present_override

Traits = dict[str, str]

ROW_LABELS = ("variant", "method", "model", "policy", "data")
MAX_WORDS = 4

# These keys say how a job ran, or what else it measured. They change no score.
_INERT_ROOTS = {"task", "seed", "run_dir", "cache_dir", "force", "budget", "max_failure_rate", "trainer"}
_INERT_ROOTS |= {"evaluate_before", "analyses", "wandb", "hydra", "total_budget", "max_requeues"}
_INERT_LEAVES = {"base_url", "api_key_env", "concurrency", "timeout", "retries", "price", "device"}
_INERT_LEAVES |= {"gradient_checkpointing", "kv_cache_gib", "analyses", "micro_batch_tokens", "attempts"}
_INERT_LEAVES |= {"checkpoint_every", "keep_checkpoints", "reliable_from_billions", "group_port", "patience"}
_INERT_LEAVES |= {"shutdown", "batch"}
# Earlier runs lack these keys of a model, so they count only at another value.
_USUAL = {("dialect", "auto"), ("thinking", "false"), ("system_messages", "true"), ("explains", "true")}
_EVALUATION_ROOTS = {"benchmark", "partner", "judge"}


def row_traits(runs: Sequence[Run]) -> dict[Run, Traits]:
    """Return the settings that define each run's row. Runs in one row differ only in seed or evaluation."""
    asked = {run: _asked(run) for run in runs}
    # One command can mean two things, if a YAML file was edited between its runs.
    resolved = {run: _resolved(run, "method", "model", "policy") for run in runs if run.config}
    traits = {}
    for run in runs:
        peers = {other: resolved[other] for other in resolved if asked[other] == asked[run]}
        own = resolved.get(run) or next(iter(peers.values()), {})
        traits[run] = asked[run] | {key: own[key] for key in _differing_settings(peers) if key in own}
    return traits


def protocol_traits(run: Run) -> Traits:
    """Return a finished run's protocol, with the settings of the partner and the judge that it names."""
    roles = [role for role in ("partner", "judge") if role in run.results["protocol"]]
    return _flat(run.results["protocol"]) | _resolved(run, *roles)


def settings(run: Run) -> Traits:
    """Return every resolved setting of what the run trained, but for those that say how its job ran."""
    return _resolved(run, "method", "model", "policy")


def evaluation_overrides(run: Run) -> Traits:
    return {key: value for key, value in _overrides(run, evaluation=True).items() if key != "benchmark"}


def evaluated_alike(one: Run, other: Run) -> bool:
    """Return whether two runs were evaluated alike, as far as can be told without their results."""
    if one.config and other.config:
        return not _differing_settings({run: _resolved(run, "benchmark") for run in (one, other)})
    return evaluation_overrides(one) == evaluation_overrides(other)


def _asked(run: Run) -> Traits:
    labels = {key: run.job["labels"].get(key) for key in ROW_LABELS}
    labels |= {key: run.job.get(key) for key in ("experiment", "scale")}
    said = {*labels, "model.name"}
    overrides = {key: value for key, value in _overrides(run, evaluation=False).items() if key not in said}
    return {key: str(value) for key, value in labels.items() if value} | overrides


def _resolved(run: Run, *roots: str) -> Traits:
    found = _flat(without_secrets({root: run.config[root] for root in roots if root in run.config}))
    # Our classes are known by name, since their modules move between releases.
    return {
        key: value.rpartition(".")[2]
        if key.endswith("._target_") and value.startswith("socialexp.")
        else value
        for key, value in found.items()
        if _INERT_LEAVES.isdisjoint(key.split(".")) and (key.rpartition(".")[2], value) not in _USUAL
    }


def _differing_settings(resolved: Mapping[Run, Traits]) -> list[str]:
    """Return the keys in which these runs of one command differ, apart from those that a release added."""
    earlier = [traits for run, traits in resolved.items() if run.from_first_release]
    keys = _differing(list(resolved.values()))
    return [key for key in keys if not earlier or any(key in traits for traits in earlier)]


def _flat(tree: Mapping[str, Any], prefix: str = "") -> Traits:
    traits: Traits = {}
    for key, value in tree.items():
        if isinstance(value, Mapping):
            traits |= _flat(value, f"{prefix}{key}.")
        else:
            traits[prefix + key] = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return traits


def _overrides(run: Run, evaluation: bool) -> Traits:
    traits = {}
    for override in run.job["overrides"]:
        key, _, value = present_override(override).lstrip("+").partition("=")
        root, *rest = re.split(r"[./]", key.lstrip("~"))
        inert = root in _INERT_ROOTS or _INERT_LEAVES.intersection(rest)
        if not inert and (root in _EVALUATION_ROOTS) == evaluation:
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
        further = [_word(key, row[key]) for key in _differing(rows) if key in row and key not in implied]
        words = [_word(key, row[key]) for key in needed if key in row]
        words += further if len(further) < MAX_WORDS else [*further[:1], f"{len(further) - 1} more changes"]
        names.append(", ".join(words if words and len(peers) == len(rows) else [title, *words]))
    return numbered(names)


def column_name(benchmark: str, protocol: Traits, peers: Sequence[Traits]) -> str:
    """Return the benchmark's name, followed by the settings in which this protocol differs from its peers."""
    keys = _differing([protocol, *peers])
    # Name only the cause: a different judge implies different settings, and a different limit other tasks.
    keys = [key for key in keys if key in protocol and key.partition(".")[0] not in set(keys) - {key}]
    keys = [key for key in keys if not re.fullmatch(r"[0-9a-f]{12}", protocol[key])] or keys
    words = ", ".join(f"{key}={protocol[key]}" for key in keys[:MAX_WORDS])
    return f"{benchmark} ({words})" if words else benchmark


def _differing(all_traits: Sequence[Traits]) -> list[str]:
    keys = dict.fromkeys(key for traits in all_traits for key in traits)
    return [key for key in keys if len({traits.get(key) for traits in all_traits}) > 1]


def _word(key: str, value: str) -> str:
    return value if key == "model" else f"{key.removeprefix('method.')}={value}"


def numbered(names: Sequence[str]) -> list[str]:
    """Return the names with " #1", " #2" and so on appended to those that repeat."""
    return [
        f"{name} #{names[: index + 1].count(name)}" if names.count(name) > 1 else name
        for index, name in enumerate(names)
    ]
