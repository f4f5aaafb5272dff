"""Warning a command of the API models that it still needs, and that are gone or about to go."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from socialexp.models.api.model import ApiModel
from socialexp.models.api.retirement import Retirement, retirement
from socialexp.pipeline.component import parts
from socialexp.tasks.explain import Explain
from socialexp.tasks.run import StagedTask


def needed_models(task: Any) -> list[ApiModel]:
    """Return the API models in the part of a task's work that is not cached."""
    held: list[Any] = []
    if isinstance(task, StagedTask):
        held = [part for stage in task.pending() for part in stage.components()]
    elif isinstance(task, Explain) and not task.reward_model:
        held = list(_within(task.cast))
    return [part for part in held if isinstance(part, ApiModel)]


def retirement_warnings(models: Iterable[ApiModel]) -> list[str]:
    """Return one warning for each model whose shutdown is near or past, with all the roles that it fills."""
    roles: dict[Retirement, dict[str, None]] = defaultdict(dict)
    for model in models:
        if found := retirement(model.name, model.url, model.shutdown):
            roles[found][model.role] = None
    return [found.message(list(filled)) for found, filled in roles.items()]


def _within(value: Any) -> Iterator[Any]:
    for part in parts(value):
        yield part
        yield from _within(part)
