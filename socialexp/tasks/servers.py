"""Planning and testing a run's servers first, so that a wrong setting does not surface after training."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NoReturn

from socialexp.dialogue.casting import EXAMPLE, judge_for, player_for
from socialexp.dialogue.parties import DialoguePolicy, ModelPlayer
from socialexp.errors import Stopped, UserError
from socialexp.evaluation.dialogue import DialogueEvaluation
from socialexp.evaluation.questions import QuestionEvaluation
from socialexp.methods.method import ExampleCall
from socialexp.models.api.diagnosis import TRIAL_TOKENS, greeting
from socialexp.models.api.model import ApiModel
from socialexp.models.chat import pending_checks
from socialexp.models.local.model import LocalModel
from socialexp.models.local.vllm.plan import Use, plan_servers
from socialexp.models.messages import Reply, Request, user
from socialexp.models.roles import Role
from socialexp.pipeline import runtime
from socialexp.pipeline.blocking import run_to_end
from socialexp.pipeline.component import component
from socialexp.pipeline.stages import Stage
from socialexp.pipeline.usage import Calls
from socialexp.pipeline.work import together
from socialexp.questions.reviewers import SUPPORT, ModelReviewer
from socialexp.training.rl.stage import PolicyStage

PROMPT_TOKENS = 100
"""The approximate length in tokens of the prompt of a judge's test call."""


def worth_trying(stages: Sequence[Stage]) -> list[ApiModel]:
    """Return one API model for each role whose first real call would come after other work."""
    parts = [part for stage in stages for part in stage.components()]
    models = list({part.role: part for part in parts if isinstance(part, ApiModel)}.values())
    if _has_local_work(stages):
        return models
    return [model for model in models if model.role != "model"] if len(models) > 1 else []


def _has_local_work(stages: Sequence[Stage]) -> bool:
    return any(isinstance(part, LocalModel) for stage in stages for part in stage.components())


def trial_calls(stages: Sequence[Stage]) -> list[Calls]:
    return [calls for model in worth_trying(stages) for calls in model.calls(1, PROMPT_TOKENS, TRIAL_TOKENS)]


def plan_engines(stages: Sequence[Stage]) -> None:
    """Size the vLLM servers that these stages need. Raises `UserError` if they could not serve them."""
    plan_servers(map(_uses, stages))


def plan_engines_of(roles: Iterable[Any]) -> None:
    """Check and size the vLLM servers of the local models among these, for work that is no stage."""
    models = [role for role in roles if isinstance(role, LocalModel)]
    for engine in {model.engine for model in models if model.engine}:
        engine.check()
    plan_servers([map(Use, models)])


def _uses(stage: Stage) -> list[Use]:
    uses = [Use(part) for part in stage.components() if isinstance(part, LocalModel)]
    if isinstance(stage, PolicyStage):
        uses.remove(Use(stage.model))  # Its weights before RL generate only if a role has them too.
        uses.append(Use(stage.model, live=True))
    return uses


def try_servers(stages: Sequence[Stage]) -> None:
    """Test the servers from the main rank. Every rank must call this, and all raise any error it found."""
    ranks, problem = runtime.current().ranks, None
    if ranks.is_main:
        try:
            run_to_end(_try(stages))
        except (UserError, Stopped) as error:
            problem = error
    if problem := ranks.broadcast(problem):
        raise problem
    for model in worth_trying(stages) if _has_local_work(stages) else ():
        model.note_answer()  # So that every rank waits out an outage, and none takes it for a wrong address.


async def _try(stages: Sequence[Stage]) -> None:
    try:
        batched = {model.role: model for stage in stages for model in stage.batched_roles()}
        await together(model.try_batches() for model in batched.values())
        forms = [(model, await most_demanding(model, stages)) for model in worth_trying(stages)]
        if _has_local_work(stages):
            await together(model.try_out(like) for model, like in forms)
        else:  # If every reply is in the cache, the run needs no server.
            pending_checks()[:] = [functools.partial(_try_once, model, like) for model, like in forms]
        uses = [use for stage in stages for use in _uses(stage) if use.model.engine and use.model.engine.url]
        # Each server is tried once, with the largest adapter that it will get.
        for use in {use.model.engine: use for use in sorted(uses, key=Use.rank)}.values():
            from socialexp.models.local.vllm.trial import try_given_server

            await try_given_server(use)
    finally:
        await runtime.current().release()


async def _try_once(model: ApiModel, like: Request | None) -> None:
    """Make a test call unless it has passed before. All that is at stake is replies, which are kept."""

    async def passes() -> bool:
        await model.try_out(like)
        return True

    await model.cached(["test call", like and model.body(greeting(like))], passes)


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
