"""Upgrading the records of a run's folder as they are read."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from socialexp.pipeline.failures import FEW
from socialexp.stored.configs import present_config, present_override

Record = dict[str, Any]

POINTS = {"dealornodeal": 10, "casino": 36}
"""The most points in each built-in game, whose runs did not record their scales."""
OUTCOMES = {"left": "left", "stale": "stalled", "max_turns": "turn limit", "game_over": "game over"}
API_DEFAULTS = {"dialect": "auto", "thinking": "false", "system_messages": "true", "explains": "true"}
"""The settings of an API model that the first release lacked, at the values that it behaved by."""

_NO_LEAN = re.compile(r" They do not clearly lean toward .*? against [\d,.]+\d\.")
_LOST = re.compile(r"([\d,]+) of (?:the )?([\d,]+)")
_ONCE_NEUTRAL = re.compile(
    r"(run_dir|cache_dir|force|budget|total_budget|max_requeues|max_failure_rate|trainer|wandb|hydra)([./].*)?"
    r"|engine\.(python|url|gpus|memory|timeout)"
    r"|(api|model|teacher|(train_)?(judge|partner))\.(patience|batch|shutdown)"
)


def schema_of(results: Mapping[str, Any]) -> str:
    """Return what wrote these results, as stored. Runs with the same schema list the same settings."""
    if not results:
        return "unknown"
    if "scales" in results:
        return results.get("versions", {}).get("socialexp", "unknown")
    return "second release" if "judges" in results else "first release"


def upgraded_config(config: Record) -> Record:
    """Return a config.yaml, read with every value as text, as today's run would have written it."""
    return _with_api_defaults(present_config(config))


def _with_api_defaults(node: Any) -> Any:
    if not isinstance(node, dict):
        return node
    upgraded = {key: _with_api_defaults(value) for key, value in node.items()}
    return API_DEFAULTS | upgraded if "api_key_env" in node and "_target_" in node else upgraded


def upgraded_job(job: Record) -> Record:
    if "overrides" not in job:
        return job
    return job | {"overrides": [present_override(item) for item in job["overrides"]]}


def upgraded_results(results: Record, config: Mapping[str, Any]) -> Record:
    """Return a results.json with today's fields. A new one too may hold stages that were cached long ago."""
    if "headline" not in results:
        return results
    stages = [_upgraded_stage(stage) for stage in results.get("stages", ())]
    lacking = {"code": "", "scales": _scales(results), "judges": _judges(results, config)}
    notes = [_NO_LEAN.sub("", note) for note in results.get("notes", ()) if not _is_harmless(note)]
    if "people" in results and "scales" not in results:
        # Their intervals were too narrow, and the folder lacks the people's scores to give others.
        people = {name: found | {"low": None, "high": None} for name, found in results["people"].items()}
        results = results | {"people": people}
    return upgraded_job(lacking | results | {"stages": stages, "notes": notes})


def _upgraded_stage(stage: Record) -> Record:
    figures = stage.get("figures", {})
    return stage | {"figures": {"on_policy": True} | figures if stage["name"] == "rl" else figures}


def _scales(results: Record) -> dict[str, list[float]]:
    protocol = results.get("protocol", {})
    if "sets" in protocol:
        return {name: [0, 1] for name in (*protocol["sets"], results["headline"])}
    if most := POINTS.get(results.get("labels", {}).get("benchmark")):
        return {"points": [0, most], "partner_points": [0, most]}
    return {}


def _judges(results: Record, config: Mapping[str, Any]) -> dict[str, str]:
    """Return the training judge, which the first release named only in the config."""
    if any("train_judge" in stage.get("usage", {}) for stage in results.get("stages", ())):
        return {"train_judge": config.get("train_judge", {}).get("name", "unknown")}
    return {}


def _is_harmless(note: str) -> bool:
    """Return whether a note tells of so few failures in training, with no lean, that none is made today."""
    if not (_NO_LEAN.search(note) and (lost := _LOST.search(note))) or "in no mean;" in note:
        return False
    failed, count = (int(number.replace(",", "")) for number in lost.groups())
    return failed <= FEW * count


def upgraded_item(row: Record) -> Record:
    """Return a row of episodes.jsonl with its outcome, as far as the row's ending and scores tell it."""
    if "outcome" in row or "ending" not in row:
        return row
    agreed, outcome = row["metrics"].get("agreed"), OUTCOMES.get(row["ending"])
    if agreed is not None and row["ending"] == "game_over":
        outcome = "deal" if agreed else "no deal"
    return row | {"outcome": outcome}


def earlier_settings(overrides: Iterable[str]) -> list[str]:
    """Return the overrides whose hash named a command's folder, when `concurrency` and the like counted."""
    return [item for item in overrides if not _ONCE_NEUTRAL.fullmatch(item.partition("=")[0].lstrip("+~"))]
