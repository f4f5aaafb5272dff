"""Replies and label probabilities from any live causal language model."""

import asyncio
import copy
import functools
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Self

from socialexp.io.hashing import derive_seed
from socialexp.models.local.batcher import Batcher, Program
from socialexp.models.local.kv_cache import Feed
from socialexp.models.local.prefix_cache import TokenIds
from socialexp.models.local.prompter import Prompter, label_shares, next_tokens, stop_ids
from socialexp.models.local.sampling import Draw, Noise, Pick
from socialexp.models.messages import Reply, Request, Sampling


class Decoder:
    """The learner's `Sampler`, and the engine of `LocalModel`. Concurrent calls are batched.

    Make a new one when the network's weights change, and leave the network alone while a call is under way.
    """

    def __init__(
        self,
        network: Any,
        tokenizer: Any,
        *,
        thinking: bool = False,
        context: int | None = None,
        batch_size: int = 64,
        kv_cache_bytes: int | None = 2 * 1024**3,
    ) -> None:
        self.tokenizer, self.thinking, self.context = tokenizer, thinking, context
        self.reports_logprobs = False
        """Whether replies carry `logprobs`. They differ by rounding with the requests that share a batch."""
        self.batcher = Batcher(network, batch_size, kv_cache_bytes)
        self._positions: int = getattr(
            network.config.get_text_config(), "max_position_embeddings", sys.maxsize
        )
        self.stop_ids = stop_ids(tokenizer, network.generation_config.eos_token_id)

    def for_role(self, thinking: bool, context: int | None) -> Self:
        """Return a decoder with other settings that shares this one's weights, batches and KV cache."""
        other = copy.copy(self)
        other.thinking, other.context = thinking, context
        return other

    async def sample(self, request: Request, count: int) -> list[Reply]:
        """Sample `count` replies.

        Sample `i` depends only on the request, its seed and `i`, and not on `count` or on other requests.
        """
        return await self.stream(request, count, None)

    async def stream(
        self, request: Request, count: int, deliver: Callable[[int, Reply], None] | None
    ) -> list[Reply]:
        """Sample as `sample` does, and call `deliver` with each reply and its index as soon as it ends."""
        prompter = self._prompter()
        text, prompt, room = prompter.prompt(request)
        limit = min(request.max_tokens, room)
        noises = [Noise(derive_seed(request.seed, index), limit) for index in range(count)]
        sampling = Sampling(request.temperature, request.top_p, request.top_k)
        reply = functools.partial(prompter.reply, text, prompt)
        loop = asyncio.get_running_loop()

        def ended(index: int, sample: list[int], logprobs: list[float]) -> None:
            if deliver:  # The program runs on the thread of the forward passes.
                loop.call_soon_threadsafe(lambda: deliver(index, reply(sample, logprobs)))

        program = _sampling(noises, sampling, limit, self.stop_ids, ended, self.reports_logprobs)
        samples = await self.batcher.run(prompt, program, branches=count, tokens=count * limit)
        return [reply(*sample) for sample in samples]

    async def choose(self, request: Request, labels: Sequence[str]) -> tuple[list[float], int]:
        """Return each label's probability given that the reply starts with one, and the prompt's length."""
        prompt, spelled = self._prompter().labelled(request, labels)
        stems = list(dict.fromkeys(tokens[:-1] for tokens in spelled if len(tokens) > 1))
        program = _scoring(next_tokens(spelled), stems)
        logs = await self.batcher.run(prompt, program, max(len(stems), 1), tokens=sum(map(len, stems)))
        return label_shares(spelled, logs), len(prompt)

    def _prompter(self) -> Prompter:
        return Prompter(self.tokenizer, self.thinking, self.context or self._positions, self.stop_ids)


def _sampling(
    noises: Sequence[Noise],
    sampling: Sampling,
    limit: int,
    stop_ids: Collection[int],
    ended: Callable[[int, list[int], list[float]], None] = lambda *_: None,
    scored: bool = False,
) -> Program[list[tuple[list[int], list[float]]]]:
    """Return each sample's tokens and, if `scored`, their log-probabilities. `ended` gets them earlier."""
    samples: list[list[int]] = [[] for _ in noises]
    logprobs: list[list[float]] = [[] for _ in noises]
    # Samples that are equal so far are computed once. Each such group has its own range of branches.
    alike = {range(len(samples)): list(range(len(samples)))}
    feed: list[tuple[range, int]] = []
    while True:
        rows = [[noises[i] for i in group] for group in alike.values()]
        records = [logprobs[i] for group in alike.values() for i in group] if scored else ()
        drawn = iter((yield feed, Draw(sampling, rows, records)))
        groups, alike, feed = alike, {}, []
        for branches, group in groups.items():
            going_on: dict[int, list[int]] = {}
            for index in group:
                samples[index].append(token := next(drawn))
                if token not in stop_ids and len(samples[index]) < limit:
                    going_on.setdefault(token, []).append(index)
                else:
                    ended(index, samples[index], logprobs[index])
            for token, members in going_on.items():
                own, branches = branches[: len(members)], branches[len(members) :]
                alike[own] = members
                feed.append((own, token))
        if not feed:
            return list(zip(samples, logprobs, strict=True))


def _scoring(
    following: Mapping[TokenIds, list[int]], stems: Sequence[TokenIds]
) -> Program[dict[TokenIds, float]]:
    """Return the `logs` of `label_shares`. `stems` are the multi-token labels, less their last token."""
    passes: list[tuple[Feed, list[TokenIds]]] = [((), [()])]
    if stems:
        feed = [(range(branch, branch + 1), token) for branch, stem in enumerate(stems) for token in stem]
        passes.append((feed, [stem[: end + 1] for stem in stems for end in range(len(stem))]))
    logs: dict[TokenIds, float] = {}
    for fed, starts in passes:
        found = yield fed, Pick([following[start] for start in starts])
        logs |= zip(((*start, token) for start in starts for token in following[start]), found, strict=True)
    return logs
