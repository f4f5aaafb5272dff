"""SimpleToM (Gu et al., 2024): what someone knows, what they will do, and whether that was reasonable."""

import tempfile
from pathlib import Path
from typing import Any

from socialexp.errors import UserError
from socialexp.io.libraries import require
from socialexp.pipeline.component import component
from socialexp.questions.item import Item
from socialexp.questions.sets.options import answer_index, story_key
from socialexp.questions.sets.published import Published, as_published, unpinned_copy

REPOSITORY = "allenai/SimpleToM"
KINDS = ("mental-state", "behavior", "judgment")
HOW_TO_GET = (
    f"On a machine that reaches it, run `hf download {REPOSITORY} --repo-type dataset --local-dir FOLDER`, "
    "and give that folder as benchmark.path."
)


@component
class SimpleToM(Published):
    def files(self) -> list[Path]:
        if self.path and not self.path.is_dir():
            raise UserError(f"{self.path} is not a folder with a copy of the data set {REPOSITORY}.")
        return [self.path or unpinned_copy("simpletom", REPOSITORY, HOW_TO_GET)]

    def load(self) -> list[Item]:
        (folder,) = self.files()
        with as_published(folder):
            return [_item(record, kind) for kind in KINDS for record in _test_split(folder, f"{kind}-qa")]


def _test_split(folder: Path, config: str) -> list[dict[str, Any]]:
    datasets = require("datasets", "SimpleToM")
    datasets.disable_progress_bars()
    try:
        with tempfile.TemporaryDirectory() as scratch:
            return datasets.load_dataset(
                str(folder.resolve()), config, split="test", cache_dir=scratch
            ).to_list()
    except (OSError, datasets.exceptions.DatasetsError) as error:
        raise UserError(f"Cannot read {config} from {folder}: {error.__cause__ or error}") from None


def _item(record: dict[str, Any], kind: str) -> Item:
    options = tuple(record["choices"]["text"])
    return Item(
        id=f"{kind}/{record['id']}",
        story_id=story_key(record["story"]),
        story=record["story"],
        question=record["question"],
        options=options,
        answer=answer_index(record["answerKey"], options),
        categories={"type": kind},
    )
