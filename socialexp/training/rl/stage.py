"""The stage that runs reinforcement learning (GRPO) on any `Objective`."""

import functools
import shutil
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from socialexp.errors import UserError
from socialexp.pipeline import runtime
from socialexp.pipeline.component import component
from socialexp.pipeline.usage import Calls
from socialexp.training.engine.stage import TrainingStage
from socialexp.training.rl import memory
from socialexp.training.rl.objective import Objective
from socialexp.training.rl.past import PastPolicies, as_past
from socialexp.training.rl.settings import CRITIC, CriticSettings, GrpoSettings
from socialexp.training.rl.validation import Scorings, Validation

if TYPE_CHECKING:
    from socialexp.training.engine.loop import TrainingLoop


@component
class PolicyStage(TrainingStage):
    """A stage that improves the policy `model`, and can validate it meanwhile."""

    name = "rl"

    validation: Validation | None = None

    def check(self) -> None:
        """Check that the policy fits in memory beside the reward models and other local models of RL."""
        super().check()
        if not runtime.current().submitting:
            memory.check([*self.loaded_models(), *memory.servers(self.model)])

    @abstractmethod
    def loaded_models(self) -> list[memory.LoadedModel]:
        """Return all that this stage keeps on a device, the policy first.

        It counts only what no micro-batch size can lower.
        """

    def _beside_the_policy(self) -> list[Any]:
        others = list(self.components())
        others.remove(self.model)  # Only once: as a clone partner, the same model is loaded a second time.
        return others

    async def _train(self, trainer: "TrainingLoop[Any]", scorings: Scorings | None, folder: Path) -> None:
        """Run the loop, and save the last policy, or under `keep_best` the best."""
        from socialexp.training.engine import loop, weights

        await loop.run(trainer, self.settings, folder)
        result = weights.policy_folder(self.model, folder)
        if not (scorings and scorings.validation.settings.keep_best):
            weights.save(trainer.optimizer, self.model, result)
        elif runtime.current().ranks.is_main:
            shutil.copytree(scorings.best_folder, result, dirs_exist_ok=True)


@component
class Grpo(PolicyStage):
    """GRPO from `model`, with a KL penalty towards it. The result is `model.with_weights(stage)`."""

    objective: Objective
    settings: GrpoSettings
    critic: CriticSettings | None = None
    """With these settings, a critic gives the advantages of the objective's trajectories, as in PPO."""

    def check(self) -> None:
        if self.settings.staleness:
            self._check_staleness()
        super().check()
        if self.critic and not self.model.support().classifies:
            raise UserError(
                f"A critic needs a score head, which transformers lacks for the architecture of "
                f"{self.model.name}. Choose another model.name, or method=episode_grpo."
            )

    def loaded_models(self) -> list[memory.LoadedModel]:
        past = min(self.objective.past_checkpoints, self.settings.staleness + 1)
        return [
            memory.policy(self.model, bool(self.settings.kl), self.settings.staleness),
            *([memory.critic(self.model)] if self.critic else []),
            *memory.frozen(self._beside_the_policy(), [as_past(self.model)] * past),
        ]

    def _check_staleness(self) -> None:
        if runtime.current().trainer.zero_stage == 3:
            raise UserError(
                "method.grpo.staleness samples during the update, when ZeRO-3 holds no whole policy. "
                "Use trainer=zero2, or set method.grpo.staleness=0."
            )
        if self.model.engine and not self.model.lora:
            raise UserError(
                "method.grpo.staleness samples from several steps' weights at once, which an engine can hold "
                "only as adapters. Set model.lora, or set method.grpo.staleness=0."
            )

    async def build(self, folder: Path) -> Mapping[str, Any]:
        from socialexp.training.engine import weights
        from socialexp.training.reward_model.scorer import new_network
        from socialexp.training.rl.critic import Critic
        from socialexp.training.rl.lookahead import LookaheadTrainer
        from socialexp.training.rl.sampling import Collector
        from socialexp.training.rl.trainer import GrpoTrainer

        memory.set_aside(self.loaded_models())
        if not (states := self.objective.states()):
            raise UserError("rl has no states to train on. Raise data.limit, or use other data.")
        count = self.objective.past_checkpoints
        past = PastPolicies(self.model, count, self.settings, self.seed, folder) if count else None
        collector = Collector(self.objective, states, self.settings, self.seed, past)
        scorings = Scorings(self.validation, folder, self.objective.is_control) if self.validation else None
        kind = LookaheadTrainer if self.settings.staleness else GrpoTrainer
        trainable = functools.partial(weights.trainable, self.model, self.settings, self.seed)
        with trainable() as optimizer, trainable(new_network) if self.critic else nullcontext() as second:
            critic = Critic(second, self.model, self.critic, collector) if second and self.critic else None
            trainer = kind(optimizer, self.model, collector, scorings, critic)
            await self._train(trainer, scorings, folder)
            if critic:
                critic.save(folder / CRITIC)
        figures = trainer.figures()
        return figures | {"on_policy": True, "notes": [*figures["notes"], *self.objective.notes()]}

    def calls(self) -> Sequence[Calls]:
        steps = self.settings.steps
        validating = self.validation.calls(len(self.validation.steps(steps))) if self.validation else []
        states = steps * self.settings.states_per_step * (1 + self.settings.refills)
        return [*self.objective.calls(states), *validating]
