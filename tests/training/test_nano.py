"""A model from a config: its tokenizer, and runs that start from it."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from socialexp.errors import UserError
from socialexp.io.files import load_json, load_jsonl
from socialexp.models.local.nano import Architecture
from socialexp.models.local.tokens import encode
from socialexp.models.messages import system, user
from socialexp.pipeline.stages import in_order
from socialexp.training.examples import Example
from socialexp.training.sft.initialisation import fitted_tokenizer
from tests.compose import build, run

RULES = "Share the hats out fairly, and be quick about it."
NANO = (
    "model=nano",
    "data=bargain_prices",
    "benchmark=bargain_prices",
    "benchmark.limit=4",
    "data.max_turns=4",
)
SMALL = (
    *NANO,
    *("model.architecture.layers=1", "model.architecture.width=32", "model.architecture.mlp_width=32"),
    *("method.demonstrations=30", "method.cloning.steps=40", "method.cloning.learning_rate=0.03"),
    *("method.cloning.batch_size=8", "policy.dialogue.temperature=1.0", "policy.dialogue.max_tokens=16"),
    *("method.grpo.steps=2", "method.grpo.states_per_step=4", "method.group_size=4"),
    "data.limit=30",
    *("method.validation.every=1", "method.validation.size=6"),
)


@pytest.fixture(scope="module")
def tokenizer():
    examples = [
        Example([system(f"{RULES}\nPool: hats={n % 4}"), user(f"I want {n} of them")], f"Deal at ${n % 3}5.")
        for n in range(40)
    ]
    return fitted_tokenizer(examples, 400)


def test_a_stock_line_a_count_and_a_price_are_one_token_each(tokenizer):
    assert [len(encode(tokenizer, text)) for text in (RULES, " $25", "I want 7 of them")] == [1, 1, 5]
    assert "hats=2" in tokenizer.decode(encode(tokenizer, "Pool: hats=2")[-1:])


@given(st.text(st.characters(codec="utf-8")))
@settings(max_examples=50, derandomize=True, deadline=None)
def test_any_text_comes_back_whole(tokenizer, text):
    assert tokenizer.decode(encode(tokenizer, text), clean_up_tokenization_spaces=False) == text


def test_the_count_of_parameters_is_that_of_transformers():
    from transformers import AutoConfig, AutoModelForCausalLM

    shape = Architecture(layers=2, width=48, mlp_width=40, heads=6, kv_heads=2, vocabulary=333)
    network = AutoModelForCausalLM.from_config(AutoConfig.for_model(**shape.config()))
    assert shape.parameters() == network.num_parameters()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["method=none"], "knows nothing until it has cloned"),
        (["method=cloning", "model.lora={rank:2}"], "Set model.lora=null"),
        (["method=cloning", "model.architecture.heads=3"], "multiple of twice the heads"),
        (["method=savoir", "method.credit.alternatives=3", "method.reward_model.ridge=1"], "closed form"),
        (["method=savoir", "model.lora={rank:2}"], "cannot start from the policy's adapter"),
        (["method=savoir", "method.validation.every=5", "data.validation=null"], "needs validation tasks"),
    ],
)
def test_what_cannot_work_is_refused_first(overrides, message):
    with pytest.raises(UserError, match=message):
        build(*NANO, *overrides).check()


def test_each_round_starts_from_the_policy_of_the_last():
    rounds = "method.rounds=2", "train_partner=clone", "method.validation.every=5"
    chain = in_order(build(*NANO, "method=savoir", *rounds).stages)
    one_round = ["episodes", "credit", "rescale", "reward_model", "rl"]
    names = ["demonstrations", "initialisation", "cloning", *one_round, *one_round, "evaluation"]
    assert [stage.name for stage in chain] == names
    cloning, first_rl, (episodes, credit, _, reward_model, rl) = chain[2], chain[7], chain[8:13]
    users = episodes.player.model, credit.cast.players[0].model, reward_model.model, rl.model
    assert {model.trained.key for model in users} == {first_rl.key}
    assert episodes.partner.model.trained.key == rl.validation.partner.model.trained.key == cloning.key


def test_episode_grpo_trains_it_and_its_run_folder_plays(tmp_path):
    folder = run(tmp_path, "method=episode_grpo", *SMALL)
    rl = next(s["figures"] for s in load_json(folder / "results.json")["stages"] if s["name"] == "rl")
    assert (rl["episodes_played"], [scoring["step"] for scoring in rl["validation"]]) == (32, [0, 1, 2])
    logged = {
        name for p in load_jsonl(folder / "curves.jsonl") if p["stage"] == "rl" for name in p["metrics"]
    }
    assert {"reward", "kl", "entropy", "completion_tokens", "validation/goal"} <= logged

    policy = "policy.dialogue.temperature=1.0", "policy.dialogue.max_tokens=16"
    again = run(tmp_path, "method=none", *NANO, *policy, f"model.name='{folder}'")
    turns = [[row["turns"] for row in load_jsonl(f / "episodes.jsonl")] for f in (folder, again)]
    assert turns[0] == turns[1]


def test_two_rounds_of_savoir_continue_one_curve(tmp_path):
    sizes = "method.rounds=2", "method.episodes=3", "method.credit.dropped=resampled"
    folder = run(tmp_path, "method=savoir", *SMALL, *sizes)
    points = [p for p in load_jsonl(folder / "curves.jsonl") if p["stage"] == "rl" and "lr" in p["metrics"]]
    assert [point["step"] for point in points] == [1, 2, 3, 4]
    assert not any("Scripted players" in note for note in load_json(folder / "results.json")["notes"])


def test_alternatives_reach_the_reward_model(tmp_path):
    ours = "method.credit.alternatives=3", "method.reward_model.head=likelihood"
    folder = run(tmp_path, "method=savoir", *SMALL, "method.episodes=8", *ours)
    rows = load_jsonl(folder / "credit.jsonl")
    others = [entry for row in rows for entry in row.get("alternatives", ())]
    figures = {stage["name"]: stage["figures"] for stage in load_json(folder / "results.json")["stages"]}
    assert figures["credit"]["alternatives"] == len(others) > 8
    assert all(0 <= entry["reward"] <= 10 and entry["text"] for entry in others)
    assert figures["reward_model"]["held_out"] > max(len(row["credit"]) for row in rows)


def test_social_r1_is_scored_on_validation_questions(tmp_path):
    sizes = "method.cloning.steps=2", "method.grpo.steps=2", "method.grpo.states_per_step=1"
    checks = "method.validation.every=1", "method.validation.size=3", "benchmark.limit=3", "data.limit=9"
    row = "experiment=reasoning", "variant=reasoning/outcome_only", "seed=0"
    folder = run(tmp_path, *row, *sizes, *checks, "policy.questions.max_tokens=4")
    (curves,) = folder.rglob("curves.jsonl")
    points = [point for point in load_jsonl(curves) if "validation/accuracy" in point["metrics"]]
    assert [(point["step"], point["metrics"]["validation/accuracy"]) for point in points] == [
        (0, 0),
        (1, 0),
        (2, 0),
    ]
