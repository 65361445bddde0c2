"""Scores a saved agent on whole games, and can record one. It changes nothing in the run's folder."""

import argparse
import pathlib

from dopamine_cs.base import cli, writable
from dopamine_cs.hardware import devices


def parse_flags() -> argparse.Namespace:
    def path(text: str) -> pathlib.Path:
        return pathlib.Path(text).expanduser()

    flags = cli.parser("evaluate", __doc__)
    cli.add_saved_agent_flags(flags)
    flags.add_argument("--episodes", type=int, default=30, help="how many games to score (default: 30)")
    flags.add_argument("--epsilon", type=float, help="of the policy; by default the run's epsilon_eval")
    flags.add_argument("--out", type=cli.json_file, help="a .json file for the scores")
    flags.add_argument("--video", type=path, help="an .mp4 or .webm of one more game, with the ratio beside it")
    return flags.parse_args()


def main() -> None:
    flags = parse_flags()
    for output in filter(None, (flags.video, flags.out)):
        writable.require_file(output)
    devices.select(flags.device)
    from dopamine_cs.studies import scoring

    # The frame that imports TensorFlow is never freed, so ale-py would report an emulator held here as leaked.
    scoring.run(flags)


if __name__ == "__main__":
    cli.run(main)
