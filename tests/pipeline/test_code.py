"""Which edits to a user's code change the key of a stage that holds it."""

import importlib
import itertools
import sys

import pytest

from socialexp.errors import UserError
from socialexp.pipeline import reads, store
from socialexp.pipeline.runtime import Runtime

PROMPTS = """
USED = "Rate this."
TABLE = {}
TABLE["bonus"] = 1

def scale(x):
    return x / 10
"""
LATE = "def shift(x):\n    return x + 7\n"
STAGE = '''
from socialexp import Note, Stage, Unkeyed, UserError, component, unkeyed
from socialexp.pipeline.progress import say

FROM_HERE import prompts
from HERE.prompts import TABLE, USED

AT_ONCE: Unkeyed[int] = 64

@component
class Mine(Stage):
    """A docstring."""

    name = "mine"
    timeout: float = unkeyed(30.0)

    def check(self):
        assert self.timeout < 99

    async def build(self, folder: int):
        from HERE.late import shift

        say("Working.")
        if not AT_ONCE:
            raise UserError("Nothing at once.")
        value = shift(len(USED) + prompts.scale(TABLE["bonus"]))  # A comment.
        return {"value": value, "notes": [Note("A caveat.")]}
'''
numbers = itertools.count()


@pytest.fixture(params=["package", "flat"])
def written(request, tmp_path, monkeypatch):
    """`written(old, new)` is the stage, from a fresh copy of its three modules with that edit made."""

    def stage(old="", new=""):
        assert old in PROMPTS + LATE + STAGE
        root = tmp_path / f"copy{next(numbers)}"
        folder = root / "own" if request.param == "package" else root
        folder.mkdir(parents=True)
        here = ("from .", "from .") if request.param == "package" else ("", "from ")
        for name, text in {"__init__": "", "prompts": PROMPTS, "late": LATE, "mine": STAGE}.items():
            text = text.replace(old, new).replace("FROM_HERE ", here[0] and f"{here[0]} ")
            (folder / f"{name}.py").write_text(text.replace("from HERE.", here[1]))
        forget()
        monkeypatch.syspath_prepend(root)
        return importlib.import_module("own.mine" if request.param == "package" else "mine").Mine()

    def forget():
        for name in ("own", "own.mine", "own.prompts", "own.late", "mine", "prompts", "late"):
            sys.modules.pop(name, None)

    yield stage
    forget()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("len(USED) +", "len(USED) -"),
        ("Rate this.", "Rate that."),
        ("x / 10", "x / 5"),
        ("x + 7", "x + 8"),
        ('TABLE["bonus"] = 1', 'TABLE["bonus"] = 2'),
        ("if not AT_ONCE", "if AT_ONCE"),
    ],
)
def test_code_that_the_stage_can_run_counts(written, old, new):
    assert written().key != written(old, new).key


@pytest.mark.parametrize(
    ("old", "new"),
    [
        *((text, "Reworded.") for text in ("A comment.", "A docstring.", "Working.", "Nothing at once.")),
        ("A caveat.", "Reworded."),
        ("folder: int", "folder: float"),
        ("= 64", "= 32"),
        ("30.0", "60.0"),
        ("< 99", "< 98"),
    ],
)
def test_wording_and_pacing_do_not(written, old, new):
    assert written().key == written(old, new).key


def test_a_module_that_is_edited_before_its_import_stops_the_job(written, tmp_path):
    stage = written()
    assert not stage.done
    (late,) = tmp_path.rglob("late.py")
    late.write_text(LATE.replace("7", "700"))
    with pytest.raises(UserError, match="late was edited while this job ran"):
        store.build([stage])


def test_a_class_without_a_file_is_keyed_by_its_bytecode():
    def typed(value):
        cell = {"__name__": "notebook"}
        text = "@component\nclass Mine(Stage):\n name = 'mine'\n async def build(self, f): return {'v': V}"
        exec(f"from socialexp import Stage, component\nV = {value}\n{text}", cell)
        return cell["Mine"]().key

    assert typed(1) == typed(1) != typed(2)


SCORE = "def f(n):\n    return n * 0.11\n"
REGISTRY = (
    "TABLE = {}\ndef register(function):\n    TABLE[function.__name__] = function\n    return function\n"
)
IDIOMS = {
    "a registry in another module": (
        "TABLE['f'](1)",
        "from .registry import TABLE\nimport own.plugin",
        {"registry.py": REGISTRY, "plugin.py": f"from .registry import register\n@register\n{SCORE}"},
    ),
    "a setting made by the package": (
        "cfg.K",
        "from . import cfg",
        {"cfg.py": "K = 1", "__init__.py": "from . import cfg\ncfg.K = 0.11"},
    ),
    "subclasses": ("Rule.__subclasses__()", "class Rule: pass\nclass A(Rule):\n    k = 0.11", {}),
    "a schema": ("Verdict", "from typing import *\nclass Verdict(TypedDict):\n    k: Literal['0.11']", {}),
    "a function called say": ("say('0.11')", "def say(text):\n    return text", {}),
    "a hook's name": ("self.legend", "", {"body": "legend = 0.11"}),
    "a class made by a function": (
        "0",
        "from .factory import make",
        {
            "factory.py": "from socialexp import *\ndef make(k):\n @component\n class Made(Stage):\n"
            "  name = 'made'\n  async def build(self, folder): return k\n return Made",
            "end": "Mine = make(0.11)",
        },
    ),
}
WORDINGS = {
    "an error": ("0", "from socialexp import Failure", {"body": "def fail(self): raise Failure('0.11')"}),
    "a log": ("0", "import logging", {"body": "def tell(self): logging.info('0.11'); print('0.11')"}),
    "a log file": ("open('log.txt', 'a')", "", {"log.txt": "0.11"}),
}


