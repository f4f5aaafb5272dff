"""The store behind the reply cache, against a dict: with several writers, kills, damage and a full disk."""

import json
import os
import random
import resource
import subprocess
import sys
import tracemalloc
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from socialexp.errors import UserError
from socialexp.io import log_store
from socialexp.io.log_store import LogStore

VALUES = [
    "",
    0,
    False,
    [],
    [0.25, -1e300],
    {"text": 'a "b"\n\r\0\u2028 你好 😀 \\u0041'},
    "half \ud83d",
    "x" * 9000,
]


@pytest.fixture
def one_shard(monkeypatch):
    """All keys meet in one shard, with four slots a bucket, so that a few keys fill many levels."""
    monkeypatch.setattr(log_store, "SHARDS", 1)
    monkeypatch.setattr(log_store, "BUCKET", 4 * log_store.SLOT)


def filled(folder, count):
    store, truth = LogStore(folder), {f"key {n}": f"value {n}" for n in range(count)}
    for key, value in truth.items():
        store.put(key, value)
    return store, truth


def lost(store, truth):
    """The keys that the store no longer has. None may have a wrong value."""
    found = {key: store.get(key) for key in truth}
    assert all(found[key] in (None, value) for key, value in truth.items())
    return {key for key in truth if found[key] is None}


@pytest.mark.parametrize("crowded", [False, True])
def test_it_behaves_like_a_dict(crowded, tmp_path, request):
    if crowded:
        request.getfixturevalue("one_shard")
    rng, truth, stores = random.Random(0), {}, [LogStore(tmp_path / "store") for _ in range(2)]
    for step in range(6000):
        key, store = str(rng.randrange(1500)), rng.choice(stores)
        if rng.random() < 0.5:
            truth[key] = rng.choice([step, rng.choice(VALUES)])
            store.put(key, truth[key])
        assert json.dumps(store.get(key)) == json.dumps(truth.get(key))
    reopened = LogStore(tmp_path / "store")
    assert {key: reopened.get(key) for key in truth} == truth
    files = list((tmp_path / "store").iterdir())
    assert reopened.size() == (len(truth), len(files) + 1, sum(len(file.read_bytes()) for file in files))


def test_files_memory_and_reads_do_not_grow_with_the_entries(tmp_path, monkeypatch):
    monkeypatch.setattr(log_store, "SHARDS", 1)  # So these are as many as each shard holds of a million.
    store, open_files = LogStore(tmp_path), len(os.listdir("/dev/fd"))  # noqa: PTH208
    for number in range(6000):  # Tracing is slow, so it covers only the last entries.
        store.put(str(number), number)
    tracemalloc.start()
    try:
        for number in range(6000, 8000):
            store.put(str(number), number)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 25_000  # A dict of the traced keys would take 150,000.
    assert (len(list(tmp_path.iterdir())), len(os.listdir("/dev/fd"))) == (3, open_files)  # noqa: PTH208

    reads, pread = [], os.pread
    monkeypatch.setattr(os, "pread", lambda *arguments: reads.append(arguments) or pread(*arguments))
    for key, value in (("7999", 7999), ("absent", None)):
        reads.clear()
        assert store.get(key) == value
        assert 1 <= len(reads) <= 4


def test_the_format_is_as_documented(tmp_path):
    """Stores in this format exist, so its bytes may never change under the same version."""
    LogStore(tmp_path).put("key", {"text": "é"})
    body = '["key",{"text":"é"}]'.encode()
    line = b"\n%08x %s" % (zlib.crc32(body), body)
    written = {path.name: path.read_bytes() for path in tmp_path.iterdir() if path.stat().st_size}
    assert json.loads(written.pop("store.json")) == {"format": 1}
    slot = bytes.fromhex("af27c64245bf") + bytes(6) + len(line).to_bytes(4)
    assert written == {"02.log": line, "02.index": slot}
    assert len(list(tmp_path.iterdir())) == 257


def test_a_key_whose_first_bucket_is_full_goes_to_the_documented_one(tmp_path):
    store = LogStore(tmp_path)
    store.create()
    (tmp_path / "02.index").write_bytes(b"\1" * 4096 * 9)
    store.put("key", 1)
    assert (tmp_path / "02.index").read_bytes().find(bytes.fromhex("af27c64245bf")) == 4096 * (9 + 49)


def test_a_later_format_and_a_damaged_version_are_refused_with_a_remedy(tmp_path):
    for text, remedy in (('{"format": 2}', "upgrade socialexp"), ("{", "Delete that one"), ("[]", "Delete")):
        (tmp_path / "store.json").write_text(text)
        with pytest.raises(UserError, match=remedy):
            LogStore(tmp_path)


def test_a_link_in_a_store_leads_no_write_elsewhere(one_shard, tmp_path):
    store, _ = filled(tmp_path / "store", 1)
    (other := tmp_path / "notes.txt").write_text("mine")
    (store.folder / "00.log").unlink()
    (store.folder / "00.log").symlink_to(other)
    with pytest.raises(OSError):
        store.put("key", 1)
    assert other.read_text() == "mine"


