"""The digests of the source files that a stage can run."""

from collections.abc import Collection
from typing import Any

from socialexp.pipeline.component import parts
from socialexp.pipeline.source import own_code


def digests(classes: Collection[type]) -> dict[str, str]:
    return {}


def digest_of(*components: Any) -> dict[str, str]:
    """Return the digests of the user's code, and of ours if edited, that these components can run."""
    found = list(components)
    for each in found:
        found += parts(each)
    return own_code({type(each) for each in found}, "scores")


def edited_modules() -> frozenset[str]:
    return frozenset()
