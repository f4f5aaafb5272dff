"""`task=cache`: what the cache holds and which runs use it, and the removal of stages that the user names."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from rich.filesize import decimal as in_units

from socialexp.errors import UserError
from socialexp.io.disks import explained
from socialexp.io.files import load_json, write_json
from socialexp.models import cache
from socialexp.pipeline import inventory, runtime
from socialexp.pipeline.component import component
from socialexp.pipeline.inventory import StoredStage, bytes_under
from socialexp.pipeline.progress import printable
from socialexp.stored.replies import reply_files
from socialexp.tasks.job import OneOrMore, UserPath, require_one_process
from socialexp.tasks.outputs import PREVIOUS, RESULTS

SHORTEST_KEY = 8
"""How many of a key's digits name a stage at the least. A plan shows so many."""
RUNS_SHOWN = 3


@component
class ManageCache:
    """The task that lists the cache, after removing the named stages and packing old replies if asked to."""

    outputs: ClassVar[tuple[str, ...]] = ("uses.json",)

    runs: OneOrMore[UserPath] | None = None
    remove: OneOrMore[str] = ()
    pack: bool = False

    def check(self) -> None:
        require_one_process("cache")
        if not (cache_dir := runtime.current().cache_dir).is_dir():
            raise UserError(f"There is no cache in {cache_dir}. Set cache_dir to the one that your runs use.")
        if missing := [folder for folder in self.runs or () if not folder.is_dir()]:
            raise UserError(f"cache.runs: {missing[0]} is not a folder.")
        self._named()

    def _named(self) -> list[StoredStage]:
        stored, found = inventory.stored_stages(runtime.current().cache_dir), {}
        for name in self.remove:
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
        cache_dir, folders = runtime.current().cache_dir, self.runs or [Path("outputs")]
        users, unreadable = _users(folders, cache_dir)
        sizes = [(stage, _bytes(stage)) for stage in self._named()]
        with explained(cache_dir, "cache_dir"):
            inventory.remove([stage for stage, _ in sizes])
        for stage, size in sizes:
            kept = f" The results of {_some(users[stage.name])} stay." if users[stage.name] else ""
            print(printable(f"Removed {stage.name}, {in_units(size)}.{kept}"))
        if self.pack:
            with explained(cache_dir, "cache_dir"):
                moved, damaged = reply_files().pack()
            print(f"Packed {moved:,} replies." + (f" {damaged:,} damaged files stay." if damaged else ""))
        lines = [*_listing(cache_dir, users), *(f"Not counted: {problem}" for problem in unreadable)]
        lines.append(f"Finished runs were looked for in {', '.join(map(str, folders))} (cache.runs).")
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
        yield f"{stage.name:{width}}  {in_units(size):>9}  {state:10}  {_some(users[stage.name])}"
    unused = [size for stage, size in stages if not users[stage.name]]
    yield (
        f"\nStages: {len(stages):,} in {in_units(sum(size for _, size in stages))}. "
        f"Without a finished run: {len(unused):,} in {in_units(sum(unused))}."
    )
    replies, loose = cache.current().size(), reply_files().size()
    yield f"Replies: {replies.entries:,} in {in_units(replies.bytes)}."
    if loose.files:
        yield (
            f"Loose replies: {loose.entries:,} in {in_units(loose.bytes)}, a file each. "
            "cache.pack=true moves them into the store."
        )
    for name in ("calibrations", "batches"):
        if (cache_dir / name).is_dir():
            yield f"{name.capitalize()}: {in_units(bytes_under(cache_dir / name))}."


def _bytes(stage: StoredStage) -> int:
    return sum(map(bytes_under, stage.folders))


def _some(runs: Sequence[str]) -> str:
    more = f" and {len(runs) - RUNS_SHOWN} more" if len(runs) > RUNS_SHOWN else ""
    return ", ".join(runs[:RUNS_SHOWN]) + more
