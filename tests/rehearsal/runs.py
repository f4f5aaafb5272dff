"""One run of the ablation against a provider of its own, launched again whenever a mishap has ended it."""

import asyncio
import csv
import hashlib
import json
import math
import re
import signal
import time
from contextlib import suppress

import psutil

from socialexp.pipeline.spending.ledger import Balance, balance_of
from tests.rehearsal import commands
from tests.rehearsal.provider import Provider

POLL_SECONDS = 0.02
MIB = 2**20
COMPARED = ("credit.jsonl", "episodes.jsonl", "adapter/*.safetensors", "reward_model/*.safetensors")


class Run:
    def __init__(self, folder, overrides, size, faults, mishaps, budgets):
        self.folder, self.overrides, self.size = folder, overrides, size
        self.provider = Provider(faults, self._on_payment)
        self.to_come, self.budgets = list(mishaps), list(budgets)
        self.launches, self.outages = [], []
        self.resident = []
        """The job's resident bytes at each of the training judge's calls."""
        self._process = self._struck = None

    async def play(self):
        """Run to the end, or until a launch ends for no reason of ours. Return all that was measured."""
        self.folder.mkdir(parents=True)
        started = time.monotonic()
        async with self.provider.serving() as url:
            while (ending := await self._launch(url, started + self.size.timeout)) not in ("done", "failed"):
                if ending == "budget":
                    self.budgets.pop(0)
        return self._record() | {"seconds": round(time.monotonic() - started)}

    async def _launch(self, url, deadline):
        provider, budget = self.provider, self.budgets[0]
        provider.launch, provider.down_until, self._struck = len(self.launches), 0.0, None
        overrides = [*self.overrides, f"total_budget={budget}"]
        self._process = commands.start(self.size, overrides, self.folder, self._log(), url)
        try:
            while self._process.poll() is None and time.monotonic() < deadline:
                self._strike()
                await asyncio.sleep(POLL_SECONDS)
        finally:
            self._process.kill()
        status = self._process.wait()
        await provider.drain()

        printed = self._log().read_text()
        ending = self._struck or ("failed" if status else "done")
        if ending == "failed" and len(self.budgets) > 1 and "total_budget" in printed:
            ending = "budget"
        launch = {
            "ended_by": ending,
            "status": status,
            "stage": self._stage(),
            "calls": provider.calls.total(),
            "dollars": provider.dollars,
            "total_budget": budget,
            "limit_of_last_call": provider.last_limit,
        }
        self.launches.append(launch)
        print(
            f"{self.folder.name}: {ending} in {launch['stage']}, after {launch['calls']:,} calls", flush=True
        )
        return ending

    def _log(self):
        return self.folder / f"launch-{len(self.launches)}.txt"

    def _stage(self):
        """Return the row and the stage that the present launch began last."""
        found = re.findall(r"^Job (\d)|^(\w+): running", self._log().read_text(), re.MULTILINE)
        row, place = "", "no stage"
        for job, stage in found:
            row, place = job or row, f"{stage} of row {row}" if stage else place
        return place

    def _on_payment(self, role):
        if role == "train_judge":
            with suppress(psutil.NoSuchProcess):
                self.resident.append(psutil.Process(self._process.pid).memory_info().rss)
        self._strike(role)

    def _strike(self, paying=None):
        """Bring about the next mishap if it is due. `paying` is the role whose call is being billed."""
        if self._struck or not (self.to_come and self._is_due(self.to_come[0], paying)):
            return
        what = self.to_come.pop(0).what
        if what == "outage":
            self.provider.down_until = time.monotonic() + self.size.outage
            self.outages.append({"stage": self._stage(), "seconds": self.size.outage})
            return
        self._struck = what
        if what == "long outage":
            self.provider.down_until = math.inf
        else:
            self._process.send_signal(signal.Signals[what])

    def _is_due(self, mishap, paying):
        if self.provider.calls[mishap.role] < mishap.calls:
            return False
        checkpoints = f"*/{mishap.checkpoint}-*.partial/checkpoints/step-*"
        return any((self.folder / "cache").glob(checkpoints)) if mishap.checkpoint else paying == mishap.role

    def _record(self):
        provider, sweep, cache = self.provider, self.folder / "sweep", self.folder / "cache"
        for number, launch in enumerate(self.launches):
            launch["paid_again"] = {kind: counts[number] for kind, counts in provider.wasted.items()}
        quarter = math.ceil(len(self.resident) / 4)
        ledger = balance_of(sweep) or Balance()
        return {
            "launches": self.launches,
            "outages_waited_out": self.outages,
            "mishaps_left": len(self.to_come),
            "calls": dict(provider.calls),
            "events": dict(provider.events),
            "dollars": provider.dollars,
            "ledger": {"answered": ledger.answered, "spent": ledger.spent},
            "table": _table(sweep / "table.csv"),
            "rows": {path.parent.name: _row(path.parent) for path in sorted(sweep.glob("*/results.json"))},
            "reply_files": _files(cache) - _files(cache / "stages"),
            "all_files": _files(self.folder),
            "peak_mib_by_quarter": [
                round(max(self.resident[n * quarter : (n + 1) * quarter], default=0) / MIB) for n in range(4)
            ],
        }


def _table(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines())) if path.exists() else []


def _row(folder):
    """Return the digests of a row's results, and how many of its items and requests failed."""
    results = json.loads((folder / "results.json").read_text())
    figures = [stage["figures"] for stage in results["stages"]]
    failed = results["counts"]["failed"] + sum(one.get("failed", 0) for one in figures)
    failed += sum(use["failed"] for stage in results["stages"] for use in stage["usage"].values())
    digests = {
        pattern: [hashlib.sha256(path.read_bytes()).hexdigest()[:16] for path in sorted(folder.glob(pattern))]
        for pattern in COMPARED
    }
    return {"digests": digests, "failed": failed}


def _files(folder):
    return sum(path.is_file() for path in folder.rglob("*"))
