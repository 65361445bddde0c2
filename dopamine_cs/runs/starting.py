"""Starts a run from another's weights."""

import functools
import pathlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from dopamine_cs.base import files
from dopamine_cs.base.errors import UserError
from dopamine_cs.config import methods, migration, settings
from dopamine_cs.config.descriptions import Start
from dopamine_cs.config.loading import Config
from dopamine_cs.learning.model import Model
from dopamine_cs.runs.folder import RunFolder

_PARTS = {
    "the value head": ("value_hidden/", "value_output/"),
    "the ratio head": ("ratio_hidden/", "ratio_output/", "ratio_model/", "ratio_network/"),
}
_TORSO = "the torso"
_ONE_RUNS_OWN = {settings.GAME, settings.SEED, settings.DATA_DIGEST, settings.INIT_DIGEST, *settings.WITHOUT_EFFECT}


def describe(folder: RunFolder, iteration: int | None) -> Start:
    origin, iteration = folder.required_origin(), folder.weights.require(iteration)
    values = folder.stored_values()
    shared = sorted((name, repr(value)) for name, value in values.items() if name not in _ONE_RUNS_OWN)
    recipe = [shared, origin.code, iteration, *(each and each.label for each in (origin.data, origin.start))]
    label = f"{origin.method or methods.split_off_method(values)[0]} agent {files.digest(recipe)[:6]}"
    path = folder.weights.path(iteration)
    return Start(label, iteration, _digest(path, path.stat().st_mtime_ns))


def take_weights(model: Model, config: Config) -> str:
    """Those with which the other run plays, for each part that has the same shapes and meaning. Says which."""
    source, start = RunFolder(config.values[settings.INIT_FROM]), config.origin.start
    assert start
    if describe(source, start.iteration).digest != start.digest:
        raise UserError(f"The weights of {source.path} have changed since this run was set up.")
    saved = source.weights.load(start.iteration)
    weights = saved.average or saved.online
    if saved.format == 1:
        weights = migration.weights(weights, _names_of_format_1(model, source))
    misfits = _differences(model, weights) | _other_meanings(config, source)
    if _TORSO in misfits:
        raise UserError(f"--init_from: the torso of {source.path} does not fit: {misfits[_TORSO]}.")
    taken = {name: variable for name, variable in model.variables.items() if _part_of(name) not in misfits}
    for name, variable in taken.items():
        variable.assign(weights[name])
    model.inherited_torsos = [prefix for prefix in model.networks if any(name.startswith(prefix) for name in taken)]
    fresh = [f" Afresh: {part}, since {misfits[part]}." for part in _parts(model.variables) if part in misfits]
    return f"Taken from {source.path}, after iteration {start.iteration}: {', '.join(_parts(taken))}.{''.join(fresh)}"


def _names_of_format_1(model: Model, source: RunFolder) -> list[str]:
    """That format has no names, so the other run's network is taken to be this one, with or without a ratio head."""
    own = [name for name in model.variables if _part_of(name) != "the ratio head"]
    head = [f"ratio_{layer}/{weight}" for layer in ("hidden", "output") for weight in ("kernel", "bias")]
    return own + head * (source.stored_values()[methods.RATIO_MODEL] is not None)


def _part_of(name: str) -> str:
    return next((part for part, owners in _PARTS.items() if name.startswith(owners)), _TORSO)


def _parts(names: Mapping[str, Any]) -> list[str]:
    return [part for part in (_TORSO, *_PARTS) if part in map(_part_of, names)]


def _differences(model: Model, weights: Mapping[str, np.ndarray]) -> dict[str, str]:
    """By part. What the other run has beyond this one's weights matters only if it has some of the same part."""
    found = {
        _part_of(name): f"this network lacks {name}" for name in weights if name not in model.variables and "/" in name
    }
    for name, variable in reversed(model.variables.items()):
        if name not in weights:
            found[_part_of(name)] = f"that run has no {name}"
        elif weights[name].shape != tuple(variable.shape):
            found[_part_of(name)] = (
                f"{name} has the shape {weights[name].shape} there, and {tuple(variable.shape)} here"
            )
    return found


def _other_meanings(config: Config, source: RunFolder) -> dict[str, str]:
    theirs, ours, found = source.stored_values(), config.values, dict[str, str]()
    for part, name in (
        ("the value head", "CovariateShiftAgent.value_model"),
        *(("the value head", f"C51.{end}") for end in ("vmin", "vmax")),
        ("the ratio head", methods.RATIO_MODEL),
    ):
        if theirs.get(name) != ours.get(name):
            found.setdefault(part, f"{name} is {theirs.get(name)!r} there")
    if (source.fixed() or config.plan.fixed).ratio_range != config.plan.fixed.ratio_range:
        found.setdefault("the ratio head", "its range differs there, by its settings or its behaviour policy")
    return found


@functools.cache  # A sweep asks once for each of its runs.
def _digest(path: pathlib.Path, modified: int) -> str:
    return files.sha256(path)[:16]
