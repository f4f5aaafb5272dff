"""Parsing the various ways in which files write options and answers."""

import random
import re
from collections.abc import Sequence

from socialexp.io.hashing import derive_seed, digest
from socialexp.io.sheets import folded
from socialexp.questions.item import LETTERS

_MARK = r"[(（]?{}\s?[.)）:：、．]\s*"


def without_letters(options: Sequence[str]) -> tuple[str, ...]:
    """Strip the letters if every option starts with its own, as in "B. No", so that they can be shuffled."""
    options = [option.strip() for option in options]
    marks = [re.match(_MARK.format(letter), text) for letter, text in zip(LETTERS, options, strict=False)]
    if len(marks) == len(options) and all(marks):
        return tuple(text[mark.end() :] for text, mark in zip(options, marks, strict=True) if mark)
    return tuple(options)


def split_lettered(text: str) -> tuple[str, ...]:
    """Split a text such as "A. box, B. bag" into options. Return none unless it starts with the letter A."""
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
    """Return the option that a letter, a text or both name. Raises `ValueError` unless exactly one fits."""
    answer, plain = answer.strip(), folded(answer)
    found = {i for i, option in enumerate(options) if option == answer}
    found = found or {i for i, option in enumerate(options) if folded(option) == plain}
    if mark := re.match(r"\(?([a-z])(?:\s?[.):、。]\s*|$)", plain):
        index = LETTERS.index(mark[1].upper())
        if index < len(options) and plain[mark.end() :] in ("", folded(options[index])):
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


def placed(options: Sequence[str], key: str) -> tuple[str, ...]:
    """Shuffle the options with `key` as the seed, for files that always give the right answer first."""
    return tuple(random.Random(derive_seed("placed", key)).sample(options, len(options)))


def story_key(story: str) -> str:
    """Return a hash of a story, as its id in a file that gives it none."""
    return digest(story.split())[:12]
