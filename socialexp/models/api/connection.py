"""Getting a reply from a server: pacing, retries, and telling an outage from a request that cannot succeed.

No status says which of the two a 500 or a timeout is. So a request that keeps failing is set against a
control: another request in the same form. It is a `Failure` only if controls are answered before and after
its last try. While they are not, the server is out, and is waited for as long as the role's `patience` lasts.
"""

import asyncio
import dataclasses
import itertools
import math
import random
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NoReturn

from socialexp.errors import Failure, Stopped, TooLong, UserError
from socialexp.models.api.billing import billed
from socialexp.models.api.client import Client, Response, Silence
from socialexp.models.api.completion import CHARACTERS_PER_TOKEN, cut_off_unseen, read_completion
from socialexp.models.api.diagnosis import Diagnosis, Kind, diagnose, greeting, ran_out_of_tokens, who
from socialexp.models.api.endpoint import Endpoint
from socialexp.models.api.pacing import POLL_SECONDS, Pacer, Permit, asked_pause, slot
from socialexp.models.messages import Reply, Request
from socialexp.pipeline import runtime
from socialexp.pipeline.progress import say
from socialexp.pipeline.work import unless_stopped

FIRST_PAUSE = 0.5
"""The seconds before a first retry, unless the server names a time. They double up to `RETRY_PAUSE`."""
RETRY_PAUSE = 8
OUTAGE_PAUSE = 30
"""The most seconds between tries during a long outage."""
LONGEST_TIMEOUT = 4
"""A request that timed out gets twice as long the next time, up to this multiple of the role's `timeout`."""
REJECTIONS = 3
"""How often a request is sent that is rejected for no reason that we know."""
BAD_LUCK = 1e-6
"""On a server that fails at random, a request is blamed only after a run of faults that is this unlikely."""
GRACE_SECONDS = 60
"""The most seconds for which a slow reply may hold up a job that was told to stop, as by SLURM's warning."""
NOTICE_SECONDS: tuple[int, int] = (10, 300)
"""After how long the user is told of a wait, and how often."""

_VLLM_FIELD = re.compile(r'[{,]\s*"prompt_logprobs"\s*:')
"""The field that vLLM adds to each chat completion, and OpenAI's format lacks."""

Form = tuple[str, float, int, bool]
"""What a request has in common with its controls: the role, temperature, token limit, and use of a schema."""


@dataclass
class _Call:
    """One request, over all its tries."""

    model: Endpoint
    request: Request
    place: int
    timeout: float
    failing_since: float = math.inf
    pause: float | None = None
    """The pause that the server asked for in its last response."""

    @property
    def form(self) -> Form:
        return self.model.role, self.request.temperature, self.request.max_tokens, bool(self.request.schema)

    def next_pause(self, tries: int, failing_for: float) -> float:
        """Return the seconds to wait after this many tries. A long outage is polled ever more rarely."""
        backoff = min(FIRST_PAUSE * 2 ** min(tries - 1, 10), RETRY_PAUSE) * random.uniform(0.75, 1)
        return max(backoff if self.pause is None else self.pause, min(failing_for / 8, OUTAGE_PAUSE))


