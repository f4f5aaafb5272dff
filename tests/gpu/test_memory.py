"""Measured peaks against the formula of docs/clusters.md, with the settings of that page's tables.

A GPU that is too small for a whole model gets as many of its layers as fit, and the formula for those.
"""

import dataclasses
import random
import shutil

import pytest
import torch
import transformers

from perf import shapes
from socialexp.models.local import devices, loading
from socialexp.models.local.devices import GIB
from socialexp.models.local.model import LocalModel
from socialexp.models.local.settings import RESERVED_KV_GIB, Lora
from socialexp.models.local.tokens import prompt_ids
from socialexp.models.messages import Request, user
from socialexp.pipeline.component import component
from socialexp.pipeline.ranks import Trainer
from socialexp.pipeline.work import together
from socialexp.training.engine import peaks, sizing
from socialexp.training.reward_model.stage import RewardModel
from socialexp.training.rl.objective import Experience, Group, Objective
from tests.gpu import memory
from tests.gpu.sizes import DEVICE, sized
from tests.training.toys import stage_of, trained

TOKENS = sized(4096, memory.TOKENS)
CHANGES = sized({}, memory.SMALL)
KV_GIB = sized(RESERVED_KV_GIB, 1e-4)
TOLERANCE = 0.15
USABLE = 0.75
"""The share of the device that a calculated peak may take. The rest is for its error, and for CUDA."""


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("qwen2.5-0.5b", 494_032_768),
        ("qwen2.5-7b", 7_615_616_512),
        ("qwen3-0.6b", 596_049_920),
        ("qwen3-4b", 4_022_468_096),
    ],
)
def test_a_shape_has_the_published_number_of_parameters(name, count):
    with torch.device("meta"):
        assert transformers.AutoModelForCausalLM.from_config(shapes.config(name)).num_parameters() == count


def supervised(shape, model):
    return peaks.supervised(shape, model, Trainer(), TOKENS, DEVICE)


def rl(shape, model):
    return peaks.rl(shape, model, Trainer(), TOKENS, DEVICE) + sizing.reward_model(shape, model).peak


@pytest.fixture
def fitted(tmp_path, record):
    """Saves the deepest model of a shape for which `formula` fits the device, and returns it."""

    def save(name, formula, **settings):
        whole = sizing.Shape.of(shapes.config(name, **CHANGES).to_dict())
        for layers in range(whole.layers, 0, -1):
            kv_gib = KV_GIB * layers / whole.layers  # So that the same tokens fill it.
            model = LocalModel(name=str(tmp_path / "model"), device=DEVICE, kv_cache_gib=kv_gib, **settings)
            needed = formula(dataclasses.replace(whole, layers=layers), model)
            if needed < USABLE * devices.memory(devices.resolve(DEVICE)):
                record(layers=layers, of=whole.layers)
                shapes.save(name, tmp_path / "model", DEVICE, **CHANGES | {"num_hidden_layers": layers})
                return model
        pytest.fail(f"One layer of {name} needs {needed / GIB:.0f} GiB. Use a GPU of 16 GiB or more.")

    yield save
    shutil.rmtree(tmp_path)  # A whole 7B model takes 15 GB.


@pytest.mark.parametrize(
    ("name", "tuning", "dtype"),
    [
        ("qwen2.5-7b", "lora", "bfloat16"),
        ("qwen3-4b", "full", "bfloat16"),
        *sized([("qwen3-4b", "lora", "bfloat16")], [("qwen2.5-7b", t, "float32") for t in ("lora", "full")]),
    ],
)
def test_the_peak_of_supervised_training(fitted, record, name, tuning, dtype):
    lora = Lora() if tuning == "lora" else None
    model = fitted(name, supervised, lora=lora, dtype=dtype, gradient_checkpointing=dtype == "bfloat16")
    calculated, measured = memory.supervised_peaks(model, TOKENS)
    record(calculated_gib=calculated / GIB, measured_gib=measured / GIB)
    assert calculated == pytest.approx(measured, rel=TOLERANCE)


@component
class Filling(Objective):
    """Fills the sampler's caches, asks the reward model, and gives the learner one full micro-batch."""

    reward_model: RewardModel
    words: int
    prompts: int

    def states(self):
        return [0]

    def request(self, seed, reply_tokens):
        text = " ".join(random.Random(seed).choices(("the", "a", "is", "to"), k=self.words))
        return Request([user(f"the {text}")], reply_tokens, seed=seed)

    async def experience(self, state, sampler, step):
        request = self.request(step.index, TOKENS // 6 // 8)
        replies = await sampler.sample(request, 8)
        await self.reward_model.score(request.messages, ["a deal"])
        await together(sampler.sample(self.request(10 + n, 2), 1) for n in range(self.prompts))
        return Experience([Group(replies, [1.0, -1.0] * 4)])


@pytest.mark.parametrize("name", ["qwen2.5-7b", *sized(["qwen3-4b"], [])])
def test_the_peak_of_rl_beside_a_reward_model(fitted, record, name):
    model = fitted(name, rl, dtype="bfloat16", gradient_checkpointing=True)
    shape, reward_model = sizing.shape_of(model), trained(stage_of("regression", model, steps=1))
    frame = len(prompt_ids(loading.load_tokenizer(model), [user("the")], False))
    words, token_bytes = TOKENS - TOKENS // 6 - frame, 2 * 2 * shape.layers * shape.keys
    prompts = 1 + int(2 * model.kv_cache_bytes() / token_bytes / words)
    objective = Filling(reward_model=reward_model, words=words, prompts=prompts)
    stage = stage_of("grpo", model, objective, steps=2, states_per_step=1, micro_batch_tokens=TOKENS)
    with memory.peak_on(DEVICE) as peak:
        trained(stage)
    calculated = rl(shape, model)
    print(f"calculated {calculated / 2**20:.1f} MiB, measured {peak.bytes / 2**20:.1f} MiB")
    record(calculated_gib=calculated / GIB, measured_gib=peak.bytes / GIB)
    assert calculated == pytest.approx(peak.bytes, rel=TOLERANCE)
