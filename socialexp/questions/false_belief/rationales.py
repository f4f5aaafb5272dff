"""Reference rationales that retell a story as far as the people asked about saw it, and then conclude.

Each step is a copy or a choice of where to stop, which a very small model can learn.
"""

import random
import re
from collections.abc import Sequence
from dataclasses import replace

from socialexp.io.hashing import derive_seed
from socialexp.questions.false_belief.world import World
from socialexp.questions.item import Item

_PLACEMENT = re.compile(r" (?:in|to) the (\w+)\.")


def rationale(story: str, world: World) -> tuple[str, ...]:
    """Return the four stages of the reference rationale.

    The cues end at the last move that everyone asked about saw, or when one of them next leaves.
    """
    events = _events(story, world)
    start = [_place(event) for event in events].index(world.belief(world.asked))
    departures = {f"{person} leaves." for person in world.asked}
    end = next((index for index in range(start, len(events)) if events[index] in departures), start)
    return _stages(events[: end + 1], world)


def witness_rationale(world: World) -> tuple[str, ...]:
    """Return the four stages for a story in which someone goes out before each move.

    The cues say who left and whether those asked about saw the move, up to the first move that one missed.
    """
    cues = [f"It is in the {world.places[0]}."]
    for leaver, place in zip(world.leavers, world.places[1:], strict=False):
        verbs = {person: "sees" if place in world.seen[person] else "misses" for person in world.asked}
        cues += [
            f"{leaver} leaves.",
            *(f"{person} {verb} the move to the {place}." for person, verb in verbs.items()),
        ]
        if "misses" in verbs.values():
            break
    return _concluded(cues, world.belief(world.asked), world)


def guessed(item: Item) -> Item:
    """Return the item with the rationale and answer of someone who stops reading at a random point."""
    world = World.of(item)
    events = _events(item.story, world)
    rng = random.Random(derive_seed("guess", item.id))
    # Draw the place first: a departure usually follows the right one, so drawing a sentence would favour it.
    place = rng.choice(world.places)
    end = rng.choice([end for end in range(1, len(events) + 1) if _last_place(events[:end]) == place])
    return replace(item, rationale=_stages(events[:end], world), answer=item.options.index(place))


def careless(item: Item) -> Item:
    """Return the item with the rationale and answer of someone who assumes that everyone saw every move."""
    world = World.of(item)
    stages = _stages(_events(item.story, world), world)
    return replace(item, rationale=stages, answer=item.options.index(world.places[-1]))


def _events(story: str, world: World) -> list[str]:
    return [f"It is in the {world.places[0]}.", *re.split(r"(?<=\.) ", story)[1:]]


def _place(event: str) -> str | None:
    found = _PLACEMENT.search(event)
    return found[1] if found else None


def _last_place(events: Sequence[str]) -> str:
    return [place for event in events if (place := _place(event))][-1]


def _stages(events: Sequence[str], world: World) -> tuple[str, ...]:
    return _concluded(events, _last_place(events), world)


def _concluded(cues: Sequence[str], place: str, world: World) -> tuple[str, ...]:
    together = " together" if len(world.asked) > 1 else ""
    return (
        " ".join(cues),
        f"{' and '.join(world.asked)} last saw it{together} in the {place}.",
        f"{world.asked[-1]} wants the {world.thing}.",
        f"{' thinks '.join(world.asked)} looks in the {place}.",
    )
