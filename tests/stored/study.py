"""The folders that released commits left behind. tests/fixtures/README.md says what each holds."""

import json
import os
import re
import tarfile
from pathlib import Path

import socialexp
from tests.server import is_test_call

FIXTURES = Path(__file__).parents[1] / "fixtures"
MADE_IN = b"/STUDY"
FIRST, SECOND = COMMITS = "7973122", "e5b5592"


def unpack(commit, folder):
    """Unpack a commit's archive as if its commands had run in `folder`. Return their overrides by name."""
    with tarfile.open(FIXTURES / f"{commit}.tar.xz") as archive:
        for file in archive:
            (path := folder / file.name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(archive.extractfile(file).read().replace(MADE_IN, os.fsencode(folder)))
            os.utime(path, (file.mtime, file.mtime))
    return {name: command.split() for name, command in read(folder / "commands.json").items()}


def read(path):
    """A JSON file, or the rows of a JSON Lines file, without the upgrades of socialexp's own readers."""
    text = Path(path).read_text(encoding="utf-8")
    if str(path).endswith(".jsonl"):
        return [json.loads(line) for line in text.split("\n") if line]
    return json.loads(text)


def means(results):
    return {name: metric["mean"] for name, metric in results["metrics"].items()}


class Study:
    """An unpacked archive, whose commands can be run again by name."""

    def __init__(self, commit, folder, server, capsys):
        self.folder, self._server, self._capsys = folder, server, capsys
        self.commands = unpack(commit, folder)
        self.printed = ""
        """All that the last `run` or `pending` printed."""

    def run(self, name, *more):
        """Run a command, and return the names of the stages that it built."""
        self._call(socialexp.run, name, more)
        return re.findall(r"^(\w+): running$", self.printed, re.MULTILINE)

    def pending(self, name, *more):
        """The names of the stages that the command's plan would build."""
        return [stage.name for stage in self._call(socialexp.plan, name, more).stages if not stage.cached]

    def paid(self):
        """The requests that the server has billed, without the client's test calls."""
        return [entry["body"] for entry in self._server.billed if not is_test_call(entry["body"])]

    def _call(self, function, name, more):
        try:
            return function(*self.commands[name], *more)
        finally:
            self.printed = "".join(self._capsys.readouterr())
