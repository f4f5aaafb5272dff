"""A GRPO step: sample from the live policy, score through the objective, update."""

import functools
import math
import shutil
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor

from socialexp.errors import UserError
from socialexp.models.local import loading
from socialexp.models.local.model import LocalModel
from socialexp.pipeline import failures, runtime
from socialexp.training.engine import loop, weights
from socialexp.training.engine.checkpoints import Checkpoints
from socialexp.training.engine.heads import log_probs
from socialexp.training.engine.optimizers import Optimizer
from socialexp.training.engine.packing import Tree, packed_attention
from socialexp.training.rl import vllm_live
from socialexp.training.rl.lookahead import Lookahead
from socialexp.training.rl.micro_batches import GroupPass
from socialexp.training.rl.objective import Objective, Sampler
from socialexp.training.rl.sampling import Collector, Samples
from socialexp.training.rl.settings import GrpoSettings
from socialexp.training.rl.validation import Scorings, Validation

T = TypeVar("T")


async def train_policy(
    model: LocalModel,
    objective: Objective,
    settings: GrpoSettings,
    seed: int,
    folder: Path,
    validation: Validation | None = None,
) -> dict[str, Any]:
    """Run GRPO, save the last or the best policy in `folder`, and return the stage's statistics."""
    if not (states := objective.states()):
        raise UserError("rl has no states to train on. Raise data.limit, or use other data.")
    checkpoints = Checkpoints(folder, settings.keep_checkpoints)
    with weights.trainable(model, settings, seed) as optimizer:
        scorings = Scorings(validation, folder, objective.is_control) if validation else None
        trainer = GrpoTrainer(optimizer, model, objective, states, settings, seed, scorings)
        await loop.run(trainer, settings, checkpoints)
        if not (scorings and scorings.validation.settings.keep_best):
            weights.save_policy(optimizer, model, folder)
        elif runtime.current().ranks.is_main:
            shutil.copytree(scorings.best_folder, weights.policy_folder(model, folder), dirs_exist_ok=True)
    return trainer.figures()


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


