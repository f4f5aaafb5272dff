from dataclasses import field, replace
from types import SimpleNamespace

import pytest
from transformers import AutoTokenizer

import socialexp
from socialexp.errors import UserError
from socialexp.io.files import load_json, load_jsonl
from socialexp.methods.reward import Reward
from socialexp.methods.social_r1.objective import ReasoningObjective
from socialexp.methods.social_r1.policy import FourStage, shuffled
from socialexp.models.local.model import LocalModel
from socialexp.pipeline.component import component
from socialexp.pipeline.stages import in_order
from socialexp.questions.false_belief.stories import FalseBelief
from tests import compose
from tests.python.parity import as_trl_would, watch

ALL = {"format", "outcome", "structure", "content", "length"}
VARIANTS = {
    "full": ALL,
    "outcome_only": {"format", "outcome"},
    "without_structure": ALL - {"structure"},
    "without_content": ALL - {"content"},
    "without_length": ALL - {"length"},
}
# A two-layer model learns the form by heart from one question. Its tokens are nearly single characters.
TINY = (
    "scale=laptop",
    "model.lora=null",
    "data.limit=2",
    "benchmark.limit=2",
    "policy.questions.max_tokens=220",
    "method.warm_start.questions=1",
    "method.cloning.steps=90",
    "method.cloning.learning_rate=0.02",
    "method.temperature=0.3",
    "method.group_size=2",
    "method.grpo.steps=2",
    "method.grpo.states_per_step=2",
)
CONTENT = ("method.rewards.content.questions=2", "method.rewards.content.samples=1")


@component
class Coin(Reward):
    """Differs between replies that are otherwise the same, so that a group has advantages."""

    tosses: list = field(default_factory=list, metadata={"keyed": False})

    async def score(self, item, reply):
        self.tosses.append(reply)
        return len(self.tosses) % 2


def rl_curves(folder):
    return [row["metrics"] for row in load_jsonl(folder / "curves.jsonl") if row["stage"] == "rl"]


def figures(folder):
    return {stage["name"]: stage["figures"] for stage in load_json(folder / "results.json")["stages"]}


def test_each_row_of_the_ablation_changes_only_what_it_names():
    for_every_row = ("method.grpo.steps=7", "method.rewards.content.samples=3")
    base, *rows, full = compose.command("experiment=social_r1_ablation", "scale=laptop", *for_every_row).tasks
    assert base == replace(full, method=replace(full.method, rl=False))
    assert base.training.trained == full.training.start
    for row, kept in zip([full, *rows], VARIANTS.values(), strict=True):
        rewards = {name: replace(one, enabled=name in kept) for name, one in full.method.rewards.items()}
        assert row == replace(full, method=replace(full.method, rewards=rewards))
        assert set(row.training.trained.trained.objective.rewards) == kept
        assert ("reward_model" in {stage.name for stage in in_order(row.stages)}) == ("content" in kept)


def test_all_five_rewards_and_one_of_the_users_own_train_a_model(tmp_path, tiny_model, monkeypatch):
    groups = watch(ReasoningObjective, monkeypatch)
    own = f"+method.rewards.coin._target_={Coin.__module__}.Coin"
    model = f"model.name={tiny_model('qwen3')}"
    # Pairs with another story's reference are not scored. Having learnt two stories by heart, the model
    # writes a wrong stage about a third, which gives a pair that is.
    held_out = (
        "method.warm_start.questions=2",
        "data.limit=4",
        "method.rewards.content.questions=4",
        "method.rewards.content.reward_model.held_out=0.7",
    )
    folder = compose.run(tmp_path, "method=social_r1", model, *TINY, *CONTENT, *held_out, own)

    first, last = rl_curves(folder)
    assert (first["tau"], last["tau"]) == (0, 1)
    earned = {name for step in (first, last) for name, mean in step.items() if "/" in name and mean > 0}
    assert earned == {f"reward/{name}" for name in (*ALL, "coin", "total")}
    stages = figures(folder)
    assert stages["rl"]["updates"] > 0
    assert stages["reward_model"]["held_out"] > 0
    assert 0 <= stages["reward_model"]["held_out_accuracy"] <= 1
    results = load_json(folder / "results.json")
    assert results["counts"]["scored"] == 2
    assert results["analyses"]["distractors"]["accuracy"]["n"] == 2

    # From the run's folder, the same rewards give TRL the same totals.
    tokenizer = AutoTokenizer.from_pretrained(tiny_model("qwen3"))
    with socialexp.load(folder, f"cache_dir='{tmp_path / 'empty'}'").reward(tokenizer) as reward:
        for item, step, replies, totals in groups:
            items, ids = [shuffled(item, step.seed)] * len(replies), [reply.token_ids for reply in replies]
            progress = SimpleNamespace(global_step=step.index, max_steps=step.total)
            assert as_trl_would(reward, tokenizer, items, ids, trainer_state=progress) == pytest.approx(
                totals
            )
    assert any(total % 1 for *_, totals in groups for total in totals)


def test_bigtom_to_tombench_with_a_local_teacher_and_judge(tmp_path, tiny_model, real_data):
    roles = ("teacher=local", "train_judge=local", f"model.name={tiny_model()}")
    sets = ("data=bigtom", "benchmark=tombench", "benchmark.votes=1", "method.reference_tokens=4")
    once = "method.grpo.steps=1", "method.grpo.states_per_step=1"
    folder = compose.run(tmp_path, "method=social_r1", *roles, *sets, *TINY, *CONTENT, *once)

    results = load_json(folder / "results.json")
    assert figures(folder)["references"]["by_teacher"] > 0
    assert results["usage"]["train_judge"]["calls"] > 0
    assert results["counts"]["scored"] == 2
    assert any("not reliable" in note for note in results["notes"])


def test_qwen3_is_left_to_open_its_own_think_block(tiny_model):
    from socialexp.training.engine.sequences import Encoder

    tokens = Encoder(LocalModel(name=str(tiny_model("qwen3")), thinking=False))
    request = FourStage().request(FalseBelief(split="test", size=1).load()[0], seed=0)
    assert tokens.tokenizer.decode(tokens.prompt(request.messages)).endswith("</think>\n\n")
    assert tokens.tokenizer.decode(tokens.prompt(request.messages, request.thinking)).endswith("assistant\n")


@pytest.mark.parametrize(
    ("override", "message"), [("data=bargain", "trains on questions"), ("model=api", "trains weights")]
)
def test_what_cannot_be_trained_is_refused(override, message):
    with pytest.raises(UserError, match=message):
        in_order(compose.build("method=social_r1", "scale=laptop", override).stages)
