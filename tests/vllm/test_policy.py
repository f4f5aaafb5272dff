"""What a real vLLM samples and reports, against transformers' own forward pass."""

import asyncio
import shutil
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file, save_file

from socialexp.models.local import loading
from socialexp.models.local.engine import Vllm
from socialexp.models.local.model import LocalModel
from socialexp.models.local.vllm.client import Client
from socialexp.models.messages import Request, user
from socialexp.models.rating import Scale
from socialexp.training.engine.weights import save_network
from socialexp.training.rl.vllm_live import following
from tests.tiny import save_tiny_model

pytestmark = pytest.mark.vllm

WIDE = {"hidden_size": 128, "head_dim": 32}
# The prompt fills several blocks of vLLM's prefix cache, which a stale entry would come from.
REQUEST = Request([user("What is your price for this? " * 40)], 12, temperature=0.7)


@pytest.fixture
def model(stored_model, url):
    return LocalModel(name=str(stored_model("turns")), engine=Vllm(url=url))


@torch.no_grad()
def learners(network, replies):
    """The log-probabilities of the replies' tokens under the network."""
    found = []
    for reply in replies:
        logits = network(torch.tensor([reply.prompt_ids + reply.token_ids])).logits[0].float()
        logs = (logits[reply.prompt_tokens - 1 : -1] / REQUEST.temperature).log_softmax(1)
        found.append(logs[range(len(logs)), reply.token_ids])
    return torch.cat(found)


def servers(replies):
    return torch.tensor([value for reply in replies for value in reply.logprobs])


@torch.no_grad()
def update(network, size):
    for name, weight in network.named_parameters():
        if weight.requires_grad and "lora_A" not in name:
            weight += size * torch.randn_like(weight)


def draw(sampler, count=8):
    return asyncio.run(sampler.sample(REQUEST, count))


def test_it_replies_and_rates_as_the_local_decoder_does(model, tmp_path):
    network = loading.load_trainable(model, seed=0)
    update(network, 0.05)
    save_network(network, model, tmp_path / "adapter")
    greedy = replace(REQUEST, temperature=0)
    scales = {"goal": Scale(low=0, high=10, question="Met?"), "wide": Scale(low=-30, high=30, question="So?")}

    async def answers(role):
        ratings, reply = await asyncio.gather(role.rate(greedy.messages, scales), role.generate(greedy))
        return reply.token_ids, [rating.score for rating in ratings.values()]

    seen = []
    for served in (model, replace(model, name=str(tmp_path / "adapter"))):
        (tokens, scores), ours = (
            asyncio.run(answers(served)),
            asyncio.run(answers(replace(served, engine=None))),
        )
        assert (tokens, scores) == (ours[0], pytest.approx(ours[1], abs=1e-3))
        seen.append(scores)
    assert seen[0] != pytest.approx(seen[1], abs=1e-2)


def test_truncation_is_the_requests_alone(model):
    sampler = following(loading.load_trainable(model, seed=0), model)

    def first_tokens(**truncation):
        request = replace(REQUEST, max_tokens=1, temperature=2.0, **truncation)
        return {reply.token_ids for reply in asyncio.run(sampler.sample(request, 64))}

    assert len(first_tokens()) > 3 >= len(first_tokens(top_k=3)) > len(first_tokens(top_p=1e-6)) == 1
    assert draw(sampler) == [replace(a, logprobs=pytest.approx(a.logprobs, abs=1e-4)) for a in draw(sampler)]
    assert len(set(asyncio.run(sampler.sample(replace(REQUEST, temperature=0), 3)))) == 1


@pytest.mark.parametrize("size", [0.05, 1e-4])
def test_the_served_policy_follows_each_update(model, url, job, size):
    network, before = (loading.load_trainable(model, seed=0).eval() for _ in range(2))
    old = following(network, model)
    draw(old)
    update(network, size)
    replies = draw(following(network, model))
    change = (learners(network, replies) - learners(before, replies)).abs().mean()
    gap = (learners(network, replies) - servers(replies)).abs().mean()
    print(f"B of {size}: the update moves a log-probability by {change:.1e}; the gap is {gap:.1e}")
    assert gap < min(1e-4, change / 20)

    replies = draw(old)  # The earlier version is still served, as it was.
    torch.testing.assert_close(servers(replies), learners(before, replies), atol=1e-4, rtol=0)
    asyncio.run(job.release())
    assert len(asyncio.run(Client(url).models())) == 1


def test_a_qwen_in_bfloat16_gets_its_adapter_also_on_reloaded_weights(engine, job, tmp_path):
    save_tiny_model(tmp_path / "first", "qwen2", **WIDE)
    second = shutil.copytree(tmp_path / "first", tmp_path / "second") / "model.safetensors"
    save_file({name: w + 0.05 * torch.randn_like(w) for name, w in load_file(second).items()}, second)
    for base in ("first", "second"):
        model = LocalModel(name=str(tmp_path / base), dtype="bfloat16", engine=engine)
        network, before = (loading.load_trainable(model, seed=0).eval() for _ in range(2))
        update(network, 0.05)
        replies = draw(following(network, model), 32)
        change = (learners(network, replies) - learners(before, replies)).abs().mean()
        gap = (learners(network, replies) - servers(replies)).abs().mean()
        print(f"bfloat16: the update moves a log-probability by {change:.1e}; the gap is {gap:.1e}")
        assert gap < change / 10
        asyncio.run(job.release())
    assert len(list(job.cache_dir.glob("vllm/*.log"))) == 1


def test_whole_weights_follow_each_update_on_one_server(engine, job, tmp_path):
    save_tiny_model(tmp_path / "model", "llama", **WIDE)  # Its embeddings are tied, and saved once.
    model = LocalModel(name=str(tmp_path / "model"), lora=None, engine=engine)
    network, before = (loading.load_trainable(model, seed=0).eval() for _ in range(2))
    for _ in range(3):
        update(network, 0.02)
        replies = draw(following(network, model))
        torch.testing.assert_close(servers(replies), learners(network, replies), atol=1e-4, rtol=0)
        assert (servers(replies) - learners(before, replies)).abs().mean() > 0.05

    asyncio.run(job.release())  # The next stage's weights take the server over.
    replies = [asyncio.run(model.generate(REQUEST))]
    torch.testing.assert_close(servers(replies), learners(before, replies), atol=1e-4, rtol=0)
    assert len(list(job.cache_dir.glob("vllm/*.log"))) == 1
