"""The `socialexp` command."""

import argparse
import gc
import sys
import textwrap
import time
from typing import Any

import hydra
from hydra.core.global_hydra import GlobalHydra

from socialexp.cli.compose import search_path, with_site_package
from socialexp.cli.show import show_config, show_info
from socialexp.cli.sources import GROUPS, options, primary
from socialexp.errors import UserError
from socialexp.io.disks import disk_problem

HELP = """\
socialexp trains language models in social skill, and evaluates them.

  socialexp experiment=quickstart                                        minutes on a laptop
  socialexp experiment=negotiation                                       an ablation on people's negotiations
  socialexp method=savoir model=qwen7b benchmark=sotopia_hard            train, then evaluate
  socialexp method=none model=api benchmark=tombench                     evaluate only
  socialexp -m method=savoir,lhrl_vgr,social_r1 seed=0,1,2               a sweep
  socialexp -m experiment=savoir_ablation hydra/launcher=slurm           a paper's table, on a cluster
  socialexp task=plan experiment=savoir_ablation                         what would it cost?
  socialexp task=trial method=savoir model=qwen7b                        does it run here, and for how long?
  socialexp task=rejudge rejudge.path=outputs/my_run judge.name=NAME     stored episodes, another judge
  socialexp task=chat model.name=outputs/my_run                          play against a trained agent

Choose with group=option:

{groups}

Set any key with key=value, such as seed=1, benchmark.limit=10, run_dir=my_run, total_budget=20 or force=rl.
Add --cfg job to a command to list its keys, and --config-dir DIR to bring options of your own.
"""


def main() -> None:
    try:
        sys.exit(_main())
    except UserError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        if advice := disk_problem(error):
            sys.exit(f"Error: {advice}")
        raise
    except KeyboardInterrupt:
        sys.exit(130)


def argument_parser() -> argparse.ArgumentParser:
    """Return a parser of Hydra's flags. Hydra's own cannot be built on Python 3.14."""
    parser = argparse.ArgumentParser("socialexp", add_help=False)
    flag = parser.add_argument
    flag("overrides", nargs="*", help="group=option or key=value")
    flag("--help", "-h", action="store_true", help="list socialexp's options")
    flag("--hydra-help", action="store_true", help="show Hydra's help")
    flag("--version", action="version", version=f"Hydra {hydra.__version__}")
    flag("--run", "-r", action="store_true", help="run one job")
    flag("--multirun", "-m", action="store_true", help="run a sweep")
    flag("--cfg", "-c", choices=("job", "hydra", "all"), help="print the config, and run nothing")
    flag("--resolve", action="store_true", help="with --cfg: fill in the interpolations")
    flag("--package", "-p", help="with --cfg: print only this node")
    topics = ("all", "config", "defaults", "defaults-tree", "plugins", "searchpath")
    flag("--info", "-i", nargs="?", const="all", choices=topics, help="print what Hydra knows")
    flag("--config-dir", "-cd", help="a folder of your own options")
    flag("--config-path", "-cp", help="the folder of your primary config")
    flag("--config-name", "-cn", help="the name of your primary config")
    flag("--shell-completion", "-sc", action="store_true", help="with install=bash: print a script to eval")
    return parser


def _main() -> int:
    parser = argument_parser()
    args = parser.parse_intermixed_args()
    _check_flags(args)
    overrides = with_site_package(args.overrides)
    with search_path(args.config_dir, args.config_path, args.config_name):
        application: Any = GlobalHydra.instance().hydra
        if args.help:
            print(HELP.format(groups="\n".join(map(_listing, GROUPS))))
        elif args.hydra_help:
            application.hydra_help(primary(), parser, args)
        elif args.shell_completion:
            application.shell_completion(primary(), overrides)
        elif args.cfg:
            show_config(overrides, args.multirun, args.cfg, args.package, args.resolve)
        elif args.info:
            show_info(overrides, args.multirun, args.info)
        else:
            return _run(overrides, args.multirun)
    return 0


def _check_flags(args: argparse.Namespace) -> None:
    for flag in ("resolve", "package"):
        if getattr(args, flag) and not (args.cfg or args.help):
            raise UserError(f"--{flag} changes only what --cfg prints. Add --cfg job, or leave it out.")
    if (args.run and args.multirun) or (args.cfg and args.info):
        raise UserError("--run does not go with --multirun, nor --cfg with --info. Choose one.")


def _listing(group: str) -> str:
    names = ", ".join(options(group))
    return textwrap.fill(names, 110, initial_indent=f"  {group:15}", subsequent_indent=" " * 17)


def _run(overrides: list[str], multirun: bool) -> int:
    started = time.monotonic()
    # These are imported late, so that --help stays quick.
    from socialexp.cli.command import read_command
    from socialexp.cli.launch import run_command

    gc.freeze()  # Modules last until the end, so no collection need walk them, and nor need the one at exit.
    command = read_command(overrides, multirun)
    if command.is_plan:
        command.print_plan()
        return 0
    return int(run_command(command, started))
