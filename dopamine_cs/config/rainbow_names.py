"""Turns bindings written for Dopamine's Rainbow, which would do nothing here, into a list of edits."""

from collections.abc import Iterable

import gin

from dopamine_cs.base.errors import UserError
from dopamine_cs.config.gin_reader import Binding, Place

_AGENT = {
    **{name: f"C51.{name}" for name in ("num_atoms", "vmin", "vmax")},
    **{
        name: f"CovariateShiftAgent.{name}"
        for name in (
            "gamma",
            "update_horizon",
            "min_replay_history",
            "update_period",
            "target_update_period",
            "epsilon_train",
            "epsilon_eval",
            "epsilon_decay_period",
            "replay_scheme",
        )
    },
}
_REPLAY = {name: f"CovariateShiftAgent.{name}" for name in ("replay_capacity", "batch_size")}
_RATE = {"learning_rate": "CovariateShiftAgent.learning_rate"}
_NEW_NAMES = {
    "RainbowAgent": _AGENT,
    "DQNAgent": _AGENT,
    "WrappedPrioritizedReplayBuffer": _REPLAY,
    "WrappedReplayBuffer": _REPLAY,
    "OutOfGraphPrioritizedReplayBuffer": _REPLAY,
    "OutOfGraphReplayBuffer": _REPLAY,
    "AdamOptimizer": _RATE | {name: f"Adam.{name}" for name in ("beta1", "beta2", "epsilon")},
    "RMSPropOptimizer": _RATE | {name: f"RMSProp.{name}" for name in ("decay", "momentum", "epsilon")},
    "create_agent": {},
}


def refuse(bindings: Iterable[Binding]) -> None:
    edits = [f"  {b.place}: {b.name}: {_edit(b)}" for b in bindings if _owner(b.component) in _NEW_NAMES]
    if edits:
        heading = "These settings are for Dopamine's own agents, and would be ignored. Make these edits:"
        raise UserError("\n".join([heading, *edits]))


def refuse_bindings_in_gin() -> None:
    """The same for what gin's own parser has read, as under Dopamine's Runner."""
    refuse(
        Binding(_owner(selector), parameter, value, Place("gin"))
        for (_, selector), values in gin.config._CONFIG.items()
        for parameter, value in values.items()
    )


def _owner(component: str) -> str:
    return component.rpartition(".")[2]


def _edit(binding: Binding) -> str:
    if new_name := _NEW_NAMES[_owner(binding.component)].get(binding.parameter):
        return f"replace with {new_name} = {binding.value!r}"
    if binding.parameter == "optimizer":
        return f"replace with CovariateShiftAgent.optimizer = @{'RMSProp' if 'RMS' in repr(binding.value) else 'Adam'}"
    if binding.parameter == "agent_name" and binding.value == "rainbow":
        return "replace with CovariateShiftAgent.ratio_model = None"
    if binding.parameter == "tf_device":
        return "delete the line; the flag --device chooses the device"
    return "delete the line; there is no such setting here"
