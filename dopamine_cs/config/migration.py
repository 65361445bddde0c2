"""What earlier formats stored, in today's form. The numbers are those of their time, and never follow a default."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from dopamine_cs.config.gin_reader import Reference
from dopamine_cs.config.origin import Fixed
from dopamine_cs.config.settings import ATARI_ONLY

_AGENT = "CovariateShiftAgent"
# What runs did before each of these settings existed.
_LATER_SETTINGS = {
    f"{_AGENT}.weight_averaging_period": 0,
    f"{_AGENT}.separate_ratio_torso": False,
    f"{_AGENT}.stack_size": None,
    "Runner.clip_rewards": None,
    "SmallNetwork.filters": 16,
    "create_atari_environment.mode": None,
    "create_atari_environment.difficulty": None,
    "create_atari_environment.full_action_space": False,
    f"{_AGENT}.ratio_restart": "behaviour",
    f"{_AGENT}.priority_exponent": 1.0,
    f"{_AGENT}.priority_mix": 0.0,
    f"{_AGENT}.priority_corrects_actions": False,
    "DCOPRatio.past_steps": 1,
    "DCOPRatio.bounds_mean": False,
    "C51.conservative_weight": 0.0,
    "QRDQN.conservative_weight": 0.0,
}
OLD_QUANTILE_TARGET = "QuantileLogRatio.old_target"
_HEADS = ("value_output/", "value_hidden/", "ratio_hidden/", "ratio_output/")


def later_settings(recorded: Collection[str]) -> dict[str, Any]:
    owners = {name.rpartition(".")[0] for name in recorded}
    later = {n: v for n, v in _LATER_SETTINGS.items() if n not in recorded and n.rpartition(".")[0] in owners}
    is_atari = "AtariPreprocessing" in owners
    return {name: value for name, value in later.items() if is_atari or not name.startswith(ATARI_ONLY)}


def inherited(setting: str) -> Any:
    """What a class of the user's did before its shipped base had this setting."""
    parameter = setting[setting.rindex(".") :]
    return next((value for name, value in _LATER_SETTINGS.items() if name.endswith(parameter)), None)


def values(recorded: Mapping[str, Any], format: int) -> dict[str, Any]:
    upgraded = {**recorded, **later_settings(recorded)}
    if format > 1:
        return upgraded
    if "QuantileLogRatio.kappa" in recorded and "QuantileLogRatio.tempering" not in recorded:
        upgraded[OLD_QUANTILE_TARGET] = True
    # A user's class had its full name if a shipped one had its short one.
    for setting, chosen in recorded.items():
        if isinstance(chosen, Reference) and setting.startswith(_AGENT) and not chosen.name.startswith("dopamine_cs."):
            full, short = chosen.name, chosen.name.rpartition(".")[2]
            upgraded = {n.replace(f"{full}.", f"{short}.", n.startswith(f"{full}.")): v for n, v in upgraded.items()}
            upgraded[setting] = Reference(short)
    return upgraded


def fixed(recorded: Mapping[str, Any], num_actions: int) -> Fixed:
    """Of format 1, which did not record it."""
    block_steps = min(400, 3200 * recorded[f"{_AGENT}.update_period"] // recorded[f"{_AGENT}.batch_size"])
    return Fixed(8_000, 0.25, 100_000, max(1, block_steps), _ratio_range(recorded, num_actions), (1.0, 1.0))


def weights(by_position: Mapping[str, np.ndarray], names: Collection[str]) -> dict[str, np.ndarray]:
    """Format 1 listed them by position. `names` are those of today's model, or of its optimiser."""
    has_nature_torso = any(name.startswith("main_torso/conv3/") for name in names)

    def place(name: str) -> int:
        if "/" not in name or name == "main_torso/mean_state" or (has_nature_torso and name.startswith("main_torso/")):
            return -1
        return next((index for index, head in enumerate(_HEADS) if name.startswith(head)), len(_HEADS))

    ordered = dict(enumerate(sorted(names, key=place)))
    return {ordered.get(int(position), position): array for position, array in by_position.items()}


def trainer_state(state: Mapping[str, Any], names: Mapping[str, Collection[str]], replay: list[dict]) -> dict[str, Any]:
    """In format 1 the clock was the number of frames added, which the name of the manifest's last chunk ends with."""
    steps = int(replay[-1]["file"].removesuffix(".npz").rpartition("_")[2]) if replay else 0
    return {**state, **{part: weights(state[part], names[part]) for part in names}, "steps": steps}


def history(iterations: list[dict[str, Any]], keep_weights_every: int) -> list[Any]:
    kept = range(0, len(iterations), keep_weights_every) if keep_weights_every else ()
    return [{"keeps_weights": index in kept} | iteration for index, iteration in enumerate(iterations)]


def _ratio_range(recorded: Mapping[str, Any], num_actions: int) -> tuple[float, ...] | None:
    model = getattr(recorded[f"{_AGENT}.ratio_model"], "name", None)
    if model not in ("LogRatio", "LinearBinsRatio", "ExponentialBinsRatio", "TemperedRatio"):
        return None  # A user's own model works out its range.
    exponent, low, high = (recorded[f"{model}.{name}"] for name in ("symmetric_exponent", "ratio_min", "ratio_max"))
    if exponent is None:
        low, high = low or 1 - recorded[f"{_AGENT}.ratio_discount_factor"], high or 300.0
    epsilon = recorded[f"{_AGENT}.quotient_epsilon"]
    ends = ((low, epsilon), (high, num_actions * (1 - epsilon) + epsilon))
    return tuple(float(np.exp(np.log(given) if given else exponent * np.log(rho))) for given, rho in ends)
