"""The task that writes a trained run's model as a folder of its own."""

import dataclasses
import functools
import shutil
import uuid
from pathlib import Path
from typing import Literal

from socialexp.errors import UserError
from socialexp.evaluation.benchmark import Policy
from socialexp.io.disks import check_writable
from socialexp.io.files import write_text
from socialexp.models.chat import ChatModel
from socialexp.models.local.model import LocalModel
from socialexp.models.local.settings import BYTES
from socialexp.models.local.weights import trained_weights
from socialexp.pipeline.component import NonNegative, component
from socialexp.report.runs import Run, find_runs
from socialexp.tasks.export.card import model_card
from socialexp.tasks.job import UserPath, require_one_process
from socialexp.tasks.outputs import RESULTS

MARK = ".exported"
"""A file in `run_dir` that says that its model/ is an earlier export, and so may be replaced."""


@component
class Export:
    """The task that merges a run's weights, and saves them with their tokenizer and a model card."""

    path: UserPath | None = None
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    max_rounding: NonNegative = 0.05
    model: ChatModel
    policy: Policy

    @functools.cached_property
    def trained(self) -> Run:
        folder = Path(self.model.name).expanduser()
        if not (
            isinstance(self.model, LocalModel) and trained_weights(folder) and (folder / RESULTS).is_file()
        ):
            raise UserError(
                f"{self.model.name} is not a finished run that trained a model. Name one, or one job of a "
                "sweep: model.name=outputs/my_run."
            )
        return find_runs([folder])[0]

    @property
    def on_cpu(self) -> LocalModel:
        """The model as it is merged. A GPU that holds it in 16 bits may have no room for 32."""
        assert isinstance(self.model, LocalModel)
        return dataclasses.replace(self.model, device="cpu", engine=None, generates=False)

    @property
    def stored_dtype(self) -> str:
        if self.dtype != "auto":
            return self.dtype
        return "float32" if self.on_cpu.weights().adapter else self.on_cpu.dtype

    def check(self) -> None:
        require_one_process("export")
        _ = self.trained.scores  # The card needs them.
        (model := self.on_cpu).check()
        widest = 4 if model.weights().adapter else max(BYTES[model.dtype], BYTES[self.stored_dtype])
        model.check_memory(model.parameters() * widest, "export")
        if self.path:
            _refuse_if_taken(self.path)
            check_writable(self.path, "export.path")

    def run(self, run_dir: Path) -> None:
        from socialexp.tasks.export.weights import save_merged

        target = (self.path or run_dir / "model").resolve()
        if target == run_dir.resolve():
            raise UserError("export.path cannot be run_dir, whose files hold this machine's paths.")
        replaces = self.path is None and (run_dir / MARK).exists()
        if not replaces:
            _refuse_if_taken(target)
        draft = target.with_name(f".{target.name}.{uuid.uuid4().hex}")
        temperature = getattr(self.policy.dialogue, "temperature", 1.0)
        try:
            saved = save_merged(self.on_cpu, draft, self.stored_dtype, self.max_rounding, temperature)
            write_text(draft / "README.md", model_card(self.trained, self.on_cpu, self.policy, saved))
            if replaces:
                shutil.rmtree(target, ignore_errors=True)
            draft.rename(target)
            if self.path is None:
                (run_dir / MARK).touch()
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        rounded = f" Rounding changed the update by {saved.rounding:.1%}." if saved.rounding else ""
        print(f"Wrote {saved.parameters:,} parameters in {saved.dtype} to {target}.{rounded}")
        print("Read its README.md before you share it: it names the data's licences.")


def _refuse_if_taken(path: Path) -> None:
    if path.exists() and (path.is_file() or any(path.iterdir())):
        raise UserError(f"{path} exists, and is not an empty folder. Name a new one in export.path.")
