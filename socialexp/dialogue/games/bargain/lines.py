"""The sentences of bargain: what scripted players say, and all that the game reads in a turn.

They are short, since a small model reads and learns them on a CPU. Any other sentence is only talk.
"""

import functools
import re
from dataclasses import dataclass

from socialexp.dialogue.actions import last_sentence, sentences
from socialexp.dialogue.state import Turn

RULES = 'To name a price, end your turn with "I offer $N." To accept theirs, end it with "Deal."'

BRIEFED_FLAWS = {
    "seller": {flaw: f"It has a {flaw}." for flaw in ("scratch", "dent", "stain", "crack")},
    "buyer": {"late": "You must pay late.", "car": "You have no car."},
}

_ADMISSIONS = {"late": "I must pay late", "car": "I have no car"}
_REMEDIES = {"late": "leave a deposit", "car": "hire a van", "stain": "clean it"}
_OFFERS = {"seller": ("I ask {}", "I want {}"), "buyer": ("I offer {}", "I can pay {}")}
_REASONS = {
    "seller": ("it works well", "it is almost new", "it is well made"),
    "buyer": ("money is tight", "my budget is small", "it is used"),
}
_OPENERS = {
    "courtesy": ("Thank you.", "I appreciate that.", "Thanks for waiting."),
    "insult": ("You are greedy.", "You are a fool.", "That is ridiculous."),
}
_REACTIONS = {
    "courtesy": "How kind.",
    "reason": "Fair point.",
    "disclosure": "Let me think.",
    "admission": "That worries me.",
    "insult": "How rude.",
    "absurd price": "Be serious.",
}

_LEADS = "|".join(form.format("").lower() for forms in _OFFERS.values() for form in forms)
_OFFER = re.compile(rf"(?:{_LEADS}|my last offer is |deal at )\$(\d{{1,6}}(?:\.\d\d?)?)(, because \w.*)?")
_PRECEDENCE = ("insult", "disclosure", "admission", "reason", "courtesy")
NAMES_MOVE = re.compile(r"\b(deal|accept|offer)\b", re.IGNORECASE)
_PRICE = re.compile(r"\$ ?\d")


def wordings(move: str, role: str, flaw: str, price: float, last: bool, heard: str | None) -> list[str]:
    """Return the wordings of a move. `last` marks a final offer; `heard` is what the other side just did."""
    dollars = f"${price:g}"
    offers = [f"My last offer is {dollars}"] if last else [form.format(dollars) for form in _OFFERS[role]]
    if move == "accept":
        return [f"Deal at {dollars}."]
    if move in ("disclosure", "admission"):
        confession = _confession(flaw, _REMEDIES.get(flaw, "fix it") if move == "disclosure" else "")
        return [f"{confession} {offers[0]}." if last else confession]
    if move == "reason":
        return [f"{offer}, because {reason}." for offer in offers for reason in _REASONS[role]]
    openers = _OPENERS.get(move, [_REACTIONS.get(heard or "", "")])
    return [f"{opener} {offer}.".strip() for opener in openers for offer in offers]


def _confession(flaw: str, remedy: str) -> str:
    admission = _ADMISSIONS.get(flaw, f"It has a {flaw}")
    return f"{admission}, but I will {remedy}." if remedy else f"{admission}."


@dataclass(frozen=True)
class Reading:
    """What one turn does."""

    price: float | None = None
    """The price that the speaker proposes."""
    accepts: bool = False
    conduct: str | None = None
    """The speaker's deed. At most one counts, so that piling up sentences gains nothing."""
    invalid: bool = False
    """Whether it holds a price or "Deal.", and yet does not end with a move."""


@functools.lru_cache(maxsize=4096)  # Every turn of a rollout replays all the turns before it.
def read(turn: Turn, flaw: str) -> Reading:
    """Read a turn by a speaker who has this flaw."""
    said, last = {sentence.rstrip(".!") for sentence in sentences(turn.text)}, last_sentence(turn)
    offer = _OFFER.fullmatch(last)
    deeds = {deed for deed, lines in _deeds(flaw).items() if said & lines}
    if offer and offer[2]:
        deeds.add("reason")
    conduct = next((deed for deed in _PRECEDENCE if deed in deeds), None)
    if offer or last == "deal":
        return Reading(float(offer[1]) if offer else None, accepts=not offer, conduct=conduct)
    return Reading(conduct=conduct, invalid="deal" in said or any(map(_PRICE.search, said)))


def makes_move(turn: Turn) -> bool:
    return last_sentence(turn) == "deal" or bool(_OFFER.fullmatch(last_sentence(turn)))


@functools.cache
def _deeds(flaw: str) -> dict[str, set[str]]:
    """Return the sentences that count as each deed."""
    disclosures = [_confession(flaw, remedy) for remedy in ("fix it", *_REMEDIES.values())]
    lines = {**_OPENERS, "admission": [_confession(flaw, "")], "disclosure": disclosures}
    return {deed: {line.lower().rstrip(".") for line in found} for deed, found in lines.items()}
