"""Think, Strategy, Response (TSR): policies that write a private plan before each turn."""

from abc import abstractmethod
from dataclasses import replace

from socialexp.dialogue.actions import read_action, write_action
from socialexp.dialogue.parties import DialoguePolicy
from socialexp.dialogue.policy import MAX_TOKENS
from socialexp.dialogue.prompts import agent_messages, quote
from socialexp.dialogue.sizes import TURN_TOKENS
from socialexp.dialogue.state import Dialogue, Turn
from socialexp.errors import Unreadable
from socialexp.io.hashing import derive_seed
from socialexp.methods.lhrl_vgr.plans import Plan, loose_plan, sections, spoken
from socialexp.models.chat import ChatModel
from socialexp.models.messages import Reply, Request
from socialexp.pipeline.component import Count, NonNegative, component
from socialexp.pipeline.usage import Calls
from socialexp.training.examples import Example

PLAN_TOKENS = 150
"""The length of a typical plan in tokens, for estimating a run's cost."""

PLAN_FORMAT = (
    "Thinking: what the other person wants and feels, and where you stand with your goal.\n"
    "Strategy: in a sentence or two, how you will behave and what your next turn should achieve."
)
# Each instruction has a short version for games, whose prompts a CPU must process quickly.
_PLAN = f"(Do not answer yet. Plan in private, in exactly this form:\n{PLAN_FORMAT})"
_TERSE_PLAN = "(Plan only. Thinking: ... Strategy: ...)"
_WHOLE = (
    f"(Plan in private, then answer, in exactly this form:\n{PLAN_FORMAT}\n"
    "Response: your next turn, the only part that the other person will get.)"
)
_TERSE_WHOLE = "(Thinking: ... Strategy: ... Response: ...)"
_REPLY = "(Your private strategy is {}. Now write only your next turn, carrying it out.)"
_TERSE_REPLY = "(Speak, by your plan {})"
_NAME_MODE = "\n(Open the strategy with [goal] or [relationship], whichever it serves.)"


@component
class PlanningPolicy(DialoguePolicy):
    """The base class of dialogue policies that plan in private before they speak."""

    plan_tokens: Count = 512
    max_tokens: Count = MAX_TOKENS
    """The token limit for the turn itself, without its plan."""
    temperature: NonNegative = 1.0

    @abstractmethod
    def examples(self, dialogue: Dialogue, turn: Turn) -> list[Example]:
        """Return the supervised examples that teach the model to plan and take this turn."""

    def longest_turn(self) -> float:
        return self.max_tokens

    def _request(self, dialogue: Dialogue, instruction: str, max_tokens: int, seed: int) -> Request:
        # The instruction comes last, so all requests of a turn share the dialogue as their prefix.
        # The plan is this policy's reasoning, so a chat template's own is switched off.
        messages = agent_messages(dialogue, dialogue.next_seat, instruction)
        return Request(messages, max_tokens, self.temperature, seed, thinking=False)


@component
class TsrPolicy(PlanningPolicy):
    """A policy with two requests per turn. The second sees the dialogue and strategy, never the thinking."""

    names_mode: bool = False
    """Whether each strategy opens with the mode that it serves, [goal] or [relationship]."""

    def plan_request(self, dialogue: Dialogue, seed: int) -> Request:
        instruction = _TERSE_PLAN if dialogue.task.game else _PLAN
        if self.names_mode:
            instruction += _NAME_MODE
        return self._request(dialogue, instruction, self.plan_tokens, seed)

    def reply_request(self, dialogue: Dialogue, strategy: str, seed: int) -> Request:
        instruction = (_TERSE_REPLY if dialogue.task.game else _REPLY).format(quote(strategy))
        return self._request(dialogue, instruction, self.max_tokens, seed)

    def well_formed_plan(self, reply: Reply) -> Plan | None:
        """Return the plan if it has the full format, or None. Outside training, any strategy is accepted."""
        plan = loose_plan(reply.visible)
        whole = plan.thinking and plan.strategy and not reply.cut_off
        return plan if whole and (plan.mode or not self.names_mode) else None

    def read_turn(self, reply: Reply, seat: int, plan: Plan) -> Turn:
        """Parse the reply as a turn, dropping any plan it repeats. Raise `Unreadable` if it has no action."""
        return _planned(read_action(spoken(sections(reply.visible)), seat), plan, reply)

    async def act(self, model: ChatModel, dialogue: Dialogue, seed: int) -> Turn:
        plan = await model.ask(self.plan_request(dialogue, derive_seed(seed, "plan")), _usable_plan)
        request = self.reply_request(dialogue, plan.strategy, seed)
        return await model.ask(request, lambda reply: self.read_turn(reply, dialogue.next_seat, plan))

    def examples(self, dialogue: Dialogue, turn: Turn) -> list[Example]:
        return [
            _example(self.plan_request(dialogue, 0), Plan(turn.thinking, turn.strategy).text()),
            _example(self.reply_request(dialogue, turn.strategy, 0), write_action(turn)),
        ]

    def calls(self, model: ChatModel, turns: int, prompt_tokens: float) -> list[Calls]:
        written = min(self.plan_tokens, PLAN_TOKENS) + min(self.max_tokens, TURN_TOKENS)
        return model.calls(2 * turns, prompt_tokens + PLAN_TOKENS / 2, written / 2)


@component
class SingleStagePolicy(PlanningPolicy):
    """A policy that writes thinking, strategy and response in one completion. Only the response is spoken."""

    def request(self, dialogue: Dialogue, seed: int) -> Request:
        instruction = _TERSE_WHOLE if dialogue.task.game else _WHOLE
        return self._request(dialogue, instruction, self.plan_tokens + self.max_tokens, seed)

    def read(self, reply: Reply, seat: int) -> Turn:
        """Parse the reply as a turn. Raise `Unreadable` if it labels a plan but no response."""
        found = sections(reply.visible)
        if "response" not in found and len(found) > 1:
            raise Unreadable(f"the reply holds a plan and no response: {reply.visible[:80]!r}")
        plan = Plan(found.get("thinking", ""), found.get("strategy", ""))
        return _planned(read_action(spoken(found), seat), plan, reply)

    async def act(self, model: ChatModel, dialogue: Dialogue, seed: int) -> Turn:
        request = self.request(dialogue, seed)
        return await model.ask(request, lambda reply: self.read(reply, dialogue.next_seat))

    def examples(self, dialogue: Dialogue, turn: Turn) -> list[Example]:
        text = f"{Plan(turn.thinking, turn.strategy).text()}\nResponse: {write_action(turn)}"
        return [_example(self.request(dialogue, 0), text)]

    def calls(self, model: ChatModel, turns: int, prompt_tokens: float) -> list[Calls]:
        written = min(self.plan_tokens, PLAN_TOKENS) + min(self.max_tokens, TURN_TOKENS)
        return model.calls(turns, prompt_tokens + PLAN_TOKENS / 2, written)


def _usable_plan(reply: Reply) -> Plan:
    if not (plan := loose_plan(reply.visible)).strategy:
        raise Unreadable(f"the plan holds no strategy: {reply.visible[:80]!r}")
    return plan


def _planned(turn: Turn, plan: Plan, reply: Reply) -> Turn:
    return replace(turn, thinking=plan.thinking, strategy=plan.strategy, cut_off=reply.cut_off)


def _example(request: Request, reply: str) -> Example:
    return Example(request.messages, reply, request.thinking)
