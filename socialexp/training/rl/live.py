"""The policy in training as a chat model, and the count of what RL samples from it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from socialexp.models.chat import ChatModel
from socialexp.models.messages import Reply, Request
from socialexp.pipeline import runtime
from socialexp.pipeline.component import component
from socialexp.pipeline.usage import Calls, local_calls
from socialexp.training.rl.objective import Deliver, Sampler, streamed

T = TypeVar("T")


@dataclass(frozen=True)
class Tallied:
    """A sampler that adds each reply to the usage of the role "model"."""

    sampler: Sampler

    async def sample(self, request: Request, count: int) -> list[Reply]:
        return _counted(await self.sampler.sample(request, count))

    async def stream(self, request: Request, count: int, deliver: Deliver) -> list[Reply]:
        return _counted(await streamed(self.sampler, request, count, deliver))


def _counted(replies: list[Reply]) -> list[Reply]:
    tally = runtime.current().usage["model"]
    tally.calls += len(replies)
    tally.prompt_tokens += sum(len(reply.prompt_ids) for reply in replies)
    tally.completion_tokens += sum(len(reply.token_ids) for reply in replies)
    return replies


@component
class LiveModel(ChatModel):
    """A chat model over the policy in training. Its weights change every step, so no reply is cached."""

    name: str = "policy"
    sampler: Any
    """The learner's `Sampler`."""

    def calls(self, count: int, prompt_tokens: float, completion_tokens: float) -> list[Calls]:
        return local_calls(Calls(self.role, self.name, count, prompt_tokens, completion_tokens, None))

    def identity(self) -> Any:
        return self.name

    async def generate(self, request: Request) -> Reply:
        [reply] = await self.sampler.sample(request, 1)
        return reply

    def count(self, reply: Reply) -> None:
        if not isinstance(self.sampler, Tallied):
            super().count(reply)

    async def cached(self, question: Any, fetch: Callable[[], Awaitable[T]]) -> T:
        return await fetch()


IN_TRAINING = LiveModel(name="in training", sampler=None)
"""The policy in training, for a plan of its calls."""
