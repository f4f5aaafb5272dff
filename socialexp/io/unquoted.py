"""Finding the places where YAML reads part of an unquoted text as a comment, a separator or a label."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, TypeGuard

import yaml

_COMMENT = re.compile(r"([ \t]+|[ \t]*\n[ \t]+(?=#\d))#([^\n]*)")
_THOUSANDS = re.compile(r"(?<=\d),\d{3}(?!\d)")
_QUOTE = "Put the whole text in quotation marks."


class Cut(NamedTuple):
    """A place where YAML drops or splits off what may be part of a text."""

    line: int
    problem: str
    likely: bool
    """Whether a text was most likely meant. If not, the file may well be as its author wants it."""

    def message(self, path: Path | str) -> str:
        return f"{path}, line {self.line}: {self.problem}"


def cuts(text: str) -> Iterator[Cut]:
    """Yield the doubtful places of a text that is valid YAML."""
    tokens = list(yaml.scan(text, yaml.BaseLoader))
    used = {token.value for token in tokens if isinstance(token, yaml.AliasToken)}
    brackets: list[yaml.Token] = []
    for token, following, third in zip(tokens, tokens[1:], [*tokens[2:], None], strict=False):
        line = token.end_mark.line + 1
        if isinstance(token, yaml.FlowSequenceStartToken | yaml.FlowMappingStartToken):
            brackets.append(token)
        elif isinstance(token, yaml.FlowSequenceEndToken | yaml.FlowMappingEndToken):
            brackets.pop()
        elif isinstance(token, yaml.TagToken | yaml.AnchorToken) and _is_plain(following):
            label = text[token.start_mark.index : token.end_mark.index]
            if not (label.startswith("!!") or token.value in used):
                yield Cut(line, f"YAML drops {label} from the start of this text. {_QUOTE}", label[0] == "!")
        elif _is_plain(token) and isinstance(following, yaml.FlowEntryToken) and _is_plain(third):
            yield from _at_comma(text, token, third, isinstance(brackets[-1], yaml.FlowMappingStartToken))
        elif _is_plain(token):
            yield from _at_comment(text, token, token.value)
        elif isinstance(token, yaml.ValueToken | yaml.BlockEntryToken) and isinstance(
            following, yaml.KeyToken | yaml.BlockEntryToken | yaml.BlockEndToken
        ):
            # The value is empty, or a list follows that is not indented, so only a # and a digit count.
            yield from (cut for cut in _at_comment(text, token, "") if cut.likely)


def _is_plain(token: yaml.Token | None) -> TypeGuard[yaml.ScalarToken]:
    return isinstance(token, yaml.ScalarToken) and token.plain


def _at_comment(text: str, token: yaml.Token, value: str) -> Iterator[Cut]:
    if not (found := _COMMENT.match(text, token.end_mark.index)):
        return
    gap, rest = found.groups()
    stuck = bool(rest[:1].strip("# \t"))
    if stuck or (gap == " " and rest.strip() and not value.isdigit()):
        likely = rest[0].isdigit() and (" " in value or not value[:1].isdigit())
        problem = (
            f"YAML takes {'#' + rest[:40]!r} for a comment, and reads only {value[-40:]!r}. {_QUOTE} "
            "If it is a comment, put two spaces before its # and one after."
        )
        yield Cut(token.end_mark.line + 1 + gap.count("\n"), problem, likely)


def _at_comma(text: str, first: yaml.ScalarToken, second: yaml.ScalarToken, in_braces: bool) -> Iterator[Cut]:
    """Yield a cut if the comma between two unquoted texts belongs to a number or a sentence.

    In braces the second can only be the rest of the first, since it would otherwise be a key with a colon.
    """
    number = _THOUSANDS.match(text, first.end_mark.index) and not first.value.isdigit()
    sentence = " " in first.value and first.value[:1].isupper() and second.value[:1].islower()
    if in_braces or number or sentence:
        parts = f"{first.value[-40:]!r} and {second.value[:40]!r}"
        problem = f"YAML splits this at its comma, into {parts}. Put each text in quotation marks."
        yield Cut(first.end_mark.line + 1, problem, bool(in_braces or number))
