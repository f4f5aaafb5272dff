"""RL on the agent's opening turn, in which a shorter turn is better."""

from socialexp import (
    BehaviourCloning,
    ChatModel,
    Dialogue,
    DirectPolicy,
    Experience,
    Group,
    GroupSize,
    Objective,
    RlMethod,
    Sampler,
    Step,
    Task,
    TaskSet,
    Training,
    component,
)


@component
class Openings(Objective):
    tasks: TaskSet
    policy: DirectPolicy
    group_size: GroupSize

    def states(self) -> list[Task]:
        return self.tasks.tasks()

    async def experience(self, state: Task, sampler: Sampler, step: Step) -> Experience:
        replies = await sampler.sample(self.policy.request(Dialogue(state), step.seed), self.group_size)
        rewards = [1 / len(reply.text) if reply.text else 0.0 for reply in replies]
        group = Group(replies, step.advantages(rewards), self.policy.temperature)
        return Experience([group], {"reward": rewards})


@component
class BriefOpenings(BehaviourCloning, RlMethod):
    policy: DirectPolicy
    group_size: GroupSize = 8

    def train(self, model: ChatModel, seed: int) -> Training:
        clone = self.clone(model, seed)
        objective = Openings(tasks=self.data.task_set, policy=self.policy, group_size=self.group_size)
        return Training(start=clone, trained=self.reinforced(clone, objective, seed, None))
