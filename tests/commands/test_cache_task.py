"""`task=cache` lists the cache, and removes only what is named and not in use."""

import tarfile
from pathlib import Path
from typing import ClassVar

import pytest

from socialexp.errors import UserError
from socialexp.io.files import load_json, write_json
from socialexp.pipeline import inventory, store
from socialexp.pipeline.component import component
from socialexp.pipeline.runtime import Runtime
from socialexp.pipeline.stages import Stage
from socialexp.tasks.cache import ManageCache
from tests.compose import run

refusals = []


@component
class Filler(Stage):
    """Writes `size` bytes. If it has a `first`, it meanwhile tries to remove each stage, as a user might."""

    name: ClassVar[str] = "filler"
    size: int
    first: Stage | None = None

    async def build(self, folder):
        (folder / "data").write_bytes(bytes(self.size))
        for stage in inventory.stored_stages(folder.parents[1]) if self.first else ():
            with pytest.raises(UserError, match="A running job uses"):
                inventory.remove([stage])
            refusals.append((stage.done, stage.in_use()))


def built(tmp_path, *stages):
    with Runtime(tmp_path / "cache").active():
        store.build(stages)
        return [stage.folder for stage in stages]


def test_it_lists_and_removes_only_what_is_named(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    large, small = built(tmp_path, Filler(size=2_000_000), Filler(size=10))
    write_json(Path("outputs/mine/results.json"), {"stages": [load_json(large / "stage.json")]})
    Path("outputs/results.json").write_text("{")
    run(tmp_path, "task=cache")
    shown = capsys.readouterr().out
    assert [line.split()[1:] for line in shown.splitlines() if line.startswith(large.name)] == [
        ["2.0", "MB", "finished", "outputs/mine"]
    ]
    assert "Without a finished run: 1 in" in shown and "Not counted: outputs/results.json" in shown

    for name in ("filler", "filler-", "reply_store", "../stages", [large.name, "filler-00000000"]):
        with pytest.raises(UserError, match="nothing was removed"):
            ManageCache(remove=name).check()
    run(tmp_path, "task=cache", f"cache.remove={large.name[:15]}")
    assert [stage.place for stage in inventory.stored_stages(tmp_path / "cache")] == [small]
    assert "The results of outputs/mine stay." in capsys.readouterr().out
    assert built(tmp_path, Filler(size=2_000_000))[0].is_dir()


def test_a_job_keeps_the_finished_stages_that_it_needs(tmp_path):
    (first,) = built(tmp_path, Filler(size=1))
    with Runtime(tmp_path / "cache").active():
        store.build([Filler(size=2, first=Filler(size=1))])
        assert sorted(refusals) == [(False, True), (True, True)]
        built(tmp_path, Filler(size=3))
        with pytest.raises(UserError, match="nothing was removed"):
            inventory.remove(stages := inventory.stored_stages(tmp_path / "cache"))
        assert len(stages) == 3 and all(stage.done for stage in stages)
    inventory.remove(stages)
    assert not first.exists() and not inventory.stored_stages(tmp_path / "cache")


def test_it_packs_a_released_cache(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with tarfile.open(Path(__file__).parents[1] / "fixtures/format_1/cache.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    count = len(list(tmp_path.glob("cache/replies/*/*.json")))
    run(tmp_path, "task=cache")
    assert count and f"Loose replies: {count:,}" in (shown := capsys.readouterr().out)
    assert "cloning-" in shown
    run(tmp_path, "task=cache", "cache.pack=true")
    assert f"Packed {count:,} replies." in (shown := capsys.readouterr().out)
    assert f"Replies: {count:,}" in shown and "Loose" not in shown
