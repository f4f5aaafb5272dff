"""The three ways in which work ends short of a result."""


class UserError(Exception):
    """The run cannot go on. The message names the cause and the remedy, and is shown without a traceback."""


class Stopped(Exception):
    """The run was told to stop (a spent budget, a preemption). The same command resumes it."""


class Failure(Exception):
    """One call gave no usable result. Its item is counted as failed and never scored; the run goes on."""


class Unreadable(Failure):
    """A reply arrived but does not say what was asked for. Asking again may help."""
