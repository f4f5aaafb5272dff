"""What a server's answer means when it is no reply, and the test calls that tell its faults from a prompt's.

Providers differ in status and layout, so an error's words count too.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

from socialexp.errors import UserError
from socialexp.io.secrets import without_credentials
from socialexp.models.api.completion import MALFORMED, reply_in
from socialexp.models.api.endpoint import Endpoint
from socialexp.models.messages import Request, system, user
from socialexp.models.rating import Scale, rating_request

GREETING = "Hello."
TRIAL_TOKENS = 16


class Kind(Enum):
    FATAL = auto()
    """Neither waiting nor another prompt would help: the key, the account or its limits."""
    LIMITED = auto()
    """A rate limit."""
    FAULT = auto()
    """The server is down, or broke down on this request."""
    MISSING = auto()
    """The address or the model is unknown: a mistake, unless it has answered before."""
    REJECTED = auto()
    """The request was rejected, for a setting, for its prompt, or by accident."""
    BLOCKED = auto()
    """Moderation has blocked the prompt, so asking again is pointless."""
    TOO_LONG = auto()
    NO_SYSTEM_ROLE = auto()


@dataclass(frozen=True)
class Diagnosis:
    kind: Kind
    said: str
    """What the server answered, or how it failed to."""
    remedy: str = ""
    """What to tell the user if it turns out that no request in this form gets through."""
    certain: bool = False
    """Whether the server named the setting, so that no further evidence is needed."""
    may_be_billed: bool = False
    crowded: bool = False
    """Whether fewer requests at once may help."""

    @property
    def blames_prompt(self) -> bool:
        return self.kind in (Kind.BLOCKED, Kind.TOO_LONG)

    def error(self) -> UserError:
        return UserError(f"{self.remedy} ({self.said})")


_PATTERNS: dict[str, str] = {
    "no credit": r"insufficient.(quota|credit|balance|funds)|credit balance|\b(no|out of|enough) credits?\b"
    r"|billing.(hard.limit|not.active)|budget has been exceeded|spend_limit_reached"
    r"|reached your [\w ]{0,30}API usage limits",
    "over the limit": r"request too large.*\bper (min|day)",
    "rate limit": r"rate.?limit|too many requests|resource.exhausted|throttl",
    "no model": r"model_not_found|(invalid|unknown|not a valid) model|model\b.{0,80}\bnot (exist|found)"
    r"|model.(has been )?(decommissioned|deprecated)",
    "blocked": r"moderation|flagged|content.(filter|policy|management)|usage polic|prohibited.content",
    "too long": r"context.(length|window|size)|(prompt|input|request|entity)( is)? too (long|large)"
    r"|input token count",
    "shared context": r"context size has been exceeded",
    "reply limit": r"max_(completion_|output_|new_)?tokens\b.{0,60}"
    r"(too large|at most|less than|exceed|range|maximum|>|<)",
    "out of tokens": r"output limit was reached",
    "garbled": r"could not parse the json body",
    "no system role": r"\b(system|developer)\W{1,3}(role|message|prompt|instruction)s?\b.{0,40}"
    r"(not |un)(support|allow|enabled)|(not support|unsupported|invalid role)\b.{0,30}\bsystem\b"
    r"|role\W{1,3}system\W.{0,20}not (support|allow)|roles must alternate|only user and assistant roles",
}
_BROKEN_OFF: tuple[str, ...] = ("error", "abort", "insufficient_system_resource")
"""The finish reasons with which OpenRouter, vLLM and DeepSeek give up on a reply."""


def who(model: Endpoint) -> str:
    return f"{model.role} ({model.name} at {without_credentials(model.url)})"


def diagnose(model: Endpoint, status: int, text: str, has_system: bool = True) -> Diagnosis | None:
    """Return what is wrong with a response, or None if it holds a whole chat completion."""
    if status >= 300:
        return _error(model, status, text, has_system)
    try:
        content = json.loads(text)
        if (error := content.get("error")) and not content.get("choices"):
            return _error(model, _status_of(error), text, has_system)
        choice = content["choices"][0]
        ending = choice.get("finish_reason")
        wrote = any(part for name, part in (choice.get("message") or {}).items() if name != "role")
        if not (broken_off := choice.get("error") or ending in _BROKEN_OFF or not (ending or wrote)):
            reply_in(content, Request([], max_tokens=0))  # A malformed one must not pass for the model's.
    except MALFORMED:
        # A proxy's page or an empty body costs nothing, but JSON may be a paid reply that was cut short.
        said = f"no chat completion: {text[:80]!r}"
        remedy = f"{who(model)} does not answer as OpenAI's API does. Check {model.role}.base_url."
        opening = text.lstrip()[:1]
        return Diagnosis(Kind.FAULT, said, remedy if opening == "<" else "", may_be_billed=opening == "{")
    if broken_off:
        cause = str(choice.get("error") or ending or "no content")[:300]
        return Diagnosis(Kind.FAULT, f"a reply that it broke off ({cause})", may_be_billed=True)
    return None


def ran_out_of_tokens(status: int, text: str) -> bool:
    """Return whether this is the error that OpenAI may send for a reply that was cut off as it reasoned."""
    return status == 400 and _says("out of tokens", text)


def _status_of(error: Any) -> int:
    """Return the status that an error inside HTTP 200 stands for. With none given, it is the server's."""
    fields = error if isinstance(error, Mapping) else {}
    for code in (fields.get("code"), fields.get("status"), fields.get("status_code")):
        if re.fullmatch(r"[45]\d\d", str(code)):
            return int(str(code))
    text = str(error)
    if _says("rate limit", text) or _says("no credit", text):
        return 429
    return 400 if "invalid_request" in text or _says("blocked", text) or _says("too long", text) else 500


