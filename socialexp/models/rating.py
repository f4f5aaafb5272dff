"""Asking a judge for numbers: an integer per scale, usually after a reason for it."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from socialexp.errors import Unreadable
from socialexp.models.messages import Message, Reply, Request, user

TOKENS_PER_SCALE = 250
TOKENS_PER_SCORE = 30
"""A reply's token limit for each scale, with a reason and without. Rate limits and budgets reserve it."""
RATING_TOKENS = 60
SCORE_TOKENS = 9
"""The tokens that a cost plan expects for each scale, with a reason and without."""


@dataclass(frozen=True)
class Scale:
    """A question that a judge answers with an integer from `low` to `high`."""

    question: str
    """The question, self-contained and with what both ends mean: a small judge sees one scale at a time."""
    low: int
    high: int


@dataclass(frozen=True)
class Rating:
    score: float
    reason: str = ""


def rating_request(messages: Sequence[Message], scales: Mapping[str, Scale], reasons: bool = True) -> Request:
    """Build one request for all scales. `messages` ends with a user message that shows what to rate."""
    entries = {name: {"type": "integer", "enum": [*range(s.low, s.high + 1)]} for name, s in scales.items()}
    form, tokens = "an integer in the range shown", TOKENS_PER_SCORE
    if reasons:
        entries = {name: _object({"reason": {"type": "string"}, "score": e}) for name, e in entries.items()}
        form = f'an object with "reason" (a sentence or two) and then "score" ({form})'
        tokens = TOKENS_PER_SCALE
    lines = [
        f"Answer with one JSON object and nothing else. Under each name below put {form}.",
        *(f"- {name} ({s.low} to {s.high}): {s.question}" for name, s in scales.items()),
    ]
    return Request(
        _followed_by(messages, "\n".join(lines)),
        max_tokens=tokens * (len(scales) + 1),
        temperature=0.0,
        schema=_object(entries),
    )


def label_request(messages: Sequence[Message], scale: Scale) -> Request:
    """Build a request for one scale's bare number. The question comes last, so that scales share a prefix."""
    instruction = f"{scale.question}\nAnswer with only an integer from {scale.low} to {scale.high}."
    return Request(_followed_by(messages, instruction), max_tokens=1, temperature=0.0, thinking=False)


def _followed_by(messages: Sequence[Message], instruction: str) -> list[Message]:
    return [*messages[:-1], user(f"{messages[-1]['content']}\n\n{instruction}")]


def _object(properties: dict[str, Any]) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": [*properties],
        "additionalProperties": False,
    }


def read_ratings(
    reply: Reply, scales: Mapping[str, Scale], shown: Sequence[Message] = ()
) -> dict[str, Rating]:
    """Parse the judge's scores from its reply, or raise `Unreadable`.

    A JSON object that also occurs in what the judge was `shown` is ignored: it quotes an agent, and is no
    verdict.
    """
    evidence = _squeezed("".join(message["content"] for message in shown))
    answers = [
        found
        for found in json_objects(reply.visible)
        if scales.keys() <= found.keys() and _squeezed(json.dumps(found, ensure_ascii=False)) not in evidence
    ]
    if not answers:
        problem = "was cut off" if reply.cut_off else "holds no JSON object with every score"
        raise Unreadable(f"the judge's reply {problem}: {reply.visible[:80]!r}")
    if any(answer != answers[0] for answer in answers):
        raise Unreadable("the judge's reply holds several different sets of scores")
    return {name: _rating(name, answers[0][name], scale) for name, scale in scales.items()}


def _squeezed(text: str) -> str:
    """Normalise text for comparison: drop whitespace, quotes and escapes, and fold the case."""
    return re.sub(r"""\\+[nrt]|[\s\\"']""", "", text).casefold()


def json_objects(text: str) -> list[dict[str, Any]]:
    """Return the outermost JSON objects in a text, whatever fences or prose surround them."""
    decoder = json.JSONDecoder(strict=False, object_pairs_hook=_without_contradictions)
    found, start = [], text.find("{")
    while start >= 0:
        try:
            value, end = decoder.raw_decode(text, start)
            found.append(value)
        except json.JSONDecodeError as error:
            end = max(error.pos, start + 1)  # Skip objects nested in a broken one: they may be quotations.
        except (ValueError, RecursionError):
            break
        start = text.find("{", end)
    return found


def _without_contradictions(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    last = dict(pairs)
    return last | {name: None for name, value in pairs if value != last[name]}


def _rating(name: str, entry: Any, scale: Scale) -> Rating:
    score, reason = (entry.get("score"), entry.get("reason", "")) if isinstance(entry, dict) else (entry, "")
    try:
        number = float(str(score))  # Via str, so that `true` is rejected and "7" is accepted.
    except ValueError:
        raise Unreadable(f"the judge's {name} is {score!r}, not a number") from None
    if not scale.low <= number <= scale.high:
        raise Unreadable(f"the judge's {name} is {score}, outside {scale.low} to {scale.high}")
    return Rating(number, str(reason))
