"""The folders that released commits left behind. tests/fixtures/README.md says what each holds."""

import json
import os
import tarfile
from pathlib import Path

FIXTURES = Path(__file__).parents[1] / "fixtures"
MADE_IN = b"/STUDY"


def unpack(commit, folder):
    """Unpack a commit's archive as if its commands had run in `folder`. Return their overrides by name."""
    with tarfile.open(FIXTURES / f"{commit}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    for path in folder.rglob("*"):
        if path.is_file() and MADE_IN in (content := path.read_bytes()):
            written = path.stat().st_mtime
            path.write_bytes(content.replace(MADE_IN, os.fsencode(folder)))
            os.utime(path, (written, written))
    commands = json.loads((folder / "commands.json").read_text(encoding="utf-8"))
    return {name: command.split() for name, command in commands.items()}
