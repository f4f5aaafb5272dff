"""`--cfg` and `--info`, which show a command's config as its first job gets it, and run nothing."""

import sys
from collections.abc import Sequence
from typing import Any

from hydra.core.global_hydra import GlobalHydra
from omegaconf import DictConfig, OmegaConf, open_dict

from socialexp.cli.api_roles import with_api_settings
from socialexp.cli.compose import Composed, as_current, expand, resolving, typed_overrides
from socialexp.cli.layout import place
from socialexp.cli.sources import primary
from socialexp.errors import UserError


def show_config(
    overrides: Sequence[str], multirun: bool, part: str, package: str | None, resolve: bool
) -> None:
    """Print the `job`, `hydra` or `all` part of the config, or the node `package` within it."""
    composed = expand(overrides, multirun)
    config = _first(composed)
    if resolve:
        place(composed)
        with as_current(config), resolving():
            config.merge_with(with_api_settings(config, typed_overrides(config)))
    package = None if package == "_global_" else package
    keys = [str(key) for key in config if part == "all" or (key == "hydra") == (part == "hydra")]
    with open_dict(config.hydra):
        del config.hydra["help"], config.hydra["hydra_help"]  # Hydra leaves out these long texts too.
    with as_current(config), resolving():
        node = OmegaConf.select(config, package, default=...) if package else config
        if node is ... or (package and package.partition(".")[0] not in keys):
            raise UserError(f"--cfg {part} has no package {package}. It has {', '.join(keys)}.")
        shown: Any = _plain(node, resolve)
    shown = shown if package else {key: shown[key] for key in keys}
    if isinstance(shown, dict | list):
        header = f"# @package {package}\n" if package else ""
        print(header + OmegaConf.to_yaml(shown), end="")
    else:
        print(shown)


def show_info(overrides: Sequence[str], multirun: bool, topic: str) -> None:
    """Print what Hydra knows on a topic, such as the defaults list or the search path."""
    config = _first(expand(overrides, multirun))
    given = [*_plain(config.hydra.overrides.hydra), *typed_overrides(config)]
    hydra: Any = GlobalHydra.instance().hydra
    hydra.show_info(topic, primary(), given)


def _first(composed: Composed) -> DictConfig:
    if len(composed.jobs) > 1:
        print(f"This is the first of the sweep's {len(composed.jobs)} jobs.", file=sys.stderr)
    return composed.jobs[0]


def _plain(node: Any, resolve: bool = False) -> Any:
    return (
        OmegaConf.to_container(node, resolve=resolve, enum_to_str=True) if OmegaConf.is_config(node) else node
    )
