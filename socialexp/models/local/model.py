"""A model that runs in this process or on its engine. Nothing heavy is imported until its first request."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, Literal

import pydantic

from socialexp.models.local import devices
from socialexp.models.local.settings import LocalSettings
from socialexp.models.messages import Message, Reply, Request
from socialexp.models.rating import Rating, Scale, label_request
from socialexp.models.reasoning import opens_other_markup
from socialexp.pipeline import code, deferral, runtime, trial
from socialexp.pipeline.component import Positive, component, unkeyed
from socialexp.pipeline.usage import Calls, local_calls
from socialexp.pipeline.work import together

if TYPE_CHECKING:
    from socialexp.models.local.decoder import Decoder
    from socialexp.models.local.vllm.served import ServedModel


@component
class LocalModel(LocalSettings):
    """A local chat model. `name` is a hub id, or the folder of a model, a PEFT adapter or a trained run."""

    is_free = True

    cache_replies: bool = unkeyed(True)
    """Whether to cache replies on disk. A tiny model regenerates a reply faster than a disk stores it."""
    scoring: Literal["probabilities", "json"] = "probabilities"
    """How it rates as a judge: by the expected score under its token probabilities, or by writing JSON.

    The JSON holds a reason and a score for each scale.
    """
    reliable_from_billions: Positive = unkeyed(7.0)
    """A judge with fewer parameters than this, in billions, adds a warning to its results."""

    def identity(self) -> Any:
        settings = [self.dtype, self.thinking, self.context, *self.engine_identity()]
        # Where the template opens the reasoning, a stored reply begins with that opening.
        key = ("opens", self._weights_identity())
        if runtime.current().shared(key, lambda: opens_other_markup(self.weights().chat_template())):
            settings.append("opened reasoning")
        identity = [self._weights_identity(), *settings]
        return [*identity, edits] if (edits := code.digests([LocalModel])) else identity

    def _weights_identity(self) -> tuple[str, ...]:
        key = ("weights", self.name, self.revision, self.trained and self.trained.key)
        return runtime.current().shared(key, lambda: (*self.weights().identity(), *self.adaptations()))

    def check(self) -> None:
        super().check()
        from socialexp.models.local import loading

        key = ("tensors fit", self.name, self.revision, self.engine)
        runtime.current().shared(key, lambda: loading.check_tensors(self))

    def check_trainable(self) -> None:
        """Raise `UserError` if it starts from an adapter that does not agree with `lora`."""
        if (start := self.known_files()) and start.adapter:
            from socialexp.models.local import loading

            loading.check_trainable(self)

    def notes(self) -> list[str]:
        if (count := self.parameters()) >= self.reliable_from_billions * 1e9:
            return []
        return [
            f"The {self.role.replace('_', ' ')} is {self.name}, with {count / 1e6:,.0f} million parameters. "
            "A judge this small is not reliable: its scores show that the run works, not how good a model is."
        ]

    def calls(self, count: int, prompt_tokens: float, completion_tokens: float) -> list[Calls]:
        return local_calls(Calls(self.role, self.name, count, prompt_tokens, completion_tokens, None))

    @property
    def omits_reasons(self) -> bool:
        return not self.explains and self.scoring == "json"

    def attempts_at(self, request: Request) -> int:
        return self.attempts if request.temperature else 1  # Greedy decoding would only repeat itself.

    async def generate(self, request: Request) -> Reply:
        [reply] = await trial.watched(self, await self.sampler()).sample(request, 1)
        return reply

    async def rate(self, messages: Sequence[Message], scales: Mapping[str, Scale]) -> dict[str, Rating]:
        if self.scoring == "json":
            return await super().rate(messages, scales)
        # The scales are rated concurrently, so that their common prefix is computed only once.
        scores = await together(self._expected_score(messages, scale) for scale in scales.values())
        return {name: Rating(score) for name, score in zip(scales, scores, strict=True)}

    async def _expected_score(self, messages: Sequence[Message], scale: Scale) -> float:
        request, values = label_request(messages, scale), range(scale.low, scale.high + 1)
        labels = [str(value) for value in values]

        async def fetch() -> list[float]:
            shares, prompt_tokens = await (await self.sampler()).choose(request, labels)
            self.count(Reply("", prompt_tokens=prompt_tokens))
            return shares

        question = {"labels": labels, **request.keyed()}
        if runtime.current().shared(("reasons", self._weights_identity()), lambda: self.reasons(False)):
            question["after"] = "reasoning"
        with self.tallied(request):
            shares = await self.cached(question, fetch)
        mean = sum(value * share for value, share in zip(values, shares, strict=True))
        return min(max(mean, scale.low), scale.high)  # Rounding must not carry it off the scale.

    @property
    def _keeps_replies(self) -> bool:
        # An item that waits for a batch runs again, and must come to the dialogues that were judged.
        return self.cache_replies or deferral.backlog() is not None

    def _load(self, key: str, question: Any) -> Any | None:
        return super()._load(key, question) if self._keeps_replies else None

    def _prepare_store(self) -> None:
        if self._keeps_replies:
            super()._prepare_store()

    async def _store(self, key: str, answer: Any) -> None:
        if self._keeps_replies:
            await super()._store(key, answer)

    async def sampler(self) -> "Decoder | ServedModel":
        """Return what generates its replies in this stage, with no reply cache in between."""
        if not self.engine:
            return self._decoder()
        from socialexp.models.local.vllm.served import served

        return await served(self, self._weights_identity())

    def _decoder(self) -> "Decoder":
        key = ("decoder", self._weights_identity(), self.dtype, devices.resolve(self.device))
        return runtime.current().shared(key, self.new_decoder).for_role(self.thinking, self.context)

    def new_decoder(self) -> "Decoder":
        """Load the model into a decoder that no role shares."""
        from socialexp.models.local import frozen, loading

        return loading.decoder(self, frozen.load(self))


def _without_engine(model: LocalModel) -> LocalModel:
    return replace(model, engine=None, generates=False) if model.engine else model


NotGenerating = Annotated[LocalModel, pydantic.AfterValidator(_without_engine)]
"""The model of a stage that only trains it. Its engine is dropped, so the stage is shared by all engines."""
