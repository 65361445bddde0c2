"""Scores a saved agent's epsilon-greedy policy from a data set, without playing it."""

import argparse

from dopamine_cs.base import cli, writable
from dopamine_cs.hardware import devices


def parse_flags() -> argparse.Namespace:
    flags = cli.parser("estimate", __doc__)
    flags.add_argument("--policy", type=cli.folder, required=True, metavar="RUN", help="the agent's run")
    flags.add_argument("--dataset", type=cli.folder, required=True, metavar="DIR", help="a folder that collect wrote")
    flags.add_argument("--epsilon", type=float, help="of the policy; by default the run's epsilon_eval")
    flags.add_argument("--gamma", type=float, help="the return's discount; by default the run's")
    flags.add_argument("--out", type=cli.json_file, help="a .json file for the estimates")
    flags.add_argument("--rollouts", type=float, metavar="N", help="also play this many episodes, for the truth")
    flags.add_argument("--fit", choices=("auto", "network"), default="auto", help="auto: a table for Discrete states")
    flags.add_argument("--updates", type=float, default=4000, help="of the networks (default: 4000)")
    flags.add_argument("--steps", type=float, help="use only the data set's first steps")
    flags.add_argument("--iteration", type=int, help="whose weights to use; by default the newest")
    flags.add_argument("--game", help="the simulator for --rollouts, for a run whose data set named none")
    flags.add_argument("--seed", type=int, default=0, help="of the fits, the intervals and the play (default: 0)")
    cli.add_device_flag(flags)
    cli.add_stored_code_flag(flags)
    return flags.parse_args()


def main() -> None:
    flags = parse_flags()
    if flags.out:
        writable.require_file(flags.out)
    devices.select(flags.device)
    from dopamine_cs.studies.policy_value import report

    report.run(flags)


if __name__ == "__main__":
    cli.run(main)
