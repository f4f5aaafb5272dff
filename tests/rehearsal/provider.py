"""A loopback provider that keeps its own bill. It shares no code and no estimate with socialexp.

Each role is a model of that name. A reply depends only on the request: a turn on the messages and the seed,
and a rating on the messages alone, so that asking again with another seed gives the same scores.
"""

import asyncio
import hashlib
import json
import math
import random
import re
import time
from collections import Counter
from contextlib import asynccontextmanager
from dataclasses import dataclass

from aiohttp import web

from tests.rehearsal.model import SENTENCES

PRICE = {"prompt": 2.5, "completion": 10.0}
"""Dollars per million tokens, as for gpt-4o."""
LATENCY = 0.02
FRAME_TOKENS = 4
"""What a chat format adds to each message."""
GROUNDS = (
    "The agent states what they want early on, but the other person never clearly agrees to any of it.",
    "Both speakers stay polite throughout, and neither says anything to change how they see each other.",
    "Little that is new comes up, since most turns repeat what both of them already knew at the start.",
    "Their later turns answer the other person's doubts directly, which moves the whole talk toward a deal.",
    "Nothing in the transcript shows a firm commitment, so the outcome remains uncertain when the talk ends.",
    "They keep to their own position without giving reasons, and the exchange makes only modest progress.",
)
_PIECES = re.compile(r"[^\w\n]?[^\W\d_]+|\d{1,3}| ?[^\s\w]+\n*|_[^\W\d_]*|\s+")


def tokens_in(text):
    """Count the words, numbers and runs of punctuation, into which GPT's tokenizers first split a text."""
    return len(_PIECES.findall(text))


def dollars(prompt_tokens, completion_tokens):
    return (prompt_tokens * PRICE["prompt"] + completion_tokens * PRICE["completion"]) / 1e6


@dataclass(frozen=True)
class Faults:
    """What a provider does wrong all the time."""

    tokens_per_second: float = math.inf
    burst: float = math.inf
    """The size of the token bucket. As at OpenAI, a request takes its prompt and its `max_tokens` from it."""
    cut_off: float = 0.0
    """The share of ratings that are cut off when they are first asked for."""


class Provider:
    def __init__(self, faults, on_payment):
        self.faults, self.on_payment = faults, on_payment
        """`on_payment(role)` is called when a call has been billed, and its reply has not yet been sent."""
        self.down_until = 0.0
        self.launch = 0
        """The number of the command's present launch, under which calls are billed."""
        self.calls = Counter()
        """The calls billed to each role, test calls aside."""
        self.events = Counter()
        self.dollars = 0.0
        self.last_limit = 0.0
        """The most that the latest call could have cost."""
        self.wasted = {"whole": Counter(), "cut_off": Counter()}
        """By launch, how many of its replies were paid for again later."""
        self._paid_in = {}
        self._runner = None
        self._bucket, self._filled_at = faults.burst, time.monotonic()

    @asynccontextmanager
    async def serving(self):
        """Yield the base URL."""
        app = web.Application()
        app.router.add_post("/v1/chat/completions", self._complete)
        runner = self._runner = web.AppRunner(app, access_log=None)
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", 0).start()
            yield f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
        finally:
            await runner.cleanup()

    async def drain(self):
        """Wait until all that an ended job left in its sockets has been billed."""
        # Connections are accepted in order, so once a new one is answered, all of the job's are known.
        reader, writer = await asyncio.open_connection(*self._runner.addresses[0])
        writer.write(b"GET / HTTP/1.0\r\n\r\n")
        await reader.read()
        writer.close()
        while any(connection.connected for connection in self._runner.server.connections):
            await asyncio.sleep(LATENCY)

    async def _complete(self, request):
        try:
            sent = await request.read()
        except ConnectionError:  # The client was killed while it sent.
            return web.Response(status=400)
        if time.monotonic() < self.down_until:
            self.events["refused_in_outage"] += 1
            return _error(503, "The service is unavailable.")
        body = json.loads(sent)
        prompt = _prompt_tokens(body)
        if wait := self._take(prompt + body["max_tokens"]):
            self.events["refused_by_limit"] += 1
            return _error(429, "Rate limit reached on tokens.", {"retry-after-ms": f"{1000 * wait:.1f}"})

        text, cut_off = self._reply(body)
        usage = {"prompt_tokens": prompt, "completion_tokens": tokens_in(text)}
        self._bill(body, sent, usage, cut_off)
        await asyncio.sleep(LATENCY)
        message = {"role": "assistant", "content": text}
        choice = {"index": 0, "message": message, "finish_reason": "length" if cut_off else "stop"}
        return web.json_response({"object": "chat.completion", "choices": [choice], "usage": usage})

    def _take(self, tokens):
        """Take tokens from the bucket and return 0, or return the seconds until it holds so many."""
        if self.faults.burst == math.inf:
            return 0
        now, rate = time.monotonic(), self.faults.tokens_per_second
        self._bucket = min(self._bucket + (now - self._filled_at) * rate, self.faults.burst)
        self._filled_at = now
        if tokens > self._bucket:
            return (tokens - self._bucket) / rate
        self._bucket -= tokens
        return 0

    def _reply(self, body):
        shown = json.dumps(body["messages"])
        if "response_format" not in body:
            return random.Random(f"{body['seed']}{shown}").choice(SENTENCES), False
        rng = random.Random(shown)
        text = json.dumps(_answer(body["response_format"]["json_schema"]["schema"], rng))
        cut_off = body["seed"] == 0 and not _is_test(body) and rng.random() < self.faults.cut_off
        return text[: len(text) // 2] if cut_off else text, cut_off

    def _bill(self, body, sent, usage, cut_off):
        self.dollars += dollars(**usage)
        self.last_limit = dollars(usage["prompt_tokens"], body["max_tokens"])
        if _is_test(body):
            self.events["test_calls"] += 1
            return
        key, kind = hashlib.sha256(sent).digest(), "cut_off" if cut_off else "whole"
        if key in self._paid_in:
            self.wasted[kind][self._paid_in[key]] += 1
        else:
            self.events[f"{kind}_replies"] += 1
        self._paid_in[key] = self.launch
        self.calls[body["model"]] += 1
        self.on_payment(body["model"])


def _is_test(body):
    """Return whether a call is one of those with which each job tries its servers. They show no scenario."""
    return not any("Situation: " in message["content"] for message in body["messages"])


def _prompt_tokens(body):
    schema = body.get("response_format", {}).get("json_schema", {}).get("schema")
    texts = [message["content"] for message in body["messages"]]
    texts += [json.dumps(schema, separators=(",", ":"))] if schema else []
    return sum(tokens_in(text) + FRAME_TOKENS for text in texts)


def _answer(schema, rng):
    """Follow the schema. A reason is a sentence or two, as the prompt asks."""
    if "enum" in schema:
        return rng.choice(schema["enum"])
    if schema["type"] == "string":
        return " ".join(rng.sample(GROUNDS, rng.randint(1, 2)))
    return {name: _answer(part, rng) for name, part in schema["properties"].items()}


def _error(status, message, headers=None):
    return web.json_response({"error": {"message": message}}, status=status, headers=headers)
