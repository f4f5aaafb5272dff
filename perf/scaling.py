"""`python -m perf.scaling`: a whole command's CPU time and peak memory, at one size and at ten times that."""

import os
import subprocess
import sys
import tempfile

from tests.server import Server

WORK = {
    "episodes": (["benchmark=bargain", "judge=api"], 33),
    "questions": (["benchmark=tombench", "analyses=none"], 286),
}


def cost(overrides: list[str], url: str) -> tuple[float, float]:
    """CPU seconds, and MiB."""
    common = ["method=none", "model=api", "wandb.mode=disabled", "cache_dir=cache"]
    environment = os.environ | {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "none"}
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
        command = [sys.executable, "-m", "socialexp", *common, *overrides]
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            log.seek(0)
            raise RuntimeError(log.read())
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    with Server() as server:
        server.key = None
        for name, (overrides, count) in WORK.items():
            for size in (count, 10 * count):
                seconds, memory = cost([*overrides, f"benchmark.limit={size}"], server.url)
                print(f"{size} {name}: {seconds:.1f} s, {memory:.0f} MiB", flush=True)


if __name__ == "__main__":
    main()
