"""Prints the score of always choosing one action, at the evaluation's epsilon of 0.1. Short runs may learn no more.

python scripts/constant_actions.py GAME EPISODES
"""

import sys

import numpy as np

from dopamine_cs.environments import evaluation, games
from dopamine_cs.environments.emulators import Emulators, Protocol
from dopamine_cs.runs.summary import mean_and_error

EPSILON, LANES = 0.1, 2
MAX_STEPS = 1500  # Some actions never end a game.


def scores(emulators: Emulators, action: int, episodes: int) -> list[float]:
    rng = np.random.default_rng(0)
    played = evaluation.evaluate(emulators, lambda s: np.full(len(s), action), EPSILON, rng, max_episodes=episodes)
    return [episode.score for episode in played]


if __name__ == "__main__":
    game, episodes = sys.argv[1:]
    protocol = Protocol(games.rom_id(game), max_steps_per_episode=MAX_STEPS)
    emulators = Emulators(protocol, LANES, threads=LANES, pausable=True)
    for action in range(emulators.num_actions):
        print(f"Action {action}: {mean_and_error(scores(emulators, action, int(episodes)))}", flush=True)
