"""Our rewards as plain functions, called as TRL's `GRPOTrainer` calls one.

TRL passes `prompts`, `completions`, `completion_ids`, each other column of the data set, `trainer_state` and
`log_metric`, all by name. A prompt is a string or a chat, and a completion then a string or a list of one
message. TRL leaves a completion out of its group if all its rewards are None.
"""

import copy
import dataclasses
import json
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable, Sequence
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any, TypeVar

from socialexp.cli.stored import RunConfig
from socialexp.dialogue.actions import write_action
from socialexp.dialogue.policy import DirectPolicy
from socialexp.errors import Unreadable, UserError
from socialexp.io.libraries import require
from socialexp.methods.credit.objective import SingleTurn
from socialexp.methods.credit.stages import FILE
from socialexp.methods.partners import with_clones
from socialexp.methods.reinforcement import Shuffled
from socialexp.methods.reward import known, unless_failed
from socialexp.methods.social_r1.objective import ReasoningObjective
from socialexp.models.messages import Message, Reply, Request, user
from socialexp.pipeline.work import together
from socialexp.python.scoring import AnswerScoring, TurnScoring
from socialexp.python.session import HoldsModels, Session
from socialexp.training.reward_model.settings import FOLDER
from socialexp.training.reward_model.stage import RewardModel, score
from socialexp.training.rl.objective import Step
from socialexp.training.rl.stage import Grpo

if TYPE_CHECKING:
    import datasets

T = TypeVar("T")

Text = str | list[Any]
"""A prompt or a completion, in TRL's standard or its conversational format."""


class RewardFunction(HoldsModels):
    """The reward that our own RL would give each completion, or one of its `parts`."""

    def __init__(
        self, scoring: TurnScoring | AnswerScoring, tokenizer: Any, session: Session, name: str
    ) -> None:
        self._scoring, self._tokenizer, self._session = scoring, tokenizer, session
        self._part: str | None = None
        self.__name__ = name  # TRL names its curves after this.

    @property
    def parts(self) -> dict[str, "RewardFunction"]:
        """Each reward under `method.rewards` as a function by itself, without its weight."""
        parts = {name: copy.copy(self) for name in self._scoring.objective.rewards}
        for name, part in parts.items():
            part._part = part.__name__ = name
        return parts

    def dataset(self, states: Sequence[Any] | None = None, seed: int = 0) -> "datasets.Dataset":
        """Return TRL's `train_dataset`: each "prompt" as a chat, with the "state" that the reward reads.

        `states` are your own `Dialogue`s or `Item`s. By default they are those of our own RL, and `seed` then
        shuffles each question's options.
        """
        datasets = require("datasets", "A data set for TRL")

        async def rows() -> list[dict[str, Any]]:
            scoring: Any = self._scoring
            return [
                {
                    "prompt": list(self._request(state).messages),
                    "state": scoring.write(state),
                }
                for state in (scoring.states(seed) if states is None else states)
            ]

        return datasets.Dataset.from_list(self._session.call(rows))

    def __call__(
        self,
        prompts: Sequence[Text],
        completions: Sequence[Text],
        completion_ids: Sequence[Sequence[int]] | None = None,
        state: Sequence[str] | None = None,
        trainer_state: Any = None,
        log_metric: Callable[[str, float], None] | None = None,
        **other_columns: Any,
    ) -> list[float | None]:
        """Return each completion's reward, or None where a judge's call failed.

        Completions of one state are a group. Without `completion_ids`, none counts as cut off, and without
        `trainer_state`, a curriculum is at its end.
        """
        if state is None:
            raise UserError('This reward reads a column "state". Make the data set with its .dataset().')
        ids = [None] * len(completions) if completion_ids is None else completion_ids
        given = list(zip(prompts, completions, ids, strict=True))
        step = Step(trainer_state.global_step, trainer_state.max_steps, 0) if trainer_state else Step(0, 1, 0)
        by_part: dict[str, list[float | None]] = defaultdict(list)

        async def group(written: str, members: list[tuple[Any, ...]]) -> list[float | None]:
            read: Any = self._scoring.read(written)
            replies = [_reply(self._tokenizer, self._request(read), *member) for member in members]
            if self._part:
                return await self._scoring.part(self._part, read, replies)
            totals, rows = await self._scoring.totals(read, replies, step)
            for name, value in (entry for row in rows for entry in row.items()):
                by_part[name].append(value)
            return totals

        rewards = self._session.call(_by_group, state, given, group)
        for name, values in by_part.items():
            if log_metric and (scores := known(values)):
                log_metric(f"rewards/{self.__name__}/{name}", fmean(scores))
        return rewards

    def _request(self, state: Any) -> Request:
        return self._scoring.objective.policy.request(state, 0)


def _reply(
    tokenizer: Any, request: Request, prompt: Text, completion: Text, ids: Sequence[int] | None
) -> Reply:
    """Return the reply that our own sampler would have made of these tokens.

    TRL's text will not do where there are ids: it lacks special tokens, and may lack the reasoning.
    """
    from socialexp.models.local import tokens
    from socialexp.models.local.prompter import Prompter, stop_ids

    if not ids:
        text = _text(completion)
        return Reply(text, completion_tokens=len(tokens.reply_ids(tokenizer, text)))
    shown = (
        prompt if isinstance(prompt, str) else tokens.prompt_text(tokenizer, prompt, bool(request.thinking))
    )
    prompter = Prompter(tokenizer, False, 0, stop_ids(tokenizer, tokenizer.pad_token_id))
    return prompter.reply(shown, (), tuple(ids))


