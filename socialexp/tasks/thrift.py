"""What a cheaper `cost` changes in a run, in words for its plan and its results."""

from collections.abc import Sequence

from socialexp.methods.savoir.budgeted import BudgetedSurrogate
from socialexp.models.chat import ChatModel
from socialexp.pipeline.stages import Stage, in_order


def cost_notes(cost: str, stages: Sequence[Stage]) -> list[str]:
    """Return how these stages' training is judged differently from `cost=paper`, or that it is not.

    The note is read off the components, so it stays true if the command line undoes a saving.
    """
    if cost == "paper":
        return []
    parts = [part for stage in in_order(stages) for part in stage.components()]
    changes = []
    if any(isinstance(part, BudgetedSurrogate) for part in parts):
        changes.append("Shapley values come from a surrogate on a budget of judged dialogues")
    if any(
        isinstance(part, ChatModel) and part.role == "train_judge" and part.omits_reasons for part in parts
    ):
        changes.append("the training judge gives scores without reasons")
    if not changes:
        return [
            (
                f"cost={cost} changes no result of this run, which has neither KernelSHAP credit to replace "
                "nor a training judge's reasons to leave out."
            )
        ]
    return [f"With cost={cost}, {', and '.join(changes)}."]
