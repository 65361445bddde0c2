"""The names of methods, which sweeps and reports share."""

import functools
import os
import pathlib
from collections.abc import Mapping, Sequence
from typing import Any

from dopamine_cs.base.errors import UserError
from dopamine_cs.config import gin_reader, migration, origin
from dopamine_cs.config.gin_reader import Binding, Place

RATIO_MODEL, _REPLAY_SCHEME = "CovariateShiftAgent.ratio_model", "CovariateShiftAgent.replay_scheme"
_DEFINE_THE_RATIO = ("CovariateShiftAgent.quotient_epsilon", "CovariateShiftAgent.ratio_discount_factor")
_USED_BY_RATIO_MODELS = tuple(
    f"CovariateShiftAgent.{name}" for name in ("ratio_restart", "ratio_loss_weight", "separate_ratio_torso")
)
_USED_BY_RATIO_DRAWS = tuple(f"CovariateShiftAgent.priority_{name}" for name in ("exponent", "mix", "corrects_actions"))


def files_of(method: str, later_files: Sequence[str], bindings: Sequence[str]) -> list[str]:
    """Of one of --methods. A shipped method among the later files would take its place, under its name."""
    files = [method if method.endswith(".gin") or os.path.isfile(method) else f"{method}.gin", *later_files]
    read = gin_reader.read(files, bindings).bindings
    for name in RATIO_MODEL, _REPLAY_SCHEME:
        chosen = [b for b in read if b.name == name]
        if any(b.value != chosen[-1].value for b in chosen) and chosen[-1].place.is_shipped:
            other = pathlib.Path(chosen[-1].place.source).name
            raise UserError(f"{other} is read after the method {method}, and would replace it. Leave it out.")
    return files


def split_off_method(values: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """The name that the ratio model and replay scheme give, and the other settings that the method uses."""
    scheme, (name, defining) = str(values.get(_REPLAY_SCHEME)), _shipped_method(values)
    name = name or repr(values.get(RATIO_MODEL)).lstrip("@") + _scheme_suffix(scheme)
    dropped = {RATIO_MODEL, _REPLAY_SCHEME, *defining, *_USED_BY_RATIO_DRAWS * (scheme not in ("ratio", "oracle"))}
    if values.get(RATIO_MODEL) is None:
        dropped.update(_USED_BY_RATIO_MODELS, _DEFINE_THE_RATIO * (scheme != "oracle"))
    name += " (old target)" * (migration.OLD_QUANTILE_TARGET in values)
    return name, {setting: value for setting, value in values.items() if setting not in dropped}


def own_name(
    files: Sequence[pathlib.Path], bindings: Mapping[str, Binding], values: Mapping[str, Any], has_code: bool
) -> str:
    """A method that is not a shipped one with other settings is named after the user's file. Otherwise empty."""
    if not files:
        return ""
    if recorded := origin.read(files[0]):
        return recorded.method
    is_shipped = bool(_shipped_method(values)[0])
    if not Place(str(files[0])).is_shipped:
        return files[0].stem if has_code or not is_shipped else ""
    if is_shipped:
        return ""
    chosen = bindings.get(RATIO_MODEL)
    if chosen and chosen.place.line and not chosen.place.is_shipped:
        return pathlib.Path(chosen.place.source).stem + _scheme_suffix(values[_REPLAY_SCHEME])
    return split_off_method(values)[0]


def _shipped_method(values: Mapping[str, Any]) -> tuple[str, Mapping[str, Any]]:
    """Its name and the settings that define it, or nothing."""
    matching = (each for each in _shipped_methods().items() if all(values.get(n) == v for n, v in each[1].items()))
    return next(matching, ("", {}))


def _scheme_suffix(scheme: str) -> str:
    return "" if scheme == "ratio" else f" ({scheme})"


@functools.cache
def _shipped_methods() -> dict[str, dict[str, Any]]:
    """The ratio model and the scheme define a method, with its file's other settings if another has both too."""
    files = {}
    for file in sorted(gin_reader.SHIPPED_CONFIGS.glob("*.gin")):
        # A file that only includes a method, as the demo does, is not one.
        own = {b.name: b.value for b in gin_reader.read([file]).bindings if b.place.source == str(file)}
        if RATIO_MODEL in own and _REPLAY_SCHEME in own:
            files[file.stem] = own
    pairs = {name: {setting: own[setting] for setting in (RATIO_MODEL, _REPLAY_SCHEME)} for name, own in files.items()}
    return {name: pair if list(pairs.values()).count(pair) == 1 else files[name] for name, pair in pairs.items()}
