"""A clock that moves only while every task waits, for tests of what depends on time.

Requests reach the loopback server's logic without a socket or a thread. So the machine's speed decides
neither what times out nor what arrives first, and no wait takes real time.
"""

import asyncio
import json
import random
import selectors
import time

import pytest

TICK = 1e-6
"""The seconds that a round of the event loop takes, so that what happens later has a later time."""


@pytest.fixture
def simulated(server, monkeypatch):
    """The `server`, on that clock. Each entry of its log also has the `timeout` that the client allowed."""
    from socialexp.models.api import connection
    from socialexp.models.api.client import Client, Response

    now = 0.0

    class Skipping(selectors.DefaultSelector):
        def select(self, timeout=None):
            nonlocal now
            now += max(timeout or 0, TICK)
            return super().select(None if timeout is None else 0)

    async def complete(client, body, timeout):
        entry = server.receive(json.loads(json.dumps(body)))
        entry["timeout"] = timeout
        with server.working_on(entry) as seconds:
            await asyncio.sleep(timeout if entry["fault"] == "timeout" else seconds)
        if silence := {"timeout": "timeout", "drop": "broken connection"}.get(entry["fault"]):
            return silence
        status, content, headers = server.response(entry, client.sdk.api_key)
        text = content if isinstance(content, str) else json.dumps(content)
        return Response(status, {name.lower(): str(value) for name, value in headers.items()}, text)

    async def on_this_thread(function, *arguments):
        return function(*arguments)

    monkeypatch.setattr(time, "monotonic", lambda: now)
    monkeypatch.setattr(selectors, "DefaultSelector", Skipping)
    monkeypatch.setattr(asyncio, "to_thread", on_this_thread)
    monkeypatch.setattr(Client, "complete", complete)
    monkeypatch.setattr(connection, "random", random.Random(0))
    return server
