"""Libraries that only some commands use, so that the others run where they are missing or broken."""

import importlib
from typing import Any

from socialexp.errors import UserError


def require(name: str, purpose: str, otherwise: str = "") -> Any:
    """Return the library, or raise `UserError`. `otherwise` is a sentence on how to do without it."""
    try:
        return importlib.import_module(name)
    except Exception as error:  # One that was built for another numpy or CUDA can fail in any way.
        raise UserError(
            f"{purpose} needs {name}, which cannot be imported ({type(error).__name__}: {error}). "
            f"Install it with pip install --upgrade {name}. {otherwise}".strip()
        ) from error
