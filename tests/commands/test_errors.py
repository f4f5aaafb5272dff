"""A command that cannot work says why and what to do, before anything runs."""

import json
import shlex
import shutil
from pathlib import Path

import pytest

from socialexp.errors import UserError
from socialexp.io.files import load_json, write_json
from socialexp.models.local import devices
from socialexp.models.local.model import LocalModel
from socialexp.tasks.execute import Exit, execute
from socialexp.tasks.run import TrainAndEvaluate
from tests.compose import build, cli, command

API = ("method=none", "scale=laptop", "model=api")


@pytest.mark.parametrize(
    ("overrides", "advice"),
    [
        (["methd=savoir"], "Did you mean method?"),
        (["measures=null"], "no measures=null. Choose from: drift, repetition. For none, write 'measures="),
        (["partner=3"], "There is no partner=3. Choose from: api, clone"),
        (["method=savior"], "Choose from: cloning, episode_grpo, filtered_cloning, lhrl_vgr, none, savoir"),
        (["method.grpo.step=3"], "Did you mean method.grpo.steps?"),
        (["method.grpo.speed=3"], "is set with +method.grpo.speed=VALUE"),
        (["+method.grpo.speed=3"], "There is no key method.grpo.speed"),
        (["method.grpo.steps=0"], "method.grpo.steps cannot be 0"),
        (["method.grpo.learning_rate=fast"], "method.grpo.learning_rate cannot be 'fast'"),
        (["benchmark.limit=-1"], "benchmark.limit cannot be -1"),
        (["method=social_r1", "method.group_size=1"], "method.group_size cannot be 1"),
        (["trainer.processes=0"], "trainer.processes cannot be 0"),
        (["model.dtype=int3"], "model.dtype cannot be 'int3'"),
        (["method=none", "teacher.concurrency=0"], "teacher.concurrency cannot be 0"),
        (["seed=0,1"], "Add -m to sweep"),
        (["model.name=a(b"], "two pairs of quotes"),
        (["method._target_=no_such.Method"], "No module named 'no_such'"),
        (["scale=laptop", "model=api"], "Use method=none to evaluate it"),
        ([*API], "export OPENAI_API_KEY"),
        ([*API, "force=rl"], "force=rl names no stage of this run"),
        ([*API, "trainer.nodes=2"], "Add hydra/launcher=slurm"),
        ([*API, "benchmark=scenarios", "benchmark.path=nowhere.yaml"], "nowhere.yaml"),
        (["scale=laptop", "model.name=/no/such/folder"], "/no/such/folder"),
    ],
)
def test_a_wrong_command_gets_advice(overrides, advice, tmp_path):
    with pytest.raises(UserError) as error:
        command(*overrides, f"cache_dir='{tmp_path}'").check()
    assert advice in str(error.value)
    assert len(str(error.value)) < 400


def test_memory_is_checked_where_the_job_will_run(tiny_model, monkeypatch, tmp_path):
    monkeypatch.setattr(devices, "memory", lambda device: 2**20)
    overrides = ("scale=laptop", f"model.name={tiny_model()}", f"cache_dir='{tmp_path}'")
    with pytest.raises(UserError, match="Use a larger machine"):
        command(*overrides).check()
    command(*overrides, "hydra/launcher=slurm").check()


def test_rl_needs_room_for_the_policy_beside_its_reward_model(small, monkeypatch):
    task = build(*small("savoir"), "model.lora.rank=1", "model.kv_cache_gib=1e-9")
    rl = task.training.trained.trained
    monkeypatch.setattr(devices, "memory", lambda device: 1.5 * task.model.weight_bytes())
    with pytest.raises(UserError, match=r"RL needs about .* for the policy, .* for the reward model"):
        rl.check()
    monkeypatch.setattr(devices, "memory", lambda device: 2.2 * task.model.weight_bytes())
    rl.check()


def test_rules_are_refused_for_other_data_before_any_stage_runs(server, small):
    path = Path(__file__).parents[2] / "examples/scenarios.yaml"
    with pytest.raises(UserError, match="train_partner=rules can only"):
        build(*small("savoir"), "data=scenarios", f"data.path='{path}'", "train_partner=rules").check()


def test_a_run_that_someone_sent_cannot_choose_a_config_file(tmp_path):
    write_json(tmp_path / "job.json", {"labels": {"policy": "../../theirs"}})
    (tmp_path / "config.yaml").write_text("policy: {}")
    with pytest.raises(UserError, match="names no policy"):
        command("method=none", "scale=laptop", f"model.name='{tmp_path}'")


def test_a_model_that_someone_sent_cannot_choose_a_pickle_or_a_kernel(tiny_model, tmp_path):
    from socialexp.models.local.loading import load_base

    def sent(**entries):
        folder = shutil.copytree(tiny_model(), tmp_path / next(iter(entries)))
        config = json.loads((folder / "config.json").read_text())
        (folder / "config.json").write_text(json.dumps(config | entries))
        return LocalModel(name=str(folder))

    with pytest.raises(UserError, match="safetensors"):
        load_base(sent(transformers_weights="adapter_model.bin"))
    assert load_base(sent(attn_implementation="eager")).config._attn_implementation == "sdpa"


def test_an_error_is_one_message_and_leaves_no_folder(tmp_path):
    printed = cli(tmp_path, *API, status=1)
    assert printed.startswith("Error: ")
    assert printed.count("\n") == 1
    assert list(tmp_path.iterdir()) == []


def test_help_lists_the_options_and_cfg_the_keys(socialexp):
    assert "sotopia_hard" in socialexp("--help")[1]
    assert "learning_rate" in socialexp("method=social_r1", "--cfg", "job")[1]


def test_a_full_gpu_ends_the_job_with_a_remedy(tmp_path, monkeypatch):
    def run(self, run_dir):
        raise RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB.")

    monkeypatch.setattr(TrainAndEvaluate, "check", lambda self: None)
    monkeypatch.setattr(TrainAndEvaluate, "run", run)
    (job,) = command(*API, f"run_dir='{tmp_path}'", "wandb.mode=disabled").jobs
    assert execute(job) == Exit.FAILED
    assert "Lower the stage's micro_batch_tokens" in load_json(tmp_path / "job.json")["error"]


def test_a_key_that_the_chosen_method_lacks_is_traced_to_its_file(monkeypatch):
    tutorial = Path(__file__).parents[2] / "examples/tutorial"
    monkeypatch.syspath_prepend(tutorial)
    monkeypatch.chdir(tutorial)
    line = ("experiment=market", "method=none")
    with pytest.raises(
        UserError, match=r"market\.yaml sets method\.\w+, which method=none does not"
    ) as error:
        command(*line, config_dir="conf")
    remedy = shlex.split(str(error.value).partition("or add ")[2].rstrip("."))
    assert command(*line, *remedy, config_dir="conf").tasks[0].method.name == "none"
