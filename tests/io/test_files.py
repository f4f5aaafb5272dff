import hashlib
import http.server
import json
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from socialexp.errors import UserError
from socialexp.io import downloads
from socialexp.io.files import load_jsonl, numbered_jsonl, read_yaml, write_jsonl, write_text


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.text(st.characters(exclude_categories=["Cs"]) | st.sampled_from("\n\r\u2028\x85\ud83d"))))
def test_any_text_survives_storing(tmp_path_factory, texts):
    path = tmp_path_factory.getbasetemp() / "rows.jsonl"
    write_jsonl(path, [{"text": text} for text in texts])
    assert [row["text"] for row in load_jsonl(path)] == texts


def test_a_file_saved_on_windows_reads_like_a_clean_one(tmp_path):
    (tmp_path / "f").write_bytes('\ufeff{"a": "é"}\r\n\r\n{"a": "好"}\r\n'.encode())
    assert list(numbered_jsonl(tmp_path / "f")) == [(1, {"a": "é"}), (3, {"a": "好"})]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"a": 1}\n{"a": ', "line 2: not JSON"),
        (b'{"a": 1}\n{"a": "\xe9"}', "line 2: this is not UTF-8"),
        (b"[1]", "line 1: expected one JSON object"),
        (b"[" * 100_000, "nested too deeply"),
    ],
    ids=["cut", "latin-1", "list", "deep"],
)
def test_a_bad_line_is_named(tmp_path, content, message):
    (tmp_path / "f").write_bytes(content)
    with pytest.raises(UserError, match=message):
        list(numbered_jsonl(tmp_path / "f"))


def test_typed_yaml_stays_text(tmp_path):
    (tmp_path / "f").write_text("- no\n- 1.10\n")
    assert read_yaml(tmp_path / "f") == ["no", "1.10"]


def test_a_failed_write_leaves_the_old_file(tmp_path):
    def rows():
        yield {"a": 1}
        raise OSError("No space left on device")

    write_text(tmp_path / "out" / "f", "old")
    with pytest.raises(OSError):
        write_jsonl(tmp_path / "out" / "f", rows())
    assert {path.name: path.read_text() for path in (tmp_path / "out").iterdir()} == {"f": "old"}


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A manifest of three files on a loopback server: one sound, one altered, one gone."""

    class Handler(http.server.SimpleHTTPRequestHandler):
        def __init__(self, *args):
            super().__init__(*args, directory=tmp_path)

    (tmp_path / "good").write_text("data")
    (tmp_path / "altered").write_text("other data")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        pinned = hashlib.sha256(b"data").hexdigest()
        entries = {
            f"set/{name}": {"url": f"http://127.0.0.1:{server.server_port}/{name}", "sha256": pinned}
            for name in ("good", "altered", "gone")
        }
        monkeypatch.setattr(downloads, "manifest", lambda: entries)
        monkeypatch.setattr("pooch.os_cache", lambda _: tmp_path / "downloads")
        monkeypatch.delenv("SOCIALEXP_DATA", raising=False)
        yield
        server.shutdown()


def test_downloads_are_checked_against_their_hash(served):
    assert downloads.data_file("set/good").read_text() == "data"
    with pytest.raises(UserError, match="pinned SHA-256"):
        downloads.data_file("set/altered")
    with pytest.raises(UserError, match="set SOCIALEXP_DATA"):
        downloads.data_file("set/gone")


def test_the_pinned_hashes_are_those_of_the_data_folder(real_data):
    listed = {entry["file"]: entry for entry in json.loads((real_data / "MANIFEST.json").read_text())}
    for name, entry in downloads.manifest().items():
        if "change" not in listed[name]:
            assert hashlib.sha256((real_data / name).read_bytes()).hexdigest() == entry["sha256"], name
