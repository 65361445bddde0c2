"""Trains a grid of games, seeds, methods and settings, here or on a Slurm cluster.

The same command again runs only what is missing.
Exit status: 0 finished or submitted, 75 stopped by a signal, 2 input refused, 1 a run failed.
"""

import argparse
import os
import pathlib
from collections.abc import Sequence

from dopamine_cs.base import cli
from dopamine_cs.hardware import devices


def parse_flags(arguments: Sequence[str] | None) -> argparse.Namespace:
    flags = cli.parser("sweep", __doc__)
    flags.add_argument("--base_dir", type=cli.folder, required=True, help="holds a folder for each run")
    cli.add_gin_flags(flags, files_required=False)
    for name, kind, description in (
        ("methods", cli.names, "gin files to compare, such as log_dcop,uncorrected; each goes before --gin_files"),
        ("games", cli.names, "such as Seaquest,Breakout, or the sets thesis, atari57 and minatar"),
        ("seeds", cli.seeds, "such as 0,1,2"),
    ):
        flags.add_argument(f"--{name}", type=kind, action="extend", default=[], metavar="A,B", help=description)
    flags.add_argument(
        "--vary",
        action="extend",
        nargs="+",
        default=[],
        metavar="SETTING",
        help="a setting and its values, such as 'CovariateShiftAgent.gamma=[0.9, 0.99]'; may be repeated",
    )
    cli.add_input_flags(flags)
    flags.add_argument("--launcher", choices=("local", "slurm"), default="local", help="local by default")
    cli.add_device_flag(flags)
    cli.add_stored_code_flag(flags)
    flags.add_argument("--runs_per_gpu", type=_count, metavar="N", help="local runs that share a GPU; 1 by default")
    flags.add_argument("--max_parallel", type=_count, metavar="N", help="the most runs at once")
    looking = flags.add_mutually_exclusive_group()
    looking.add_argument("--dry_run", action="store_true", help="check and list the runs, and write nothing")
    looking.add_argument("--status", action="store_true", help="show how far each run is; --base_dir is enough")
    parsed = flags.parse_args(arguments)
    if parsed.runs_per_gpu and parsed.launcher != "local":
        flags.error("--runs_per_gpu is for --launcher=local")
    return parsed


def _count(text: str) -> int:
    if text.isdecimal() and int(text) > 0:
        return int(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least 1")


def main(arguments: Sequence[str] | None = None) -> int:
    flags = parse_flags(arguments)
    base_dir = pathlib.Path(os.path.abspath(flags.base_dir))
    if flags.status and not any(
        (flags.gin_files, flags.gin_bindings, flags.methods, flags.games, flags.seeds, flags.vary, flags.dataset)
    ):
        from dopamine_cs.sweeps import status

        return status.show(status.of_all_launched(base_dir))
    # Checking needs the libraries but no GPU. The runs must not inherit the variables that importing them sets.
    environment = dict(os.environ)
    devices.select("cpu")
    from dopamine_cs.sweeps import sweeping

    os.environ.clear()
    os.environ.update(environment)
    return sweeping.sweep(base_dir, flags)


if __name__ == "__main__":
    cli.run(main)