def _says(what: str, text: str) -> bool:
    return bool(re.search(_PATTERNS[what], text, re.IGNORECASE))


def _error(model: Endpoint, status: int, text: str, has_system: bool) -> Diagnosis:
    body, role = " ".join(text.split()), model.role
    said = f"{status} {body[:300]}"
    bad_key = f"The key for {who(model)} was refused. Check {model.api_key_env or 'api_key_env'}."
    # These two come first, since their errors may quote a prompt with any words in it.
    if status in (400, 403, 422, 451) and _says("blocked", body):
        return Diagnosis(Kind.BLOCKED, said, f"{who(model)} blocks even a greeting. Choose another {role}.")
    if has_system and model.system_messages and _says("no system role", body):
        return Diagnosis(Kind.NO_SYSTEM_ROLE, said)
    if status == 401 or (status == 400 and re.search("api.?key", body, re.IGNORECASE)):  # Google's is a 400.
        return Diagnosis(Kind.FATAL if status == 401 else Kind.REJECTED, said, bad_key, certain=True)
    if status == 402 or (status < 500 and _says("no credit", body)):
        remedy = f"The account for {who(model)} has no credit. Add some or raise its limit, and run again."
        return Diagnosis(Kind.FATAL, said, remedy)
    if _says("over the limit", body):
        remedy = (
            f"One request to {who(model)} exceeds the account's token limit, so no wait would help. "
            f"Have that limit raised, or {_shorter_replies(model)}."
        )
        return Diagnosis(Kind.FATAL, said, remedy)
    if status == 429 or (status != 404 and _says("rate limit", body)):
        return Diagnosis(Kind.LIMITED, said)
    if status in (404, 405) or (status == 400 and _says("no model", body)):
        remedy = f"There is no {who(model)}. Check {role}.name and {role}.base_url."
        return Diagnosis(Kind.MISSING, said, remedy)
    if status == 413 or (status <= 500 and _says("too long", body)):
        remedy = (
            f"The context of {who(model)} cannot hold the replies that are asked for. "
            f"Serve it with a longer one, or {_shorter_replies(model)}."
        )
        if _says("shared context", body):  # All of llama.cpp's requests get this when their KV cache fills.
            return Diagnosis(Kind.FAULT, said, remedy, crowded=True)
        return Diagnosis(Kind.TOO_LONG, said, remedy)
    if status >= 500 or status in (408, 409, 425, 499) or _says("garbled", body):
        # llama.cpp answers a schema that it cannot use with a 500.
        named = status == 500 and re.search(r"json.schema|response_format|grammar", body, re.IGNORECASE)
        return Diagnosis(Kind.FAULT, said, _field_remedy(model, body) if named else "")
    if status == 403:
        return Diagnosis(Kind.REJECTED, said, bad_key)
    if remedy := _field_remedy(model, body):
        return Diagnosis(Kind.REJECTED, said, remedy, certain=True)
    remedy = (
        f"{who(model)} rejects even a greeting in this form. Try {role}.structured_output=none, "
        f"'{role}.omit=[temperature,seed]' or {role}.system_messages=false."
    )
    return Diagnosis(Kind.REJECTED, said, remedy)


