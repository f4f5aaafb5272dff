"""The training data of a dialogue method: its tasks, partner, judge and teacher."""

from pathlib import Path

from socialexp.dialogue.episodes import EndRules, Episode, Stale
from socialexp.dialogue.held_out import refuse_test_scenarios, refuse_validation_scenarios
from socialexp.dialogue.policy import MAX_TOKENS
from socialexp.dialogue.state import Task
from socialexp.dialogue.tasks import TaskSet, check_rules_apply
from socialexp.io.hashing import seeded_sample
from socialexp.models.roles import Role
from socialexp.pipeline.component import Count, component, unkeyed


@component
class TrainingTasks(TaskSet):
    """A fixed sample of a task set. It raises `UserError` if the source has a SOTOPIA test scenario."""

    source: TaskSet
    limit: Count | None = None

    def tasks(self) -> list[Task]:
        tasks = self.source.tasks()
        refuse_test_scenarios(tasks)
        return seeded_sample(tasks, self.limit, seed=0)

    def demonstrations(self) -> list[Episode]:
        episodes = self.source.demonstrations()
        refuse_test_scenarios({episode.task for episode in episodes})
        return seeded_sample(episodes, self.limit, seed=0)

    def cloned_seat(self, task: Task) -> int | None:
        return self.source.cloned_seat(task)

    def notes(self) -> list[str]:
        return self.source.notes()


@component
class DialogueData:
    """The `data` config of a dialogue method.

    Fields go into cache keys, so a stage should hold only the parts it uses: `task_set`, `rules`, some roles.
    """

    name: str
    path: Path | None = unkeyed(None)
    """The user's file or folder, which the config passes on to `source`."""
    source: TaskSet
    validation: TaskSet | None = None
    """Tasks that are never trained on, and on which RL can be scored while it runs."""
    limit: Count | None = None
    max_turns: Count = 20
    stale: Stale = "second_agent_passes"
    max_tokens: Count = MAX_TOKENS
    """The maximum length of a turn by the partner or the teacher, in tokens."""
    partner: Role
    validation_partner: Role | None = None
    """The partner in validation. None is the training partner."""
    judge: Role
    teacher: Role

    @property
    def task_set(self) -> TrainingTasks:
        return TrainingTasks(source=self.source, limit=self.limit)

    @property
    def rules(self) -> EndRules:
        return EndRules(max_turns=self.max_turns, stale=self.stale)

    def tasks(self) -> list[Task]:
        return self.task_set.tasks()

    def demonstrations(self) -> list[Episode]:
        return self.task_set.demonstrations()

    def check_roles(self) -> None:
        """Raise `UserError` if a role that has work to do is `rules`, and the tasks' game cannot fill it."""
        teacher = [] if self.source.demonstrations() else [self.teacher]
        partners = filter(None, [self.partner, self.validation_partner])
        check_rules_apply(self.source, *partners, self.judge, *teacher)

    def check(self) -> None:
        self.source.check()
        self.check_roles()
        self.task_set.check()
        if self.validation:
            self.validation.check()
            refuse_validation_scenarios(self.source.tasks(), self.validation.tasks())
