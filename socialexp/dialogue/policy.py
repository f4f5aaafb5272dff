"""The default dialogue policy, which makes one request per turn."""

from dataclasses import replace

from socialexp.dialogue.actions import read_action
from socialexp.dialogue.parties import DialoguePolicy
from socialexp.dialogue.prompts import agent_messages
from socialexp.dialogue.sizes import TURN_TOKENS
from socialexp.dialogue.state import Dialogue, Turn
from socialexp.errors import Unreadable
from socialexp.models.chat import ChatModel
from socialexp.models.messages import Reply, Request
from socialexp.pipeline.component import Count, NonNegative, component
from socialexp.pipeline.usage import Calls

MAX_TOKENS = 256


@component
class DirectPolicy(DialoguePolicy):
    """A policy that asks the model for its next action, with no planning step."""

    max_tokens: Count = MAX_TOKENS
    temperature: NonNegative = 1.0

    def request(self, dialogue: Dialogue, seed: int) -> Request:
        messages = agent_messages(dialogue, dialogue.next_seat)
        return Request(messages, self.max_tokens, self.temperature, seed)

    def read(self, reply: Reply, seat: int) -> Turn:
        """Parse a reply, keeping speech cut off at `max_tokens`. Raises `Unreadable` if it has no action."""
        if not (said := reply.visible) and reply.cut_off:
            raise Unreadable(
                "the reply holds no words, as it was cut off while reasoning: raise max_tokens, or an API "
                "model's reasoning_tokens"
            )
        return replace(read_action(said, seat), cut_off=reply.cut_off)

    async def act(self, model: ChatModel, dialogue: Dialogue, seed: int) -> Turn:
        return await model.ask(
            self.request(dialogue, seed), lambda reply: self.read(reply, dialogue.next_seat)
        )

    def calls(self, model: ChatModel, turns: int, prompt_tokens: float) -> list[Calls]:
        return model.calls(turns, prompt_tokens, min(self.max_tokens, TURN_TOKENS))

    def longest_turn(self) -> float:
        return self.max_tokens
