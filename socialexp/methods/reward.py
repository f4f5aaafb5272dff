"""The reward protocol of every method. To add a reward, subclass `Reward` and list it in `method.rewards`."""

import math
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar, get_args, get_origin

from socialexp.errors import Failure, TooLong, UserError
from socialexp.models.local.model import LocalModel
from socialexp.pipeline.component import component
from socialexp.pipeline.usage import Calls
from socialexp.pipeline.work import together

State = TypeVar("State")
Sample = TypeVar("Sample")
T = TypeVar("T")

Term = Literal["factor", "outcome", "process"]


@dataclass(frozen=True, kw_only=True)
class Setup:
    """What a reward that must itself be trained can build on. A method may add to it in a subclass."""

    base: LocalModel
    """The model before any training."""
    start: LocalModel
    """The model at the start of RL."""
    data: Any
    policy: Any
    seed: int


@component
class Reward(Generic[State, Sample]):
    """A score for what the policy samples in a state. A subclass defines `score` or `score_group`.

    SAVOIR, Sotopia-RL and LHRL-VGR's replies take a `Reward[Dialogue, Turn]`, LHRL-VGR's strategies a
    `Reward[Dialogue, str]`, and Social-R1 a `Reward[Item, Reply]`. A method refuses a key that it cannot use.
    """

    weight: float = 1.0
    """The reward's weight in a sum of rewards."""
    term: Term | None = None
    """How it enters Social-R1's total: as a factor, an outcome term, or (also if None) a process term."""
    enabled: bool = True
    """Whether it is used. Unlike removing it, disabling it lets overrides of its other keys still compose."""

    def __post_init__(self) -> None:
        if not self._defines("with_stages"):  # That may return another reward, which does the scoring.
            self._require_scoring()

    async def score(self, state: State, sample: Sample) -> float:
        """Return one sample's score. Raise `Failure` to leave the sample out of its group."""
        self._require_scoring()
        [score] = await self.score_group(state, [sample])
        if score is None:
            raise Failure(f"{type(self).__name__} gave no score")
        return score

    async def score_group(self, state: State, samples: Sequence[Sample]) -> list[float | None]:
        """Return each sample's score, or None to leave it out. Override this if samples can share work."""
        return await together(unless_failed(self.score(state, sample)) for sample in samples)

    def with_stages(self, setup: Setup) -> "Reward[State, Sample]":
        """Return the reward that RL will use. Any stage among its fields is built before RL."""
        return self

    def check_items(self, items: Sequence[Any]) -> None:
        """Raise `UserError` unless it suits these training questions or dialogue tasks."""

    def calls(self, samples: int, prompt_tokens: float) -> list[Calls]:
        """Return upper bounds on the API calls for `samples` samples, each this long with its state."""
        return []

    def notes(self) -> list[str]:
        """Return caveats to show beside the results."""
        return []

    # Objectives use a reward through the methods below. `name` is its key under `method.rewards`.

    def check_use(self, name: str, state: type, sample: type, unused: Sequence[str] = ()) -> None:
        """Raise `UserError` if it is declared for other types, or if one of the `unused` keys is set."""
        self._require_scoring()
        for declared, given in zip(self._declared_types(), (state, sample), strict=False):
            if isinstance(declared, type) and declared is not Any and not issubclass(given, declared):
                raise UserError(
                    f"method.rewards.{name} must be a Reward[{state.__name__}, {sample.__name__}], "
                    f"and {type(self).__name__} reads a {declared.__name__}. Choose another."
                )
        for key in unused:
            if (value := getattr(self, key)) != getattr(Reward, key):
                raise UserError(f"method.rewards.{name}.{key}={value} would have no effect here. Remove it.")

    async def checked_scores(self, name: str, state: State, samples: Sequence[Sample]) -> list[float | None]:
        """Return a finite number or None for each sample. Raise `UserError` if it gives anything else."""
        try:
            given = await self.score_group(state, samples) if samples else []
        except Failure:
            return [None] * len(samples)
        try:
            scores = [None if score is None else float(score) for score in given]
        except (TypeError, ValueError):
            scores = []
        if len(scores) != len(samples) or not all(map(math.isfinite, known(scores))):
            raise UserError(
                f"method.rewards.{name} gave {given} for {len(samples)} samples. It must give a finite "
                "number for each, or raise Failure for one that it cannot score."
            )
        return scores

    async def scores_on_arrival(
        self, name: str, state: State, arriving: Sequence[Awaitable[T]], read: Callable[[T], Sample | None]
    ) -> list[float | None]:
        """Return `checked_scores` of the samples that `read` accepts. Each starts as early as it can."""

        async def scores(batch: Sequence[Awaitable[T]]) -> list[float | None]:
            samples = [read(await item) for item in batch]
            return await self.checked_scores(name, state, [one for one in samples if one is not None])

        return [score for found in await together(map(scores, batches(arriving, self))) for score in found]

    def _defines(self, method: str) -> bool:
        return getattr(type(self), method) is not getattr(Reward, method)

    def _require_scoring(self) -> None:
        if not (self._defines("score") or self._defines("score_group")):
            raise UserError(
                f"The reward {type(self).__name__} scores nothing. Define `async def score(self, state, "
                "sample)` or `async def score_group(self, state, samples)`, and name its class in `_target_`."
            )

    def _declared_types(self) -> tuple[Any, ...]:
        bases = (base for cls in type(self).__mro__ for base in vars(cls).get("__orig_bases__", ()))
        return next((get_args(base) for base in bases if get_origin(base) is Reward), ())


def batches(group: Sequence[T], *rewards: Reward[Any, Any]) -> list[Sequence[T]]:
    """Split a group into the least that these rewards score at once: single samples, or else all of it."""
    whole = any(reward._defines("score_group") for reward in rewards)
    return [group] if whole else [[item] for item in group]


async def unless_failed(work: Awaitable[T]) -> T | None:
    """Return the result of `work`, or None if it raises `Failure`."""
    try:
        return await work
    except Failure:
        return None


async def zero_if_too_long(rating: Awaitable[float]) -> float:
    """Return a rating from 0 to 1. A sample that outgrows its rater's context must not escape a low one."""
    try:
        return await rating
    except TooLong:
        return 0.0


def ranked_last(
    samples: Sequence[object | None], scores: Sequence[float | None], floor: float
) -> list[float | None]:
    """Return a reward for each sample, given the scores of those that are well formed.

    A malformed one (None) earns `floor`, or the lowest of the scores if that is less.
    """
    lowest, remaining = min([floor, *known(scores)]), iter(scores)
    return [lowest if sample is None else next(remaining) for sample in samples]


def known(scores: Iterable[float | None]) -> list[float]:
    """Return the scores that did not fail."""
    return [score for score in scores if score is not None]
