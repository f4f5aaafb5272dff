"""Whole runs through a real vLLM."""

import asyncio
import signal
import subprocess
from collections import Counter
from contextlib import suppress

import psutil
import pytest

from socialexp.io.files import load_json, load_jsonl
from socialexp.models.local import decoder
from socialexp.models.local.vllm.client import Client
from socialexp.models.local.vllm.served import ServedModel
from socialexp.pipeline import runtime
from tests.compose import cli, cli_arguments, run, wait_until
from tests.pretrained import CREDIT, DIALOGUE, FILTERED, PLANS, REASONING, SDPO, TRAINING

pytestmark = pytest.mark.vllm

EPISODES = f"{DIALOGUE} method=episode_grpo train_partner=clone"
VALIDATED = "method.validation.every=1 method.validation.size=2"
NANO = "model.architecture={layers:2,width:64,mlp_width:64,heads:2,kv_heads:1,vocabulary:768}"
METHODS = {
    "none": ("turns", "method=none scale=laptop benchmark.limit=2 partner=local judge=local", "evaluation"),
    "cloning": ("turns", f"{TRAINING} method=cloning method.demonstrations=3 partner=self", "evaluation"),
    "savoir": (
        "turns",
        f"""{CREDIT} method=savoir method.credit.rollouts=1 method.credit.rollout_agent=model
        method.credit.rollout_partner=model {VALIDATED}""",
        "episodes credit rl evaluation",
    ),
    "sotopia_rl": (
        "turns",
        f"{CREDIT} method=sotopia_rl train_partner=clone train_judge=local",
        "episodes credit rl evaluation",
    ),
    "episode_grpo": ("turns", f"{EPISODES} method.grpo.steps=4 method.grpo.staleness=1", "rl evaluation"),
    "turn_ppo": ("turns", f"{DIALOGUE} method=turn_ppo train_partner=clone", "rl evaluation"),
    "filtered_cloning": ("turns", f"{FILTERED} {VALIDATED} train_judge=local", "episodes rl evaluation"),
    "sdpo": ("turns", f"{SDPO} {VALIDATED} train_judge=local", "episodes pairs rl evaluation"),
    "lhrl_vgr": ("plans", PLANS.replace("model.lora=null", ""), "episodes rl evaluation"),
    "social_r1": ("reasoning", REASONING, "rl evaluation"),
}
"""Each method's model, its overrides, and stages that must generate."""


@pytest.fixture
def served(monkeypatch):
    """Counts each stage's requests to vLLM, and fails any use of the local decoder."""
    counts, complete = Counter(), ServedModel._complete

    def counting(*arguments, **options):
        counts[runtime.current().stage_name] += 1
        return complete(*arguments, **options)

    monkeypatch.setattr(ServedModel, "_complete", counting)
    monkeypatch.setattr(decoder.Decoder, "__init__", lambda *_, **__: pytest.fail("The local decoder ran."))
    return counts


def own_servers(engine):
    return "engine=vllm", f"engine.python='{engine.python}'", f"engine.args={list(engine.args)}"


def figures(folder, name):
    return next(s["figures"] for s in load_json(folder / "results.json")["stages"] if s["name"] == name)


def servers_of(job):
    return [child for child in psutil.Process(job).children(recursive=True) if is_running(child)]


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.parametrize("method", METHODS)
def test_a_method_generates_through_vllm_in_every_stage(method, engine, url, stored_model, served, tmp_path):
    start, overrides, stages = METHODS[method]
    where = ("engine=vllm", f"engine.url={url}") if start == "turns" else own_servers(engine)
    before = servers_of(None)
    folder = run(tmp_path, f"model.name='{stored_model(start)}'", *overrides.split(), *where)
    assert set(stages.split()) <= set(served)
    if "rl" in served:
        assert figures(folder, "rl")["updates"] > 0
    if "rl" in served and figures(folder, "rl").get("on_policy"):
        assert figures(folder, "rl")["failed_states"] == 0
        points = [
            point["metrics"]
            for path in tmp_path.glob("cache/stages/rl-*/curves.jsonl")
            for point in load_jsonl(path)
        ]
        gaps = [point["sampler/gap"] for point in points if "sampler/gap" in point]
        assert gaps and ("staleness" in overrides or max(gaps) < 1e-4)
    assert len(list(folder.glob("vllm/*.log"))) == (start != "turns")
    assert servers_of(None) == before and not (folder / ".scratch").exists()
    assert len(asyncio.run(Client(url).models())) == 1


def test_nano_plays_its_clone_from_a_second_server(engine, served, tmp_path):
    cloning = "method.cloning.steps=150 method.cloning.batch_size=8 method.cloning.learning_rate=0.015"
    overrides = f"{EPISODES} model=nano {NANO} {cloning} data.limit=32 method.demonstrations=32"
    overrides += " policy.dialogue.temperature=1.2"  # The clone knows these games by heart, and must vary.
    folder = run(tmp_path, *overrides.split(), *own_servers(engine))
    assert set(served) == {"rl", "evaluation"} and figures(folder, "rl")["updates"] > 0
    assert len(list(folder.glob("vllm/*.log"))) == 2


def test_a_killed_server_gives_a_clear_error_and_two_ranks_resume(engine, stored_model, tmp_path):
    folder, steps = tmp_path / "run", 12
    overrides = (f"model.name='{stored_model('turns')}'", *EPISODES.split(), *own_servers(engine))
    overrides += (f"method.grpo.steps={steps}", f"run_dir='{folder}'", "trainer.processes=2")

    def steps_done():
        return sum(
            len(path.read_text().split("\n")[1:]) for path in tmp_path.glob("cache/stages/rl-*/curves.jsonl")
        )

    arguments = cli_arguments(tmp_path, *overrides)
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as job:
        wait_until(lambda: steps_done() >= 2, job)
        started = servers_of(job.pid)
        [server] = [each for each in started if each.cmdline()[:2] == [engine.interpreter, "-m"]]
        server.send_signal(signal.SIGKILL)
        said = job.communicate()[0]
    assert job.returncode == 1 and "Traceback" not in said, said
    assert "The vLLM server has stopped answering" in said and "The server was killed by SIGKILL" in said
    assert str(folder / "vllm" / "rank0-server0.log") in load_json(folder / "job.json")["error"]
    assert not any(map(is_running, psutil.wait_procs(started, timeout=30)[1]))

    done = steps_done()
    assert f"rl: resuming after step {done} of {steps}" in cli(tmp_path, *overrides)
    counts = figures(folder, "rl")
    assert (counts["states"], counts["failed_states"], counts["failed_samples"]) == (2 * steps, 0, 0)
    assert len(load_jsonl(folder / "episodes.jsonl")) == 3
