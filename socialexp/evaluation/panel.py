"""One evaluation out of those against each partner of a panel."""

from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from socialexp.dialogue.parties import DialoguePolicy
from socialexp.dialogue.partners import WORST
from socialexp.io.files import load_json, load_jsonl, write_jsonl
from socialexp.pipeline import runtime
from socialexp.pipeline.component import component
from socialexp.pipeline.stages import RECORD, Stage

T = TypeVar("T")


def named(metrics: Mapping[str, T], partner: str, first: bool) -> dict[str, T]:
    """Return a partner's metrics as METRIC_PARTNER. Those of a panel's first also keep their plain names."""
    own = {f"{name}_{partner}": value for name, value in metrics.items()}
    return {**metrics, **own} if first else own


@component
class PanelEvaluation(Stage):
    """The stage that joins the partners' evaluations. Each is cached alone, so a new one redoes no other."""

    name: ClassVar[str] = "panel"
    exports: ClassVar[tuple[str, ...]] = ("episodes.jsonl", "sotopia_episodes.jsonl")

    parts: Mapping[str, Stage]
    """The evaluation against each partner."""
    policy: DialoguePolicy
    label: str

    def contents(self) -> list[str]:
        return list(self.parts)  # Their order counts.

    async def build(self, folder: Path) -> Mapping[str, Any]:
        if runtime.current().ranks.is_main:
            write_jsonl(folder / "episodes.jsonl", self._rows())
            write_jsonl(folder / "sotopia_episodes.jsonl", self._exported())

        figures = {name: load_json(part.folder / RECORD)["figures"] for name, part in self.parts.items()}
        first = next(iter(figures.values()))
        metrics: dict[str, Any] = {}
        counts, endings = Counter[str](), Counter[str]()
        for partner, theirs in figures.items():
            metrics |= named(theirs["metrics"], partner, theirs is first)
            counts.update(theirs["counts"])
            endings.update(theirs.get("endings", {}))
        worst = min(figures, key=lambda partner: metrics[f"goal_{partner}"]["mean"])
        return first | {
            "counts": dict(counts),
            "endings": dict(endings.most_common()),
            "metrics": metrics | {f"goal_{WORST}": metrics[f"goal_{worst}"]},
            WORST: worst,
            "protocol": first["protocol"] | {"partner": self.label},
            "notes": [],  # Each part gives its own.
        }

    def _rows(self) -> Iterator[dict[str, Any]]:
        for place, (partner, part) in enumerate(self.parts.items()):
            for row in load_jsonl(part.folder / "episodes.jsonl"):
                metrics = named(row["metrics"], partner, place == 0)
                yield row | {"id": f"{row['id']}@{partner}", "partner": partner, "metrics": metrics}

    def _exported(self) -> Iterator[dict[str, Any]]:
        for partner, part in self.parts.items():
            for row in load_jsonl(part.folder / "sotopia_episodes.jsonl"):
                yield row | {"episode_id": f"{row['episode_id']}@{partner}"}
