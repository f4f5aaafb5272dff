"""The records of scenario files, SOTOPIA's and the user's, checked with errors that name the place."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, TypeVar

import pydantic
from pydantic import AliasChoices, Field

from socialexp.core.errors import UserError
from socialexp.core.files import numbered_jsonl, read_json, read_yaml
from socialexp.dialogue.state import Character

RELATIONSHIPS = ("strangers", "known_by_name", "acquaintances", "friends", "partners", "family")
_UNUSED = ("codename", "source", "tag", "age_constraint", "occupation_constraint", "agent_constraint")

Text = Annotated[str, Field(min_length=1)]


class Record(pydantic.BaseModel, str_strip_whitespace=True, coerce_numbers_to_str=True, defer_build=True):
    pass


class Person(Record, extra="forbid"):
    """A character as a user writes one."""

    name: Text
    public: str = ""
    personality: str = ""
    secret: str = ""

    def character(self) -> Character:
        return Character(self.name, self.public, self.personality, self.secret)


class Scenario(Record, extra="forbid"):
    id: str = Field("", validation_alias=AliasChoices("id", "env_id", "pk"))
    scenario: Text
    goals: tuple[Text, Text] = Field(validation_alias=AliasChoices("goals", "agent_goals"))
    characters: tuple[Person, Person] | None = None
    relationship: int = 0
    judge_notes: str = ""

    @pydantic.model_validator(mode="before")
    @classmethod
    def _without_unused(cls, record: Any) -> Any:
        """SOTOPIA's bookkeeping may be there. Any other unknown key is likely a typing mistake."""
        return {k: v for k, v in record.items() if k not in _UNUSED} if isinstance(record, dict) else record

    @pydantic.field_validator("relationship", mode="before")
    @classmethod
    def _number_or_word(cls, value: Any) -> int:
        for number, word in enumerate(RELATIONSHIPS):
            if isinstance(value, str | int) and str(value).strip().lower() in (str(number), word):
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
    try:
        return kind.model_validate(record)
    except pydantic.ValidationError as error:
        problems = "; ".join(
            f"{'.'.join(map(str, problem['loc'])) or 'the entry'}: "
            + problem["msg"].removeprefix("Value error, ")
            for problem in error.errors()[:3]
        )
        raise UserError(f"{place}: {problems}. Its keys are {', '.join(kind.model_fields)}.") from None


def read_records(kind: type[R], path: Path) -> Iterator[tuple[str, R]]:
    """Each record of a JSON Lines, JSON or YAML file, after its place for error messages."""
    suffix = path.suffix.lower()
    if suffix in (".jsonl", ".ndjson"):
        entries = [(f"{path}, line {number}", record) for number, record in numbered_jsonl(path)]
    elif suffix in (".yaml", ".yml", ".json"):
        content = read_json(path) if suffix == ".json" else read_yaml(path)
        listed = content if isinstance(content, list) else [content] if content else []
        entries = [(f"{path}, entry {number}", record) for number, record in enumerate(listed, 1)]
    else:
        raise UserError(f"{path} is not a folder, nor a .yaml, .json or .jsonl file. Check the path.")
    if not entries:
        raise UserError(f"{path} is empty.")
    for place, record in entries:
        yield place, checked(kind, record, place)
