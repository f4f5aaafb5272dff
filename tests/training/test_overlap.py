"""Judging beside sampling and updates: stale samples, their correction, stops, and refills."""

import asyncio
import dataclasses
import threading
from collections import Counter
from collections.abc import Callable

import pytest
import torch
import transformers

from socialexp.errors import Failure, Stopped, UserError
from socialexp.methods.reward import Reward
from socialexp.models.api.model import ApiModel
from socialexp.models.local import loading
from socialexp.models.local.engine import Vllm
from socialexp.models.messages import Reply, Request
from socialexp.pipeline import store
from socialexp.pipeline.component import component, unkeyed
from socialexp.pipeline.ranks import Ranks, Trainer
from socialexp.pipeline.runtime import Runtime
from socialexp.pipeline.usage import Calls
from socialexp.pipeline.work import together
from socialexp.training.engine.optimizers import PlainOptimizer
from socialexp.training.reward_model.scorer import Scorer
from socialexp.training.rl import vllm_live
from socialexp.training.rl.arrivals import arrivals
from socialexp.training.rl.objective import Experience, Group, Objective
from socialexp.training.rl.sampling import Collector
from socialexp.training.rl.settings import GrpoSettings
from socialexp.training.rl.validation import Validation, ValidationSettings
from tests.training import toys
from tests.training.test_checkpoints import stopped, uninterrupted
from tests.training.toys import EvenTokens, local, plain_log_probs, prompt, saved_weights, stage_of, trained

PATIENCE = 20  # Seconds after which something that never comes fails its test.
TEMPERATURE = 0.7


@component
class Recorded(Objective):
    """Hands each step's group to `drawn`. Every other step is late, which must change nothing."""

    drawn: Callable = unkeyed(lambda step, group: None)

    def states(self):
        return [0, 1, 2]

    async def experience(self, state, sampler, step):
        await asyncio.sleep(0.03 * (step.index % 2))
        replies = await sampler.sample(Request(prompt(state), 4, TEMPERATURE, step.seed), 4)
        group = Group(replies, step.advantages([sum(r.token_ids) % 7 for r in replies]), TEMPERATURE)
        self.drawn(step.index, group)
        return Experience([group])


class Reported(Recorded):
    samples_once = True


def log_probs(network, reply):
    logits = network(torch.tensor([reply.prompt_ids + reply.token_ids])).logits[
        0, len(reply.prompt_ids) - 1 : -1
    ]
    return (logits / TEMPERATURE).log_softmax(1)[range(len(reply.token_ids)), reply.token_ids]


@pytest.fixture
def updates(monkeypatch):
    """The weights before each update, and its gradients."""
    found, step = [], PlainOptimizer.step

    def recording(self, rate):
        named = self.trainable.items()
        found.append(({n: p.detach().clone() for n, p in named}, {n: p.grad.clone() for n, p in named}))
        return step(self, rate)

    monkeypatch.setattr(PlainOptimizer, "step", recording)
    return found


def network_with(folder, weights):
    network = transformers.AutoModelForCausalLM.from_pretrained(folder)
    network.load_state_dict(weights)
    return network


@pytest.mark.parametrize(("kind", "staleness"), [(Recorded, 1), (Reported, 2)])
def test_stale_samples_come_from_the_stated_weights_and_are_corrected_for(
    tiny_model, updates, kind, staleness
):
    groups, model = {}, local(tiny_model(), lora=False)
    settings = {"states_per_step": 1, "kl": 0, "learning_rate": 0.01, "importance_cap": 1.5}
    stage = stage_of("grpo", model, kind(drawn=groups.__setitem__), staleness=staleness, **settings)
    curves = store.curves(trained(stage))

    assert len(updates) == 4
    for step, (weights, gradients) in enumerate(updates):
        now, then = (network_with(tiny_model(), w) for w in (weights, updates[max(0, step - staleness)][0]))
        replies = groups[step].replies
        assert all(bool(reply.logprobs) == (kind is Reported) for reply in replies)
        ours, theirs = (torch.cat([log_probs(each, reply) for reply in replies]) for each in (now, then))
        if kind is Reported:
            assert [p for reply in replies for p in reply.logprobs] == pytest.approx(
                theirs.tolist(), abs=1e-4
            )
        lengths = torch.tensor([len(reply.token_ids) for reply in replies])
        advantages = torch.tensor(groups[step].advantages).repeat_interleave(lengths)
        ratios = (ours - theirs).detach().exp()
        (-ratios.clamp(max=1.5) * advantages * ours).mean().backward()
        torch.testing.assert_close(
            gradients, {n: p.grad for n, p in now.named_parameters()}, atol=1e-4, rtol=1e-3
        )
        expected = {
            "gap": ratios.log().abs(),
            "kl": ratios - 1 - ratios.log(),
            "capped": (ratios > 1.5).float(),
        }
        for name, values in expected.items():
            assert curves[step + 1][f"sampler/{name}"] == pytest.approx(values.mean().item(), abs=1e-4)
    assert curves[4]["sampler/gap"] > 0.05
    assert any(point["sampler/capped"] for point in curves.values())


