"""The states of random play with the highest and the lowest ratios (thesis, section 6.3)."""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dopamine_cs.base.checks import Count, require
from dopamine_cs.environments.task import Task
from dopamine_cs.studies.outputs import Outputs
from dopamine_cs.studies.saved_agent import SavedAgent

SHOWN = 16
Ranked = list[tuple[float, np.ndarray]]


def study(agent: SavedAgent, outputs: Outputs, states: float, seed: int) -> None:
    count = require("--states", states, Count)
    lowest, highest = extremes((agent.ratio(batch), batch) for batch in _batches(agent, count, seed))
    for name, ranked in ("highest", highest), ("lowest", lowest):
        title = f"{agent.config.game}: the {name} ratios among {count:,} states of random play"
        outputs.figure(f"extremes_{name}", _grid(ranked, title, agent.config.task))
    ratios = {"highest": [ratio for ratio, _ in highest], "lowest": [ratio for ratio, _ in lowest]}
    outputs.numbers("extremes", {"states": count, **ratios})


def extremes(batches: Iterable[tuple[np.ndarray, np.ndarray]]) -> tuple[Ranked, Ranked]:
    """The lowest and the highest, most extreme first. A state that recurs counts once."""
    kept: dict[bytes, tuple[float, np.ndarray]] = {}
    ranked: Ranked = []
    for ratios, states in batches:
        kept |= {state.tobytes(): (float(ratio), state.copy()) for ratio, state in zip(ratios, states, strict=True)}
        keys = sorted(kept, key=lambda key: kept[key][0])
        kept = {key: kept[key] for key in keys[:SHOWN] + keys[-SHOWN:]}
        ranked = list(kept.values())
    return ranked[:SHOWN], ranked[::-1][:SHOWN]


def _batches(agent: SavedAgent, count: int, seed: int) -> Iterator[np.ndarray]:
    ticks = (emulators.states(np.arange(emulators.lanes)) for emulators in agent.play("random", seed))
    states = itertools.islice(itertools.chain.from_iterable(ticks), count)
    while batch := list(itertools.islice(states, 128)):
        yield np.stack(batch)


def _grid(ranked: Ranked, title: str, task: Task) -> Figure:
    figure = Figure(figsize=(8, 8.8), layout="constrained")
    figure.suptitle(title)
    for axes, entry in itertools.zip_longest(figure.subplots(4, 4).flat, ranked):
        axes.set_axis_off()
        if entry:
            _draw(axes, entry[1], task)
            axes.set_title(f"c = {entry[0]:.3g}", fontsize=10)
    return figure


def _draw(axes: Axes, state: np.ndarray, task: Task) -> None:
    newest = state[..., -task.frame_shape[-1] :]
    if len(task.frame_shape) == 2:  # Older frames show through faintly, so that motion can be seen.
        fading = [*np.linspace(0.4, 0.6, task.stack_size - 1), 1]
        axes.imshow((np.atleast_3d(state) * fading).max(axis=-1), cmap="gray", interpolation="nearest")
    elif state.ndim == 1:
        axes.set_axis_on()
        axes.stairs(newest, np.arange(len(newest) + 1) - 0.5, fill=True)
        axes.locator_params("x", integer=True)
    elif state.dtype == np.uint8 and newest.shape[-1] == 3:
        axes.imshow(newest, interpolation="nearest")
    else:  # A colour for each channel.
        channels = np.arange(1, newest.shape[-1] + 1)
        axes.imshow((newest * channels).max(axis=-1), cmap="nipy_spectral", vmax=newest.max() * len(channels))
