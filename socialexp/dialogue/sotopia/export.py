"""Writing episodes in SOTOPIA's export format. `export_reading` reads them back."""

from collections.abc import Sequence
from typing import Any

from socialexp.dialogue.dimensions import with_overall
from socialexp.dialogue.episodes import Episode
from socialexp.dialogue.parties import Scores
from socialexp.dialogue.prompts import briefing
from socialexp.dialogue.state import Character, Turn

ENVIRONMENT = "Environment"
PASSED, LEFT = "did nothing", "left the conversation"
PERSONALITY, SECRETS = "Personality and values description:", "'s secrets:"


def export_record(episode: Episode, models: Sequence[str]) -> dict[str, Any]:
    """Return the episode as a SOTOPIA export record. `models` names the judge, then each seat's model.

    Thinking and strategy are left out. A failed episode has no rewards, rather than zeros.
    The last four keys are our additions.
    """
    task, names = episode.task, [character.name for character in episode.task.characters]
    rewards = [_rewards(seat) for seat in episode.scores] if episode.scores else None
    hidden = f' <p viewer="environment">{task.judge_notes}</p>' if task.judge_notes else ""
    return {
        "episode_id": episode.id,
        "environment_id": task.scenario_id,
        "experiment_model_name_pairs": list(models),
        "scenario": task.scenario + hidden,
        "agents_background": {character.name: _background(character) for character in task.characters},
        "social_goals": dict(zip(names, task.goals, strict=True)),
        "raw_messages": _rounds(episode, names),
        "social_interactions": "\n\n".join(_line(turn, names) for turn in episode.turns),
        "reasoning": "".join(_comments(seat, scores) for seat, scores in enumerate(episode.scores or ())),
        "rewards": rewards,
        "task_id": task.id,
        "relationship": task.relationship,
        "error": episode.error,
        "forfeit": episode.dialogue.forfeit or None,
    }


def _background(character: Character) -> str:
    first_name = character.name.split()[0]
    return (
        f"{character.public} {PERSONALITY} {character.personality} {first_name}{SECRETS} {character.secret}"
    )


def _rounds(episode: Episode, names: Sequence[str]) -> list[list[list[str]]]:
    """Return `raw_messages`: a round has both agents' observations, then actions. The idle one passes."""
    told = [briefing(episode.task, seat) for seat in (0, 1)]
    rounds = []
    for index, turn in enumerate(episode.turns):
        actions = [
            [name, ENVIRONMENT, _action(turn) if name == names[turn.seat] else PASSED] for name in names
        ]
        rounds.append([[ENVIRONMENT, *pair] for pair in zip(names, told, strict=True)] + actions)
        told = [f"Turn #{index}: {_line(turn, names)}\n"] * 2
    return [*rounds, [[ENVIRONMENT, *pair] for pair in zip(names, told, strict=True)]]


def _action(turn: Turn) -> str:
    match turn.kind:
        case "speak":
            return f'said: "{turn.text}"'
        case "none":
            return PASSED
        case "leave":
            return f'{LEFT}: "{turn.text}"' if turn.text else LEFT
        case _:
            return f"[{turn.kind}] {turn.text}"


def _line(turn: Turn, names: Sequence[str]) -> str:
    """Format a turn on one line, so that its text cannot forge another turn. A pass is an empty line."""
    if turn.kind == "none":
        return ""
    return f"{names[turn.seat]}{'' if turn.kind == 'speak' else ':'} {_one_line(_action(turn))}"


def _rewards(scores: Scores) -> dict[str, float]:
    return {"overall_score" if name == "overall" else name: v for name, v in with_overall(scores).items()}


def _comments(seat: int, scores: Scores) -> str:
    reasons = "".join(f"{name}: {_one_line(rating.reason)}\n" for name, rating in scores.items())
    return f"Agent {seat + 1} comments:\n{reasons}"


def _one_line(text: str) -> str:
    return " ".join(text.split())
