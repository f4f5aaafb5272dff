"""What tells runs apart, and short names made of only what differs."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from socialexp.report.runs import Run

Traits = dict[str, str]

ROW_LABELS = ("variant", "method", "model", "policy", "data")

_INERT_ROOTS = {"task", "seed", "run_dir", "cache_dir", "force", "budget", "max_failure_rate", "trainer"}
_INERT_ROOTS |= {"evaluate_before", "wandb", "hydra"}
_INERT_LEAVES = {"base_url", "api_key_env", "concurrency", "timeout", "retries", "price", "device"}
_INERT_LEAVES |= {"gradient_checkpointing"}
_EVALUATION_ROOTS = {"benchmark", "partner", "judge"}


def row_traits(run: Run) -> Traits:
    """What was trained or evaluated. Runs that agree in all of it differ in seed or benchmark at most."""
    labels = {key: run.job["labels"].get(key) for key in ROW_LABELS}
    labels |= {key: run.job.get(key) for key in ("experiment", "scale")}
    said = {*labels, "model.name"}
    overrides = {key: value for key, value in _overrides(run, evaluation=False).items() if key not in said}
    return {key: str(value) for key, value in labels.items() if value} | overrides


def evaluation_traits(run: Run) -> Traits:
    """How the command set up the evaluation: all that is known of a job that has no results."""
    return _overrides(run, evaluation=True) | {"benchmark": run.benchmark}


def protocol_traits(protocol: Mapping[str, Any], prefix: str = "") -> Traits:
    traits: Traits = {}
    for key, value in protocol.items():
        if isinstance(value, Mapping):
            traits |= protocol_traits(value, f"{prefix}{key}.")
        else:
            traits[prefix + key] = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return traits


def _overrides(run: Run, evaluation: bool) -> Traits:
    traits = {}
    for override in run.job["overrides"]:
        key, _, value = override.lstrip("+").partition("=")
        root, *rest = re.split(r"[./]", key.lstrip("~"))
        inert = root in _INERT_ROOTS or _INERT_LEAVES.intersection(rest)
        if not inert and (root in _EVALUATION_ROOTS) == evaluation:
            traits[key] = value
    return traits


def row_names(rows: Sequence[Traits]) -> list[str]:
    """A different name for each row: its variant or else its method, then whatever more differs."""
    leads = [row.get("variant", row["method"]) for row in rows]
    one_family = len({lead.rpartition("/")[0] for lead in leads if "/" in lead}) == 1
    names = []
    for row, lead in zip(rows, leads, strict=True):
        peers = [other for other, its_lead in zip(rows, leads, strict=True) if its_lead == lead]
        # These go with the variant or method, unless they also vary within it.
        implied = {"variant", "method", "policy", "data", "experiment"} - set(_differing(peers))
        title = lead.rpartition("/")[2] if one_family else lead
        words = [_word(key, row[key]) for key in _differing(rows) if key in row and key not in implied]
        names.append(", ".join(words if words and len(peers) == len(rows) else [title, *words]))
    return _numbered(names)


def column_names(benchmarks: Sequence[str], protocols: Sequence[Traits]) -> list[str]:
    """The benchmark's name, with what sets a protocol apart from the others of that benchmark."""
    names = []
    for benchmark, protocol in zip(benchmarks, protocols, strict=True):
        peers = [other for name, other in zip(benchmarks, protocols, strict=True) if name == benchmark]
        words = [f"{key}={_short(protocol[key])}" for key in _differing(peers) if key in protocol]
        names.append(f"{benchmark} ({', '.join(words)})" if words else benchmark)
    return _numbered(names)


def _differing(all_traits: Sequence[Traits]) -> list[str]:
    keys = dict.fromkeys(key for traits in all_traits for key in traits)
    return [key for key in keys if len({traits.get(key) for traits in all_traits}) > 1]


def _word(key: str, value: str) -> str:
    return value if key == "model" else f"{key.removeprefix('method.')}={value}"


def _short(value: str) -> str:
    return value[:8] if re.fullmatch(r"[0-9a-f]{16,}", value) else value


def _numbered(names: Sequence[str]) -> list[str]:
    return [
        f"{name} #{names[: index + 1].count(name)}" if names.count(name) > 1 else name
        for index, name in enumerate(names)
    ]
