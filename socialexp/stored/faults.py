"""What earlier releases got wrong, so that exactly those stages run again and all others are kept."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from socialexp.dialogue.sotopia.tasks import SotopiaPi
from socialexp.errors import UserError
from socialexp.evaluation.questions import QuestionEvaluation
from socialexp.evaluation.rejudging import Rejudging
from socialexp.io.files import load_json, load_jsonl, read_text
from socialexp.methods.dialogue_stages import Demonstrations
from socialexp.methods.social_r1.rewards import FormatReward
from socialexp.methods.social_r1.validation import QuestionValidation
from socialexp.models.api.model import ApiModel
from socialexp.models.local import template
from socialexp.models.local.model import LocalModel
from socialexp.models.local.settings import LocalSettings
from socialexp.models.messages import user
from socialexp.models.reasoning import holds_reasoning, opened_by
from socialexp.models.roles import Rules
from socialexp.pipeline import runtime, store
from socialexp.pipeline.stages import RECORD, Stage
from socialexp.questions.asking import choice_of
from socialexp.questions.sets.own import QuestionFile
from socialexp.questions.sets.tombench_hard import ToMBenchHard
from socialexp.training.engine.stage import TrainingStage
from socialexp.training.sft.stage import Cloning

Rows = list[dict[str, Any]]

API_SETTINGS = {"dialect": "auto", "thinking": False, "system_messages": True}
"""The fields of an API model that e5b5592 keyed as amendments, where they did not have these values."""

_CURLED_MARKS = re.compile(r"(?:’|\\u2019)s background:|said: (?:“|\\u201c)")
_OUTAGE = re.compile(r"no reply from .{1,400} in \d+ tries|answered: (408|429|5\d\d) ")
_SOCIAL_R1 = "socialexp.methods.social_r1"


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


def fault_in(stage: Stage, folder: Path) -> str | None:
    """Return what is wrong in a result or a draft that an earlier release stored, or None."""
    faults = [_wrong_for_model(stage, part) for part in stage.components() if isinstance(part, LocalModel)]
    if isinstance(stage, Rejudging) and isinstance(stage.judge, Rules):
        faults.append("did not record which rules it scored by")
    if (folder / RECORD).exists():
        record = load_json(folder / RECORD)
        rows = [
            row for path in folder.glob("*.jsonl") if path.name != store.CURVES for row in load_jsonl(path)
        ]
        faults.append(_wrong_in_7973122(rows) if "audit" not in record else None)
        faults.append(_wrong_answers(stage, rows) if isinstance(stage, QuestionEvaluation) else None)
        faults += [_failures_left_out(folder, record, rows), _speech_as_actions(stage, rows)]
    return next((f"an earlier release {fault}" for fault in faults if fault), None)


def _wrong_for_model(stage: Stage, model: LocalModel) -> str | None:
    if not model.known_files():
        return None
    if "fixed date" in model.adaptations():
        return "let the chat template write the day's date"
    from socialexp.models.local import loading, tokens

    try:
        key = ("tensors", model.name, model.revision)
        runtime.current().lasting(key, lambda: loading.check_tensors(model))
        if isinstance(stage, TrainingStage) and model is stage.model:
            model.check_trainable()
    except UserError:
        return f"did not load {model.name} as it was asked to"
    rates = model.judges and model.scoring == "probabilities"
    if rates or (isinstance(stage, Cloning) and model is stage.model):
        reasons = model.thinking or type(getattr(stage, "examples", None)).__module__.startswith(_SOCIAL_R1)
        if opened_by(tokens.prompt_text(loading.load_tokenizer(model), [user("")], reasons and not rates)):
            return "wrote inside the reasoning block that the chat template opens"
    return None


def _wrong_in_7973122(rows: Rows) -> str | None:
    if lost := sum(bool(_OUTAGE.search(row.get("error") or "")) for row in rows):
        return f"lost {lost} of its items to an outage or a rate limit"
    texts = [turn["text"] for row in rows for turn in row.get("turns", ()) if isinstance(turn, dict)]
    texts += [row.get(part) for row in rows for part in ("thinking", "strategy")]
    texts += [text for row in rows for text in row.get("rationale") or ()]
    leaked = any(isinstance(text, str) and holds_reasoning(text) for text in texts)
    return "took a model's reasoning for its reply" if leaked else None


def _wrong_answers(stage: QuestionEvaluation, rows: Rows) -> str | None:
    if any(row["error"] for row in rows):
        return "left questions without an answer out of the mean"
    if any(_misread(part) for row in rows for part in row["parts"]):
        return "misread some answers"
    by_majority = stage.voting.scoring == "majority" and stage.voting.votes > 1
    if by_majority and any(row["metrics"]["accuracy"] and row["metrics"]["unparsed"] for row in rows):
        return "left unreadable replies out of the vote"
    if stage.analyses:
        return "gave its analyses too narrow intervals"
    return None


def _failures_left_out(folder: Path, record: dict[str, Any], rows: Rows) -> str | None:
    """Find the agent's own failures that left a mean, and a control that was only its clone."""
    for row in rows:
        error = row.get("error") or ""
        own = (turn := re.match(r"turn \d+ \(seat (\d)\)", error)) and int(turn[1]) in row.get("seats", ())
        if (own and (row.get("unparsed") or "context" in error)) or "every rollout" in error:
            return "left out the episodes in which the agent failed"
    if any(re.search(r"rollouts (failed|are in no)", note) for note in record["figures"].get("notes", ())):
        return "left out the rollouts that failed"
    inputs, kept = record["inputs"], record["figures"].get("kept_step")
    if kept is None or not inputs["validation"]["settings"]["keep_best"]:
        return None
    objective = inputs["objective"]
    if kept == 0 and (objective.get("shuffle_rewards") or objective["_class"] == "Shuffled"):
        return "kept the clone as the control"
    failed = any(point.get("validation/failed") for point in store.curves_in(folder).values())
    return "chose a checkpoint without counting its failures" if failed else None


def _speech_as_actions(stage: Stage, rows: Rows) -> str | None:
    if not (isinstance(stage, Demonstrations) and isinstance(stage.tasks, SotopiaPi) and not stage.teacher):
        return None
    today = {episode.id: [turn.kind for turn in episode.turns] for episode in stage.tasks.demonstrations()}
    differs = any(today.get(row["id"]) != [turn["kind"] for turn in row["turns"]] for row in rows)
    return "read an export's speech as actions" if differs else None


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
