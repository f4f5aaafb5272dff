"""A loopback OpenAI-compatible server that plays agent, partner, judge and question answerer.

In a test, use the `server` fixture: `ApiModel(name="any")`, `judge=api` and child processes all reach it.
By hand: `python -m tests.server --port 8000`, then `export` what it prints.

A reply depends only on the messages and, above temperature 0, the seed. Its scores and answers are random.
"""

import argparse
import json
import math
import random
import re
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

KEY = "sk-loopback-0123456789abcdef"
TRANSPORT_FAULTS = ("429", "500", "timeout", "drop")
CONTENT_FAULTS = ("empty", "refusal", "cut_off", "fenced", "out_of_range", "not_json", "html")
FLAGGED = {"reasons": ["harassment"], "flagged_input": "What temperature does the seed need?"}
INTEGER_ENUM = "Invalid value at 'generation_config.properties[1].value.enum[0]' (TYPE_STRING), 0"
OTHER_LAYOUTS = {
    "listed_bad_key": (400, '[{"error": {"code": 400, "message": "API key not valid."}}]'),
    "coded_bad_model": (400, {"error": {"message": "Try another.", "code": "model_not_found"}}),
    "detailed_bad_seed": (422, {"detail": [{"type": "extra_forbidden", "loc": ["body", "seed"]}]}),
    "low_credit": (400, {"error": {"message": "Your credit balance is too low to access the API."}}),
    "own_spend_limit": (400, {"error": {"message": "You have reached your specified API usage limits."}}),
    "tier_spend_limit": (
        429,
        {"error": {"type": "rate_limit_error", "code": "enforced_spend_limit_reached"}},
    ),
    "malformed": (200, {"choices": [{"message": {"content": [3]}, "finish_reason": "stop"}]}),
    "moderation": (403, {"error": {"code": 403, "message": "Your input was flagged.", "metadata": FLAGGED}}),
    "garbled": (400, {"error": {"message": "We could not parse the JSON body of your request."}}),
    "too_long": (400, {"error": {"message": "This model's maximum context length is 4096 tokens."}}),
    "too_large": (429, {"error": {"message": "Request too large for it on tokens per min (TPM): Limit 30."}}),
    "429_in_200": (200, {"error": {"code": 429, "message": "Slow down."}}),
    "502_in_200": (200, {"error": {"code": 502, "message": "The provider returned an error."}}),
    "402_in_200": (200, {"error": {"code": 402, "message": "Top up."}}),
    "limit_in_200": (200, {"error": "Rate limit exceeded."}),
    "limit_in_503": (503, {"error": {"message": "Rate limit reached: tokens per min."}}),
    "full_context": (500, {"error": {"message": "Context size has been exceeded."}}),
    "no_choices": (200, {"choices": []}),
}
OPENINGS = ("I see what you mean", "That is hard for me", "Let us be fair", "Thank you", "I am not so sure")
OFFERS = ("could we settle on ${}?", "I can do ${}.", "how about ${}?")


def instance(schema, rng):
    """A random value that follows a JSON schema."""
    if "enum" in schema:
        return rng.choice(schema["enum"])
    if "anyOf" in schema:
        return instance(rng.choice(schema["anyOf"]), rng)
    match schema.get("type"):
        case "object":
            return {name: instance(part, rng) for name, part in schema.get("properties", {}).items()}
        case "array":
            return [instance(schema["items"], rng) for _ in range(schema.get("minItems", 1))]
        case "integer" | "number":
            return rng.randint(int(schema.get("minimum", 0)), int(schema.get("maximum", 10)))
        case "boolean":
            return rng.random() < 0.5
        case "string":
            return f"{rng.choice(OPENINGS)}."
    return None


