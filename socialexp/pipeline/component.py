"""Components: lightweight, immutable objects built from config and validated by their annotations."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, TypeVar, cast, dataclass_transform

import pydantic

from socialexp.pipeline import reads

T = TypeVar("T")

Count = Annotated[int, pydantic.Field(gt=0)]
Positive = Annotated[float, pydantic.Field(gt=0)]
NonNegative = Annotated[float, pydantic.Field(ge=0)]
Share = Annotated[float, pydantic.Field(ge=0, le=1)]

Unkeyed = Annotated[T, "unkeyed"]
"""Marks a constant that changes no result, so that editing it redoes nothing: `AT_ONCE: Unkeyed[int] = 8`."""

Note = str
"""Marks a caveat for the user, as in `Note(f"{count} failed.")`, so that rewording it redoes nothing."""

reads.watch()  # From here on, since a user's module may read its files before it defines a component.

_CONFIG = pydantic.ConfigDict(
    extra="forbid", arbitrary_types_allowed=True, allow_inf_nan=False, defer_build=True
)


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(dataclasses.field,))
def component(cls: type[T]) -> type[T]:
    """Make a class that the config can build. Its fields are its schema, and part of any stage's key.

    Building one must be cheap: no weights, files or network. It may define two optional methods:

    - `check()` raises `UserError` if the object could not work here. It runs before any stage does.
    - `contents()` returns whatever else decides its results, such as the digest of the files it reads.
      A field of type `Path` needs none: it is keyed by what it points to.
    """
    cls.__getstate__ = _without_cached_properties  # type: ignore[method-assign]
    return cast(type[T], pydantic.dataclasses.dataclass(cls, frozen=True, kw_only=True, config=_CONFIG))


def _without_cached_properties(self: Any) -> dict[str, Any]:
    """Return the state that a copy or a pickle holds, so that the copy works out its keys afresh."""
    return {
        name: value
        for name, value in vars(self).items()
        if not isinstance(getattr(type(self), name, None), functools.cached_property)
    }


def unkeyed(default: T) -> T:
    """Declare a field that changes no result (a timeout, a price), so that changing it redoes nothing."""
    return dataclasses.field(default=default, metadata={"keyed": False})


def parts(value: Any) -> Iterator[Any]:
    """Yield the dataclass instances that `value` holds directly, or in lists and mappings."""
    if dataclasses.is_dataclass(value):
        held = [getattr(value, field.name) for field in dataclasses.fields(value)]
    elif isinstance(value, Mapping):
        held = list(value.values())
    elif isinstance(value, list | tuple):
        held = list(value)
    else:
        return
    for item in held:
        if dataclasses.is_dataclass(item):
            yield item
        else:
            yield from parts(item)
