"""Records one game in colour, with the agent's ratio plotted beside it."""

import collections
import pathlib
from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from dopamine_cs.base import seeding
from dopamine_cs.base.errors import RunError, UserError
from dopamine_cs.environments.emulators import create_vector_env
from dopamine_cs.studies.saved_agent import SavedAgent

_CODECS = {".mp4": "mp4v", ".webm": "VP80"}
_WIDTH, _HEIGHT = 320, 420  # Of the screen, and of the panel beside it.
_STEPS_SHOWN = 150
_WHITE, _GREY, _ORANGE = (255, 255, 255), (90, 90, 90), (40, 160, 255)


def require_known_format(path: pathlib.Path) -> None:
    if path.suffix.lower() not in _CODECS:
        raise UserError(f"The video's name must end in {' or '.join(_CODECS)}; got {path}.")


def record(agent: SavedAgent, path: pathlib.Path, seed: int) -> float:
    """Returns the game's score."""
    path.parent.mkdir(parents=True, exist_ok=True)
    codec, rate = cv2.VideoWriter.fourcc(*_CODECS[path.suffix.lower()]), 60 / agent.config.task.protocol.frame_skip
    writer = cv2.VideoWriter(str(path.absolute()), codec, rate, (2 * _WIDTH, _HEIGHT))
    if not writer.isOpened():
        raise RunError(f"Cannot write the video {path}.")
    ratios: collections.deque[float] = collections.deque(maxlen=_STEPS_SHOWN)
    try:
        for screen, state, score in game(agent, seed):
            if agent.model.ratio_model is not None:
                ratios.append(float(agent.ratio(state)[0]))
            writer.write(np.hstack([cv2.cvtColor(screen, cv2.COLOR_RGB2BGR), _panel(score, ratios)]))
    finally:
        writer.release()
    return score


def game(agent: SavedAgent, seed: int) -> Iterator[tuple[np.ndarray, np.ndarray, float]]:
    """Each step's colour screen, state and score. A second emulator repeats the first one's game in colour."""
    rng = seeding.generator(seed, "video")
    emulator_seed = int(rng.integers(2**31))
    emulators = agent.emulators({0: emulator_seed})
    colour = create_vector_env(agent.config.task.protocol, 1, 1, grayscale=False, img_height=_HEIGHT, img_width=_WIDTH)
    screens, _ = colour.reset(seed=np.array([emulator_seed]))
    score = 0.0
    while True:
        screen, state = screens[0, 0].copy(), emulators.states(np.arange(1))
        actions = agent.act(emulators, "evaluation", rng)
        outcome, screens = emulators.step(actions), colour.step(actions)[0]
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
