"""Running coroutines from plain code, also where an event loop is running, as in a notebook."""

import asyncio
import contextvars
import ctypes
import threading
from collections.abc import Callable, Coroutine
from contextlib import closing, suppress
from typing import Any, TypeVar

from socialexp.pipeline import runtime

T = TypeVar("T")

POLL_SECONDS = 0.1
"""How often a waiting thread wakes. Python handles an interrupt only while the main thread is awake."""


def run_to_end(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine of the current job on an event loop of its own. Use it in place of `asyncio.run`."""
    if not _in_a_loop():
        # With a factory, the runner leaves the thread's default event loop as it is.
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            return runner.run(work)
    job = runtime.current()

    def stop() -> None:  # Some work computes for long without awaiting, and would not see a cancellation.
        job.stop_reason = "Interrupted."

    with closing(LoopThread()) as loop:
        return loop.wait_for(work, on_interrupt=stop)


def _in_a_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


class LoopThread:
    """An event loop on a thread of its own, to which any other thread can hand work."""

    def __init__(self) -> None:
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._loop = self._runner.get_loop()
        self._closing = False
        self._thread = threading.Thread(target=self._serve, name="socialexp", daemon=True)
        self._thread.start()

    def _serve(self) -> None:
        with self._runner:
            while not self._closing:
                # A task passes these two on to its loop, as well as to the thread that waits for it.
                with suppress(KeyboardInterrupt, SystemExit):
                    self._loop.run_forever()

    def wait_for(self, work: Coroutine[Any, Any, T], on_interrupt: Callable[[], None] = lambda: None) -> T:
        """Run a coroutine in a copy of the caller's context, and return its result.

        As in `asyncio.run`, an interrupt cancels it, and is raised only once it has ended. A further
        interrupt also breaks into code that never awaits.
        """
        if threading.current_thread() is self._thread:
            work.close()
            raise RuntimeError("This call would wait for itself: it is made by work that it has to finish.")
        tasks: list[asyncio.Task[T]] = []
        ended, heard = threading.Event(), threading.Event()

        def start() -> None:
            if not tasks:
                tasks.append(self._loop.create_task(work))
                tasks[0].add_done_callback(end)

        def end(task: asyncio.Task[T]) -> None:
            if not task.cancelled():
                task.exception()  # After an interrupt nobody asks for it, and asyncio would print it.
            ended.set()

        def cancel() -> None:
            heard.set()
            tasks[0].cancel()

        context, interrupts = contextvars.copy_context(), list[KeyboardInterrupt]()
        while not ended.is_set():
            try:  # All of it may be done again, so that an interrupt can come at any point.
                self._loop.call_soon_threadsafe(start, context=context)
                if interrupts:
                    if len(interrupts) > 1 and not heard.is_set():
                        self._break_in()
                    heard.clear()
                    on_interrupt()
                    self._loop.call_soon_threadsafe(cancel)
                while not ended.wait(POLL_SECONDS):
                    pass
            except KeyboardInterrupt as interrupt:
                interrupts.append(interrupt)
        if interrupts:
            raise interrupts[0]
        return tasks[0].result()

    def _break_in(self) -> None:
        thread = ctypes.c_ulong(self._thread.ident or 0)
        ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(KeyboardInterrupt))

    def close(self, last: Coroutine[Any, Any, Any] | None = None) -> None:
        """Run `last`, cancel what is left, and end the thread. The garbage collector may call this on it."""

        async def end() -> None:
            try:
                if last:
                    await last
            finally:
                self._closing = True
                self._loop.stop()

        asyncio.run_coroutine_threadsafe(end(), self._loop)
        while self._thread.is_alive() and threading.current_thread() is not self._thread:
            self._thread.join(POLL_SECONDS)
