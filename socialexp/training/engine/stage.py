"""What the stages that train weights have in common."""

import importlib.util
from abc import ABC

from socialexp.errors import UserError
from socialexp.io.libraries import require
from socialexp.models.local import devices
from socialexp.models.local.model import LocalModel
from socialexp.pipeline import runtime
from socialexp.pipeline.component import component
from socialexp.pipeline.ranks import Trainer
from socialexp.pipeline.stages import Stage
from socialexp.training.engine import sizing
from socialexp.training.engine.settings import TrainingSettings

# Settings that alter the logits. They serve where the trial run of an architecture could not show that.
AFTER_THE_HEAD = ("logit_scale", "logits_scaling", "final_logit_softcapping")


@component
class TrainingStage(Stage, ABC):
    """A stage that trains a model. It first checks that the model and the trainer's settings can work."""

    scratch = ("checkpoints",)

    model: LocalModel
    settings: TrainingSettings
    seed: int

    def check(self) -> None:
        model, trainer = self.model, runtime.current().trainer
        if model.dtype == "float16":
            raise UserError("Gradients underflow in float16. Set model.dtype to bfloat16 or float32.")
        if model.lora and "lm_head" in model.lora.targets:
            raise UserError(
                "The output layer cannot take an adapter. Remove lm_head from model.lora.targets."
            )
        if trainer.offload and not trainer.zero_stage:
            raise UserError("trainer.offload needs ZeRO. Add trainer=zero2 or trainer=zero3.")
        if trainer.zero_stage and self.settings.optimizer == "muon":
            raise UserError(
                f"Muon needs whole matrices, which ZeRO splits. Set {self.name}'s optimizer to adamw."
            )
        if trainer.zero_stage and not importlib.util.find_spec("deepspeed"):
            raise UserError("ZeRO needs DeepSpeed: pip install deepspeed ninja.")
        if trainer.zero_stage and runtime.current().ranks.group is not None:  # Only ranks pay for the import.
            require("deepspeed", "ZeRO", "Or set trainer=single.")
        if (
            trainer != Trainer()
            and not runtime.current().submitting
            and devices.resolve(model.device) != devices.resolve("auto")
        ):
            raise UserError(
                "With several ranks or ZeRO, each rank trains on its own GPU. Set model.device=auto."
            )
        if reason := model.support().untrainable:
            raise UserError(f"{model.name} cannot be trained: {reason}. Choose another model.name.")
        config = model.config()
        if altering := [key for key in AFTER_THE_HEAD if config.get(key) not in (None, 1)]:
            raise UserError(
                f"{model.name} sets {altering[0]}, and cannot be trained. Choose another model.name."
            )
        if trainer.zero_stage == 3 and (start := model.known_files()) and start.adapter_embeddings():
            raise UserError(
                f"ZeRO-3 cannot load the embeddings in the adapter {model.name}. Set trainer=zero2, or merge "
                "the adapter into its base model."
            )
        model.check_trainable()
        if shape := sizing.Shape.of(config):
            model.check_memory(0, "train")  # The remedies below would not mend its device.
            # Count only what no micro-batch size can lower, so that a run that would fit is never refused.
            try:
                model.check_memory(sizing.supervised(shape, model, trainer).peak, "train")
            except UserError as error:
                raise UserError(
                    f"{error} Or set model.lora, or shard it over more GPUs: trainer=zero3."
                ) from None
