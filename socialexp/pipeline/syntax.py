"""Reducing a source file to what can change a result, in a form that every version of Python gives alike.

Left out are comments, layout, docstrings, annotations, the wording of messages, whatever is marked as
unkeyed, and a component's `check` and `calls`, which only refuse or price a run.
"""

import ast
from collections.abc import Collection
from importlib.util import resolve_name
from typing import Any

from socialexp.io.hashing import digest

PACKAGE = "socialexp"

_MESSAGES = {"Failure", "Note", "Stopped", "UserError", "say"}
_LOGGERS = {"log", "logger", "logging", "warnings"}
_LEVELS = {"debug", "info", "warn", "warning", "error", "exception", "critical"}
_NOT_CODE = {"ctx", "kind", "type_comment", "annotation", "returns", "simple"}


class Source:
    """One file's imports, its components' defaults, and a digest of all the rest."""

    def __init__(self, text: bytes, package: str) -> None:
        self.imports: set[str] = set()
        """The full name of everything that it imports, in functions too."""
        self.defaults: dict[str, str] = {}
        """A digest of the default of each component's field that has one, under `Class.field`."""
        self._package = package
        self._ours: dict[str, str] = {}  # What it imports from socialexp, by the name that it gives each.
        self._rest = digest(self._reduce(ast.parse(text).body))

    def digest(self, fields: Collection[str] | None = None) -> str:
        """Return a digest of the code, with the defaults of `fields` alone if they are given."""
        defaults = {name: value for name, value in self.defaults.items() if fields is None or name in fields}
        return digest([self._rest, defaults])[:12]

    def _reduce(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self._reduce(item) for item in node if not self._is_inert(item)]
        if not isinstance(node, ast.AST):
            return ascii(node)
        fields = {name: value for name, value in ast.iter_fields(node) if name not in _NOT_CODE}
        match node:
            case ast.Import() | ast.ImportFrom():
                self._add_imports(node)
            case ast.Name(id="__import__"):
                self.imports.add("importlib")
            case ast.Attribute(value=ast.Name(id=name), attr=export) if self._ours.get(name) == PACKAGE:
                self.imports.add(f"{PACKAGE}.{export}")
            case ast.Call(func=ast.Name(id=name)) if self._ours.get(name) in _MESSAGES:
                return self._ours[name]
            case ast.JoinedStr():  # Early releases of Python 3.12 add empty parts to an f-string.
                fields["values"] = [part for part in node.values if getattr(part, "value", None) != ""]
            case ast.ClassDef() if any(ast.unparse(d).endswith("component") for d in node.decorator_list):
                fields["body"] = self._component_body(node)
            case ast.ClassDef():  # It may act on its annotations, as a pydantic model does.
                fields["schema"] = [each.annotation for each in node.body if isinstance(each, ast.AnnAssign)]
        reduced = ((name, self._reduce(value)) for name, value in fields.items())
        return type(node).__name__, sorted(pair for pair in reduced if pair[1] not in ("None", []))

    def _component_body(self, cls: ast.ClassDef) -> list[ast.stmt]:
        body = []
        for member in cls.body:
            match member:
                case (
                    ast.FunctionDef(name="calls")
                    | ast.FunctionDef(name="check", args=ast.arguments(args=[_]))
                ):
                    pass
                case ast.AnnAssign(value=ast.expr()) if "ClassVar" not in ast.unparse(member.annotation):
                    if not self._is_inert(member):
                        name = f"{cls.name}.{ast.unparse(member.target)}"
                        self.defaults[name] = digest(self._reduce(member.value))[:12]
                case _:
                    body.append(member)
        return body

    def _is_inert(self, node: Any) -> bool:
        match node:
            case ast.Pass() | ast.Expr(value=ast.Constant()):
                return True
            case ast.If(orelse=[]):
                return ast.unparse(node.test) in ("__name__ == '__main__'", "TYPE_CHECKING")
            case ast.AnnAssign(annotation=ast.Subscript(value=ast.Name(id="Unkeyed"))):
                return True
            case ast.AnnAssign(value=ast.Call(func=ast.Name(id="unkeyed"))):
                return True
            case ast.Expr(value=ast.Call(func=ast.Name(id=name), keywords=options)):
                prints = name == "print" and all(option.arg != "file" for option in options)
                return prints or self._ours.get(name) == "say"
            case ast.Expr(value=ast.Call(func=ast.Attribute(value=ast.Name(id=logger), attr=level))):
                return logger.strip("_").lower() in _LOGGERS and level in _LEVELS
        return False

    def _add_imports(self, node: ast.Import | ast.ImportFrom) -> None:
        for alias in node.names:
            if isinstance(node, ast.Import):
                name = alias.name
            elif node.level and not self._package:
                continue
            else:
                name = f"{resolve_name('.' * node.level + (node.module or ''), self._package)}.{alias.name}"
            self.imports.add(name)
            if is_ours(name):
                self._ours[alias.asname or alias.name] = name.rpartition(".")[2]


class Outline(Source):
    """A file's statements without their expressions. That is quicker to read, and tells what it imports."""

    def _reduce(self, node: Any) -> Any:
        return None if isinstance(node, ast.expr) else super()._reduce(node)


def is_ours(name: str) -> bool:
    return name.partition(".")[0] == PACKAGE