@pytest.mark.parametrize("name", ["00.log", "00.index"])
def test_garbage_at_any_offset_costs_one_entry_at_most(name, one_shard, tmp_path):
    store, truth = filled(tmp_path, 10)
    whole, ever_lost = (tmp_path / name).read_bytes(), set()
    with (tmp_path / name).open("r+b", buffering=0) as file:
        for offset, byte in enumerate(whole):
            for garbage in (byte ^ 1, 0, 255):
                os.pwrite(file.fileno(), bytes([garbage]), offset)
                gone = lost(store, truth)
                assert len(gone) <= 1
                ever_lost |= gone
            os.pwrite(file.fileno(), bytes([byte]), offset)
    assert ever_lost == set(truth)


def test_a_wiped_bucket_hides_no_entry_in_another(one_shard, tmp_path):
    store, truth = filled(tmp_path, 50)
    with (tmp_path / "00.index").open("r+b") as index:
        index.write(bytes(log_store.BUCKET))
    assert lost(store, truth) == {f"key {n}" for n in range(4)}


@pytest.mark.parametrize("name", ["00.log", "00.index"])
def test_a_file_torn_at_any_offset_keeps_what_lies_before_and_takes_more(name, one_shard, tmp_path):
    store, truth = filled(tmp_path, 8)
    whole = {path: path.read_bytes() for path in tmp_path.glob("00.*")}
    content = whole[tmp_path / name]
    if name == "00.log":
        ends = [content.index(f'{value}"]'.encode()) + len(value) + 2 for value in truth.values()]
    else:
        ends = [at + 16 for at in range(0, len(content), 16) if any(content[at : at + 16])]
    assert len(ends) == len(truth)
    for cut in range(len(content)):
        for path, data in whole.items():
            with path.open("r+b") as file:
                file.write(data)
                file.truncate(cut if path.name == name else len(data))
        gone = lost(store, truth)
        assert len(gone) == sum(end > cut for end in ends)
        store.put("more", "value")
        assert lost(store, truth | {"more": "value"}) == gone
        for key in gone:
            store.put(key, truth[key])
        assert not lost(store, truth | {"more": "value"})


def test_a_disk_that_fills_at_any_byte_of_a_write_loses_only_that_write(one_shard, tmp_path):
    store, truth = filled(tmp_path, 8)
    limits, refused = resource.getrlimit(resource.RLIMIT_FSIZE), 0
    for room in range(60):
        key, end = f"new {room}", (tmp_path / "00.log").stat().st_size
        # Past this limit the kernel writes a part and then refuses, as it does on a full disk.
        resource.setrlimit(resource.RLIMIT_FSIZE, (end + room, limits[1]))
        try:
            store.put(key, "value")
            truth[key] = "value"
        except OSError:
            refused += 1
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert store.get(key) == truth.get(key)
        store.put(f"after {room}", room)
        truth[f"after {room}"] = room
        assert not lost(store, truth)
    assert 25 < refused < 60


def test_threads_write_at_once(one_shard, tmp_path):
    store, truth = LogStore(tmp_path), {str(n): "x" * n for n in range(2000)}
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(store.put, truth, truth.values()))
    assert not lost(store, truth)


WRITER = """
import itertools, os, sys, time
from pathlib import Path
from socialexp.io import log_store

def slow_pwrite(file, data, offset, pwrite=os.pwrite):
    time.sleep(0.0001)  # So that writers meet, and kills find the lock held and a line half written.
    return pwrite(file, data[:200], offset)

log_store.SHARDS, os.pwrite = 2, slow_pwrite
store = log_store.LogStore(Path(sys.argv[1]))
for number in itertools.count():
    key = f"{sys.argv[2]}-{number}"
    store.put(key, key * 100)
    os.write(1, f"{key}\\n".encode())
"""


def test_processes_write_at_once_and_a_kill_loses_only_the_write_under_way(tmp_path, monkeypatch):
    monkeypatch.setattr(log_store, "SHARDS", 2)
    store, rng, confirmed, writers = LogStore(tmp_path), random.Random(0), [], []

    def kill(writer):
        writer.kill()
        confirmed.extend(writer.stdout.read().split())
        writer.communicate()
        assert writer.returncode == -9

    try:
        for name in range(16):
            command = [sys.executable, "-c", WRITER, tmp_path, str(name)]
            writers.append(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
            if len(writers) == 4:
                for _ in range(rng.randrange(20, 60)):
                    confirmed.append(key := writers[0].stdout.readline().strip())
                    assert store.get(key) == key * 100  # Seen from here while the others write.
                kill(writers.pop(0))
    finally:
        for writer in writers:
            kill(writer)
    assert not lost(store, {key: key * 100 for key in confirmed})
    assert len(confirmed) <= store.size().entries <= len(confirmed) + 16
    assert len(list(tmp_path.glob("[!.]*"))) == 5
