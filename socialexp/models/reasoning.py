"""Telling a model's reasoning from what it says, in the markup of every model family.

A reply is stored as the model wrote it, and is split here each time that it is read.
"""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class Markup:
    """The patterns with which some models open and close their reasoning."""

    opens: str
    closes: str
    close: str = ""
    """The closing marker as it is written, unless that is the opening one with a slash."""
    by_template: bool = True
    """Whether a close with no opening ends reasoning that the chat template began."""
    plain_words: bool = False
    """Whether a speaker could say the opening too. It then counts only if it is closed or cut off."""


_TAG = r"(?:\w{1,12}[:|])?(?:think(?:ing|_fast|_faster)?|thought|reasoning)(?::[\w-]+)?\s*>"
_ASSISTANT = r"(?:<\|end\|>\s*)?(?:<\|start\|>assistant)?"

MARKUPS = (
    # <think> is the usual one. <thought> is Gemini's and EXAONE Deep's, and <seed:think> is Seed-OSS's.
    Markup(f"<{_TAG}", f"</{_TAG}"),
    Markup(r"\[THINK\]", r"\[/THINK\]"),  # Magistral and later Mistral models
    Markup(r"◁think▷", r"◁/think▷"),  # Kimi-VL and Kimi-Dev
    Markup(r"<\|open\|>think<\|sep\|>", r"<\|close\|>think<\|sep\|>", "<|close|>think<|sep|>"),  # Kimi K3
    Markup(r"<\|START_THINKING\|>", r"<\|END_THINKING\|>", "<|END_THINKING|>"),  # Cohere
    Markup(r"<\|begin_of_thought\|>", r"<\|end_of_thought\|>", "<|end_of_thought|>"),  # OpenThinker
    Markup(r"<\|inner_prefix\|>", r"<\|inner_suffix\|>", "<|inner_suffix|>"),  # Apertus
    Markup(r"<unused94>(?:thought)?", r"<unused95>", "<unused95>"),  # MedGemma
    # Gemma 4, gpt-oss and Muse. Each second form is what a server leaves if it strips special tokens.
    Markup(r"<\|channel>(?:thought)?|\A(?-i:thought)\n", r"<channel\|>", "<channel|>"),
    Markup(
        rf"{_ASSISTANT}<\|channel\|>(?:analysis|commentary)(?:<\|message\|>)?|\A(?-i:analysis)(?=\w)",
        rf"{_ASSISTANT}<\|channel\|>final[^<]{{0,20}}(?:<\|constrain\|>\w*)?<\|message\|>|(?-i:assistantfinal)",
        "<|end|><|start|>assistant<|channel|>final<|message|>",
    ),
    Markup(
        r"(?:<\|start\|>assistant |\A ?)to=self(?:<\|message\|>)?",
        r"<\|eom\|>|assistant to=user",
        "<|eom|><|start|>assistant to=user<|message|>",
        by_template=False,
    ),
    Markup(r"<\|content_thinking\|>", r"<\|end_message\|>", "<|end_message|>", by_template=False),  # Inkling
    Markup(  # Granite 3.2
        r"\A\s*Here(?: is|'s) my thought process:",
        r"Here(?: is|'s) my response:",
        "Here is my response:",
        by_template=False,
        plain_words=True,
    ),
    Markup(  # Apriel
        r"^Here are my reasoning steps:",
        r"\[BEGIN FINAL RESPONSE\]",
        "[BEGIN FINAL RESPONSE]",
        plain_words=True,
    ),
)

# What these families write around the part that they say.
_FRAME = (
    r"</?response>|<\|(?:START|END)_(?:RESPONSE|TEXT)\|>|<\|(?:begin|end)_of_solution\|>"
    r"|<\|(?:open|close)\|>(?:response|message)<\|sep\|>|\[END FINAL RESPONSE\]"
    r"|<\|(?:message_model|content_text|end_message|content_model_end_sampling)\|>"
    r"|(?:<\|start\|>assistant |\A ?)to=user<\|message\|>|<\|(?:end|return|eot)\|>\s*\Z"
)
# A tag is only mentioned if it stands alone between quotation marks, or inside a JSON object's string.
_QUOTED = r"""(?<![^\s(])[`"'“‘][<\[◁][^\s<>\[\]▷]{1,30}[>\]▷][`"'”’](?!\w)"""
_JSON_STRING = r'[{,]\s*"[^"\n]{1,80}"\s*:\s*"(?:[^"\\\n]|\\.)*+(?:"|\Z)'
_OPENS = "|".join(f"(?P<opens_{index}>{markup.opens})" for index, markup in enumerate(MARKUPS))
_CLOSES = "|".join(markup.closes for markup in MARKUPS if markup.by_template)
_MARKERS = f"{_QUOTED}|{_JSON_STRING}|{_OPENS}|(?P<closes>{_CLOSES})|(?P<frame>{_FRAME})"
LONGEST_MARKER = 40
_FLAGS = re.IGNORECASE | re.MULTILINE
_THINK_BLOCK = re.compile(r"\s*(?:<think>|</think>)", re.IGNORECASE)


