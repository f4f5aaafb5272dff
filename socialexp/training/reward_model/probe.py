"""A linear probe as reward model: ridge regression on the frozen model's hidden states, in closed form.

It reads each dialogue once and takes no gradient. On a few hundred utterances it learns where gradient
descent fails, since a model's hidden states share a direction that dwarfs their differences.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from socialexp.errors import UserError
from socialexp.models.local.fusing import fused
from socialexp.models.local.model import LocalModel
from socialexp.pipeline import runtime, trial
from socialexp.pipeline.work import each
from socialexp.training.engine import heads, weights
from socialexp.training.engine.packing import packed_attention
from socialexp.training.engine.sequences import TokenSequence, merged
from socialexp.training.examples import ScoredExample
from socialexp.training.reward_model import scorer
from socialexp.training.reward_model.settings import FOLDER, RewardModelSettings
from socialexp.training.reward_model.trainer import Case, cases_of, regression_quality


async def fit_probe(
    model: LocalModel,
    examples: Sequence[ScoredExample],
    settings: RewardModelSettings,
    seed: int,
    folder: Path,
) -> Mapping[str, Any]:
    """Fit the reward head by ridge regression, save the reward model, and return its statistics."""
    assert settings.ridge
    if any(example.alternatives for example in examples):
        raise UserError("A head fitted in closed form cannot learn from alternatives. Set its ridge to null.")
    training, held_out, figures = cases_of(model, examples, settings, seed)
    network = scorer.new_network(model, seed).eval()
    features = await _features(network, [*training, *held_out])

    targets = features.new_tensor([case.targets[0] for case in training])
    slopes, offset = ridge(features[: len(training)], targets, settings.ridge)
    if runtime.current().ranks.is_main:
        heads.score_head(network).weight.data.copy_(slopes)
        weights.save_network(network, model, folder / FOLDER)
        scorer.describe(folder / FOLDER, model, offset, 1.0, end_token=False)
    predicted = (offset + features[len(training) :] @ slopes).tolist()
    truth = [case.targets[0] for case in held_out]
    return figures | (regression_quality(predicted, truth, targets.mean().item()) if held_out else {})


def ridge(features: Tensor, targets: Tensor, penalty: float) -> tuple[Tensor, float]:
    """Return ridge regression's coefficients and intercept.

    The penalty applies to standardised features, and is multiplied by their number.
    """
    mean, spread = features.mean(0), features.std(0, correction=0).clamp(min=1e-6)
    standard, width = (features - mean) / spread, features.shape[1]
    gram = standard.T @ standard + penalty * width * torch.eye(width)
    slopes = torch.linalg.solve(gram, standard.T @ (targets - targets.mean())) / spread
    return slopes, (targets.mean() - mean @ slopes).item()


async def _features(network: Any, cases: Sequence[Case]) -> Tensor:
    """Return the last hidden state at each reply's last token, as [cases, width]."""
    rows = [(*case.prompt, *case.replies[0]) for case in cases]

    async def read(dialogue: TokenSequence) -> dict[tuple[int, ...], Tensor]:
        runtime.current().check_stop()
        states = heads.hidden_states(network, dialogue.ids)
        return {
            tuple(dialogue.ids[: end + 1]): states[end].to("cpu", torch.float64) for end in dialogue.taught
        }

    dialogues = merged([TokenSequence(list(row), {len(row) - 1: 1.0}) for row in rows])
    with packed_attention(network), fused(network, inference=True), torch.no_grad():
        parts = await each("reward_model", dialogues, read)
    found = {row: state for part in parts for row, state in part.items()}
    return torch.stack(trial.looked_up(found, rows))
