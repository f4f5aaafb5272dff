"""`task=cache`: what the cache holds and which runs use it, and the removal of stages that the user names."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from socialexp.errors import UserError
from socialexp.io.disks import explained
from socialexp.io.files import load_json, write_json
from socialexp.models import cache
from socialexp.pipeline import inventory, runtime
from socialexp.pipeline.component import component
from socialexp.pipeline.inventory import StoredStage, bytes_under
from socialexp.pipeline.progress import printable
from socialexp.stored.replies import reply_files
from socialexp.tasks.outputs import PREVIOUS, RESULTS

SHORTEST_KEY = 8
"""How many of a key's digits name a stage at the least. A plan shows so many."""
RUNS_SHOWN = 3


@component
class ManageCache:
    """The task that lists the cache, after removing the named stages and packing old replies if asked to."""

    outputs: ClassVar[tuple[str, ...]] = ("uses.json",)

    runs: Path | tuple[Path, ...] | None = None
    remove: str | tuple[str, ...] = ()
    pack: bool = False

    @property
    def folders(self) -> list[Path]:
        given = self.runs if isinstance(self.runs, tuple) else [self.runs or Path("outputs")]
        return [folder.expanduser() for folder in given]

    def check(self) -> None:
        if runtime.current().trainer.nodes * runtime.current().trainer.processes > 1:
            raise UserError("task=cache runs in one process. Leave out trainer.")
        if not (cache_dir := runtime.current().cache_dir).is_dir():
            raise UserError(f"There is no cache in {cache_dir}. Set cache_dir to the one that your runs use.")
        if self.runs and (missing := [folder for folder in self.folders if not folder.is_dir()]):
            raise UserError(f"cache.runs: {missing[0]} is not a folder.")
        self._named()

    def _named(self) -> list[StoredStage]:
        stored, found = inventory.stored_stages(runtime.current().cache_dir), {}
        for name in [self.remove] if isinstance(self.remove, str) else self.remove:
            long_enough = len(name.partition("-")[2]) >= SHORTEST_KEY
            fitting = [stage for stage in stored if long_enough and stage.name.startswith(name)]
            if len(fitting) != 1:
                problem = "several stages" if fitting else "no stage"
                raise UserError(
                    f"cache.remove: {name} names {problem}, so nothing was removed. Give a name that "
                    f"task=cache lists, with {SHORTEST_KEY} or more digits of its key."
                )
            found[fitting[0].name] = fitting[0]
        return list(found.values())

    def run(self, run_dir: Path) -> None:
        cache_dir = runtime.current().cache_dir
        users, unreadable = _users(self.folders, cache_dir)
        sizes = [(stage, _bytes(stage)) for stage in self._named()]
        with explained(cache_dir, "cache_dir"):
            inventory.remove([stage for stage, _ in sizes])
        for stage, size in sizes:
            kept = f" The results of {_some(users[stage.name])} stay." * bool(users[stage.name])
            print(printable(f"Removed {stage.name}, {_size(size)}.{kept}"))
        if self.pack:
            with explained(cache_dir, "cache_dir"):
                moved, damaged = reply_files().pack()
            print(f"Packed {moved:,} replies." + f" {damaged:,} damaged files stay." * bool(damaged))
        lines = [*_listing(cache_dir, users), *(f"Not counted: {problem}" for problem in unreadable)]
        lines.append(f"Finished runs were looked for in {', '.join(map(str, self.folders))} (cache.runs).")
        print(printable("\n".join(lines)))
        uses = {stage.name: users[stage.name] for stage in inventory.stored_stages(cache_dir)}
        write_json(run_dir / "uses.json", {"stages": uses})
        print(f"Every stage's runs: {run_dir / 'uses.json'}")


def _users(folders: Sequence[Path], cache_dir: Path) -> tuple[dict[str, list[str]], list[str]]:
    """Return the runs whose results name each stage, and the problem of each file that cannot be read."""
    users: dict[str, list[str]] = defaultdict(list)
    problems, seen = [], {cache_dir}
    for parent, children, files in (step for folder in folders for step in os.walk(folder)):
        if (place := Path(parent).resolve()) in seen:
            children.clear()
            continue
        seen.add(place)
        children.sort()
        if name := next((name for name in (RESULTS, PREVIOUS) if name in files), None):
            try:
                for stage in load_json(Path(parent, name)).get("stages", ()):
                    users[f"{stage['name']}-{stage['key']}"].append(parent)
            except UserError as error:
                problems.append(str(error))
    return users, problems


def _listing(cache_dir: Path, users: Mapping[str, list[str]]) -> Iterator[str]:
    stages = sorted(((s, _bytes(s)) for s in inventory.stored_stages(cache_dir)), key=lambda pair: -pair[1])
    yield f"The cache in {cache_dir}\n"
    width = max((len(stage.name) for stage, _ in stages), default=0)
    if stages:
        yield f"{'stage':{width}}  {'size':>9}  {'state':10}  used by"
    for stage, size in stages:
        state = "in use" if stage.in_use() else "finished" if stage.done else "unfinished"
        yield f"{stage.name:{width}}  {_size(size):>9}  {state:10}  {_some(users[stage.name])}"
    unused = [size for stage, size in stages if not users[stage.name]]
    yield (
        f"\nStages: {len(stages):,} in {_size(sum(size for _, size in stages))}. "
        f"Without a finished run: {len(unused):,} in {_size(sum(unused))}."
    )
    replies, loose = cache.current().size(), reply_files().size()
    yield f"Replies: {replies.entries:,} in {_size(replies.bytes)}."
    if loose.files:
        yield (
            f"Loose replies: {loose.entries:,} in {_size(loose.bytes)}, a file each. "
            "cache.pack=true moves them into the store."
        )
    for name in ("calibrations", "batches"):
        if (cache_dir / name).is_dir():
            yield f"{name.capitalize()}: {_size(bytes_under(cache_dir / name))}."


def _bytes(stage: StoredStage) -> int:
    return sum(map(bytes_under, stage.folders))


def _some(runs: Sequence[str]) -> str:
    return ", ".join(runs[:RUNS_SHOWN]) + f" and {len(runs) - RUNS_SHOWN} more" * (len(runs) > RUNS_SHOWN)


def _size(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if count < 1000:
            return f"{count:.0f} B" if unit == "B" else f"{count:.1f} {unit}"
        count /= 1000
    return f"{count:.1f} TB"
