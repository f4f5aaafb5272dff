"""The task that scores stored episodes with another judge, and writes them as new runs."""

import dataclasses
import functools
import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import pydantic
import yaml

from socialexp.errors import UserError
from socialexp.evaluation.calibration import calibration_of
from socialexp.evaluation.rejudging import Rejudging, by_panel
from socialexp.io.files import load_json, read_text, write_json, write_text
from socialexp.models.chat import ChatModel
from socialexp.models.roles import Role
from socialexp.pipeline import runtime, store
from socialexp.pipeline.component import component
from socialexp.pipeline.progress import printable, say
from socialexp.report.formats import in_markdown
from socialexp.report.table import Table
from socialexp.report.write import write_report
from socialexp.tasks import folder
from socialexp.tasks.job import UserPath
from socialexp.tasks.outputs import EVERY_JOB, JOB, REPORT, refuse_foreign
from socialexp.tasks.rejudge import comparing
from socialexp.tasks.rejudge.originals import Original, Originals, Rows, find_originals
from socialexp.tasks.rejudge.writing import RUN_FILES, Verdicts, write_run
from socialexp.tasks.run import StagedTask


@component
class Rejudge(StagedTask):
    """The task that gives a run, a sweep or a SOTOPIA export the scores of `judge`, or of a panel."""

    path: UserPath | None
    judge: Role | None
    panel: tuple[str | dict[str, Any], ...] = ()
    """The panel's members: each a model's name, or the settings in which it differs from `judge`."""
    agent: str | None = None
    run_dir: UserPath | None = None

    outputs: ClassVar[tuple[str, ...]] = (*RUN_FILES, *REPORT, "agreement.json", "agreement.md")

    def __post_init__(self) -> None:
        # Now, and not in `check`: claiming a folder already writes to it.
        if self.run_dir:
            self._refuse_to_write_in(self.run_dir)

    def _refuse_to_write_in(self, run_dir: Path) -> None:
        if self.path:
            source, target = self.path.resolve(), run_dir.resolve()
            if source.is_relative_to(target) or target.is_relative_to(source):
                raise UserError(
                    f"The new run would go to {target}, and rejudge.path is {source}. The original is never "
                    "written to, so set a run_dir that neither holds it nor lies in it."
                )

    @functools.cached_property
    def originals(self) -> Originals:
        if self.path is None:
            raise UserError("task=rejudge needs a run, a sweep or an export: rejudge.path=outputs/my_run.")
        return find_originals(self.path, self.agent)

    @functools.cached_property
    def judges(self) -> list[Role]:
        if self.judge is None:
            raise UserError("This command has no judge. Leave out method= and benchmark=, or add +judge=api.")
        members = [_member(self.judge, given) for given in self.panel] or [self.judge]
        if len({member.label() for member in members}) < len(members):
            raise UserError("rejudge.panel names a model twice. Give each member another name.")
        return members

    @functools.cached_property
    def stages(self) -> list[Rejudging]:
        return [Rejudging(stored=self.originals.stored, judge=judge) for judge in self.judges]

    @property
    def cost_notes(self) -> list[str]:
        """What a plan says beside its price."""
        return self.originals.notes

    def run(self, run_dir: Path) -> None:
        self._refuse_to_write_in(run_dir)
        alone = len(self.originals.runs) == 1
        places = {run_dir if alone else run_dir / run.name: run for run in self.originals.runs}
        for place in places:
            refuse_foreign(place, [*EVERY_JOB, *RUN_FILES])
        for note in self.originals.notes:
            say(note)
        usage = self.build().record()
        if not runtime.current().ranks.is_main:
            return
        panel, members = self._verdicts(run_dir)
        for place, original in places.items():
            source = original.folder or self.originals.stored.files[0]
            origin = {"rejudged": {"path": str(source.resolve()), "judge": original.judge}}
            description = panel.description(original)
            if alone:  # The job has claimed this folder already.
                write_json(place / JOB, {"status": "running", "error": None, **description})
                write_run(place, original, panel, origin | {"usage": usage})
                continue
            with folder.claimed(place, description, RUN_FILES):
                write_run(place, original, panel, origin | {"usage": {}})
                folder.finish(place, "done")
        report = write_report(list(places), run_dir)
        judges, orders = list(self._agreements(panel, members)), list(_orders(report.table, places, panel))
        write_json(run_dir / "agreement.json", {"judges": judges, "orders": orders})
        write_text(run_dir / "agreement.md", comparing.as_text(judges, orders, in_markdown))
        report.show()
        print(f"\n{printable(comparing.as_text(judges, orders))}Written to {run_dir / 'agreement.md'}")

    def _verdicts(self, run_dir: Path) -> tuple[Verdicts, list[Verdicts]]:
        """Return the verdicts that the new runs get and, if those are a panel's, each member's."""
        judged = {stage.judge.label(): stage.judged() for stage in self.stages}
        episodes = [
            by_panel(dict(zip(judged, row, strict=True))) for row in zip(*judged.values(), strict=True)
        ]
        # The job has written both files without any secret.
        config = yaml.safe_load(read_text(run_dir / "config.yaml"))
        node, several = config["judge"], len(judged) > 1
        if self.panel:
            node = node | {"name": " + ".join(judged), "panel": config["rejudge"]["panel"]}
        panel = Verdicts(
            judge=" + ".join(judged),
            episodes=episodes,
            config=node,
            command=load_json(run_dir / JOB)["overrides"],
            stages=[{k: v for k, v in store.record(stage).items() if k != "inputs"} for stage in self.stages],
            calibration=None if several else calibration_of(self.judges[0]),
        )
        members = [dataclasses.replace(panel, judge=name, episodes=own) for name, own in judged.items()]
        return panel, members if several else []

    def _agreements(self, panel: Verdicts, members: Sequence[Verdicts]) -> Iterator[dict[str, Any]]:
        """Yield the agreement with the first judge on every metric, and that of the members on the goal."""
        groups: dict[tuple[str, str], Rows] = defaultdict(list)
        for run in self.originals.runs:
            groups[run.results["labels"]["benchmark"], run.judge] += run.rows
        for (benchmark, judge), stored in groups.items():
            first = judge, [row for _, row in stored]
            single = [(member.judge, member.rows(stored)) for member in members]
            compared = [(first, (panel.judge, panel.rows(stored)), comparing.JUDGED)]
            compared += [(*pair, ("goal",)) for pair in itertools.combinations([first, *single], 2)]
            for (one, ones), (other, others), metrics in compared:
                found = comparing.agreement(list(zip(ones, others, strict=True)), metrics)
                yield {"benchmark": benchmark, "judges": [one, other], "metrics": found}


