"""A real vLLM, from the environment that $SOCIALEXP_VLLM_PYTHON names. Nothing here is ever skipped."""

import asyncio
import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from socialexp.models.local.engine import Vllm
from socialexp.models.local.vllm import process, watchdog
from socialexp.models.local.vllm.client import Client
from socialexp.pipeline.runtime import Runtime
from tests.pretrained import FIXTURES

MANUAL = Path(__file__).parents[2] / "docs" / "models.md"
NOT_GIVEN = ("VLLM_ALLOW_RUNTIME_LORA_UPDATING", "VLLM_SERVER_DEV_MODE")


@pytest.fixture(scope="session")
def engine():
    """The settings of a job that starts its own servers. Compiling would take minutes for each."""
    if not (python := os.environ.get("SOCIALEXP_VLLM_PYTHON")):
        pytest.fail("SOCIALEXP_VLLM_PYTHON is not set. Run `make test-vllm`.")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TORCHDYNAMO_DISABLE", "1")
        patch.setenv("VLLM_ENABLE_V1_MULTIPROCESSING", "0")  # One process fewer imports vLLM.
        yield Vllm(python=python, args=("--enforce-eager",))


@pytest.fixture(scope="session")
def stored_model(tmp_path_factory):
    """`stored_model(name)` is one of tests/pretrained.py's, with heads of 32, the narrowest that vLLM takes.

    Each dimension of a head moves to the place that has its rotary frequency, so the model is the same.
    """
    from safetensors.torch import load_file, save_file

    root = tmp_path_factory.mktemp("widened")

    def spread(weight):
        wide = weight.new_zeros(4 * len(weight), weight.shape[1])
        wide[::4] = weight
        return wide

    def widened(name):
        if not (folder := root / name).exists():
            shutil.copytree(FIXTURES / name, folder)
            weights = {key: weight.float() for key, weight in load_file(folder / "model.safetensors").items()}
            for key, weight in weights.items():
                if re.search("[qkv]_proj", key):
                    weights[key] = spread(weight) * (2 if "q_proj" in key else 1)
                elif "o_proj" in key:
                    weights[key] = spread(weight.T).T.contiguous()
            save_file(weights, folder / "model.safetensors", {"format": "pt"})
            config = json.loads((folder / "config.json").read_text()) | {"head_dim": 32}
            (folder / "config.json").write_text(json.dumps(config))
            # As Qwen's does. The server must not apply it.
            generation = json.loads((folder / "generation_config.json").read_text())
            generation |= {"do_sample": True, "top_k": 2, "top_p": 0.5, "repetition_penalty": 1.5}
            (folder / "generation_config.json").write_text(json.dumps(generation))
        return folder

    return widened


@pytest.fixture(scope="session")
def url(engine, stored_model, tmp_path_factory):
    """The address of a server for the model "turns", started with the manual's flags as a user would."""
    given = re.search(r"(\S+=\S+) vllm serve \S+ (--enable-lora.*)", MANUAL.read_text().replace("\\\n", " "))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [engine.interpreter, "-m", process.ENTRY_POINT, *shlex.split(given[2])]
    command += [f"--model={stored_model('turns')}", "--dtype=float32", *engine.args]
    folder = tmp_path_factory.mktemp("server")
    with Runtime(folder).active(), (folder / "log").open("w") as log:
        env = {name: value for name, value in process.environment(engine).items() if name not in NOT_GIVEN}
        server = subprocess.Popen(
            [
                sys.executable,
                "-I",
                watchdog.__file__,
                tempfile.mkdtemp(),
                *command,
                "--host=127.0.0.1",
                f"--port={port}",
            ],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            env=env | dict([given[1].split("=")]),
            start_new_session=True,
        )
        client = Client(address := f"http://127.0.0.1:{port}", log=folder / "log")
        asyncio.run(client.wait_until_up(engine.timeout, lambda: server.poll() is None))
    with server:
        yield address
