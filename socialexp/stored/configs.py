"""A stored run's config and overrides, under today's names of classes and keys."""

import re
from pathlib import Path
from typing import Any

import yaml

from socialexp.io.files import read_text

MOVED = {
    "dialogue.bargain.tasks.Bargain": "dialogue.games.bargain.tasks.Bargain",
    "dialogue.scenarios.Scenarios": "dialogue.sotopia.scenarios.Scenarios",
    "dialogue.sotopia.Sotopia": "dialogue.sotopia.tasks.Sotopia",
    "dialogue.sotopia.SotopiaPi": "dialogue.sotopia.tasks.SotopiaPi",
    "methods.credit_pipeline.CreditPipeline": "methods.credit.recipe.CreditPipeline",
    "methods.lhrl_vgr.method.LhrlVgr": "methods.lhrl_vgr.recipe.LhrlVgr",
    "methods.rewards.LearnedReward": "methods.credit.reward.LearnedReward",
    "methods.savoir.credit.GameCredit": "methods.savoir.recipe.GameCredit",
    "methods.social_r1.method.SocialR1": "methods.social_r1.recipe.SocialR1",
    "methods.sotopia_rl.credit.RatedCredit": "methods.sotopia_rl.recipe.RatedCredit",
    "models.api.ApiModel": "models.api.model.ApiModel",
    "models.local.LocalModel": "models.local.model.LocalModel",
    "tasks.plan.Plan": "tasks.plan.DryRun",
    "tasks.run.Run": "tasks.run.TrainAndEvaluate",
}
"""Each class's former path within the package, and its present one. Add a line when a `_target_` moves."""

RENAMED = {
    r"method\.(.+\.)?pass_tokens": "micro_batch_tokens",
    r"method\.samples": "group_size",
    r"method\.credit\.estimator\.most": "max_coalitions",
}
REMOVED = r"method\.grpo\.sampler"


def read_run_config(file: Path) -> dict[str, Any]:
    """Return a run's config.yaml as today's release would have written it. Any other text gives {}."""
    try:
        stored = yaml.safe_load(read_text(file))
    except yaml.YAMLError:
        return {}
    return present_config(stored) if isinstance(stored, dict) else {}


def present_config(node: Any, key: str = "") -> Any:
    """Return a stored config's node, which lies at `key`, under present names."""
    if not isinstance(node, dict):
        return node
    present = {}
    for name, value in node.items():
        path = f"{key}.{name}".lstrip(".").removeprefix("task.")  # The task holds a copy of the method.
        if name == "_target_":
            present[name] = _present_class(str(value))
        elif not re.fullmatch(REMOVED, path):
            # A node that has both names belongs to a class of the user's, in which they mean two things.
            renamed = _present_name(path)
            present[name if not renamed or renamed in node else renamed] = present_config(value, path)
    return present


def present_override(override: str) -> str:
    """Return an override from a stored job.json under the present name of its key."""
    typed, equals, value = override.partition("=")
    if renamed := _present_name(typed.lstrip("+~")):
        typed = f"{typed.rpartition('.')[0]}.{renamed}"
    return typed + equals + value


def cache_after_chdir(cache_dir: str, start: Path, run_dir: Path) -> Path:
    """Return the cache of a job with `hydra.job.chdir`. 7973122 left it in the job's own folder."""
    cache = Path(cache_dir).expanduser()
    inside = (run_dir / cache / "stages").is_dir() and not (start / cache / "stages").is_dir()
    return (run_dir if inside else start) / cache


def _present_name(key: str) -> str | None:
    return next((name for former, name in RENAMED.items() if re.fullmatch(former, key)), None)


def _present_class(target: str) -> str:
    package, _, path = target.partition(".")
    return f"{package}.{MOVED.get(path, path)}" if package == "socialexp" else target
