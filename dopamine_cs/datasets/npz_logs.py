"""A plain .npz with a row per step."""

import difflib
import functools
import pathlib
import zipfile
from collections.abc import Iterator

import numpy as np

from dopamine_cs.base.array_streams import ArrayStream
from dopamine_cs.base.errors import UserError
from dopamine_cs.datasets.logs import Log, Logged, require_among
from dopamine_cs.datasets.segments import CUT, GOES_ON, TERMINAL
from dopamine_cs.environments.gymnasium_tasks import MAX_ACTIONS, MAX_OBSERVATION_SIZE

_REQUIRED, _MU = ("observations", "actions", "rewards", "terminals"), "behaviour_probabilities"
# Leaving out an optional array that has another name would change the result in silence.
_OTHER_NAMES = {"timeouts": ("truncations", "truncated", "cuts"), _MU: ("action_probs", "propensities", "probs")}


class NpzLog(Log):
    def __init__(self, path: pathlib.Path):
        try:
            self._archive = zipfile.ZipFile(path)
        except (zipfile.BadZipFile, EOFError, ValueError, NotImplementedError) as error:
            raise UserError(f"{path} cannot be read as an .npz file, which numpy.savez writes ({error}).") from None
        self.path, present = path, [name.removesuffix(".npy") for name in self._archive.namelist()]
        others = self._check_names(present)
        self._arrays = arrays = {name: self._open(name) for name in present if name not in others}
        seen, steps = arrays["observations"], len(arrays["observations"])
        for name, array in arrays.items():
            widths = array.shape[1:] if name == "observations" or (name == _MU and len(array.shape) == 2) else (1,)
            if not array.shape or array.shape not in ((steps,), (steps, *widths)):
                raise UserError(
                    f"{array.name} has the shape {array.shape}, but observations has {steps:,} rows. Every array "
                    "has one row per step, and none for an episode's final observation."
                )
        width = arrays[_MU].shape[-1] if _MU in arrays and len(arrays[_MU].shape) == 2 else int(_MU in arrays)
        is_numbered = len(seen.shape) == 1 and seen.dtype.kind in "iu"
        super().__init__(
            path,
            [path],
            seen.shape[1:],
            seen.dtype,
            width if width > 1 else self._count("actions", MAX_ACTIONS),
            steps,
            self._count("observations", MAX_OBSERVATION_SIZE) if is_numbered else None,
            "all" if width > 1 else "taken" if width else "unknown",
            notes=[f"These arrays are left out: {', '.join(others)}."] * bool(others),
        )

    def read(self, time_limits: tuple[int, ...]) -> Iterator[Logged]:
        size, where = min(array.piece_rows for array in self._arrays.values()), str(self.path)
        for start in range(0, self.rows, size):
            piece = {name: array.rows(start, start + size) for name, array in self._arrays.items()}
            terminal, cut = (
                require_among(where, name, piece.get(name, np.zeros(1)).ravel(), 2)
                for name in ("terminals", "timeouts")
            )
            ends = np.where(terminal, TERMINAL, np.where(cut, CUT, GOES_ON))
            mu = piece[_MU].reshape(len(ends), -1) if _MU in piece else None
            yield Logged(where, piece["observations"], piece["actions"].ravel(), piece["rewards"].ravel(), ends, mu)

    def close(self) -> None:
        for array in self._arrays.values():
            array.close()
        self._archive.close()

    def _check_names(self, present: list[str]) -> list[str]:
        """Returns those that mean nothing here."""
        others = [name for name in present if name not in (*_REQUIRED, *_OTHER_NAMES)]
        if missing := [name for name in _REQUIRED if name not in present]:
            raise UserError(f"{self.path} lacks {', '.join(missing)}. It has {', '.join(present) or 'no arrays'}.")
        for name in sorted(_OTHER_NAMES.keys() - present):
            for other in others:
                if difflib.get_close_matches(other.lower(), [name, *_OTHER_NAMES[name]], cutoff=0.75):
                    raise UserError(f"{self.path} has an array {other}. Name it {name} if it is that, or remove it.")
        return others

    def _open(self, name: str) -> ArrayStream:
        return ArrayStream(f"{self.path}: {name}", functools.partial(self._archive.open, f"{name}.npy"))

    def _count(self, name: str, limit: int) -> int:
        return 1 + int(require_among(str(self.path), name, self._open(name).whole(), limit).max(initial=0))