class GrpoTrainer(loop.TrainingLoop[Samples]):
    """The training step of GRPO."""

    def __init__(
        self,
        optimizer: Optimizer,
        model: LocalModel,
        objective: Objective,
        states: Sequence[Any],
        settings: GrpoSettings,
        seed: int,
        scorings: Scorings | None = None,
    ) -> None:
        super().__init__(optimizer, settings.steps)
        self._model, self._settings = model, settings
        self._tokenizer = loading.load_tokenizer(model)
        self._reference = Reference(optimizer) if settings.kl else None
        self._collector = Collector(objective, states, settings, seed)
        self._lookahead = Lookahead(optimizer, self._collector, self._sampler) if settings.staleness else None
        self._adapters: list[tuple[int, vllm_live.Version]] = []
        """The adapters that vLLM holds, each with the step that it samples for."""
        self._scorings = scorings
        self._rewards: list[float] = []
        """The rewards that this rank has seen since the last validation."""

    async def prepare(self, step: int) -> Samples:
        if self._lookahead:
            samples = await self._lookahead.samples(step)
            await self.blocking(
                functools.partial(self._score_stale, samples, self._lookahead.replica(step).network)
            )
        else:
            with self.optimizer.whole() as policy:
                samples = await self._collector.samples(step, self._sampler(policy, step))
                self._score_reference(samples, policy)
        self._rewards += samples.observations.get("reward", ())
        return samples

    def _sampler(self, policy: Any, step: int) -> Sampler:
        """Return a sampler over these weights. It is new each step: an update outdates the KV cache."""
        if self._model.engine:
            served = vllm_live.following(policy, self._model)
            if isinstance(served, vllm_live.Version):
                self._adapters.append((step, served))
            return served
        decoder = loading.decoder(self._model, policy, self._tokenizer)
        decoder.reports_logprobs = self._settings.staleness > 0 and self._collector.objective.samples_once
        return decoder

    @torch.no_grad()
    def _score_stale(self, samples: Samples, replica: Any) -> None:
        """Score the samples under the weights that drew them, unless the sampler did, and the reference."""
        for each in samples.passes:
            if not all(reply.logprobs for reply in each.replies):
                with packed_attention(replica):
                    each.stale = each.log_probs(replica)
        with self.optimizer.whole() as policy:
            self._score_reference(samples, policy)

    @torch.no_grad()
    def _score_reference(self, samples: Samples, policy: Any) -> None:
        if self._reference and samples.passes:
            with packed_attention(policy), self._reference.in_place_of(policy):
                for each in samples.passes:
                    each.reference = each.log_probs(policy)

    async def review(self, step: int, guard: loop.Guard) -> None:
        """Validate the live weights if that is due, and retire the adapters of the steps up to this one."""
        if self._scorings and self._scorings.due(step, self.total):
            async with guard():
                with self.optimizer.whole() as policy:
                    mine = await self._scorings.validation.share(self._sampler(policy, step))
            rewards = [
                reward for theirs in runtime.current().ranks.gather(self._rewards) for reward in theirs
            ]
            save = functools.partial(weights.save, self.optimizer, self._model)
            self._scorings.add(step, mine, statistics.fmean(rewards) if rewards else None, save)
            self._rewards = []
        for _, adapter in (entry for entry in self._adapters if entry[0] <= step):
            adapter.retire()
        self._adapters = [entry for entry in self._adapters if entry[0] > step]

    def learn(self, batch: Samples, rate: float) -> Mapping[str, float]:
        ranks = runtime.current().ranks
        everyones = ranks.gather((batch.counts, batch.observations))
        counts = {name: sum(theirs[name] for theirs, _ in everyones) for name in batch.counts}
        self.counts.update(counts)
        observations: dict[str, list[float]] = defaultdict(list)
        for _, theirs in everyones:
            for name, values in theirs.items():
                observations[name] += values
        metrics = {name: statistics.fmean(values) for name, values in observations.items() if values}
        metrics["failed_states"] = counts["failed_states"]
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
        # The mean negative log-probability of the sampled tokens estimates the policy's entropy.
        drawn = [each.sampled for each in batch.passes if each.sampled is not None]
        sums = ranks.gather((sum(part.sum().item() for part in drawn), sum(map(len, drawn))))
        metrics["entropy"] = -sum(total for total, _ in sums) / sum(count for _, count in sums)
        if self._reference:
            metrics["kl"] = sum(ranks.gather(sum(each.kl for each in batch.passes))) / counts["tokens"]
        return metrics | _mismatch(batch.passes, self._settings.importance_cap)

    def idle(self, model: Any) -> Tensor:
        return log_probs(model, [Tree([0], [[0]])], [1.0]).sum()

    async def blocking(self, work: Callable[[], T]) -> T:
        return await self._lookahead.beside(work) if self._lookahead else work()

    def save(self, step: int, folder: Path) -> None:
        if self._lookahead:
            self._lookahead.save(step, folder)

    def restore(self, step: int, folder: Path) -> None:
        if self._lookahead:
            self._lookahead.restore(step, folder)

    async def aclose(self) -> None:
        if self._lookahead:
            await self._lookahead.close()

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


def _mismatch(passes: Sequence[GroupPass], cap: float) -> dict[str, float]:
    """Return how far the sampler's log-probabilities are from the learner's, over all ranks' tokens."""
    gaps = torch.cat([torch.empty(0), *(each.gaps() for each in passes)]).double()
    per_token = {"gap": gaps.abs(), "kl": gaps.expm1() - gaps, "capped": gaps > math.log(cap)}
    sums = {name: values.sum().item() for name, values in per_token.items()}
    everyones = runtime.current().ranks.gather((len(gaps), sums))
    if not (tokens := sum(count for count, _ in everyones)):
        return {}
    return {f"sampler/{name}": sum(theirs[name] for _, theirs in everyones) / tokens for name in sums}
