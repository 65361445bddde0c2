"""Checks a GPU in a few minutes, before a grid spends hours on it.

It compares a block of updates with the CPU's, saves and resumes, and prints what a full run will need.
"""

from dopamine_cs.base import cli
from dopamine_cs.hardware import devices


def main() -> None:
    parser = cli.parser("check_device", __doc__)
    cli.add_gin_flags(parser, files_required=False)
    parser.add_argument("--game", help="overrides the gin files, which are log_dcop.gin by default")
    cli.add_device_flag(parser)
    cli.add_stored_code_flag(parser)
    flags = parser.parse_args()
    device = devices.select(flags.device)
    from dopamine_cs.studies import device_check

    device_check.check(
        flags.gin_files or ["log_dcop.gin"], flags.gin_bindings, flags.game, flags.use_stored_code, device
    )


if __name__ == "__main__":
    cli.run(main)
