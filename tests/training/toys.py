"""Small tasks that a two-layer model can learn."""

import asyncio
import math
import random
from collections.abc import Callable
from dataclasses import replace

import torch
from safetensors.torch import load_file

from socialexp.errors import Failure
from socialexp.io.hashing import derive_seed
from socialexp.models.local.model import LocalModel
from socialexp.models.local.settings import Lora
from socialexp.models.messages import Request, user
from socialexp.pipeline import runtime, store
from socialexp.pipeline.component import component, unkeyed
from socialexp.training.engine.settings import CloningSettings
from socialexp.training.examples import Example, Examples, Preference, ScoredExample, SegmentPreference
from socialexp.training.offline.stage import Dpo, DpoSettings
from socialexp.training.reward_model.settings import RewardModelSettings
from socialexp.training.reward_model.stage import PairwiseRewardModel, RegressionRewardModel
from socialexp.training.rl.objective import AWAITS_CRITIC, Experience, Group, Objective, Trajectory
from socialexp.training.rl.settings import CRITIC, CriticSettings, GrpoSettings
from socialexp.training.rl.stage import Grpo
from socialexp.training.sft.stage import Cloning

WORDS = ["price", "story", "goal", "buyer", "seller", "question", "know", "think"]


def prompt(index):
    draw = random.Random(index)
    return [user(" ".join(draw.choices(WORDS, k=draw.randint(1, 12))))]


@component
class Listed(Examples):
    items: tuple

    def load(self):
        return self.items


def replies(count=12):
    return [Example(prompt(i), "a deal" + " for this" * (i % 2)) for i in range(count)]


def targets(count=20):
    scores = {"a deal": 9.0, "the answer was": 2.0}
    return [ScoredExample(prompt(i), *pair, f"g{i // 2}") for i in range(count) for pair in scores.items()]


def preferences(count=20):
    return [Preference(prompt(i), "a deal", "the answer was", f"g{i // 2}") for i in range(count)]


def segment_preferences(count=12):
    return [SegmentPreference(replies()[i : i + 2], [Example(prompt(i), "think")]) for i in range(count)]


@component
class EvenTokens(Objective):
    """Rewards the share of even token ids. With `troubles`, some states and samples give nothing to learn."""

    count: int = 5
    samples: int = 4
    troubles: bool = False
    before: Callable = unkeyed(lambda step: None)

    def states(self):
        return list(range(self.count))

    async def experience(self, state, sampler, step):
        self.before(step)
        if self.troubles and state == 0:
            raise Failure("the judge failed")
        request = Request(prompt(state), max_tokens=3 + 2 * state, seed=derive_seed(step.seed))
        drawn = await sampler.sample(request, self.samples)
        shares = [sum(token % 2 == 0 for token in r.token_ids) / len(r.token_ids) for r in drawn]
        rewards = shares
        if self.troubles and state < 3:
            rewards = [None] * len(drawn) if state == 1 else [None, *shares[1:]]
        return Experience([Group(drawn, step.advantages(rewards))], {"reward": shares})


class EvenTokensOnce(EvenTokens):
    samples_once = True


class NotANumber(EvenTokens):
    async def experience(self, state, sampler, step):
        (group,) = (await super().experience(state, sampler, step)).groups
        return Experience([group if step.index < 2 else Group(group.replies, [math.nan] * 4)])


@component
class TwoTurns(Objective):
    """Episodes for a critic. Each earns 1 in an even task and 0.5 in an odd one, and the last task fails."""

    count: int = 5

    def states(self):
        return list(range(self.count))

    async def experience(self, state, sampler, step):
        if state == self.count - 1:
            raise Failure("the judge failed")
        states = [[user(f"{WORDS[state]} {turn}")] for turn in ("opens", "and then closes")]
        drawn = [(await sampler.sample(Request(one, 3, seed=step.seed), 1))[0] for one in states]
        groups = [Group([reply], [AWAITS_CRITIC]) for reply in drawn]
        return Experience(groups, trajectories=[Trajectory(states, drawn, 0.5 if state % 2 else 1.0)])


def local(folder, lora=True, **options):
    return LocalModel(name=str(folder), lora=Lora(rank=3, alpha=6) if lora else None, device="cpu", **options)


def stage_of(kind, model, objective=None, **settings):
    """A short run of one kind of training, with steps of several passes."""
    settings = {"steps": 4, "learning_rate": 3e-3, "schedule": "linear", "micro_batch_tokens": 64} | settings
    if kind == "grpo":
        settings = GrpoSettings(**{"states_per_step": 2} | settings)
        return Grpo(model=model, objective=objective or EvenTokens(troubles=True), settings=settings, seed=0)
    if kind == "ppo":
        stage = stage_of("grpo", model, objective or TwoTurns(), **settings)
        return replace(stage, critic=CriticSettings(minibatches=2))
    stage, items, options = {
        "cloning": (Cloning, replies, CloningSettings),
        "dpo": (Dpo, segment_preferences, DpoSettings),
        "regression": (RegressionRewardModel, targets, RewardModelSettings),
        "pairwise": (PairwiseRewardModel, preferences, RewardModelSettings),
    }[kind]
    settings = options(**{"batch_size": 5} | settings)
    return stage(model=model, examples=Listed(items=tuple(items())), settings=settings, seed=0)


def trained(stage):
    store.build([stage])
    return stage


def plain_log_probs(network, start, reply):
    logits = network(torch.tensor([[*start, *reply]])).logits[0, len(start) - 1 : -1]
    return logits.log_softmax(1)[range(len(reply)), reply]


def saved_weights(folder):
    """All tensors in a finished stage's folder."""
    critics = set(folder.glob(f"{CRITIC}/*.safetensors"))
    (file,) = set(folder.glob("*/*.safetensors")) - critics
    return load_file(file) | {f"{CRITIC}/{k}": v for critic in critics for k, v in load_file(critic).items()}


def stop_after(step):
    """Ask the job to stop once this step is logged, as a signal would."""
    job = runtime.current()

    def sink(_stage, logged, _metrics):
        if logged == step:
            job.stop_reason = "Preempted."

    job.sinks.append(sink)


def score(stage, messages, texts):
    return asyncio.run(stage.score(messages, texts))
