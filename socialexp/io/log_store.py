"""A key-value store in a fixed number of files, which processes on many nodes read and write at once.

Keys are hashed over shards, and each shard is two files. Its log holds the values, one checksummed line each.
Its index is a hash table that says where each key's line lies. No entry ever moves or points to another, so
damage costs only the entries that it touches.

`store.json` holds the format's version. A key's 16-byte BLAKE2b hash picks a shard (byte 0), a tag (bytes 1
to 6) and a bucket number (the rest). Numbers are big-endian.

    NN.log    for each entry: a newline, the JSON's CRC-32 in 8 hex digits, a space, and [key, value] as JSON
    NN.index  levels of 1, 8, 64, ... buckets of 256 slots: the tag, the line's offset and length, or zeros

On NFS, O_APPEND is not atomic, and a client may serve stale bytes from a file that it keeps open. So no file
is mapped or kept open, since opening one revalidates it and closing it flushes it, and writers hold a lock.
SQLite (and so diskcache) and LMDB rule out network file systems, which is why the store is our own.
"""

import hashlib
import json
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from socialexp.errors import UserError
from socialexp.io.files import check_format, write_json
from socialexp.io.locks import locked

MARKER = "store.json"
SHARDS = 128

TAG, OFFSET, LENGTH = 6, 6, 4
"""The bytes of an index slot: a hash of the key, and the place of its line in the log."""
SLOT = TAG + OFFSET + LENGTH
EMPTY = bytes(SLOT)
BUCKET = 4096
GROWTH = 8
"""Each level of an index has this many times the buckets of the one before. The first has one."""

# Not through a link: a store that someone sent must not lead a write to some other file.
_WRITE = os.O_RDWR | os.O_NOFOLLOW


class Size(NamedTuple):
    entries: int
    files: int
    bytes: int


class _Hash(NamedTuple):
    shard: int
    tag: bytes
    bucket: int


class LogStore:
    """JSON values by text key, in `folder`. Reading writes nothing, and takes no lock.

    It holds no state but the folder's name, so threads may share it. It raises `OSError` if the disk fails,
    and `UserError` if a later release wrote the store.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._indexes = [str(folder / f"{shard:02x}.index") for shard in range(SHARDS)]
        self._logs = [str(folder / f"{shard:02x}.log") for shard in range(SHARDS)]
        _check_version(folder / MARKER)

    def create(self) -> None:
        """Make whichever files are missing, and check that all can be written. No write needs more files."""
        if not (self.folder / MARKER).exists():
            write_json(self.folder / MARKER, {})
        for path in (*self._logs, *self._indexes):
            os.close(os.open(path, _WRITE | os.O_CREAT, 0o666))

    def get(self, key: str) -> Any | None:
        """Return the key's value, or None if it has none or its entry is damaged."""
        hashed = _hash(key)
        try:
            with _opened(self._indexes[hashed.shard], os.O_RDONLY) as index:
                _, slot = _find(index, hashed)
            if slot == EMPTY:
                return None
            offset, length = int.from_bytes(slot[TAG:-LENGTH]), int.from_bytes(slot[-LENGTH:])
            with _opened(self._logs[hashed.shard], os.O_RDONLY) as log:
                within = offset + length <= os.fstat(log).st_size
                return _decode(os.pread(log, length, offset), key) if within else None
        except FileNotFoundError:
            return None

    def put(self, key: str, value: Any) -> None:
        """Set the key's value. Once this returns, the value outlasts a kill, and other nodes see it."""
        hashed, line = _hash(key), _encode(key, value)
        try:
            self._append(hashed, line)
        except FileNotFoundError:
            self.create()
            self._append(hashed, line)

    def _append(self, hashed: _Hash, line: bytes) -> None:
        # The lock is on the index itself, because taking it makes NFS drop what it has cached of that file.
        with _opened(self._indexes[hashed.shard], _WRITE) as index, locked(index):
            with _opened(self._logs[hashed.shard], _WRITE) as log:
                offset = os.fstat(log).st_size
                _write(log, line, offset)
            position, _ = _find(index, hashed)
            _write(index, hashed.tag + offset.to_bytes(OFFSET) + len(line).to_bytes(LENGTH), position)

    def sync(self) -> None:
        """Force all that has been put onto the disk, so that it outlasts a crash of the machine too."""
        for path in (*self._logs, *self._indexes, str(self.folder), str(self.folder.parent)):
            with _opened(path, os.O_RDONLY) as file:
                os.fsync(file)

    def size(self) -> Size:
        """Count the keys, the files with their folder, and the bytes. It reads the indexes and no log."""
        if not self.folder.exists():
            return Size(0, 0, 0)
        files, entries = list(self.folder.iterdir()), 0
        for path in (path for path in files if path.suffix == ".index"):
            with path.open("rb") as index:
                while bucket := index.read(BUCKET):
                    entries += sum(bucket[at : at + SLOT] != EMPTY for at in range(0, len(bucket), SLOT))
        return Size(entries, len(files) + 1, sum(path.stat().st_size for path in files))


