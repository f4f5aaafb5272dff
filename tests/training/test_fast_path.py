"""What the packed passes compute, and what they never compute twice or hold at once."""

import math
import random
from contextlib import contextmanager

import pytest
import torch
import transformers
from torch.utils._python_dispatch import TorchDispatchMode

from socialexp.models.local import loading
from socialexp.models.local.tokens import prompt_ids, reply_ids
from socialexp.models.messages import Reply, Request, user
from socialexp.pipeline import store
from socialexp.pipeline.component import component
from socialexp.training.engine import heads, prefix_tree
from socialexp.training.engine.packing import Tree, packed_attention
from socialexp.training.rl.micro_batches import GroupPass
from socialexp.training.rl.objective import Experience, Group, Objective
from socialexp.training.rl.settings import GrpoSettings
from tests.training import toys
from tests.training.toys import local, stage_of, trained

LONG = [user("the story " * 100)]


@contextmanager
def tokens_read():
    """The number of tokens in every forward pass of any network."""
    counts = []

    def count(module, inputs):
        if isinstance(module, torch.nn.Embedding):
            counts.append(inputs[0].numel())

    with torch.nn.modules.module.register_module_forward_pre_hook(count):
        yield counts


@component
class LongPrompt(Objective):
    def states(self):
        return [0]

    async def experience(self, state, sampler, step):
        return Experience([Group(await sampler.sample(Request(LONG, 4), 6), [1.0, -1.0] * 3)])


def test_a_prompt_is_read_once_each_by_sampler_reference_and_policy(tiny_model):
    with tokens_read() as counts:
        stage = trained(stage_of("grpo", local(tiny_model()), LongPrompt(), steps=1, states_per_step=1))
    point = store.curves(stage)[1]
    assert point["prompt_tokens"] > 200
    assert sum(counts) == pytest.approx(3 * (point["prompt_tokens"] + 6 * (point["completion_tokens"] - 1)))


def test_a_reward_model_reads_a_prompt_once(tiny_model):
    stage = trained(stage_of("regression", local(tiny_model()), steps=2))
    texts, tokenizer = ["a deal", "no", "she will know"], loading.load_tokenizer(stage.model)
    with tokens_read() as counts:
        together = toys.score(stage, LONG, texts)
    assert counts == [
        len(prompt_ids(tokenizer, LONG, False)) + sum(len(reply_ids(tokenizer, t)) for t in texts)
    ]
    assert together == pytest.approx([toys.score(stage, LONG, [text])[0] for text in texts], abs=1e-5)
    assert len(set(together)) == 3


def test_logits_exist_only_a_few_rows_at_a_time(tiny_model, monkeypatch):
    network = transformers.AutoModelForCausalLM.from_pretrained(tiny_model())
    vocabulary, rows, saved = network.config.vocab_size, [], []
    monkeypatch.setitem(heads.LOGITS_AT_ONCE, "cpu", 8 * vocabulary)

    def is_logits(tensor):
        return (
            isinstance(tensor, torch.Tensor) and tensor.shape[-1:] == (vocabulary,) and tensor.shape[0] != 32
        )

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments=(), options=None):
            result = function(*arguments, **options or {})
            if is_logits(result):
                rows.append(result.numel() // vocabulary)
            return result

    keeping = torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(is_logits(t)) or t, lambda t: t)
    with Watch(), keeping, packed_attention(network):
        heads.log_probs(
            network, [Tree([5] * 30, [[token] * 25 for token in range(4)])], [1.0]
        ).sum().backward()
    assert max(rows) == 8
    assert saved
    assert not any(saved)


def test_tokens_on_which_prompts_or_completions_agree_are_read_once(tiny_model):
    network = transformers.AutoModelForCausalLM.from_pretrained(tiny_model())
    history = list(range(10, 30))
    plans = Tree([*history, 1], [[5, 6, 7], [5, 6, 7], [5, 8, 9]])
    replies = Tree([*history, 2, 3], [[5, 6], [4, 6]])
    with tokens_read() as counts, packed_attention(network):
        heads.log_probs(network, [plans, replies], [1.0, 1.0])
    # No completion's last token is read: 1, 5, 6 and 8 of the plans; 2, 3, 5 and 4 of the replies.
    assert counts == [len(history) + 4 + 4]


@pytest.mark.parametrize("seed", range(8))
def test_any_trees_give_the_values_and_gradients_of_plain_rows(tiny_model, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(prefix_tree, "SMALL_BLOCK", rng.choice([0, 384]))
    window = {"use_sliding_window": True, "sliding_window": 9, "layer_types": ["sliding_attention"] * 2}
    network = transformers.AutoModelForCausalLM.from_pretrained(tiny_model(), **window if seed % 2 else {})

    def tokens(least, most):
        return rng.choices([4, 5], k=rng.randint(least, most))

    starts = sorted(rng.choices([tokens(1, 12), tokens(1, 12)], k=5))
    forest = [Tree(start + tokens(0, 4), [tokens(1, 9) for _ in range(4)]) for start in starts]
    plain = torch.cat([toys.plain_log_probs(network, t.trunk, b) for t in forest for b in t.branches])
    with packed_attention(network):
        packed = heads.log_probs(network, forest, [1.0] * len(forest))
    torch.testing.assert_close(packed, plain)
    mix, weights = torch.linspace(-1, 1, len(plain)), list(network.parameters())
    gradients = [torch.autograd.grad(values @ mix, weights) for values in (packed, plain)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


def test_a_sliding_window_is_kept(tiny_model):
    window = {"use_sliding_window": True, "sliding_window": 6, "layer_types": ["sliding_attention"] * 2}
    network = transformers.AutoModelForCausalLM.from_pretrained(tiny_model(), **window)
    trunk, branches = list(range(10, 19)), [[4, 5], [6, 7, 8], list(range(30, 45))]
    expected = torch.cat([toys.plain_log_probs(network, trunk, branch) for branch in branches])
    with packed_attention(network):
        torch.testing.assert_close(heads.log_probs(network, [Tree(trunk, branches)], [1.0]), expected)


def test_an_external_samplers_mismatch_weights_each_token_up_to_the_cap(tiny_model):
    network = transformers.AutoModelForCausalLM.from_pretrained(tiny_model())
    exact = toys.plain_log_probs(network, [5, 6], [7, 8, 9]).tolist()
    reported = tuple(value - math.log(ratio) for value, ratio in zip(exact, [0.5, 2, 10], strict=True))
    group = Group([Reply("", prompt_ids=(5, 6), token_ids=(7, 8, 9), logprobs=reported)], [1.0])
    with packed_attention(network):
        loss = GroupPass([group]).loss(network, GrpoSettings(importance_cap=3), step_tokens=3)
    assert loss.item() == pytest.approx(-(0.5 + 2 + 3) / 3, abs=1e-5)
