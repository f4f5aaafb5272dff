import dataclasses

import pytest

from socialexp.core import store
from socialexp.core.component import component
from socialexp.core.errors import UserError
from socialexp.core.files import load_json, load_jsonl
from socialexp.core.stages import describe, in_order
from socialexp.methods.social_r1.rewards import Reward
from tests import compose

ALL = {"format", "outcome", "structure", "content", "length"}
VARIANTS = {
    "outcome_only": {"format", "outcome"},
    "without_structure": ALL - {"structure"},
    "without_content": ALL - {"content"},
    "without_length": ALL - {"length"},
    "full": ALL,
}
CONTENT_STAGES = {"references", "traces", "rankings", "reward_model"}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_changes_only_what_it_names(variant):
    full = compose.build("method=social_r1", "data=false_belief")
    row = compose.build(f"variant=social_r1/{variant}", "data=false_belief")
    rewards = {name: reward if name in VARIANTS[variant] else None for name, reward in full.method.rewards.items()}
    assert row == dataclasses.replace(full, method=dataclasses.replace(full.method, rewards=rewards))
