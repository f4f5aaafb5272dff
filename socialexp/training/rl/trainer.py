"""A GRPO step: sample from the live policy, score through the objective, update."""

import functools
import math
import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from socialexp.models.local import loading
from socialexp.models.local.model import LocalModel
from socialexp.pipeline import failures, runtime, trial
from socialexp.training.engine import loop, weights
from socialexp.training.engine.optimizers import Optimizer
from socialexp.training.engine.packing import packed_attention
from socialexp.training.rl import vllm_live
from socialexp.training.rl.critic import Critic
from socialexp.training.rl.micro_batches import GroupPass
from socialexp.training.rl.objective import Sampler
from socialexp.training.rl.sampling import Collector, Samples
from socialexp.training.rl.settings import CRITIC
from socialexp.training.rl.validation import Scorings


class Reference:
    """The KL reference policy: a copy of the trainable weights (with LoRA, the adapter) before RL."""

    def __init__(self, optimizer: Optimizer) -> None:
        # Under ZeRO-3, a GPU holds no unsharded weights between steps.
        device = "cpu" if runtime.current().trainer.zero_stage == 3 else None
        with optimizer.whole() as model:
            found = {name: model.get_parameter(name).detach() for name in optimizer.trainable}
            self._weights = {name: weight.to(device, copy=True) for name, weight in found.items()}

    @contextmanager
    def in_place_of(self, model: Any) -> Iterator[None]:
        """Swap the reference weights into `model` for the duration of the block."""
        live = {name: (p, p.data) for name, p in model.named_parameters() if name in self._weights}
        try:
            for name, (parameter, data) in live.items():
                parameter.data = self._weights[name].to(data.device)
            yield
        finally:
            for parameter, data in live.values():
                parameter.data = data


class PolicyTrainer(loop.TrainingLoop[loop.B]):
    """A training step whose live policy can be sampled, and is validated when that is due."""

    def __init__(
        self, optimizer: Optimizer, total: int, model: LocalModel, scorings: Scorings | None
    ) -> None:
        super().__init__(optimizer, total)
        self._model, self._tokenizer = model, loading.load_tokenizer(model)
        self._reports_logprobs = False
        self._adapters: list[tuple[int, vllm_live.Version]] = []
        """The adapters that vLLM holds, each with the step that it samples for."""
        self._scorings = scorings
        self._rewards: list[float] = []
        """The rewards that this rank has seen since the last validation."""

    def _sampler(self, policy: Any, step: int) -> Sampler:
        """Return a sampler over these weights. It is new each step: an update outdates the KV cache."""
        if self._model.engine:
            served = vllm_live.following(policy, self._model)
            if isinstance(served, vllm_live.Version):
                self._adapters.append((step, served))
            return trial.watched(self._model, served, live=True)
        decoder = loading.decoder(self._model, policy, self._tokenizer)
        decoder.reports_logprobs = self._reports_logprobs
        return trial.watched(self._model, decoder, live=True)

    async def review(self, step: int, guard: loop.Guard) -> None:
        """Validate the live weights if that is due, and retire the adapters of the steps so far."""
        if self._scorings and self._scorings.due(step, self.total):
            with trial.occasion("validation", len(self._scorings.validation.steps(self.total))):
                async with guard():
                    with self.optimizer.whole() as policy:
                        mine = await self._scorings.validation.share(self._sampler(policy, step))
                rewards = [one for theirs in runtime.current().ranks.gather(self._rewards) for one in theirs]
                save = functools.partial(weights.save, self.optimizer, self._model)
                self._scorings.add(step, mine, statistics.fmean(rewards) if rewards else None, save)
            self._rewards = []
        for _, adapter in (entry for entry in self._adapters if entry[0] <= step):
            adapter.retire()
        self._adapters = [entry for entry in self._adapters if entry[0] > step]


