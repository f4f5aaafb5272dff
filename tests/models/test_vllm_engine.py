"""`engine=vllm` against a stand-in server: config, keys, GPUs, and the life and death of its processes."""

import asyncio
import json
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import peft
import psutil
import pytest
import torch
from aiohttp import web
from safetensors.torch import load_file

from socialexp.cli import hardware
from socialexp.errors import Stopped, UserError
from socialexp.models.cache import ReplyCache
from socialexp.models.local import devices, loading
from socialexp.models.local.engine import Vllm
from socialexp.models.local.model import LocalModel
from socialexp.models.local.vllm import client, plan
from socialexp.models.local.vllm.client import Client, NewestFirst
from socialexp.models.messages import Request, user
from socialexp.pipeline import store
from socialexp.pipeline.ranks import Ranks, Trainer
from socialexp.pipeline.runtime import Runtime
from socialexp.pipeline.stages import in_order
from socialexp.tasks.names import folder_name
from socialexp.training.rl import memory, vllm_live
from socialexp.training.rl.vllm_live import following
from tests import fake_vllm
from tests.compose import build, command

REQUEST = Request([user("deal")], 4)
URL = "http://127.0.0.1:8000"
"""Never called."""


@pytest.fixture
def fake(tmp_path, tiny_model):
    python = fake_vllm.launcher(folder := tmp_path / "fake")

    def events(path):
        lines = (folder / "events.jsonl").read_text().splitlines()
        return [event for event in map(json.loads, lines) if event["path"] == path]

    model = LocalModel(name=str(tiny_model()), engine=Vllm(python=str(python)))
    return SimpleNamespace(folder=folder, python=python, events=events, model=model)


@pytest.fixture
def gpus(monkeypatch):
    """Four GPUs of 80 GiB, which SLURM has picked from a node's eight."""
    monkeypatch.setattr(devices, "gpus", lambda: 4)
    monkeypatch.setattr(devices, "memory", lambda device: 80 * devices.GIB)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1,3,6,7")


def stage(job, *models):
    """Ask each model once, as one stage would."""

    async def work():
        try:
            return await asyncio.gather(*(model.generate(REQUEST) for model in models))
        finally:
            await job.release()

    return asyncio.run(work())


def retrained(model, folder):
    """The same architecture with other weights."""
    network = loading.load_base(model)
    network.lm_head.weight.data += 1
    network.save_pretrained(folder.with_name("weights"))
    shutil.copytree(model.name, folder)
    shutil.copy(folder.with_name("weights") / "model.safetensors", folder)
    return replace(model, name=str(folder))


