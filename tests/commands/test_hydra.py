"""Hydra's documented keys and flags, and overrides that would do nothing or merge a table's rows."""

import logging
import sys
from pathlib import Path

import pytest
import yaml
from omegaconf import OmegaConf

from socialexp.cli.check import check_rows
from socialexp.cli.compose import compose, expand, search_path
from socialexp.cli.entry import _main
from socialexp.errors import UserError
from socialexp.io.files import load_json
from tests.commands.test_launching import probe  # noqa: F401
from tests.compose import command

QUESTIONS = ("method=none", "model=api", "benchmark=questions", "benchmark.path=q.csv", "wandb.mode=disabled")
PROBE = ("--config-dir=conf", "task=probe", "method=none")


@pytest.fixture
def main(probe, tmp_path, monkeypatch):  # noqa: F811
    """Run a command line in this process, in a folder with the probe's config and a file of questions."""
    (tmp_path / "q.csv").write_text("story,question,A,B,answer\nAnn hid it.,Who?,Ann,Bo,A")
    monkeypatch.delenv("SOCIALEXP_CACHE", raising=False)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["socialexp", *arguments])
        return _main()

    return run


def folders(*overrides, multirun=True):
    found = command("method=none", *overrides, multirun=multirun)
    return [str(Path(job.run_dir).relative_to(Path.cwd())) for job in found.jobs]


def test_a_sweep_in_hydras_folders_ends_in_its_table(main, server, tmp_path, monkeypatch):
    """The job changes its directory, and gets its key from Hydra, which saves the command beside it."""
    from tests.server import KEY

    monkeypatch.delenv("OPENAI_API_KEY")
    keys = ("hydra.sweep.dir=sweep", "hydra.sweep.subdir=${hydra.job.num}", "hydra.output_subdir=.hydra")
    keys += ("hydra.job.chdir=true", f"+hydra.job.env_set.OPENAI_API_KEY={KEY}")
    assert main("-m", *QUESTIONS, "seed=range(2)", *keys) == 0
    assert [load_json(tmp_path / f"sweep/{n}/results.json")["seed"] for n in (0, 1)] == [0, 1]
    assert "Accuracy" in (tmp_path / "sweep/table.md").read_text()
    assert [path.name for path in (tmp_path / "outputs").iterdir()] == ["cache"]
    assert "seed=1" in (tmp_path / "sweep/1/.hydra/overrides.yaml").read_text()
    assert not [path for path in tmp_path.rglob("*.yaml") if KEY in path.read_text()]


def test_jobs_that_share_a_folder_each_count_as_finished(main):
    assert main(*PROBE, "-m", "seed=0,0") == 0


def test_hydras_keys_name_the_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert folders("hydra.run.dir=${hydra.job.name}/x", "hydra.job.name=mine", multirun=False) == ["mine/x"]
    assert folders("run_dir=1.10", multirun=False) == ["1.10"]
    by_overrides = ("hydra.sweep.dir=s", "hydra.sweep.subdir=${hydra.job.override_dirname}/${seed}")
    without = "hydra.job.config.override_dirname.exclude_keys=[seed,api]"
    assert folders("seed=choice(3,4)", *by_overrides, without) == ["s/method=none/3", "s/method=none/4"]
    dated = ("+tag=a", "hydra.sweep.dir=${tag}/${now:%f}", "hydra.sweep.subdir=${hydra:job.num}")
    first, second = map(Path, folders("seed=0,1", *dated))
    assert (first.parent, first.parts[0], first.name, second.name) == (second.parent, "a", "0", "1")


def test_each_seed_of_a_sweep_has_the_config_that_hydra_composes_for_it():
    line = ["method=none", "hydra.job.config.override_dirname.kv_sep=-"]
    with search_path():
        swept = expand([*line, "seed=1,10", "model=smol,nano"], multirun=True).jobs
        alone = [compose([*line, f"seed={n}", f"model={name}"]) for n in (1, 10) for name in ("smol", "nano")]
    assert list(map(OmegaConf.to_container, swept)) == list(map(OmegaConf.to_container, alone))


