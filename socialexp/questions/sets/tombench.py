"""ToMBench (Chen et al., 2024): twenty files, with each question in English and in Chinese."""

from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Literal

from socialexp.pipeline.component import component
from socialexp.questions.item import Item
from socialexp.questions.sets.options import answer_index, story_key, without_letters
from socialexp.questions.sets.published import Pinned

KEYS = {"en": ("STORY", "QUESTION", "OPTION-"), "zh": ("故事", "问题", "选项")}
# Each false-belief story has its questions in one order: what is so, what was or should be, what the person
# who saw it believes, what the other does, and what each thinks of the other.
CONDITIONS = {1: "fact", 2: "fact", 3: "true belief", 4: "false belief", 5: "false belief", 6: "false belief"}


@component
class ToMBench(Pinned):
    folder: ClassVar[str] = "tombench"

    language: Literal["en", "zh"] = "en"

    def load(self) -> list[Item]:
        return self.items_from(lambda record, task, number: [self._item(record, task, number)])

    def notes(self) -> list[str]:
        if self.language != "en":
            return []
        return [
            "ToMBench's Strange Story Task, line 293, has the English question and options of another story. "
            "It is kept as published, so it cannot be answered from its story."
        ]

    def _item(self, record: dict[str, Any], task: str, number: int) -> Item:
        story, question, option = KEYS[self.language]
        # A question with two options has a bare NaN for C and D.
        options = without_letters([text for x in "ABCD" if isinstance(text := record[option + x], str)])
        label = record["能力\nABILITY"].lower().split(":")
        return Item(
            id=f"{task}/{number}",
            story_id=story_key(record["故事"]),  # Use the Chinese text: translations vary by row.
            story=record[story].strip(),
            question=record[question].strip(),
            options=options,
            answer=answer_index(record["答案\nANSWER"], options),
            categories={"task": task, "ability": label[0].strip(), "specific_ability": label[-1].strip()},
            language=self.language,
        )


@component
class ToMBenchFalseBelief(ToMBench):
    """ToMBench's false-belief task, with each question's "condition" as in BigToM. Those labels are ours."""

    def files(self) -> list[Path]:
        return [path for path in super().files() if path.stem == "False Belief Task"]

    def notes(self) -> list[str]:
        return []

    def _item(self, record: dict[str, Any], task: str, number: int) -> Item:
        item = super()._item(record, task, number)
        return replace(item, categories={**item.categories, "condition": CONDITIONS[record["序号\nINDEX"]]})
