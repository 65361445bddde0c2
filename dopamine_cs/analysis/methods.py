"""A run's method, named after the shipped config that selects it. A run does not record its files' names."""

import functools
from collections.abc import Mapping
from typing import Any

from dopamine_cs.runs import gin_reader

_RATIO_MODEL, _REPLAY_SCHEME = "CovariateShiftAgent.ratio_model", "CovariateShiftAgent.replay_scheme"
_USED_BY_RATIO_MODELS = tuple(
    f"CovariateShiftAgent.{name}" for name in ("quotient_epsilon", "ratio_discount_factor", "ratio_loss_weight")
)


def split_off_method(values: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """The method's name, and the other settings that the method uses."""
    model, scheme = repr(values.get(_RATIO_MODEL)), str(values.get(_REPLAY_SCHEME))
    name = _shipped_methods().get((model, scheme)) or model.lstrip("@") + ("" if scheme == "ratio" else f" ({scheme})")
    dropped = (_RATIO_MODEL, _REPLAY_SCHEME, *(_USED_BY_RATIO_MODELS if values.get(_RATIO_MODEL) is None else ()))
    return name, {setting: value for setting, value in values.items() if setting not in dropped}


@functools.cache
def _shipped_methods() -> dict[tuple[str, str], str]:
    methods = {}
    for file in sorted(gin_reader.SHIPPED_CONFIGS.glob("*.gin")):
        # A file that only includes a method, as the demo does, is not one.
        own = {b.name: b.value for b in gin_reader.read([file]).bindings if b.place.source == str(file)}
        if _RATIO_MODEL in own and _REPLAY_SCHEME in own:
            methods[repr(own[_RATIO_MODEL]), own[_REPLAY_SCHEME]] = file.stem
    return methods
