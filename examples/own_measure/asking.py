"""A measure of your own: how often the agent asks a question."""

from statistics import fmean

from socialexp import Dialogue, Measure, component


@component
class Questions(Measure):
    scale = (0, 1)
    meaning = "the share of the agent's turns that ask something."

    def value(self, dialogue: Dialogue, seat: int) -> float | None:
        said = [turn.text for turn in dialogue.turns if turn.seat == seat and turn.kind == "speak"]
        return fmean("?" in text for text in said) if said else None
