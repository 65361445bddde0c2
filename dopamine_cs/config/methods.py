"""The names of methods, which sweeps and reports share."""

import functools
import pathlib
from collections.abc import Mapping, Sequence
from typing import Any

from dopamine_cs.config import gin_reader, migration, origin
from dopamine_cs.config.gin_reader import Binding, Place

RATIO_MODEL, _REPLAY_SCHEME = "CovariateShiftAgent.ratio_model", "CovariateShiftAgent.replay_scheme"
_USED_BY_RATIO_MODELS = tuple(
    f"CovariateShiftAgent.{name}"
    for name in ("quotient_epsilon", "ratio_discount_factor", "ratio_loss_weight", "separate_ratio_torso")
)


def split_off_method(values: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """The name that the ratio model and replay scheme give, and the other settings that the method uses."""
    model, scheme = _model_and_scheme(values)
    name = _shipped_methods().get((model, scheme)) or model.lstrip("@") + _scheme_suffix(scheme)
    dropped = (RATIO_MODEL, _REPLAY_SCHEME, *(_USED_BY_RATIO_MODELS if values.get(RATIO_MODEL) is None else ()))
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
    is_shipped = _model_and_scheme(values) in _shipped_methods()
    if not Place(str(files[0])).is_shipped:
        return files[0].stem if has_code or not is_shipped else ""
    if is_shipped:
        return ""
    chosen = bindings.get(RATIO_MODEL)
    if chosen and chosen.place.line and not chosen.place.is_shipped:
        return pathlib.Path(chosen.place.source).stem + _scheme_suffix(values[_REPLAY_SCHEME])
    return split_off_method(values)[0]


def _model_and_scheme(values: Mapping[str, Any]) -> tuple[str, str]:
    return repr(values.get(RATIO_MODEL)), str(values.get(_REPLAY_SCHEME))


def _scheme_suffix(scheme: str) -> str:
    return "" if scheme == "ratio" else f" ({scheme})"


@functools.cache
def _shipped_methods() -> dict[tuple[str, str], str]:
    methods = {}
    for file in sorted(gin_reader.SHIPPED_CONFIGS.glob("*.gin")):
        # A file that only includes a method, as the demo does, is not one.
        own = {b.name: b.value for b in gin_reader.read([file]).bindings if b.place.source == str(file)}
        if RATIO_MODEL in own and _REPLAY_SCHEME in own:
            methods[_model_and_scheme(own)] = file.stem
    return methods
