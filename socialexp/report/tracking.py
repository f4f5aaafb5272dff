"""Sending a job's curves and results to W&B, so that a slow or failing W&B does not affect the job."""

import os
import queue
import shlex
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from socialexp.errors import UserError, warn
from socialexp.io.files import load_json, write_json
from socialexp.io.hashing import digest
from socialexp.io.libraries import require
from socialexp.io.secrets import without_secrets
from socialexp.pipeline.component import Positive, component
from socialexp.pipeline.progress import console
from socialexp.report.browser import samples
from socialexp.report.formats import SHEET_HEADER, sheet
from socialexp.report.live import StepCounter
from socialexp.report.write import Report

STATE = "wandb.json"


@component
class Tracking:
    """The W&B settings of a job."""

    mode: Literal["auto", "online", "offline", "disabled"] = "auto"
    """The mode "auto" follows WANDB_MODE; without it, it is online if the user is logged in, else offline."""
    project: str = "socialexp"
    entity: str | None = None
    tags: tuple[str, ...] = ()
    timeout: Positive = 60.0
    """Seconds to wait for W&B to open a run, and again for it to upload what remains at the end."""

    @contextmanager
    def start(
        self,
        run_dir: Path,
        config: Mapping[str, Any],
        group: str | None = None,
        job_type: str = "run",
        forced_by: str | None = None,
    ) -> Iterator["Tracker"]:
        """Open the W&B run of the job in `run_dir`, and yield its tracker. Use it on the main rank only.

        A command that redoes stages gives its id as `forced_by`, and gets a new run for its new curves.
        """
        tracker = Tracker(self, run_dir, forced_by)
        if self.mode != "disabled":
            tracker.open(config=without_secrets(config), group=group, job_type=job_type)
        failed = True
        try:
            yield tracker
            failed = False
        finally:
            tracker.close(failed)

    def log_sweep(self, sweep_dir: Path, report: Report, group: str) -> None:
        """Log a sweep's final table as one more W&B run in the sweep's group."""
        with self.start(sweep_dir, {}, group, job_type="table") as tracker:
            tracker.log_table(report)