class Connection:
    """The calls to one model on one server. A call keeps its slot among `concurrency` while it waits."""

    def __init__(self, model: Endpoint) -> None:
        most = max(1, model.concurrency // runtime.current().ranks.size)
        self.client, self._slots, self._pacer = Client(model), asyncio.Semaphore(most), Pacer(most)
        self._most = most
        self._places = itertools.count()
        self._answered: dict[Form, float] = {}
        """When the latest request of each form that got a reply was sent."""
        self._last_reply = self._last_notice = -math.inf
        self._failed_controls: dict[Form, tuple[float, Diagnosis]] = {}
        self._one_control = asyncio.Lock()
        self._faults_per_reply = 0.0
        """A moving average over the requests that got a reply in the end, which no hopeless one enters."""
        self._is_vllm, self._takes_system = False, True
        self._ending: UserError | Stopped | None = None

    async def close(self) -> None:
        await self.client.close()

    async def send(self, model: Endpoint, request: Request) -> Reply:
        """Return the server's reply. Raises `Failure` only if the fault is this request's own."""
        async with slot(self._slots):
            call, faults = _Call(model, request, next(self._places), model.timeout), 0
            # The faults since a control last failed, and whether one has been answered since.
            streak, vouched = 0, False
            while isinstance(outcome := await self._try(call), Diagnosis):
                diagnosis, failed_at = outcome, time.monotonic()
                faults, streak = faults + 1, streak + 1
                if diagnosis.blames_prompt:
                    await self._refuse(call, diagnosis, failed_at)
                await self._wait(call, diagnosis, faults)
                tries = self._tries(model, diagnosis)
                if streak < tries - 1 and failed_at - call.failing_since < model.patience:
                    continue
                if outage := await self._control(call, failed_at):
                    self._bear(call, outage)
                    streak, vouched = 0, False
                elif vouched and streak >= tries:
                    failed = f"failed {streak} times on this: {diagnosis.said}"
                    raise Failure(f"{who(model)} answers other requests, but {failed}")
                else:
                    vouched = True
            self._faults_per_reply += (min(faults, 4) - self._faults_per_reply) / 16
            return outcome

    def _tries(self, model: Endpoint, diagnosis: Diagnosis) -> int:
        """Return how many faults in a row it takes to blame a request."""
        tries = model.retries + 1 if diagnosis.kind is Kind.FAULT else min(model.retries + 1, REJECTIONS)
        fault_rate = self._faults_per_reply / (1 + self._faults_per_reply)
        return max(tries, math.ceil(math.log(BAD_LUCK, fault_rate))) if fault_rate else tries

    async def _refuse(self, call: _Call, diagnosis: Diagnosis, failed_at: float) -> None:
        """Fail a prompt that is too long or blocked, if the server still answers others in its form."""
        if not (outage := await self._control(call, failed_at)):
            failure = TooLong if diagnosis.kind is Kind.TOO_LONG else Failure
            raise failure(f"{who(call.model)} answered: {diagnosis.said}")
        self._bear(call, outage)

    async def _control(self, call: _Call, since: float) -> Diagnosis | None:
        """Return None if the server answers a request in this call's form that left after `since`.

        Any other call will do. Only if there is none is a greeting sent, and its outcome is shared.
        """
        async with self._one_control:
            if self._answered.get(call.form, -math.inf) > since:
                return None
            if (failed := self._failed_controls.get(call.form)) and failed[0] > since:
                return failed[1]
            request = greeting(call.request, seed=call.place)
            control = _Call(call.model, request, call.place, call.timeout)
            for tries in range(1, REJECTIONS + 1):
                if isinstance(outcome := await self._try(control), Reply):
                    call.model.count(outcome)
                    return None
                diagnosis = outcome
                if diagnosis.kind is not Kind.REJECTED or tries == REJECTIONS:
                    break
                await self._wait(control, diagnosis, tries)
            self._failed_controls[call.form] = time.monotonic(), diagnosis
            return diagnosis

    def _bear(self, call: _Call, outage: Diagnosis) -> None:
        """Go on after a failed control, unless waiting cannot help or has lasted too long."""
        model = call.model
        if outage.kind is not Kind.FAULT or (outage.remedy and not model.has_answered()):
            self._end(outage.error())
        if (lasted := time.monotonic() - call.failing_since) >= model.patience:
            self._give_up(call, outage, f"has been out for {lasted:.0f} seconds")

    async def _wait(self, call: _Call, diagnosis: Diagnosis, faults: int) -> None:
        now = time.monotonic()
        self._check_pause(call, diagnosis)
        self._notify(call, diagnosis, now - call.failing_since)
        until = now + call.next_pause(faults, now - call.failing_since)
        while (left := until - time.monotonic()) > 0:
            self._check()
            await asyncio.sleep(min(left, POLL_SECONDS))

    def _check_pause(self, call: _Call, diagnosis: Diagnosis) -> None:
        if call.pause and call.pause > call.model.patience:
            self._give_up(call, diagnosis, f"asks for a pause of {call.pause:.0f} seconds")

    async def _try(self, call: _Call) -> Reply | Diagnosis:
        """Try once. Rate limits do not count, and neither does learning the form that the server takes."""
        limited_since, refusals, request = math.inf, 0, call.request
        # A token limit counts the prompt, and the longest reply that the request allows.
        tokens = request.characters / CHARACTERS_PER_TOKEN + request.max_tokens + call.model.reasoning_tokens
        while True:
            sent = self._adapted(call.model)
            permit = await self._pacer.admit(call.place, tokens, self._check)
            try:
                with self._measured(call.model, tokens):
                    outcome = await self._attempt(call, sent, permit)
            finally:
                self._pacer.leave()
            if isinstance(outcome, Reply):
                if not (self._is_vllm and sent.dialect == "auto"):
                    return outcome
                sent.count(outcome)  # It was sampled at the model's own defaults, so it is dropped.
            elif outcome.kind is Kind.NO_SYSTEM_ROLE:
                self._takes_system = False
            elif outcome.kind is Kind.LIMITED:
                limited_since, refusals = min(limited_since, time.monotonic()), refusals + 1
                self._slow_down(call, outcome, permit, refusals, limited_since)
            else:
                call.failing_since = min(call.failing_since, time.monotonic())
                return self._unless_fatal(call, outcome)

    @contextmanager
    def _measured(self, model: Endpoint, tokens: float) -> Iterator[None]:
        """Tell a trial what an attempt takes of the slots and rate limits, which it may not fill."""
        job = runtime.current()
        if not job.trial:
            yield
            return
        batched = model.role in job.trial.batched
        with job.trial.traffic.calling(self, math.inf if batched else self._most):
            yield
        for unit, seconds in () if batched else self._pacer.refill_seconds(tokens).items():
            job.trial.traffic.keep_busy((self, unit), seconds * job.ranks.size)

    def _slow_down(
        self, call: _Call, diagnosis: Diagnosis, permit: Permit, refusals: int, since: float
    ) -> None:
        lasted = time.monotonic() - max(since, self._last_reply)
        self._check_pause(call, diagnosis)
        if lasted >= call.model.patience:
            self._give_up(call, diagnosis, f"has let no request through for {lasted:.0f} seconds")
        self._pacer.narrow(permit, pause := call.next_pause(refusals, lasted))
        self._notify(call, diagnosis, lasted + pause)

    def _unless_fatal(self, call: _Call, diagnosis: Diagnosis) -> Diagnosis:
        if diagnosis.kind is Kind.MISSING and call.model.has_answered():  # It may be restarting.
            return dataclasses.replace(diagnosis, kind=Kind.FAULT)
        wrong_setting = diagnosis.certain and call.form not in self._answered
        if wrong_setting or diagnosis.kind in (Kind.FATAL, Kind.MISSING):
            self._end(diagnosis.error())
        return diagnosis

    async def _attempt(self, call: _Call, model: Endpoint, permit: Permit) -> Reply | Diagnosis:
        """Make one HTTP request, and settle its bill."""
        async with billed(model, call.request) as bill:
            reason = runtime.current().stop_reason
            if self._ending or reason:  # It came while this call waited for the budget.
                bill.waived = True
                raise self._ending or Stopped(reason)
            body = model.body(call.request)
            response = await unless_stopped(self.client.complete(body, call.timeout), GRACE_SECONDS)
            outcome = self._outcome(call, model, permit, response)
            if isinstance(outcome, Reply):
                bill.settle(outcome)
            elif not outcome.may_be_billed:
                bill.waived = True
            elif isinstance(response, Response):  # A reply that was broken off may state its usage.
                bill.settle(part := read_completion(response.text, call.request))
                if bill.reply:
                    model.count(part)
        return outcome

    def _outcome(
        self, call: _Call, model: Endpoint, permit: Permit, response: Response | Silence
    ) -> Reply | Diagnosis:
        """Read a response, and note what it shows about the server."""
        if not isinstance(response, Response):
            call.pause = None
            return self._unanswered(call, permit, response)
        self._pacer.read(permit, response.headers)
        if call.form in self._answered and ran_out_of_tokens(response.status, response.text):
            return cut_off_unseen(call.request, model.reasoning_tokens)  # Others fit, so this is a result.
        has_system = any(message["role"] == "system" for message in call.request.messages)
        if diagnosis := diagnose(model, response.status, response.text, has_system):
            call.pause = asked_pause(response.headers, response.text)
            if diagnosis.crowded:
                self._pacer.narrow(permit)
            return diagnosis
        reply = read_completion(response.text, call.request)
        self._pacer.widen(permit)
        self._answered[call.form] = max(permit.time, self._answered.get(call.form, -math.inf))
        self._last_reply = time.monotonic()
        if model.dialect == "auto" and _VLLM_FIELD.search(response.text):
            self._is_vllm = True
        model.note_answer()
        return reply

    def _unanswered(self, call: _Call, permit: Permit, how: Silence) -> Diagnosis:
        if how != "timeout":
            remedy = f"Cannot reach {who(call.model)}. Start the server, or mend {call.model.role}.base_url."
            return Diagnosis(Kind.FAULT, how, remedy, may_be_billed=how != "no connection")
        waited, usual = call.timeout, call.model.timeout
        if waited == usual:  # The server may be queueing more than it can finish in time.
            self._pacer.narrow(permit)
        call.timeout = min(2 * waited, LONGEST_TIMEOUT * usual)
        said = f"no reply in {waited:g} seconds; if it is only slow, raise {call.model.role}.timeout"
        return Diagnosis(Kind.FAULT, said, may_be_billed=True)

    def _adapted(self, model: Endpoint) -> Endpoint:
        """Return the model's settings, with what this server has shown about itself."""
        if self._is_vllm and model.dialect == "auto":
            model = dataclasses.replace(model, dialect="vllm")
        return model if self._takes_system else dataclasses.replace(model, system_messages=False)

    def _notify(self, call: _Call, diagnosis: Diagnosis, lasted: float) -> None:
        now, (first, again), model = time.monotonic(), NOTICE_SECONDS, call.model
        if lasted >= first and now - self._last_notice >= again:
            self._last_notice = now
            limit = f"{model.role}.patience={model.patience:g}"
            say(f"  Waiting for {who(model)}, up to {limit}: {diagnosis.said}")

    def _give_up(self, call: _Call, diagnosis: Diagnosis, what: str) -> NoReturn:
        advice = f"To wait longer, raise {call.model.role}.patience."
        self._end(Stopped(f"{who(call.model)} {what} ({diagnosis.said}). {advice}"))

    def _end(self, error: UserError | Stopped) -> NoReturn:
        """End this call and all others."""
        self._ending = self._ending or error
        raise self._ending

    def _check(self) -> None:
        if self._ending:
            raise self._ending
        runtime.current().check_stop()