def wait_until_gone(start):
    def alive(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    # The watchdog deletes the socket's folder only after the server has ended. A leak runs into the timeout.
    while any(map(alive, start["pids"])) or Path(start["flags"]["--uds"]).parent.exists():
        time.sleep(0.01)


def test_one_server_lasts_through_the_stages_and_ends_with_the_job(fake, tmp_path, monkeypatch):
    monkeypatch.setenv("RANK", "0")
    other = retrained(fake.model, tmp_path / "other")
    with pytest.raises(KeyboardInterrupt), Runtime(tmp_path / "cache").active() as job:
        [reply, _] = stage(job, fake.model, replace(fake.model, role="judge"))
        stage(job, fake.model)
        stage(job, other)
        raise KeyboardInterrupt
    [start], [reload], asked = map(fake.events, ("start", "/collective_rpc", "/v1/completions"))
    wait_until_gone(start)
    own_folder = str(Path(start["flags"]["--uds"]).parent)
    assert start["env"] == {"CUDA_VISIBLE_DEVICES": "", "RANK": None, "PYTHONPATH": own_folder}
    assert reload["kwargs"] == {"weights_path": other.name}
    assert asked[0]["cache_salt"] == asked[2]["cache_salt"] != asked[3]["cache_salt"]
    assert [asked[0][key] for key in ("top_p", "top_k", "min_p", "repetition_penalty")] == [1, 0, 0, 1]
    assert (reply.prompt_ids, reply.token_ids) == (tuple(asked[0]["prompt"]), (70, 2))
    assert reply.logprobs == (-1, -1) and not reply.cut_off
    assert not list((tmp_path / "cache").glob(".scratch*"))


def test_the_ranks_of_a_node_share_a_server_and_never_take_one_in_use(fake, tmp_path):
    other = retrained(fake.model, tmp_path / "other")

    def rank(number, local):
        return Runtime(tmp_path / "cache", ranks=Ranks(number, 4, local), run_dir=tmp_path / "run").active()

    with rank(0, 0):
        asyncio.run(fake.model.generate(REQUEST))
        with rank(1, 1) as second:
            stage(second, fake.model)
            assert len(fake.events("start")) == 1
            stage(second, other)
            assert (len(fake.events("start")), fake.events("/collective_rpc")) == (2, [])
        with rank(2, 0) as on_another_node:
            stage(on_another_node, fake.model)
            assert len(fake.events("start")) == 3


def test_a_killed_job_takes_its_server_along(fake, tmp_path):
    script = f"""
import pathlib, time
from socialexp.models.local.engine import Vllm
from socialexp.models.local.vllm import process
Vllm.visible_devices = lambda self: ""  # Or it would import torch.
server = process.ServerProcess(Vllm(python={str(fake.python)!r}), ["--model=m"], pathlib.Path("log"))
time.sleep(600)
"""
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path) as job:
        events = fake.folder / "events.jsonl"
        while job.poll() is None and not (events.exists() and events.read_text().endswith("\n")):
            time.sleep(0.01)
        job.kill()
    wait_until_gone(*fake.events("start"))


@pytest.mark.parametrize(
    ("file", "text", "said"),
    [
        ("broken", "", r"ended as it started.*rank0-server0\.log.*architecture is not supported.*status 1"),
        ("fault", "die", r"stopped answering.*same command resumes.*server0\.log.*out of memory.*status 3"),
        ("fault", "abort", r"broke off a reply \(abort\)"),
    ],
)
def test_a_broken_server_ends_the_job_and_fails_no_item(fake, job, file, text, said):
    (fake.folder / file).write_text(text)
    with pytest.raises(UserError, match=f"(?s){said}"):
        asyncio.run(fake.model.complete(REQUEST))
    assert job.usage["model"].failed == 0 and ReplyCache(job.cache_dir).size().entries == 0


def test_requests_that_find_the_listen_queue_full_wait_for_a_server_that_lives(monkeypatch):
    monkeypatch.setattr(client, "POLL_SECONDS", 0.001)
    tries, send = [], Client._send
    monkeypatch.setattr(Client, "_send", lambda *arguments: tries.append(1) or send(*arguments))

    async def answer(_):
        return web.json_response({"choices": ["answered"]})

    async def crowd(listener):
        asked = asyncio.gather(*(Client(socket=listener.getsockname()).complete({}) for _ in range(8)))
        while len(tries) <= 8 * client.TRIES and not asked.done():
            await asyncio.sleep(0.001)
        await (runner := web.ServerRunner(web.Server(answer))).setup()
        await web.SockSite(runner, listener).start()
        try:
            return await asked
        finally:
            await runner.cleanup()

    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{folder}/vllm")
        listener.listen(1)
        assert asyncio.run(crowd(listener)) == [["answered"]] * 8


def test_ctrl_c_ends_the_wait_for_a_server_and_the_server(fake):
    (fake.folder / "hung").touch()
    network = loading.load_trainable(fake.model, seed=0)

    def interrupt(task):
        while not (fake.folder / "events.jsonl").exists():
            time.sleep(0.01)
        task.cancel()  # As asyncio's handler of SIGINT does.

    async def step():
        threading.Thread(target=interrupt, args=(asyncio.current_task(),), daemon=True).start()
        following(network, fake.model)

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(step())
    wait_until_gone(*fake.events("start"))


def test_a_server_that_dies_of_the_jobs_signal_is_no_error(job):
    job.stop_reason = "Stopped by SIGTERM."
    assert isinstance(Client().error("has stopped answering"), Stopped)


