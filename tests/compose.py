"""Commands as a user would type them, composed and run in this process."""

import subprocess
import sys
import time
from pathlib import Path

from socialexp.cli.command import read_command
from socialexp.cli.compose import search_path
from socialexp.io.files import load_json
from socialexp.tasks.execute import Exit, execute
from socialexp.tasks.names import folder_name


def with_gpt_4o(arguments):
    """The loopback server plays GPT-4o, at its price. So that is the API model unless a test chooses one."""
    return [*arguments] if any(item.startswith("api=") for item in arguments) else [*arguments, "api=gpt_4o"]


def command(*overrides, multirun=False, config_dir=None):
    with search_path(config_dir):
        return read_command(with_gpt_4o(overrides), multirun)


def build(*overrides):
    """The task of a single job. For `task=run` it has method, model, policy, benchmark, seed and stages."""
    (task,) = command(*overrides).tasks
    return task


def run(tmp_path, *overrides, config_dir=None):
    """Run a single job with its cache in `tmp_path / "cache"`, and return its folder."""
    place = [f"run_dir='{tmp_path / folder_name(overrides)}'", f"cache_dir='{tmp_path / 'cache'}'"]
    (job,) = command(*place, "wandb.mode=disabled", *overrides, config_dir=config_dir).jobs
    folder = Path(job.run_dir)
    assert execute(job) == Exit.DONE, load_json(folder / "job.json")["error"]
    return folder


def cli_arguments(tmp_path, *arguments):
    place = [f"cache_dir='{tmp_path / 'cache'}'"]
    place += ["wandb.mode=disabled"] * all("wandb.mode" not in argument for argument in arguments)
    return [sys.executable, "-m", "socialexp", *with_gpt_4o(arguments), *place]


def cli(tmp_path, *arguments, status=0):
    """The real command, in a process of its own with `tmp_path` as its directory. Returns all it printed."""
    done = subprocess.run(
        cli_arguments(tmp_path, *arguments),
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == status, done.stdout
    return done.stdout


def wait_until(condition, process):
    while not condition():
        assert process.poll() is None, process.communicate()[0]
        time.sleep(0.01)
