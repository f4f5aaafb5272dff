"""Comparing a judge with CaSiNo's negotiators' own ratings of their satisfaction and of their partner."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

from socialexp.dialogue.games.casino import Casino, episode_of
from socialexp.dialogue.games.casino_files import Negotiation
from socialexp.dialogue.judge import QUESTION_TOKENS
from socialexp.dialogue.prompts import judge_messages
from socialexp.dialogue.sizes import judge_prompt_tokens
from socialexp.errors import Failure
from socialexp.evaluation.calibration import FILE, against_people
from socialexp.io.hashing import seeded_sample
from socialexp.models.chat import ChatModel, rating_tokens
from socialexp.models.rating import Scale
from socialexp.pipeline.component import Count, component
from socialexp.pipeline.stages import Stage
from socialexp.pipeline.usage import Calls
from socialexp.pipeline.work import each

SCALES = {
    "satisfaction": Scale(
        "Asked afterwards, how satisfied would the agent called {name} say they are with the outcome? "
        "1 is extremely dissatisfied, 3 is undecided, 5 is extremely satisfied.",
        1,
        5,
    ),
    "liking": Scale(
        "Asked afterwards, how much would the agent called {name} say they like the other agent? "
        "1 is extreme dislike, 3 is undecided, 5 is extreme liking.",
        1,
        5,
    ),
}


@component
class CasinoCalibration(Stage):
    """The stage that has a judge predict both ratings of both people, in one call per test dialogue."""

    name = "calibration"
    judging_can_wait = True
    exports = (FILE,)

    judge: ChatModel
    limit: Count | None = None
    """The most dialogues to judge."""

    @property
    def source(self) -> Casino:
        return Casino(split="test")

    def contents(self) -> list[Path]:
        return self.source.contents()

    def rated(self) -> list[Negotiation]:
        return seeded_sample(self.source.negotiations(), self.limit, seed=0)

    def check(self) -> None:
        self.rated()

    async def build(self, folder: Path) -> Mapping[str, Any]:
        figures = against_people(await each("Judging", self.rated(), self._row), SCALES, folder)
        notes = [*figures["notes"], *self.source.notes()]
        return figures | {"judge": self.judge.label(), "ratings": "casino", "notes": notes}

    async def _row(self, negotiation: Negotiation) -> dict[str, Any]:
        episode = episode_of(negotiation)
        people = [{"satisfaction": [one.satisfaction], "liking": [one.liking]} for one in negotiation.campers]
        row = episode.record() | {"people": people}
        scales = {
            _key(seat, name): replace(scale, question=scale.question.format(name=character.name))
            for seat, character in enumerate(episode.task.characters)
            for name, scale in SCALES.items()
        }
        try:
            ratings = await self.judge.rate(judge_messages(episode.dialogue), scales)
        except Failure as failure:
            return row | {"error": f"judge: {failure}"}
        return row | {"scores": [{name: vars(ratings[_key(s, name)]) for name in SCALES} for s in (0, 1)]}

    def calls(self) -> Sequence[Calls]:
        episodes, asked = list(map(episode_of, self.rated())), 2 * len(SCALES)
        turns = round(fmean(len(episode.turns) for episode in episodes))
        prompt = judge_prompt_tokens([episode.task for episode in episodes], turns) + QUESTION_TOKENS * asked
        return self.judge.calls(len(episodes), prompt, rating_tokens(self.judge, asked))


def _key(seat: int, name: str) -> str:
    return f"agent_{seat + 1}_{name}"