def test_sweeps_additions_and_deletions_are_hydras():
    routers = command("method=lhrl_vgr", "router=glob(always*)", "++seed=5", "~method.grpo.kl", multirun=True)
    assert [job.choices["router"] for job in routers.jobs] == ["always_follow", "always_goal"]
    assert [(job.task.seed, "kl" in job.config["method"]["grpo"]) for job in routers.jobs] == [(5, False)] * 2
    (only,) = command("method=glob([_*,none])", multirun=True).jobs
    assert only.choices["method"] == "none"
    (job,) = command("method=none", "wandb.project=${hydra:runtime.choices.method}").jobs
    assert job.settings.wandb.project == "none"


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("+report.metrics=[goal]", "Nothing reads the key report.metrics"),
        ("task=report ++report={metrics:[goal]}", "Nothing reads the key report.metrics"),
        ("+learning_rate=1,2", "Nothing reads the key learning_rate"),
        ("benchmark=hitom +benchmark.language=zh", "Nothing reads the key benchmark.language"),
        ("+hydra.job.chdr=true", "Nothing reads the key hydra.job.chdr"),
        ("seed=0,1 hydra.sweep.subdir=x", "differ in seed would share the folder"),
        ("seed=0,1 hydra.sweep.dir=${seed}", "cannot differ by job"),
        ("hydra/launcher=slurm hydra.sweep.subdir=${hydra.job.id}", "no job could resume"),
        ("hydra.job.name=a,b", "cannot sweep over its own key"),
        ("hydra.job.env_copy=[NO_SUCH_VARIABLE]", "'NO_SUCH_VARIABLE', which is not in the environment"),
        ("seed=interval(0,1)", "lists no values"),
        ("benchmark=glob(zzz*)", "matches no value"),
        ("experiment=savoir_ablation,lhrl_vgr_routers", "one grid at a time"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(overrides, message):
    method = ["method=none"] * ("experiment" not in overrides)
    with pytest.raises(UserError, match=message):
        command(*method, *overrides.split(), multirun=True)


@pytest.mark.parametrize(
    ("overrides", "warning"),
    [
        ("teacher.name=x", "teacher.name has no effect"),
        ("data=casino", "data has no effect"),
        ("seed=1 seed=2", "only its last value counts"),
        ("hydra.sweep.dir=x", "hydra.sweep.dir has no effect without -m"),
        ("hydra.mode=MULTIRUN hydra.run.dir=x", "hydra.run.dir has no effect on a sweep"),
        ("run_dir=a hydra.run.dir=b", "run_dir has no effect"),
        ("task=report", None),
        ("+n=3 seed=${n} judge.name=x api=gpt_6_luna +api.concurrency=2 benchmark.limit=2", None),
    ],
)
def test_an_override_without_effect_gets_a_warning(overrides, warning):
    found = command("method=none", *overrides.split()).warnings
    assert [warning in text for text in found] == ([True] if warning else [])


def test_an_override_cannot_merge_an_ablations_rows(tiny_model):
    ablation = ("experiment=savoir_ablation", "scale=laptop", f"model.name={tiny_model()}")
    with pytest.raises(UserError, match=r"savoir/sotopia_rl, .*savoir/full would be one .* credit"):
        command(*ablation, "credit=surrogate").check()
    two = (*ablation, "variant=savoir/shapley_only,savoir/full")
    with pytest.raises(UserError, match=r"method\.credit\.rollouts"):
        command(*two, "task=plan", "method.credit.rollouts=0").print_plan()
    assert check_rows(command(*two).jobs) == []
    (warning,) = check_rows(command(*ablation, "variant=savoir/full", "model.batch_size=2,4").jobs)
    assert "differ only in model.batch_size are the same run" in warning


def test_cfg_and_info_show_the_first_job(main, capsys, tmp_path):
    assert main("-m", "method=none", "seed=7,8", "api=gpt_6_luna", "--cfg", "job", "--resolve") == 0
    shown = yaml.safe_load(capsys.readouterr().out)
    assert shown["task"]["seed"] == 7
    assert shown["judge"]["extra_body"] == {"reasoning_effort": "none"} and "hydra" not in shown
    main("method=none", "run_dir=x", "--cfg", "hydra", "--package", "hydra.run", "--resolve")
    assert yaml.safe_load(capsys.readouterr().out) == {"dir": str(tmp_path / "x")}
    main("method=none", "--cfg", "all")
    assert yaml.safe_load(capsys.readouterr().out)["task"]["seed"] == "${seed}"
    with pytest.raises(UserError, match="Add --cfg job"):
        main("method=none", "--resolve")
    assert not (tmp_path / "outputs").exists()


@pytest.fixture
def logs(monkeypatch):
    """The root logger as a new process has it."""

    def reset():
        monkeypatch.setattr(logging.root, "handlers", [])

    level = logging.root.level
    yield reset
    logging.root.setLevel(level)


def test_info_and_verbose_print(main, logs, capsys):
    logs()
    main("-m", "method=none,cloning", "--info", "defaults")
    assert "method/none" in capsys.readouterr().out
    logs()
    main(*PROBE, "-m", "hydra.verbose=true")
    assert "[DEBUG] - Validated configs" in capsys.readouterr().err


@pytest.mark.parametrize("flag", ["--config-dir=conf", "--config-path=conf"])
def test_a_primary_config_of_your_own_is_the_one_that_is_checked_and_run(main, tmp_path, flag):
    own = "defaults: [config, {override method: none}, {override task: probe}]\n"
    for word in ("one", "two"):
        text = own.replace("config,", "config, _self_,") + f"task: {{word: {word}}}"
        (tmp_path / f"conf/{word}.yaml").write_text(text)
        assert main(flag, "--config-name", word) == 0
    assert sorted(load_json(path)["word"] for path in tmp_path.glob("outputs/*/seen.json")) == ["one", "two"]


def test_a_users_config_file_is_not_passed_over_in_silence(main, tmp_path, capsys):
    (tmp_path / "more/variant").mkdir(parents=True)
    (tmp_path / "more/variant/mine.yaml").write_text("# @package _global_\nsed: 1\ntask:\n  word: Room #4")
    with pytest.raises(UserError, match=r"mine\.yaml sets sed, which nothing reads"):
        main(*PROBE, "variant=mine", f"hydra.searchpath=[file://{tmp_path}/more]")
    assert "line 4: YAML takes '#4'" in " ".join(capsys.readouterr().err.split())
    (tmp_path / "conf/task/report.yaml").write_text("word: mine")
    with pytest.raises(UserError, match=r"report\.yaml would not be read"):
        main("--config-dir=conf", "task=report", "--cfg", "job")


def test_callbacks_hear_of_a_job_that_failed(main, tmp_path, monkeypatch):
    import probe as module

    ended = []
    monkeypatch.setattr(module.Probe, "run", lambda *_: 1 / 0)
    monkeypatch.setattr(module.Announce, "on_run_end", lambda _, job_return, **__: ended.append(job_return))
    assert main(*PROBE, "+hydra.callbacks.mine._target_=probe.Announce") == 1
    assert [one.return_value for one in ended] == [1]
