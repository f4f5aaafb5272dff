"""Games and SOTOPIA tasks as environments: reset, then step with text."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from socialexp.cli.stored import RunConfig
from socialexp.dialogue.casting import Clone, judge_for, player_for
from socialexp.dialogue.data import DialogueData
from socialexp.dialogue.episodes import run_episode
from socialexp.dialogue.parties import Player, Seating
from socialexp.dialogue.partners import Panel, Past, Seated, members_of
from socialexp.dialogue.policy import DirectPolicy
from socialexp.dialogue.prompts import agent_messages
from socialexp.dialogue.state import Dialogue, Task, Turn
from socialexp.errors import UserError
from socialexp.evaluation.dialogue import DialogueBenchmark, Match, episode_metrics
from socialexp.io.hashing import derive_seed
from socialexp.models.messages import Message, Reply
from socialexp.pipeline.component import component
from socialexp.python.agent import Agent
from socialexp.python.commands import Folder, config_of
from socialexp.python.items import ScoredEpisode
from socialexp.python.session import HoldsModels, Session
from socialexp.tasks.names import key_of

Split = Literal["test", "train", "validation"]

_EVALUATION_KEYS, _TRAINING_KEYS = {"benchmark", "partner", "judge"}, {"data", "train_partner", "train_judge"}


@dataclass(frozen=True)
class Observation:
    """An episode as it stands when it is your turn, or when it is over."""

    dialogue: Dialogue
    """The whole state, with both goals and a game's hidden terms. Show a policy only `messages` or `text`."""
    seat: int
    """The seat that you play next."""
    seed: int
    """The seed with which an evaluation would sample this turn."""
    episode: ScoredEpisode | None = None
    """The finished episode, or None until it is over."""

    @property
    def done(self) -> bool:
        return self.episode is not None

    @property
    def reward(self) -> float | None:
        """The goal score, from 0 to 10. It is None until the end, and if the partner or judge failed."""
        return self.metrics.get("goal")

    @property
    def metrics(self) -> Mapping[str, float]:
        return self.episode.metrics if self.episode else {}

    @property
    def messages(self) -> list[Message]:
        """The chat that asks for your turn: your briefing, then all that you have heard and said."""
        return agent_messages(self.dialogue, self.seat)

    @property
    def text(self) -> str:
        """What is new in `messages` since your last turn. Before your first, that includes the briefing."""
        messages = self.messages
        last = max((i for i, message in enumerate(messages) if message["role"] == "assistant"), default=-1)
        return "\n\n".join(message["content"] for message in messages[last + 1 :])


class _YourTurn(Exception):
    """Leaves the turn loop when it asks for a turn that the caller has yet to give."""

    def __init__(self, dialogue: Dialogue, seed: int) -> None:
        self.dialogue, self.seed = dialogue, seed


@component
class _Caller(Player):
    """The player who makes these attempts at the turn at `index`, and waits when asked for any other."""

    index: int = -1
    attempts: Sequence[str | Turn] = ()

    async def act(self, dialogue: Dialogue, seed: int) -> Turn:
        if len(dialogue.turns) != self.index or len(dialogue.rejected) == len(self.attempts):
            raise _YourTurn(dialogue, seed)
        if isinstance(action := self.attempts[len(dialogue.rejected)], Turn):
            return replace(action, seat=dialogue.next_seat)
        return DirectPolicy().read(Reply(action), dialogue.next_seat)


