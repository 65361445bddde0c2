"""Records one game in colour, with the agent's ratio plotted beside it."""

import collections
import pathlib
from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from dopamine_cs.base import seeding
from dopamine_cs.base.errors import RunError, UserError
from dopamine_cs.environments.task import Environments
from dopamine_cs.studies.saved_agent import SavedAgent

_CODECS = {".mp4": "mp4v", ".webm": "VP80"}
_WIDTH, _HEIGHT = 320, 420  # Of the panel beside the screen.
_STEPS_SHOWN = 150
_WHITE, _GREY, _ORANGE = (255, 255, 255), (90, 90, 90), (40, 160, 255)


def require_known_format(path: pathlib.Path) -> None:
    if path.suffix.lower() not in _CODECS:
        raise UserError(f"The video's name must end in {' or '.join(_CODECS)}; got {path}.")


def record(agent: SavedAgent, lane: Environments, path: pathlib.Path, seed: int, epsilon: float) -> float:
    """`lane` is the task's filmed one. Returns the game's score."""
    path.parent.mkdir(parents=True, exist_ok=True)
    codec, writer = cv2.VideoWriter.fourcc(*_CODECS[path.suffix.lower()]), cv2.VideoWriter()
    ratios: collections.deque[float] = collections.deque(maxlen=_STEPS_SHOWN)
    try:
        for screen, state, score in game(agent, lane, seed, epsilon):
            if agent.model.ratio_model is not None:
                ratios.append(float(agent.ratio(state)[0]))
            size = 2 * round(_HEIGHT * screen.shape[1] / screen.shape[0] / 2), _HEIGHT
            screen = cv2.resize(cv2.cvtColor(screen, cv2.COLOR_RGB2BGR), size, interpolation=cv2.INTER_NEAREST)
            whole = size[0] + _WIDTH, _HEIGHT
            if not writer.isOpened() and not writer.open(str(path.absolute()), codec, lane.steps_per_second, whole):
                raise RunError(f"Cannot write the video {path}.")
            writer.write(np.hstack([screen, _panel(score, ratios)]))
    finally:
        writer.release()
    return score


def game(
    agent: SavedAgent, lane: Environments, seed: int, epsilon: float
) -> Iterator[tuple[np.ndarray, np.ndarray, float]]:
    """Each step's colour screen, state and score."""
    rng, score = seeding.generator(seed, "video"), 0.0
    lane.reseed({0: int(rng.integers(2**31))})
    while True:
        screen, state = lane.screen(), lane.states(np.arange(1))
        outcome = lane.step(agent.act(lane, epsilon, rng))
        score += float(outcome.reward[0])
        yield screen, state, score
        if outcome.finished:
            return


def _panel(score: float, ratios: Sequence[float]) -> np.ndarray:
    panel = np.zeros((_HEIGHT, _WIDTH, 3), np.uint8)

    def write(text: str, y: float, colour: tuple[int, int, int], size: float) -> None:
        cv2.putText(panel, text, (8, int(y)), cv2.FONT_HERSHEY_SIMPLEX, size, colour, 1, cv2.LINE_AA)

    def height(ratio: float | Sequence[float]) -> np.ndarray:
        return 250 - 36 * np.log2(np.clip(ratio, 1 / 16, 16))

    write(f"Score {score:,g}", 32, _WHITE, 0.7)
    write(f"Ratio {ratios[-1]:.2f}" if ratios else "No ratio head", 66, _ORANGE, 0.7)
    if ratios:
        for label, level in {"1/16": 1 / 16, "1/4": 1 / 4, "1": 1, "4": 4, "16": 16}.items():
            panel[int(height(level)), 50:-10] = _GREY
            write(label, float(height(level)) + 4, _WHITE, 0.45)
        points = np.stack([np.linspace(50, _WIDTH - 10, _STEPS_SHOWN)[: len(ratios)], height(ratios)], axis=1)
        cv2.polylines(panel, [points.astype(np.int32)], False, _ORANGE, 2, cv2.LINE_AA)
    return panel
