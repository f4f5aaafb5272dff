"""Generated false-belief stories, in which one person moves a thing twice while two others come and go."""

import functools
import itertools
import random
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Annotated, ClassVar, Literal

import pydantic

from socialexp.io.hashing import derive_seed
from socialexp.pipeline.component import Count, component
from socialexp.questions.false_belief.rationales import rationale
from socialexp.questions.false_belief.world import NAMES, PLACES, THINGS, World
from socialexp.questions.item import Item, QuestionSet

Split = Literal["train", "tuning", "test"]

SIZES: dict[Split, int] = {"train": 5400, "tuning": 1080, "test": 1080}
SPLITS = tuple(SIZES)
PLACEMENTS = 3
RETURN_CHANCE = 0.3
# Consecutive questions run through every (order of belief, which placement is the answer, its position
# among the options), so that guessing by first mention, last mention or position scores at chance.
CELLS = [
    (order, placement, (placement + shift) % PLACEMENTS)
    for shift, placement, order in itertools.product(range(PLACEMENTS), range(PLACEMENTS), (1, 2))
]
DISTRACTIONS = (
    "{mover} dusts the {place}.",
    "{mover} taps the {place}.",
    "The {place} is very old.",
    "The {place} was a gift.",
    "{mover} hums a tune.",
    "A dog barks outside.",
)


@component
class FalseBelief(QuestionSet):
    """The first `size` questions of a split. They never depend on a run's seed."""

    trainable: ClassVar[bool] = True
    prefix: ClassVar[str] = "false_belief"

    split: Split
    size: Count | None = None
    """The number of questions, with no upper limit. None means the split's default in `SIZES`."""
    distractors: Annotated[int, pydantic.Field(ge=0, le=len(DISTRACTIONS))] = 2
    """How many irrelevant sentences each item's distracted story has."""
    distracted: bool = False
    """Whether to show the distracted story in place of the plain one."""

    def load(self) -> list[Item]:
        return list(_generated(self))

    def _questions(self, index: int) -> Iterator[Item]:
        """Yield the questions about the story with this number."""
        order, placement, position = CELLS[index % len(CELLS)]
        rng = random.Random(derive_seed(self.prefix, self.split, index))
        story = _draw(rng, order)
        while not story.suits(placement, self.split):
            story = _draw(rng, order)

        options = draw_options(rng, story.world, position)
        distracted = story.with_distractions(rng, self.distractors)
        name, reasons = f"{self.prefix}/{self.split}/{index}", rationale(story.text, story.world)
        yield self._item(name, story, distracted, options, reasons)

    def _item(
        self, name: str, story: "Story", distracted: str, options: tuple[str, ...], reasons: tuple[str, ...]
    ) -> Item:
        world = story.world
        first, *second = world.asked
        asking = f"does {first} think {second[0]} will" if second else f"will {first}"
        answer = world.belief(world.asked)
        return Item(
            id=name,
            story_id=name,
            story=distracted if self.distracted else story.text,
            question=f"Where {asking} look for the {world.thing}?",
            options=options,
            answer=options.index(answer),
            categories={
                "order": "second" if second else "first",
                "belief": "true" if answer == world.places[-1] else "false",
            },
            rationale=reasons,
            distracted_story=distracted if self.distractors and not self.distracted else None,
            world=asdict(world),
        )

    def notes(self) -> list[str]:
        return [f"{self.prefix} is a generated test bed. A result on it is no ToMBench or BigToM result."]


@functools.lru_cache(maxsize=8)  # Every job of a command asks for the same few sets.
def _generated(source: FalseBelief) -> list[Item]:
    items = itertools.chain.from_iterable(map(source._questions, itertools.count()))
    return list(itertools.islice(items, source.size or SIZES[source.split]))


@dataclass(frozen=True)
class Story:
    """A generated story's sentences, with the facts behind them."""

    sentences: Sequence[str]
    mover: str
    world: World

    @property
    def text(self) -> str:
        return " ".join(self.sentences)

    @property
    def split(self) -> Split:
        """The story's split. A hash of its text decides it, so no story can be in two splits."""
        return SPLITS[derive_seed(self.text) % len(SPLITS)]

    def suits(self, placement: int, split: Split) -> bool:
        """Return whether the story is in `split` and its answer is unambiguously `places[placement]`."""
        world = self.world
        # Someone who returns to find the thing elsewhere might work out what the other saw meanwhile.
        own, shared = world.seen[world.asked[0]], world.seen_by_all(world.asked)
        open_to_inference = own[-1] != shared[-1] and len(own) < PLACEMENTS and own[-1] == world.places[-1]
        in_split = self.split == split
        return world.belief(world.asked) == world.places[placement] and not open_to_inference and in_split

    def with_distractions(self, rng: random.Random, count: int) -> str:
        sentences = list(self.sentences)
        for template in rng.sample(DISTRACTIONS, count):
            sentence = template.format(mover=self.mover, place=rng.choice(self.world.places))
            # Insert between the first and last placement, so first and last mention still score at chance.
            last_move = max(index for index, text in enumerate(sentences) if " moves " in text)
            sentences.insert(rng.randint(1, last_move), sentence)
        # After a sentence about a container, "it" could mean that container.
        return " ".join(sentences).replace(" moves it ", f" moves the {self.world.thing} ")


def _draw(rng: random.Random, order: int) -> Story:
    mover, *watchers = rng.sample(NAMES, 3)
    thing, places = rng.choice(THINGS), rng.sample(PLACES, PLACEMENTS)
    after: list[list[str]] = [[] for _ in places]
    seen = {mover: places}
    # Both always leave, if only at the end, so that the word "leaves" gives nothing away.
    for person in rng.sample(watchers, 2):
        leaves, returns = rng.randrange(PLACEMENTS), PLACEMENTS
        after[leaves].append(f"{person} leaves.")
        if rng.random() < RETURN_CHANCE:
            returns = rng.randrange(leaves, PLACEMENTS)
            after[returns].append(f"{person} returns.")
        seen[person] = [place for index, place in enumerate(places) if not leaves < index <= returns]

    sentences = [
        f"{watchers[0]} and {watchers[1]} watch {mover} hide the {thing} in the {places[0]}.",
        *after[0],
    ]
    for place, comings_and_goings in zip(places[1:], after[1:], strict=True):
        sentences += [f"{mover} moves it to the {place}.", *comings_and_goings]
    return Story(sentences, mover, World(thing, places, seen, rng.sample(watchers, order), leavers=watchers))


def draw_options(rng: random.Random, world: World, position: int) -> tuple[str, ...]:
    """Return the places in a random order, with the answer at `position`."""
    answer = world.belief(world.asked)
    options = rng.sample([place for place in world.places if place != answer], PLACEMENTS - 1)
    options.insert(position, answer)
    return tuple(options)
