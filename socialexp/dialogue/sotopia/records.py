"""The records of SOTOPIA's and the user's scenario files: their schemas, and the markup in their texts."""

import math
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar, cast

import pydantic
from pydantic import AliasChoices, Field

from socialexp.dialogue.state import Character, Task
from socialexp.errors import UserError
from socialexp.io.entries import RECORD_SUFFIXES, placed_records
from socialexp.io.sheets import column_name

RELATIONSHIPS = ("strangers", "known_by_name", "acquaintances", "friends", "partners", "family")
_UNUSED = ("codename", "source", "tag", "age_constraint", "occupation_constraint", "agent_constraint")

Text = Annotated[str, Field(min_length=1)]


class Record(pydantic.BaseModel, str_strip_whitespace=True, coerce_numbers_to_str=True, defer_build=True):
    pass


class Written(Record, extra="forbid"):
    """A record that a user writes: an unknown key is likely a typing mistake."""

    @pydantic.model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, record: Any) -> Any:
        """Treat a key that is left empty, as in templates and tables, as not given."""
        return {k: v for k, v in record.items() if not _is_blank(v)} if isinstance(record, dict) else record


def _is_blank(value: Any) -> bool:
    return value in (None, "") or (isinstance(value, float) and math.isnan(value))


class Person(Written):
    """A character as a user writes one."""

    name: Text
    public: str = ""
    personality: str = ""
    secret: str = ""

    def character(self) -> Character:
        return Character(self.name, self.public, self.personality, self.secret)


class Scenario(Written):
    """One entry of a scenario file: a situation, two goals and optionally two characters."""

    id: str = Field("", validation_alias=AliasChoices("id", "env_id", "pk"))
    scenario: Text
    goals: tuple[Text, Text] = Field(validation_alias=AliasChoices("goals", "agent_goals"))
    characters: tuple[Person, Person] | None = None
    relationship: int = 0
    judge_notes: str = ""

    @pydantic.model_validator(mode="before")
    @classmethod
    def _without_unused(cls, record: Any) -> Any:
        """Drop SOTOPIA's bookkeeping keys, which are allowed but not used."""
        return {k: v for k, v in record.items() if k not in _UNUSED} if isinstance(record, dict) else record

    @pydantic.field_validator("relationship", mode="before")
    @classmethod
    def _number_or_word(cls, value: Any) -> int:
        written = str(value).strip() if isinstance(value, str | int | float) else ""
        for number, word in enumerate(RELATIONSHIPS):
            if written in (str(number), f"{number}.0") or column_name(written) == word:
                return number
        raise ValueError(f"use 0 to 5, or one of {', '.join(RELATIONSHIPS)}")

    @pydantic.model_validator(mode="after")
    def _two_names(self) -> "Scenario":
        if self.characters and self.characters[0].name == self.characters[1].name:
            raise ValueError("give the two characters different names")
        return self


class Profile(Record):
    """One of SOTOPIA's characters."""

    id: Text = Field(validation_alias=AliasChoices("agent_id", "pk"))
    first_name: Text
    last_name: str
    age: int
    gender: str
    gender_pronoun: str
    occupation: str
    public_info: str
    personality_and_values: str
    secret: str

    def character(self) -> Character:
        facts = f"Aged {self.age}; {self.gender}; {self.occupation}; pronouns {self.gender_pronoun}."
        name = f"{self.first_name} {self.last_name}".strip()
        return Character(name, f"{facts} {self.public_info}", self.personality_and_values, self.secret)


class Combo(Record):
    """Two of SOTOPIA's characters cast in a scenario."""

    id: Text = Field(validation_alias=AliasChoices("combo_id", "pk"))
    env_id: Text
    agent_ids: tuple[Text, Text]


R = TypeVar("R", bound=pydantic.BaseModel)


def checked(kind: type[R], record: Any, place: str) -> R:
    """Validate a record as `kind` and return it. Raises a `UserError` that names `place` and the problems."""
    try:
        return kind.model_validate(record)
    except pydantic.ValidationError as error:
        problems = error.errors()[:3]
        place_in_entry = problems[0]["loc"]
        in_character = place_in_entry[:1] == ("characters",) and len(place_in_entry) > 2
        whose, keys = ("A character's", Person.model_fields) if in_character else ("Its", kind.model_fields)
        raise UserError(
            f"{place}: {'; '.join(map(_described, problems))}. {whose} keys are {', '.join(keys)}."
        ) from None


def _described(problem: Mapping[str, Any]) -> str:
    cause = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "string_type" and isinstance(problem["input"], dict):
        cause += " (in YAML, put quotation marks around a text that holds a colon)"
    return f"{'.'.join(map(str, problem['loc'])) or 'the entry'}: {cause}"


def read_records(kind: type[R], path: Path) -> Iterator[tuple[str, R]]:
    """Yield (location for error messages, validated record) from a JSON Lines, JSON or YAML file."""
    if path.suffix.lower() not in RECORD_SUFFIXES:
        raise UserError(f"{path} is not a folder, nor a .yaml, .json or .jsonl file. Check the path.")
    names = cast(AliasChoices, kind.model_fields["id"].validation_alias).choices
    if not (entries := placed_records(path, [str(name) for name in names])):
        raise UserError(f"{path} is empty.")
    for place, record in entries:
        yield place, checked(kind, record, place)


# SOTOPIA's markup is not XML: real files have bare `&` and unclosed tags.
_RESTRICTED = re.compile(r"<(\w+)\s+viewer\s*=[^<>]*>(.*?)(?:</\1>|\Z)", re.IGNORECASE | re.DOTALL)
_HINT_TAG = re.compile(r"</?(?:extra_info|strategy_hint|clarification_hint)>")
_PLACEHOLDER = re.compile(r"\bagent[ _]?([12])\b", re.IGNORECASE)


def marked_up_task(
    task_id: str,
    scenario_id: str,
    scenario: str,
    characters: tuple[Character, Character],
    goals: tuple[str, str],
    relationship: int,
    judge_notes: str = "",
) -> Task:
    """Build a task from marked-up texts, replacing Agent1 and Agent2 with the characters' names.

    Hints are kept without their tags. Text in a tag with a `viewer` attribute is shown only to the judge.
    """

    def plain(text: str) -> str:
        return _PLACEHOLDER.sub(lambda m: characters[int(m[1]) - 1].name, _HINT_TAG.sub("", text)).strip()

    def visible(text: str) -> str:
        return plain(_RESTRICTED.sub("", text))

    hidden = [found[2] for text in (scenario, *goals) for found in _RESTRICTED.finditer(text)]
    first, second = (_unquoted(visible(goal)) for goal in goals)
    notes = plain(" ".join([*hidden, judge_notes]))
    return Task(task_id, scenario_id, visible(scenario), characters, (first, second), relationship, notes)


def _unquoted(goal: str) -> str:
    """Strip the quotation marks that surround many of SOTOPIA-pi's goals."""
    return goal[1:-1] if goal.count('"') == 2 and goal[0] == goal[-1] == '"' else goal
