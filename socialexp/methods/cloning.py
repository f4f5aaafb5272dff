"""Behaviour cloning on dialogues: a baseline, and the first step of the credit pipeline."""

from socialexp.dialogue.actions import write_action
from socialexp.dialogue.episodes import Episode
from socialexp.dialogue.prompts import agent_messages
from socialexp.dialogue.state import Dialogue
from socialexp.errors import UserError
from socialexp.methods.dialogue_stages import Demonstrations, Dialogues, is_sound
from socialexp.methods.method import Method, Training
from socialexp.models.chat import ChatModel
from socialexp.models.local.model import LocalModel
from socialexp.pipeline.component import Count, Positive, component
from socialexp.training.engine.settings import CloningSettings
from socialexp.training.examples import Example, Examples
from socialexp.training.sft.stage import cloned


def turn_example(dialogue: Dialogue, index: int, weight: float = 1.0) -> Example:
    """Return a turn as the reply to what its speaker saw."""
    turn = dialogue.turns[index]
    return Example(agent_messages(dialogue.before(index), turn.seat), write_action(turn), weight=weight)


def turn_examples(episode: Episode, seat: int | None = None, private_weight: float = 1.0) -> list[Example]:
    """Return an example for each sound turn of this seat, or of all."""
    return [
        turn_example(episode.dialogue, index, private_weight if turn.kind == "private" else 1.0)
        for index, turn in enumerate(episode.turns)
        if seat in (None, turn.seat) and is_sound(turn)
    ]


@component
class DemonstratedTurns(Examples):
    """Supervised examples: every demonstrated turn of the seats to clone."""

    demonstrations: Demonstrations
    private_weight: Positive = 1.0

    def load(self) -> list[Example]:
        episodes, seat = self.demonstrations.episodes(), self.demonstrations.tasks.cloned_seat
        return [one for e in episodes for one in turn_examples(e, seat(e.task), self.private_weight)]


@component
class BehaviourCloning(Method):
    """Supervised fine-tuning on demonstrated dialogues."""

    data: Dialogues
    demonstrations: Count | None = None
    """How many episodes to clone. None takes all of the data's own, or one teacher episode per task."""
    private_weight: Positive = 1.0
    """The loss weight of a private answer, such as a selection, whose few tokens decide the score."""
    cloning: CloningSettings | None
    """None clones nothing, so that a method's later stages start from the model as it is given."""

    def train(self, model: ChatModel, seed: int) -> Training:
        if not self.cloning:
            raise UserError(
                f"With method.cloning=null, method={self.name} trains nothing. "
                "Choose a method that goes on after cloning, or method=none."
            )
        clone = self.clone(model, seed)
        return Training(start=clone, trained=clone)

    def clone(self, model: ChatModel, seed: int) -> LocalModel:
        """Return the model whose weights the cloning stage will make, or `model` if there is none."""
        base = self.trainable(model)
        if not self.cloning:
            return base
        demonstrations = Demonstrations.of(self.data, seed, self.demonstrations)
        examples = DemonstratedTurns(demonstrations=demonstrations, private_weight=self.private_weight)
        return cloned(base, examples, self.cloning, seed)
