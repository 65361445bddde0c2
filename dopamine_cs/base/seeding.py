"""Random generators derived from (seed, purpose, position), so that none has state to save."""

import zlib

import numpy as np

from dopamine_cs.base.checks import Seed, require


def generator(seed: int, purpose: str, *position: int) -> np.random.Generator:
    """A generator that is independent of the one for any other arguments."""
    seed = require("The seed", seed, Seed)
    key = (zlib.crc32(purpose.encode()), *position)
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


def integer(seed: int, purpose: str, *position: int) -> int:
    """A seed in [0, 2^31), the range that the emulator accepts."""
    return int(generator(seed, purpose, *position).integers(2**31))
