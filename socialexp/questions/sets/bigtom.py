"""BigToM (Gandhi et al., 2023): templates in which something changes, and an agent notices or misses it."""

import re
from collections.abc import Iterator
from typing import ClassVar, Literal

from socialexp.errors import UserError
from socialexp.io.hashing import derive_seed, seeded_sample
from socialexp.io.sheets import sheet_rows
from socialexp.pipeline.component import Share, component
from socialexp.questions.item import Item
from socialexp.questions.sets.options import placed
from socialexp.questions.sets.published import Pinned, as_published

# Column indices, from 0. Each pair is for an agent who notices, then for one who does not.
PERCEPTS = (1, 2)
QUESTIONS = {"belief": (5, (8, 11)), "action": (7, (10, 13))}
DISTRACTOR, DISTRACTOR_PERCEPTS = 14, (15, 16)
# The interpretation in a rationale, for the same two agents. A model wrote these two sentences.
INTERPRETATIONS = ("So this person knows about the change.", "So this person does not know about the change.")


@component
class BigToM(Pinned):
    folder: ClassVar[str] = "bigtom"
    trainable: ClassVar[bool] = True

    split: Literal["train", "test", "all"]
    test_share: Share = 0.25
    state_belief: bool = False
    """Whether to keep sentence 4, which states the initial belief and so nearly quotes the false belief."""
    rationales: bool = False
    """Whether each question brings a reference rationale, put together from its template's own sentences."""

    def load(self) -> list[Item]:
        (path,) = self.files()
        if not (rows := list(sheet_rows(path, ";"))):
            raise UserError(f"{path} is empty. Restore it as the set was published.")
        held_out = seeded_sample(range(len(rows)), round(self.test_share * len(rows)), derive_seed("bigtom"))
        items: list[Item] = []
        for number, (line, cells) in enumerate(rows):
            if self.split in ("all", "test" if number in held_out else "train"):
                with as_published(f"{path}, line {line},"):
                    items += self._items(cells, f"bigtom/{number + 1}")
        if not items:
            raise UserError(f"BigToM's {self.split} split is empty with test_share={self.test_share}.")
        return items

    def notes(self) -> list[str]:
        notes = [
            f"BigToM: the forward belief and action questions of split '{self.split}' "
            f"(our own, with {self.test_share:.0%} of the templates held out), "
            f"{'with' if self.state_belief else 'without'} the sentence that states the agent's first belief."
        ]
        if self.rationales:
            notes.append(
                "BigToM's rationales are its own sentences in a model-written form. No person checked them."
            )
        return notes

    def _items(self, cells: list[str], template: str) -> Iterator[Item]:
        if len(cells) <= max(DISTRACTOR_PERCEPTS):
            raise ValueError(f"it has only {len(cells)} of the columns, which semicolons separate")
        sentences = re.split(r"(?<=[.!?])\s+", cells[0])
        if len(sentences) != 5:
            raise ValueError(f"its story has {len(sentences)} sentences, not 5")
        *setting, belief, change = sentences
        opening = " ".join([*setting, belief, change] if self.state_belief else [*setting, change])
        for kind, (question, answers) in QUESTIONS.items():
            # One order for both versions of the story, so that a fixed letter scores exactly one half.
            options = placed([cells[column] for column in answers], f"{template}/{kind}")
            stages = [
                (cells[percept], meaning, setting[1], cells[answer]) if self.rationales else ()
                for percept, meaning, answer in zip(PERCEPTS, INTERPRETATIONS, answers, strict=True)
            ]
            for version, condition in enumerate(("true belief", "false belief")):
                name = f"{template}/{kind}/{condition.split()[0]}"
                story = f"{opening} {cells[PERCEPTS[version]]}"
                # Whether the irrelevant event is noticed must say nothing of the answer.
                aside = cells[DISTRACTOR_PERCEPTS[derive_seed("distractor", name) % 2]]
                yield Item(
                    id=name,
                    story_id=template,
                    story=story,
                    question=cells[question],
                    options=options,
                    answer=options.index(cells[answers[version]]),
                    categories={"type": kind, "condition": condition},
                    rationale=stages[version],
                    mistaken_rationale=stages[1 - version],
                    distracted_story=f"{story} {cells[DISTRACTOR]} {aside}",
                )
