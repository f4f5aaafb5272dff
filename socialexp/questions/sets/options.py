"""The ways in which files write options and answers."""

import random
import re
import unicodedata
from collections.abc import Sequence

from socialexp.core.hashing import derive_seed, digest
from socialexp.questions.item import LETTERS

_MARK = r"[(（]?{}\s?[.)）:：、．]\s*"


def without_letters(options: Sequence[str]) -> tuple[str, ...]:
    """If every option starts with its letter, as in "B. No", drop those: a shuffle would make them wrong."""
    options = [option.strip() for option in options]
    marks = [re.match(_MARK.format(letter), text) for letter, text in zip(LETTERS, options, strict=False)]
    if len(marks) == len(options) and all(marks):
        return tuple(text[mark.end() :] for text, mark in zip(options, marks, strict=True) if mark)
    return tuple(options)


def split_lettered(text: str) -> tuple[str, ...]:
    """The options in one text such as "A. box, B. bag"; none if it does not start with the first letter."""
    marks: list[re.Match[str]] = []
    for letter in LETTERS:
        before = r"(?<![^\s,;|，；])" if marks else r"^\s*"
        mark = re.compile(before + _MARK.format(letter)).search(text, marks[-1].end() if marks else 0)
        if not mark:
            break
        marks.append(mark)
    ends = [mark.start() for mark in marks[1:]] + [len(text)]
    return tuple(
        text[mark.end() : end].strip(" \t\n,;|，；\xa0\u3000") for mark, end in zip(marks, ends, strict=False)
    )


def answer_index(answer: str, options: Sequence[str]) -> int:
    """From a letter, an option's text, or both. Raises `ValueError` unless that is exactly one option."""
    answer = answer.strip()
    found = {i for i, option in enumerate(options) if option == answer}
    found = found or {i for i, option in enumerate(options) if _folded(option) == _folded(answer)}
    for index, (letter, option) in enumerate(zip(LETTERS, options, strict=False)):
        mark = re.match(rf"\(?{letter}(?:\s?[.):、。]\s*|$)", _folded(answer), re.I)
        if mark and mark.string[mark.end() :] in ("", _folded(option)):
            found.add(index)
    if len(found) > 1:
        letters = " or ".join(LETTERS[index] for index in sorted(found))
        first = min(found)
        example = f"{LETTERS[first]}. {options[first]}"
        raise ValueError(f"the answer {answer!r} could be option {letters}. Write it like {example!r}")
    if not found:
        last = LETTERS[len(options) - 1]
        raise ValueError(
            f"the answer {answer[:60]!r} is neither a letter from A to {last} nor an option's text"
        )
    return found.pop()


def _folded(text: str) -> str:
    """The same whatever the case, the spacing, and the width of letters and punctuation."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def placed(options: Sequence[str], key: str) -> tuple[str, ...]:
    """In an order that `key` fixes, for files that always give the right answer first."""
    return tuple(random.Random(derive_seed("placed", key)).sample(options, len(options)))


def story_key(story: str) -> str:
    """An id for a story in a file that gives it none."""
    return digest(story.split())[:12]
