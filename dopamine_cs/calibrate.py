"""Trains a config's ratio model on a finite MDP, and measures it against the exact ratio."""

import argparse

from dopamine_cs.base import cli, writable
from dopamine_cs.hardware import devices


def parse_flags() -> argparse.Namespace:
    flags = cli.parser("calibrate", __doc__)
    cli.add_gin_flags(flags)
    flags.add_argument("--mdp", required=True, help="grid, chain, random, episodic, long, or an .npz file of your own")
    flags.add_argument("--out", required=True, type=cli.json_file, help="a .json file; the plot goes beside it as .png")
    flags.add_argument("--seed", type=int, help="of the samples and the random MDP; overrides Runner.seed")
    cli.add_eager_flag(flags)
    cli.add_stored_code_flag(flags)
    return flags.parse_args()


def main() -> None:
    flags = parse_flags()
    for output in flags.out, flags.out.with_suffix(".png"):
        writable.require_file(output)
    import numpy as np

    from dopamine_cs.environments import finite_mdps

    finite_mdps.load(flags.mdp, np.random.default_rng(0))  # Only to refuse a bad one before the slow imports.
    devices.select("cpu", flags.eager)
    from dopamine_cs.studies import calibration_report

    calibration_report.run(flags.gin_files, flags.gin_bindings, flags.mdp, flags.out, flags.seed, flags.use_stored_code)


if __name__ == "__main__":
    cli.run(main)
