"""Which stages run again after a researcher edits socialexp itself."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.pretrained import FIXTURES

ROOT = Path(__file__).parents[2]
KEYS = f"""
import json, pathlib, socialexp
from socialexp.cli.command import read_command
from socialexp.cli.compose import search_path
from socialexp.pipeline.runtime import Runtime
from socialexp.pipeline.stages import in_order

assert pathlib.Path(socialexp.__file__).is_relative_to(pathlib.Path.cwd())
with search_path(), Runtime(pathlib.Path("cache")).active():
    (task,) = read_command(["scale=laptop", "train_judge=api", "model.name='{FIXTURES / "turns"}'"]).tasks
    print(json.dumps({{stage.name: stage.key for stage in in_order(task.stages)}}))
"""
AFTER_CREDIT = ["rescale", "reward_model", "rl", "evaluation"]


def keys_after(folder, edits):
    package = shutil.copytree(ROOT / "socialexp", folder / "socialexp")
    shutil.copytree(ROOT / "conf", package / "conf", dirs_exist_ok=True)
    for file, old, new in edits:
        text = (package / file).read_text(encoding="utf-8")
        assert old in text, (file, old)
        (package / file).write_text(text.replace(old, new), encoding="utf-8")
    env = os.environ | {"PYTHONPATH": str(folder)}
    return json.loads(subprocess.check_output([sys.executable, "-c", KEYS], cwd=folder, env=env))


@pytest.fixture(scope="module")
def unedited(tmp_path_factory):
    return keys_after(tmp_path_factory.mktemp("unedited"), [])


@pytest.mark.parametrize(
    ("edit", "redone"),
    [
        (("training/rl/loss.py", "return -(ratio", "return (ratio"), ["rl", "evaluation"]),
        (("training/rl/advantages.py", "deviation / spread", "deviation"), ["rl", "evaluation"]),
        (("methods/savoir/recipe.py", "- going_on.mean", "+ going_on.mean"), ["credit", *AFTER_CREDIT]),
        (("models/rating.py", "one JSON object", "a JSON object"), ["credit", *AFTER_CREDIT]),
    ],
    ids=["loss", "advantages", "credit", "the judge's prompt"],
)
def test_an_edit_of_arithmetic_or_of_a_prompt_redoes_the_stages_that_use_it(edit, redone, unedited, tmp_path):
    keys = keys_after(tmp_path, [edit])
    assert [name for name in keys if keys[name] != unedited[name]] == redone


def test_wording_and_pacing_redo_nothing(unedited, tmp_path):
    edits = [
        ("dialogue/actions.py", "raise Unreadable(", 'raise Unreadable("Sadly, " '),
        ("dialogue/sizes.py", "= 60", "= 70"),
        ("methods/savoir/settings.py", "at_once = 64", "at_once = 16"),
        ("methods/dialogue_stages.py", "= 1024", "= 512"),
        ("methods/credit/stages.py", "were not trained on", "went unused"),
        ("dialogue/games/bargain/tasks.py", "def notes(self) -> list[str]:", "def notes(self, a=1):"),
        ("training/rl/trainer.py", "RL changed nothing", "Nothing was learned"),
        ("training/rl/loss.py", "# Truncated importance", "# Capped importance"),
        ("models/api/connection.py", "Cannot reach", "Could not reach"),
    ]
    assert keys_after(tmp_path, edits) == unedited