class Tracker:
    """Makes every call to W&B on one background thread, so that none can raise in the job or block it."""

    def __init__(self, tracking: Tracking, run_dir: Path, forced_by: str | None = None) -> None:
        self._tracking, self._run_dir, self._forced_by = tracking, run_dir, forced_by
        self._calls: queue.SimpleQueue[Callable[[], object] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._make_calls, name="wandb", daemon=True)
        self._run: Any = None
        self._steps = StepCounter()
        self._with_curves: set[str] = set()
        """The stages that have logged, in this attempt or an earlier one."""

    def open(self, **description: Any) -> None:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # Offline runs would report too.
        mode = self._tracking.mode
        try:  # On this thread, since concurrent imports can deadlock.
            require("wandb", f"wandb.mode={mode}", "Or set wandb.mode=disabled.")
        except UserError as error:
            if mode != "auto":
                raise
            warn(f"W&B cannot be imported ({error.__cause__}), so nothing is logged to it.")
            return
        self._thread.start()
        self._later(lambda: self._open(description))

    def log(self, stage: str, step: int, metrics: Mapping[str, float]) -> None:
        point = dict(metrics)
        self._later(lambda: self._log(stage, step, point))

    def log_results(self, report: Report) -> None:
        """Log the summary, the sample tables and the final table from this job's report."""
        self._later(lambda: self._log_results(report))
        self.log_table(report)

    def log_table(self, report: Report) -> None:
        self._later(lambda: self._log_rows("table", list(SHEET_HEADER), sheet(report.table)))

    def close(self, failed: bool) -> None:
        if self._thread.is_alive():
            self._later(lambda: self._run.finish(exit_code=int(failed)))
            self._calls.put(None)
            self._thread.join(2 * self._tracking.timeout + 30)
        if self._thread.is_alive():
            self._warn("no answer")

    def _warn(self, cause: str) -> None:
        console.print(
            f"W&B failed ({cause}). The job goes on without it. To send what was logged, run this later: "
            f"wandb sync --include-online {shlex.quote(str(self._run_dir / 'wandb'))}/*run-*"
        )

    def _later(self, call: Callable[[], object]) -> None:
        if self._thread.is_alive():
            self._calls.put(call)

    def _make_calls(self) -> None:
        warned = False
        while call := self._calls.get():
            try:
                call()
            except Exception as error:
                if not warned:
                    self._warn(f"{type(error).__name__}: {error}")
                warned = True

    def _open(self, description: dict[str, Any]) -> None:
        import wandb

        tracking, state = self._tracking, self._run_dir / STATE
        stored: Any = load_json(state) if state.exists() else {"id": os.urandom(6).hex(), "curves": []}
        if self._forced_by and (own := digest([self._forced_by, self._run_dir.name])[:12]) != stored["id"]:
            stored = {"id": own, "curves": []}
        self._with_curves = set(stored["curves"])
        write_json(state, stored)
        # Metadata is off because it would hold the command line, and with it any key in a URL.
        settings = {"silent": True, "console": "off", "x_disable_meta": True, "disable_git": True}
        timeouts = {
            "init_timeout": tracking.timeout,
            "finish_timeout": tracking.timeout,
            "finish_timeout_raises": True,
        }

        def init(mode: Any) -> Any:
            return wandb.init(
                mode=mode,
                id=stored["id"],
                resume="allow",
                name=self._run_dir.name,
                dir=self._run_dir,
                project=tracking.project,
                entity=tracking.entity,
                tags=tracking.tags,
                reinit="create_new",
                settings=wandb.Settings(**settings, **timeouts),
                **description,
            )

        session = wandb.setup(wandb.Settings(silent=True)).settings
        mode = session.mode if tracking.mode == "auto" else tracking.mode
        try:
            if mode == "online" and not _logged_in(session):
                if tracking.mode == "online":
                    raise UserError("nobody is logged in; run `wandb login`")
                mode = "offline"
            self._run = init(mode)
        except Exception as error:
            if mode != "online":
                raise
            console.print(f"W&B is not available ({error}). Logging offline, for `wandb sync`.")
            wandb.teardown()  # Otherwise W&B's service still holds the failed run, and refuses its id.
            self._run = init("offline")

    def _log(self, stage: str, step: int, metrics: Mapping[str, float]) -> None:
        axis = f"{stage}/step"
        if stage not in self._steps.stages:
            self._run.define_metric(axis, hidden=True)
            self._run.define_metric(f"{stage}/*", step_metric=axis)
            self._with_curves.add(stage)
            write_json(self._run_dir / STATE, {"id": self._run.id, "curves": sorted(self._with_curves)})
        place = self._steps.place(stage, step, metrics)
        self._run.log({axis: place, **{f"{stage}/{name}": value for name, value in metrics.items()}})

    def _log_results(self, report: Report) -> None:
        (run,) = report.table.runs
        # A stage that came from the cache has logged nothing here yet.
        for point in [p for p in run.records("curves.jsonl") if p["stage"] not in self._with_curves]:
            self._log(point["stage"], point["step"], point["metrics"])
        keys = ("metrics", "counts", "endings", "before", "analyses", "usage")
        self._run.summary.update({key: run.results[key] for key in keys if run.results.get(key)})
        self._run.summary.update(run.judges)
        if run.partners:
            self._run.summary.update({"partners": run.partners})
        lines = (dict(zip(SHEET_HEADER, line, strict=True)) for line in sheet(report.table))
        self._run.summary.update(
            {one["metric"]: one["mean"] for one in lines if one["metric"].startswith("measure/")}
        )
        for name, rows in samples(run).items():
            self._log_rows(name, ["id", "score", "error", "text", "reasons"], rows)

    def _log_rows(self, name: str, header: list[str], rows: list[list[Any]]) -> None:
        import wandb

        self._run.log({name: wandb.Table(columns=header, data=rows)})


def _logged_in(session: Any) -> bool:
    """Return whether the environment, .netrc or W&B's settings hold a login.

    Unlike `wandb.login`, this does not contact the server.
    """
    from wandb.sdk.lib.wbauth import authenticate_session

    found = authenticate_session(
        host=session.base_url, source="socialexp", prompt=False, update_session=False
    )
    return found is not None
