"""Calls to a vLLM server. Any fault ends the job: a broken engine must never pass for a bad reply."""

import asyncio
import contextvars
import json
import math
import os
import time
from collections.abc import Callable, Collection, Coroutine, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import aiohttp

from socialexp.errors import Stopped, UserError
from socialexp.io.secrets import without_credentials
from socialexp.pipeline import runtime

T = TypeVar("T")

REQUESTS_AT_ONCE = 256
TRIES = 3
"""How often a request is sent if its connection fails."""
BUSY: tuple[int, ...] = (429, 502, 503, 504)
"""The statuses that count as a failed connection."""
POLL_SECONDS = 0.25
SILENCE_SECONDS = 1800
"""A server that answers none of a rank's requests for this long counts as hung."""
LOG_LINES = 15


class Refused(UserError):
    """The server answered a request with an error status."""


class NewestFirst:
    """A semaphore that admits its latest waiter first.

    In order of arrival, a dialogue's next turn would wait behind thousands of others, and find its history
    evicted from the server's cache.
    """

    def __init__(self, slots: int) -> None:
        self._free = slots
        self._waiting: list[asyncio.Future[None]] = []

    async def __aenter__(self) -> None:
        if self._free:
            self._free -= 1
            return
        self._waiting.append(turn := asyncio.get_running_loop().create_future())
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():  # It had just been given a slot.
                self._pass_on()
            raise

    async def __aexit__(self, *_: object) -> None:
        self._pass_on()

    def _pass_on(self) -> None:
        while self._waiting:
            if not (turn := self._waiting.pop()).done():
                turn.set_result(None)
                return
        self._free += 1


