"""The policy's earlier checkpoints, as partners during RL.

Each step plays one of them, so a checkpoint takes memory only while a step uses it. They lie beside the
optimizer's checkpoints, and which one a step gets depends on the seed alone, so a resumed run meets the same.
"""

import gc
from dataclasses import replace
from pathlib import Path

from socialexp.io.hashing import derive_seed
from socialexp.models.local.model import LocalModel
from socialexp.models.messages import Reply, Request
from socialexp.pipeline import trial
from socialexp.training.rl.live import LiveModel
from socialexp.training.rl.objective import Sampler
from socialexp.training.rl.settings import GrpoSettings


def as_past(policy: LocalModel) -> LocalModel:
    """Return the policy as a partner. A server holds one set of whole weights, so those are decoded here."""
    return replace(policy, role="train_partner", engine=policy.engine if policy.lora else None)


class PastPolicies:
    """`count` evenly spaced checkpoints of one RL stage, of which the first is its start."""

    def __init__(
        self, start: LocalModel, count: int, settings: GrpoSettings, seed: int, folder: Path
    ) -> None:
        self._start = as_past(start)
        self._staleness, self._seed, self._root = settings.staleness, seed, folder / "checkpoints"
        self.saved_at = sorted({number * settings.steps // count for number in range(count)} - {0})
        """The step counts after which the trainer saves the policy in `folder`."""
        self._loaded: dict[int, _Frozen] = {}

    def folder(self, step: int) -> Path:
        return self._root / f"past-{step}"

    def at(self, step: int) -> LiveModel:
        """Return a step's checkpoint, and free those that no step under way plays."""
        under_way = {self._chosen(earlier) for earlier in range(step - self._staleness, step + 1)}
        if self._loaded.keys() - under_way:
            self._loaded = {saved: kept for saved, kept in self._loaded.items() if saved in under_way}
            gc.collect()  # Torch modules hold reference cycles.
        model, chosen = self._start, self._chosen(step)
        if chosen:
            model = replace(model, name=str(self.folder(chosen)), revision=None, trained=None)
        sampler = self._loaded.setdefault(chosen, _Frozen(model))
        return LiveModel(role=model.role, name="past", sampler=sampler)

    def _chosen(self, step: int) -> int:
        """Draw among the checkpoints that were saved before a step's sampling began."""
        known = [0, *(saved for saved in self.saved_at if saved < step - self._staleness)]
        return known[derive_seed(self._seed, "past", step) % len(known)]


class _Frozen:
    """A sampler that loads its weights on first use, and frees them with itself."""

    def __init__(self, model: LocalModel) -> None:
        self._model = model
        self._decoder: Sampler | None = None

    async def sample(self, request: Request, count: int) -> list[Reply]:
        if self._model.engine:
            return await trial.watched(self._model, await self._model.sampler()).sample(request, count)
        self._decoder = self._decoder or trial.watched(self._model, self._model.new_decoder())
        return await self._decoder.sample(request, count)
