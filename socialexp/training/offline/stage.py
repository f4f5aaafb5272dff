"""The stages that improve a policy on a fixed set of examples, and validate it meanwhile as GRPO does."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from socialexp.models.local.model import LocalModel
from socialexp.pipeline.component import Note, Positive, component
from socialexp.pipeline.usage import Calls
from socialexp.training.engine.settings import CloningSettings, SupervisedSettings
from socialexp.training.examples import Examples
from socialexp.training.rl import memory
from socialexp.training.rl.stage import PolicyStage
from socialexp.training.rl.validation import Scorings, Validation

if TYPE_CHECKING:
    from socialexp.training.engine.loop import Supervised
    from socialexp.training.engine.optimizers import Optimizer


@component
class Offline(PolicyStage):
    """Training on fixed examples. With none, it leaves the model as it is, so that later rounds can go on."""

    examples: Examples
    settings: SupervisedSettings

    @abstractmethod
    def encoded(self, examples: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
        """Return the tokenized items of which batches are made, and the stage's figures about them."""

    @abstractmethod
    async def step(self, optimizer: "Optimizer", items: Sequence[Any]) -> "Supervised[Any]":
        """Return the training step. The optimizer holds the weights of `model`, also if the stage resumes."""

    def loaded_models(self) -> list[memory.LoadedModel]:
        return [memory.policy(self.model, reference=False), *memory.frozen(self._beside_the_policy())]

    async def build(self, folder: Path) -> Mapping[str, Any]:
        from socialexp.training.engine import weights
        from socialexp.training.offline.trainer import OfflineTrainer

        memory.set_aside(self.loaded_models())
        if examples := self.examples.load():
            items, figures = self.encoded(examples)
        else:
            note = Note(
                "A round of training changed nothing, as it had no examples: its episodes scored alike, "
                "or the better ones had cut-off or invalid turns."
            )
            items, figures = [], {"examples": 0, "notes": [note]}
        scorings = Scorings(self.validation, folder, is_control=False) if self.validation else None
        with weights.trainable(self.model, self.settings, self.seed) as optimizer:
            trainer = OfflineTrainer(await self.step(optimizer, items), self.model, scorings)
            await self._train(trainer, scorings, folder)
        validated = scorings.figures() if scorings else {"notes": []}
        counts = {"steps": trainer.total, "updates": optimizer.updates}
        return counts | figures | validated | {"notes": [*figures["notes"], *validated["notes"]]}

    def calls(self) -> Sequence[Calls]:
        if not self.validation:
            return []
        steps = self.settings.total_steps(self.examples.at_most())
        return self.validation.calls(len(self.validation.steps(steps)))


@component
class Imitation(Offline):
    """Cloning's loss on the replies of `Example`s."""

    settings: CloningSettings

    def encoded(self, examples: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
        from socialexp.training.sft.trainer import dialogues_of

        return dialogues_of(self.model, examples, self.settings)

    async def step(self, optimizer: "Optimizer", items: Sequence[Any]) -> "Supervised[Any]":
        from socialexp.training.sft.trainer import CloningTrainer

        return CloningTrainer(optimizer, items, self.settings, self.seed)


def refined(
    model: LocalModel, examples: Examples, settings: CloningSettings, seed: int, validation: Validation | None
) -> LocalModel:
    """Return the model with the weights that imitating `examples` will produce, as the stage `rl`."""
    stage = Imitation(model=model, examples=examples, settings=settings, validation=validation, seed=seed)
    return model.with_weights(stage)


@component
class DpoSettings(SupervisedSettings):
    """The settings of DPO. A batch counts pairs."""

    beta: Positive = 0.1
    """The scale of the margin in the loss. A higher one keeps the policy nearer to its start."""


@component
class Dpo(Offline):
    """DPO on `SegmentPreference`s, with `model` as the reference."""

    settings: DpoSettings

    def encoded(self, examples: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
        from socialexp.training.offline.dpo import pairs_of

        return pairs_of(self.model, examples, self.settings.max_length)

    async def step(self, optimizer: "Optimizer", items: Sequence[Any]) -> "Supervised[Any]":
        from socialexp.training.offline.dpo import DpoTrainer, with_reference

        pairs = await with_reference(items, optimizer)
        return DpoTrainer(optimizer, pairs, self.settings, self.seed, self.settings.beta)
