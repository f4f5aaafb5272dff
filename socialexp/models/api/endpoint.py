"""Where an API model is served, and the form in which its server takes a request."""

import os
from abc import ABC
from typing import Annotated, Any, Literal

import pydantic

from socialexp.errors import UserError
from socialexp.io.secrets import is_variable_name, without_credentials
from socialexp.models.chat import ChatModel
from socialexp.models.messages import Request, without_system
from socialexp.pipeline import runtime
from socialexp.pipeline.component import Count, NonNegative, Positive, component, unkeyed

Natural = Annotated[int, pydantic.Field(ge=0)]

OPENAI_URL = "https://api.openai.com/v1"


@component
class Endpoint(ChatModel, ABC):
    """The settings of a model on an OpenAI-compatible server. conf/model/_api.yaml explains each."""

    base_url: str | None = unkeyed(None)
    api_key_env: str | None = unkeyed("OPENAI_API_KEY")
    server_id: str | None = None
    concurrency: Count = unkeyed(32)
    timeout: Positive = unkeyed(120.0)
    retries: Natural = unkeyed(8)
    patience: NonNegative = unkeyed(1800.0)
    batch: bool = unkeyed(False)
    structured_output: Literal["json_schema", "json_object", "none"] = "json_schema"
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    reasoning_tokens: Natural = 0
    omit: tuple[Literal["temperature", "seed"], ...] = ()
    extra_body: dict[str, Any] | None = None
    dialect: Literal["auto", "openai", "vllm"] = "auto"
    thinking: bool = False
    system_messages: bool = True

    @property
    def url(self) -> str:
        return (self.base_url or os.environ.get("OPENAI_BASE_URL") or OPENAI_URL).rstrip("/")

    @property
    def server(self) -> str:
        """What stands for the server in the cache, since two may well call different models by one name."""
        return self.server_id or without_credentials(self.url)

    def key(self) -> str | None:
        """Return the API key, or None for a server that needs none."""
        if self.api_key_env is None:
            return None
        if not is_variable_name(self.api_key_env) and self.api_key_env not in os.environ:
            # The message leaves the value out, since it is probably the key itself.
            raise UserError(f"{self.role}.api_key_env must be the name of a variable that holds the key.")
        key = os.environ.get(self.api_key_env, "").strip()
        if not key:
            raise UserError(
                f"{self.role}=api ({self.name}) needs a key: export {self.api_key_env}. For a server that "
                f"needs none, set {self.role}.api_key_env=null."
            )
        if not (key.isascii() and key.isprintable()):
            raise UserError(f"{self.api_key_env} holds characters that no key has. Copy the key again.")
        return key

    def has_answered(self) -> bool:
        """Return whether this job has had a reply from the model, which proves its address and name right."""
        return (self.url, self.name) in _answering()

    def note_answer(self) -> None:
        _answering().add((self.url, self.name))

    def thinks(self, asked: bool | None) -> bool:
        """Return the chat template's thinking switch for a request whose `thinking` is `asked`."""
        return (self.thinking or self.reasoning_tokens > 0) if asked is None else asked

    def body(self, request: Request) -> dict[str, Any]:
        """Return the request's JSON body in the form that this server accepts."""
        body: dict[str, Any] = {
            "model": self.name,
            "messages": list(request.messages) if self.system_messages else without_system(request.messages),
            "temperature": request.temperature,
            "seed": request.seed,
            self.max_tokens_field: request.max_tokens + self.reasoning_tokens,
        }
        if self.dialect == "vllm":
            body |= self._vllm_fields(request)
        elif request.top_p is not None and "temperature" not in self.omit:
            body["top_p"] = request.top_p  # OpenAI's API has no top-k.
        if request.schema and self.structured_output == "json_schema":
            schema = {"name": "answer", "strict": True, "schema": request.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        elif request.schema and self.structured_output == "json_object":
            body["response_format"] = {"type": "json_object"}
        return {field: value for field, value in body.items() if field not in self.omit} | (
            self.extra_body or {}
        )

    def _vllm_fields(self, request: Request) -> dict[str, Any]:
        """Return the fields that make vLLM sample as the local decoder does.

        For each one that a request leaves out, vLLM takes the value in the model's generation_config.json.
        """
        return {
            "top_p": request.top_p or 1.0,
            "top_k": request.top_k or -1,
            "min_p": 0.0,
            "repetition_penalty": 1.0,
            "presence_penalty": 0.0,
            "frequency_penalty": 0.0,
            "skip_special_tokens": False,  # Many models mark their reasoning with them.
            "chat_template_kwargs": {"enable_thinking": self.thinks(request.thinking)},
        }


def _answering() -> set[tuple[str, str]]:
    return runtime.current().lasting("models that have answered", set)