def test_an_adapter_stays_loaded_until_its_sampler_is_closed_or_dropped(fake, job):
    network = loading.load_trainable(fake.model, seed=0)

    async def steps():
        first, second = (following(network, fake.model) for _ in range(2))
        await first.sample(REQUEST, 2)
        await second.sample(REQUEST, 2)
        first.retire()
        following(network, fake.model)
        assert len(fake.events("/v1/unload_lora_adapter")) == 1
        following(network, fake.model)
        assert len(fake.events("/v1/unload_lora_adapter")) == 2
        await second.sample(REQUEST, 2)
        await job.release()

    asyncio.run(steps())
    loaded, unloaded = (
        [e["lora_name"] for e in fake.events(f"/v1/{v}_lora_adapter")] for v in ("load", "unload")
    )
    assert len(set(loaded)) == 4 and unloaded == [loaded[index] for index in (0, 2, 1, 3)]
    asked = fake.events("/v1/completions")
    assert [each["model"] for each in asked] == [*loaded[:2], loaded[1]]
    assert asked[0]["cache_salt"] != asked[1]["cache_salt"] == asked[2]["cache_salt"]
    assert not list(job.scratch().rglob("*.safetensors"))


def test_a_tiny_update_of_a_bfloat16_model_is_sent_whole(fake):
    model = replace(fake.model, dtype="bfloat16")
    network = loading.load_trainable(model, seed=0)
    for name, weight in network.named_parameters():
        if "lora_B" in name:
            weight.data.normal_(std=1e-4)
    following(network, model)
    [load] = fake.events("/v1/load_lora_adapter")
    sent = load_file(Path(load["lora_path"]) / "adapter_model.safetensors")
    torch.testing.assert_close(sent, peft.get_peft_model_state_dict(network), atol=0, rtol=0)


def test_the_engine_keys_what_it_generates_and_nothing_else(tiny_model):
    def keys(*overrides):
        task = build("method=savoir", "scale=laptop", f"model.name='{tiny_model()}'", *overrides)
        return {stage.name: stage.key for stage in in_order(task.stages)}, task.model.identity()

    (local, replies), (served, served_replies) = keys(), keys("engine=vllm")
    assert {name for name in local if local[name] == served[name]} == {"demonstrations", "cloning"}
    assert replies != served_replies
    setup = ("engine.python=other", "engine.gpus=2", "engine.memory=0.5")
    assert Vllm(python="other", gpus=2, args=("--enforce-eager",)).identity() == Vllm().identity()
    assert folder_name(["engine=vllm", *setup]) == folder_name(["engine=vllm"]) != folder_name([])
    assert Vllm(args=("--quantization=fp8",)).identity() != Vllm().identity()


@pytest.mark.parametrize(
    ("overrides", "asked"),
    [("", 3), ("engine=vllm engine.gpus=2", 5), (f"engine=vllm engine.url={URL}", 3)],
)
def test_slurm_is_asked_for_the_servers_gpus(overrides, asked):
    given = ("method=none", "model=api", "hydra/launcher=slurm", "trainer.processes=3", *overrides.split())
    submitted = command(*given)
    assert submitted.allocation.gpus == hardware.gpus_used(*submitted.jobs) == asked


def test_servers_get_the_gpus_after_the_ranks_and_divide_their_memory(fake, job, gpus, tmp_path):
    job.trainer = Trainer(processes=2)
    model = replace(fake.model, dtype="bfloat16", engine=replace(fake.model.engine, gpus=2, memory=0.8))
    other = retrained(replace(model, device="cpu"), tmp_path / "other")
    plan.plan_servers([[plan.Use(model, live=True), plan.Use(model)], [plan.Use(model), plan.Use(other)]])
    stage(job, model)
    [start] = fake.events("start")
    assert start["env"]["CUDA_VISIBLE_DEVICES"] == "6,7"
    names = ("--tensor-parallel-size", "--gpu-memory-utilization", "--max-lora-rank")
    assert [start["flags"][name] for name in names] == ["2", "0.400", "8"]
    assert Vllm(gpus=0).visible_devices() == "1"