def _shorter_replies(model: Endpoint) -> str:
    if model.reasoning_tokens:
        return f"lower {model.role}.reasoning_tokens"
    return f"cap the replies at N tokens with '{model.role}.extra_body={{{model.max_tokens_field}:N}}'"


def _field_remedy(model: Endpoint, body: str) -> str:
    """Return the remedy for the field that an error names, or "" if it names none that we know."""
    role, rejected = model.role, f"A field was rejected by {who(model)}."
    if _says("reply limit", body):
        return f"{who(model)} takes no token limit this high. To mend it, {_shorter_replies(model)}."
    if _says("out of tokens", body):
        return f"{who(model)} runs out of tokens as it reasons. Raise {role}.reasoning_tokens."
    sampling = f"'{role}.omit=[temperature]'"
    if "gpt-6-luna" in model.name or "reasoning_effort" in body:
        sampling = f"'{role}.extra_body={{reasoning_effort:none}}', or let it reason with {sampling}"
    other_field = "max_completion_tokens" if model.max_tokens_field == "max_tokens" else "max_tokens"
    plainer = f"{role}.structured_output=none"
    if model.structured_output == "json_schema":
        plainer = f"{role}.structured_output=json_object, or else {plainer}"
    remedies = {
        r"\b(top_k|min_p|\w+_penalty|chat_template_kwargs|skip_special_tokens)\b": f"{role}.dialect=openai",
        r"max_completion_tokens": f"{role}.max_tokens_field={other_field}",
        r"\b(temperature|top_p)\b": sampling,
        r"\bseed\b": f"'{role}.omit=[seed]'",
        r"response_format|json_object|schema|\benum\b|grammar": plainer,
    }
    for pattern, setting in remedies.items():
        if re.search(pattern, body, re.IGNORECASE):
            return f"{rejected} Set {setting}."
    for field in model.extra_body or ():
        if re.search(rf"\b{re.escape(field)}\b", body):
            return f"{rejected} Change {field} in {role}.extra_body, or take it out."
    return ""


def plain_form(judges: bool) -> Request:
    """Return the form of a test call for a role whose real requests are not known."""
    if judges:
        return rating_request([user("")], {"tone": Scale(low=0, high=10, question="Is it polite?")})
    return Request([user("")], TRIAL_TOKENS)


def greeting(like: Request, seed: int = 0) -> Request:
    """Return a request with the same settings, schema and kinds of message, that only says hello."""
    opening = [system(GREETING)] if any(message["role"] == "system" for message in like.messages) else []
    # OpenAI's JSON mode rejects a prompt that does not mention JSON.
    asked = f"{GREETING} Answer briefly in JSON." if like.schema else f"{GREETING} Answer in one word."
    return replace(like, messages=[*opening, user(asked)], seed=seed)
