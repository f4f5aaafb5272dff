"""Pools, panels and runs as partners, through whole commands on tiny models."""

import pytest
import torch
import yaml

from socialexp.errors import Stopped, UserError
from socialexp.io.files import load_json, load_jsonl
from socialexp.pipeline import store
from socialexp.pipeline.runtime import Runtime
from socialexp.pipeline.stages import in_order
from socialexp.tasks.players import player_of
from tests.compose import build, run
from tests.training.toys import saved_weights, stop_after

API = ("method=none", "scale=laptop", "model=api", "benchmark.limit=2", "benchmark.max_turns=4")
NEGOTIATION = ("experiment=negotiation", "benchmark.source.split=validation")


@pytest.fixture
def episode_grpo(terse_model):
    return (
        *("method=episode_grpo", "scale=laptop", f"model.name='{terse_model}'", "train_partner=pool"),
        *("policy.dialogue.max_tokens=12", "data.max_turns=4", "benchmark.limit=2", "benchmark.max_turns=4"),
        *("method.demonstrations=2", "method.cloning.steps=1", "method.group_size=4"),
        *("method.grpo.steps=2", "method.grpo.states_per_step=3", "method.both_seats=true"),
    )


def test_a_run_plays_through_its_own_policy_and_keeps_its_plan_private(tmp_path, server):
    planner = run(tmp_path, *API, "model.name=planner", "policy=tsr", "policy.dialogue.temperature=0.3")
    server.log.clear()
    folder = run(tmp_path, *API, "partner=panel", f"+partner.members.rival='{planner}'", "seed=1")
    rows = [row for row in load_jsonl(folder / "episodes.jsonl") if row["partner"] == "rival"]
    theirs = [turn for row in rows for turn in row["turns"] if turn["seat"] not in row["seats"]]
    assert theirs and all(turn["strategy"] and "Strategy" not in turn["text"] for turn in theirs)
    sent = {(body["model"], body["temperature"]) for body in server.requests if "temperature" in body}
    assert {temperature for model, temperature in sent if model == "planner"} == {0.3}
    heard = [str(body["messages"]) for body in server.requests if body["model"] != "planner"]
    assert heard and not any("Offer $" in messages for messages in heard)

    config = yaml.safe_load((planner / "config.yaml").read_text())
    config["model"]["api_key_env"] = "ANOTHER_KEY"
    (planner / "config.yaml").write_text(yaml.safe_dump(config))
    with pytest.raises(UserError, match=r"chooses which key partner sends.*api_key_env=ANOTHER_KEY"):
        player_of(planner)
    assert player_of(planner, server=(None, "ANOTHER_KEY")).player.model.name == "planner"
    config["policy"]["dialogue"]["_target_"] = "pathlib.Path"
    (planner / "config.yaml").write_text(yaml.safe_dump(config))
    with pytest.raises(UserError, match="may name only components"):
        player_of(planner, server=(None, "ANOTHER_KEY"))


def test_a_panel_scores_as_its_members_do_alone_and_marks_those_that_were_met(tmp_path, episode_grpo):
    training = (
        *episode_grpo,
        "+train_partner.members.other={seed:7}",
    )
    training += ("data.validation_partner={seed:8}", "method.validation.every=2", "method.validation.size=2")
    members = "{other:{seed:7},chooser:{seed:8},script:rules}"
    folder = run(tmp_path, *training, "partner=panel", f"+partner.members={members}")
    results = load_json(folder / "results.json")
    met = {
        name: (one["trained_against"], one["validated_against"]) for name, one in results["partners"].items()
    }
    assert met == {
        "clone": (True, False),
        "self": (True, False),
        "other": (True, False),
        "chooser": (False, True),
        "script": (False, False),
    }
    means = {name: results["metrics"][f"goal_{name}"]["mean"] for name in met}
    assert results["metrics"]["goal_worst"]["mean"] == means[results["worst"]] == min(means.values())
    assert results["metrics"]["goal"] == results["metrics"]["goal_clone"]
    alone = load_json(run(tmp_path, *training, "partner=rules") / "results.json")
    assert {name: results["metrics"][f"{name}_script"] for name in alone["metrics"]} == alone["metrics"]
    rows = load_jsonl(folder / "episodes.jsonl")
    assert len({row["id"] for row in rows}) == results["counts"]["planned"] == 10
    exported = load_jsonl(folder / "sotopia_episodes.jsonl")
    assert [row["episode_id"] for row in exported] == [row["id"] for row in rows]
    logged = {name for point in load_jsonl(folder / "curves.jsonl") for name in point["metrics"]}
    assert {"partner/clone", "partner/past", "partner/other", "episodes"} <= logged

    seated = build(*API, "partner=local", f"partner.name='{folder}'").benchmark.partner
    assert (seated.player.policy.max_tokens, seated.player.model.role) == (12, "partner")


