"""Sampling ahead of the learner, with bounded staleness.

With `staleness` s, the samples of step t come from the weights that step t - s started with, however long
anything takes. So while step t is judged and learned from, steps t + 1 to t + s are drawn and judged. Each
of these s + 1 steps has a replica of the policy, which holds its weights still.
"""

import asyncio
import contextvars
import copy
import os
from collections import OrderedDict
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from socialexp.models.local.decoder import Decoder
from socialexp.models.local.model import LocalModel
from socialexp.models.local.overhead import handed_over
from socialexp.models.messages import Reply, Request
from socialexp.training.engine.checkpoints import damaged
from socialexp.training.engine.optimizers import Optimizer
from socialexp.training.engine.packing import packed_attention
from socialexp.training.rl.critic import Critic
from socialexp.training.rl.objective import Deliver
from socialexp.training.rl.sampling import Collector, Samples
from socialexp.training.rl.trainer import GrpoTrainer
from socialexp.training.rl.validation import Scorings

T = TypeVar("T")


class Replica:
    """A copy of the policy that shares its frozen weights, and has its own modules and trainable weights.

    The decoder and the packed passes both patch a network while they run, so they cannot share its modules.
    """

    def __init__(self, optimizer: Optimizer) -> None:
        policy = optimizer.model
        self.weights = {
            name: torch.nn.Parameter(p.detach().clone()) for name, p in optimizer.trainable.items()
        }
        stand_ins: dict[int, Any] = {
            id(p): self.weights.get(name, p) for name, p in policy.named_parameters()
        }
        # DeepSpeed's hooks would call into its engine in the middle of an update.
        stand_ins |= {
            id(hooks): OrderedDict() for hooks in (policy._forward_pre_hooks, policy._forward_hooks)
        }
        self.network = copy.deepcopy(policy, stand_ins).eval()

    @torch.no_grad()
    def set(self, weights: Mapping[str, Tensor]) -> None:
        for name, own in self.weights.items():
            own.copy_(weights[name])


class LookaheadTrainer(GrpoTrainer):
    """GRPO that draws steps ahead. It learns on a thread, which leaves the event loop free for them."""

    def __init__(
        self,
        optimizer: Optimizer,
        model: LocalModel,
        collector: Collector,
        scorings: Scorings | None = None,
        critic: Critic | None = None,
    ) -> None:
        super().__init__(optimizer, model, collector, scorings, critic)
        self._staleness = collector.settings.staleness
        self._replicas = [Replica(optimizer) for _ in range(min(self._staleness + 1, self.total))]
        self._filled = 0
        """The first step whose replica has not been given its weights."""
        self._draws: dict[int, asyncio.Task[Samples]] = {}
        self._answered = asyncio.Event()
        """Set once the local decoder has answered the first requests of every step under way."""
        self._answered.set()
        # CUDA's current device belongs to the thread, and DeepSpeed and NCCL rely on it.
        gpu = torch.cuda.current_device() if torch.cuda.is_initialized() else None
        self._thread = ThreadPoolExecutor(
            1, "learner", None if gpu is None else lambda: torch.cuda.set_device(gpu)
        )

    def replica(self, step: int) -> Replica:
        return self._replicas[step % len(self._replicas)]

    async def prepare(self, step: int) -> Samples:
        """Return a step's samples, and meanwhile start every later step that its update cannot affect."""
        for ahead in range(step, min(step + self._staleness + 1, self.total)):
            if ahead >= self._filled:
                self.replica(ahead).set(self.optimizer.trainable)
                self._filled = ahead + 1
            if ahead not in self._draws:
                self._start(ahead)
        samples = await self._draws.pop(step)
        # Sampling goes first on a device that it shares with the update, so that the judge is never idle.
        await self._answered.wait()
        await self.blocking(lambda: self._score_stale(samples, self.replica(step).network))
        self._rewards += samples.observations.get("reward", ())
        return samples

    @torch.no_grad()
    def _score_stale(self, samples: Samples, replica: Any) -> None:
        """Score the samples under the weights that drew them, unless the sampler did, and the reference."""
        for each in samples.passes:
            if not all(reply.logprobs for reply in each.replies):
                with packed_attention(replica):
                    each.stale = each.log_probs(replica)
        with self.optimizer.whole() as policy:
            self._score_reference(samples, policy)

    def _start(self, step: int) -> None:
        sampler, answered = self._sampler(self.replica(step).network, step), asyncio.Event()
        if isinstance(sampler, Decoder):
            sampler, self._answered = _InTurn(sampler, self._answered, answered), answered
        self._draws[step] = asyncio.create_task(self._collector.samples(step, sampler))
        self._draws[step].add_done_callback(lambda _: answered.set())

    async def blocking(self, work: Callable[[], T]) -> T:
        """Run blocking work on the learner's thread, while the draws go on."""
        context = contextvars.copy_context()
        with handed_over(self._thread):
            return await asyncio.get_running_loop().run_in_executor(self._thread, context.run, work)

    def save(self, step: int, folder: Path) -> None:
        """Write the earlier weights from which a run that resumes at `step` has to draw."""
        for ahead in self._lagging(step):
            weights = {name: weight.detach().cpu() for name, weight in self.replica(ahead).weights.items()}
            save_file(weights, _file(folder, ahead))
            with _file(folder, ahead).open("r+b") as file:
                os.fsync(file.fileno())

    def restore(self, step: int, folder: Path) -> None:
        for ahead in self._lagging(step):
            try:
                self.replica(ahead).set(load_file(_file(folder, ahead)))
            except (KeyError, OSError, SafetensorError) as error:
                raise damaged(folder, error) from None
            self._filled = ahead + 1

    def _lagging(self, step: int) -> range:
        """Return the steps from `step` on that are drawn from weights older than that step's own."""
        return range(step, min(step + self._staleness, self.total) if step else 0)

    async def aclose(self) -> None:
        """Abandon the steps under way. Calls that were already sent still reach the reply cache."""
        for draw in self._draws.values():
            draw.cancel()
        await asyncio.gather(*self._draws.values(), return_exceptions=True)
        self._draws.clear()
        self._thread.shutdown()  # After Ctrl-C, an update may still be using the optimizer.


def _file(folder: Path, step: int) -> Path:
    return folder / f"sampling-{step}.safetensors"


class _InTurn:
    """A decoder that starts once `turn` is set, and sets `answered` once it has answered its first requests.

    Those are the requests that came before its first answer. Later ones may depend on a slow partner.
    """

    def __init__(self, decoder: Decoder, turn: asyncio.Event, answered: asyncio.Event) -> None:
        self._decoder, self._turn, self._answered = decoder, turn, answered
        self._early, self._open = True, 0

    async def sample(self, request: Request, count: int) -> list[Reply]:
        return await self.stream(request, count, None)

    async def stream(self, request: Request, count: int, deliver: Deliver | None) -> list[Reply]:
        early = self._early
        self._open += early
        try:
            await self._turn.wait()
            return await self._decoder.stream(request, count, deliver)
        finally:
            self._early, self._open = False, self._open - early
            if not self._open:
                self._answered.set()
