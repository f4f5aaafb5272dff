"""Why a stage is not cached, in a few words, for `task=plan`."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from socialexp.io.files import load_json
from socialexp.io.secrets import without_secrets
from socialexp.pipeline import lineage, runtime
from socialexp.pipeline.stages import DRAFT, RECORD, Stage

SHOWN = 3
"""The most differences that a reason lists."""

_ABSENT = "none"


def why_pending(stage: Stage, pending: Collection[str], force: Collection[str]) -> str:
    """Return why a stage must run. `pending` holds the keys of all the stages that must."""
    if stage.name in force:
        return "forced"
    if waited_for := [need.name for need in stage.needs() if need.key in pending]:
        return f"follows {', '.join(dict.fromkeys(waited_for))}"
    if stage.done:
        earlier = lineage.outdated_by(stage, stage.folder)
        return f"{earlier.name} was redone since, with another result" if earlier else "forced"
    if stage.folder.with_suffix(DRAFT).exists() or runtime.current().archive.draft(stage):
        return "unfinished: it resumes"
    if changed := stage.broken_condition(stage.folder.with_name(f"{stage.name}-{stage.key}")):
        return f"{changed} has changed"
    if fault := runtime.current().archive.fault(stage):
        return fault
    stored = [load_json(path)["inputs"] for path in stage.folder.parent.glob(f"{stage.name}-*/{RECORD}")]
    if not stored:
        return "never built in this cache"
    same_code = [inputs for inputs in stored if inputs.get("_code") == stage.inputs["_code"]]
    changes = min(sorted(_changes(inputs, stage) for inputs in same_code or stored), key=len)
    more = [f"and {len(changes) - SHOWN} more"] if len(changes) > SHOWN else []
    return "; ".join(changes[:SHOWN] + more) or "a setting that is kept secret differs"


def _changes(stored: Mapping[str, Any], stage: Stage) -> list[str]:
    """Return how the stage differs from a stored one of the same name."""
    edited = sorted({name for name, _ in stored.get("_code", {}).items() ^ stage.inputs["_code"].items()})
    now = without_secrets({**stage.inputs, "_code": None})
    changes = _differences({**stored, "_code": None}, now, stage.settings_given(), ())
    # A class that was swapped brings its own code along, which says nothing more.
    return changes or [f"code of {name}" for name in edited]


def _differences(before: Any, now: Any, given: Any, path: tuple[str, ...]) -> list[str]:
    """`given` is `now` without its defaults. A field that is new since `before` counts only if given."""
    if before == now:
        return []
    if isinstance(before, Mapping) and isinstance(now, Mapping) and before.get("_class") == now.get("_class"):
        given = given or {}
        known = [key for key in now if key in before or key in given]
        keys = known if "_class" in now else list({**now, **before})
        found = (_differences(before.get(k), now.get(k), given.get(k), (*path, k)) for k in keys)
        return [difference for differences in found for difference in differences]
    if all(re.fullmatch("[0-9a-f]{64}", str(value)) for value in (before, now)):
        return [f"the content of {'.'.join(path)}"]
    owner = ".".join(path[:-1]) or "the stage"
    special = {
        "_contents": f"the files or server behind {owner}",
        "_version": "this release computes it differently",
    }
    return [
        special.get(
            path[-1] if path else "", f"{'.'.join(path) or 'kind'}: {_short(before)} -> {_short(now)}"
        )
    ]


def _short(value: Any) -> str:
    if isinstance(value, Mapping) and "_class" in value:
        return value["_class"]
    text = _ABSENT if value is None else str(value)
    return text if len(text) <= 24 else f"{text[:21]}..."
