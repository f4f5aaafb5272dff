"""A model that reasons of its own accord: how it is sampled, and what its own thinking earns."""

import asyncio
import json
import shutil

import pytest

from socialexp.evaluation.questions import QuestionEvaluation
from socialexp.methods.social_r1.policy import FourStage
from socialexp.methods.social_r1.rewards import FormatReward
from socialexp.methods.social_r1.validation import QuestionValidation
from socialexp.models.api.model import ApiModel
from socialexp.models.messages import Reply, Sampling
from socialexp.pipeline import store
from socialexp.questions.asking import Voting
from socialexp.questions.false_belief.stories import FalseBelief
from socialexp.questions.policy import DirectAnswer, evaluation_sampling
from socialexp.questions.traces import read_trace
from socialexp.training.rl.objective import Step
from socialexp.training.rl.validation import ValidationSettings
from tests.fakes import FakeModel
from tests.social_r1.test_rewards import HONEST, ITEM, STAGES, Scripted, objective
from tests.training.toys import local

QUESTIONS = FalseBelief(split="test", size=2)
CARD = Sampling(0.6, top_p=0.95, top_k=20)


def test_only_a_model_that_would_reason_greedily_gets_its_makers_sampling(tiny_model, tmp_path):
    def sampling(model, policy):
        return evaluation_sampling(model, policy, QUESTIONS)

    qwen3 = tiny_model("qwen3")
    assert sampling(local(qwen3), FourStage()) == CARD
    assert sampling(local(qwen3, thinking=True), DirectAnswer()) == CARD
    assert sampling(local(qwen3), DirectAnswer()) is None
    assert sampling(local(qwen3), FourStage(temperature=0.3)) is None
    assert sampling(local(tiny_model("qwen2")), FourStage()) is None
    assert sampling(ApiModel(name="Qwen/Qwen3-4B-Instruct-2507"), FourStage()) is None

    own = shutil.copytree(qwen3, tmp_path / "own")
    (own / "generation_config.json").write_text(
        json.dumps({"do_sample": True, "temperature": 1.0, "top_k": 5})
    )
    assert sampling(local(own), FourStage()) == Sampling(1.0, top_k=5)


@pytest.mark.parametrize("name", ["Qwen/Qwen3-4B", "other"])
def test_an_evaluation_uses_that_sampling_and_records_it(server, name):
    model = ApiModel(name=name, dialect="vllm")
    stage = QuestionEvaluation(
        benchmark="any", questions=QUESTIONS, voting=Voting(), model=model, policy=FourStage(), seed=0
    )
    store.build([stage])
    sent = {(body["temperature"], body["top_p"], body["top_k"]) for body in server.requests}
    recorded = store.record(stage)["figures"]["protocol"].get("sampling")
    if name == "other":
        assert (sent, recorded) == ({(0, 1, -1)}, None)
    else:
        assert (sent, recorded) == ({(0.6, 0.95, 20)}, vars(CARD))


def test_validation_is_sampled_like_evaluation_and_training_is_not_truncated(tiny_model):
    seen = []
    validation = QuestionValidation(
        settings=ValidationSettings(),
        questions=QUESTIONS,
        policy=FourStage(),
        start=local(tiny_model("qwen3")),
    )
    asyncio.run(validation.metrics(ITEM, FakeModel(respond=lambda request: seen.append(request) or "B")))
    sampler = Scripted(*[HONEST] * 3)
    asyncio.run(objective().experience(ITEM, sampler, Step(0, 1, 0)))
    used = [(request.temperature, request.top_p, request.top_k) for request in (*seen, sampler.request)]
    assert used == [(0.6, 0.95, 20), (0.9, None, None)]


def format_score(text, **settings):
    return asyncio.run(FormatReward(**settings).score(ITEM, Reply(text)))


@pytest.mark.parametrize(
    "own",
    [
        "<think>\nLet me see.\n</think>\n\n",
        "<think>\n\n</think>\n\n",
        "<think>I must write <think>, and then <answer>A</answer>.</think>",
        "<think>Goal: mine</think>Here it is:\n",
    ],
)
def test_the_trace_and_the_format_reward_both_pass_over_a_models_own_thinking(own):
    assert read_trace(own + HONEST).stages == STAGES
    assert format_score(own + HONEST) == 1
    assert format_score(own + HONEST, allow_prose=False) == ("Here" not in own)


@pytest.mark.parametrize(
    "text",
    [
        HONEST + HONEST,
        "It is B. <think>Hmm.</think>" + HONEST,
        "It is B.</think>" + HONEST,
        "<think>Hmm.</think><think></think><answer>B</answer>",
        "<think>Hmm.</think>" + HONEST.removeprefix("<think>"),
    ],
)
def test_a_second_block_excuses_no_other_fault(text):
    assert format_score(text) == 0
