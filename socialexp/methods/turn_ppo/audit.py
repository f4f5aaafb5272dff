"""What turn-level PPO learns from, as a signal for the credit audit."""

from socialexp.methods.credit.audit import Outcome
from socialexp.methods.credit.replays import Replays
from socialexp.methods.dialogue_stages import Side
from socialexp.methods.turn_ppo.objective import critic_messages
from socialexp.pipeline.component import component
from socialexp.training.reward_model.stage import score
from socialexp.training.rl.advantages import generalised_advantages
from socialexp.training.rl.settings import CRITIC
from socialexp.training.rl.stage import Grpo


@component
class CriticAdvantage(Outcome):
    """The move's GAE in one episode with it, under the critic that RL ended with."""

    rl: Grpo

    async def earned(self, side: Side, turn: int, replays: Replays, seed: int) -> float:
        dialogue, model, critic = side.episode.dialogue, self.rl.model, self.rl.critic
        assert critic
        values: list[float] = []
        for index, later in enumerate(dialogue.turns[turn:], turn):
            if later.seat == side.seat:
                state = critic_messages(dialogue.before(index))
                values += await score(
                    self.rl.folder / CRITIC, state, [""], model.device, model.weights().base
                )
        return generalised_advantages(values, await replays.outcome(side), critic.gamma, critic.gae_lambda)[0]
