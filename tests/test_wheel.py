"""The built wheel holds the whole product, and works away from the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]


def files(folder):
    return {p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file() and p.suffix != ".pyc"}


def test_the_wheel_runs_the_quickstart(small, tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for name in ("socialexp", "conf"):
        shutil.copytree(ROOT / name, source / name)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation", source], check=True)
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        wheel.extractall(site)
    assert files(site / "socialexp") == files(ROOT / "socialexp") | {
        f"conf/{n}" for n in files(ROOT / "conf")
    }

    script = "from socialexp import cli, conf; print(cli.__file__, conf.__file__); cli.main()"
    arguments = ["experiment=quickstart", *small("savoir"), "wandb.mode=disabled", "cache_dir=cache"]
    env = os.environ | {"PYTHONPATH": str(site)}
    printed = subprocess.check_output(
        [sys.executable, "-c", script, *arguments], cwd=tmp_path, env=env, text=True
    )
    assert f"{site}/socialexp/cli.py {site}/socialexp/conf/__init__.py" in printed
    assert "goal before RL" in printed
    assert "each utterance's credit" in printed
