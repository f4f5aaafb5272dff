"""The check before a release: stored/code.json describes the code as it is. `make test` leaves it out."""

import json

import pytest

from socialexp.pipeline import code

pytestmark = pytest.mark.release


def test_every_change_of_code_has_been_declared():
    listed = json.loads(code.RELEASE.read_bytes())["modules"]
    edited = [f' "{name}": "{code.release_line(name)}",' for name in sorted(code.edited_modules())]
    advice = (
        "These files differ from the last release, so its stages would run again. Where a change alters "
        "results, first raise the results_version of the stage or component. Then put these lines into "
        f"{code.RELEASE.name}:"
    )
    assert not edited, "\n".join([advice, *edited])
    assert [name for name in listed if not code.path_of(name)] == [], "These files are gone."


def test_the_outline_of_each_file_shows_all_that_it_imports():
    for name in code._keyed_modules():
        assert code.source(name, outline=True).imports == code.source(name).imports, name
