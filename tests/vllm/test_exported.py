"""A real vLLM loads an exported run by itself, with its tokenizer and chat template."""

import json
import subprocess

import pytest
import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM, AutoTokenizer

from socialexp.models.local.vllm import process
from tests.compose import run
from tests.pretrained import TRAINING

pytestmark = pytest.mark.vllm

CHAT = [
    {"role": "system", "content": "Haggle briefly over a used crib."},
    {"role": "user", "content": "Hello."},
]
SCRIPT = """
import json, sys
from vllm import LLM, SamplingParams

llm = LLM(sys.argv[1], dtype="float32", enforce_eager=True, max_model_len=256)
(output,) = llm.chat(json.loads(sys.argv[2]), SamplingParams(temperature=0, max_tokens=8, logprobs=0))
reply = output.outputs[0]
logs = [step[token].logprob for token, step in zip(reply.token_ids, reply.logprobs)]
json.dump([output.prompt_token_ids, list(reply.token_ids), logs], open(sys.argv[3], "w"))
"""


def test_vllm_gives_the_runs_probabilities(engine, stored_model, tmp_path):
    base = stored_model("turns")
    training = f"{TRAINING} method=cloning method.demonstrations=3 method.cloning.learning_rate=2e-2"
    trained = run(tmp_path, f"model.name='{base}'", *training.split())
    folder = run(tmp_path, "task=export", f"model.name='{trained}'") / "model"
    arguments = [engine.interpreter, "-c", SCRIPT, folder, json.dumps(CHAT), tmp_path / "reply.json"]
    done = subprocess.run(
        arguments, env=process.environment(engine), cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    prompt, reply, found = json.loads((tmp_path / "reply.json").read_text())

    def log_probabilities(network):
        with torch.no_grad():
            logits = network(torch.tensor([prompt + reply])).logits[0, len(prompt) - 1 : -1]
        return logits.log_softmax(-1)[range(len(reply)), reply].tolist()

    tokenizer, network = AutoTokenizer.from_pretrained(base), AutoModelForCausalLM.from_pretrained(base)
    assert (
        prompt
        == tokenizer.apply_chat_template(CHAT, add_generation_prompt=True, return_dict=True)["input_ids"]
    )
    assert found != pytest.approx(log_probabilities(network), abs=1e-2)
    adapted = PeftModel.from_pretrained(network, trained / "adapter")
    assert found == pytest.approx(log_probabilities(adapted), abs=1e-3)
