"""The `socialexp` command."""

import sys
from argparse import Namespace
from collections.abc import Callable, Sequence

import hydra
from hydra._internal.utils import get_args_parser
from omegaconf import DictConfig

from socialexp.cli import groups
from socialexp.cli.compose import search_path, with_site_package
from socialexp.cli.show import show_config, show_info
from socialexp.errors import UserError
from socialexp.io.disks import disk_problem

HELP = """\
socialexp trains language models in social skill, and evaluates them.

  socialexp experiment=haggling variant=haggling/savoir seed=0           minutes on a laptop
  socialexp experiment=negotiation                                       an ablation on people's negotiations
  socialexp method=savoir model=qwen7b benchmark=sotopia_hard            train, then evaluate
  socialexp method=none model=api benchmark=tombench                     evaluate only
  socialexp -m method=savoir,lhrl_vgr,social_r1 seed=0,1,2               a sweep
  socialexp -m experiment=savoir_ablation hydra/launcher=slurm           a paper's table, on a cluster
  socialexp task=plan experiment=savoir_ablation                         what would it cost?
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


def _main() -> int:
    args = get_args_parser().parse_intermixed_args()
    _check_flags(args)
    if args.hydra_help or args.shell_completion:
        _hand_to_hydra(lambda config: None)
        return 0
    overrides = with_site_package(args.overrides)
    with search_path(args.config_dir, args.config_path, args.config_name):
        if args.help:
            print(HELP.format(groups=groups.listing()))
        elif args.cfg:
            show_config(overrides, args.multirun, args.cfg, args.package, args.resolve)
        elif args.info:
            show_info(overrides, args.multirun, args.info)
        else:
            return _run(overrides, args)
    return 0


def _check_flags(args: Namespace) -> None:
    for flag in ("resolve", "package"):
        if getattr(args, flag) and not (args.cfg or args.help):
            raise UserError(f"--{flag} changes only what --cfg prints. Add --cfg job, or leave it out.")
    if (args.run and args.multirun) or (args.cfg and args.info):
        raise UserError("--run does not go with --multirun, nor --cfg with --info. Choose one.")


def _run(overrides: Sequence[str], args: Namespace) -> int:
    # These are imported late, so that --help stays quick.
    from socialexp.cli.command import read_command
    from socialexp.cli.launch import run_command, run_job

    if args.experimental_rerun:  # Hydra reads the one job from a pickle of its config.
        _hand_to_hydra(lambda config: sys.exit(run_job(config)))
    command = read_command(overrides, args.multirun)
    if command.is_plan:
        command.print_plan()
        return 0
    return int(run_command(command))


def _hand_to_hydra(run_job: Callable[[DictConfig], None]) -> None:
    sys.argv[0] = "socialexp"
    hydra.main("pkg://socialexp.conf", "config", version_base="1.3")(run_job)()
