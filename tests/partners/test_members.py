"""Who a pool's members are in each method, and what they share."""

import asyncio
from dataclasses import replace

import torch

from socialexp.dialogue.episodes import EndRules
from socialexp.dialogue.games.bargain.tasks import Bargain
from socialexp.dialogue.parties import Player
from socialexp.dialogue.partners import PoolPlayer
from socialexp.dialogue.state import Turn
from socialexp.io.files import load_jsonl
from socialexp.methods.credit.stages import Credit
from socialexp.methods.dialogue_stages import Episodes
from socialexp.models.local import frozen, loading
from socialexp.models.messages import Request, user
from socialexp.pipeline.component import component
from socialexp.pipeline.stages import in_order
from socialexp.training.rl import memory
from socialexp.training.rl.past import PastPolicies
from socialexp.training.rl.settings import GrpoSettings
from tests.compose import build
from tests.training.toys import local, stage_of, trained


@component
class Named(Player):
    name: str

    async def act(self, dialogue, seed):
        return Turn(dialogue.next_seat, "speak", self.name)


def test_episodes_record_their_member_and_both_sides_of_self_play_count():
    agent = Named(name="self")
    members = {"self": agent, "a": Named(name="a"), "b": Named(name="b")}
    pool = PoolPlayer(members=members, weights=dict.fromkeys(members, 1))
    tasks, rules = Bargain(split="train"), EndRules(max_turns=2)
    stage = trained(Episodes(tasks=tasks, player=agent, partner=pool, rules=rules, count=20, seed=0))
    sides = stage.sides()
    assert {side.partner for side in sides} == members.keys()
    assert all(side.episode.turns[1 - side.seat].text == side.partner for side in sides)
    rows = load_jsonl(stage.folder / "episodes.jsonl")
    assert len(sides) == len(stage.planned_seats()) == 20 + sum(row["partner"] == "self" for row in rows)


def test_in_rounds_self_is_the_rounds_agent_and_rollouts_keep_the_episodes_member():
    rounds = ("method=savoir", "model=nano", "scale=laptop", "method.rounds=2", "train_partner=pool")
    task = build(*rounds, "method.credit.rollout_partner=train_partner")
    first, second = (stage for stage in in_order(task.stages) if isinstance(stage, Credit))
    clone, later, members = first.episodes.player, second.episodes.player, second.episodes.partner.members
    assert clone != later
    assert (members["clone"], members["self"], members["past"].rounds) == (clone, later, (clone, later))
    assert [second.cast.against(name).players[1] for name in ("clone", "self")] == [clone, later]


def test_adapters_share_one_base_and_speak_as_they_do_alone(tiny_model):
    base, ids = local(tiny_model()), torch.tensor([[3, 4, 5]])
    stages = (replace(stage_of("cloning", base, steps=1), seed=seed) for seed in (1, 2))
    models = [base.with_weights(trained(stage)) for stage in stages]
    networks = list(map(frozen.load, models))
    first, second = ({name: p.data_ptr() for name, p in one.named_parameters()} for one in networks)
    assert all((first[name] == second[name]) == ("lora_" not in name) for name in first)
    logits = [network(ids).logits for network in networks]
    assert not torch.equal(*logits)
    assert all(
        torch.equal(found, loading.load_frozen(m)(ids).logits)
        for found, m in zip(logits, models, strict=True)
    )
    one, other = (loaded.memory.resting for loaded in memory.frozen(models))
    assert one - other == base.weight_bytes()


def test_a_step_plays_a_checkpoint_from_before_its_sampling_began(tiny_model, tmp_path, monkeypatch):
    class Folder:
        def __init__(self, model):
            self.name = model.name

        async def sample(self, request, count):
            return [self.name.rpartition("/")[2]]

    start = local(tiny_model())
    monkeypatch.setattr(type(start), "new_decoder", lambda model: Folder(model))
    past = PastPolicies(start, 3, GrpoSettings(steps=60, staleness=2), 0, tmp_path)
    played = [asyncio.run(past.at(step).generate(Request([user("")], 1))) for step in range(60)]
    assert past.saved_at == [20, 40]
    assert set(played[:23]) == {"qwen2"} and set(played[23:43]) == {"qwen2", "past-20"}
    assert set(played[43:]) == {"qwen2", "past-20", "past-40"}
