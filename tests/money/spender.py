"""A process that pays a till for calls, under a budget, until that is spent or the process is killed.

The till is a file with a byte for each call, written when the call is sent: the provider's own count.
"""

import asyncio
import multiprocessing
import os
import signal

from socialexp.errors import OverBudget
from socialexp.pipeline.runtime import Runtime
from socialexp.pipeline.spending.account import account

COST, GREATEST, AT_ONCE = 0.01, 0.03, 8


def paid(folder):
    return COST * (folder / "till").stat().st_size


def spend(folder, total_budget, killed_at=None):
    async def calls(till):
        nonlocal sent
        while True:
            await account().reserve(GREATEST)
            os.write(till, b".")
            if (sent := sent + 1) == killed_at:
                os.kill(os.getpid(), signal.SIGKILL)
            await asyncio.sleep(0)
            account().settle(GREATEST, answered=COST)

    async def job():
        till = os.open(folder / "till", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        ends = await asyncio.gather(*(calls(till) for _ in range(AT_ONCE)), return_exceptions=True)
        assert all(isinstance(end, OverBudget) for end in ends), ends

    sent = 0
    with Runtime(folder, total_budget=total_budget, command_dir=folder).active():
        asyncio.run(job())


def hold_and_die(folder, total_budget, name, costs):
    with Runtime(folder, total_budget=total_budget, command_dir=folder).active():
        account().hold(name, costs)
        os.kill(os.getpid(), signal.SIGKILL)


def start(target, *arguments):
    # A small server forks them, so that dozens of processes start in a second.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "pytest"])
    process = context.Process(target=target, args=arguments, daemon=True)
    process.start()
    return process
