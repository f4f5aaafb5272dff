"""Running one rank of a job in this process, and recording how the job ended."""

import copy
import dataclasses
import os
import signal
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from enum import IntEnum
from pathlib import Path

import yaml

from socialexp.errors import OverBudget, Stopped, UserError, full_gpu
from socialexp.io.disks import disk_problem
from socialexp.io.files import write_text
from socialexp.pipeline.progress import console
from socialexp.pipeline.ranks import Ranks
from socialexp.pipeline.runtime import Runtime
from socialexp.pipeline.spending.ledger import used_up
from socialexp.report.live import LiveCurves
from socialexp.report.write import write_report
from socialexp.stored.ledgers import join_ledgers
from socialexp.tasks import folder, names
from socialexp.tasks.job import Job, Runnable, Settings
from socialexp.tasks.outputs import CONFIG
from socialexp.tasks.results import show
from socialexp.tasks.run import TrainAndEvaluate

STOP_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGUSR1", "SIGUSR2") if hasattr(signal, name)]

_kept: ContextVar[list[BaseException]] = ContextVar("errors")


class Exit(IntEnum):
    """The exit status of a job."""

    DONE = 0
    FAILED = 1
    OVER_BUDGET = 3
    SIGNALLED = 75
    INTERRUPTED = 130


def runtime_of(settings: Settings, ranks: Ranks | None = None) -> Runtime:
    return Runtime(
        cache_dir=settings.cache_dir.resolve(),
        trainer=settings.trainer,
        ranks=ranks or Ranks(),
        budget=settings.budget,
        max_failure_rate=settings.max_failure_rate,
        command_id=os.environ.get(folder.COMMAND_ID),
        total_budget=settings.total_budget,
    )


def execute(job: Job, ranks: Ranks | None = None) -> Exit:
    """Claim the job's folder, run its task as one of `ranks`, and return the exit status."""
    job, runtime = _afresh(job), runtime_of(job.settings, ranks)

    def stop(number: int) -> None:
        runtime.stop_reason = f"Stopped by {signal.Signals(number).name}."

    with runtime.active(), on_stop_signals(stop), ExitStack() as stack:
        refusal = _claim(job, stack) if runtime.ranks.is_main else None
        if runtime.ranks.broadcast(refusal):
            if refusal:
                keep(UserError(refusal), job)
                console.print(f"Error: {refusal}")
            return Exit.FAILED
        runtime.run_dir = Path(job.run_dir).resolve()
        runtime.command_dir = Path(job.command_dir).resolve()
        stack.callback(runtime.close)  # While the folder is still ours, and a signal cannot cut it short.
        try:
            _work(job, runtime)
            if runtime.ranks.is_main:
                folder.finish(Path(job.run_dir), "done")
        except (Exception, KeyboardInterrupt) as error:
            return _end_early(job, runtime, error)
        return Exit.DONE


def fail_unstarted(job: Job, cause: str) -> None:
    """Record the failure of a job that never claimed its folder, unless the folder is another's."""
    with runtime_of(job.settings).active(), ExitStack() as stack:
        if _claim(_afresh(job), stack) is None:
            folder.finish(Path(job.run_dir), "failed", cause)


def _afresh(job: Job) -> Job:
    """Return the job without the stage keys that a check has cached: files may have changed since."""
    return dataclasses.replace(job, task=copy.deepcopy(job.task))


def _claim(job: Job, stack: ExitStack) -> str | None:
    """Hold the job's folder until `stack` closes, or return why the job cannot have it."""
    reproduces = job.task.reproduces if isinstance(job.task, TrainAndEvaluate) else None
    try:
        job.check_folder()
        stack.enter_context(folder.claimed(Path(job.run_dir), job.description(), job.outputs, reproduces))
    except (UserError, OSError) as error:
        return disk_problem(error) or job.without_secrets(str(error))
    return None


