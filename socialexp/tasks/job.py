"""One job of a command, built and ready to run, in this process or in others."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Protocol, TypeVar

import pydantic
import yaml

from socialexp.errors import UserError
from socialexp.io.secrets import SHORTEST_KEY, is_variable_name, secrets_in, text_entries, without_credentials
from socialexp.pipeline import runtime
from socialexp.pipeline.component import NonNegative, Share, component
from socialexp.pipeline.ranks import Trainer
from socialexp.report.tracking import Tracking
from socialexp.tasks import outputs

T = TypeVar("T")

USUAL_KEYS = ("OPENAI_API_KEY", "WANDB_API_KEY", "HF_TOKEN")


def _listed(given: Any) -> Any:
    return given if isinstance(given, list | tuple) else [given]


UserPath = Annotated[Path, pydantic.AfterValidator(Path.expanduser)]
"""A path as the user types it, which may begin with `~`."""
OneOrMore = Annotated[tuple[T, ...], pydantic.BeforeValidator(_listed)]
"""A list, whose brackets the user may leave out around a single item."""


class Runnable(Protocol):
    """The interface of the objects that `task=` selects.

    One that writes in its folder also has `outputs`, the names of those files and folders.
    """

    def check(self) -> None: ...

    def run(self, run_dir: Path) -> None: ...


def require_one_process(task: str) -> None:
    trainer = runtime.current().trainer
    if trainer.nodes * trainer.processes > 1:
        raise UserError(f"task={task} runs in one process. Leave out trainer.")


@dataclass(frozen=True)
class Unbuilt:
    """A task that could not be built on its node. Its job fails like any other, with the cause on record."""

    cause: str

    def check(self) -> None:
        raise UserError(self.cause)

    def run(self, run_dir: Path) -> None:
        self.check()


@component
class Settings:
    """The top-level keys that say how any task runs."""

    seed: int
    cache_dir: UserPath
    budget: NonNegative | None
    max_failure_rate: Share
    trainer: Trainer
    wandb: Tracking
    total_budget: NonNegative | None = None
    max_requeues: Annotated[int, pydantic.Field(ge=0)] = 50


@dataclass(frozen=True)
class Job:
    """One job's task and settings, with the config that they were built from and the run folder."""

    config: dict[str, Any]
    """The config, with every interpolation resolved."""
    overrides: list[str]
    choices: dict[str, str | None]
    """The option chosen in each group."""
    run_dir: str
    command_dir: str
    """The folder of the whole command, with its ledger: the sweep's, or else the job's own."""
    sweep: str | None
    """The name of the sweep that it belongs to."""
    number: int
    """Its index in that sweep, which orders the rows of the table."""
    settings: Settings
    task: Runnable

    @property
    def outputs(self) -> Sequence[str]:
        try:
            return getattr(self.task, "outputs", ())
        except UserError:  # The task's check fails on it too, and the job then records the cause.
            return ()

    def check_folder(self) -> None:
        """Raise `UserError` if the job would replace a file that is not ours, or one that it reads."""
        folder = Path(self.run_dir).resolve()
        outputs.refuse_foreign(folder, [*outputs.EVERY_JOB, *self.outputs])
        model = Path(self.config["model"]["name"])
        files = [Path(value) for key, value in text_entries(self.config) if key in ("path", "test_path")]
        read = {path.expanduser().resolve() for path in (*files, model, model / "adapter", model / "model")}
        for name in outputs.recorded(folder) if self.outputs else ():
            if folder / name in read and (folder / name).exists():
                raise UserError(
                    f"This command reads {folder / name}, and would replace it. Set another run_dir."
                )

    def description(self) -> dict[str, Any]:
        """Return what identifies this job in job.json and results.json."""
        labels = {key: self.choices.get(key) for key in ("method", "variant", "policy", "data", "benchmark")}
        labels["model"] = self.config["model"]["name"]
        if "data" not in self.config["method"]:
            labels["data"] = None
        return {
            "labels": labels,
            "seed": self.config["seed"],
            "overrides": [self.without_secrets(item) for item in self.overrides],
            "experiment": self.choices.get("experiment"),
            "scale": self.choices.get("scale"),
            "cost": self.choices.get("cost"),
            "number": self.number,
        }

    def without_secrets(self, text: str) -> str:
        """Return the text with this job's API keys, and the credentials in any URL, removed."""
        for name in {*USUAL_KEYS, *config_values(self.config, "api_key_env")}:
            if len(secret := os.environ.get(name, "")) >= SHORTEST_KEY:
                text = text.replace(secret, f"<{name}>")
            elif len(name) >= SHORTEST_KEY and not is_variable_name(name):
                text = text.replace(name, "<key>")
        for secret in secrets_in(self.config):
            if len(secret) >= SHORTEST_KEY:
                text = text.replace(secret, "<key>")
        return without_credentials(text)

    def config_text(self) -> str:
        return self.without_secrets(yaml.safe_dump(self.config, sort_keys=False, allow_unicode=True))


def config_values(node: Any, key: str) -> Iterator[str]:
    """Yield every text that a config holds under this key, at any depth."""
    return (value for name, value in text_entries(node) if name == key)
