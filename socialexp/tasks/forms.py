"""Finding the form of a role's requests, by running the code that makes them up to its first request."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NoReturn

from socialexp.dialogue.casting import EXAMPLE, judge_for, player_for
from socialexp.dialogue.parties import DialoguePolicy, ModelPlayer
from socialexp.evaluation.dialogue import DialogueEvaluation
from socialexp.evaluation.questions import QuestionEvaluation
from socialexp.methods.method import ExampleCall
from socialexp.models.api.model import ApiModel
from socialexp.models.messages import Reply, Request, user
from socialexp.models.roles import Role
from socialexp.pipeline.component import component
from socialexp.pipeline.stages import Stage
from socialexp.questions.reviewers import SUPPORT, ModelReviewer


class _Overheard(Exception):
    def __init__(self, request: Request) -> None:
        self.request = request


@component
class _Listener(ApiModel):
    """A model that sends nothing, and raises the first request that it is given."""

    async def ask(self, request: Request, read: Callable[[Reply], Any]) -> NoReturn:
        raise _Overheard(request)


async def most_demanding(model: ApiModel, stages: Sequence[Stage]) -> Request | None:
    """Return, of the requests that the stages make of this role, the kind likeliest to be rejected.

    It is None if no component gives an example of what it asks the role.
    """
    listener = _Listener(**{field.name: getattr(model, field.name) for field in dataclasses.fields(ApiModel)})
    parts = [part for stage in stages for part in stage.components() if not isinstance(part, Stage)]
    requests = []
    for part in (*stages, *parts):
        for role, ask in _example_calls(part):
            try:
                if role == model:
                    await ask(listener)
            except _Overheard as overheard:
                requests.append(overheard.request)
    return max(requests, key=lambda request: (bool(request.schema), request.max_tokens), default=None)


def _example_calls(part: Any) -> Iterator[ExampleCall]:
    if hasattr(part, "example_calls"):
        yield from part.example_calls()
    match part:
        case ModelPlayer():
            yield from _turn(part.model, part.policy)
        case DialogueEvaluation(benchmark=benchmark):
            yield from _turn(part.model, part.policy)
            yield (
                benchmark.partner,
                lambda model: player_for(model, None, benchmark.max_tokens).act(EXAMPLE, 0),
            )
            yield benchmark.judge, lambda model: judge_for(model).score(EXAMPLE)
        case QuestionEvaluation():
            yield part.model, lambda model: replace(part, model=model).ask(part.questions.load()[0])
        case ModelReviewer():
            yield part.model, lambda model: model.rate([user("")], SUPPORT)


def _turn(role: Role, policy: DialoguePolicy) -> Iterator[ExampleCall]:
    # A user's policy may need a real task, or ask other models first.
    if type(policy).__module__.startswith("socialexp."):
        yield role, lambda model: policy.act(model, EXAMPLE, 0)
