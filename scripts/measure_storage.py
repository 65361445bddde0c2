"""Prints replay bytes per frame of random play as CSV, and checks decoded stacks against the emulator's.

python scripts/measure_storage.py [GAME ...]    # By default the 57 standard games.
"""

import sys

import numpy as np

from dopamine_cs.base.steps import Steps, stack_ticks
from dopamine_cs.environments import games
from dopamine_cs.environments.emulators import AtariTask, Protocol
from dopamine_cs.hardware import devices
from dopamine_cs.replay.buffer import ReplayBuffer
from dopamine_cs.replay.layout import Layout
from dopamine_cs.replay.tile_store import TileStore

FRAMES, LANES, TICKS = 100_000, 16, 25


def measure(game: str) -> float:
    rng = np.random.default_rng(0)
    emulators = AtariTask.of(Protocol(games.rom_id(game))).environments(LANES, devices.usable_cores())
    emulators.reseed(dict(enumerate(rng.integers(2**31, size=LANES))))
    replay = ReplayBuffer(Layout(FRAMES, LANES, LANES * TICKS, TileStore, (84, 84), 4, 1, 800, FRAMES))
    while replay.added < FRAMES:
        states = emulators.states(np.arange(LANES))
        ticks = []
        for _ in range(TICKS):
            frame, first = emulators.frame, emulators.first
            action = rng.integers(emulators.num_actions, size=LANES)
            ticks.append(Steps(frame, first, action, np.ones(LANES), *emulators.step(action)[:3]))
        chunk = replay.encode(stack_ticks(ticks))
        replay.add(chunk)
        np.testing.assert_array_equal(replay.states(replay.slots(chunk.start + np.arange(LANES))), states)
    return replay.bytes_in_use / replay.stored


if __name__ == "__main__":
    print("game,bytes_per_frame,actions")
    for name in sys.argv[1:] or games.atari57():
        print(f"{games.canonical_name(name)},{measure(name):.0f},{games.count_actions(name)}", flush=True)
