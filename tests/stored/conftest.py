import sys

import pytest

from tests.stored.study import Study


@pytest.fixture(autouse=True)
def unedited(monkeypatch):
    """An edit to socialexp rightly redoes stored stages, and must not fail these tests."""
    monkeypatch.setattr("socialexp.pipeline.code.edited_modules", frozenset)


@pytest.fixture
def open_study(server, tmp_path, monkeypatch, capsys):
    """`open_study(commit)` unpacks what that commit stored, and makes it the working directory."""

    def opened(commit):
        study = Study(commit, tmp_path / "study", server, capsys)
        monkeypatch.chdir(study.folder)
        monkeypatch.syspath_prepend(study.folder)
        monkeypatch.setenv("SOCIALEXP_DATA", str(study.folder / "data"))
        monkeypatch.delenv("SOCIALEXP_CACHE", raising=False)
        return study

    yield opened
    for module in (tmp_path / "study").glob("*.py"):
        sys.modules.pop(module.stem, None)
