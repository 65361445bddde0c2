"""Writes a data set: from random play, from a saved agent, or from logs that you have.

The same command again continues it.
Exit status: 0 finished, 75 stopped by a signal, 2 input refused, 1 failed.
"""

import argparse

from dopamine_cs.base import cli
from dopamine_cs.base.stopping import StopRequest
from dopamine_cs.hardware import devices


def parse_flags() -> argparse.Namespace:
    flags = cli.parser("collect", __doc__)
    flags.add_argument("--out", type=cli.folder, required=True, metavar="DIR", help="it may hold {game} and {seed}")
    flags.add_argument("--steps", type=float, help="such as 1e6; with --source, by default all")
    flags.add_argument("--game", help="such as Seaquest, CartPole-v1, MinAtar/Asterix-v1 or my_module:MyTask-v0")
    origin = flags.add_mutually_exclusive_group()
    origin.add_argument("--policy", type=cli.folder, metavar="RUN", help="the agent that plays; by default, chance")
    origin.add_argument("--source", help="a folder of Dopamine's replay buffers, a Minari id or folder, or an .npz")
    flags.add_argument("--epsilon", type=cli.numbers, metavar="A,B", help="of --policy; by default its epsilon_eval")
    flags.add_argument("--iteration", type=int, help="whose weights --policy uses; by default the newest")
    flags.add_argument("--seed", type=int, help="of the play; overrides Runner.seed")
    cli.add_gin_flags(flags, files_required=False)
    cli.add_device_flag(flags)
    cli.add_stored_code_flag(flags)
    parsed = flags.parse_args()
    if not parsed.policy and (parsed.epsilon or parsed.iteration is not None):
        flags.error("--epsilon and --iteration are for --policy")
    if not parsed.source and parsed.steps is None:
        flags.error("say how many steps to play, as in --steps=1e6")
    if not (parsed.source or parsed.policy or parsed.game or parsed.gin_files or parsed.gin_bindings):
        flags.error("give --game, --policy or --source")
    return parsed


def main() -> None:
    flags = parse_flags()
    stop = StopRequest().listen()
    devices.select(flags.device if flags.policy else "cpu")
    from dopamine_cs.studies import collecting

    collecting.collect(flags, stop)


if __name__ == "__main__":
    cli.run(main)
