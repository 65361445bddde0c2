"""Holds `estimate` to exact values on Gymnasium's tabular tasks, beside a model that is fitted by counting.

python scripts/check_estimates.py [TASK ...] [--data_sets=10] [--steps=200000]
"""
# ruff: noqa: E402 - the device must be chosen before TensorFlow is imported.

import argparse
import collections
import contextlib
import io
import pathlib
import tempfile
from typing import Any

from dopamine_cs.hardware import devices

DEVICE = devices.select("cpu")

import numpy as np

from dopamine_cs.base.stopping import StopRequest
from dopamine_cs.datasets import writing
from dopamine_cs.datasets.playing import Player, Playing
from dopamine_cs.datasets.reading import Dataset
from dopamine_cs.environments import tabular_tasks
from dopamine_cs.runs import configuring, lifecycle
from dopamine_cs.studies.policy_value.scoring import Scoring
from dopamine_cs.studies.saved_agent import SavedAgent
from dopamine_cs.theory.mdp import MDP, discounted_visits

TASKS = ("FrozenLake8x8-v1", "CliffWalkingSlippery-v1", "Taxi-v4")
BEHAVIOUR, TARGETS, GAMMA = (0.2, 0.8), (0.05, 0.2, 0.4, 0.6, 0.8), 0.99  # Epsilons, around the optimal policy.


def value(mdp: MDP, epsilon: float) -> float:
    assert mdp.start is not None
    policy = mdp.epsilon_greedy(epsilon)
    return float(discounted_visits(mdp.chain(policy), mdp.start, GAMMA) @ (policy * mdp.rewards).sum(axis=1))


def counted(data: Dataset, true: MDP) -> MDP:
    """An action that was never tried ends the episode."""
    counts, rewards, starts = (
        np.zeros_like(true.transitions),
        np.zeros(true.transitions.shape[:2]),
        np.zeros(true.num_states),
    )
    for episode in data.episodes():
        states = np.append(episode.observations.argmax(axis=1), [-1] * episode.terminated).astype(int)
        starts[states[0]] += 1
        pairs = states[:-1], episode.actions[: len(states) - 1]
        np.add.at(counts, (*pairs, states[1:]), 1)
        np.add.at(rewards, pairs, episode.rewards[: len(states) - 1])
    tries = np.maximum(counts.sum(axis=2), 1)
    return MDP(counts / tries[..., None], true.greedy_action, starts / starts.sum(), true.terminal, rewards / tries)


def optimal_agent(task: str, folder: pathlib.Path) -> SavedAgent:
    """An untrained run, whose greedy action is replaced."""
    brief = ["Runner.num_iterations=1", "Runner.training_steps=6400", "Runner.evaluation_steps=0"]
    with contextlib.redirect_stdout(io.StringIO()):
        lifecycle.train(configuring.load(["uncorrected.gin", "vector.gin"], brief, task), folder, DEVICE, StopRequest())
    agent: Any = SavedAgent(folder, bindings=["Emulators.num_training=16"])
    agent.greedy_actions = lambda states: tabular_tasks.load(task).greedy_action[states.argmax(axis=1)]
    return agent


def check(task: str, flags: argparse.Namespace, folder: pathlib.Path) -> None:
    mdp, agent = tabular_tasks.load(task), optimal_agent(task, folder / "run")
    truths, player = [value(mdp, epsilon) for epsilon in TARGETS], Player("optimal", BEHAVIOUR, agent.greedy_actions)
    errors, covered = collections.defaultdict(list), collections.Counter[str]()
    for seed in range(flags.data_sets):
        supply = Playing(agent.config, player, flags.steps, seed, lambda: None)
        data = writing.write(folder / str(seed), supply, lambda rows: None)
        scoring, model = Scoring(agent, data, None, False, seed), counted(data, mdp)
        for epsilon, truth in zip(TARGETS, truths, strict=True):
            errors["counting"].append(value(model, epsilon) - truth)
            estimates = scoring.scores(epsilon, GAMMA, 1).estimates
            estimates.pop("behaviour", None)  # It is another policy's value.
            for name, estimate in estimates.items():
                errors[name].append(estimate.value - truth)
                covered[name] += estimate.low <= truth <= estimate.high
    print(f"{task}: exact values {', '.join(f'{truth:.4g}' for truth in truths)}")
    for name, found in errors.items():
        coverage = f", of which {covered[name]} intervals hold the truth" * (name in covered)
        print(
            f"  {name:<21}RMSE {np.sqrt(np.mean(np.square(found))):<9.3g}over {len(found)} estimates{coverage}",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tasks", nargs="*", default=TASKS)
    parser.add_argument("--data_sets", type=int, default=10)
    parser.add_argument("--steps", type=int, default=200_000)
    given = parser.parse_args()
    for name in given.tasks:
        with tempfile.TemporaryDirectory() as temporary:
            check(name, given, pathlib.Path(temporary))
