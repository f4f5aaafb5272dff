"""The caveats that are shown beside Social-R1's results."""

from socialexp.methods.method import CONTROL_NOTE
from socialexp.methods.social_r1.objective import ReasoningObjective
from socialexp.methods.social_r1.settings import SocialR1Settings
from socialexp.pipeline.component import component, unkeyed
from socialexp.training.rl.stage import Grpo

PAPER_DATA = "tombench_hard"


def notes_on(method: SocialR1Settings) -> tuple[str, ...]:
    """Return the caveats that follow from the method's settings."""
    notes = []
    if method.data.name != PAPER_DATA:
        notes.append(
            f"Trained on {method.data.name}, which is not the paper's training set "
            "(a split of ToMBench-Hard)."
        )
    if method.warm_start.questions and method.warm_start.guess:
        notes.append("The warm start taught the form alone: its answers were guesses.")
    if method.warm_start.questions and (share := method.warm_start.careless):
        notes.append(f"{share:.0%} of the warm start's traces ignored who saw what.")
    if method.shuffle_rewards:
        notes.append(CONTROL_NOTE)
    return tuple(notes)


@component
class NotedGrpo(Grpo):
    """A GRPO stage that adds the method's caveats to those of its objective."""

    objective: ReasoningObjective
    notes: tuple[str, ...] = unkeyed(())

    def caveats(self) -> list[str]:
        return [*self.notes, *super().caveats()]
