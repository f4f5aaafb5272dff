"""A class in a notebook or a script is keyed by all that it uses there, and by nothing else."""

import importlib
import sys

import pytest

from socialexp.pipeline.code import look_again

STAGE = (
    "@component\nclass Mine({bases}Stage):\n name = 'mine'\n async def build(self, folder): return {use}\n"
)
USES = {
    "a function's default": ("f()", "def f(*, k=0.11): return k"),
    "an object": ("it.k", "class It:\n def __init__(self, k): self.k = k\nit = It(0.11)"),
    "its constructor": ("It().k", "class It:\n def __init__(self): self.k = 0.11"),
    "its base class": ("It.k", "class Base: k = 0.11\nclass It(Base): pass"),
    "a mixin": ("self.f()", "class Mixin:\n def f(self): return 0.11"),
    "a cached property": (
        "It().k",
        "import functools\nclass It:\n @functools.cached_property\n def k(_): return 0.11",
    ),
    "a partial": ("f()", "import functools\nf = functools.partial(lambda k: k, 0.11)"),
    "a decorator": (
        "f()",
        "import functools\ndef twice(g): return functools.wraps(g)(lambda: g() * 0.11)\n"
        "@twice\ndef f(): return 1",
    ),
    "the middle of an array": ("A.sum()", "import numpy\nA = numpy.zeros(5000)\nA[2500] = 0.11"),
    "a data frame": ("D.sum()", "import pandas\nD = pandas.DataFrame({'k': [0] * 99 + [0.11] + [0] * 99})"),
    "a network's weights": (
        "N(1)",
        "import torch\nN = torch.nn.Linear(1, 1, bias=False)\ntorch.nn.init.constant_(N.weight, 0.11)",
    ),
}


@pytest.mark.parametrize(("use", "definitions"), USES.values(), ids=USES)
def test_an_edit_changes_the_key(cell, use, definitions, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def key(text):
        look_again()
        stage = STAGE.format(use=use, bases="Mixin, " * ("Mixin" in text))
        return cell(f"{text}\n{stage}")["Mine"]().key

    assert (
        key(definitions) == key(f"\n\nother = 1\n{definitions}") != key(definitions.replace("0.11", "0.222"))
    )


@pytest.mark.parametrize(("imports", "use"), [("import aids", "aids.f()"), ("from aids import f", "f()")])
def test_an_edit_of_a_module_that_it_uses_changes_the_key(cell, imports, use, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def key(text):
        (tmp_path / "aids.py").write_text(text)
        importlib.invalidate_caches()
        sys.modules.pop("aids", None)
        return cell(f"{imports}\n{STAGE.format(use=use, bases='')}")["Mine"]().key

    text = "def f(): return 1  # Or 2."
    assert key(text) == key(text.replace("2", "22")) != key(text.replace("1", "111"))
    del sys.modules["aids"]


def test_a_script_is_keyed_by_its_class_and_not_by_its_other_lines(cell, tmp_path):
    def key(use, last_line):
        indented = STAGE.format(use=use, bases="").replace("\n", "\n    ")
        (script := tmp_path / "script.py").write_text(
            f"if __name__ == '__main__':\n    {indented}\n{last_line}"
        )
        return cell(f"__file__ = {str(script)!r}\n{script.read_text()}")["Mine"]().key

    assert key(1, "len('a')") == key(1, "len('bb')") != key(222, "len('bb')")
