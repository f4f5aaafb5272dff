"""Servers that take another form of request: vLLM, and those with no system role."""

import asyncio
import dataclasses

import pytest

from socialexp.errors import UserError
from socialexp.io.hashing import digest
from socialexp.models.api.model import ApiModel
from socialexp.models.messages import Request, system, user
from socialexp.pipeline import runtime
from socialexp.pipeline.stages import describe

CHAT = [system("Sell it."), user("How much?")]
OPENAI_FIELDS = {"model", "messages", "temperature", "seed", "max_tokens"}
UNTRUNCATED = {"top_p": 1.0, "top_k": -1, "min_p": 0.0, "repetition_penalty": 1.0}


def ask(model, *requests):
    async def in_turn():
        try:
            return [await model.complete(request) for request in requests]
        finally:
            await runtime.current().release()

    return asyncio.run(in_turn())


@pytest.fixture
def vllm(server, monkeypatch):
    """The loopback server, with the field that vLLM's ChatCompletionResponse adds."""
    usual = server._completion
    monkeypatch.setattr(server, "_completion", lambda *given: usual(*given) | {"prompt_logprobs": None})
    server.respond = lambda body: "neutral" if "top_k" in body else "at the model's defaults"
    return server


def test_vllm_is_recognised_and_samples_as_a_local_model_does(vllm, job):
    plain, reasoned = Request(CHAT, 8), Request(CHAT, 8, 0.6, thinking=True, top_p=0.95, top_k=20)
    assert [reply.text for reply in ask(ApiModel(name="any"), plain, reasoned)] == ["neutral"] * 2
    first, again, second = vllm.requests
    assert set(first) == OPENAI_FIELDS
    assert again.items() >= (UNTRUNCATED | {"chat_template_kwargs": {"enable_thinking": False}}).items()
    assert (second["top_p"], second["top_k"], second["chat_template_kwargs"]) == (
        0.95,
        20,
        {"enable_thinking": True},
    )
    assert job.usage["model"].calls == 3


def test_the_dialect_can_be_stated(vllm):
    ask(ApiModel(name="any", dialect="vllm", thinking=True, extra_body={"top_p": 0.5}), Request(CHAT, 8))
    ask(ApiModel(name="any", dialect="openai"), Request(CHAT, 8))
    stated, plain = vllm.requests
    assert (stated["top_p"], stated["chat_template_kwargs"]) == (0.5, {"enable_thinking": True})
    assert set(plain) == OPENAI_FIELDS
    vllm.rejected = ("top_k",)
    with pytest.raises(UserError, match=r"model\.dialect=openai"):
        ask(ApiModel(name="any"), Request(CHAT, 9))


def test_another_server_gets_only_openais_fields(server):
    server.respond = lambda body: 'It says {"prompt_logprobs": 1}.'
    ask(ApiModel(name="any", thinking=True), Request(CHAT, 8, thinking=True, top_p=0.95, top_k=20))
    (body,) = server.requests
    assert set(body) == OPENAI_FIELDS | {"top_p"}


def refusing(server, monkeypatch, message):
    usual = server.answer

    def answer(body, *rest):
        has_system = body["messages"][0]["role"] == "system"
        return (400, {"error": {"message": message}}) if has_system else usual(body, *rest)

    monkeypatch.setattr(server, "answer", answer)


@pytest.mark.parametrize(
    "message",
    [
        "System role not supported",
        "Unsupported value: 'messages[0].role' does not support 'system' with this model.",
        "Developer instruction is not enabled for models/some-model",
        "role 'system' is not supported on this model",
        "Conversation roles must alternate user/assistant/user/assistant/...",
    ],
)
def test_a_rejected_system_message_opens_the_first_user_turn(server, monkeypatch, message):
    refusing(server, monkeypatch, message)
    ask(ApiModel(name="any"), Request(CHAT, 8), Request(CHAT, 8, seed=1))
    assert [body["messages"] for body in server.requests] == [CHAT, *[[user("Sell it.\n\nHow much?")]] * 2]


def test_a_setting_serves_a_server_whose_rejection_names_no_cause(server, monkeypatch):
    refusing(server, monkeypatch, "The system is busy.")
    monkeypatch.setattr("socialexp.models.api.connection.FIRST_PAUSE", 0)
    with pytest.raises(UserError, match=r"model\.system_messages=false"):
        ask(ApiModel(name="any", retries=0), Request(CHAT, 8))
    assert ask(ApiModel(name="any", system_messages=False), Request(CHAT, 8))[0].text


def test_new_fields_enter_a_key_only_when_they_are_set():
    stored = {
        "messages": CHAT,
        "max_tokens": 8,
        "temperature": 1.0,
        "seed": 0,
        "schema": None,
        "thinking": None,
    }
    assert Request(CHAT, 8).keyed() == stored
    assert len({digest(Request(CHAT, 8, **more).keyed()) for more in ({}, {"top_p": 0.9}, {"top_k": 9})}) == 3
    model = ApiModel(name="any")
    assert model.identity()[2:] == ["any", "json_schema", 0, [], None]
    for setting in ({"dialect": "vllm"}, {"thinking": True}, {"system_messages": False}):
        other = dataclasses.replace(model, **setting)
        assert other.identity() != model.identity() and describe(other) != describe(model)
