"""A vLLM server's command line, its environment and its process."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from socialexp.models.local.engine import ENTRY_POINT, Vllm
from socialexp.models.local.vllm import watchdog, worker
from socialexp.models.local.vllm.plan import ADAPTER_RANKS, ServerSpec

BASE = "base"
"""The name under which a server that we start offers its base weights."""
ADAPTERS_AT_ONCE = 4
"""How many adapters one batch can mix: the clone, the policy, and its versions that are still in use."""

NOT_INHERITED: tuple[str, ...] = (
    *("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "GROUP_", "ROLE_", "MASTER_", "TORCHELASTIC_"),
    *("PYTHONPATH", "PYTHONHOME"),
)
"""Prefixes of the variables that would put the server in our process group, or give it our packages."""


def flags(spec: ServerSpec, weights: Path) -> list[str]:
    """Return the flags of a server for the model in the folder `weights`."""
    found = [
        *(f"--model={weights}", f"--served-model-name={BASE}", "--load-format=safetensors"),
        *(f"--dtype={spec.dtype}", f"--max-model-len={spec.context}", "--enable-prefix-caching"),
        "--skip-tokenizer-init",  # Only token ids are exchanged.
        "--generation-config=vllm",  # Not the model's own top-p, top-k and penalty.
        "--logprobs-mode=processed_logprobs",
        "--disable-uvicorn-access-log",
    ]
    if spec.rank:
        rank = min(rank for rank in ADAPTER_RANKS if rank >= spec.rank)
        found += ["--enable-lora", f"--max-lora-rank={rank}", f"--max-loras={ADAPTERS_AT_ONCE}"]
    if gpus := len(spec.engine.devices()):
        found += [f"--tensor-parallel-size={gpus}", f"--gpu-memory-utilization={spec.memory:.3f}"]
    else:  # A CPU build crashes when it splits the prefill of a seeded request.
        found.append("--no-enable-chunked-prefill")
    return [*found, *spec.engine.args]


def environment(engine: Vllm) -> dict[str, str]:
    defaults = {
        "VLLM_NO_USAGE_STATS": "1",
        # A server's workers are all on one node.
        "VLLM_HOST_IP": "127.0.0.1",
        **({"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}),
        # A CPU build would otherwise claim most of the memory and the cores, which the learner needs too.
        "VLLM_CPU_KVCACHE_SPACE": "2",
        "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    }
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(NOT_INHERITED)}
    needed = {
        "CUDA_VISIBLE_DEVICES": engine.visible_devices(),
        "PATH": os.pathsep.join([str(Path(engine.interpreter).parent), os.environ.get("PATH", os.defpath)]),
        "VLLM_ALLOW_RUNTIME_LORA_UPDATING": "True",
        "VLLM_SERVER_DEV_MODE": "1",  # For reloading whole weights.
    }
    return defaults | inherited | needed


class ServerProcess:
    """A server under its watchdog. It ends on `close`, or with this process.

    It listens on a Unix socket that only this user can open, since its endpoints can replace its weights.
    """

    def __init__(self, engine: Vllm, arguments: Sequence[str], log: Path) -> None:
        folder = tempfile.mkdtemp(prefix="socialexp-")
        self.socket = f"{folder}/vllm"
        shutil.copyfile(worker.__file__, f"{folder}/socialexp_worker.py")
        extension = "--worker-extension-cls=socialexp_worker.Reloading"
        command = [engine.interpreter, "-m", ENTRY_POINT, f"--uds={self.socket}", extension, *arguments]
        log.parent.mkdir(parents=True, exist_ok=True)
        with log.open("a", encoding="utf-8") as file:
            print(f"$ {shlex.join(command)}", file=file, flush=True)
            self._watchdog = subprocess.Popen(
                [sys.executable, "-I", watchdog.__file__, folder, *command],
                stdin=subprocess.PIPE,
                stdout=file,
                stderr=file,
                env=environment(engine) | {"PYTHONPATH": folder},
                start_new_session=True,
            )

    def running(self) -> bool:
        return self._watchdog.poll() is None

    def close(self) -> None:
        if self._watchdog.stdin and not self._watchdog.stdin.closed:
            self._watchdog.stdin.close()
            with suppress(subprocess.TimeoutExpired):
                self._watchdog.wait(2 * watchdog.GRACE_SECONDS)
            with suppress(ProcessLookupError, PermissionError):  # In case the watchdog itself was killed.
                os.killpg(self._watchdog.pid, signal.SIGKILL)
            self._watchdog.wait()
