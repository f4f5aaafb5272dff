"""What a command redoes after an edit of socialexp, of a user's game, or of what that game reads."""

import ast
import json
import os
import shutil
import subprocess
import sys
import types
from pathlib import Path

import pytest

import socialexp
from socialexp.pipeline import code
from tests.compose import cli
from tests.server import is_test_call
from tests.stored.study import SECOND, read, unpack

ROOT = Path(__file__).parents[2]
FROM_RL = ["rl", "evaluation"]
PROGRAM = """
import json, pathlib, sys, socialexp

assert pathlib.Path(socialexp.__file__).is_relative_to(pathlib.Path.cwd())
runs, plans = json.loads(sys.argv[1])
for overrides in runs:
    socialexp.run(*overrides)
pending = [[stage.name for stage in socialexp.plan(*each).stages if not stage.cached] for each in plans]
print(json.dumps(pending))
"""


class Checkout:
    """A copy of socialexp as if it had just been released, in a folder with what the last release stored."""

    def __init__(self, folder):
        self.folder, self.commands = folder, unpack(SECOND, folder)
        self.package = shutil.copytree(ROOT / "socialexp", folder / "socialexp")
        shutil.copytree(ROOT / "conf", self.package / "conf", dirs_exist_ok=True)
        # The working tree may hold a researcher's own edits, which are not the subject here.
        release = read(self.package / "stored/code.json")
        release["modules"] |= {name: code.release_line(name) for name in code.edited_modules()}
        (self.package / "stored/code.json").write_text(json.dumps(release), encoding="utf-8")

    def edit(self, file, old, new):
        text = (self.package / file).read_text(encoding="utf-8")
        assert old in text, (file, old)
        (self.package / file).write_text(text.replace(old, new), encoding="utf-8")

    def add_to_class(self, file, name, line):
        text = (self.package / file).read_text(encoding="utf-8")
        [end] = [node.end_lineno for node in ast.parse(text).body if getattr(node, "name", "") == name]
        lines = text.split("\n")
        (self.package / file).write_text("\n".join([*lines[:end], f"    {line}", *lines[end:]]), "utf-8")

    def pending(self, *plans, after_running=()):
        """The stages that each command has yet to build, according to a new process."""
        printed = subprocess.check_output(
            [sys.executable, "-c", PROGRAM, json.dumps([after_running, plans])], cwd=self.folder, text=True
        )
        return json.loads(printed.splitlines()[-1])


@pytest.fixture
def checkout(tmp_path, server, monkeypatch):
    monkeypatch.delenv("SOCIALEXP_CACHE", raising=False)
    return Checkout(tmp_path)


def test_an_edit_redoes_only_the_stages_whose_results_it_could_change(checkout, server, monkeypatch):
    """One checkout takes the edits in turn, since each look at it needs a new process."""
    released = checkout.commands["sotopia_rl"]
    new, noisy = [*released, "loss=gspo", "run_dir=new"], [*released, "+method.grpo.noise=0.1"]
    fewer = [*checkout.commands["questions"], "benchmark.limit=2", "run_dir=fewer"]
    monkeypatch.chdir(checkout.folder)
    monkeypatch.setattr(code, "edited_modules", frozenset)  # As in the copy.
    socialexp.run(*new)
    server.log = []

    # A new field and edited plumbing redo nothing and buy nothing.
    checkout.add_to_class("training/engine/settings.py", "TrainingSettings", "noise: float = 0.0")
    checkout.add_to_class("questions/policy.py", "DirectAnswer", "hints: int = 0")
    checkout.edit("pipeline/work.py", "tasks", "futures")
    checkout.edit("models/api/connection.py", "random.uniform(", "0.5 * random.uniform(")
    assert checkout.pending(new, released, fewer, noisy, after_running=[fewer]) == [[], [], [], FROM_RL]
    assert [body for body in server.requests if not is_test_call(body)] == []

    checkout.add_to_class("training/rl/loss.py", "Gspo", "def per_token(self, tokens): return -tokens.ratio")
    assert checkout.pending(new, released, fewer) == [FROM_RL, FROM_RL, []]

    checkout.edit("questions/policy.py", "hints: int = 0", "hints: int = 1")
    assert checkout.pending(fewer) == [["evaluation"]]


GAME = '''
import importlib, os, pathlib
from socialexp import Game, Rating, component
IMPORTS

@component
class Prize(Game):
    """Whatever is said, both players win the prize."""

    name = "prize"
    split: str = "test"

    def tasks(self):
        return [self.task("only", "Talk.", ["Win.", "Win too."])]

    @classmethod
    def over(cls, dialogue):
        return bool(dialogue.turns)

    @classmethod
    def scores(cls, dialogue, seat):
        return {"goal": Rating(PRIZE)}
'''
PLAY = ("method=none", "scale=laptop", "model=api", "partner=api", "benchmark=game", "run_dir=run")
PLAY += ("+benchmark.source._target_=prizes.Prize",)


def install(folder, version, prize):
    """Lay out a library of star imports, which go round in a circle, as `pip install --target` does."""
    shutil.rmtree(folder, ignore_errors=True)
    files = {
        "tables/__init__.py": "from .first import *\nfrom .second import *",
        "tables/first.py": f"from . import *\nfrom .second import *\nPRIZE = {prize}",
        "tables/second.py": "from . import *\nfrom .first import *",
        f"tables-{version}.dist-info/METADATA": f"Metadata-Version: 2.1\nName: tables\nVersion: {version}",
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def test_a_game_runs_again_when_anything_that_it_reads_has_changed(tmp_path, server, monkeypatch):
    sources = (
        "int((pathlib.Path(__file__).parent / f'{cls.split}.csv').read_text())",
        "int(os.environ['BONUS'])",
        "importlib.import_module(f'{cls.split}_rules').BONUS",
        "tables.PRIZE",
    )
    game = GAME.replace("PRIZE", " + ".join(sources)).replace("IMPORTS", "import tables")
    (tmp_path / "prizes.py").write_text(game)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), str(tmp_path / "site")]))
    changes = (
        lambda n: (tmp_path / "test.csv").write_text(str(n)),
        lambda n: monkeypatch.setenv("BONUS", str(n)),
        lambda n: (tmp_path / "test_rules.py").write_text(f"BONUS = {n}"),
        lambda n: install(tmp_path / "site", f"{n}.0", prize=n),
    )

    def play():
        ran = "evaluation: running" in cli(tmp_path, *PLAY)
        return ran, read(tmp_path / "run/results.json")["metrics"]["goal"]["mean"]

    for change in changes:
        change(1)
    assert [play(), play()] == [(True, 4), (False, 4)]
    for total, change in enumerate(changes, 5):
        change(2)
        assert play() == (True, total)


def test_a_notebooks_game_is_redone_for_its_code_and_not_for_its_docstring(tmp_path, server, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "prizes", notebook := types.ModuleType("prizes"))
    command = (*PLAY, "cache_dir=cache", "wandb.mode=disabled")

    def cached_after(cell):
        exec(cell, vars(notebook))
        return [stage.cached for stage in socialexp.plan(*command).stages]

    cell = GAME.replace("PRIZE", "3").replace("IMPORTS", "")
    assert cached_after(cell) == [False]
    assert socialexp.run(*command).metrics["goal"].mean == 3
    assert cached_after(cell.replace("Whatever is said", "Come what may")) == [True]
    assert cached_after(cell.replace("Rating(3)", "Rating(4)")) == [False]
