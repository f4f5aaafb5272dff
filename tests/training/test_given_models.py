"""Training from a user's adapter, and under a template that opens the reasoning or rewrites past turns."""

import asyncio
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from socialexp.errors import UserError
from socialexp.models.messages import Request, assistant, user
from socialexp.pipeline import store
from socialexp.training.examples import Example
from tests.models.test_loading import prefixed, rewrite, save_adapter
from tests.tiny import TURNS
from tests.training import toys
from tests.training.toys import local, stage_of, trained


def test_an_adapter_of_another_rank_is_refused_before_any_stage(tiny_model, tmp_path):
    save_adapter(tiny_model(), tmp_path / "adapter")
    with pytest.raises(UserError, match=r"model\.lora\.rank=4"):
        store.check([stage_of("cloning", local(tmp_path / "adapter", kv_cache_gib=0.01))])


def test_a_reward_model_that_would_not_load_whole_gives_no_score(tiny_model):
    stage = trained(stage_of("pairwise", local(tiny_model()), steps=1))
    rewrite(stage.folder / "reward_model/adapter_model.safetensors", prefixed("base_model.model."))
    with pytest.raises(UserError, match="does not fit its base model"):
        toys.score(stage, toys.prompt(0), ["a deal"])


def test_a_clone_closes_the_reasoning_that_its_template_opens(tiny_model, tmp_path):
    folder = shutil.copytree(tiny_model("qwen3"), tmp_path / "model")
    (folder / "chat_template.jinja").write_text(TURNS.replace("SWITCH", "<think>\n"))
    model = local(folder, lora=False, kv_cache_gib=0.01)
    clone = model.with_weights(trained(stage_of("cloning", model, steps=40, learning_rate=2e-2)))
    reply = asyncio.run(clone.generate(Request(toys.prompt(0), 16, temperature=0)))
    assert reply.visible.startswith("a deal")


def test_training_in_one_process_leaves_deepspeed_alone(tmp_path, pytestconfig):
    script = f"""
import sys
from pathlib import Path
from socialexp.models.local.nano import Architecture, NanoModel
from socialexp.pipeline.runtime import Runtime
from socialexp.training.sft.stage import cloned
from tests.training import toys

with Runtime(Path({str(tmp_path)!r})).active():
    model = NanoModel(name="nano", architecture=Architecture(layers=1), lora=None, device="cpu")
    like = toys.stage_of("cloning", model, steps=1)
    toys.trained(cloned(model, like.examples, like.settings, 0).trained)
assert "deepspeed" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=pytestconfig.rootpath, check=True)


@pytest.mark.parametrize(("architecture", "sequences"), [("qwen2", 3), ("qwen3", 9)])
def test_a_batch_counts_dialogues_under_any_template(tiny_model, architecture, sequences):
    examples = []
    for opening in ("story", "price", "price"):  # Two dialogues begin alike.
        chat = [user(opening)]
        for reply in ("a deal", "no", f"the answer was {len(examples)}"):
            examples.append(Example(chat, reply))
            chat = [*chat, assistant(reply), user("What?")]
    stage = stage_of("cloning", local(tiny_model(architecture)), steps=None, epochs=1, batch_size=1)
    figures = store.record(trained(replace(stage, examples=toys.Listed(items=tuple(examples)))))["figures"]
    assert (figures["steps"], figures["sequences"]) == (3, sequences)
