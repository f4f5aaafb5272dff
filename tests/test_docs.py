"""The manual's commands compose and build their objects, its code is the examples', and its links resolve."""

import re
import shlex
from importlib.util import find_spec
from pathlib import Path

import pytest

from socialexp.cli.command import read_command
from socialexp.cli.compose import search_path
from socialexp.cli.entry import argument_parser
from tests import tutorial
from tests.optional import lacking

ROOT = Path(__file__).parents[1]
MANUAL = sorted(ROOT.glob("docs/*.md"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *MANUAL]


def read(path):
    return path.read_text(encoding="utf-8")


def commands():
    for page in set(PAGES) - {tutorial.PAGE}:  # test_tutorial.py runs those, in a folder of their own.
        text = read(page).replace("\\\n", " ")
        in_blocks = re.findall(r"(?m)^ *socialexp (.*=.*)$", text)
        inline = re.findall(r"`socialexp ([^`]*=[^`]*)`", text)
        yield from (tuple(shlex.split(line, comments=True)) for line in in_blocks + inline)


@pytest.mark.parametrize("arguments", sorted(set(commands())), ids=" ".join)
def test_a_command_composes(arguments, monkeypatch):
    monkeypatch.chdir(ROOT)
    for example in ROOT.glob("examples/*/"):
        monkeypatch.syspath_prepend(example)
    given = argument_parser().parse_intermixed_args(arguments)
    if "textarena" in (given.config_dir or "") and not find_spec("textarena"):
        lacking("This command needs TextArena: pip install textarena")
    # More seeds only repeat the same configs, and other tests build every row of every experiment.
    overrides = [re.sub(r"^(seed=\d+),.*", r"\1", item) for item in given.overrides]
    if any(item.startswith("experiment=") for item in overrides):
        overrides.append("hydra.sweeper.params=null")
    with search_path(given.config_dir):
        assert read_command(overrides, given.multirun).tasks


def test_quoted_files_are_the_examples():
    """A block that follows a link to a file, with only a colon between them, quotes that file."""
    quote = re.compile(r"\]\((\.\./[^)]+)\):\n\n```\w+\n(.*?)^```$", re.MULTILINE | re.DOTALL)
    quotes = [(page.parent / link, text) for page in MANUAL for link, text in quote.findall(read(page))]
    assert len(quotes) >= 4
    assert [path.name for path, text in quotes if text not in read(path)] == []


def test_links_lead_to_files():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!https?:|#)([^)#]+)", read(page))]
    assert len(links) > 30
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []


def anchors(page):
    """The addresses that GitHub gives a page's headings."""
    headings = re.findall(r"(?m)^#+ (.*)", re.sub(r"(?ms)^```.*?^```", "", read(page)))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_to_headings():
    links = [
        (page, page.parent / (target or page.name), anchor)
        for page in PAGES
        for target, anchor in re.findall(r"\]\(([\w./]+\.md)?#([^)]+)\)", read(page))
    ]
    assert len(links) > 30
    assert [(page.name, anchor) for page, target, anchor in links if anchor not in anchors(target)] == []


def test_the_readme_leads_to_every_page():
    assert [page.name for page in MANUAL if f"(docs/{page.name})" not in read(PAGES[0])] == []


def test_the_code_names_only_pages_that_exist():
    patterns = ("socialexp/**/*.py", "conf/**/*.yaml", "examples/**/*.py", "examples/**/*.yaml")
    files = [path for pattern in patterns for path in ROOT.glob(pattern)]
    named = [(path, page) for path in files for page in re.findall(r"\bdocs/[\w/]+\.md", read(path))]
    assert named
    assert [(path.name, page) for path, page in named if not (ROOT / page).exists()] == []
