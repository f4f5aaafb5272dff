"""What earlier releases got wrong, so that exactly those stages run again and all others are kept."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from socialexp.dialogue.sotopia.tasks import SotopiaPi
from socialexp.evaluation.questions import QuestionEvaluation
from socialexp.io.files import load_jsonl, read_text
from socialexp.methods.social_r1.rewards import FormatReward
from socialexp.methods.social_r1.validation import QuestionValidation
from socialexp.models.api.model import ApiModel
from socialexp.models.local import template
from socialexp.models.local.settings import LocalSettings
from socialexp.models.reasoning import holds_reasoning
from socialexp.pipeline.stages import Stage
from socialexp.questions.asking import choice_of
from socialexp.questions.sets.own import QuestionFile
from socialexp.questions.sets.tombench_hard import ToMBenchHard
from socialexp.training.engine.stage import TrainingStage

API_SETTINGS = {"dialect": "auto", "thinking": False, "system_messages": True}
"""The fields of an API model that e5b5592 keyed as amendments, where they did not have these values."""

_CURLED_MARKS = re.compile(r"(?:’|\\u2019)s background:|said: (?:“|\\u201c)")
# A quotation mark inside a model's text is escaped, so only a row's own "error" can match.
_OUTAGE = re.compile(
    rb'"error": "(?:[^"\\]|\\.)*?(no reply from .{1,400} in \d+ tries|answered: (408|429|5\d\d) )'
)


def amendments(part: Any) -> list[Any]:
    """Return what e5b5592 did otherwise for this component than 7973122, whose result is therefore wrong.

    They are part of e5b5592's keys, so their words and order must not change.
    """
    match part:
        case ApiModel():
            given = {name: getattr(part, name) for name in API_SETTINGS}
            return [f"{name}={value}" for name, value in given.items() if value != API_SETTINGS[name]]
        case LocalSettings():
            return [
                name for name in ("system message", "stop token", "packing") if name in part.adaptations()
            ]
        case QuestionEvaluation() | QuestionValidation():
            return [part._sampling] if part._sampling else []
        case TrainingStage():
            return [name for name, applies in _training_amendments(part) if applies]
        case SotopiaPi():
            found = {
                "tasks and episodes that shared an id": part._episodes != part._as_exported,
                "curled quotation marks": _CURLED_MARKS.search(read_text(part.contents())),
            }
            return [name for name, applies in found.items() if applies]
        case ToMBenchHard() | QuestionFile(path=Path()):
            twins = any(item.options.count(item.options[item.answer]) > 1 for item in part.load())
            return ["an option with the answer's text is right"] if twins else []
    return []


def _training_amendments(stage: TrainingStage) -> Iterator[tuple[str, Any]]:
    model = stage.model
    if start := model.known_files():
        yield "end of turn", template.quirks(start).end_of_turn is not None
        yield "adapter's embeddings", model.lora and start.adapter_embeddings()
        yield "router noise", any(value for key, value in model.config().items() if "jitter" in key)
    formatted = any(isinstance(part, FormatReward) for part in stage.components())
    yield "own thinking", formatted and model.reasons(thinking=True)


def fault_in(stage: Stage, folder: Path, record: dict[str, Any]) -> str | None:
    """Return what is wrong in a result that an earlier release stored, or None."""
    if "audit" not in record and (fault := _fault_of_7973122(stage, folder)):
        return fault
    return None


def _fault_of_7973122(stage: Stage, folder: Path) -> str | None:
    files = sorted(folder.glob("*.jsonl"))
    if lost := sum(bool(_OUTAGE.search(row)) for path in files for row in path.read_bytes().splitlines()):
        return f"an earlier release lost {lost} of its items to an outage or a rate limit"
    if (episodes := folder / "episodes.jsonl").exists():
        return leak_in(episodes)
    rows = [row for path in files if path.name != "curves.jsonl" for row in load_jsonl(path)]
    if isinstance(stage, QuestionEvaluation):
        if any("ran out of tokens before it began" in (row["error"] or "") for row in rows):
            return "an earlier release left replies that were cut off out of the mean"
        if any(_misread(part) for row in rows for part in row["parts"]):
            return "an earlier release misread some answers"
    taught = [row.get(part) for row in rows for part in ("thinking", "strategy")]
    taught += [text for row in rows for text in row.get("rationale") or ()]
    if any(isinstance(text, str) and holds_reasoning(text) for text in taught):
        return "an earlier release took the teacher's reasoning for what it taught"
    return None


def leak_in(episodes: Path) -> str | None:
    """Return the fault if a turn in this file of episodes holds a model's reasoning, or else None."""
    turns = (turn for episode in load_jsonl(episodes) for turn in episode["turns"])
    leaked = any(holds_reasoning(turn["text"]) for turn in turns)
    return "an earlier release took a model's reasoning for speech" if leaked else None


def _misread(part: dict[str, Any]) -> bool:
    return any(
        one["choice"]
        != choice_of(one["reply"], one["cut_off"], part["options"], part["answer"], one["order"])
        for one in part["askings"]
    )
