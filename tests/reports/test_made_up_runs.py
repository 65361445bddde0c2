"""Made-up run folders for the tests of the analysis, and a check that they are laid out as real ones."""

import json
import pickle

import pandas as pd

from dopamine_cs.config.origin import CONFIG_HEADER
from dopamine_cs.environments.baselines import Baselines
from dopamine_cs.runs.folder import RunFolder

AGENT = "CovariateShiftAgent"
METHODS = {
    "uncorrected": {f"{AGENT}.ratio_model": "None", f"{AGENT}.replay_scheme": "'uniform'"},
    "auxiliary": {f"{AGENT}.ratio_model": "@LogRatio", f"{AGENT}.replay_scheme": "'uniform'", "LogRatio.num_atoms": 51},
    "log_dcop": {f"{AGENT}.ratio_model": "@LogRatio", f"{AGENT}.replay_scheme": "'ratio'", "LogRatio.num_atoms": 51},
    "dcop": {f"{AGENT}.ratio_model": "@DCOPRatio", f"{AGENT}.replay_scheme": "'ratio'"},
}
FRAMES_PER_ITERATION = 1000
NO_BASELINES = pd.DataFrame(columns=["game", "random", "constant"])


def write_run(path, returns, method="log_dcop", game="Breakout", seed=0, planned=None, settings=(), metrics=()):
    """`settings` holds values as gin text. `metrics` go into every row."""
    values = {
        "create_atari_environment.game_name": repr(game),
        "Runner.num_iterations": planned or len(returns),
        "Runner.seed": seed,
        f"{AGENT}.learning_rate": 0.001,
        f"{AGENT}.ratio_loss_weight": 1.0,
        **METHODS[method],
        **dict(settings),
    }
    rows = [
        {"iteration": index, "frames": (index + 1) * FRAMES_PER_ITERATION, "eval_average_return": score}
        | {"ratio_mean": None, **dict(metrics)}
        for index, score in enumerate(returns)
    ]
    path.mkdir(parents=True)
    (path / "config.gin").write_text(CONFIG_HEADER + "\n" + "".join(f"{k} = {v}\n" for k, v in values.items()))
    Baselines([1.0], [2.0], 0, 0.1, None).write(path / "baselines.json")
    if rows:
        (path / "metrics.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def write_dopamine_run(path, eval_episodes, protocol=pickle.HIGHEST_PROTOCOL):
    """`eval_episodes` holds each iteration's returns. An iteration trains for 250 steps."""
    log = {
        f"iteration_{index}": {
            "train_episode_lengths": [100, 150],
            "train_episode_returns": [1.0, 2.0],
            "eval_episode_returns": returns,
            "eval_average_return": [sum(returns) / max(1, len(returns))],
        }
        for index, returns in enumerate(eval_episodes)
    }
    (path / "logs").mkdir(parents=True, exist_ok=True)
    (path / "logs" / f"log_{len(log) - 1}").write_bytes(pickle.dumps(log, protocol))
    return path


def test_a_made_up_run_reads_as_a_run(tmp_path):
    folder = RunFolder(write_run(tmp_path / "run", [1.0, 2.0], seed=3))
    assert folder.holds_run()
    assert folder.stored_values()["Runner.seed"] == 3
    assert [row["eval_average_return"] for row in folder.rows()] == [1.0, 2.0]
