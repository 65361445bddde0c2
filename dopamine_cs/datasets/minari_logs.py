"""A Minari data set on this machine."""

import contextlib
import importlib
import pathlib
from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from dopamine_cs.base.errors import UserError
from dopamine_cs.config import settings
from dopamine_cs.datasets.logs import Log, Logged
from dopamine_cs.datasets.segments import FINAL, GOES_ON, TERMINAL
from dopamine_cs.environments import games


def folder_of(dataset_id: str) -> pathlib.Path:
    return _minari("minari.storage.datasets_root_dir").get_dataset_path(dataset_id)


class MinariLog(Log):
    def __init__(self, folder: pathlib.Path):
        minari, self.path = _minari("minari"), folder
        with self._naming_damage():
            metadata = minari.dataset.minari_storage.MinariStorage.read_raw_metadata(folder / "data")
            if not {"observation_space", "action_space"} <= metadata.keys():  # Minari would run the code that it names.
                raise UserError(f"{folder} does not state its spaces. Save it again with a current Minari.")
            self._data = data = minari.MinariDataset(folder / "data")
        seen, actions = data.observation_space, data.action_space
        if not isinstance(actions, spaces.Discrete) or not isinstance(
            seen, spaces.Box | spaces.Discrete | spaces.MultiBinary
        ):
            raise UserError(
                f"{folder} has the actions {actions!s:.200} and the observations {seen!s:.200}, but the agent needs "
                "Discrete actions, and an image, a vector or a Discrete observation."
            )
        super().__init__(
            folder,
            sorted(path for path in (folder / "data").rglob("*") if path.is_file()),
            seen.shape or (),
            np.dtype(seen.dtype),
            int(actions.n),
            data.total_steps + data.total_episodes,
            int(seen.n) if isinstance(seen, spaces.Discrete) else None,
            settings=_settings_of(data.env_spec),
        )
        if data.storage.jpeg_encoding and self.dtype == np.uint8 and len(self.shape) > 1:
            self.notes.append("Minari stores images as JPEG, so they may differ from those that the task gave.")

    def read(self, time_limits: tuple[int, ...]) -> Iterator[Logged]:
        first_state, first_action = (
            int(getattr(s, "start", 0)) for s in (self._data.observation_space, self._data.action_space)
        )
        with self._naming_damage():
            for episode in self._data.iterate_episodes():
                where, steps = f"{self.path}, episode {episode.id}", len(episode)
                lengths = {len(episode.observations) - 1, *map(len, (episode.actions, episode.terminations))}
                if lengths != {steps} or (episode.terminations | episode.truncations)[:-1].any():
                    raise UserError(f"{where}: its arrays differ in length, or it goes on after its end.")
                if steps:
                    frames = episode.observations - first_state if first_state else episode.observations
                    ends = np.append(np.where(episode.terminations, TERMINAL, GOES_ON), FINAL)
                    actions, rewards = np.append(episode.actions - first_action, 0), np.append(episode.rewards, 0)
                    yield Logged(where, np.asarray(frames), actions, rewards, ends)

    @contextlib.contextmanager
    def _naming_damage(self) -> Iterator[None]:
        try:
            yield
        except UserError:
            raise
        except Exception as error:  # Each of its stores has errors of its own.
            raise UserError(
                f"Minari cannot read {self.path / 'data'}: {type(error).__name__}: {error!s:.300}"
            ) from None


def _settings_of(spec: Any) -> dict[str, Any]:
    """Only for a plain task that is registered here. The code that a data set names is never run."""
    if spec is None or games.is_atari(spec.id) or spec.additional_wrappers:
        return {}
    known = gymnasium.registry.get(spec.id)
    if known is None:
        return {settings.GAME: spec.id} if spec.id in games.MINATAR_GAMES else {}
    given = spec.kwargs | {"max_episode_steps": spec.max_episode_steps or -1, "render_mode": None}
    usual = known.kwargs | {"max_episode_steps": known.max_episode_steps or -1, "render_mode": None}
    kwargs = {name: value for name, value in given.items() if name not in usual or usual[name] != value}
    return {settings.GAME: spec.id, settings.KWARGS: kwargs or None}


def _minari(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise UserError(
            "Minari is not installed. In the project's folder, run `pip install -c constraints.txt '.[minari]'`."
        ) from None
