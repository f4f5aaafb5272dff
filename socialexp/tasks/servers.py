"""Trying a run's servers first, so that a wrong key or model name does not surface after training."""

import asyncio
from collections.abc import Sequence

from socialexp.core import runtime
from socialexp.core.errors import Stopped, UserError
from socialexp.core.stages import Stage
from socialexp.core.usage import Calls
from socialexp.core.work import together
from socialexp.models.api import TRIAL_TOKENS, ApiModel
from socialexp.models.local import LocalModel

PROMPT_TOKENS = 100
"""About as many as a judge's trial takes."""


def worth_trying(stages: Sequence[Stage]) -> list[ApiModel]:
    """One for each role. With no local model at work, every role's first call comes soon enough."""
    parts = [part for stage in stages for part in stage.components()]
    if not any(isinstance(part, LocalModel) for part in parts):
        return []
    return list({part.role: part for part in parts if isinstance(part, ApiModel)}.values())


def trial_calls(stages: Sequence[Stage]) -> list[Calls]:
    return [calls for model in worth_trying(stages) for calls in model.calls(1, PROMPT_TOKENS, TRIAL_TOKENS)]


def try_servers(stages: Sequence[Stage]) -> None:
    """Every rank calls this, and all raise what the main one found."""
    ranks, problem = runtime.current().ranks, None
    if ranks.is_main:
        try:
            asyncio.run(_try(worth_trying(stages)))
        except (UserError, Stopped) as error:
            problem = error
    if problem := ranks.broadcast(problem):
        raise problem


async def _try(models: Sequence[ApiModel]) -> None:
    try:
        await together(model.try_out() for model in models)
    finally:
        await runtime.current().release()
