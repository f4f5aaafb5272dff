"""Checkpoints of unsharded tensors by parameter name, which resume on any number of ranks and any ZeRO stage.

No scheduler or random state is saved: the learning rate, the data order and every seed depend only on the
step.
"""

import functools
import os
import shutil
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Protocol

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from socialexp.errors import UserError
from socialexp.io.files import load_json, write_json
from socialexp.pipeline import runtime
from socialexp.training.engine.optimizers import MOMENTS, Optimizer

RECORD = "checkpoint.json"
MAIN = ""
"""The name of the network that a stage trains. An auxiliary one lies in a subfolder of its own name."""
FILE_BYTES = 2**30
"""The size of one checkpoint file in bytes, roughly. So much is held in memory while saving."""


class Trained(Protocol):
    """What a checkpoint needs of a network in training."""

    optimizer: Optimizer

    def idle(self, model: Any) -> Tensor: ...


class Checkpoints:
    """Saves and restores one stage's checkpoints, and keeps the latest `keep` of them."""

    def __init__(self, stage_folder: Path, keep: int) -> None:
        self._root = stage_folder / "checkpoints"
        self._keep = keep

    def _saved(self) -> list[Path]:
        return sorted(self._root.glob("step-*"))

    def folder(self, step: int) -> Path:
        return self._root / f"step-{step:08d}"

    def save(
        self, networks: Mapping[str, Trained], step: int, counts: Counter[str], more: Callable[[Path], None]
    ) -> None:
        """Save the training state as it is before `step`. The folder is written atomically.

        The main rank calls `more` with the folder, to add files to it.
        """
        ranks = runtime.current().ranks
        folder, draft = self.folder(step), self._root / "draft"
        if ranks.broadcast(folder.exists()):
            return
        if ranks.is_main:
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir(parents=True)
        saved = {name: _write_tensors(one.optimizer, draft / name) for name, one in networks.items()}
        if ranks.is_main:
            more(draft)
            record = {"step": step, "counts": dict(counts), **saved.pop(MAIN), "auxiliary": saved}
            write_json(draft / RECORD, record)
            draft.rename(folder)
            for old in self._saved()[: -self._keep]:
                shutil.rmtree(old.rename(draft))
        ranks.barrier()

    def resume(self, networks: Mapping[str, Trained]) -> tuple[int, Counter[str]]:
        """Restore the latest checkpoint, if there is one. Returns the next step and the counts so far."""
        saved = runtime.current().ranks.broadcast(self._saved())
        if not saved:
            return 0, Counter()
        folder = saved[-1]
        record = load_json(folder / RECORD)

        def read(network: str, files: Mapping[str, str], name: str, kind: str) -> Tensor:
            try:
                with safe_open(folder / network / files[name], "pt") as file:
                    return file.get_tensor(f"{name}/{kind}")
            except (KeyError, OSError, SafetensorError) as error:
                raise damaged(folder, error) from None

        for name, one in networks.items():
            own = record if name == MAIN else record["auxiliary"][name]
            if own["updates"]:
                one.optimizer.restore(functools.partial(read, name, own["files"]), own["updates"], one.idle)
        return record["step"], Counter(record["counts"])


def damaged(folder: Path, error: Exception) -> UserError:
    return UserError(f"The checkpoint {folder} is damaged ({error}). Delete it and run the same command.")


def _write_tensors(optimizer: Optimizer, folder: Path) -> dict[str, Any]:
    """Write the weights and optimizer moments, and return the count of updates and each parameter's file.

    Every rank takes part in gathering the tensors, and the main rank writes them.
    """
    is_main = runtime.current().ranks.is_main
    files: dict[str, str] = {}
    held: dict[str, Tensor] = {}
    part = 0
    if is_main:
        folder.mkdir(exist_ok=True)
    for name in optimizer.trainable if optimizer.updates else ():
        files[name] = f"part-{part}.safetensors"
        for kind in ("weight", *MOMENTS):
            tensor = optimizer.tensor(name, kind)
            if is_main:
                held[f"{name}/{kind}"] = tensor.detach().to("cpu", copy=True)
        if held and (
            len(files) == len(optimizer.trainable) or sum(t.nbytes for t in held.values()) > FILE_BYTES
        ):
            with (folder / files[name]).open("wb") as file:
                file.write(save(held))
                file.flush()
                os.fsync(file.fileno())
            held, part = {}, part + 1
    return {"updates": optimizer.updates, "files": files}
