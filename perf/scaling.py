"""`python -m perf.scaling [NAME...]`: each task's CPU time and peak memory, at a size and at ten times it.

Each figure is of a whole process, from its start. API models are played by the tests' loopback server.
"""

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from tests.server import Server

ROOT = Path(__file__).parents[1]
EVALUATE = ("method=none", "model=api")
WORDS = (
    "key",
    "box",
    "lamp",
    "garden",
    "letter",
    "rent",
    "piano",
    "ticket",
    "river",
    "coat",
    "debt",
    "bread",
)

WITHOUT_HTTP = """
import random
from socialexp.cli.entry import main
from socialexp.models.api.model import ApiModel
from socialexp.models.messages import Reply
from tests.server import default_reply

async def generate(self, request):
    rng = random.Random(str(request.keyed()))
    if self.judges:
        return await over_http(self, request)
    return Reply(default_reply({"messages": request.messages}, rng))

over_http, ApiModel.generate = ApiModel.generate, generate
main()
"""
"""The command, with players' replies made up on the spot. It fills a large cache in less time."""


class Bench:
    """A working folder, in which commands are prepared and measured."""

    def __init__(self, folder: Path, size: int, url: str) -> None:
        self.folder, self.size = folder, size
        self.figures: dict[str, tuple[float, float]] = {}
        """Each measured command's CPU seconds and MiB."""
        self._environment = os.environ | {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "none"}
        self._environment["PYTHONPATH"] = str(ROOT)

    def command(self, name: str | None, *overrides: str, typed: str = "") -> None:
        self.python(name, "-m", "socialexp", *overrides, "wandb.mode=disabled", typed=typed)

    def script(self, name: str | None, code: str) -> None:
        self.python(name, "-c", f"import socialexp\n{code}")

    def fill_cache(self, *overrides: str) -> None:
        """Store the replies of this command, and none of its stages."""
        self.python(None, "-c", WITHOUT_HTTP, *overrides, "wandb.mode=disabled")
        shutil.rmtree(self.folder / "outputs/cache/stages")

    def python(self, name: str | None, *arguments: str, typed: str = "") -> None:
        """Run Python with these arguments, and keep its figures unless it has no name."""
        with tempfile.TemporaryFile("w+") as keyboard, tempfile.TemporaryFile("w+") as log:
            keyboard.write(typed)
            keyboard.seek(0)
            files: dict[str, Any] = {"stdin": keyboard, "stdout": log, "stderr": log, "cwd": self.folder}
            process = subprocess.Popen([sys.executable, *arguments], env=self._environment, **files)
            _, status, usage = os.wait4(process.pid, 0)
            if status:
                log.seek(0)
                raise RuntimeError(log.read())
        if name:
            self.figures[name] = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024

    def write(self, name: str, rows: Iterable[Any]) -> None:
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        with (self.folder / name).open("w") as file:
            file.writelines(json.dumps(row) + "\n" for row in rows)


def prose(seed: str, words: int) -> str:
    return " ".join(random.Random(seed).choices(WORDS, k=words)).capitalize() + "."


def questions(bench: Bench) -> None:
    rows = (
        {
            "story": prose(f"story {number // 4}", 80),
            "question": prose(f"question {number}", 10),
            "options": [f"The {word}" for word in random.Random(number).sample(WORDS, 4)],
            "answer": "ABCD"[number % 4],
            "category": WORDS[number % 6],
        }
        for number in range(bench.size)
    )
    bench.write("questions.jsonl", rows)
    run = (*EVALUATE, "benchmark=questions", "benchmark.path=questions.jsonl", "run_dir=run")
    bench.command("plan", "task=plan", *run)
    bench.fill_cache(*run)
    bench.command("run, from stored replies", *run)
    bench.command("run, from its stored stage", *run)
    bench.script("load, frame and answers", "result = socialexp.load('run'); result.frame(); result.answers")


