"""Stories in which every place is the answer to one question, so that only who saw what tells them apart."""

import itertools
import random
from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar

from socialexp.io.hashing import derive_seed
from socialexp.pipeline.component import component
from socialexp.questions.false_belief.rationales import witness_rationale
from socialexp.questions.false_belief.stories import PLACEMENTS, FalseBelief, Story, draw_options
from socialexp.questions.false_belief.world import NAMES, PLACES, THINGS, World
from socialexp.questions.item import Item

# A small vocabulary, so that a model trained from scratch sees each word often. All splits share it.
CAST, CONTAINERS, HIDDEN = NAMES[:6], PLACES[:5], THINGS[:2]
LAST_SEEN = (0, 1, 2, 2)
"""The placement after which each watcher leaves. Two stay to the end, so a pair can both see the last one."""


@component
class BalancedFalseBelief(FalseBelief):
    """A set with three questions per story, one per place. Ignoring who is asked about scores 1/3."""

    prefix: ClassVar[str] = "false_belief_balanced"

    def _questions(self, index: int) -> Iterator[Item]:
        # Six stories in a row run through both orders of belief, with each answer under each letter.
        order, shift = 1 + index % 2, index // 2
        rng = random.Random(derive_seed(self.prefix, self.split, index))
        story = _draw(rng)
        while story.split != self.split:
            story = _draw(rng)

        name = f"{self.prefix}/{self.split}/{index}"
        # Use a separate random generator, so that the number of distractors changes no question.
        distracted = story.with_distractions(random.Random(derive_seed(name)), self.distractors)
        groups = list(itertools.permutations(story.world.leavers, order))
        for placement, answer in enumerate(story.world.places):
            asked = rng.choice([people for people in groups if story.world.belief(people) == answer])
            world = replace(story.world, asked=list(asked))
            options = draw_options(rng, world, (placement + shift) % PLACEMENTS)
            reasons = witness_rationale(world)
            item = self._item(name, replace(story, world=world), distracted, options, reasons)
            yield replace(item, id=f"{name}/{placement}")


def _draw(rng: random.Random) -> Story:
    mover, *watchers = rng.sample(CAST, 1 + len(LAST_SEEN))
    thing, places = rng.choice(HIDDEN), rng.sample(CONTAINERS, PLACEMENTS)
    last_seen = dict(zip(watchers, LAST_SEEN, strict=True))
    seen = {mover: places} | {person: places[: last + 1] for person, last in last_seen.items()}

    *others, final = rng.sample(watchers, len(watchers))
    sentences = [f"{', '.join(others)} and {final} watch {mover} hide the {thing} in the {places[0]}."]
    for placement, place in enumerate(places):
        if placement:
            sentences.append(f"{mover} moves it to the {place}.")
        sentences += [f"{person} leaves." for person in watchers if last_seen[person] == placement]
    return Story(sentences, mover, World(thing, places, seen, asked=(), leavers=watchers))