def _work(job: Job, runtime: Runtime) -> None:
    task, run_dir = job.task, Path(job.run_dir)
    if runtime.ranks.is_main:
        write_text(run_dir / CONFIG, job.config_text())
        join_ledgers(runtime.command_dir or run_dir, names.settings)
    task.check()
    if refusal := runtime.ranks.broadcast(_unaffordable(task, runtime) if runtime.ranks.is_main else None):
        raise OverBudget(refusal)
    if not (isinstance(task, TrainAndEvaluate) and runtime.ranks.is_main):
        task.run(run_dir)
        return
    config = yaml.safe_load(job.config_text())
    with job.settings.wandb.start(run_dir, config, job.sweep, forced_by=runtime.command_id) as tracker:
        live = LiveCurves(run_dir)
        runtime.sinks += [tracker.log, live.log]
        task.run(run_dir)
        report = write_report([run_dir], run_dir)
        live.finish()
        tracker.log_results(report)
        # A sweep ends in a table of its own.
        show(run_dir, None if job.sweep else report)


def _unaffordable(task: Runnable, runtime: Runtime) -> str | None:
    """Return why a job should not start: it might train for hours, only to have its first call refused."""
    if not (isinstance(task, TrainAndEvaluate) and runtime.command_dir):
        return None
    refusal = used_up(runtime.command_dir, runtime.total_budget)
    pays = refusal and any(calls.dollars for stage in task.pending() for calls in stage.calls())
    return refusal if pays else None


def _end_early(job: Job, runtime: Runtime, error: BaseException) -> Exit:
    raised = keep(error, job)
    if isinstance(error, KeyboardInterrupt):
        code, cause = Exit.INTERRUPTED, "Interrupted."
    elif isinstance(error, Stopped):
        code, cause = Exit.OVER_BUDGET if isinstance(error, OverBudget) else Exit.SIGNALLED, str(error)
    elif isinstance(error, UserError):
        code, cause = Exit.FAILED, str(error)
    elif advice := disk_problem(error) or full_gpu(error):
        error.add_note(advice)
        code, cause = Exit.FAILED, advice
    else:
        if not raised:
            console.print(job.without_secrets("".join(traceback.format_exception(error))))
        code, cause = Exit.FAILED, f"{type(error).__name__}: {error}"

    failed = code == Exit.FAILED
    if failed and runtime.ranks.size > 1:
        cause = f"Rank {runtime.ranks.rank}: {cause}"
    cause = job.without_secrets(cause)
    if failed:
        console.print(f"Error: {cause}")
    elif runtime.ranks.is_main:
        console.print(f"{cause} What was finished is kept, and the same command resumes from there.")
    with suppress(OSError):  # On a full disk, the message above is all there can be.
        folder.finish(Path(job.run_dir), "failed" if failed else "stopped", cause, code == Exit.OVER_BUDGET)
    return code


@contextmanager
def on_stop_signals(handle: Callable[[int], None]) -> Iterator[None]:
    """Call `handle` with the signal's number on any of `STOP_SIGNALS`, while the context is open.

    Only the main thread may set a handler, and one that was not set from Python could not be put back.
    """
    ours = STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ()
    numbers = [number for number in ours if signal.getsignal(number) is not None]
    before = {number: signal.signal(number, lambda number, _: handle(number)) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def kept_errors() -> Iterator[list[BaseException]]:
    """Yield a list that receives the error of each job that ends early here, for a caller in Python."""
    errors: list[BaseException] = []
    token = _kept.set(errors)
    try:
        yield errors
    finally:
        _kept.reset(token)


def keep(error: BaseException, job: Job) -> bool:
    """Keep the error without the job's secrets, and return whether it is sure to be raised to the caller."""
    if (errors := _kept.get(None)) is None:
        return False
    for link in _chain(error):
        link.args = tuple(job.without_secrets(arg) if isinstance(arg, str) else arg for arg in link.args)
        if job.sweep:  # The frames' variables would hold this job's weights while the next job runs.
            traceback.clear_frames(link.__traceback__)
    errors.append(error)
    return not job.sweep


def _chain(error: BaseException) -> list[BaseException]:
    chain = [error]
    for link in chain:
        chain += [other for other in (link.__cause__, link.__context__) if other and other not in chain]
    return chain
