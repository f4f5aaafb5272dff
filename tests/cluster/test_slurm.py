"""Jobs through a real two-node SLURM. `make test-cluster` starts one for these tests alone."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
import torch
import yaml
from safetensors.torch import load_file

from socialexp.io.files import load_json, load_jsonl
from tests.compose import cli, cli_arguments, wait_until

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(900)]

SLURM = ("hydra/launcher=slurm", "hydra.launcher.gpus_per_node=null", "hydra.launcher.cpus_per_task=1")
TWO_NODES = (*SLURM, "trainer=zero3", "trainer.nodes=2")
AWKWARD = """it's a "tag", with $(spaces) and `commas`"""
TAGS = "wandb.tags=['" + AWKWARD.replace("'", "\\'") + "']"


@pytest.fixture(autouse=True)
def own_slurm():
    assert "ClusterName=local" in Path(os.environ["SLURM_CONF"]).read_text(), "Run make test-cluster."


def slurm(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def job_folders(sweep):
    return sorted(path.parent for path in sweep.glob("*/job.json"))


def logs(sweep):
    return "\n".join(path.read_text() for path in sweep.glob(".slurm/**/*_log.*"))


def figures(folder):
    return {stage["name"]: stage["figures"] for stage in load_json(folder / "results.json")["stages"]}


@pytest.mark.parametrize("method", ["savoir", "lhrl_vgr", "social_r1"])
def test_a_method_trains_under_zero3_across_both_nodes(method, small, tmp_path):
    cli(tmp_path, *small(method), *TWO_NODES, "benchmark.limit=3", "run_dir=sweep")
    (folder,) = job_folders(tmp_path / "sweep")
    (submitted,) = (tmp_path / "sweep/.slurm").glob("*/*_submitted.pkl")
    assert "NodeList=node[1-2]" in slurm("scontrol", "show", "job", submitted.parent.name)
    assert figures(folder)["rl"]["updates"] > 0
    items = load_jsonl(folder / ("answers.jsonl" if method == "social_r1" else "episodes.jsonl"))
    assert len({item["id"] for item in items}) == len(items) == 3


def test_a_site_file_is_chosen_by_its_name(server, tmp_path):
    (site := tmp_path / "conf/hydra/launcher/site/mine.yaml").parent.mkdir(parents=True)
    default = (Path(__file__).parents[2] / "conf/hydra/launcher/site/default.yaml").read_text()
    mine = {"gpus_per_node": None, "cpus_per_task": "${cpus_per_gpu:2}"}
    site.write_text(yaml.safe_dump(yaml.safe_load(default) | mine))
    play = ("method=none", "scale=laptop", "model=api", "benchmark.limit=2", "trainer.nodes=2", "seed=0,1")
    cli(tmp_path, "--config-dir=conf", *play, SLURM[0], "hydra/launcher/site=mine", "run_dir=sweep")
    (script,) = tmp_path.glob("sweep/.slurm/*/*_submission.sh")
    asked = {line.removeprefix("#SBATCH --") for line in script.read_text().splitlines()}
    assert {"nodes=2", "cpus-per-task=2"} <= asked
    assert [load_json(f / "job.json")["status"] for f in job_folders(tmp_path / "sweep")] == ["done"] * 2


def test_a_sweep_is_an_array_whose_jobs_share_their_training(small, tmp_path):
    sweep = ("-m", "benchmark=bargain,false_belief", *small("savoir"), TAGS, "wandb.mode=offline")
    cli(tmp_path, *sweep, *SLURM, "trainer.processes=2", "run_dir='a sweep'")
    root = tmp_path / "a sweep"
    folders = job_folders(root)
    assert sorted(path.name.partition("_")[2] for path in root.glob(".slurm/*_?")) == ["0", "1"]
    assert logs(root).count("rl: running") == 1
    assert [len(list(folder.glob("wandb/offline-run-*"))) for folder in folders] == [1, 1]
    for folder in folders:
        assert yaml.safe_load((folder / "config.yaml").read_text())["wandb"]["tags"] == [AWKWARD]
    assert "false_belief" in (root / "table.md").read_text()


def test_a_requeued_job_ends_with_the_weights_of_an_uninterrupted_one(small, tmp_path):
    job = (*small("savoir"), "method.grpo.steps=30", "method.grpo.checkpoint_every=1000", *TWO_NODES)
    cli(tmp_path, *job, "run_dir=whole")

    arguments = cli_arguments(tmp_path, *job, "force=rl", "run_dir=requeued")
    with subprocess.Popen(arguments, cwd=tmp_path) as submitter:
        wait_until(lambda: any(tmp_path.glob("cache/stages/rl-*.partial/curves.jsonl")), submitter)
        (job_id,) = slurm("squeue", "--noheader", "--states=running", "--format=%i").split()
        slurm("scancel", "--signal=USR2", job_id)
    assert submitter.returncode == 0
    assert "Restarts=1" in slurm("scontrol", "show", "job", job_id)
    assert "rl: resuming after step" in logs(tmp_path / "requeued")

    (whole,), (requeued,) = job_folders(tmp_path / "whole"), job_folders(tmp_path / "requeued")
    weights = [load_file(folder / "adapter/adapter_model.safetensors") for folder in (whole, requeued)]
    torch.testing.assert_close(*weights, rtol=0, atol=1e-6)
    assert figures(requeued)["rl"] == figures(whole)["rl"]


@pytest.mark.parametrize("how", [(), ("--signal=KILL", "--full")], ids=["cancelled", "killed"])
def test_a_sweep_outlasts_a_job_that_slurm_ends(server, tmp_path, how):
    server.latency = 2
    sweep = ("-m", "method=none", "scale=laptop", "model=api", "benchmark.limit=4", "seed=0,1", *SLURM)
    with subprocess.Popen(cli_arguments(tmp_path, *sweep, "run_dir=sweep"), cwd=tmp_path) as submitter:
        wait_until(lambda: any(tmp_path.glob("sweep/*seed0*/job.json")), submitter)
        (first,) = tmp_path.glob("sweep/.slurm/*_0")
        slurm("scancel", *how, first.name)
    assert submitter.returncode == 1
    statuses = [load_json(folder / "job.json")["status"] for folder in job_folders(tmp_path / "sweep")]
    assert statuses[0] in ("stopped", "failed")
    assert statuses[1] == "done"
    assert (tmp_path / "sweep/table.md").exists()


def test_a_sweep_in_hydras_folders_ends_in_its_table(server, tmp_path):
    play = ("-m", "method=none", "scale=laptop", "model=api", "benchmark.limit=1", "seed=0,1", *SLURM)
    cli(tmp_path, *play, "hydra.sweep.dir=sweep/${now:%S.%f}", "hydra.sweep.subdir=${hydra.job.num}")
    (sweep,) = (tmp_path / "sweep").iterdir()
    assert [load_json(sweep / f"{number}/results.json")["seed"] for number in (0, 1)] == [0, 1]
    assert (sweep / "table.md").exists()


def test_a_node_resolves_and_builds_its_job_in_its_own_environment(server, tmp_path):
    play = ("-m", "method=none", "scale=laptop", "model=api", "benchmark.limit=1")
    chosen = ("model.name=${oc.env:NAME,submitter}", "seed=0,1")
    limit = "model.concurrency='${oc.decode:${oc.env:SLURM_ARRAY_TASK_ID,1}}'"
    setup = "hydra.launcher.setup=['export NAME=node']"
    cli(tmp_path, *play, *chosen, limit, *SLURM, setup, "run_dir=sweep", status=1)
    jobs = sorted(
        (load_json(f / "job.json") for f in job_folders(tmp_path / "sweep")), key=lambda j: j["seed"]
    )
    assert [job["status"] for job in jobs] == ["failed", "done"]
    assert "model.concurrency cannot be 0" in jobs[0]["error"]
    assert {body["model"] for body in server.requests} == {"node"}


def test_the_plain_sbatch_script(small, tmp_path):
    script = shutil.copy(Path(__file__).parents[2] / "launchers/job.sbatch", tmp_path)
    overrides = cli_arguments(tmp_path, *small("savoir"), "trainer=zero2", TAGS, "run_dir=run")[3:]
    done = subprocess.run(
        ["sbatch", "--wait", "--nodes=2", "--cpus-per-task=1", "--output=log", script, *overrides],
        cwd=tmp_path,
    )
    assert done.returncode == 0, (tmp_path / "log").read_text()
    config = yaml.safe_load((tmp_path / "run/config.yaml").read_text())
    assert (config["trainer"]["nodes"], config["wandb"]["tags"]) == (2, [AWKWARD])
    assert figures(tmp_path / "run")["rl"]["updates"] > 0