def test_the_next_step_is_drawn_and_judged_while_the_update_runs(tiny_model, monkeypatch, server):
    updating, judged, step = threading.Event(), threading.Event(), PlainOptimizer.step

    def waiting(self, rate):
        updating.set()
        assert judged.wait(PATIENCE)
        return step(self, rate)

    class Late(EvenTokens):
        async def experience(self, state, sampler, step):
            experience = await super().experience(state, sampler, step)
            if step.index == 1:
                assert await asyncio.to_thread(updating.wait, PATIENCE)
                await ApiModel(name="any").complete(Request(prompt(0), 5))
                await sampler.sample(Request(prompt(1), 3), 2)
                judged.set()
            return experience

    monkeypatch.setattr(PlainOptimizer, "step", waiting)
    stage = trained(stage_of("grpo", local(tiny_model()), Late(), steps=2, states_per_step=1, staleness=1))
    assert store.record(stage)["figures"]["updates"] == 2


@pytest.mark.parametrize(
    ("kind", "staleness", "stop", "lora", "dtype"),
    [(EvenTokens, 1, 3, True, "float32"), (toys.EvenTokensOnce, 2, 1, False, "bfloat16")],
)
def test_a_stopped_run_with_steps_under_way_resumes_to_the_same_result(
    tiny_model, tmp_path, job, kind, staleness, stop, lora, dtype
):
    model = local(tiny_model(), lora, dtype=dtype, gradient_checkpointing=lora)
    stage = stage_of("grpo", model, kind(troubles=True), steps=5, staleness=staleness, refills=1)
    weights, curves, figures = uninterrupted(stage, tmp_path)
    (folder,) = stopped(stage, job, stop).iterdir()
    assert len(list(folder.glob("sampling-*"))) == staleness
    trained(stage)
    torch.testing.assert_close(saved_weights(stage.folder), weights, atol=0, rtol=0)
    assert (store.curves(stage), store.record(stage)["figures"]) == (curves, figures)


def test_a_checkpoint_without_its_older_weights_is_refused(tiny_model, job):
    stage = stage_of("grpo", local(tiny_model()), staleness=1)
    (folder,) = stopped(stage, job, 2).iterdir()
    (folder / "sampling-2.safetensors").unlink()
    with pytest.raises(UserError, match="step-00000002 is damaged"):
        trained(stage)


@pytest.fixture
def engine(monkeypatch):
    """Stands in for vLLM. It lists the weights that it is sent, and those that are retired."""
    events = []

    class Adapter(vllm_live.Version):
        def __init__(self, network, model):
            decoder = loading.decoder(dataclasses.replace(model, engine=None), network)
            decoder.reports_logprobs, self.sample = True, decoder.sample
            self.mark = sum(p.sum().item() for p in network.parameters() if p.requires_grad)
            events.append(("open", self.mark))

        def retire(self):
            events.append(("close", self.mark))

    monkeypatch.setattr(vllm_live, "following", Adapter)
    monkeypatch.setattr(Vllm, "check", lambda self: None)
    return events


@component
class Greedy(Validation):
    headline = "goal"

    def items(self):
        return [0]

    async def metrics(self, item, model):
        reply = await model.complete(Request(prompt(item), max_tokens=6, temperature=0))
        return {"goal": float(sum(reply.text.encode()))}


