"""Replies and label probabilities from a model on a vLLM server. Only token ids are exchanged."""

import asyncio
from collections.abc import Sequence
from typing import Any

from socialexp.io.hashing import derive_seed, digest
from socialexp.models.local import loading
from socialexp.models.local.prefix_cache import TokenIds
from socialexp.models.local.prompter import Prompter, label_shares, next_tokens, stop_ids
from socialexp.models.local.settings import LocalSettings
from socialexp.models.local.vllm import plan, servers
from socialexp.models.local.vllm.servers import Route
from socialexp.models.messages import Reply, Request
from socialexp.pipeline import runtime
from socialexp.pipeline.work import together

NEUTRAL = {"top_p": 1.0, "top_k": 0, "min_p": 0.0, "repetition_penalty": 1.0}
"""What a request leaves out, a server may take from the model's generation_config.json."""
SCORED_AT_ONCE = 20
"""How many tokens' log-probabilities one request asks for. It is vLLM's default for --max-logprobs."""


class ServedModel:
    """The counterpart of `Decoder` for weights that a vLLM server holds."""

    def __init__(self, route: Route, prompter: Prompter) -> None:
        self.route, self.prompter = route, prompter

    async def sample(self, request: Request, count: int) -> list[Reply]:
        """Sample `count` replies, with the log-probabilities under which their tokens were drawn."""
        text, prompt, room = self.prompter.prompt(request)
        if not request.temperature and count > 1:  # vLLM refuses to repeat a greedy reply.
            return await self.sample(request, 1) * count
        choices = await self._complete(
            prompt,
            n=count,
            max_tokens=min(request.max_tokens, room),
            temperature=request.temperature,
            top_p=request.top_p or 1.0,
            top_k=request.top_k or 0,
            seed=derive_seed(request.seed),  # Sample i uses seed + i, so close seeds would share samples.
            stop_token_ids=sorted(self.prompter.stop_ids),
        )
        return [
            self.prompter.reply(text, prompt, choice["token_ids"], choice["logprobs"]["token_logprobs"])
            for choice in choices
        ]

    async def choose(self, request: Request, labels: Sequence[str]) -> tuple[list[float], int]:
        """Return each label's probability given that the reply starts with one, and the prompt's length."""
        prompt, spelled = self.prompter.labelled(request, labels)
        logs: dict[TokenIds, float] = {}

        async def score(stem: TokenIds, tokens: list[int]) -> None:
            [choice] = await self._complete(
                prompt + stem, max_tokens=1, temperature=1.0, logprobs=len(tokens), logprob_token_ids=tokens
            )
            [found] = choice["logprobs"]["top_logprobs"]
            if any(f"token_id:{token}" not in found for token in tokens):
                raise self.route.client.error("does not take logprob_token_ids. Upgrade it to 0.30 or later")
            logs.update({(*stem, token): found[f"token_id:{token}"] for token in tokens})

        await together(
            score(stem, tokens[start : start + SCORED_AT_ONCE])
            for stem, tokens in next_tokens(spelled).items()
            for start in range(0, len(tokens), SCORED_AT_ONCE)
        )
        return label_shares(spelled, logs), len(prompt)

    async def _complete(self, prompt: TokenIds, **options: Any) -> list[dict[str, Any]]:
        route = self.route
        body = {
            "model": route.name,
            "cache_salt": digest(route.version),  # A hub model's name has characters that vLLM refuses.
            "prompt": prompt,
            "ignore_eos": True,  # The request names all the tokens that end a reply.
            "logprobs": 0,
            "return_token_ids": True,
            "return_tokens_as_token_ids": True,
        }
        choices = await route.client.complete(body | NEUTRAL | options)
        for choice in choices:
            # A server that is shutting down aborts its requests, and answers with what they had so far.
            if choice["finish_reason"] not in ("stop", "length") or not choice.get("token_ids"):
                raise route.client.error(f"broke off a reply ({choice['finish_reason']})")
        return choices


async def served(model: LocalSettings, identity: Sequence[str]) -> ServedModel:
    """Return the model, with the weights that `identity` names, on a server that is found or started."""
    job = runtime.current()

    def open_route() -> asyncio.Task[Route]:
        opening = asyncio.create_task(_route(model))
        # If all who wait for it are cancelled, asyncio would print its error as a traceback.
        opening.add_done_callback(lambda task: task.cancelled() or task.exception())
        return opening

    prompter = job.shared((Prompter, *identity, model.thinking, model.context), lambda: prompter_of(model))
    opening = job.shared((Route, *identity, model.dtype, model.engine, model.context), open_route)
    return ServedModel(await asyncio.shield(opening), prompter)


async def _route(model: LocalSettings) -> Route:
    weights = model.weights()
    route = await servers.route_to(plan.Use(model), weights.base, weights.base.identity())
    if not weights.adapter:
        return route
    name = servers.adapter_prefix() + digest(weights.identity())[:16]
    await route.client.load_adapter(name, weights.adapter.folder)
    return Route(route.client, name, name)


def prompter_of(model: LocalSettings) -> Prompter:
    """Return the prompter that `Decoder` would make from this model's network."""
    tokenizer, ends = loading.load_tokenizer(model), model.weights().generation_config().get("eos_token_id")
    return Prompter(tokenizer, model.thinking, plan.context_of(model), stop_ids(tokenizer, ends))
