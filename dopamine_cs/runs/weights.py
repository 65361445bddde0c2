"""The online network and any average of it at the end of an iteration, in a file that needs no other."""

import pathlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dopamine_cs.base import files
from dopamine_cs.base.errors import UserError


class Weights(NamedTuple):
    iteration: int
    online: dict[str, np.ndarray]
    average: dict[str, np.ndarray] | None
    format: int = files.FORMAT


class WeightFiles:
    def __init__(self, folder: pathlib.Path):
        self._folder = folder

    def iterations(self) -> list[int]:
        return list(files.numbered(self._folder, "iteration_", ".npz"))

    def save(self, weights: Weights) -> pathlib.Path:
        path = self.path(weights.iteration)
        files.write_tree(path, {"format": weights.format, "weights": weights.online, "average": weights.average})
        return path

    def require(self, iteration: int | None) -> int:
        """By default the newest."""
        kept = self.iterations()
        if not kept:
            raise UserError(f"There are no weights in {self._folder}: the run has not finished an iteration.")
        iteration = kept[-1] if iteration is None else iteration
        if iteration not in kept:
            raise UserError(
                f"The weights of iteration {iteration} were not kept; those of {kept} were. "
                "Runner.keep_weights_every keeps more."
            )
        return iteration

    def load(self, iteration: int | None) -> Weights:
        iteration = self.require(iteration)
        try:
            saved = files.read_tree(self.path(iteration))
        except files.DamagedFile as damage:
            raise UserError(f"{damage}. There are weights for iterations {self.iterations()}.") from None
        files.require_known_format(saved["format"], self.path(iteration))
        return Weights(iteration, saved["weights"], saved.get("average"), saved["format"])

    def prune(self, newest: int, is_kept: Callable[[int], bool]) -> None:
        """Also keeps the two that checkpoints may name."""
        for iteration in self.iterations():
            if iteration < newest - 1 and not is_kept(iteration):
                self.path(iteration).unlink()

    def path(self, iteration: int) -> pathlib.Path:
        return self._folder / f"iteration_{iteration}.npz"
