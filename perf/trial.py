"""`python -m perf.trial NAME [OVERRIDE...]` sets a trial's forecast against the real run that follows it.

Both are whole commands, each in a process of its own, on one new cache. Run it on quiet cores:
the trial cannot tell other jobs' load from its own. A forecast's CPU time leaves out vLLM's.
"""

import argparse
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from socialexp.io.files import load_json, write_json
from socialexp.pipeline.inventory import stored_stages
from socialexp.pipeline.spending.ledger import Balance, balance_of
from tests.server import KEY, Server

OUTPUT = Path("outputs/perf_trial")
LATENCY = 1.0
CLONING = ("demonstrations", "initialisation", "cloning")
CASES = {
    "quickstart": "experiment=quickstart",
    "negotiation": "experiment=negotiation variant=negotiation/pool seed=11 ~data.validation_partner",
    "smol": """method=savoir scale=laptop method.demonstrations=24 method.episodes=48 method.grpo.steps=6
        method.grpo.states_per_step=2 benchmark.limit=16""",
    "vllm": """method=episode_grpo model=nano data=bargain_prices benchmark=bargain_prices engine=vllm
        engine.args=[--enforce-eager] train_partner=self partner=self
        policy.dialogue.max_tokens=32 method.demonstrations=1000
        model.architecture={layers:2,width:64,mlp_width:128,heads:2,kv_heads:1} method.cloning.steps=150
        method.grpo.steps=40 method.grpo.states_per_step=4 method.group_size=4
        benchmark.limit=200 benchmark.repeats=3""",
    "judge": """method=sotopia_rl model=nano data=bargain_prices benchmark=bargain_prices api=gpt_4o
        train_judge=api judge=api +api.shutdown=never policy.dialogue.max_tokens=32
        model.architecture={layers:2,width:64,mlp_width:128,heads:2,kv_heads:1} method.demonstrations=1000
        method.cloning.steps=150 method.episodes=400 method.grpo.steps=8 method.grpo.states_per_step=8""",
}
"""`negotiation` needs SOCIALEXP_DATA, and clones the seeds 11 and 103 unless `--clones` has them.

`vllm` needs SOCIALEXP_VLLM_PYTHON, and plays itself so that one server does. `judge` asks a loopback server.
"""


def _timed(overrides: Sequence[str], environment: Mapping[str, str]) -> tuple[float, float]:
    """Run a command, and return its seconds on the clock and on the CPU."""

    def now() -> tuple[float, float]:
        return time.monotonic(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = now()
    subprocess.run([sys.executable, "-m", "socialexp", *overrides], env=environment, check=True)
    after = now()
    return after[0] - before[0], after[1] - before[1]


def _copy_clones(source: Path, cache: Path) -> None:
    for stage in stored_stages(source):
        if stage.done and stage.name.startswith(CLONING):
            shutil.copytree(stage.place, cache / "stages" / stage.name)


def measure(overrides: Sequence[str], clones: Path | None = None) -> dict[str, Any]:
    """Return the forecast, the real figure and the trial's own for the whole command and for each stage."""
    with tempfile.TemporaryDirectory() as name, Server(latency=LATENCY) as server:
        root = Path(name)
        if clones:
            _copy_clones(clones, root / "cache")
        environment = os.environ | {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": KEY}
        environment["TORCHDYNAMO_DISABLE"] = "1"  # vLLM would compile for minutes.
        environment["VLLM_ENABLE_V1_MULTIPROCESSING"] = "0"  # One process fewer imports it.
        command = [*overrides, f"cache_dir='{root}/cache'", "wandb.mode=disabled"]
        tried = _timed([*command, "task=trial", f"run_dir='{root}/trial'"], environment)
        forecast = load_json(root / "trial" / "trial.json")
        pending = [stage for stage in forecast["stages"] if not stage["cached"]]
        if clones and any(stage["name"] in CLONING for stage in pending):
            sys.exit(f"{clones} lacks a clone of this command, or has it from other code.")
        real = _timed([*command, f"run_dir='{root}/real'"], environment)
        paid, paid_in_trial = ((balance_of(root / folder) or Balance()).spent for folder in ("real", "trial"))
        cpu_seconds = sum(part["cpu_seconds"] for part in (*forecast["starts"], *forecast["stages"]))
        figures = {
            "seconds": [forecast["seconds"], real[0], tried[0]],
            "cpu_seconds": [cpu_seconds, real[1], tried[1]],
            "dollars": [forecast["dollars"], paid, paid_in_trial],
        }
        for stage in pending:
            record = load_json(root / "cache" / "stages" / f"{stage['name']}-{stage['key']}" / "stage.json")
            label = f"{stage['name']} {stage['key'][:4]}"
            figures[f"{label} seconds"] = [stage["seconds"], record["seconds"], stage["tried_seconds"]]
            for role, used in stage["usage"].items():
                figures[f"{label} {role} calls"] = [used["calls"], record["usage"][role]["calls"]]
    return figures


def main() -> None:
    parser = argparse.ArgumentParser("python -m perf.trial", description=__doc__)
    parser.add_argument("name", choices=CASES)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--clones", type=Path, help="a cache whose finished clones both commands start with")
    args = parser.parse_intermixed_args()
    figures = measure(overrides := [*CASES[args.name].split(), *args.overrides], args.clones)
    write_json(OUTPUT / f"{args.name}.json", {"overrides": overrides, "figures": figures})
    print(f"{'':40}{'ratio':>8}{'forecast':>12}{'real':>12}{'trial':>12}")
    for label, numbers in figures.items():
        if numbers[1]:
            print(f"{label:40}{numbers[0] / numbers[1]:8.2f}", *(f"{number:11.2f}" for number in numbers))


if __name__ == "__main__":
    main()