def scenarios(bench: Bench) -> None:
    rows = (
        {
            "scenario": prose(f"scenario {number}", 40),
            "characters": [
                {"name": name, "public": prose(f"{name} {number}", 20)} for name in ("Ana", "Ben")
            ],
            "goals": [prose(f"goal {seat} {number}", 20) for seat in range(2)],
        }
        for number in range(bench.size)
    )
    bench.write("scenarios.jsonl", rows)
    benchmark = ("benchmark=scenarios", "benchmark.path=scenarios.jsonl")
    run = (*EVALUATE, *benchmark)
    training = ("method=savoir", "data=scenarios", "data.path=scenarios.jsonl", "benchmark=bargain")
    bench.command("plan of SAVOIR", "task=plan", *training)
    bench.fill_cache(*run, "-m", "seed=0,1", "run_dir=filled")
    bench.command("run, from stored replies", *run, "run_dir=first")
    bench.command("run, from its stored stage", *run, "run_dir=first")
    bench.command(None, *run, "seed=1", "run_dir=second")
    bench.command("rejudge, from stored replies", "task=rejudge", "rejudge.path=first")
    last = ("explain.path=first", f"explain.episode={2 * bench.size}", "model=api")
    bench.command("explain", "task=explain", *last, "method=sotopia_rl")
    bench.command("chat", "task=chat", "model=api", *benchmark, typed="Good morning.\n")
    bench.command("ratings", "task=ratings", "ratings.runs=[first,second]", "ratings.items=null")
    bench.script("load and episodes", "socialexp.load('first').episodes")
    leave = "env.reset(name).done or env.step('[leave]')"
    opened = f"env = socialexp.environment(*{benchmark})"
    bench.script("environment, 10 episodes", f"{opened}\nfor name in list(env.tasks)[:10]: {leave}")


def sweep(bench: Bench) -> None:
    grid = (f"seed=range({bench.size // 5})", "benchmark.max_turns=2,4,6,8,10")
    run = (*EVALUATE, "benchmark=bargain", "benchmark.limit=2", "-m", *grid)
    bench.command("plan", "task=plan", *run)
    bench.command("run", *run)
    bench.command("run, from its stored stages", *run)
    bench.command("cache", "task=cache")


def report(bench: Bench) -> None:
    """Measure a sweep whose runs have 4,680 short episodes each. They are one real run's, in other orders."""
    bench.fill_cache(*EVALUATE, "benchmark=bargain", "run_dir=real")
    real = [json.loads(line) for line in (bench.folder / "real/episodes.jsonl").read_text().splitlines()]
    for number in range(bench.size):
        run = shutil.copytree(bench.folder / "real", bench.folder / f"sweep/{number}")
        for name in ("job.json", "results.json"):
            record = json.loads((run / name).read_text())
            record["labels"]["variant"], record["seed"] = f"row{number // 5}", number % 5
            (run / name).write_text(json.dumps(record))
        drawn = enumerate(random.Random(number).choices(real, k=4680))
        rows = (row | {"id": f"game{index}", "cluster": f"pool{index // 24}"} for index, row in drawn)
        bench.write(f"sweep/{number}/episodes.jsonl", rows)
    bench.command("report", "task=report", "report.folders=[sweep]")
    bench.script("load, table and frame", "result = socialexp.load('sweep'); result.table(); result.frame()")


def calls(bench: Bench) -> None:
    bench.command("episodes", *EVALUATE, "benchmark=bargain", "judge=api", f"benchmark.limit={bench.size}")
    bench.command("calibrate", "task=calibrate", f"calibrate.limit={bench.size}")


def export(bench: Bench) -> None:
    shape = f"num_hidden_layers={bench.size}, hidden_size=512, intermediate_size=2048"
    bench.script(None, f"from tests.tiny import save_tiny_model; save_tiny_model('base', 'qwen2', {shape})")
    cloning = ("scale=laptop", "method=cloning", "method.demonstrations=1", "method.cloning.steps=1")
    briefly = ("benchmark.limit=1", "benchmark.max_turns=2", "policy.dialogue.max_tokens=2")
    bench.command(None, *cloning, *briefly, "model.name=base", "run_dir=run")
    bench.command("export", "task=export", "model.name=run")


WORK: dict[str, tuple[Callable[[Bench], None], int, str]] = {
    "questions": (questions, 10_000, "questions"),
    "scenarios": (scenarios, 50, "scenarios"),
    "sweep": (sweep, 5, "jobs"),
    "report": (report, 5, "runs"),
    "calls": (calls, 15, "episodes"),
    "export": (export, 2, "layers"),
}
"""Each workload, its smaller size, and what that counts."""


def measure(work: Callable[[Bench], None], size: int) -> dict[str, tuple[float, float]]:
    with Server() as server, tempfile.TemporaryDirectory() as folder:
        server.key = None
        work(bench := Bench(Path(folder), size, server.url))
    return bench.figures


def main() -> None:
    parser = argparse.ArgumentParser("python -m perf.scaling", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(WORK))
    names = parser.parse_args().names
    if unknown := set(names) - WORK.keys():
        parser.error(f"no workload is called {min(unknown)}. Choose from {', '.join(WORK)}.")
    for work, size, unit in (WORK[name] for name in names or WORK):
        small, large = measure(work, size), measure(work, 10 * size)
        print(f"{size:,} and {10 * size:,} {unit}")
        for name in small:
            figures = ("{:6.1f} s {:5.0f} MiB".format(*found[name]) for found in (small, large))
            print(f"  {name:30}", *figures, sep="  ", flush=True)


if __name__ == "__main__":
    main()
