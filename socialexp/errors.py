"""The three ways in which work can end without a result, and a warning for work that goes on."""

import functools
import sys


class UserError(Exception):
    """The run cannot go on. The message names the cause and the remedy, and is shown without a traceback."""


class Stopped(Exception):
    """The run was told to stop (a spent budget, a preemption, a long outage). The same command resumes it."""


class OverBudget(Stopped):
    """A budget cannot pay for the next call."""


class Failure(Exception):
    """One call gave no usable result, through a lasting fault of its own and never through an outage.

    Its item is counted as failed and never scored; the run goes on.
    """


class Unreadable(Failure):
    """A reply arrived but does not say what was asked for. Asking again may help."""


class TooLong(Failure):
    """The prompt does not fit the model's context."""


def full_gpu(error: BaseException) -> str | None:
    """Return advice for the user if the error means a GPU's memory ran out, and otherwise None."""
    if "CUDA out of memory" not in str(error):
        return None
    return (
        "The GPU ran out of memory. Lower the stage's micro_batch_tokens or a model's "
        "kv_cache_gib, and run the same command: it resumes. docs/clusters.md says what takes the memory."
    )


def full_disk(error: BaseException) -> str | None:
    """Return advice for the user if the error means a full disk, and otherwise None.

    It goes by the error's text, since safetensors raises no `OSError`.
    """
    if "No space left on device" in str(error) or "Disk quota exceeded" in str(error):
        return f"The disk is full ({error}). Free some space, and run the same command."
    return None


@functools.cache
def warn(text: str) -> None:
    """Tell the user of something in their files that may be a mistake, once however often they are read."""
    print(f"Warning: {text}", file=sys.stderr)
