"""Finding the option that a reply chose, without ever guessing one."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

from socialexp.models.reasoning import outside_reasoning
from socialexp.questions.item import LETTERS

WINDOW = 2000
"""How many characters after "Answer:" are parsed. The limit keeps a reply that repeats it quick to parse."""
SHORTEST_MENTION = 4
"""The shortest option that is searched for inside a text, in UTF-8 bytes.

"No" and "是" turn up in any sentence, so they count only as a whole answer.
"""

_ENCLOSED = re.compile(
    r"""<answer\s*>((?:(?!<answer\s*>).)*?)</answer\s*>
    | <answer\s*>(?=([^<]*))  # Never closed, so it hides no later answer.
    | \[\[([^\[\]]*)\]\]
    | \\boxed\{([^{}]*)\}""",
    re.I | re.S | re.X,
)
_ANNOUNCED = re.compile(
    r"""(?<!wrong\ )(?<!incorrect\ )(?<!tempting\ )(?<!other\ )
        \b(?:answer|(?:correct|best|right|final|my)\ (?:option|choice))
        (?:["']?\ ?[:=\n-]|\ (?:is|would\ be|should\ be|must\ be)\b)
    | (?<!nor\ would\ )\bI(?:'d|'ll|\ would|\ will)?\ (?:choose|pick|select|go\ with)\b
    | (?:答案|正确的?选项)(?:应该|应当|应|就)?[是为:]
    | (?<![不没别])(?:我|故|应该?|所以|因此|答案)选择?""",
    re.I | re.X,
)
# An answer in a tag, under a label or in the opening words, as opposed to one that turns up while musing.
_STATED = re.compile(
    r"""<answer\s*> | \[\[ | \\boxed\{ | \bfinal\ answer\ is\b
    | (?:^|(?<=[.!?。]))[\ \#>"{-]*
        (?:(?:the\ |my\ )?(?:final\ |correct\ )?answer|(?:最终|正确)?答案) "?\ ?[:\n]
    | \A\ ?(?:the\ (?:correct\ )?answer\ is\b|(?:正确)?答案是)""",
    re.I | re.M | re.X,
)
_CLAUSE = re.compile(r"(?<=[.!?;。\n])|(?<=</answer>)|(?=\(if\b|, (?:but|though|although|whereas) )", re.I)
_CONDITION = re.compile(
    r"\b(?:if|unless|otherwise|suppos(?:e|ing)|in that case)\b|(?:^|\bbut)\W*(?:had|were)\b"
    r"|如果|假如|假设|要是|若|否则",
    re.I,
)
_UNREAL = re.compile(r"\bwould\b|\w'd\b", re.I)
_ANSWER_WOULD = re.compile(r"\b(?:answer|option|choice) would\b", re.I)
_CONCLUSION = re.compile(r"\b(?:so|therefore|thus|hence)\b|所以|因此", re.I)
_CORRECTION = re.compile(r"\b(?:wait|actually|correction|on second thought)\b|等等|不对", re.I)
_LATEX_TEXT = re.compile(r"\\(?:text|textbf|mathrm|mathbf)\{([^{}]*)\}")
_OPENING = re.compile(r"(?:[\s:=\"'“‘(\[{<【「#>-]|(?:option|choice|letter)\b|选项)*", re.I)
# Not inside a word, a contraction ("I'm", "it's"), a compound ("T-shirt") or an abbreviation ("e.g.").
_LETTER = re.compile(
    r"(?<![A-Za-zÀ-ɏ0-9_])(?<![A-Za-z]['.-])[A-Za-z](?![A-Za-zÀ-ɏ0-9_]|['.-][A-Za-z](?!\w{2})|['-][a-z])"
)
_WORD_FOLLOWS = re.compile(r" +[\"'“]?(?!(?:because|since|as|is|seems|and|or|but)\b)[A-Za-z0-9]")
_ALTERNATIVE = re.compile(r"(?:[ )\]]*(?:,|/|&|、|或者?|和|\bor\b|\band\b))+[ (\[]*", re.I)
_NEGATION = re.compile(
    r"(?:\bnot|n't|\bnever|不是|不选|不在|并非)[ (\[\"]*(?:(?:be|in|the|an?|option) )*$", re.I
)
_CLAUSE_END = re.compile(r" *(?:$|[^\w\s]|\n|(?:because|since)\b)")


def read_answer(text: str, options: Sequence[str], cut_off: bool = False) -> int | None:
    """Return the index of the option that a reply chose, or None if it chose none or several.

    A reply that the token limit `cut_off` has chosen none: it might have gone on to change its answer.
    """
    if cut_off:
        return None
    written, options = options, [_plain(option) for option in options]
    text = _plain(outside_reasoning(text))
    if (named := _chosen(text, options)) is None:
        named = _named(text, options)
    # Options with one text are one choice.
    if named and max(named) < len(options) and len({written[index] for index in named}) == 1:
        return min(named)
    return None


def _chosen(text: str, options: Sequence[str]) -> set[int] | None:
    """Return the options of the last explicit answer. A supposed one counts only if there is no other."""
    asserted = "".join(_without_suppositions(text, options))
    if (named := _last_explicit(asserted, options)) is not None or asserted == text:
        return named
    if (supposed := _last_explicit(text, options)) is None:
        return None
    return _leading(asserted, options, alone=True) or supposed


def _without_suppositions(text: str, options: Sequence[str]) -> Iterator[str]:
    """Yield the text's clauses, with a line break for each that only says what the answer could have been.

    Once an answer is stated, and until it is taken back, either "if" or "would" is enough to show that.
    """
    stated = bool(_leading(text, options, alone=True))
    for clause in _CLAUSE.split(text):
        stated = stated and not _CORRECTION.search(clause)
        states, condition = _STATED.search(clause), _CONDITION.search(clause)
        counterfactual = condition and _UNREAL.search(clause)
        aside = stated and (condition or _ANSWER_WOULD.search(clause)) and not _CONCLUSION.search(clause)
        yield "\n" if (counterfactual or aside) and not states else clause
        stated = stated or bool(states)


def _plain(text: str) -> str:
    """Return the text without Markdown or LaTeX emphasis, and with full-width characters as ASCII."""
    text = _LATEX_TEXT.sub(r"\1", unicodedata.normalize("NFKC", text).replace("’", "'"))
    return re.sub(r"[^\S\n]+", " ", re.sub(r"[*`$]", "", text).replace("_", " ")).strip()


def _last_explicit(text: str, options: Sequence[str]) -> set[int] | None:
    """Return the options that the last explicit answer names, or None if there is no explicit answer.

    "The answer is unclear" does not count as an explicit answer, but an empty answer tag does.
    """
    enclosed = [*_ENCLOSED.finditer(text)][-1:]
    start = enclosed[0].start() if enclosed else 0
    for phrase in reversed([*_ANNOUNCED.finditer(text, start)]):
        rest = text[phrase.end() : phrase.end() + WINDOW]
        sentence = re.split(r"[.!?。\n]", rest.lstrip(": \n"), maxsplit=1)[0]
        if named := _leading(rest, options) or _mentioned(sentence, options):
            return named
    return _named("".join(enclosed[0].groups("")), options) if enclosed else None


def _named(text: str, options: Sequence[str]) -> set[int]:
    """Return the options that a text names: by its opening, else by letter, else by an option's text."""
    if len(listed := _listed(text, options)) > 1:
        return listed  # The reply lists several options rather than choosing one.
    if leading := _leading(text, options, alone=True):
        return leading
    letters = {
        index
        for match in _LETTER.finditer(text)
        if (match[0].isupper() or text[match.start() - 1 : match.end() + 1] == f"({match[0]})")
        and (index := _index(match)) is not None
        and index < len(options)
        and not _negated(text, match.start())
        and not re.match(r"\)? is(?: not|n't| wrong| incorrect)", text[match.end() : match.end() + 20])
    }
    return letters or _mentioned(text, options)


def _listed(text: str, options: Sequence[str]) -> set[int]:
    """Return the options whose letter opens a line, as in a list."""
    return {
        index
        for line in text.split("\n")
        if re.match(r" ?\(?[A-Z][.):]", line)
        for index in _leading(line, options)
    }


def _leading(text: str, options: Sequence[str], alone: bool = False) -> set[int]:
    """Return the option that `text` opens with, and any offered as its alternative, as in "A or B".

    With `alone`, a letter must not be the start of a sentence about it, such as "B is wrong".
    """
    start = _OPENING.match(text).end()  # type: ignore[union-attr]
    quoted = [
        (len(core), index)
        for index, option in enumerate(options)
        if len(core := _core(option)) > 1 or not core.isascii() or core.isdigit()
        if text[start : start + len(core)].lower() == core and _CLAUSE_END.match(text, start + len(core))
    ]
    if quoted:
        return {index for length, index in quoted if length == max(quoted)[0]}
    named: set[int] = set()
    while (match := _LETTER.match(text, start)) and (index := _index(match, options)) is not None:
        named.add(index)
        joint = _ALTERNATIVE.match(text, match.end())
        if not joint:
            spelled_out = index < len(options) and _follows(match, options[index])
            if alone and len(named) == 1 and not (spelled_out or _CLAUSE_END.match(text, match.end())):
                return set()
            break
        start = joint.end()
    return named


def _index(letter: re.Match[str], options: Sequence[str] = ()) -> int | None:
    """Return the option that a lone letter stands for, or None if it is the word "a" or "I"."""
    index = LETTERS.index(letter[0].upper())
    is_word = letter[0] in "aAiI" and _WORD_FOLLOWS.match(letter.string, letter.end())
    if is_word and not (letter[0].isupper() and index < len(options) and _follows(letter, options[index])):
        return None
    return index


def _follows(letter: re.Match[str], option: str) -> bool:
    return letter.string[letter.end() :].lstrip().lower().startswith(_core(option))


def _mentioned(text: str, options: Sequence[str]) -> set[int]:
    """Return the options whose text appears, other than inside a longer option's or after a negation."""
    text = text.lower()
    spans = [(*span, index) for index, option in enumerate(options) for span in _spans(_core(option), text)]
    longest: set[int] = set()
    covered = (0, 0)
    for start, end, index in sorted(spans, key=lambda span: (span[0], -span[1])):
        if end > covered[1] or (start, end) == covered:
            covered = (start, end)
            if not _negated(text, start):
                longest.add(index)
    return longest


def _spans(core: str, text: str) -> Iterator[tuple[int, int]]:
    start = text.find(core) if len(core.encode(errors="replace")) >= SHORTEST_MENTION else -1
    while start >= 0:
        end = start + len(core)
        if not re.search(r"[a-z0-9]", text[start - 1 : start] + text[end : end + 1]):
            yield start, end
        start = text.find(core, end)


def _negated(text: str, position: int) -> bool:
    return bool(_NEGATION.search(text[max(0, position - 24) : position]))


def _core(option: str) -> str:
    return option.lower().lstrip("\"'“‘([ ").rstrip(".。!?\"'”)] ")
