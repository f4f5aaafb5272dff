"""Single-turn GRPO: sample the next utterance in a stored dialogue, and reward it on its own."""

import functools
from collections.abc import Mapping, Sequence

from socialexp.dialogue.policy import DirectPolicy
from socialexp.dialogue.state import Dialogue, Turn
from socialexp.errors import UserError
from socialexp.methods.dialogue_stages import Episodes, sampled_turn
from socialexp.methods.reward import Reward, known, ranked_last
from socialexp.models.messages import Reply
from socialexp.pipeline.component import Count, Positive, component
from socialexp.pipeline.usage import Calls
from socialexp.pipeline.work import together
from socialexp.training.rl.arrivals import all_of, arrivals
from socialexp.training.rl.live import IN_TRAINING
from socialexp.training.rl.objective import Experience, Group, Objective, Sampler, Step


@component
class SingleTurn(Objective):
    """The RL objective whose groups are candidate next turns, scored by a weighted sum of rewards."""

    samples_once = True

    episodes: Episodes
    utterances: Count | None = None
    policy: DirectPolicy
    group_size: Count
    rewards: Mapping[str, Reward[Dialogue, Turn]]
    malformed_penalty: Positive = 1.0

    def __post_init__(self) -> None:
        for name, reward in self.rewards.items():
            reward.check_use(name, Dialogue, Turn, unused=["term"])
        if not any(reward.weight for reward in self.rewards.values()):
            raise UserError("No reward under method.rewards has a weight, so RL could learn nothing.")

    def check(self) -> None:
        for reward in self.rewards.values():
            reward.check_items(self.episodes.tasks.tasks())

    def states(self) -> list[Dialogue]:
        sides = self.episodes.sides(self.utterances)
        return [side.episode.dialogue.before(index) for side in sides for index in side.turns]

    async def experience(self, state: Dialogue, sampler: Sampler, step: Step) -> Experience:
        turn_of = functools.partial(self.turn, state)
        async with arrivals(sampler, self.policy.request(state, step.seed), self.group_size) as arriving:
            columns = await together(
                one.scores_on_arrival(name, state, arriving, turn_of) for name, one in self.rewards.items()
            )
            replies = await all_of(arriving)
        read = [turn_of(reply) for reply in replies]
        totals = [self.total(row) for row in zip(*columns, strict=True)]
        rewards = self.with_malformed(read, totals)
        metrics = {
            "reward": known(rewards),
            "malformed": [float(turn is None) for turn in read],
            "failed": [float(reward is None) for reward in rewards],
        }
        for name, column in zip(self.rewards, columns, strict=True):
            metrics[f"reward/{name}"] = known(column)
        return Experience([Group(replies, step.advantages(rewards), self.policy.temperature)], metrics)

    def calls(self, states: int) -> list[Calls]:
        tokens = self.episodes.judged_tokens(self.episodes.rules.max_turns // 2)  # That of an average state.
        samples = states * self.group_size
        judged = [calls for reward in self.rewards.values() for calls in reward.calls(samples, tokens)]
        return judged + self.policy.calls(IN_TRAINING, samples, self.episodes.agent_tokens())

    def notes(self) -> list[str]:
        return [note for reward in self.rewards.values() for note in reward.notes()]

    def turn(self, state: Dialogue, reply: Reply) -> Turn | None:
        return sampled_turn(state, reply, self.policy.read)

    def with_malformed(
        self, read: Sequence[Turn | None], totals: Sequence[float | None]
    ) -> list[float | None]:
        """Return the rewards of a whole group, given the totals of its well-formed turns."""
        # Rewards have no common scale, so a malformed reply is placed below the worst of its own group.
        return ranked_last(read, totals, min(known(totals), default=0.0) - self.malformed_penalty)

    def total(self, scores: Sequence[float | None]) -> float | None:
        """Return the weighted sum of one turn's scores, or None if one that has a weight failed."""
        total = 0.0
        for reward, score in zip(self.rewards.values(), scores, strict=True):
            if score is not None:
                total += reward.weight * score
            elif reward.weight:
                return None
        return total
