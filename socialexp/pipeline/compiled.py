"""A digest of a class that no module defines: one in a notebook or a script, or made by a function."""

import dis
import functools
import inspect
import itertools
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from socialexp.io.hashing import digest


@dataclass(frozen=True)
class Compiled:
    """What a class does, as far as its own module decides that."""

    digest: str
    """A digest of its bytecode, and of every function, class and value that it uses from its module."""
    uses: frozenset[str]
    """The full names of what it takes from other modules, whose source can be followed."""


def compiled(cls: type) -> Compiled:
    reader = Reader(cls.__module__)
    return Compiled(digest(reader.reduce(cls)), frozenset(reader.uses))


class Reader:
    """Reduces live objects to JSON that is the same in every process that defines them alike."""

    def __init__(self, module: str) -> None:
        self.uses: set[str] = set()
        self._module = module
        self._seen: dict[int, Any] = {}

    def reduce(self, value: Any) -> Any:
        if value is None or isinstance(value, str | bytes | int | float):
            return repr(value)
        if isinstance(value, tuple):
            return [self.reduce(item) for item in value]
        if isinstance(value, set | frozenset):
            return sorted(repr(self.reduce(item)) for item in value)
        if isinstance(value, ModuleType):
            return value.__name__
        if id(value) in self._seen:
            return getattr(value, "__qualname__", type(value).__name__)
        self._seen[id(value)] = value  # Held, so that no other object gets its id.
        if isinstance(value, dict):
            return self.reduce(tuple(value.items()))
        if isinstance(value, list):
            return self.reduce(tuple(value))
        if isinstance(value, FunctionType) and value.__globals__.get("__name__") == self._module:
            return self._function(value)
        if isinstance(value, type) and value.__module__ == self._module:
            return self._class(value)
        return self._other(value)

    def _class(self, cls: type) -> Any:
        def written(
            name: str, member: Any
        ) -> bool:  # Python, dataclasses and pydantic add the other dunders.
            code = getattr(member, "__code__", None)
            return not name.startswith("__") or bool(
                code and code.co_qualname == f"{cls.__qualname__}.{name}"
            )

        return self.reduce((cls.__bases__, {name: v for name, v in vars(cls).items() if written(name, v)}))

    def _function(self, function: FunctionType) -> Any:
        held = []
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # Its variable has no value yet.
                held.append(cell.cell_contents)
        given = self.reduce((function.__defaults__, function.__kwdefaults__, *held))
        return [self.code(self.bytecode(function), function.__globals__), given]

    def bytecode(self, function: FunctionType) -> CodeType:
        """Return a function's code with a blank in place of its docstring, which is its first constant."""
        code = function.__code__
        documented = function.__doc__ is not None and code.co_consts[:1] == (function.__doc__,)
        return code.replace(co_consts=("", *code.co_consts[1:])) if documented else code

    def code(self, code: CodeType, scope: dict[str, Any]) -> Any:
        used, steps = [], [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
        for after, step in enumerate(steps, 1):
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and step.argval in scope:
                used.append(value := scope[step.argval])
                if isinstance(value, ModuleType):
                    self._use(value.__name__, steps[after:], "LOAD_ATTR", "LOAD_METHOD")
            elif step.opname == "IMPORT_NAME" and step.argval:
                self._use(step.argval, steps[after:], "IMPORT_FROM")
                self._use(step.argval, ())
        constants = [
            self.code(c, scope) if isinstance(c, CodeType) else self.reduce(c) for c in code.co_consts
        ]
        shape = [code.co_code.hex(), code.co_exceptiontable.hex(), code.co_names]
        return [*shape, constants, self.reduce(tuple(used))]

    def _use(self, module: str, following: Iterable[dis.Instruction], *lookups: str) -> None:
        """Note what the next instructions take from a module. If they take nothing, all of it may be used."""
        taken = itertools.takewhile(lambda step: step.opname in lookups, following)
        self.uses.add(".".join([module, *(step.argval for step in taken)]))

    def _other(self, value: Any) -> Any:
        if isinstance(value, property):
            return self.reduce(value.fget)
        if isinstance(value, functools.cached_property):
            return self.reduce(value.func)
        if isinstance(value, functools.partial):
            return self.reduce((value.func, value.args, value.keywords))
        if isinstance(value, MethodType):
            return self.reduce((value.__func__, value.__self__))
        if (wrapped := inspect.unwrap(value)) is not value:
            return self.reduce(wrapped)
        if isinstance(value, FunctionType | type):
            self.uses.add(str(value.__module__))
            return value.__qualname__
        if type(value).__module__ == self._module:
            return self.reduce((type(value), getattr(value, "__dict__", None) or _shown(value)))
        if isinstance(value, re.Pattern):
            return self.reduce((value.pattern, value.flags))
        # The repr of a network, an array, a tensor or a data frame leaves most of it out.
        if hasattr(type(value), "state_dict"):
            return self.reduce((_shown(value), dict(value.state_dict())))
        whole = next((name for name in ("to_csv", "tolist") if hasattr(type(value), name)), None)
        return digest(repr(getattr(value, whole)())) if whole else _shown(value)


def _shown(value: Any) -> str:
    return type(value).__name__ if " at 0x" in (text := repr(value)) else text
