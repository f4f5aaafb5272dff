"""What a result is made of: metrics, episodes and answers."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from socialexp.dialogue.episodes import Episode
from socialexp.dialogue.prompts import transcript


@dataclass(frozen=True)
class Metric:
    """A mean with its 95% interval, over `n` values in `clusters` scenarios or stories."""

    mean: float
    low: float | None
    """The interval's lower end. Both ends are None if the values are too few, or too alike, to give one."""
    high: float | None
    n: int
    clusters: int

    def __str__(self) -> str:
        interval = "" if self.low is None else f" [{self.low:.3g}, {self.high:.3g}]"
        return f"{self.mean:.3g}{interval}"


def metrics_of(estimates: Mapping[str, Any]) -> dict[str, Metric]:
    names = [field.name for field in fields(Metric)]
    return {metric: Metric(*(found[name] for name in names)) for metric, found in estimates.items()}


@dataclass(frozen=True, kw_only=True)
class ScoredEpisode(Episode):
    """An episode of an evaluation or an environment. Printing it gives its transcript."""

    seats: tuple[int, ...]
    """The seats in which the agent was scored."""
    metrics: Mapping[str, float]
    """Its scores, averaged over those seats. It is empty if the episode failed."""
    ending: str | None
    """Why it ended: "left", "game_over", "stale", "max_turns" or "forfeit". None if play broke off."""

    @classmethod
    def of(cls, row: Mapping[str, Any]) -> "ScoredEpisode":
        """Read a row of episodes.jsonl."""
        played = vars(Episode.from_record(row))
        return cls(**played, seats=tuple(row["seats"]), metrics=row["metrics"], ending=row["ending"])

    def __str__(self) -> str:
        return transcript(self.dialogue)


@dataclass(frozen=True)
class Choice:
    """One reply to a question."""

    text: str
    option: int | None
    """The index of the chosen option, in the question's own order. It is None if the reply names none."""
    cut_off: bool


@dataclass(frozen=True)
class AnsweredPart:
    """A question, or one part of it, with a reply for each vote."""

    question: str
    options: tuple[str, ...]
    answer: int
    """The index of the right option."""
    choices: tuple[Choice, ...]


@dataclass(frozen=True)
class Answer:
    """A question of an evaluation, as the agent answered it. Most have one part."""

    id: str
    story: str
    categories: Mapping[str, str]
    parts: tuple[AnsweredPart, ...]
    metrics: Mapping[str, float]
    """Its scores, such as "accuracy". It is empty if a call failed."""
    error: str | None

    @classmethod
    def of(cls, row: Mapping[str, Any]) -> "Answer":
        """Read a row of answers.jsonl."""
        parts = tuple(
            AnsweredPart(
                part["question"],
                tuple(part["options"]),
                part["answer"],
                tuple(Choice(one["reply"], one["choice"], one["cut_off"]) for one in part["askings"]),
            )
            for part in row["parts"]
        )
        return cls(row["id"], row["story"], row["categories"], parts, row["metrics"], row["error"])
