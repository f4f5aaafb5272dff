"""Validation of a dialogue policy during RL, on tasks that it does not train on."""

from collections.abc import Sequence

from socialexp.dialogue.casting import judge_for, live_partner
from socialexp.dialogue.data import DialogueData
from socialexp.dialogue.episodes import EndRules, run_episode
from socialexp.dialogue.held_out import refuse_test_scenarios
from socialexp.dialogue.parties import DialoguePolicy, Judge, ModelPlayer, Player, Seating, drawn
from socialexp.dialogue.rules import most_requests
from socialexp.dialogue.sizes import agent_prompt_tokens, judge_prompt_tokens, turn_tokens
from socialexp.dialogue.state import Task
from socialexp.dialogue.tasks import TaskSet
from socialexp.errors import Failure, UserError
from socialexp.evaluation.dialogue import episode_metrics
from socialexp.io.hashing import derive_seed, seeded_sample
from socialexp.models.chat import ChatModel
from socialexp.pipeline.component import component
from socialexp.pipeline.usage import Calls
from socialexp.training.rl.live import IN_TRAINING
from socialexp.training.rl.validation import Metrics, Validation, ValidationSettings


@component
class DialogueValidation(Validation):
    """Validation by episodes against the validation partner, scored by the training judge."""

    headline = "goal"

    tasks: TaskSet
    policy: DialoguePolicy
    partner: Player | None
    """None means self-play."""
    judge: Judge
    rules: EndRules

    @classmethod
    def of(
        cls, settings: ValidationSettings, data: DialogueData, clone: ModelPlayer
    ) -> "DialogueValidation | None":
        """Return the validation that the settings ask for, or None if it is switched off."""
        if settings.every is None:
            return None
        if data.validation is None:
            raise UserError(
                f"method.validation.every needs validation tasks, and data={data.name} has none. "
                "Give data.validation, in the form of data.source, or set method.validation.every=null."
            )
        return cls(
            settings=settings,
            tasks=data.validation,
            policy=clone.policy,
            partner=live_partner(data, clone, data.validation_partner),
            judge=judge_for(data.judge, ("goal",)),
            rules=data.rules,
        )

    def check(self) -> None:
        refuse_test_scenarios(self.tasks.tasks())

    def items(self) -> list[tuple[int, Task, int]]:
        """Return the (number, task, seat) of each episode, using every task and seat before any repeats."""
        pairs, size = self.tasks.pairs(), self.settings.size
        chosen = pairs * (size // len(pairs)) + seeded_sample(pairs, size % len(pairs), seed=0)
        return [(number, task, seat) for number, (task, seat) in enumerate(chosen)]

    async def metrics(self, item: tuple[int, Task, int], model: ChatModel) -> Metrics:
        number, task, seat = item
        seed = derive_seed("validation", number)
        member, partner = drawn(self.partner, seed)
        # In self-play the policy answers for a failure in any seat.
        scored = [seat] if partner else range(len(task.characters))
        seating = Seating.of(task, ModelPlayer(model=model, policy=self.policy), partner, scored)
        episode = await run_episode(task.id, task, seating, self.judge, self.rules, seed)
        if episode.error:
            raise Failure(episode.error)
        metrics = episode_metrics(episode, (seat,)) | {"forfeited": float(bool(episode.forfeit))}
        return metrics | {f"goal_{member}": metrics["goal"]} if member else metrics

    def calls(self, scorings: int) -> list[Calls]:
        episodes = scorings * self.settings.size
        return judged_play_calls(
            episodes, self.tasks.tasks(), self.rules, self.policy, self.partner, self.judge
        )


def judged_play_calls(
    episodes: int,
    tasks: Sequence[Task],
    rules: EndRules,
    policy: DialoguePolicy,
    partner: Player | None,
    judge: Judge,
    verdicts: int = 1,
) -> list[Calls]:
    """Return the calls for episodes that the policy in training plays, each judged so many times."""
    turn, turns = turn_tokens(policy, partner), episodes * most_requests(tasks, rules.max_turns, 0)
    agent = ModelPlayer(model=IN_TRAINING, policy=policy)
    prompt = agent_prompt_tokens(tasks, rules.max_turns, turn)
    calls = judge.calls(verdicts * episodes, judge_prompt_tokens(tasks, rules.max_turns, turn))
    return calls + (partner or agent).calls(turns, prompt) + agent.calls(turns, prompt)