class Client:
    """A client for the server at `url`, or on a Unix socket. `log` is where a server that we started writes.

    It keeps no connection open, so it works from any event loop and needs no closing. For `patience` seconds,
    a request for completions waits for a server that is out of reach, or whose gateway turns it away.
    """

    def __init__(
        self,
        url: str = "http://localhost",
        *,
        socket: str | None = None,
        log: Path | None = None,
        patience: float = 0.0,
    ) -> None:
        self._url, self._socket, self._log, self._patience = url.rstrip("/"), socket, log, patience
        self._slots = NewestFirst(REQUESTS_AT_ONCE)
        self._last_answer = 0.0

    async def wait_until_up(self, timeout: float, running: Callable[[], bool] = lambda: True) -> None:
        deadline = time.monotonic() + timeout
        while not await self.is_healthy():
            runtime.current().check_stop()
            if not running():
                raise self.error("ended as it started")
            if time.monotonic() > deadline:
                raise self.error(f"did not come up in {timeout:g} seconds, which is its timeout")
            await asyncio.sleep(POLL_SECONDS)

    async def models(self) -> list[dict[str, Any]]:
        """Return the cards of the base model and of the loaded adapters, in that order."""
        return (await self._json("/v1/models", None))["data"]

    async def complete(self, body: Mapping[str, Any]) -> list[dict[str, Any]]:
        """Return the choices of a completion request."""
        async with self._slots:
            runtime.current().check_stop()
            return (await self._json("/v1/completions", body, stoppable=True))["choices"]

    async def load_adapter(self, name: str, folder: Path) -> None:
        try:
            await self._call("/v1/load_lora_adapter", {"lora_name": name, "lora_path": str(folder)})
        except Refused as refusal:
            if name in [card["id"] for card in await self.models()]:  # Another rank was quicker.
                return
            if self._log:
                raise
            raise UserError(
                f"{refusal} To take adapters, it needs VLLM_ALLOW_RUNTIME_LORA_UPDATING=True, --enable-lora, "
                f"a --max-lora-rank no lower than theirs, and access to {folder}."
            ) from None

    async def unload_adapters(self, prefix: str, but: Collection[str] = ()) -> None:
        """Unload the adapters whose names start with `prefix`, except for those named in `but`."""
        for card in await self.models():
            if card["id"].startswith(prefix) and card["id"] not in but:
                await self._call("/v1/unload_lora_adapter", {"lora_name": card["id"]})

    async def reload_weights(self, folder: Path) -> None:
        """Replace our own server's base weights with those in `folder`. Its prefix cache is not emptied."""
        call = {"method": "reload_all_weights", "kwargs": {"weights_path": str(folder)}}
        await self._call("/collective_rpc", call)

    def error(self, what: str, kind: type[UserError] = UserError) -> Exception:
        """Return the error that says the server did `what`, with the end of its log if it is ours."""
        if reason := runtime.current().stop_reason:  # The signal that stops a job may reach its server too.
            return Stopped(reason)
        if not self._log:
            return kind(f"The vLLM server at {without_credentials(self._url)} {what}.")
        return kind(
            f"The vLLM server {what}. What was finished is kept, and the same command resumes from there. "
            f"Its log is {self._log}, which ends:\n{_tail(self._log)}"
        )

    async def is_healthy(self) -> bool:
        try:
            async with asyncio.timeout(10):
                return (await self._send("/health", None))[0] == 200
        except (aiohttp.ClientError, OSError):
            return False

    async def _json(self, path: str, body: Mapping[str, Any] | None, stoppable: bool = False) -> Any:
        text = await self._call(path, body, stoppable)
        try:
            return json.loads(text)
        except ValueError:
            raise self.error(f"answered {path} with no JSON: {text[:80]!r}") from None

    async def _call(self, path: str, body: Mapping[str, Any] | None, stoppable: bool = False) -> str:
        started, patience = time.monotonic(), self._patience if stoppable else 0.0
        call = asyncio.create_task(self._send_until_answered(path, body, patience))
        try:
            while (await asyncio.wait([call], timeout=4 * POLL_SECONDS))[1]:
                if stoppable:
                    runtime.current().check_stop()
                if time.monotonic() - max(started, self._last_answer) > SILENCE_SECONDS + patience:
                    raise self.error(f"has answered nothing for {SILENCE_SECONDS} seconds")
        finally:
            call.cancel()  # vLLM aborts a request whose connection closes.
        (status, text), self._last_answer = call.result(), time.monotonic()
        if status != 200:
            raise self.error(f"answered {path} with {status} {' '.join(text.split())[:400]}", Refused)
        return text

    async def _send_until_answered(
        self, path: str, body: Mapping[str, Any] | None, patience: float
    ) -> tuple[int, str]:
        tries, out_since = 0, math.inf
        while tries < TRIES or time.monotonic() - out_since < patience or self._lives():
            try:
                if (answer := await self._send(path, body))[0] not in BUSY:
                    return answer
                cause = f"status {answer[0]}"
            except (aiohttp.ClientError, OSError) as error:
                cause = type(error).__name__
            tries, out_since = tries + 1, min(out_since, time.monotonic())
            await asyncio.sleep(min(POLL_SECONDS * max(1, tries - TRIES), 10))
        advice = "" if self._log else ". Start it again, and run the same command to resume"
        raise self.error(f"has stopped answering ({cause}){advice}")

    def _lives(self) -> bool:
        """Return whether the server is ours and still runs. Its watchdog deletes its socket when it ends.

        Such a server turns connections away whenever many ranks have filled its listen queue.
        """
        return self._socket is not None and Path(self._socket).exists()

    async def _send(self, path: str, body: Mapping[str, Any] | None) -> tuple[int, str]:
        key = os.environ.get("VLLM_API_KEY")  # vLLM reads the same variable.
        async with (
            aiohttp.ClientSession(
                connector=aiohttp.UnixConnector(self._socket) if self._socket else None,
                headers={"Connection": "close"} | ({"Authorization": f"Bearer {key}"} if key else {}),
                timeout=aiohttp.ClientTimeout(total=None, sock_connect=30),
            ) as session,
            session.request("GET" if body is None else "POST", self._url + path, json=body) as response,
        ):
            return response.status, await response.text(errors="replace")


def _tail(log: Path) -> str:
    """Return the last lines of a log. A worker's error comes long before the end, so it is put first."""
    text = log.read_text(encoding="utf-8", errors="replace").rpartition("\n$ ")[2]
    lines = [line[:300] for line in text.splitlines() if line.strip()]
    causes = [line for line in lines[:-LOG_LINES] if "Error: " in line and "WARNING" not in line]
    opening = [causes[0], "..."] if causes else []
    return "\n".join(f"  {line}" for line in [*opening, *lines[-LOG_LINES:]])


def wait_for(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine to its end from plain code, which may itself be running in an event loop."""
    try:
        caller = asyncio.current_task()
    except RuntimeError:
        caller = None

    async def watched() -> T:
        task = asyncio.create_task(work)
        while (await asyncio.wait([task], timeout=POLL_SECONDS))[1]:
            if caller and caller.cancelling():  # Ctrl-C cancels the caller, which is blocked here.
                task.cancel()
        return task.result()

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(contextvars.copy_context().run, lambda: asyncio.run(watched())).result()