class Environment(HoldsModels):
    """One episode at a time, through the turn loop, the partner and the judge of an evaluation."""

    def __init__(self, benchmark: DialogueBenchmark, seed: int, session: Session) -> None:
        self._benchmark, self._seed, self._session = benchmark, seed, session
        session.check(benchmark)
        self._matches = {match.id: match for match in benchmark.matches()}
        self._playing: tuple[Match, int, Observation] | None = None

    def __repr__(self) -> str:
        return f"Environment({self._benchmark.name!r}, {len(self._matches)} tasks)"

    @property
    def tasks(self) -> dict[str, Task]:
        """The tasks by the id of their episode, which also names your seat."""
        return {name: match.task for name, match in self._matches.items()}

    def reset(self, task: str | int = 0, seed: int | None = None) -> Observation:
        """Begin an episode of `tasks`, by id or index. The partner's seed is by default the config's."""
        try:
            match = self._matches[task] if isinstance(task, str) else list(self._matches.values())[task]
        except LookupError:
            raise UserError(
                f"There is no task {task!r}. Give an index below {len(self._matches)}, or an id in .tasks."
            ) from None
        seed = derive_seed(self._seed if seed is None else seed, match.id)
        return self._play(match, seed, (), _Caller())

    def step(self, action: str | Turn) -> Observation:
        """Take your turn, and play on until your next or the end. Text is read as a model's reply would be.

        Text that holds no action forfeits the episode. After an invalid move, the game asks you again.
        """
        if not isinstance(action, str | Turn):
            raise TypeError(f"An action is a string or a Turn, and not {action!r}.")
        if not self._playing or self._playing[2].done:
            raise UserError("No episode is under way. Call reset() first.")
        match, seed, now = self._playing
        turns, attempts = now.dialogue.turns, (*now.dialogue.rejected, action)
        return self._play(match, seed, turns, _Caller(index=len(turns), attempts=attempts))

    def fork(self) -> "Environment":
        """Return an environment at the same point of the same episode, which shares this one's models."""
        return copy.copy(self)

    def _play(self, match: Match, seed: int, turns: tuple[Turn, ...], caller: _Caller) -> Observation:
        benchmark = self._benchmark
        _, partner = player_for(benchmark.partner, caller, benchmark.max_tokens).drawn(seed)
        seating = Seating.of(match.task, caller, partner, match.seats)
        judge, rules = judge_for(benchmark.judge), benchmark.rules
        try:
            played = self._session.call(run_episode, match.id, match.task, seating, judge, rules, seed, turns)
        except _YourTurn as waiting:
            now = Observation(waiting.dialogue, waiting.dialogue.next_seat, waiting.seed)
        else:
            metrics, ending = episode_metrics(played, match.seats), rules.ending(played.dialogue)
            episode = ScoredEpisode(**vars(played), seats=match.seats, metrics=metrics, ending=ending)
            now = Observation(played.dialogue, match.seats[0], seed, episode)
        self._playing = match, seed, now
        return now


def environment(
    *overrides: str, split: Split = "test", partner: Agent | None = None, config_dir: Folder | None = None
) -> Environment:
    """Return the dialogues that a command with these overrides would play, with you as the agent.

    The split "test" is `benchmark`, with `partner` and `judge`. The splits "train" and "validation" are
    `data` from both seats, with `train_partner` and `train_judge`. A `partner` agent takes the other seat.
    """
    _check_split(split, overrides)
    config = config_of(overrides, config_dir)
    benchmark = config.build("benchmark") if split == "test" else _on_data(config, split)
    if not isinstance(benchmark, DialogueBenchmark):
        raise UserError(f"benchmark={benchmark.name} has no dialogues to play. Choose a game or SOTOPIA.")
    role = benchmark.partner.role
    if partner:
        benchmark = replace(benchmark, partner=Seated(role=role, player=partner.player))
    elif isinstance(benchmark.partner, Panel):
        raise UserError(f"An environment has one partner at a time, so {role} cannot be a panel. Choose one.")
    elif needy := [one for one in members_of(benchmark.partner) if isinstance(one, Clone | Past)]:
        role = needy[0].role
        raise UserError(
            f"{role}={needy[0].label()} needs a trained model. Pass one, as in "
            f"partner=socialexp.load(FOLDER).agent, or "
            f"set {role} to self (you play both seats), rules, local or api."
        )
    return Environment(benchmark, config.values["seed"], Session(config))


def _check_split(split: str, overrides: Sequence[str]) -> None:
    if split not in ("test", "train", "validation"):
        raise UserError(f"There is no split {split!r}. Choose test, train or validation.")
    given = {key_of(str(item)).partition(".")[0] for item in overrides}
    used, unused = (
        (_EVALUATION_KEYS, _TRAINING_KEYS) if split == "test" else (_TRAINING_KEYS, _EVALUATION_KEYS)
    )
    # A whole command's overrides name both halves. One half alone is meant to be played.
    if given & unused and not given & {*used, "experiment", "variant", "method"}:
        raise UserError(
            f"split={split!r} reads {', '.join(sorted(used))}, so {min(given & unused)} would have no "
            "effect. Set those, or choose another split."
        )


def _on_data(config: RunConfig, split: str) -> DialogueBenchmark:
    data = config.build("data")
    if not isinstance(data, DialogueData):
        raise UserError(f"data={data.name} has no dialogues to play. Choose a game or SOTOPIA-pi.")
    if not (source := data.task_set if split == "train" else data.validation):
        raise UserError(f"data={data.name} has no validation tasks.")
    shared = {
        key: getattr(data, key) for key in ("name", "partner", "judge", "max_turns", "stale", "max_tokens")
    }
    return DialogueBenchmark(source=source, seats="both", **shared)
