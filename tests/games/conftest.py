import pytest

from tests.games.made import write_corpora


@pytest.fixture
def made_data(tmp_path, monkeypatch):
    """Tiny made-up corpora, in place of the public data."""
    monkeypatch.setenv("SOCIALEXP_DATA", str(write_corpora(tmp_path / "data")))
    return tmp_path / "data"