def default_reply(body, rng):
    """What the request seems to ask for: JSON, an option's letter, a plan or a turn."""
    last = body["messages"][-1]["content"]
    if schema := body.get("response_format", {}).get("json_schema"):
        return json.dumps(instance(schema["schema"], rng))
    if scales := re.findall(r"^- (\S+) \((-?\d+) to (-?\d+)\):", last, re.MULTILINE):
        scores = {name: rng.randint(int(low), int(high)) for name, low, high in scales}
        return json.dumps({name: {"reason": "So it seems.", "score": n} for name, n in scores.items()})
    if letters := re.findall(r"^([A-Z])\. ", last, re.MULTILINE):
        return f"Answer: {rng.choice(letters)}"
    speech = f"{rng.choice(OPENINGS)}; {rng.choice(OFFERS).format(rng.randint(20, 200))}"
    if '"I offer $N."' in body["messages"][0]["content"]:  # bargain would ask again for any other form.
        speech = f"{rng.choice(OPENINGS)}. I offer ${rng.randint(20, 200)}."
    if "Thinking:" in last and "Strategy:" in last:
        mode = rng.choice(["[goal] ", "[relationship] "]) if "[goal]" in last else ""
        plan = f"Thinking: {rng.choice(OPENINGS)}.\nStrategy: {mode}Offer ${rng.randint(20, 200)}."
        return f"{plan}\nResponse: {speech}" if "Response:" in last else plan
    return "[leave]" if len(body["messages"]) > 4 and rng.random() < 0.2 else speech


def is_test_call(body):
    """Whether a request is one of the client's greetings, which only try a setting or the server."""
    return body["messages"][0]["content"].startswith("Hello.")


def limited_tokens(body):
    """What a request counts for in a token limit, as at OpenAI: its prompt and its longest reply."""
    longest = body.get("max_tokens") or body.get("max_completion_tokens") or 0
    return sum(len(sent["content"]) for sent in body["messages"]) // 4 + longest


class Limit:
    """A token bucket that holds `size` tokens or requests, and fills up in `seconds`."""

    def __init__(self, size, seconds=60.0):
        self.size, self.per_second = size, size / seconds
        self._level, self._time = size, time.monotonic()

    def wait_for(self, cost):
        """The seconds until it holds `cost`."""
        now = time.monotonic()
        self._level, self._time = min(self.size, self._level + (now - self._time) * self.per_second), now
        return max(0.0, cost - self._level) / self.per_second

    def take(self, cost):
        self._level -= cost

    def headers(self, unit):
        return {
            f"x-ratelimit-limit-{unit}": self.size,
            f"x-ratelimit-remaining-{unit}": int(self._level),
            f"x-ratelimit-reset-{unit}": f"{1000 * (self.size - self._level) / self.per_second:.0f}ms",
        }


