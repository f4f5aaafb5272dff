import gc
import os
import signal
import sys
from datetime import date
from pathlib import Path

import pytest

from socialexp.cli.entry import _main
from socialexp.models.api import retirement
from socialexp.pipeline.runtime import Runtime
from socialexp.tasks.folder import COMMAND_ID
from tests.compose import cli_arguments
from tests.optional import lacking

pytest_plugins = ["tests.quicker_hydra", "tests.simulation", "tests.small"]

os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ["WANDB_MODE"] = "offline"
os.environ["WANDB_ERROR_REPORTING"] = "false"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
# No test may reach a hosted API: one that forgets its loopback server finds no key.
os.environ.pop("OPENAI_API_KEY", None)
os.environ.pop("OPENAI_BASE_URL", None)
gc.set_threshold(20_000)  # Imports and Hydra make objects by the million, and few are garbage in cycles.
# A shell's background job inherits Ctrl-C as ignored, and tests send it to themselves and to commands.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def quick_collections():
    """Each stage ends with a full collection, which would walk all that torch and pytest hold every time."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def calendar(monkeypatch):
    """No test depends on the date: it is a year before GPT-4o's shutdown. `calendar(day)` moves it."""

    def set_to(day):
        monkeypatch.setattr(retirement, "today", lambda: date.fromisoformat(day))

    set_to("2026-01-01")
    return set_to


@pytest.fixture(autouse=True)
def job(tmp_path, monkeypatch):
    """Every test runs in a runtime with an empty cache, and as no part of an earlier test's command."""
    monkeypatch.delenv(COMMAND_ID, raising=False)
    thresholds = gc.get_threshold()
    with Runtime(tmp_path / "cache").active() as runtime:
        yield runtime
    gc.set_threshold(*thresholds)  # A small model raises them until its stage ends, and a test may have none.


@pytest.fixture
def socialexp(tmp_path, monkeypatch, capsys):
    """Run a command in this process. Returns its status, and what it printed on one line."""

    def main(*arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", cli_arguments(tmp_path, *arguments)[2:])
        try:
            status = _main()
        except SystemExit as ending:
            status = ending.code
        return status, " ".join(" ".join(capsys.readouterr()).split())

    return main


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data."""
    if not (folder := os.environ.get("SOCIALEXP_DATA")):
        lacking("SOCIALEXP_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """`tiny_model("qwen3")` is the folder of a two-layer chat model of that architecture."""
    from tests.tiny import save_tiny_model

    root = tmp_path_factory.mktemp("models")

    def folder(architecture="qwen2"):
        if not (root / architecture).exists():
            save_tiny_model(root / architecture, architecture)
        return root / architecture

    return folder


@pytest.fixture
def server(monkeypatch, tmp_path):
    """A loopback OpenAI-compatible server with a Batch API, which every `api` role reaches by default."""
    from tests.batch_server import BatchServer
    from tests.server import KEY

    with BatchServer() as running:
        monkeypatch.setenv("OPENAI_BASE_URL", running.url)
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        # It has no TLS, and every new client would load the system's certificates.
        monkeypatch.delenv("SSL_CERT_FILE", raising=False)
        monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
        yield running
