"""The one door through which a running job reaches the stages and replies of earlier releases."""

from pathlib import Path
from typing import Any

from socialexp.models.chat import ChatModel
from socialexp.pipeline.runtime import Archive
from socialexp.pipeline.stages import Stage
from socialexp.stored import replies


class EarlierReleases(Archive):
    def stage_folder(self, stage: Stage) -> Path | None:
        return None

    def reply(self, model: ChatModel, question: Any) -> Any | None:
        return replies.find(model, question)
