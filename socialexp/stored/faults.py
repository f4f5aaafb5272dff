"""Finding reasoning that an earlier release stored as if a model had said it."""

from pathlib import Path

from socialexp.io.files import load_jsonl
from socialexp.models.reasoning import holds_reasoning


def leak_in(episodes: Path) -> str | None:
    """Return a stage's `stored_fault` if a turn in this file of episodes holds reasoning, or else None."""
    turns = (turn for episode in load_jsonl(episodes) for turn in episode["turns"])
    leaked = any(holds_reasoning(turn["text"]) for turn in turns)
    return "an earlier release took a model's reasoning for speech" if leaked else None
