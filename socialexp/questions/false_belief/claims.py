"""Checking reasoning against a story's facts.

Rules understand statements of where the thing was put, who left, who saw or missed a move, who wants the
thing, and where someone last saw it or thinks it is. Whatever else a text says counts for nothing.
"""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from socialexp.questions.false_belief.world import NAMES, PLACES, THINGS, World

Kind = Literal["put", "left", "saw", "missed", "last saw", "wants", "believes"]

_VERBS: dict[Kind, re.Pattern[str]] = {
    "put": re.compile(r"\b(?:hides?|hid|moves|moved|puts?|(?:is|was) in)\b"),
    "left": re.compile(r"\b(?:leaves|left)\b"),
    "last saw": re.compile(r"\blast (?:saw|sees?)\b"),
    "missed": re.compile(r"\bmiss(?:ed|es)?\b|(?:\bnot|n't|\bnever) (?:see|saw|watch|witness)"),
    "saw": re.compile(r"\b(?:saw|sees?|watch(?:ed|es)?|witness(?:ed|es)?)\b"),
    "wants": re.compile(r"\b(?:wants?|needs?)\b"),
    "believes": re.compile(r"\b(?:looks?|thinks?|believes?|expects?)\b"),
}
_CLAUSE_END = re.compile(r"[.;!?\n]|\b(?:but|so|because)\b")
NEGATION = re.compile(r"\b(?:not|never)\b|n't")


class Claim(NamedTuple):
    """One statement about the story, parsed from a trace."""

    kind: Kind
    people: tuple[str, ...]
    about: str
    """The claim's object: a place, or a thing for "wants", or an empty string for "left"."""

    def holds(self, world: World) -> bool:
        if not set(self.people) <= world.seen.keys():
            return False
        if self.kind == "wants":
            return self.about == world.thing
        if self.kind == "put":
            return self.about in world.places
        if self.kind == "left":
            return self.people[0] in world.leavers
        if self.kind in ("believes", "last saw"):
            return self.about == world.belief(self.people)
        saw = self.about in world.seen[self.people[0]]
        return self.about in world.places and saw == (self.kind == "saw")


def claims(text: str, world: World) -> set[Claim]:
    return {claim for clause in _CLAUSE_END.split(text) for claim in _clause_claims(clause, world)}


def support(text: str, reference: str, world: World) -> float:
    """Return the share of the reference's claims that a text makes. A false claim counts as one more miss."""
    made, wanted = claims(text, world), claims(reference, world)
    return len(made & wanted) / (len(wanted) + sum(not claim.holds(world) for claim in made))


def concludes(text: str, world: World) -> bool:
    """Return whether a text gives an answer to the question, right or wrong."""
    return any(c.kind == "believes" and c.people == tuple(world.asked) for c in claims(text, world))


def _clause_claims(clause: str, world: World) -> Iterator[Claim]:
    verbs = [(found, kind) for kind, pattern in _VERBS.items() if (found := pattern.search(clause))]
    if not verbs:
        return
    verb, kind = min(verbs, key=lambda pair: pair[0].start())
    subject, rest = clause[: verb.start()], clause[verb.end() :]
    if kind != "missed" and NEGATION.search(clause):
        return
    places = _among(PLACES, rest) + ([world.places[-1]] if "last move" in rest else [])
    named = _among(NAMES, clause if kind == "believes" else subject)
    groups: list[tuple[str, ...]] = [(person,) for person in named]
    if kind == "put":
        groups = [()]
    elif named and kind in ("believes", "last saw"):
        # The order of people matters in a nested belief, but not in seeing something together.
        groups = [tuple(dict.fromkeys(named if kind == "believes" else sorted(named)))]
    topics = {"wants": _among(THINGS, rest), "left": [""]}.get(kind, places)
    yield from (Claim(kind, people, about) for people in groups for about in topics)


def _among(vocabulary: tuple[str, ...], text: str) -> list[str]:
    return [word for word in re.findall(r"[A-Za-z]+", text) if word in vocabulary]
