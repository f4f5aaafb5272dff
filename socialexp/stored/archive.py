"""The one door through which a running job reaches the stages and replies of earlier releases.

Their results are used where they lie and never written to, since runs name them and a cache may be read-only.
"""

import functools
from pathlib import Path
from typing import TYPE_CHECKING, Any

from socialexp.models.chat import ChatModel
from socialexp.pipeline import conditions, lineage, runtime
from socialexp.pipeline.stages import DRAFT, RECORD, Stage, in_order
from socialexp.stored import replies

if TYPE_CHECKING:
    from socialexp.stored.stages import Release


class EarlierReleases:
    def __init__(self) -> None:
        self._cache_dir = runtime.current().cache_dir

    def result(self, stage: Stage) -> Path | None:
        return self._sound(stage, "")

    def draft(self, stage: Stage) -> Path | None:
        return self._sound(stage, DRAFT)

    def fault(self, stage: Stage) -> str | None:
        return next(filter(None, (self._fault(stage, each) for each in self._folders(stage, ""))), None)

    def calibrations(self, judge: Any) -> list[Path]:
        from socialexp.stored.stages import releases

        root = self._cache_dir / "calibrations"
        known = releases(self._cache_dir) if root.is_dir() else []
        return [root / name for release in known for name in release.calibration_names(judge)]

    def reply(self, model: ChatModel, question: Any) -> Any | None:
        return replies.find(model, question)

    @functools.cached_property
    def _releases(self) -> list["Release"]:
        """The releases to look for. In a cache without any stage of theirs, nothing more is even imported."""
        folders = (path for path in self._cache_dir.glob("stages/*") if path.suffix in ("", DRAFT))
        if all((folder / conditions.FILE).exists() for folder in folders):
            return []
        from socialexp.stored.stages import releases

        return releases(self._cache_dir)

    def _sound(self, stage: Stage, ending: str) -> Path | None:
        sound = [folder for folder in self._folders(stage, ending) if not self._fault(stage, folder)]
        return sound[0] if len(sound) == 1 else None  # Several are from versions of a user's code.

    def _folders(self, stage: Stage, ending: str) -> list[Path]:
        for release in self._releases:
            folders = [release.stages / f"{name}{ending}" for name in release.names(stage)]
            if found := [each for each in folders if (each if ending else each / RECORD).exists()]:
                return found
        return []

    def _fault(self, stage: Stage, folder: Path) -> str | None:
        from socialexp.stored.faults import fault_in
        from socialexp.stored.stages import touched_since

        if changed := lineage.outdated_by(stage, folder) or _forced_since(stage, folder):
            return f"{changed.name} was redone since, with another result"
        if touched := touched_since(stage, folder):
            return f"{touched} may have changed since an earlier release built it"
        return runtime.current().lasting(("fault", folder), lambda: fault_in(stage, folder))


def _forced_since(stage: Stage, folder: Path) -> Stage | None:
    """Return an earlier stage that 7973122 redid after it had built `folder`. It recorded no lineage."""
    if (folder / lineage.BUILT_ON).exists() or not (folder / RECORD).exists():
        return None
    forced = (each for each in in_order(stage.needs()) if (each.folder / lineage.FORCED_BY).exists())
    built = (folder / RECORD).stat().st_mtime
    return next((each for each in forced if (each.folder / RECORD).stat().st_mtime > built), None)
