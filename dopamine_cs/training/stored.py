"""A replay that holds a whole data set from the start."""

import dataclasses
from collections.abc import Iterable

import numpy as np

from dopamine_cs.base.steps import Steps
from dopamine_cs.datasets.segments import CUT, FINAL, TERMINAL, Segment
from dopamine_cs.replay.buffer import ReplayBuffer


class NoNewSteps:
    def next_block(self, step: int) -> None:
        return None

    def can_run_ahead(self, step: int) -> bool:
        return False


@dataclasses.dataclass(frozen=True)
class Filled:
    first: np.ndarray  # Whether each row opens an episode.
    probe: np.ndarray  # A uniform sample of the rows.
    probe_behaviour: np.ndarray | None  # mu of every action there, if the data has it.


def fill(
    replay: ReplayBuffer, segments: Iterable[Segment], rows: int, clips_rewards: bool, probe: np.ndarray
) -> Filled:
    """The replay's slots are then the numbers of the `rows`. `probe` is in order."""
    layout, first, probed, mu = replay.layout, [], [], []
    for segment in segments:
        arrays, start, end = segment.arrays, segment.start, segment.start + len(segment)
        ends, rewards, known = arrays["ends"], arrays["rewards"], segment.description.behaviour
        taken = np.ones(len(ends)) if known == "unknown" else segment.taken_probabilities()
        rewards = rewards.clip(-1, 1) if clips_rewards else rewards
        columns = [arrays["first"], arrays["actions"], taken, rewards, ends == TERMINAL, np.isin(ends, (CUT, FINAL))]
        frames = segment.coded_frames
        if end == rows:  # Cut rows follow, which are never drawn but give every step a successor.
            spare = (0, layout.capacity - rows)
            columns = [np.pad(column, spare, constant_values=column is columns[-1]) for column in columns]
            frames["frames"] = np.pad(frames["frames"], (spare, (0, 0)))
        replay.add(replay.encode(Steps(np.empty(0), *(c.reshape(-1, layout.lanes) for c in columns)), frames))
        replay.unsaved.clear()
        here = probe[(start <= probe) & (probe < end)] - start
        here = here[ends[here] != FINAL]
        first.append(arrays["first"])
        probed.append(start + here)
        mu += [segment.probabilities(here)] if known == "all" else []
    return Filled(np.concatenate(first), np.concatenate(probed).astype(np.int32), np.concatenate(mu) if mu else None)