@pytest.mark.parametrize("name", [*IDIOMS, *WORDINGS])
def test_the_ways_in_which_researchers_write(name, tmp_path, monkeypatch):
    result, top, others = (IDIOMS | WORDINGS)[name]
    mine = (
        f"from socialexp import Stage, component\n{top}\n@component\nclass Mine(Stage):\n name = 'mine'\n"
        f" {others.get('body', '')}\n async def build(self, folder): return {result}\n{others.get('end', '')}"
    )

    def key(number, copy):
        for file, text in {"__init__.py": "", "mine.py": mine, **others}.items():
            (path := tmp_path / copy / "own" / file).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text.replace("0.11", number))
        monkeypatch.syspath_prepend(tmp_path / copy)
        try:
            return importlib.import_module("own.mine").Mine().key
        finally:
            for module in [module for module in sys.modules if module.partition(".")[0] == "own"]:
                del sys.modules[module]

    assert key("0.11", "first") == key("0.11", "moved")
    assert (key("0.11", "first") != key("0.77", "edited")) == (name in IDIOMS)


READER = """
import os, pathlib
from socialexp import Stage, component, unkeyed
HERE = pathlib.Path(__file__).parent
TOP
@component
class Mine(Stage):
    name = "mine"
    path: pathlib.Path | None = None
    async def build(self, folder):
        return {"value": VALUE}
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    """`project(value)` builds, as a new process would, a stage that returns the expression's value."""

    def build(value, top="", root=tmp_path / "project", **fields):
        root.mkdir(exist_ok=True)
        (root / "reader.py").write_text(READER.replace("VALUE", value).replace("TOP", top))
        forget()
        monkeypatch.syspath_prepend(root)
        stage = importlib.import_module("reader").Mine(**fields)
        with Runtime(tmp_path / "cache").active():
            ran = bool(store.pending([stage]))
            store.build([stage])
            return store.record(stage)["figures"]["value"], ran

    def forget():
        for known in (sys.modules, reads.paths, reads.variables):
            known.pop("reader", None)
        sys.modules.pop("rules", None)
        reads.imported.clear()

    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "project").mkdir()
    yield build
    forget()


@pytest.mark.parametrize(
    ("value", "top"),
    [
        ("(HERE / ('k' + '.txt')).read_text()", ""),
        ("K", "K = (HERE / 'k.txt').read_text()"),
        ("''.join(path.read_text() for path in HERE.glob('*.txt'))", ""),
        ("os.environ['K']", ""),
        ("K", "K = os.getenv('K')"),
        ("importlib.import_module('ru' + 'les').K", "import importlib"),
    ],
)
def test_a_result_stands_only_while_what_its_code_read_does(project, value, top, tmp_path, monkeypatch):
    def with_input(text):
        (tmp_path / "project/k.txt").write_text(text)
        (tmp_path / "project/rules.py").write_text(f"K = {text!r}")
        monkeypatch.setenv("K", text)
        return project(value, top)

    seen = [with_input(text) for text in ("a", "a", "bb", "a")]
    assert seen == [("a", True), ("a", False), ("bb", True), ("a", False)]


def test_a_file_that_appears_counts(project, tmp_path):
    value = "len(list(HERE.glob('*.csv')))"
    assert project(value) == (0, True)
    (tmp_path / "project/more.csv").touch()
    assert project(value) == (1, True)


def test_a_project_may_move_and_a_key_may_change(project, tmp_path, monkeypatch):
    value = "(HERE / 'k.txt').read_text() + self.path.read_text() + os.environ['MY_API_KEY'][:1]"
    (tmp_path / "project/k.txt").write_text("a")
    (data := tmp_path / "data.txt").write_text("b")
    monkeypatch.setenv("MY_API_KEY", "first-secret")
    assert project(value, path=data) == ("abf", True)
    monkeypatch.setenv("MY_API_KEY", "fresh-secret")
    moved = (tmp_path / "project").rename(tmp_path / "moved")
    assert project(value, root=moved, path=data.rename(tmp_path / "other.txt")) == ("abf", False)


def test_a_module_that_was_edited_after_its_import_is_refused(written, tmp_path):
    stage = written()
    (prompts,) = tmp_path.rglob("prompts.py")
    prompts.write_text(PROMPTS.replace("10", "1000"))
    with pytest.raises(UserError, match="edited after Python imported it"):
        store.build([stage])
