"""What is sent to a model, and what comes back."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypedDict

from socialexp.models.reasoning import holds_reasoning, outside_reasoning

_ANSWER_BLOCK = re.compile(r"<answer>((?:(?!</?answer>).)*)(?:</answer>)?", re.DOTALL)
_FENCED = re.compile(r"```\w*\n((?:(?!```).)*)```", re.DOTALL)


class Message(TypedDict):
    role: Literal["system", "user", "assistant"]
    content: str


def system(content: str) -> Message:
    return {"role": "system", "content": content}


def user(content: str) -> Message:
    return {"role": "user", "content": content}


def assistant(content: str) -> Message:
    return {"role": "assistant", "content": content}


def without_system(messages: Sequence[Message]) -> list[Message]:
    """Return the chat for a model that takes no system message: that text opens the first user turn."""
    opening = [message["content"] for message in messages if message["role"] == "system"]
    rest = [message for message in messages if message["role"] != "system"]
    if opening and rest and rest[0]["role"] == "user":
        opening.append(rest.pop(0)["content"])
    return [user("\n\n".join(opening)), *rest] if opening else rest


@dataclass(frozen=True)
class Sampling:
    """A temperature, with the truncation that goes with it."""

    temperature: float
    top_p: float | None = None
    top_k: int | None = None


QWEN3_THINKING = Sampling(temperature=0.6, top_p=0.95, top_k=20)
"""What Qwen3's model card asks for with thinking on. It warns that greedy decoding repeats without end."""


@dataclass(frozen=True)
class Request:
    messages: Sequence[Message]
    max_tokens: int
    temperature: float = 1.0
    seed: int = 0
    """The sampling seed. Requests that differ only in it are sampled and cached separately."""
    schema: Mapping[str, Any] | None = None
    """A JSON schema that the reply should follow."""
    thinking: bool | None = None
    """Sets a chat template's thinking switch (Qwen3's) for this request; None leaves the model's setting."""
    top_p: float | None = None
    """Samples only from the fewest likeliest tokens that hold this much probability. None keeps all."""
    top_k: int | None = None
    """Samples only from this many likeliest tokens. It applies after the temperature and before `top_p`."""

    @property
    def characters(self) -> int:
        return sum(len(message["content"]) for message in self.messages)

    def keyed(self) -> dict[str, Any]:
        """Return the fields for a cache key. Unset truncation is left out, as stored keys lack it."""
        fields = vars(self).items()
        return {name: value for name, value in fields if value is not None or name not in ("top_p", "top_k")}


@dataclass(frozen=True)
class Reply:
    text: str
    """All that the model wrote, with any reasoning. Only `visible` may be shown to another model."""
    cut_off: bool = False
    """Whether the reply was cut off by the token limit."""
    prompt_tokens: int = 0
    completion_tokens: int = 0
    prompt_ids: tuple[int, ...] = ()
    """The prompt's token ids. Only samplers set these and `token_ids`; RL never re-tokenises their text."""
    token_ids: tuple[int, ...] = ()
    """The reply's token ids, with the end-of-turn token if one was sampled."""
    logprobs: tuple[float, ...] = ()
    """The log-probabilities of `token_ids`, if the sampler's numerics or weights are not the learner's."""
    problem: str = ""
    """Why the reply is unusable, such as a server's refusal. It is paid for, but never parsed or cached."""
    cached_tokens: int = 0
    """How many of `prompt_tokens` the provider read from its cache, and so billed at a lower price."""
    cache_written_tokens: int = 0
    """How many of them it wrote to its cache, which some providers bill at a higher one."""
    batched: bool = False
    """Whether it came from a batch, and is billed at a batch's prices."""

    @property
    def visible(self) -> str:
        """The text outside the reasoning, less a code fence or Hunyuan's <answer> around all of it."""
        text = outside_reasoning(self.text, self.cut_off)
        for wrapper in (_ANSWER_BLOCK, _FENCED):
            if wrapped := wrapper.fullmatch(text):
                text = wrapped[1].strip()
        return text

    def after_unseen_opening(self) -> "Reply":
        """Return the reply of a model that reasons first, whose server may have opened the block.

        If it was cut off and shows no markup, then the block was never closed.
        """
        unclosed = self.cut_off and self.text and not holds_reasoning(self.text, cut_off=True)
        return replace(self, text=f"<think>{self.text}") if unclosed else self