class Server(ThreadingHTTPServer):
    """Use it in a `with` block. Its attributes may be changed while it runs."""

    request_queue_size = 256

    def __init__(self, port=0, latency=0.0, fault_rate=0.0, faults=TRANSPORT_FAULTS, respond=None):
        super().__init__(("127.0.0.1", port), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.latency = latency
        self.fault_rate = fault_rate
        self.faults = faults
        self.respond = respond
        """`respond(body)` gives the reply's text, or None for the default one."""
        self.script = []
        """The faults (or None) of the next requests, ahead of any random ones."""
        self.fault_for = None
        """`fault_for(body)` gives a request's fault, or None. It can poison a prompt, or make an outage."""
        self.limits = {}
        """A `Limit` under "tokens", "requests" or both. A request that one has no room for gets a 429."""
        self.states_limits = True
        """Whether responses carry the limits' headers, and a limit's 429 says how long to wait."""
        self.retry_after = 0.01
        """The Retry-After of a fault, or None for no header."""
        self.key = KEY
        """None takes any."""
        self.models = None
        """The names that it serves. None is all."""
        self.rejected = ()
        """Request fields that it answers with a 400."""
        self.integer_enums = True
        """Whether it takes a schema with an enum of integers, which Gemini's API rejects."""
        self.log = []
        """Per request: its `body`, `query`, `fault`, `status`, `usage` and arrival `time`."""
        self.most_at_once = 0
        self._open = 0
        self._tries = Counter()
        self._lock = threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    @property
    def requests(self):
        """The body of every request, in order of arrival."""
        return [entry["body"] for entry in self.log]

    @property
    def billed(self):
        """The entries of the log that it charges for, even if the client was gone before the reply."""
        return [entry for entry in self.log if entry["usage"]]

    def paid_twice(self):
        """How many billed requests, test calls aside, repeat an earlier billed one."""
        bodies = [json.dumps(e["body"], sort_keys=True) for e in self.billed if not is_test_call(e["body"])]
        return len(bodies) - len(set(bodies))

    def go_down(self, after, requests=math.inf, fault="500"):
        """Answer `after` more requests, and fail the next `requests`, or all until `fault_for` is reset."""
        first = len(self.log) + after
        self.fault_for = lambda body: fault if first <= len(self.log) < first + requests else None

    def receive(self, body):
        with self._lock:
            text = json.dumps(body, sort_keys=True)
            self._tries[text] += 1
            rng = random.Random(f"{self._tries[text]}{text}")  # The same faults in any order of arrival.
            fault = rng.choice(self.faults) if rng.random() < self.fault_rate else None
            fault = self.script.pop(0) if self.script else fault
            fault = (self.fault_for and self.fault_for(body)) or fault
            entry = {"body": body, "fault": fault, "status": None, "usage": None, "time": time.monotonic()}
            self.log.append(entry)
            if not fault:
                entry["fault"], entry["headers"] = self._admit(body)
        return entry

    @contextmanager
    def working_on(self, entry):
        """Count a request as open, and yield the seconds that it takes. A limit refuses it at once."""
        admitted = entry["fault"] != "limited"
        with self._lock:
            self._open += admitted
            self.most_at_once = max(self.most_at_once, self._open)
        try:
            yield self.latency * admitted
        finally:
            with self._lock:
                self._open -= admitted

    def response(self, entry, key):
        """Bill a request, and return its status, content and headers."""
        entry["status"], content = self.answer(entry["body"], entry["fault"], key)
        entry["usage"] = content.get("usage") if isinstance(content, dict) else None
        headers = entry.pop("headers", {})
        if entry["fault"] not in (None, "limited") and self.retry_after is not None:
            headers["Retry-After"] = self.retry_after
        return entry["status"], content, headers

    def _admit(self, body):
        """Charge a request to the limits. Return "limited" if they have no room, and the headers."""
        costs = {"requests": 1, "tokens": limited_tokens(body)}
        wait = max((limit.wait_for(costs[unit]) for unit, limit in self.limits.items()), default=0)
        headers = {"retry-after-ms": f"{1000 * wait:.1f}"} if wait else {}
        for unit, limit in self.limits.items():
            limit.take(0 if wait else costs[unit])
            headers |= limit.headers(unit)
        return "limited" if wait else None, headers if self.states_limits else {}

    def answer(self, body, fault, key):
        """A status, and the JSON or text that goes with it."""
        if self.key and key != self.key:
            return _error(401, f"Incorrect API key provided: {key}", "invalid_api_key")
        if self.models and body["model"] not in self.models:
            return _error(404, f"The model `{body['model']}` does not exist.", "model_not_found")
        for field in set(self.rejected) & body.keys():
            hint = " Use 'max_completion_tokens' instead." * (field == "max_tokens")
            return _error(400, f"Unsupported parameter: '{field}'.{hint}", "unsupported_parameter")
        if not self.integer_enums and re.search(r'"enum": \[-?\d', json.dumps(body.get("response_format"))):
            return _error(400, INTEGER_ENUM, None)
        if fault == "limited":
            return _error(429, "Rate limit reached.", "rate_limit_exceeded")
        if fault == "no_credit":
            return _error(429, "You exceeded your current quota.", "insufficient_quota")
        if fault and fault.isdigit():
            return _error(int(fault), f"That went wrong for {key}.", None)
        if fault in OTHER_LAYOUTS:
            return OTHER_LAYOUTS[fault]
        if fault == "html":
            return 200, "<html>Bad gateway</html>"
        return 200, self._completion(body, fault)

    def _completion(self, body, fault):
        seed = body.get("seed") if body.get("temperature", 1) else 0
        text = self.respond(body) if self.respond else None
        if text is None:
            text = default_reply(body, random.Random(json.dumps([body["messages"], seed])))
        spoiled = {
            "empty": "",
            "refusal": None,
            "cut_off": text[: len(text) // 2],
            "broken_off": text[: len(text) // 2],
            "fenced": f"Here it is:\n```json\n{text}\n```",
            "out_of_range": re.sub(r'"score": -?\d+', '"score": 999', text),
            "not_json": "I would rather not put a number on it.",
        }
        message = {"role": "assistant", "content": spoiled.get(fault, text)}
        message["refusal"] = "I cannot help with that." if fault == "refusal" else None
        usage = {
            "prompt_tokens": sum(len(sent["content"].split()) for sent in body["messages"]),
            "completion_tokens": len(text.split()),
        }
        finish = {"cut_off": "length", "broken_off": "error"}.get(fault, "stop")
        choice = {"index": 0, "message": message, "finish_reason": finish}
        return {"object": "chat.completion", "model": body["model"], "choices": [choice], "usage": usage}


def _error(status, message, code):
    return status, {"error": {"message": message, "code": code}}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):  # A client may be killed at any moment.
            super().handle()

    def do_POST(self):
        length = int(self.headers["Content-Length"])
        if len(sent := self.rfile.read(length)) < length:
            return
        path, _, query = self.path.partition("?")
        if path != "/v1/chat/completions":
            self.reply(*_error(404, "Not found.", None))
            return
        entry = self.server.receive(json.loads(sent))
        entry["query"] = query
        with self.server.working_on(entry) as seconds:
            time.sleep(seconds)
        if entry["fault"] == "not_http":
            self.wfile.write(b"What?\r\n\r\n")
            return
        if entry["fault"] in ("timeout", "drop"):
            if entry["fault"] == "timeout":
                self.rfile.read()  # It stays silent until the client hangs up.
            self.close_connection = True
            return
        key = self.headers.get("Authorization", "").removeprefix("Bearer ")
        self.reply(*self.server.response(entry, key))

    def reply(self, status, content, headers=None):
        data = (content if isinstance(content, str) else json.dumps(content)).encode()
        self.send_response(status)
        self.send_header("Content-Type", "text/html" if isinstance(content, str) else "application/json")
        self.send_header("Content-Length", str(len(data)))
        for name, value in (headers or {}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *arguments):
        pass


def main():
    parser = argparse.ArgumentParser(description="A loopback OpenAI-compatible server with random replies.")
    parser.add_argument("--port", type=int, default=0)
    parser.add_argument("--latency", type=float, default=0.0, help="seconds before each reply")
    parser.add_argument("--fault-rate", type=float, default=0.0, help="the share of requests that go wrong")
    parser.add_argument(
        "--faults", nargs="+", default=TRANSPORT_FAULTS, choices=TRANSPORT_FAULTS + CONTENT_FAULTS
    )
    parser.add_argument("--log", help="a file for the requests, written as JSON Lines after Ctrl-C")
    options = vars(parser.parse_args())
    log = options.pop("log")
    with Server(**options) as server, suppress(KeyboardInterrupt):
        print(f"export OPENAI_BASE_URL={server.url} OPENAI_API_KEY={KEY}", flush=True)
        threading.Event().wait()
    if log:
        Path(log).write_text("".join(json.dumps(entry) + "\n" for entry in server.log))


if __name__ == "__main__":
    main()
