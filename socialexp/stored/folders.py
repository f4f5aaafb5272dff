"""Which files of a folder 7973122 or e5b5592 wrote. Neither kept a record of that."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from socialexp.io.files import load_json

_RECORDS = (
    *("job.json", "results.json", "results.previous.json", "curves.jsonl", "credit.jsonl"),
    *("episodes.jsonl", "sotopia_episodes.jsonl", "answers.jsonl"),
    *("before/episodes.jsonl", "before/sotopia_episodes.jsonl", "before/answers.jsonl"),
    *("calibration.json", "calibration.jsonl", "agreement.json", "preferences.json", "uses.json"),
)
_REPORT = ("table.md", "table.tex", "table.csv", "report.html")
_STAMP = re.compile(rb'\{\s*"format": 1\b')
_SAVED_WITH_WEIGHTS = re.compile(r".+\.(safetensors|json|jinja|model)|(merges|vocab)\.txt|README\.md")


def unrecorded_outputs(folder: Path) -> set[str]:
    """Return the names that a job or a sweep wrote, as far as their contents and its config show."""
    names = set()
    if _is_stamped(folder / "job.json"):
        names |= {name for name in _RECORDS if _is_stamped(folder / name)}
        names |= {"config.yaml", ".scratch", "curves.html", "curves.jsonl"}
        if any(name.startswith("before/") for name in names):
            names.add("before")
        if "agreement.json" in names:
            names.add("agreement.md")
        if results := [name for name in ("results.json", "results.previous.json") if name in names]:
            names |= {*_REPORT, *_weights(folder, load_json(folder / results[0]))}
        elif (folder / "report.html").is_file() and b"socialexp" in (folder / "report.html").read_bytes():
            names |= set(_REPORT)
    if (sweep := folder / "multirun.yaml").is_file() and b"socialexp" in sweep.read_bytes():
        names |= {"multirun.yaml", *_REPORT}
    return {name for name in names if (folder / name).exists()}


def _is_stamped(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(_STAMP.match(file.read(32)))


def _weights(folder: Path, results: Mapping[str, Any]) -> list[str]:
    """Return the weights that the run trained. A `model` beside an adapter may be the user's base model."""
    file = folder / "config.yaml"
    config = yaml.safe_load(file.read_bytes()) if file.is_file() else {}
    if "rejudged" in results or "data" not in config.get("method", {}):
        return []
    names = ["adapter" if config["model"].get("lora") else "model"]
    if any(stage["name"] == "reward_model" for stage in results.get("stages", ())):
        names.append("reward_model")
    inside = [path for name in names for path in (folder / name).rglob("*")]
    saved = [path for path in inside if path.is_dir() or _SAVED_WITH_WEIGHTS.fullmatch(path.name)]
    return names + [str(path.relative_to(folder)) for path in saved]
