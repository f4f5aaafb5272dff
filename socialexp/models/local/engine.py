"""The settings of `engine=vllm`, and the GPUs of its servers. The `vllm` package does the work."""

import functools
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import pydantic

from socialexp.errors import UserError
from socialexp.models.local import devices
from socialexp.pipeline import runtime
from socialexp.pipeline.component import NonNegative, component

LOSSY_FLAGS = ("--quantization", "--kv-cache-dtype", "--dtype", "--lora-dtype", "--hf-overrides")
"""The server's flags that change the model that it serves, and so belong in cache keys."""
SIZING_FLAGS = ("--max-model-len", "--gpu-memory-utilization", "--kv-cache-memory", "--cpu-offload-gb")
"""The other flags that change how much memory it needs."""
ENTRY_POINT = "vllm.entrypoints.launchers.api_server.entry"
TESTED = "0.30.0"
"""The release of vLLM that the tests run against."""
OWN_GPUS_MEMORY = 0.9
SHARED_GPU_MEMORY = 0.3


@component
class Vllm:
    """vLLM as the engine of local models. conf/engine/vllm.yaml explains the fields."""

    python: str | None = None
    url: str | None = None
    gpus: Annotated[int, pydantic.Field(ge=0)] = 1
    memory: Annotated[float, pydantic.Field(gt=0, le=1)] | None = None
    args: tuple[Annotated[str, pydantic.Field(pattern="^--")], ...] = ()
    timeout: NonNegative = 1200.0

    def identity(self) -> str:
        """Return what cache keys hold of the engine. The same seed gives other samples than our decoder's."""
        return " ".join(["vllm", *sorted(self._flags(LOSSY_FLAGS))])

    def _flags(self, names: tuple[str, ...]) -> list[str]:
        return [flag for flag in self.args if flag.replace("_", "-").startswith(names)]

    @property
    def is_resized(self) -> bool:
        """Whether the user's flags change the memory that a server needs or gets."""
        return bool(self._flags(LOSSY_FLAGS + SIZING_FLAGS))

    @property
    def interpreter(self) -> str:
        # Links are not resolved: a virtual environment's python is a link to one that lacks its packages.
        given = str(Path(self.python or sys.executable).expanduser())
        return str(Path(shutil.which(given) or given).absolute())

    @property
    def memory_share(self) -> float:
        return self.memory or (OWN_GPUS_MEMORY if self.gpus else SHARED_GPU_MEMORY)

    def check(self) -> None:
        if self.url and not re.fullmatch(r"https?://[^@?]+(?<!/v1)(?<!/v1/)", self.url):
            raise UserError(
                "Write engine.url as http://HOST:PORT, without /v1. Put any key in $VLLM_API_KEY."
            )
        if self.url or runtime.current().submitting:
            return
        if not _has_vllm(self.interpreter):
            raise UserError(
                f"engine=vllm needs vLLM {TESTED} or later, and {self.interpreter} is no Python that has it. "
                "Install it in an environment of its own (python -m venv DIR && DIR/bin/pip install "
                f"vllm=={TESTED}), and set engine.python=DIR/bin/python. Or name a running server in "
                "engine.url."
            )
        if remedy := devices.unusable_gpus():
            raise UserError(f"{remedy} To run vLLM on the CPU, hide them with CUDA_VISIBLE_DEVICES=.")
        self.devices()

    def devices(self) -> range:
        """Return the indices of the servers' GPUs among those that the job sees. Without GPUs it is empty."""
        count, ranks = devices.gpus(), runtime.current().trainer.processes
        if not (count and self.gpus):
            return range(min(count, 1))
        if ranks + self.gpus > count:
            raise UserError(
                f"trainer.processes={ranks} and engine.gpus={self.gpus} need {ranks + self.gpus} GPUs on a "
                f"node, and this one shows {count}. Ask for more, lower either, or set engine.gpus=0 to let "
                "vLLM share the first rank's GPU."
            )
        return range(ranks, ranks + self.gpus)

    def visible_devices(self) -> str:
        """Return the servers' CUDA_VISIBLE_DEVICES. SLURM or the user may have set the job's own."""
        names = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
        return ",".join(names[index].strip() if any(names) else str(index) for index in self.devices())


@functools.cache
def _has_vllm(python: str) -> bool:
    """Return whether it has a vLLM with our entry point. Importing that would take many seconds."""
    script = (
        "import importlib.util, pathlib, sys; home = pathlib.Path(importlib.util.find_spec('vllm').origin); "
        f"sys.exit(not (home.parent.parent / '{ENTRY_POINT.replace('.', '/')}.py').exists())"
    )
    try:
        return subprocess.run([python, "-E", "-c", script], capture_output=True).returncode == 0
    except OSError:
        return False
