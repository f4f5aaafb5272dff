"""`judge_overlap`: how near RL steps come to the longer of their compute alone and their judging alone.

The judge is a loopback server with a limit on concurrent calls, so its time is one of throughput, which no
overlap can shorten. Its latency is set so that it is as slow as the compute. Every time includes the start
and the end of the run, when nothing can overlap. The figure is the median of several rounds, since a shared
machine's speed drifts.
"""

import asyncio
import random
import statistics
import tempfile
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
import transformers

from perf.api import loopback
from socialexp.methods.reward import Reward, known
from socialexp.models.api.model import ApiModel
from socialexp.models.local.model import LocalModel
from socialexp.models.messages import Reply, Request, user
from socialexp.models.rating import Scale
from socialexp.pipeline import runtime
from socialexp.pipeline.component import component
from socialexp.pipeline.work import together
from socialexp.training.engine import loop, weights
from socialexp.training.rl.arrivals import all_of, arrivals
from socialexp.training.rl.lookahead import LookaheadTrainer
from socialexp.training.rl.objective import Experience, Group, Objective, Sampler, Step
from socialexp.training.rl.sampling import Collector
from socialexp.training.rl.settings import GrpoSettings
from socialexp.training.rl.trainer import GrpoTrainer
from tests.tiny import TEXT, save_tiny_model

STATES, GROUP, PROMPT_WORDS, REPLY_TOKENS = 1, 8, 150, 32
CALLS_AT_ONCE = 4
SHAPE = {"hidden_size": 256, "intermediate_size": 1024, "num_hidden_layers": 2, "head_dim": 64}
GOAL = {"goal": Scale(low=0, high=10, question="How near is the speaker to their goal?")}


@component
class Rated(Reward[str, Reply]):
    """The judge's rating of each reply. Without a judge it is a random number, which takes no time."""

    judge: ApiModel | None

    async def score(self, state: str, reply: Reply) -> float:
        if self.judge is None:
            return random.Random(reply.text).randint(0, 10)
        return (await self.judge.rate([user(f"{state}\n{reply.text}")], GOAL))["goal"].score


@component
class Replies(Objective):
    """One group of replies to each prompt, sampled and rewarded as SAVOIR's and Social-R1's are."""

    samples_once = True

    reward: Rated
    drawn: Any
    """A list that collects each prompt and reply."""

    def states(self) -> list[str]:
        return [" ".join(random.Random(seed).choices(TEXT.split(), k=PROMPT_WORDS)) for seed in range(1000)]

    async def experience(self, state: str, sampler: Sampler, step: Step) -> Experience:
        async with arrivals(sampler, Request([user(state)], REPLY_TOKENS, seed=step.seed), GROUP) as arriving:
            rewards = await self.reward.scores_on_arrival("goal", state, arriving, lambda reply: reply)
            replies = await all_of(arriving)
        self.drawn.extend((state, reply) for reply in replies)
        return Experience([Group(replies, step.advantages(rewards))], {"reward": known(rewards)})


@dataclass(frozen=True)
class Run:
    seconds: float
    drawn: list[tuple[str, Reply]]

    @property
    def tokens(self) -> int:
        return sum(reply.completion_tokens for _, reply in self.drawn)


def measure(steps: int = 16, rounds: int = 3) -> dict[str, Any]:
    settings = GrpoSettings(steps=steps, states_per_step=STATES)
    with tempfile.TemporaryDirectory() as folder:
        model = _model(Path(folder))
        _train(model, replace(settings, steps=2), None)  # Imports and first allocations are not timed.
        found = [_round(model, settings, [1] if index else [1, 0]) for index in range(rounds)]
    figures = [each["figure"]["staleness_1"] for each in found]
    return {
        "judge_overlap": statistics.median(figures),
        "range": [min(figures), max(figures)],
        "at_staleness_0": found[0]["figure"]["staleness_0"],
        "steps": steps,
        "rounds": found,
    }


def _round(model: LocalModel, settings: GrpoSettings, stalenesses: list[int]) -> dict[str, Any]:
    """Time the compute alone, then both together at each staleness, then the judge alone."""
    alone = _train(model, settings, None)
    latency = alone.seconds * CALLS_AT_ONCE / len(alone.drawn)
    with loopback(latency) as url:
        judge = ApiModel(name="any", base_url=url, api_key_env=None, concurrency=CALLS_AT_ONCE)
        both = {f"staleness_{s}": _train(model, replace(settings, staleness=s), judge) for s in stalenesses}
        judging = _judge(alone.drawn, judge)
    runs = {"compute_alone": alone, **both}
    return {
        "figure": {name: max(alone.seconds, judging) / run.seconds for name, run in both.items()},
        "seconds": {"judge_alone": judging} | {name: run.seconds for name, run in runs.items()},
        "tokens": {name: run.tokens for name, run in runs.items()},
        "calls": len(alone.drawn),
        "latency": latency,
    }


def _model(folder: Path) -> LocalModel:
    """Save a Qwen2 with random weights and the tests' small vocabulary."""
    save_tiny_model(folder, "qwen2")
    config = transformers.AutoConfig.from_pretrained(folder).to_dict() | SHAPE
    config |= {"layer_types": None, "initializer_range": 0.02}
    torch.manual_seed(0)
    transformers.Qwen2ForCausalLM(transformers.Qwen2Config(**config)).save_pretrained(folder)
    return LocalModel(name=str(folder), device="cpu")


def _train(model: LocalModel, settings: GrpoSettings, judge: ApiModel | None) -> Run:
    objective = Replies(reward=Rated(judge=judge), drawn=[])
    states = objective.states()

    async def train() -> float:
        with weights.trainable(model, settings, 0) as optimizer:
            started = time.perf_counter()
            kind = LookaheadTrainer if settings.staleness else GrpoTrainer
            trainer = kind(optimizer, model, Collector(objective, states, settings, 0))
            await loop.run(trainer, settings, runtime.current().cache_dir)
            seconds = time.perf_counter() - started
        if optimizer.updates < settings.steps or trainer.counts["failed_samples"]:
            raise RuntimeError("Some updates or ratings are missing, so the time means nothing.")
        return seconds

    return Run(_in_new_job(train, judge), objective.drawn)


def _judge(drawn: list[tuple[str, Reply]], judge: ApiModel) -> float:
    """Return the seconds in which the judge rates all the steps' replies, if it is never kept waiting."""

    async def rate() -> float:
        reward, started = Rated(judge=judge), time.perf_counter()
        await together(reward.score(state, reply) for state, reply in drawn)
        return time.perf_counter() - started

    return _in_new_job(rate, judge)


def _in_new_job(work: Callable[[], Awaitable[float]], judge: ApiModel | None) -> float:
    """Run `work` with an empty reply cache, once the judge's client is ready."""

    async def run() -> float:
        try:
            if judge:
                await judge.try_out()
            return await work()
        finally:
            await runtime.current().release()

    with tempfile.TemporaryDirectory() as cache, runtime.Runtime(Path(cache)).active():
        return asyncio.run(run())