class GrpoTrainer(PolicyTrainer[Samples]):
    """The training step of GRPO."""

    def __init__(
        self,
        optimizer: Optimizer,
        model: LocalModel,
        collector: Collector,
        scorings: Scorings | None = None,
        critic: Critic | None = None,
    ) -> None:
        super().__init__(optimizer, collector.settings.steps, model, scorings)
        self._collector, self._settings = collector, collector.settings
        self._reports_logprobs = self._settings.staleness > 0 and collector.objective.samples_once
        self._reference = Reference(optimizer) if self._settings.kl else None
        self._critic = critic
        if critic:
            self.auxiliary[CRITIC] = critic

    async def prepare(self, step: int) -> Samples:
        with self.optimizer.whole() as policy:
            samples = await self._collector.samples(step, self._sampler(policy, step))
            self._score_reference(samples, policy)
        self._rewards += samples.observations.get("reward", ())
        return samples

    @torch.no_grad()
    def _score_reference(self, samples: Samples, policy: Any) -> None:
        if self._reference and samples.passes:
            with packed_attention(policy), self._reference.in_place_of(policy):
                for each in samples.passes:
                    each.reference = each.log_probs(policy)

    async def review(self, step: int, guard: loop.Guard) -> None:
        """Keep the live weights as a past partner, and validate them, if that is due."""
        if (past := self._collector.past) and step in past.saved_at:
            weights.save(self.optimizer, self._model, past.folder(step))
            runtime.current().ranks.barrier()
        await super().review(step, guard)

    def learn(self, batch: Samples, rate: float) -> Mapping[str, float]:
        ranks = runtime.current().ranks
        metrics = self._critic.learn(batch, rate) if self._critic else {}
        everyones = ranks.gather((batch.counts, batch.observations))
        counts = {name: sum(theirs[name] for theirs, _ in everyones) for name in batch.counts}
        self.counts.update(counts)
        observations: dict[str, list[float]] = defaultdict(list)
        for _, theirs in everyones:
            for name, values in theirs.items():
                observations[name] += values
        metrics |= {name: statistics.fmean(values) for name, values in observations.items() if values}
        metrics["failed_states"] = counts["failed_states"]
        if counts["episodes_played"]:
            metrics["episodes"] = counts["episodes_played"]
        metrics["signal"] = counts["groups_with_signal"] / max(counts["groups"], 1)
        metrics |= {name: counts[name] for name in ("refills", "unfilled") if name in counts}
        if not counts["groups_with_signal"]:
            return metrics  # Skip the update, or Adam would move the weights on momentum alone.

        passes = [
            functools.partial(each.loss, settings=self._settings, step_tokens=counts["tokens"])
            for each in batch.passes
        ]
        for _ in range(self._settings.updates_per_step):
            metrics |= self.update(passes, rate)
        if self._reference:
            metrics["kl"] = sum(ranks.gather(sum(each.kl for each in batch.passes))) / counts["tokens"]
        return metrics | _token_means(batch.passes, self._settings.importance_cap)

    def figures(self) -> dict[str, Any]:
        counts, notes = self.counts, []
        if not self.optimizer.updates:
            notes.append(
                "RL changed nothing: no group of samples had rewards that differed, so there was no signal."
            )
        for items in ("states", "samples"):
            failed, count = counts[f"failed_{items}"], counts[items]
            lost = f"RL left out {failed} of {count} {items}, which could not be scored."
            notes += failures.notes(lost, failures.sums([]) | {"count": count, "failed": failed})
        validated = self._scorings.figures() if self._scorings else {}
        notes += validated.pop("notes", [])
        return {"steps": self.total, "updates": self.optimizer.updates, **counts, **validated, "notes": notes}


def _token_means(passes: Sequence[GroupPass], cap: float) -> dict[str, float]:
    """Return the entropy, and how far the sampler is from the learner, as means over all ranks' tokens."""
    drawn = torch.cat([torch.empty(0), *(each.sampled.cpu() for each in passes if each.sampled is not None)])
    gaps = torch.cat([torch.empty(0), *(each.gaps() for each in passes)]).double()
    per_token = {
        "entropy": -drawn.double(),  # The sampled tokens' mean negative log-probability estimates it.
        "sampler/gap": gaps.abs(),
        "sampler/kl": gaps.expm1() - gaps,
        "sampler/capped": gaps > math.log(cap),
    }
    mine = [(values.sum().item(), len(values)) for values in per_token.values()]
    totals = np.sum(runtime.current().ranks.gather(mine), axis=0).tolist()
    return {name: total / count for name, (total, count) in zip(per_token, totals, strict=True) if count}
