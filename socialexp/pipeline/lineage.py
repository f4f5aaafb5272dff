"""Which results a stage was built on, so that it runs again when an earlier stage is redone and differs.

A key cannot tell this: it names the recipe of each earlier stage, and `force=` may get a new result from it.
"""

from pathlib import Path

from socialexp.io.files import load_json, write_json
from socialexp.io.hashing import digest, path_digest
from socialexp.pipeline.stages import RECORD, Stage, in_order

BUILT_ON = ".built_on.json"
FORCED_BY = ".forced.json"


def result_digest(stage: Stage, draft: Path, *ignored: str) -> str:
    """Return a digest of the files that a stage has written, apart from its scratch folders and `ignored`."""
    skipped = {RECORD, *ignored, *stage.scratch}
    files = [path for path in draft.iterdir() if path.name not in skipped and not path.name.startswith(".")]
    return digest({path.name: path_digest(path) for path in files})


def mark(stage: Stage, draft: Path) -> None:
    """Record in a draft the results that the stage is being built on."""
    write_json(draft / BUILT_ON, {"results": {each.folder.name: _result(each) for each in _earlier(stage)}})


def outdated_by(stage: Stage, folder: Path) -> Stage | None:
    """Return the first earlier stage whose result is not one that `folder` was built on, or None."""
    results = built_on(folder)
    return next((each for each in _earlier(stage) if not each.done or _result(each) not in results), None)


def built_on(folder: Path) -> list[str | None]:
    """Return the digests of the results that a folder was built on. None stands for one without a digest."""
    return list(load_json(folder / BUILT_ON)["results"].values()) if (folder / BUILT_ON).exists() else [None]


def _earlier(stage: Stage) -> list[Stage]:
    return in_order(stage.needs())


def _result(stage: Stage) -> str | None:
    return load_json(stage.folder / RECORD).get("result")
