"""How far an agent's talk has drifted from the talk that a model learned."""

import math
from collections.abc import Sequence
from statistics import fmean

from socialexp.dialogue.actions import write_action
from socialexp.dialogue.parties import ModelPlayer
from socialexp.dialogue.prompts import agent_messages
from socialexp.errors import UserError
from socialexp.evaluation.measures import Measure, Sides
from socialexp.models.local.model import LocalModel
from socialexp.models.roles import Role
from socialexp.pipeline import runtime
from socialexp.pipeline.component import Count, component, unkeyed


@component
class Drift(Measure):
    """A reader's loss on what a seat said aloud, in nats per token, as if it had sat there itself."""

    scale = (0, math.inf)
    meaning = "the loss per token, on the agent's turns, of a model that learned the people's talk."

    reader: Role
    """A clone that the agent never met, or any other local model."""
    micro_batch_tokens: Count = unkeyed(2048)

    @property
    def model(self) -> LocalModel:
        player = getattr(self.reader, "player", None)
        model = player.model if isinstance(player, ModelPlayer) else self.reader
        if not isinstance(model, LocalModel):
            raise UserError(
                f"Drift needs the token probabilities of a local model, and its reader is {model.label()}. "
                "Leave that measure out, or give it a local model as its reader."
            )
        return model

    def check(self) -> None:
        _ = self.model

    def values(self, sides: Sides) -> Sequence[float | None]:
        by_side = turn_losses(self.model, sides, self.micro_batch_tokens)
        return [fmean(loss for turn in turns for loss in turn) if turns else None for turns in by_side]


def turn_losses(model: LocalModel, sides: Sides, micro_batch_tokens: int) -> list[list[list[float]]]:
    """Return the loss of each token, by side and by turn. A turn beyond the model's context is left out."""
    from socialexp.models.local import loading
    from socialexp.training.engine import heads, packing
    from socialexp.training.engine.sequences import Encoder

    network, encoder = runtime.current().shared(
        "reader", lambda: (loading.load_frozen(model), Encoder(model))
    )
    turns = []
    for number, (dialogue, seat) in enumerate(sides):
        for index, turn in enumerate(dialogue.turns):
            if turn.seat == seat and turn.kind != "private" and not turn.forfeit:
                seen = agent_messages(dialogue.before(index), seat)
                prompt, said = encoder.taught(seen, write_action(turn), False)
                said = said[:-1] if turn.cut_off else said  # It never chose to end that turn.
                if said and len(prompt) + len(said) <= encoder.context:
                    turns.append((number, packing.Tree(prompt, [said])))

    losses: list[list[list[float]]] = [[] for _ in sides]
    with packing.packed_attention(network):
        for row in packing.rows(turns, lambda turn: turn[1], micro_batch_tokens):
            found = -heads.log_probs(network, [tree for _, tree in row], [1.0] * len(row))
            lengths = [len(tree.branches[0]) for _, tree in row]
            for (number, _), own in zip(row, found.split(lengths), strict=True):
                losses[number].append(own.tolist())
    return losses
