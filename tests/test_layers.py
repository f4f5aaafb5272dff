"""Imports point one way, Hydra stays in the command line, and a job is composed and built once."""

import ast
import functools
import graphlib
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path

import pytest
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.instantiate import _instantiate2

import socialexp
from socialexp.cli.entry import _main
from socialexp.tasks.run import TrainAndEvaluate
from tests.compose import cli_arguments

ROOT = Path(socialexp.__file__).parent
LAYERS = [
    {"errors"},
    {"io"},
    {"pipeline"},
    {"models"},
    {"training", "dialogue", "questions"},
    {"methods", "evaluation"},
    {"stored"},
    {"report"},
    {"tasks"},
    {"cluster"},
    {"cli"},
    {"python"},
    {"__init__", "__main__"},
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names}
FILES = {path.relative_to(ROOT).with_suffix("").parts: path for path in ROOT.rglob("*.py")}
"""Each source file, by a name such as ("cli", "entry") or ("cli", "__init__")."""


@functools.cache
def imports():
    """Every importing file with the dotted name that it imports, in functions and for type checkers too."""
    found = []
    for importer, path in FILES.items():
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                found += [(importer, tuple(alias.name.split("."))) for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                package = ("socialexp", *importer)[: -node.level] if node.level else ()
                module = (*package, *(node.module.split(".") if node.module else ()))
                found += [(importer, (*module, alias.name)) for alias in node.names]
    return found


def file_of(name):
    return next((file for file in (name, (*name, "__init__")) if file in FILES), None) or file_of(name[:-1])


def own_imports():
    """Every importing file with the file of the package that it imports. An export stands for its home."""
    homes = {("socialexp", export): tuple(home.split(".")) for export, home in socialexp._homes().items()}
    named = ((importer, homes.get(name, name)) for importer, name in imports())
    pairs = {(importer, file_of(name[1:])) for importer, name in named if name[0] == "socialexp"}
    assert len(pairs) > 100
    return sorted(pairs)


def circle(pairs):
    graph = defaultdict(set)
    for importer, imported in pairs:
        graph["/".join(imported)].add("/".join(importer))
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return " imports ".join(error.args[1])
    return None


def test_no_layer_imports_a_higher_one():
    assert [(a, b) for a, b in own_imports() if LEVEL[b[0]] > LEVEL[a[0]]] == []


def test_no_method_imports_another():
    methods = {file[:2] for file in FILES if file[0] == "methods" and len(file) > 2} - {("methods", "credit")}
    assert len(methods) > 3
    assert [(a, b) for a, b in own_imports() if a[:2] in methods and b[:2] in methods - {a[:2]}] == []


def test_hydra_stays_in_the_command_line():
    users = {importer[0] for importer, name in imports() if name[0] in ("hydra", "omegaconf")}
    assert users == {"cli"}


def test_no_work_assumes_that_its_thread_has_no_event_loop():
    """`asyncio.run` fails in a notebook. `run_to_end` and `wait_for` do not."""
    users = {
        "/".join(file) for file, path in FILES.items() if "asyncio.run(" in path.read_text(encoding="utf-8")
    }
    assert users == {"models/local/vllm/client"}


def test_no_files_import_each_other_in_a_circle():
    assert circle(own_imports()) is None


def test_no_sibling_packages_import_each_other_in_a_circle():
    siblings = [
        (a[:depth], b[:depth])
        for a, b in own_imports()
        for depth in range(1, min(len(a), len(b)))
        if a[: depth - 1] == b[: depth - 1] and a[:depth] != b[:depth]
    ]
    assert circle(siblings) is None


# An experiment's grid is read from a config of its own.
@pytest.mark.parametrize(
    ("arguments", "jobs", "configs"),
    [(["seed=0"], 1, 1), (["-m", "seed=0,1"], 2, 1), (["experiment=seeds"], 2, 2)],
)
def test_a_job_is_composed_and_built_once(arguments, jobs, configs, server, tmp_path, monkeypatch):
    (preset := tmp_path / "conf/experiment/seeds.yaml").parent.mkdir(parents=True)
    preset.write_text("# @package _global_\nhydra: {mode: MULTIRUN, sweeper: {params: {seed: '0,1'}}}")
    arguments, counts = [f"--config-dir={tmp_path / 'conf'}", *arguments], Counter()
    compose, call = ConfigLoaderImpl._load_configuration_impl, _instantiate2._call_target

    def composing(*args, **kwargs):
        counts["composed"] += 1
        return compose(*args, **kwargs)

    def calling(target, *args):
        counts[target] += 1
        return call(target, *args)

    monkeypatch.setattr(ConfigLoaderImpl, "_load_configuration_impl", composing)
    monkeypatch.setattr(_instantiate2, "_call_target", calling)
    play = ("method=none", "scale=laptop", "model=api", "benchmark.limit=1", f"run_dir='{tmp_path / 'run'}'")
    monkeypatch.setattr(sys, "argv", cli_arguments(tmp_path, *arguments, *play)[2:])
    assert _main() == 0
    assert len(list(tmp_path.glob("run/**/results.json"))) == jobs
    assert (counts["composed"], counts[TrainAndEvaluate]) == (configs, jobs)


def test_help_and_plans_load_no_heavy_library(tmp_path):
    script = """
import sys
from socialexp.cli.entry import _main
for arguments in (["--help"], ["task=plan", "scale=laptop"]):
    sys.argv = ["socialexp", *arguments]
    _main()
    heavy = {"torch", "transformers", "openai", "wandb", "shap", "datasets"}
    print("loaded:", sorted(heavy & set(sys.modules)))
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.count("loaded: []") == 2, done.stdout + done.stderr
