"""Which tokens of some prompts and completions are read: those that agree so far, only once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from socialexp.models.prefixes import Tokens, common_length

SMALL_BUSH = 384
"""Tokens. Up to here, attention that a mask throws away costs far less than reading a token again."""


@dataclass(frozen=True)
class Tree:
    trunk: Sequence[int]
    branches: Sequence[Sequence[int]] = ()


@dataclass
class Bush:
    """Continuations of one trunk that attend in one call, as a trie laid out in a row."""

    tokens: list[int] = field(default_factory=list)
    depths: list[int] = field(default_factory=list)
    paths: dict[Tokens, list[int]] = field(default_factory=dict)
    """For each continuation, the places of its tokens."""

    def add(self, tail: Tokens, shared: list[int]) -> None:
        """`shared` are the places of its first tokens, which are here already."""
        start = len(self.tokens)
        self.tokens += tail[len(shared) :]
        self.depths += range(len(shared), len(tail))
        self.paths[tail] = [*shared, *range(start, len(self.tokens))]


class Grove:
    """Trees that start alike, on the trunk that all of them have. The rest of a trunk leads its branches."""

    def __init__(self, trees: Sequence[Tree]) -> None:
        first = trees[0].trunk
        self.trunk = first[: min(common_length(first, tree.trunk) for tree in trees)]
        self.tails = [
            ((*tree.trunk[len(self.trunk) :], *branch), len(branch))
            for tree in trees
            for branch in tree.branches
        ]
        """For each branch, all that follows the common trunk, and how much of that is the branch."""
        self.bushes = _bushes([tail for tail, _ in self.tails], max(len(first), SMALL_BUSH))

    def __len__(self) -> int:
        return len(self.trunk) + sum(len(bush.tokens) for bush in self.bushes)


def groves(trees: Sequence[Tree]) -> Iterator[Grove]:
    """In order. Neighbours with most of a prompt in common, like a plan and its replies, stand together."""
    kin: list[list[Tree]] = []
    for tree in trees:
        if kin and _akin(kin[-1][0], tree):
            kin[-1].append(tree)
        else:
            kin.append([tree])
    for family in kin:
        apart = [Grove([tree]) for tree in family]
        together = [Grove(family)] if len(family) > 1 else apart
        yield from min(apart, together, key=lambda option: sum(map(len, option)))


def _akin(first: Tree, other: Tree) -> bool:
    shared = common_length(first.trunk, other.trunk)
    return bool(first.branches and other.branches) and 2 * shared > len(other.trunk)


def _bushes(tails: Sequence[Tokens], room: int) -> list[Bush]:
    """A bush takes another tail while at most `room` of its tokens are none of that tail's business."""
    found: list[Bush] = []
    last: Tokens = ()
    # In this order, a tail shares most with the one before it.
    for tail in sorted(set(tails) - {()}):
        shared = found[-1].paths[last][: common_length(last, tail)] if found else []
        if not found or len(found[-1].tokens) + len(tail) - 2 * len(shared) > room:
            found.append(Bush())
            shared = []
        found[-1].add(tail, shared)
        last = tail
    return found
