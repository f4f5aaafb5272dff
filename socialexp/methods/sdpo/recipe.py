"""SDPO, segment-level direct preference optimisation (arXiv 2501.01821).

1. Clone strong episodes. [cloning.py: BehaviourCloning.clone]
2. Let the clone play against the training partner, and judge each of its sides.
   [dialogue_stages.py: Episodes] [utility.py: JudgedEpisodes]
3. In each weak side, the judge names the agent's turn that went wrong. [segments.py: wrong_turn]
4. Play several endings from before that turn. Keep the best if it is strictly better than the side, by goal
   and then by utility. [pairs.py: Pairs]
5. The judge marks where the better ending's decisive segment ends, and both are cut to that many of the
   agent's turns. [segments.py: decisive_segments]
6. With D the sum of log p - log p_ref over the agent's tokens in a segment, minimise
   -log sigmoid(beta (D_better - D_worse)). [training/offline/dpo.py: DpoTrainer]

Where the judge is no language model, we draw the turn and keep whole endings. Repeating steps 2 to 6 in
`rounds` is our addition too.
"""

from collections.abc import Mapping

from socialexp.dialogue.data import DialogueData
from socialexp.dialogue.dimensions import Dimension
from socialexp.dialogue.parties import ModelPlayer
from socialexp.dialogue.policy import DirectPolicy
from socialexp.errors import UserError
from socialexp.methods.cloning import BehaviourCloning
from socialexp.methods.dialogue_stages import Episodes
from socialexp.methods.method import Training
from socialexp.methods.rounds import in_rounds
from socialexp.methods.sdpo.pairs import Pairs, PreferredSegments
from socialexp.methods.utility import JudgedEpisodes, Utility
from socialexp.methods.validation import DialogueValidation
from socialexp.models.chat import ChatModel
from socialexp.models.local.model import LocalModel
from socialexp.pipeline.component import Count, component
from socialexp.training.offline.stage import Dpo, DpoSettings
from socialexp.training.rl.validation import ValidationSettings


@component
class Sdpo(BehaviourCloning):
    """Behaviour cloning, then DPO on better endings of the agent's weak episodes."""

    policy: DirectPolicy
    rounds: Count
    episodes: Count
    """How many episodes are played in each round, without the endings."""
    credit: Utility
    """The dimensions that are judged, and the utility that decides between endings with equal goal scores."""
    weak: Mapping[Dimension, float]
    """A side is weak if it scores at most this on any of these dimensions that is judged."""
    replays: Count | None
    """How many weak sides get new endings in each round. None takes all."""
    endings: Count
    dpo: DpoSettings
    validation: ValidationSettings

    def __post_init__(self) -> None:
        if "goal" not in self.credit.dimensions:
            raise UserError("SDPO ranks endings by their goal score. Set method.credit.weights.goal above 0.")

    def train(self, model: ChatModel, seed: int) -> Training:
        clone = self.clone(model, seed)  # Step 1
        return in_rounds(self._round, self.rounds, clone, self.policy, self.data, seed)

    def _round(self, model: LocalModel, data: DialogueData, seed: int) -> LocalModel:
        agent = ModelPlayer(model=model, policy=self.policy)
        episodes = Episodes.of(data, agent, seed, self.episodes)  # Step 2
        pairs = Pairs(  # Steps 3 to 5
            judged=JudgedEpisodes.of(data, episodes, self.credit),
            player=agent,
            partner=episodes.partner,
            judge=data.judge,
            weak=self.weak,
            replays=self.replays,
            endings=self.endings,
            seed=seed,
        )
        dpo = Dpo(  # Step 6
            model=model,
            examples=PreferredSegments(pairs=pairs),
            settings=self.dpo,
            validation=DialogueValidation.of(self.validation, data, agent),
            seed=seed,
        )
        return model.with_weights(dpo)
