"""A LaTeX table to paste into a paper. It is ASCII, and compiles whichever packages the paper loads."""

import re
import textwrap
import unicodedata
from collections.abc import Callable, Sequence

from socialexp.report import grid
from socialexp.report.formats import one_line
from socialexp.report.grid import Entry, Panel
from socialexp.report.table import Table

MAX_LINES = 36
"""A float cannot break across pages, so rows beyond this many lines go into another table."""
NAME_WIDTH = 40
"""The characters in one line of a name."""

# These last only as long as the table's environment.
_WITHOUT_PACKAGES = (
    r"\ifdefined\toprule\else\let\toprule\hline \let\midrule\hline \let\bottomrule\hline"
    r" \def\cmidrule(#1){\cline}\fi % without booktabs",
    r"\providecommand{\resizebox}[3]{#3}% without graphicx",
)
_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi o pi rho varsigma sigma"
_GREEK += " tau upsilon phi chi psi omega"
_LETTERS = {"ß": "ss", "ø": "o", "Ø": "O", "ł": "l", "Ł": "L", "æ": "ae", "Æ": "AE"}
_SPECIAL = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    # After the \\ that ends a line, a bare [ or * would be read as its argument.
    **{character: f"{{{character}}}" for character in "[]*"},
    **{chr(0x3B1 + at): f"$\\{name}$" for at, name in enumerate(_GREEK.split()) if name != "o"},
    **{letter: f"\\{name}{{}}" for letter, name in _LETTERS.items()},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\`{}",
    "Δ": r"$\Delta$",
    "†": r"$^\dagger$",
    "‡": r"$^\ddagger$",
    "§": r"\S{}",
    "¶": r"\P{}",
    "→": r"$\to$",
    "±": r"$\pm$",
    "\N{MULTIPLICATION SIGN}": r"$\times$",
    "\N{EN DASH}": r"\textendash{}",
    "\N{EM DASH}": r"\textemdash{}",
    "\N{RIGHT SINGLE QUOTATION MARK}": "'",
}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0304\u0308\u030a\u030c\u0327", "`'^~=\"rvc", strict=True))


def latex(table: Table) -> str:
    def explained(group: Sequence[Panel]) -> list[str]:
        columns = [column for column in table.columns if any(column.name == block.title for block in group)]
        legend = [*grid.verdicts(columns), grid.interval_method(table), *grid.column_legend(table)]
        return legend if columns else []

    return latex_of(table.rows, grid.groups(table), explained, grid.caveats(table))


def latex_of(
    rows: Sequence[str],
    groups: Sequence[Sequence[Panel]],
    explained: Callable[[Sequence[Panel]], list[str]],
    notes: Sequence[str],
) -> str:
    """Return a float for each group of panels. `explained` gives the sentences of its caption."""
    lines = [
        r"% It looks best with \usepackage{booktabs,graphicx}.",
        *(f"% Note: {_escape(note)}" for note in notes),
    ]
    for group in groups:
        for index, some in enumerate(grid.packed(grid.lines(rows, group), _height, MAX_LINES)):
            lines += [r"\begin{table*}", *_WITHOUT_PACKAGES, r"\centering\small\setlength{\tabcolsep}{4pt}"]
            lines += [*_tabular(group, some), _caption(group, explained(group), index > 0)]
            lines.append(r"\end{table*}")
    return "\n".join(lines) + "\n"


def _height(row: tuple[str, list[Entry]]) -> int:
    return max(2, len(_wrapped(row[0])))  # A figure has its interval below it.


def _caption(group: Sequence[Panel], sentences: list[str], continued: bool) -> str:
    opening = f"Results on {', '.join(block.title for block in group)}{', continued' if continued else ''}."
    # The short form goes into the list of tables, where a long one would be out of place.
    return rf"\caption[Results]{{{_escape(' '.join([opening, *sentences]))}}}"


def _tabular(group: Sequence[Panel], rows: list[tuple[str, list[Entry]]]) -> list[str]:
    names, rules, first = [], [], 2
    for block in group:
        width = len(block.headings)
        names.append(rf"\multicolumn{{{width}}}{{c}}{{{_name(block.title, 'c')}}}")
        rules.append(rf"\cmidrule(lr){{{first}-{first + width - 1}}}")
        first += width
    return [
        # The table is shrunk only if it is wider than the page.
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{l{'c' * (first - 2)}}}",
        r"\toprule",
        _line("", *names),
        " ".join(rules),
        _line("", *(_escape(title) for block in group for title in block.headings)),
        r"\midrule",
        *(_row(row, entries) for row, entries in rows),
        r"\bottomrule",
        r"\end{tabular}}",
    ]


def _row(row: str, entries: list[Entry]) -> str:
    if row == grid.PEOPLE:
        return _line(rf"\midrule \textit{{{row}}}", *map(_entry, entries))
    return _line(_name(row, "l"), *map(_entry, entries))


def _line(*cells: str) -> str:
    return " & ".join(cells) + r" \\"


def _name(name: str, side: str) -> str:
    return _stacked([_escape(line) for line in _wrapped(name)], side)


def _wrapped(name: str) -> list[str]:
    """Return a name in lines short enough that the table need not shrink for it."""
    return textwrap.wrap(one_line(name), NAME_WIDTH)


def _stacked(lines: list[str], side: str, gap: str = "") -> str:
    if len(lines) < 2:
        return "".join(lines)
    return rf"\begin{{tabular}}[t]{{@{{}}{side}@{{}}}}" + rf"\\{gap}".join(lines) + r"\end{tabular}"


def _entry(entry: Entry) -> str:
    main, detail = (re.sub(r"-(?=\d)", "$-$", _escape(text)) for text in (entry.main, entry.detail))
    main = (rf"\textbf{{{main}}}" if entry.best else main) + ("$^*$" if entry.marked else "")
    main += _escape(entry.footnote)
    return _stacked([main, rf"\scriptsize {detail}"], "c", "[-2pt]") if detail else main


def _escape(text: str) -> str:
    escaped = "".join(map(_character, unicodedata.normalize("NFC", one_line(text))))
    return re.sub(r"([-',])(?=\1)", r"\1{}", escaped)  # TeX would join such a pair into one sign.


def _character(character: str) -> str:
    """Return one character in ASCII. One that TeX's standard fonts lack is shown as its code point."""
    if character in _SPECIAL or character.isascii():
        return _SPECIAL.get(character, character)
    parts = unicodedata.normalize("NFD", character)
    letter, accent = parts[0], parts[1:]
    if letter.isascii() and letter.isalpha() and accent in _ACCENTS:
        return f"\\{_ACCENTS[accent]}{{{letter}}}"
    return f"{{[}}U+{ord(character):04X}{{]}}"
