"""Experience as it enters the replay, and as it leaves."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np


class Steps(NamedTuple):
    """Steps of several emulators ("lanes"). A tick has shape [lanes], a block [ticks, lanes].

    An episode's final frame is never included: no update needs it.
    """

    frame: np.ndarray  # With the observation's own axes and type: what the agent saw before it acted.
    first: np.ndarray  # The frame opens an episode.
    action: np.ndarray
    behaviour_probability: np.ndarray  # mu(action | state).
    reward: np.ndarray  # As learned from, so clipped if the task is.
    terminal: np.ndarray
    cut: np.ndarray  # The time limit ended the episode; it is not terminal.


def stack_ticks(ticks: Sequence[Steps]) -> Steps:
    return Steps(*map(np.stack, zip(*ticks, strict=True)))


def stack_frames(frames: Sequence[Any], library: Any = np) -> Any:
    """States from batches of frames, oldest first. They join along the last axis; a grey image gains one for that."""
    if len(frames) == 1:
        return frames[0]
    return library.stack(frames, axis=-1) if len(frames[0].shape) == 3 else library.concat(frames, axis=-1)


class Chunk(NamedTuple):
    """Consecutive steps as the replay takes them and checkpoints keep them. `marks` has a row for each."""

    start: int  # The number of the first.
    arrays: dict[str, np.ndarray]

    @property
    def end(self) -> int:
        return self.start + len(self.arrays["marks"])


class Transitions(NamedTuple):
    """A batch drawn from the replay. Each field is a tensor with the batch as its first axis."""

    state: Any
    first: Any
    action: Any
    behaviour_probability: Any
    reward: Any  # The discounted sum over the steps taken.
    terminal: Any
    discount: Any  # The weight of the bootstrap: gamma^steps, or 0 after a terminal.
    next_state: Any  # Meaningless after a terminal.


class Past(NamedTuple):
    """For each transition, the n steps that end with it, oldest first. Each field is [B, n, ...]."""

    state: Any
    first: Any
    action: Any
    behaviour_probability: Any
    included: Any  # False before the episode's start, where the oldest included step is repeated.


class Context(NamedTuple):
    """What a ratio model may ask for beyond its transitions."""

    next_is_cut: Any
    past: Past | None = None
    start_state: Any = None  # Drawn uniformly from the episodes' starts.
    start_share: Any = None  # Of all transitions, once for each.
