"""Gymnasium tasks as a user would register them."""

import copy
import os
from typing import ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces


class Offers(gymnasium.Env):
    """In each cell, action 0 takes its offer and ends the episode, and action 1 moves on to the next."""

    metadata: ClassVar = {"render_modes": ["rgb_array"], "render_fps": 4}

    def __init__(self, offers=(0.5, 0, 0, 2, 2.05), render_mode=None):
        self.offers, self.render_mode = offers, render_mode
        self.observation_space, self.action_space = spaces.Discrete(len(offers), start=3), spaces.Discrete(2, start=-1)

    def reset(self, seed=None, options=None):
        self.cell = 0
        return 3, {}

    def step(self, action):
        takes, cell = action == -1, self.cell
        self.cell = min(cell + 1, len(self.offers) - 1)
        return self.cell + 3, self.offers[cell] * takes, takes or cell == self.cell, False, {}

    def render(self):
        return np.tile(255 * np.eye(len(self.offers), dtype=np.uint8)[self.cell, :, None], (4, 1, 3))


class Noise(gymnasium.Env):
    """Observations drawn from a space. The reward is the action."""

    def __init__(self, seen=None, actions=None, repeats=True):
        self.observation_space = seen or spaces.Box(-1, 1, (3,))
        self.action_space, self.repeats = actions or spaces.Discrete(3), repeats

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.observation_space = copy.deepcopy(self.observation_space)
            self.observation_space.seed(seed if self.repeats else int.from_bytes(os.urandom(4)))
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), float(action), False, False, {}


gymnasium.register("Offers-v0", Offers)
gymnasium.register("Noise-v0", Noise, max_episode_steps=7)
