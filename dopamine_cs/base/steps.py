"""Experience as it enters the replay, and as it leaves."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np


class Steps(NamedTuple):
    """Steps of several emulators ("lanes"). A tick has shape [lanes], a block [ticks, lanes].

    An episode's final frame is never included: no update needs it.
    """

    frame: np.ndarray  # uint8, with two more axes: what the agent saw before it acted.
    first: np.ndarray  # The frame opens an episode.
    action: np.ndarray
    behaviour_probability: np.ndarray  # mu(action | state).
    reward: np.ndarray  # As learned from, so already clipped.
    terminal: np.ndarray
    cut: np.ndarray  # The time limit ended the episode; it is not terminal.


def stack_ticks(ticks: Sequence[Steps]) -> Steps:
    return Steps(*map(np.stack, zip(*ticks, strict=True)))


class Chunk(NamedTuple):
    """Consecutive steps as the replay takes them and checkpoints keep them. `marks` has a row for each."""

    start: int  # The number of the first.
    arrays: dict[str, np.ndarray]

    @property
    def end(self) -> int:
        return self.start + len(self.arrays["marks"])


class Transitions(NamedTuple):
    """A batch drawn from the replay. Each field is a tensor with the batch as its first axis."""

    state: Any  # uint8 [batch, height, width, stack]
    first: Any
    action: Any
    behaviour_probability: Any
    reward: Any  # The discounted sum over the steps taken.
    terminal: Any
    discount: Any  # The weight of the bootstrap: gamma^steps, or 0 after a terminal.
    next_state: Any  # Meaningless after a terminal.
