"""What a dialogue method trains on, and with whom."""

from pathlib import Path

from socialexp.core.component import Count, component, unkeyed
from socialexp.core.hashing import seeded_sample
from socialexp.dialogue.episodes import EndRules, Episode, Stale
from socialexp.dialogue.held_out import refuse_test_scenarios, refuse_validation_scenarios
from socialexp.dialogue.policy import MAX_TOKENS
from socialexp.dialogue.state import Task
from socialexp.dialogue.tasks import TaskSet, check_rules_apply
from socialexp.models.roles import Role


@component
class TrainingTasks(TaskSet):
    """A source cut down to a fixed sample. It refuses to hand out a test scenario."""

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

    def notes(self) -> list[str]:
        return self.source.notes()


@component
class DialogueData:
    """A stage should hold only the parts that it uses: `task_set`, `rules` and some of the roles."""

    name: str
    path: Path | None = unkeyed(None)
    """Config passes it on to `source`."""
    source: TaskSet
    validation: TaskSet | None = None
    """Tasks that are never trained on, and on which RL can be scored while it runs."""
    limit: Count | None = None
    max_turns: Count = 20
    stale: Stale = "second_agent_passes"
    max_tokens: Count = MAX_TOKENS
    """Of a turn by the partner or the teacher."""
    partner: Role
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

    def check(self) -> None:
        self.source.check()
        teacher = [] if self.source.demonstrations() else [self.teacher]
        check_rules_apply(self.source, self.partner, self.judge, *teacher)
        self.task_set.check()
        if self.validation:
            self.validation.check()
            refuse_validation_scenarios(self.source.tasks(), self.validation.tasks())
