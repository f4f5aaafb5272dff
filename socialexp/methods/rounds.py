"""Training in rounds, each of which plays with the latest policy and learns from that."""

from collections.abc import Callable

from socialexp.dialogue.casting import against_clone
from socialexp.dialogue.data import DialogueData
from socialexp.dialogue.parties import DialoguePolicy, ModelPlayer
from socialexp.io.hashing import derive_seed
from socialexp.methods.method import Training
from socialexp.models.local.model import LocalModel

Round = Callable[[LocalModel, DialogueData, int], LocalModel]
"""Takes the model so far, the data and the round's seed, and returns the model after the round."""


def in_rounds(
    one_round: Round, count: int, clone: LocalModel, policy: DialoguePolicy, data: DialogueData, seed: int
) -> Training:
    """Chain `count` rounds. In each, the partner `clone` is this clone, and `past` any agent so far."""
    trained, agents = clone, []
    for number in range(count):
        agents.append(ModelPlayer(model=trained, policy=policy))
        its_seed = derive_seed(seed, "round", number) if number else seed
        trained = one_round(trained, against_clone(data, *agents), its_seed)
    return Training(start=clone, trained=trained)