def _check_version(marker: Path) -> None:
    try:
        check_format(json.loads(marker.read_bytes()), marker)
    except FileNotFoundError:
        pass
    except (ValueError, AttributeError, RecursionError):
        raise UserError(f"{marker} is damaged. Delete that one file: it holds only a version.") from None


def _hash(key: str) -> _Hash:
    hashed = hashlib.blake2b(key.encode(), digest_size=16).digest()
    return _Hash(hashed[0] % SHARDS, hashed[1 : 1 + TAG], int.from_bytes(hashed[1 + TAG :]))


def _encode(key: str, value: Any) -> bytes:
    text = json.dumps([key, value], ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    # A model can emit half a surrogate pair, which UTF-8 cannot hold and a JSON escape can.
    body = text.encode(errors="backslashreplace")
    # The newline goes first, to close off a line that a kill cut short.
    return _prefix(body) + body


def _prefix(body: bytes) -> bytes:
    return b"\n%08x " % zlib.crc32(body)


def _decode(line: bytes, key: str) -> Any | None:
    body = line.partition(b" ")[2]
    if not line.startswith(_prefix(body)):
        return None
    try:
        stored_key, value = json.loads(body)
    except (ValueError, TypeError, RecursionError):
        return None
    return value if stored_key == key else None


def _find(index: int, hashed: _Hash) -> tuple[int, bytes]:
    """Return the position and content of the key's slot, or of the empty one that the key would take.

    A key has one bucket on each level, and goes into the first that has room. So an index grows by levels,
    and is never rehashed. The search passes over empty slots, since damage may have emptied one.
    """
    free, level_start, buckets = None, 0, 1
    while True:
        start = level_start + hashed.bucket % buckets * BUCKET
        stored = os.pread(index, BUCKET, start)
        bucket = stored.ljust(BUCKET, b"\0")
        if (at := _slot_starting_with(hashed.tag, bucket)) is not None:
            return start + at, bucket[at : at + SLOT]
        if free is None and (at := _slot_starting_with(EMPTY, bucket)) is not None:
            free = start + at
        if free is not None and len(stored) < BUCKET:  # The file ends here.
            return free, EMPTY
        level_start, buckets = level_start + buckets * BUCKET, buckets * GROWTH


def _slot_starting_with(prefix: bytes, bucket: bytes) -> int | None:
    at = bucket.find(prefix)
    while at > 0 and at % SLOT:
        at = bucket.find(prefix, at - at % SLOT + SLOT)
    return None if at < 0 else at


def _write(file: int, data: bytes, offset: int) -> None:
    while data:  # A disk that fills up takes a part, and refuses only the next write.
        written = os.pwrite(file, data, offset)
        data, offset = data[written:], offset + written


@contextmanager
def _opened(path: str, flags: int) -> Iterator[int]:
    file = os.open(path, flags)
    try:
        yield file
    finally:
        os.close(file)
