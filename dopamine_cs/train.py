"""Trains an agent on one game. The same command again continues the run.

Exit status: 0 finished, 75 stopped by a signal, 2 input refused, 1 failed.
"""

import argparse

from dopamine_cs.base import cli
from dopamine_cs.base.stopping import StopRequest
from dopamine_cs.hardware import devices


def parse_flags() -> argparse.Namespace:
    flags = cli.parser("train", __doc__)
    cli.add_gin_flags(flags)
    flags.add_argument("--base_dir", type=cli.folder, help="the run's folder; by default runs/CONFIGS_GAME_seedN")
    flags.add_argument("--game", help="such as Seaquest, CartPole-v1, MinAtar/Asterix-v1 or my_module:MyTask-v0")
    flags.add_argument("--seed", type=int, help="overrides Runner.seed, which is 0 by default")
    cli.add_input_flags(flags)
    cli.add_device_flag(flags)
    flags.add_argument("--dry_run", action="store_true", help="check and print the settings, and write nothing")
    cli.add_eager_flag(flags)
    cli.add_stored_code_flag(flags)
    return flags.parse_args()


def main() -> None:
    flags = parse_flags()
    stop = StopRequest().listen()
    device = devices.select(flags.device, flags.eager)
    from dopamine_cs.runs import configuring, lifecycle

    given = (flags.gin_files, flags.gin_bindings, flags.game, flags.seed, flags.dataset, flags.init_from)
    base_dir = flags.base_dir or configuring.default_folder(*given)
    settings = configuring.load(*given, run_dir=base_dir, use_stored_code=flags.use_stored_code)
    lifecycle.train(settings, base_dir, device, stop, flags.dry_run)


if __name__ == "__main__":
    cli.run(main)
