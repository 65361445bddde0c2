"""Studies the ratios of a saved agent. It changes nothing in the run's folder."""

import argparse
import importlib

from dopamine_cs.base import cli, writable
from dopamine_cs.hardware import devices


def parse_flags() -> dict:
    parser = cli.parser("analyze", __doc__)
    studies = parser.add_subparsers(dest="study", required=True)

    def study(name: str, description: str) -> argparse.ArgumentParser:
        flags = studies.add_parser(name, help=description, description=description, allow_abbrev=False)
        cli.add_saved_agent_flags(flags)
        flags.add_argument("--out", type=cli.folder, required=True, help="the folder for the figures and numbers")
        return flags

    flags = study("extremes", "the states of random play with the highest and the lowest ratios")
    flags.add_argument("--states", type=float, default=100_000, help="how many to search (default: 100000)")

    flags = study("off_policyness", "retrains the ratio head alone, on data that is less and less on-policy")
    flags.add_argument("--on_policy_frames", type=float, default=1e6, help="emulator frames (default: 1e6)")
    flags.add_argument("--off_policy_frames", type=float, default=5e6, help="for each epsilon (default: 5e6)")
    flags.add_argument("--epsilons", type=cli.numbers, default=(0.25, 0.5, 0.75, 1.0), help="default: 0.25,0.5,0.75,1")
    flags.add_argument("--target_epsilon", type=float, default=0.1, help="of the target policy (default: 0.1)")

    flags = study("validity", "whether the ratio tells the target policy's states from those of random play")
    flags.add_argument("--episodes", type=float, default=400, help="walks of the target policy (default: 400)")
    flags.add_argument(
        "--classifier_updates", type=float, default=1000, help="of the ceiling; 0 leaves it out (default: 1000)"
    )
    return vars(parser.parse_args())


def main() -> None:
    flags = parse_flags()
    writable.require_folder(flags["out"])
    devices.select(flags.pop("device"))
    from dopamine_cs.studies.outputs import Outputs
    from dopamine_cs.studies.saved_agent import SavedAgent

    name = flags.pop("study")
    agent = SavedAgent(
        flags.pop("base_dir"), **{key: flags.pop(key) for key in ("iteration", "use_stored_code", "game")}
    )
    agent.model.required_ratio_model()
    study = importlib.import_module(f"dopamine_cs.studies.{name}").study
    with agent.config.applied():
        study(agent, Outputs(flags.pop("out")), **flags)


if __name__ == "__main__":
    cli.run(main)
