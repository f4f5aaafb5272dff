"""What a call to a server costs: at most, before it is sent, and in fact, once it is answered."""

import asyncio
import json
import math
import string
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from socialexp.models.api.completion import count_at
from socialexp.models.api.endpoint import Endpoint
from socialexp.models.messages import Reply, Request
from socialexp.pipeline import runtime
from socialexp.pipeline.spending.account import POLL_SECONDS, account

TOKENS_PER_MESSAGE = 8
"""An allowance for what a chat template puts around a message."""
SLOW_START = 3
"""Under a budget a model's first call goes alone, and each reply lets so many more be in flight."""

_PLAIN: bytes = (string.ascii_lowercase + " ").encode()


def most_tokens(text: str) -> int:
    """Return a generous count of a text's tokens, without a tokenizer.

    No token is shorter than a byte, and those of lower-case words are longer than three on average.
    """
    data = text.encode(errors="replace")
    other = len(data.translate(None, _PLAIN))
    return other + math.ceil((len(data) - other) / 3)


@dataclass
class _Experience:
    """What a server has shown of its billing. Some bill thinking beyond the limit, or their own preamble."""

    replies: int = 0
    in_flight: int = 0
    extra_prompt: int = 0
    extra_completion: int = 0

    def learn(self, reply: Reply, prompt: int, completion: int) -> None:
        """Allow in future for twice the most by which a reply has passed its request's limits."""
        self.replies += 1
        self.extra_prompt = max(self.extra_prompt, 2 * (reply.prompt_tokens - prompt))
        self.extra_completion = max(self.extra_completion, 2 * (reply.completion_tokens - completion))


def _experience(model: Endpoint) -> _Experience:
    return runtime.current().lasting(("billing", model.url, model.name), _Experience)


def _limits(model: Endpoint, request: Request) -> tuple[int, int]:
    """Return the most prompt and completion tokens that the request, as it is sent, asks to be billed for."""
    body = model.body(request)
    prompt = sum(most_tokens(sent["content"]) + TOKENS_PER_MESSAGE for sent in request.messages)
    if "response_format" in body:
        prompt += len(json.dumps(body["response_format"])) // 3
    completion = max(count_at(body, "max_tokens"), count_at(body, "max_completion_tokens"))
    return prompt, (completion or request.max_tokens) * (count_at(body, "n") or 1)


def greatest_cost(model: Endpoint, request: Request, batched: bool = False) -> float:
    """Return the most dollars that the request is taken to cost, which is what a budget reserves for it."""
    return _dearest(model, *_limits(model, request), batched)


def _dearest(model: Endpoint, prompt: int, completion: int, batched: bool = False) -> float:
    shown = _experience(model)
    prompt, completion = prompt + shown.extra_prompt, completion + shown.extra_completion
    # Where writing to the cache has a price of its own, it is the dearest way to read a prompt.
    return model.dollars(Reply("", False, prompt, completion, cache_written_tokens=prompt, batched=batched))


@dataclass
class Bill:
    """The outcome of one attempt at a call. With none, the attempt counts at its greatest cost."""

    reply: Reply | None = None
    waived: bool = False
    """Whether the server surely billed nothing, as after an error status or a refused connection."""

    def settle(self, reply: Reply) -> None:
        """Say that the server answered. A reply too garbled to have token counts settles nothing."""
        if reply.prompt_tokens or reply.completion_tokens:
            self.reply = reply


@asynccontextmanager
async def billed(model: Endpoint, request: Request) -> AsyncIterator[Bill]:
    """Account for one HTTP attempt, which the block makes.

    Entering reserves its greatest cost. That waits while other calls hold the rest of a budget, and raises
    `OverBudget` if a budget cannot pay. `model.count` still has to add a reply to the role's tally.
    """
    job, shown, bill = runtime.current(), _experience(model), Bill()
    while job.has_budget and shown.in_flight > SLOW_START * shown.replies:
        job.check_stop()
        await asyncio.sleep(POLL_SECONDS)
    limits = _limits(model, request)
    if not (reserved := _dearest(model, *limits)):
        yield bill
        return
    money = account()
    shown.in_flight += 1
    try:
        await money.reserve(reserved)
        try:
            yield bill
        finally:
            if bill.reply:
                shown.learn(bill.reply, *limits)
                money.settle(reserved, answered=model.dollars(bill.reply))
            elif bill.waived:
                money.settle(reserved)
            else:
                money.settle(reserved, unanswered=reserved)
                job.usage[model.role].unanswered += 1
                job.usage[model.role].dollars += reserved
    finally:
        shown.in_flight -= 1
