"""The work of `evaluate`: a saved agent's scores beside the baselines, and a video."""

import argparse
import json
import statistics

from dopamine_cs.base import checks, files
from dopamine_cs.runs.summary import score_table
from dopamine_cs.studies import video
from dopamine_cs.studies.saved_agent import SavedAgent


def run(flags: argparse.Namespace) -> None:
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