@pytest.mark.parametrize("staleness", [0, 1])
def test_an_engine_gets_each_steps_weights_and_retires_them(tiny_model, updates, engine, staleness):
    own = stage_of("grpo", local(tiny_model()), EvenTokens(), steps=3, staleness=staleness)
    other = dataclasses.replace(own, model=local(tiny_model(), engine=Vllm()))
    curves = store.curves(trained(other))
    a, b, c = (sum(weight.sum().item() for weight in weights.values()) for weights, _ in updates)
    assert (
        engine
        == [
            [("open", a), ("close", a), ("open", b), ("close", b), ("open", c), ("close", c)],
            [("open", a), ("open", a), ("close", a), ("open", b), ("close", a), ("close", b)],
        ][staleness]
    )
    assert (curves[3]["sampler/gap"] > 1e-3) == bool(staleness)
    torch.testing.assert_close(
        saved_weights(other.folder), saved_weights(trained(own).folder), atol=1e-4, rtol=0
    )


@pytest.mark.parametrize("error", [UserError("The key is wrong."), Stopped("The budget is spent.")])
def test_an_error_ahead_ends_the_run_at_its_own_step_with_nothing_left_open(tiny_model, engine, error):
    abandoned = []

    class Failing(EvenTokens):
        async def experience(self, state, sampler, step):
            if step.index == 2:
                raise error
            if step.index > 2:
                try:
                    await asyncio.sleep(PATIENCE)
                finally:
                    abandoned.append(step.index)
            return await super().experience(state, sampler, step)

    settings = {"steps": 6, "states_per_step": 1, "staleness": 2}
    stage = stage_of("grpo", local(tiny_model(), engine=Vllm()), Failing(), **settings)
    with pytest.raises(type(error), match=str(error)):
        trained(stage)
    assert [p.name for p in stage.folder.with_suffix(".partial").glob("checkpoints/*")] == ["step-00000002"]
    assert sorted(abandoned) == [3, 4]
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("learner")]


def test_validation_scores_the_live_weights(tiny_model, updates):
    model = local(tiny_model(), lora=False)
    stage = stage_of("grpo", model, EvenTokens(), steps=3, staleness=1, learning_rate=0.03)
    stage = trained(dataclasses.replace(stage, validation=Greedy(settings=ValidationSettings(every=1))))
    expected = []
    for weights, _ in updates:
        decoder = loading.decoder(model, network_with(tiny_model(), weights))
        expected += asyncio.run(stage.validation.share(decoder))
    assert [{"goal": store.curves(stage)[step]["validation/goal"]} for step in range(3)] == expected
    assert len({row["goal"] for row in expected}) == 3


def test_staleness_is_refused_under_zero_3(tiny_model, tmp_path):
    stage = stage_of("grpo", local(tiny_model()), staleness=1)
    with Runtime(tmp_path, Trainer(zero_stage=3)).active(), pytest.raises(UserError, match="trainer=zero2"):
        stage.check()


def test_staleness_is_refused_for_an_engine_that_is_sent_whole_weights(tiny_model):
    with pytest.raises(UserError, match="only as adapters"):
        stage_of("grpo", local(tiny_model(), lora=False, engine=Vllm()), staleness=1).check()


# Refills


@component
class EveryThird(Objective):
    """Only every third state has signal, and each sample's one token is its state."""

    seen: Callable = unkeyed(lambda state, seed: None)

    def states(self):
        return list(range(60))

    async def experience(self, state, sampler, step):
        self.seen(state, step.seed)
        if state % 6 == 1:
            raise Failure("the judge failed")
        rewards = [0.0, float(state % 3 == 0)]
        replies = [Reply("", prompt_ids=(5,), token_ids=(state,))] * 2
        return Experience([Group(replies, step.advantages(rewards))], {"reward": rewards})

    def calls(self, states):
        return [Calls("judge", "any", states, 1, 1, None)]


def collected(refills, ranks, folder):
    """The states and seeds that a step draws, the states that it trains on, and its counts."""
    seen, kept, counts = [], [], Counter()
    objective = EveryThird(seen=lambda *drawn: seen.append(drawn))
    collector = Collector(objective, objective.states(), GrpoSettings(states_per_step=12, refills=refills), 0)
    for rank in range(ranks):
        with Runtime(folder, ranks=Ranks(rank, ranks)).active():
            samples = asyncio.run(collector.samples(1, None))
        kept += [group.replies[0].token_ids[0] for each in samples.passes for group in each.groups]
        counts.update(samples.counts)
    return seen, sorted(kept), counts