@pytest.mark.parametrize(
    ("engine", "settings", "said"),
    [
        ({"python": "/no/python"}, {}, "/no/python is no Python that has it"),
        ({"gpus": 4}, {}, "need 5 GPUs on a node, and this one shows 4"),
        ({"gpus": 3}, {}, "cannot divide the 4 attention heads"),
        ({}, {"dtype": "float32"}, "adapters need 16 bits"),
        ({"memory": 1e-7}, {}, "Raise engine.gpus or engine.memory"),
        ({"url": f"{URL}/v1"}, {}, "without /v1"),
        ({"url": URL}, {"lora": None}, "keeps its weights"),
    ],
)
def test_what_cannot_be_served_is_refused(fake, gpus, engine, settings, said):
    model = replace(
        fake.model, **{"dtype": "bfloat16", **settings}, engine=replace(fake.model.engine, **engine)
    )
    with pytest.raises(UserError, match=said):
        model.engine.check()
        plan.plan_servers([[plan.Use(model, live=True)]])


def test_a_device_may_not_name_a_servers_gpu():
    def check(device):
        given = ("method=none", "model=api", "engine=vllm", "engine.gpus=2", "judge=local")
        hardware.check_devices(*command(*given, f"judge.device={device}").jobs)

    check("cuda:0"), check("cuda:3")
    with pytest.raises(UserError, match=r"cuda:2, which is vLLM's.*Use cuda:3"):
        check("cuda:2")


def test_servers_that_share_the_ranks_gpu_count_in_its_memory(fake, gpus):
    [servers] = memory.servers(replace(fake.model, engine=Vllm(gpus=0, memory=0.5)))
    assert servers.memory.peak == 40 * devices.GIB
    assert memory.servers(fake.model) == []


def test_whole_weights_reach_the_server_of_a_node_whose_ranks_write_nothing(fake, tmp_path, monkeypatch):
    model = replace(fake.model, lora=None)
    network = loading.load_trainable(model, seed=0)
    monkeypatch.setattr(vllm_live, "_new_version", lambda: "version")
    monkeypatch.setattr(Ranks, "gather", lambda self, value: [value])
    with Runtime(tmp_path / "cache", ranks=Ranks(1, 2, 0), run_dir=tmp_path / "run").active() as job:
        network.save_pretrained(job.scratch() / "version")  # As the main rank does, on another node.
        monkeypatch.setattr(network, "save_pretrained", lambda folder: None)
        for _ in range(2):
            following(network, model)
        [start], [reload] = fake.events("start"), fake.events("/collective_rpc")
        for folder in (start["flags"]["--model"], reload["kwargs"]["weights_path"]):
            assert Path(folder, "model.safetensors").is_file()


def test_dialogues_under_way_finish_before_others_start():
    slots, begun, most = NewestFirst(4), set(), 0

    async def dialogue(number):
        nonlocal most
        for _ in range(10):
            async with slots:
                begun.add(number)
                most = max(most, len(begun))
                await asyncio.sleep(0)
        begun.remove(number)

    async def play():
        tasks = [asyncio.create_task(dialogue(number)) for number in range(100)]
        for task in tasks[50:60]:
            await asyncio.sleep(0)
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    asyncio.run(play())
    assert not begun and most <= 8


def test_a_run_is_checked_for_its_servers_before_any_work(tiny_model):
    models = (f"model.name='{tiny_model()}'", "judge=local", f"judge.name='{tiny_model('llama')}'")
    task = build("method=none", "scale=laptop", "engine=vllm", f"engine.url={URL}", *models)
    with pytest.raises(UserError, match=r"has one base model.*judge\.engine=null"):
        task.check()


def test_a_model_that_the_local_decoder_refuses_can_be_cloned_and_served(fake, tiny_model):
    given = (f"model.name='{tiny_model('lfm2')}'", "engine=vllm", f"engine.python='{fake.python}'")
    task = build("method=cloning", "scale=laptop", *given)
    store.check(task.stages)
    with pytest.raises(UserError, match="Set engine=vllm"):
        replace(task.model, engine=None).check()
