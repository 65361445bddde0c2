"""Trains a config's ratio model on a finite MDP, and measures it against the exact ratio."""

import argparse
import pathlib

from dopamine_cs import cli, devices


def json_file(text: str) -> pathlib.Path:
    path = pathlib.Path(text).expanduser()
    if path.suffix != ".json" or path.is_dir():
        raise argparse.ArgumentTypeError(f"{text!r} is not the path of a .json file")
    return path


def parse_flags() -> argparse.Namespace:
    flags = cli.parser("calibrate", __doc__)
    cli.add_gin_flags(flags)
    flags.add_argument("--mdp", required=True, help="grid, chain, random, episodic, or an .npz file of your own")
    flags.add_argument("--out", required=True, type=json_file, help="a .json file; the plot goes beside it as .png")
    flags.add_argument("--seed", type=int, help="of the samples and the random MDP; overrides Runner.seed")
    cli.add_eager_flag(flags)
    return flags.parse_args()


def main() -> None:
    flags = parse_flags()
    devices.select("cpu", flags.eager)
    from dopamine_cs.experiments import calibration_report

    calibration_report.run(flags.gin_files, flags.gin_bindings, flags.mdp, flags.out, flags.seed)


if __name__ == "__main__":
    cli.run(main)