@dataclass(frozen=True)
class _Block:
    """A stretch of a reply that the model does not say, with its markup."""

    start: int
    end: int
    reasoning: str | None = None
    """The text between the markers, or None if the stretch is only a frame."""
    closed: bool = True
    opened: bool = True


@functools.lru_cache(maxsize=1024)  # A reply is read when it is checked, and again when it is used.
def outside_reasoning(text: str, cut_off: bool = False) -> str:
    """Return what a reply says. Reasoning that is never closed runs to its end.

    `cut_off` says that the token limit ended the reply.
    """
    pieces: list[str] = []
    position, reasoning = 0, ""
    for block in _blocks(text, cut_off):
        reasoning += block.reasoning or ""
        if block.opened:
            pieces.append(text[position : block.start])
        else:
            pieces.clear()
        position = block.end
    said = " ".join(piece.strip(" ") for piece in (*pieces, text[position:]) if piece.strip()).strip()
    return "" if cut_off and _repeats(said, reasoning) else said


def _repeats(said: str, reasoning: str) -> bool:
    """Return whether what is said copies the reasoning, as some servers do when that is unfinished."""
    one, other = (re.sub(r"[\s\u200b]", "", text) for text in (said, reasoning))
    return bool(other) and (one.startswith(other) or other.startswith(one) or other.endswith(one))


def holds_reasoning(text: str, cut_off: bool = False) -> bool:
    return any(block.reasoning is not None for block in _blocks(text, cut_off))


def in_think_tags(text: str) -> str:
    """Return the reply with any other family's markup rewritten as <think> and </think>."""
    pieces, position = [], 0
    for block in _blocks(text, cut_off=False):
        written = text[block.start : block.end]
        if block.reasoning is None:
            written = ""
        elif not _THINK_BLOCK.match(written):
            written = f"<think>{block.reasoning}" if block.opened else block.reasoning
            written += "</think>" if block.closed else ""
        pieces += [text[position : block.start], written]
        position = block.end
    return "".join([*pieces, text[position:]])


def think_block(reasoning: str) -> str:
    """Return reasoning that a server sent apart as one block, which no tag inside it can end early."""
    return "<think>" + re.sub(f"<(?=/?{_TAG})", "<\u200b", reasoning, flags=_FLAGS) + "</think>"


def opened_by(prompt: str) -> str:
    """Return the marker with which a rendered chat template ends, if that opens the reply's reasoning."""
    found = re.search(rf"(?:{_OPENS})\Z", prompt.rstrip()[-LONGEST_MARKER:], _FLAGS)
    return found[0] if found else ""


def closing_marker(opening: str) -> str:
    markup = next(markup for markup in MARKUPS if re.fullmatch(markup.opens, opening, _FLAGS))
    return markup.close or f"{opening[0]}/{opening[1:]}"


def closing(prompt: str) -> str:
    """Return the text that ends the reasoning which a rendered template has opened, if it has opened any."""
    if not (opening := opened_by(prompt)):
        return ""
    gap = prompt.rpartition(opening)[2]  # A family that breaks the line here does so around the close too.
    return gap + closing_marker(opening) + gap + gap


def opens_other_markup(template: str) -> bool:
    """Return whether a chat template may open a reply's reasoning with a marker other than <think>."""
    _, opens_reply, ending = template.replace("<think>", "").rpartition("add_generation_prompt")
    return bool(opens_reply and re.search(_OPENS, ending, _FLAGS))


def _blocks(text: str, cut_off: bool) -> Iterator[_Block]:
    markers, position = re.compile(_MARKERS, _FLAGS), 0
    while found := markers.search(text, position):
        kind, _, index = str(found.lastgroup).partition("_")
        position = found.end()
        if kind == "frame":
            yield _Block(*found.span())
        elif kind == "closes":
            yield _Block(*found.span(), reasoning="", opened=False)
        elif kind == "opens":
            markup = MARKUPS[int(index)]
            if close := _close(markup, text, position, cut_off):
                yield _Block(found.start(), close.end(), text[position : close.start()])
                position = close.end()
            elif cut_off or not markup.plain_words:
                yield _Block(found.start(), len(text), text[position:], closed=False)
                return


def _close(markup: Markup, text: str, position: int, cut_off: bool) -> re.Match[str] | None:
    """Return the marker that closes the reasoning which starts at `position`, if any does.

    Reasoning may draft a block of its own. If that one's close is taken, the real one follows alone,
    and hides the rest. A reply that was cut off may lack the real one, so there the markers must pair up.
    """
    markers = re.compile(f"{_QUOTED}|(?P<closes>{markup.closes})|(?P<opens>{markup.opens})", _FLAGS)
    depth = 1
    for found in markers.finditer(text, position):
        if found.lastgroup == "closes":
            depth -= 1
        elif found.lastgroup == "opens" and cut_off:
            depth += 1
        if not depth:
            return found
    return None
