"""TextArena's SimpleNegotiation. TextArena reads the moves, writes the messages and names the winner.

It needs `pip install textarena`, and no network.
"""

import functools
import random
from typing import ClassVar, NamedTuple

import textarena

from socialexp import Count, Dialogue, Game, Rating, Scores, Task, Turn, component

ENVIRONMENT = "SimpleNegotiation-v0-raw"


@component
class Trading(Game):
    name = "textarena_trading"
    scales: ClassVar = {"reward": (-1, 1)}
    retries = 0  # TextArena asks again itself, through `next_seat` and `message`.

    first_seed: int
    games: Count

    def tasks(self) -> list[Task]:
        return [
            self.task(f"trading-{seed}", "Two players trade resources.", prompts(seed), seed=seed)
            for seed in range(self.first_seed, self.first_seed + self.games)
        ]

    @classmethod
    def briefing(cls, task: Task, seat: int) -> str:
        return task.goals[seat]

    @classmethod
    def next_seat(cls, dialogue: Dialogue) -> int:
        return replay(dialogue).player

    @classmethod
    def message(cls, dialogue: Dialogue) -> str:
        return replay(dialogue).news

    @classmethod
    def complaint(cls, dialogue: Dialogue, turn: Turn) -> str:
        return replay(dialogue.add(turn)).complaint

    @classmethod
    def over(cls, dialogue: Dialogue) -> bool:
        return bool(cls.outcome(dialogue))

    @classmethod
    def outcome(cls, dialogue: Dialogue) -> str:
        return replay(dialogue).outcome

    @classmethod
    def scores(cls, dialogue: Dialogue, seat: int) -> Scores:
        """TextArena's reward is 1 for a win, 0 for a draw and -1 for a loss."""
        reward = replay(dialogue).rewards[seat]
        return {"goal": Rating(5 * (reward + 1)), "reward": Rating(reward)}


class Position(NamedTuple):
    player: int
    news: str = ""
    """What the game has told that player since its last turn."""
    complaint: str = ""
    """What the game found wrong with the last turn."""
    outcome: str = ""
    rewards: tuple[int, int] = (0, 0)


def started(seed: int) -> textarena.Env:
    env, outer = textarena.make(ENVIRONMENT), random.getstate()
    env.reset(num_players=2, seed=seed)
    random.setstate(outer)  # TextArena seeds Python's shared generator.
    return env


def prompts(seed: int) -> list[str]:
    return [observations[0][1] for observations in started(seed).state.observations.values()]


@functools.lru_cache(maxsize=4096)
def replay(dialogue: Dialogue) -> Position:
    """Play the turns in a new environment. One out of order is skipped, and whoever leaves resigns."""
    env, kinds = started((dialogue.task.game or {})["seed"]), textarena.ObservationType
    state, complaint = env.state, ""
    for turn in dialogue.turns:
        if turn.kind == "leave":
            return Position(turn.seat, outcome="left", rewards=(1, -1) if turn.seat else (-1, 1))
        if turn.seat != state.current_player_id:
            continue
        env.get_observation()
        done, _ = env.step(turn.text)
        complaint = " ".join(
            text for _, text, kind in state.observations[turn.seat] if kind is kinds.GAME_ADMIN
        )
        if done:
            rewards, players = env.close()
            outcome = "turn limit"
            if players[turn.seat]["invalid_move"]:
                outcome, complaint = "invalid move", players[turn.seat]["reason"]
            return Position(turn.seat, "", complaint, outcome, (rewards[0], rewards[1]))
    player, observations = env.get_observation()
    news = [text for _, text, kind in observations if kind not in (kinds.PROMPT, kinds.PLAYER_ACTION)]
    return Position(player, "\n".join(news), complaint)