@pytest.mark.parametrize("more", [("model.lora=null",), ("method.grpo.staleness=1",)])
def test_a_stopped_run_against_its_past_ends_with_the_same_weights(tmp_path, job, episode_grpo, more):
    longer = ("method.grpo.steps=6", "method.grpo.states_per_step=1", "method.grpo.learning_rate=0.02")
    stage = build(*episode_grpo, *longer, "+train_partner.weights.past=4", *more).training.trained.trained
    with Runtime(tmp_path / "other cache").active():
        store.build([stage])
        weights, curves = saved_weights(stage.folder), store.curves(stage)
    store.build(stage.needs())
    stop_after(4)
    with pytest.raises(Stopped):
        store.build([stage])
    saved = sorted(path.name for path in stage.folder.with_suffix(".partial").glob("checkpoints/past-*"))
    assert saved == ["past-1", "past-3"]
    job.stop_reason = None
    job.sinks.clear()
    store.build([stage])
    torch.testing.assert_close(saved_weights(stage.folder), weights, atol=0, rtol=0)
    assert store.curves(stage) == curves and store.record(stage)["figures"]["updates"] > 1


def test_all_rows_and_seeds_share_the_fixed_clones_and_training_never_needs_the_held_out_one(real_data):
    def clones(*stages):
        return {stage.seed: stage.key for stage in in_order(stages) if stage.name == "cloning"}

    pool = build(*NEGOTIATION, "variant=negotiation/pool", "seed=0")
    savoir = build(*NEGOTIATION, "variant=negotiation/savoir_pool", "seed=1")
    alone = build(*NEGOTIATION, "variant=negotiation/clone", "seed=101", "data.source.clone=all")
    first, second = clones(*pool.stages), clones(*savoir.stages)
    assert (first.keys(), second.keys()) == ({0, 102, 103}, {1, 101, 102, 103})
    assert (first[102], first[103], clones(*alone.stages)[101]) == (second[102], second[103], second[101])
    assert all(103 not in clones(task.training.trained.trained) for task in (pool, savoir))


@pytest.mark.parametrize(
    ("overrides", "complaint"),
    [
        ("partner=panel partner.members={clone:null,self:null}", "partner.members is empty"),
        ("partner=panel +partner.members.worst=clone", "cannot have the name 'worst'"),
        ("partner=panel +partner.members.old=past", "Only training plays"),
        ("partner=panel +partner.members.rival=nowhere", "members.rival: nowhere holds no finished run"),
        ("partner=panel +partner.members.rival=3", "members.rival cannot be 3"),
        ("partner=held_out method=none", "method=none clones no dialogues"),
        ("train_partner=pool +train_partner.weights.other=2", "weights.other names none"),
        ("train_partner=clone +train_partner.source.colour=red", "source.colour does not suit"),
    ],
)
def test_a_wrong_partner_is_refused_with_its_key(overrides, complaint):
    with pytest.raises(UserError, match=complaint):
        _ = build("method=episode_grpo", "model=nano", "scale=laptop", *overrides.split()).stages
