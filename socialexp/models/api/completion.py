"""Reading a server's chat completion."""

import json
from typing import Any

from socialexp.models.api.billing import billed_tokens
from socialexp.models.messages import Reply, Request
from socialexp.models.reasoning import think_block

OUT_OF_TOKENS = ("length", "model_length", "max_tokens")
"""The finish reasons of a reply that was cut off. Mistral's second one means that the context is full."""
REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_details", "thinking_blocks")
"""Where a message may hold reasoning. A server that fills several repeats itself, so the first is taken."""
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)
_TEXT_KEYS = ("thinking", "text", "summary", "content")


def read_completion(content: str, request: Request) -> Reply:
    """Parse a chat completion. A malformed one gives a `Reply` whose `problem` is set."""
    try:
        return reply_in(json.loads(content), request)
    except MALFORMED:
        return Reply("", problem=f"the server's reply is no chat completion: {content[:80]!r}")


def cut_off_unseen(request: Request, reasoning_tokens: int) -> Reply:
    """Return the reply of a model that spent its whole limit on reasoning, for a server that sent none."""
    usage = {"completion_tokens": request.max_tokens + reasoning_tokens}
    return Reply("", cut_off=True, **billed_tokens(usage, request, ""))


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
    tokens = billed_tokens(usage, request, text)
    return Reply(text, cut_off=cut_off, problem=problem, **tokens)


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
    prompt, completion, total = (
        usage.get(f"{name}_tokens") or 0 for name in ("prompt", "completion", "total")
    )
    counted = (usage.get("completion_tokens_details") or {}).get("reasoning_tokens")
    return bool(counted) or total > prompt + completion
