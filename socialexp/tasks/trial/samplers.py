"""What a trial puts around a local model's sampler, so that it costs what the real model will.

A model that was cloned for a few steps babbles to every token limit and ends no dialogue. The real clone
will talk like its examples. So each reply is taken from an example with a similar prompt, and the engine
generates as many tokens. Judges then see dialogues of the real kind and length too.
"""

import copy
import itertools
import math
import random
import re
import zlib
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

import numpy as np

from socialexp.io.hashing import derive_seed, seeded_sample
from socialexp.models.local import tokens
from socialexp.models.local.model import LocalModel
from socialexp.models.local.prompter import Prompter
from socialexp.models.local.vllm.served import ServedModel, prompter_of
from socialexp.models.messages import Message, Reply, Request
from socialexp.pipeline import runtime
from socialexp.training.examples import Example
from socialexp.training.sft.stage import Cloning

EXAMPLES_PER_LENGTH = 1000
WORD_BINS = 512
NEAREST = 4
"""A reply is drawn from so many examples, so that the samples of a group differ and RL has a signal."""


class Neighbours:
    """Finds the examples whose prompts are most like a request's.

    They have as many messages, which keeps the chance that a dialogue ends at each turn. Among those, the
    words of the last message and the words of all the others weigh the same.
    """

    def __init__(self, examples: Sequence[Example]) -> None:
        by_length = defaultdict(list)
        for example in examples:
            by_length[len(example.messages)].append(example)
        self._examples = {n: seeded_sample(found, EXAMPLES_PER_LENGTH, 0) for n, found in by_length.items()}
        self._words: dict[int, np.ndarray] = {}

    def replies(self, request: Request, count: int) -> list[str]:
        length = min(self._examples, key=lambda length: abs(length - len(request.messages)))
        examples = self._examples[length]
        if length not in self._words:
            self._words[length] = np.stack([_words(example.messages) for example in examples], axis=1)
        (present,) = (words := _words(request.messages)).nonzero()
        rng = random.Random(request.seed)
        # Without the noise, all the requests that equal many examples would get the same few.
        likeness = words[present] @ self._words[length][present]
        likeness += np.random.default_rng(rng.getrandbits(32)).random(len(examples)) * 1e-4
        return [examples[index].reply for index in rng.choices(np.argsort(-likeness)[:NEAREST], k=count)]


def _words(messages: Sequence[Message]) -> np.ndarray:
    """Return two unit vectors, end to end: the words of the last message, and those of the ones before."""
    found = np.zeros((2, WORD_BINS), np.float32)
    for row, part in zip(found, (messages[-1:], messages[:-1]), strict=True):
        words = set(re.findall(r"[\w=$]+", " ".join(message["content"] for message in part)))
        if bins := list({zlib.crc32(word.encode(errors="replace")) % WORD_BINS for word in words}):
            row[bins] = len(bins) ** -0.5
    return found.ravel()


@dataclass(frozen=True)
class Watched:
    """A sampler in a trial."""

    model: LocalModel
    sampler: Any
    live: bool
    imitated: Cloning | None
    """The stage whose examples give its replies. None if its own words will do."""

    async def sample(self, request: Request, count: int) -> list[Reply]:
        trial, model = runtime.current().trial, self.model
        if self.live:  # Every trial takes the first steps, and must not find them judged by the last one.
            request = replace(request, seed=derive_seed(request.seed, trial.limits.offset))
        batch = (model.name, model.trained and model.trained.key, self.live)
        with trial.traffic.calling(batch, model.batch_size if model.decodes_here else math.inf, count):
            if self.imitated:
                return await self._recited(self.imitated, request, count)
            return await self.sampler.sample(request, count)

    async def _recited(self, cloning: Cloning, request: Request, count: int) -> list[Reply]:
        job, model = runtime.current(), self.model
        with job.trial.aside():
            key = (Watched, cloning.key, model.thinking, model.context)
            prompter: Prompter = job.shared(key, lambda: prompter_of(model))
            neighbours = job.lasting((Neighbours, cloning.key), lambda: Neighbours(cloning.examples.load()))
            shown, prompt, room = prompter.prompt(request)
            taught = [
                tokens.taught_ids(prompter.tokenizer, shown, text)[: min(request.max_tokens, room)]
                for text in neighbours.replies(request, count)
            ]
            replies = [prompter.reply(shown, prompt, ids) for ids in taught]
            unstopped = self._unstopped()
        drawn = await unstopped.sample(replace(request, max_tokens=round(fmean(map(len, taught)))), count)
        return [
            replace(reply, logprobs=tuple(itertools.islice(itertools.cycle(own.logprobs), len(ids))))
            for reply, ids, own in zip(replies, taught, drawn, strict=True)
        ]

    def _unstopped(self) -> Any:
        """Return the sampler as one that always generates up to the token limit."""
        sampler = copy.copy(self.sampler)
        if isinstance(sampler, ServedModel):
            sampler.prompter = replace(sampler.prompter, stop_ids=set())
        else:
            sampler.stop_ids = set()
        return sampler


def watch(unfinished: Collection[str], model: LocalModel, sampler: Any, live: bool) -> Watched:
    """Wrap a model's sampler. `unfinished` has the keys of the stages that took only some of their steps."""
    stage: Any = model.trained
    while stage and not (isinstance(stage, Cloning) and stage.key in unfinished):
        stage = getattr(getattr(stage, "model", None), "trained", None)
    return Watched(model, sampler, live, stage)
