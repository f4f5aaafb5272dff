"""`python -m perf [NAME...]` measures the named figures, or all, and writes them to outputs/perf.json."""

import argparse
import os
import pkgutil
import platform
from importlib.metadata import version
from pathlib import Path

from socialexp.io.files import load_json, write_json

OUTPUT = Path("outputs/perf.json")
BENCHMARKS = {
    "dialogue_step_speedup": "perf.steps:dialogue_speedup",
    "dialogue_step_speedup_group_16": "perf.steps:dialogue_speedup_group_16",
    "dialogue_step_memory": "perf.steps:dialogue_memory",
    "learner_efficiency": "perf.efficiency:in_float32",
    "learner_efficiency_bfloat16": "perf.efficiency:in_bfloat16",
    "reasoning_step_speedup": "perf.steps:reasoning_speedup",
    "decode_speedup": "perf.decoding:speedup",
    "decode_op_growth": "perf.decoding:op_growth",
    "rollout_speedup": "perf.rollouts:measure",
    "shapley_rollout_saving": "perf.shapley:measure",
    "thrifty_error_ratio": "perf.thrifty:measure",
    "api_efficiency": "perf.api:measure",
    "judge_overlap": "perf.overlap:measure",
}
"""Each function returns its figure under its name, beside whatever explains it."""


def main() -> None:
    parser = argparse.ArgumentParser("python -m perf", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    names = parser.parse_args().names
    if unknown := [name for name in names if name not in BENCHMARKS]:
        parser.error(f"no figure is called {unknown[0]}. Choose from {', '.join(BENCHMARKS)}.")

    results = load_json(OUTPUT) if names and OUTPUT.exists() else {}
    machine = {"platform": platform.platform(), "cores": os.cpu_count()}
    machine |= {library: version(library) for library in ("torch", "transformers", "trl")}
    for name in names or BENCHMARKS:
        details = pkgutil.resolve_name(BENCHMARKS[name])()
        results[name] = details.pop(name)
        results.setdefault("details", {})[name] = details | {"machine": machine}
        write_json(OUTPUT, results)
        spread = " ({:.2f} to {:.2f})".format(*details["range"]) if "range" in details else ""
        print(f"{name}: {results[name]:.2f}{spread}", flush=True)


if __name__ == "__main__":
    main()
