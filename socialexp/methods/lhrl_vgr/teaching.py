"""The data for behaviour cloning: demonstrated turns, each with a plan that the teacher writes for it."""

import random
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from socialexp.dialogue.actions import write_action
from socialexp.dialogue.casting import EXAMPLE
from socialexp.dialogue.episodes import Episode
from socialexp.dialogue.prompts import agent_messages, quote
from socialexp.dialogue.sizes import agent_prompt_tokens
from socialexp.dialogue.state import Dialogue, Turn
from socialexp.dialogue.tasks import check_rules_apply
from socialexp.errors import Failure, Unreadable, UserError
from socialexp.io.files import load_jsonl
from socialexp.io.hashing import derive_seed
from socialexp.methods.dialogue_stages import Demonstrations, is_sound, store_rows
from socialexp.methods.lhrl_vgr.game_rules import plan_rules
from socialexp.methods.lhrl_vgr.plans import Plan, sections
from socialexp.methods.lhrl_vgr.policy import PLAN_TOKENS, PlanningPolicy
from socialexp.methods.lhrl_vgr.raters import check_rater, strategy_mode
from socialexp.methods.lhrl_vgr.rewards import rating_calls
from socialexp.methods.method import ExampleCall
from socialexp.models.chat import ChatModel
from socialexp.models.messages import Reply, Request
from socialexp.models.roles import Role
from socialexp.pipeline.component import Count, component
from socialexp.pipeline.stages import Stage
from socialexp.pipeline.usage import Calls
from socialexp.pipeline.work import each
from socialexp.training.examples import Example, Examples

FILE = "plans.jsonl"

# The teacher gets two plain questions, since a small one cannot keep to a format, and since the thinking
# must be written without seeing the turn.
_THINK = (
    "(Do not answer yet. Think in private, in two or three sentences: what does the other person want and "
    "feel, and where do you stand with your goal?)"
)
_EXPLAIN = (
    "(Do not answer yet. You thought {thinking} and your next turn will be {turn}. In a sentence or two, "
    "and without quoting that turn, give the strategy behind it: how you will behave, and what the turn "
    "should achieve.)"
)
_SENTENCES = re.compile(r".*[.!?。！？]")


@component
class Plans(Stage):
    """The stage in which the teacher writes a plan for each sampled turn of the demonstrations."""

    name = "plans"

    demonstrations: Demonstrations
    teacher: Role
    turns: Count
    """The largest number of turns that get a plan."""
    max_tokens: Count
    """The token limit for a teacher model's thinking, and separately for its strategy."""
    names_mode: bool = False
    seed: int

    def check(self) -> None:
        tasks = self.demonstrations.tasks.tasks()
        if not tasks[0].game:  # In a game, rules can write plans where no script plays.
            check_rules_apply(self.demonstrations.tasks, self.teacher)
        check_rater(self.teacher, tasks)

    async def build(self, folder: Path) -> Mapping[str, Any]:
        episodes = self.demonstrations.episodes()
        places = [(e, index) for e in episodes for index, turn in enumerate(e.turns) if is_sound(turn)]
        if not places:
            raise UserError("Every demonstrated turn is cut off or invalid. Raise data.max_tokens.")
        random.Random(derive_seed(self.seed, self.name)).shuffle(places)
        rows = await each(self.name, places[: self.turns], self._row)
        return {"plans": len(rows)} | store_rows(folder / FILE, rows, (row["turn"] for row in rows), "plans")

    async def _row(self, place: tuple[Episode, int]) -> dict[str, Any]:
        episode, index = place
        row = {"episode": episode.id, "turn": index, "error": None}
        seed = derive_seed(self.seed, episode.id, index)
        try:
            plan = await self.plan_of(episode.dialogue.before(index), episode.turns[index], seed)
            if self.names_mode:
                plan = plan.in_mode(await strategy_mode(self.teacher, episode.task, plan.strategy))
        except Failure as failure:
            return row | {"error": str(failure)}
        return row | asdict(plan)

    async def plan_of(self, dialogue: Dialogue, turn: Turn, seed: int) -> Plan:
        if not isinstance(teacher := self.teacher, ChatModel):
            if (scripted := plan_rules(dialogue.task).plan_behind(dialogue, turn)) is None:
                raise Failure("the turn makes no move in the game")
            return Plan(*scripted)

        async def ask(part: str, instruction: str) -> str:
            messages = agent_messages(dialogue, turn.seat, instruction)
            request = Request(messages, self.max_tokens, seed=seed, thinking=False)
            return await teacher.ask(request, lambda reply: _part(reply, part))

        thinking = await ask("thinking", _THINK)
        explain = _EXPLAIN.format(thinking=quote(thinking), turn=quote(write_action(turn)))
        return Plan(thinking, await ask("strategy", explain))

    def planned(self) -> list[tuple[Dialogue, Turn]]:
        """Return a (preceding dialogue, turn) pair for each planned turn, with the plan set on the turn."""
        episodes = {episode.id: episode for episode in self.demonstrations.episodes()}
        found = []
        for row in load_jsonl(self.folder / FILE):
            if not row["error"]:
                episode, index = episodes[row["episode"]], row["turn"]
                turn = replace(episode.turns[index], thinking=row["thinking"], strategy=row["strategy"])
                found.append((episode.dialogue.before(index), turn))
        return found

    def calls(self) -> Sequence[Calls]:
        source = self.demonstrations
        tasks, cap = source.tasks.tasks(), source.rules.max_turns
        if source.teacher:
            available = (source.count or len(tasks)) * cap
        else:
            lengths = sorted((len(e.turns) for e in source.tasks.demonstrations()), reverse=True)
            available = sum(lengths[: source.count])
        turns, part = min(self.turns, available), min(self.max_tokens, PLAN_TOKENS / 2)
        calls = self.teacher.calls(2 * turns, agent_prompt_tokens(tasks, cap) + 2 * part, part)
        return calls + (rating_calls(self.teacher, turns, 0) if self.names_mode else [])

    def example_calls(self) -> Iterator[ExampleCall]:
        yield self.teacher, lambda model: replace(self, teacher=model).plan_of(EXAMPLE, Turn(0, "none"), 0)


def _part(reply: Reply, name: str) -> str:
    """Return the answer on one line and without its label. A truncated one keeps its whole sentences."""
    found = sections(reply.visible)
    text = " ".join(found.get(name, found[""]).split())
    if reply.cut_off:
        text = whole[0] if (whole := _SENTENCES.match(text)) else ""
    if not text:
        remedy = "Raise method.teacher_tokens, or choose another teacher."
        raise Unreadable(f"the teacher's {name} holds no whole sentence: {reply.visible[:80]!r}. {remedy}")
    return text


@component
class PlannedTurns(Examples):
    """Supervised examples of the planned turns, in the policy's own prompt format."""

    plans: Plans
    policy: PlanningPolicy

    def load(self) -> list[Example]:
        return [
            example for before, turn in self.plans.planned() for example in self.policy.examples(before, turn)
        ]