def _orders(table: Table, places: Mapping[Path, Original], panel: Verdicts) -> Iterator[dict[str, Any]]:
    def both(place: Path) -> comparing.Both:
        stored = places[place].rows
        return list(zip((row for _, row in stored), panel.rows(stored), strict=True))

    for column in table.columns:
        rows = {name: {run.seed: both(run.folder) for run in c.runs} for name, c in column.cells.items()}
        if found := comparing.order(rows, column.headline):
            yield {"column": column.name, "metric": column.headline, **found}


def _member(judge: Role, given: str | Mapping[str, Any]) -> Role:
    settings: dict[str, Any] = {"name": given} if isinstance(given, str) else dict(given)
    if not isinstance(judge, ChatModel):
        raise UserError(f"A panel's members are models, and the judge is {judge.label()}. Set judge=api.")
    if "name" not in settings:
        raise UserError("Each member of rejudge.panel needs a name, as in [one,{name:other,batch:true}].")
    if "base_url" in settings and "api_key_env" not in settings:
        raise UserError(
            f"rejudge.panel: {settings['name']} has a server of its own, so give it an api_key_env too, or "
            "null. The judge's key must not go to another server."
        )
    if "base_url" in settings:  # The judge's further fields are for its own server, and may hold a key.
        settings.setdefault("extra_body", None)
    try:
        return dataclasses.replace(judge, **settings)
    except pydantic.ValidationError as error:
        problem = error.errors()[0]
        raise UserError(
            f"rejudge.panel: {problem['loc'][0]} of {settings['name']}: {problem['msg']}."
        ) from None
