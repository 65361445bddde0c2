"""Trains ratio models on a finite MDP, and measures them against the exact ratio."""

import argparse

from dopamine_cs.base import cli, writable
from dopamine_cs.hardware import devices


def parse_flags() -> argparse.Namespace:
    flags = cli.parser("calibrate", __doc__)
    cli.add_gin_flags(flags, files_required=False)
    mdps = "grid, chain, random, episodic, long, a tabular task such as Taxi-v4, or an .npz file of your own"
    flags.add_argument("--mdp", required=True, help=mdps)
    flags.add_argument("--out", required=True, type=cli.json_file, help="a .json file; the plot goes beside it as .png")
    lists: dict = {"action": "extend", "default": [], "metavar": "A,B"}
    flags.add_argument("--methods", type=cli.names, help="gin files to compare; each goes before --gin_files", **lists)
    seeds = flags.add_mutually_exclusive_group()
    seeds.add_argument("--seeds", type=cli.seeds, help="of a comparison's runs, such as 0,1,2", **lists)
    seeds.add_argument("--seed", type=int, help="of the samples and the random MDP; overrides Runner.seed")
    cli.add_eager_flag(flags)
    cli.add_stored_code_flag(flags)
    parsed = flags.parse_args()
    if not (parsed.gin_files or parsed.methods):
        flags.error("give --gin_files or --methods")
    return parsed


def main() -> None:
    flags = parse_flags()
    for output in flags.out, flags.out.with_suffix(".png"):
        writable.require_file(output)
    import numpy as np

    from dopamine_cs.environments import finite_mdps

    finite_mdps.load(flags.mdp, np.random.default_rng(0))  # Only to refuse a bad one before the slow imports.
    devices.select("cpu", flags.eager)
    from dopamine_cs.studies import calibration_comparison, calibration_report

    (calibration_comparison if flags.methods or flags.seeds else calibration_report).run(flags)


if __name__ == "__main__":
    cli.run(main)
