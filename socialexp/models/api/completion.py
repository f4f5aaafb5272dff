"""Reading a server's chat completion."""

import json
from collections.abc import Mapping
from typing import Any

from socialexp.models.messages import Reply, Request
from socialexp.models.reasoning import think_block

OUT_OF_TOKENS = ("length", "model_length", "max_tokens")
"""The finish reasons of a reply that was cut off. Mistral's second one means that the context is full."""
REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_details", "thinking_blocks")
"""Where a message may hold reasoning. A server that fills several repeats itself, so the first is taken."""
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)
CHARACTERS_PER_TOKEN = 4
"""The ratio used to estimate token counts when a server reports no usage."""
MOST_TOKENS = 10**9
"""A greater count in a server's usage is no count."""

_TEXT_KEYS = ("thinking", "text", "summary", "content")
_CACHED: tuple[str, ...] = (
    "prompt_tokens_details.cached_tokens",  # OpenAI, and most others
    "prompt_cache_hit_tokens",  # DeepSeek
    "cached_tokens",  # Cohere
    "num_cached_tokens",  # Mistral
    "cache_read_input_tokens",  # gateways to Anthropic's models
)
_CACHE_WRITTEN: tuple[str, ...] = (
    "prompt_tokens_details.cache_write_tokens",
    "cache_creation_input_tokens",
)


def read_completion(content: str, request: Request) -> Reply:
    """Parse a chat completion. A malformed one gives a `Reply` whose `problem` is set."""
    try:
        return reply_in(json.loads(content), request)
    except MALFORMED:
        return Reply("", problem=f"the server's reply is no chat completion: {content[:80]!r}")


def cut_off_unseen(request: Request, reasoning_tokens: int) -> Reply:
    """Return the reply of a model that spent its whole limit on reasoning, for a server that sent none."""
    usage = {"completion_tokens": request.max_tokens + reasoning_tokens}
    return Reply("", cut_off=True, **_billed_tokens(usage, request, ""))


def reply_in(completion: dict[str, Any], request: Request) -> Reply:
    """Return the reply in a parsed chat completion, or raise one of `MALFORMED`."""
    choice, usage = completion["choices"][0], completion.get("usage") or {}
    finish = str(choice.get("finish_reason")).lower()
    cut_off = finish in OUT_OF_TOKENS
    message = (choice.get("message") or {}) if cut_off else choice["message"]
    reasoning, text = _reasoning_and_text(message)
    problem = ""
    if message.get("refusal") or finish == "content_filter":
        problem = f"the server refused: {str(message.get('refusal') or 'content filter')[:80]!r}"
    elif finish == "error":
        problem = "the server broke off its reply"
    elif not (text.strip() or reasoning or cut_off):
        # A model that reasons and never answers has replied, and is scored for that.
        problem = "the reply is empty"
    # An empty block shows that a reply was cut off after its reasoning, and not in it.
    if reasoning or (cut_off and _reasoned_unseen(usage)):
        text = think_block(reasoning) + text
    return Reply(text, cut_off=cut_off, problem=problem, **_billed_tokens(usage, request, text))


def _reasoning_and_text(message: dict[str, Any]) -> tuple[str, str]:
    content, apart = message.get("content") or "", [message.get(field) for field in REASONING_FIELDS]
    if isinstance(content, list):
        apart.append([part for part in content if not _is_said(part)])
        content = "".join(part["text"] for part in content if _is_said(part))
    return next(filter(str.strip, map(_words, apart)), ""), content


def _is_said(part: dict[str, Any]) -> bool:
    """Return whether a part of the content is plain text. Gemini flags a thought, and Mistral types it."""
    return part["type"] == "text" and not part.get("thought")


def _words(value: Any) -> str:
    """Return the text in a field of reasoning, which may be a list of parts. Encrypted ones have none."""
    if isinstance(value, list):
        return "".join(map(_words, value))
    if isinstance(value, dict):
        return next(filter(None, (_words(value.get(key)) for key in _TEXT_KEYS)), "")
    return value if isinstance(value, str) else ""


def _reasoned_unseen(usage: dict[str, Any]) -> bool:
    """Return whether the usage shows reasoning. OpenAI counts it apart, and Gemini only in the total."""
    written = count_at(usage, "total_tokens") - count_at(usage, "prompt_tokens")
    counted = count_at(usage, "completion_tokens_details.reasoning_tokens")
    return bool(counted) or written > count_at(usage, "completion_tokens")


def _billed_tokens(usage: dict[str, Any], request: Request, text: str) -> dict[str, Any]:
    """Return a `Reply`'s token counts from a completion's usage. Hidden thinking counts as completion."""
    prompt, completion = count_at(usage, "prompt_tokens"), count_at(usage, "completion_tokens")
    cached, written = count_at(usage, *_CACHED), count_at(usage, *_CACHE_WRITTEN)
    thinking = count_at(usage, "completion_tokens_details.reasoning_tokens", "reasoning_tokens")
    # Some servers count these beside the prompt or the completion, and others within it.
    if cached + written > prompt:
        prompt += cached + written
    if thinking > completion:
        completion += thinking
    prompt = prompt or request.characters // CHARACTERS_PER_TOKEN
    completion = max(completion, count_at(usage, "total_tokens") - prompt)
    return {
        "prompt_tokens": prompt,
        "completion_tokens": completion or len(text) // CHARACTERS_PER_TOKEN,
        "cached_tokens": cached,
        "cache_written_tokens": written,
    }


def count_at(usage: Any, *paths: str) -> int:
    """Return the first count at any of these dotted paths, or 0. A value that is no count is passed over."""
    for path in paths:
        value = usage
        for key in path.split("."):
            value = value.get(key) if isinstance(value, Mapping) else None
        if isinstance(value, str) and value.isdecimal() and len(value) < 10:
            value = int(value)
        if isinstance(value, int | float) and 1 <= value <= MOST_TOKENS:
            return int(value)
    return 0