def _text(completion: Text) -> str:
    if isinstance(completion, str):
        return completion
    reasoning, content = completion[-1].get("reasoning_content"), completion[-1].get("content") or ""
    return f"<think>{reasoning}</think>{content}" if reasoning else content


async def _by_group(
    keys: Sequence[Hashable],
    items: Sequence[T],
    work: Callable[[Any, list[T]], Awaitable[list[float | None]]],
) -> list[float | None]:
    """Score the items that share a key together, and all groups at once. Return the scores in order."""
    groups: dict[Hashable, list[T]] = defaultdict(list)
    for key, item in zip(keys, items, strict=True):
        groups[key].append(item)
    scores = await together(work(key, members) for key, members in groups.items())
    waiting = dict(zip(groups, map(iter, scores), strict=True))
    return [next(waiting[key]) for key in keys]


@dataclasses.dataclass(frozen=True)
class _StoredRewardModel:
    """The reward model in a run's folder. It scores as the stage that trained it does, with no cache."""

    folder: Path
    device: str

    def check(self) -> None:
        if not self.folder.is_dir():
            raise UserError(
                f"There is no {self.folder}. Copy the whole run folder, or run its command again."
            )

    async def score(self, messages: Sequence[Message], replies: Sequence[str]) -> list[float]:
        return await score(self.folder, messages, replies, self.device)


class RewardModelFunction(HoldsModels):
    """A dialogue method's reward model, for prompts of any origin. It predicts credit, from 0 to 10."""

    def __init__(self, config: RunConfig, run_dir: Path) -> None:
        if not all((run_dir / name).exists() for name in (FOLDER, FILE)):
            raise UserError(
                f"{run_dir} holds no reward model of savoir or sotopia_rl. That of social_r1 is "
                '.reward(tokenizer).parts["content"].'
            )
        device = config.values["method"]["reward_model"].get("device") or config.values["model"]["device"]
        self._model, self._session = _StoredRewardModel(run_dir / FOLDER, device), Session(config)
        self.__name__ = "reward_model"

    def __call__(
        self, prompts: Sequence[Text], completions: Sequence[Text], **other_columns: Any
    ) -> list[float | None]:
        """Return each completion's score, or None if it holds no action or is too long for the model.

        A prompt that is a string is one user message, to which the model's own chat template is applied.
        """
        chats = [
            json.dumps([user(prompt)] if isinstance(prompt, str) else list(prompt)) for prompt in prompts
        ]
        return self._session.call(_by_group, chats, completions, self._group)

    async def _group(self, chat: str, completions: list[Text]) -> list[float | None]:
        actions = [_action(_text(completion)) for completion in completions]
        distinct = list(dict.fromkeys(filter(None, actions)))
        scores = await unless_failed(self._model.score(json.loads(chat), distinct)) if distinct else None
        return [scores[distinct.index(action)] if scores and action else None for action in actions]


def _action(text: str) -> str | None:
    """Return a completion in the form that the reward model was trained on."""
    try:
        return write_action(DirectPolicy().read(Reply(text), seat=0))
    except Unreadable:
        return None


def reward_of(config: RunConfig, tokenizer: Any, run_dir: Path | None) -> RewardFunction:
    """Return the reward of a config's RL. Its reward model is that in `run_dir`, or else the cache's."""
    if not hasattr(tokenizer, "decode"):
        raise TypeError(f"tokenizer must be the policy's transformers tokenizer, and not {tokenizer!r}.")
    method = config.build("method")
    model, seed = config.build("model"), config.values["seed"]
    method = with_clones(method, method, model, config.build("policy").dialogue, seed)
    rl = getattr(method.train(model, seed).trained, "trained", None)
    objective: Any = rl.objective if isinstance(rl, Grpo) else None
    if isinstance(objective, Shuffled):
        objective = objective.objective
    if not isinstance(objective, SingleTurn | ReasoningObjective):
        raise UserError(
            f"This run of method={method.name} has no RL that rewards single replies, as that of savoir, "
            "sotopia_rl and social_r1 does. To reward whole episodes, use socialexp.environment."
        )
    if run_dir:
        objective = _from_folder(objective, run_dir)
    session = Session(config)
    session.check(*objective.rewards.values())
    scoring = (
        TurnScoring(objective, run_dir) if isinstance(objective, SingleTurn) else AnswerScoring(objective)
    )
    return RewardFunction(scoring, tokenizer, session, method.name)


def _from_folder(objective: Any, run_dir: Path) -> Any:
    """Return the objective with the run's own copy of its reward model, so that it outlives the cache."""
    copies = {name: copy.copy(reward) for name, reward in objective.rewards.items()}
    held = [
        (one, key, v) for one in copies.values() for key, v in vars(one).items() if isinstance(v, RewardModel)
    ]
    if all(stage is held[0][2] for _, _, stage in held):  # A run's folder has room for one.
        for reward, key, stage in held:
            device = stage.settings.device or stage.model.device
            vars(reward)[key] = _StoredRewardModel(run_dir / FOLDER, device)
    return dataclasses.replace(objective, rewards=copies)
