"""Scores a saved agent on whole games, and can record one. It changes nothing in the run's folder."""

import argparse
import json
import pathlib
import statistics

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
    from dopamine_cs.base import checks, files
    from dopamine_cs.runs.summary import score_table
    from dopamine_cs.studies import video
    from dopamine_cs.studies.saved_agent import SavedAgent

    agent = SavedAgent(flags.base_dir, flags.iteration, flags.use_stored_code, game=flags.game)
    epsilon = agent.epsilon("evaluation") if flags.epsilon is None else flags.epsilon
    checks.require("--epsilon", epsilon, checks.Fraction)
    with agent.config.applied():
        if flags.video:
            video.require_known_format(flags.video)
            lane = agent.config.task.filmed()
        scores = [episode.score for episode in agent.evaluate(flags.episodes, flags.seed, epsilon)]
        baselines = agent.baselines(epsilon)
        print(f"{agent.config.game} after iteration {agent.iteration}, at epsilon {epsilon}:")
        print(score_table({"Score": scores} | baselines.by_name), flush=True)
        if flags.out:
            numbers = {"returns": scores, "mean": statistics.fmean(scores), "baselines": vars(baselines)}
            files.write_text(flags.out, json.dumps(numbers) + "\n")
        if flags.video:
            score = video.record(agent, lane, flags.video, flags.seed, epsilon)
            print(f"  Video: {flags.video}, a game that scored {score:,g}")


if __name__ == "__main__":
    cli.run(main)
