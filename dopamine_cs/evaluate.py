"""Scores a saved agent on whole games, and can record one. It changes nothing in the run's folder."""

import pathlib

from dopamine_cs.base import cli, writable
from dopamine_cs.hardware import devices


def main() -> None:
    parser = cli.parser("evaluate", __doc__)
    cli.add_saved_agent_flags(parser)
    parser.add_argument("--episodes", type=int, default=30, help="how many games to score (default: 30)")
    parser.add_argument(
        "--video",
        type=lambda text: pathlib.Path(text).expanduser(),
        help="an .mp4 or .webm of one more game, with the ratio beside it",
    )
    flags = parser.parse_args()
    if flags.video:
        writable.require_file(flags.video)
    devices.select(flags.device)
    from dopamine_cs.runs.summary import mean_and_error
    from dopamine_cs.studies import video
    from dopamine_cs.studies.saved_agent import SavedAgent

    agent = SavedAgent(flags.base_dir, flags.iteration, flags.use_stored_code)
    if flags.video:
        video.require_known_format(flags.video)
    scores = [episode.score for episode in agent.evaluate(flags.episodes, flags.seed)]
    print(f"{agent.config.game} after iteration {agent.iteration}, at epsilon {agent.epsilon('evaluation')}:")
    print(f"  Score: {mean_and_error(scores)}, from {min(scores):,g} to {max(scores):,g}")
    if flags.video:
        print(f"  Video: {flags.video}, a game that scored {video.record(agent, flags.video, flags.seed):,g}")


if __name__ == "__main__":
    cli.run(main)