def test_states_without_signal_are_replaced_up_to_the_limit(tmp_path):
    first, _, _ = collected(0, 1, tmp_path)
    seen, kept, counts = collected(2, 1, tmp_path)
    states, rounds, size = [state for state, _ in seen], [], 12
    for _ in range(3):
        rounds.append(states[:size])
        states, size = states[size:], sum(state % 3 > 0 for state in rounds[-1])
    assert not states
    assert 0 < size < len(rounds[2]) < len(rounds[1]) < 12
    assert seen[:12] == first
    assert len({seed for _, seed in seen}) == len(seen)
    with_signal = [state for state, _ in seen if state % 3 == 0]
    assert kept == sorted(with_signal + [state for state in rounds[2] if state % 3 and state % 6 != 1])
    assert (counts["refills"], counts["unfilled"]) == (len(seen) - 12, size)
    assert (counts["states"], counts["tokens"]) == (len(seen), 2 * len(kept))


def test_refills_do_not_depend_on_the_number_of_ranks(tmp_path):
    (seen, *rest), (seen_by_five, *rest_of_five) = (collected(3, ranks, tmp_path) for ranks in (1, 5))
    assert (sorted(seen), rest) == (sorted(seen_by_five), rest_of_five)


def test_refills_are_planned_for_and_drawn_as_curves(tiny_model):
    seen = []
    objective = EveryThird(seen=lambda state, _: seen.append(state))
    stage = stage_of("grpo", local(tiny_model()), objective, steps=1, states_per_step=6, refills=2)
    assert [calls.count for calls in stage.calls()] == [18]
    point, scored = store.curves(trained(stage))[1], [state for state in seen if state % 6 != 1]
    assert point["refills"] == len(seen) - 6 > 0
    assert point["unfilled"] == 6 - sum(state % 3 == 0 for state in seen)
    assert point["reward"] == pytest.approx(sum(state % 3 == 0 for state in scored) / len(scored) / 2)


# Rewards that start as samples finish


def test_the_decoder_delivers_each_sample_when_it_ends(tiny_model):
    model, delivered = local(tiny_model()), []
    decoder = loading.decoder(model, loading.load_frozen(model))
    decoder.stop_ids |= set(range(0, 384, 8))
    decoder.reports_logprobs, request = True, Request(prompt(0), 40)
    replies = asyncio.run(
        decoder.stream(request, 6, lambda *one: delivered.append((*one, decoder.batcher.tokens_read)))
    )
    assert sorted((index, reply) for index, reply, _ in delivered) == list(enumerate(replies))
    assert delivered[0][2] < delivered[-1][2]
    for reply in replies:
        exact = plain_log_probs(decoder.batcher.network, reply.prompt_ids, list(reply.token_ids))
        assert reply.logprobs == pytest.approx(exact.tolist(), abs=1e-4)


@component
class Calling(Reward):
    function: Callable

    async def score(self, state, sample):
        return self.function(sample)


def test_a_rewards_error_is_not_taken_for_a_cancellation_by_the_others():
    def broken(_):
        raise UserError("The key is wrong.")

    class Slow:
        async def sample(self, request, count):
            raise NotImplementedError

        async def stream(self, request, count, deliver):
            deliver(0, Reply("short"))
            await asyncio.sleep(PATIENCE)

    async def score():
        async with arrivals(Slow(), None, 2) as arriving:
            rewards = Calling(function=len), Calling(function=broken)
            await together(one.scores_on_arrival("mine", None, arriving, str) for one in rewards)

    with pytest.raises(UserError, match="key is wrong"):
        asyncio.run(score())


def test_the_event_loop_is_free_while_a_reward_model_scores(tiny_model, monkeypatch):
    stage = trained(stage_of("regression", local(tiny_model()), steps=1))
    scoring, answered = threading.Event(), threading.Event()
    expected, score = toys.score(stage, prompt(0), ["a deal"]), Scorer.score

    def waiting(*arguments):
        scoring.set()
        assert answered.wait(PATIENCE)
        return score(*arguments)

    async def call():
        await asyncio.to_thread(scoring.wait, PATIENCE)
        answered.set()

    monkeypatch.setattr(Scorer, "score", waiting)
    assert asyncio.run(together([stage.score(prompt(0), ["a deal"]), call()]))[0] == expected
