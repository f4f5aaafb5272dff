"""The facts behind a story: where a thing was put, and who was there to see it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from socialexp.questions.item import Item

# Common words, mostly one token each, keep a prompt cheap for a very small model.
NAMES = (
    *("Ann", "Bob", "Sam", "Tom", "Mary", "Ben", "Alice", "Max", "Kim", "Lily", "Dan", "Jack"),
    *("Ali", "Lee", "Tim", "Alex", "Emily", "Jane", "Paul", "Maria", "Luke", "Rose", "Sarah", "Adam"),
)
THINGS = ("key", "coin", "ring", "pen", "card", "ball", "book", "map", "doll", "letter", "apple", "phone")
PLACES = ("box", "bag", "jar", "pot", "tin", "case", "chest", "basket", "drawer", "bucket", "barrel", "sack")


@dataclass(frozen=True)
class World:
    """The ground truth of one story, and whom its question is about."""

    thing: str
    places: Sequence[str]
    """Where the thing has been, in order."""
    seen: Mapping[str, Sequence[str]]
    """For each person, the places that they saw it go into."""
    asked: Sequence[str]
    """Whose belief the question is about: ("Ann",), or ("Ann", "Bob") for what Ann thinks Bob thinks."""
    leavers: Sequence[str] = ()
    """The people who leave at some point."""

    def seen_by_all(self, people: Sequence[str]) -> list[str]:
        return [place for place in self.places if all(place in self.seen[person] for person in people)]

    def belief(self, people: Sequence[str]) -> str:
        """Return the last place that all of `people` saw: where the first thinks the second thinks it is."""
        return self.seen_by_all(people)[-1]

    @staticmethod
    def of(item: Item) -> "World":
        """Return the facts behind a generated question."""
        assert item.world is not None
        return World(**item.world)
