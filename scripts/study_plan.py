"""The runs of docs/study.md. A setting with no owner is the agent's."""

import dataclasses
import pathlib
from collections.abc import Callable, Sequence
from typing import Any


@dataclasses.dataclass(frozen=True)
class Arm:
    method: str
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class Part:
    config: str
    games: Sequence[str]
    seeds: Sequence[int]
    arms: dict[str, Arm]  # The first is the baseline.
    data_steps: int = 0  # Of random play, which all arms of a game and seed share. With 0, each plays the same.
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)
    table: str = "runs.csv"
    studies: Callable[[str, str, int], list[list[str]]] = lambda arm, game, seed: []  # The flags of `analyze`.


def _arm(method: str, **settings: Any) -> Arm:
    return Arm(method, settings)


def _without(arm: Arm, *names: str) -> dict[str, Any]:
    return {name: value for name, value in arm.settings.items() if name not in names}


_MINATAR = Part(
    "minatar.gin",
    [f"MinAtar/{game}-v1" for game in ("Asterix", "Breakout", "SpaceInvaders")],
    range(10),
    {},
    data_steps=1_000_000,
    settings={"Runner.evaluation_steps": 30_000},
)

_SLOWER: dict[str, Any] = {"learning_rate": 0.001, "target_update_period": 19_200}
_SHARP: dict[str, Any] = {"quotient_epsilon": 0.1, "priority_exponent": 0.5}
TRIALS = {
    "uncorrected_1": _arm("uncorrected"),
    "uncorrected_2": _arm("uncorrected", learning_rate=0.004),
    "uncorrected_3": _arm("uncorrected", target_update_period=28_800),
    "uncorrected_4": _arm("uncorrected", learning_rate=0.001),
    "uncorrected_5": _arm("uncorrected", **_SLOWER),
    "prioritized_1": _arm("prioritized"),
    "prioritized_2": _arm("prioritized", **_SLOWER),
    "prioritized_3": _arm("prioritized", learning_rate=0.001),
    "prioritized_4": _arm("prioritized", learning_rate=0.001, target_update_period=28_800),
    "prioritized_5": _arm("prioritized", learning_rate=0.0005, target_update_period=19_200),
    "log_dcop_1": _arm("log_dcop"),
    "log_dcop_2": _arm("log_dcop", **_SHARP, priority_corrects_actions=True, priority_mix=0.25),
    "log_dcop_3": _arm("log_dcop", **_SLOWER),
    "log_dcop_4": _arm("log_dcop", **_SLOWER, separate_ratio_torso=True, priority_mix=0.5),
    "log_dcop_5": _arm("log_dcop", **_SLOWER, quotient_epsilon=0.1, separate_ratio_torso=True, priority_mix=0.5),
    "correction_1": _arm("poisson"),
    "correction_2": _arm("poisson", **_SHARP, separate_ratio_torso=True),
    "correction_3": _arm("poisson", **_SLOWER, **_SHARP, separate_ratio_torso=True),
    "correction_4": _arm(
        "poisson",
        **_SLOWER,
        quotient_epsilon=0.25,
        ratio_discount_factor=0.9,
        priority_mix=0.5,
        priority_corrects_actions=True,
        separate_ratio_torso=True,
    ),
    "correction_5": _arm("tempered", **_SLOWER, quotient_epsilon=0.25, separate_ratio_torso=True, priority_mix=0.5),
}

# Each arm's best trial.
_TUNED = {
    "uncorrected": TRIALS["uncorrected_5"],
    "prioritized": TRIALS["prioritized_5"],
    "log_dcop": TRIALS["log_dcop_5"],
    "best": TRIALS["correction_5"],
}
_BEST = _TUNED["best"]
_CONTROLS = {
    "best_uniform": Arm(_BEST.method, _without(_BEST, "priority_mix") | {"replay_scheme": "uniform"}),
    "oracle": Arm("oracle", _without(_BEST, "separate_ratio_torso")),
}
_SMALL_NETWORK = {"MinAtarNetwork.filters": 4, "MinAtarNetwork.patterns": 4, "MinAtarNetwork.hidden_units": 16}


def _minatar_studies(arm: str, game: str, seed: int) -> list[list[str]]:
    return [["validity", "--episodes=2000"]] if arm in ("log_dcop", "best") and seed < 2 else []


def _atari_studies(arm: str, game: str, seed: int) -> list[list[str]]:
    thesis = [["extremes"], ["off_policyness", "--on_policy_frames=3e5", "--off_policy_frames=1.5e5"]]
    return {"log_dcop": [["validity"], *thesis], "best": [["validity"]]}.get(arm, []) if seed == 0 else []


PARTS = {
    "control": Part(
        str(pathlib.Path(__file__).absolute().with_name("aliased.gin")),
        ["aliased_task:Forks-v0"],
        range(5),
        {method: _arm(method) for method in ("uncorrected", "auxiliary", "log_dcop", "poisson", "oracle")},
    ),
    "exploration": dataclasses.replace(_MINATAR, seeds=[100], arms=TRIALS, table="exploration.csv"),
    "minatar": dataclasses.replace(_MINATAR, arms=_TUNED | _CONTROLS, studies=_minatar_studies),
    "small": dataclasses.replace(
        _MINATAR,
        arms={f"small_{name}": _TUNED[name] for name in ("uncorrected", "best")},
        settings=_MINATAR.settings | _SMALL_NETWORK,
    ),
    "atari": Part(
        "medium.gin",
        ["Breakout"],
        range(5),
        # The rate and the target period were tuned for MinAtar's updates, so these are medium.gin's own.
        {
            name: Arm(_TUNED[name].method, _without(_TUNED[name], *_SLOWER))
            for name in ("uncorrected", "log_dcop", "best")
        },
        data_steps=720_000,
        studies=_atari_studies,
    ),
}

# A part, an arm, and the arm that is subtracted from it. The first is the main contrast.
CONTRASTS = [
    ("minatar", "best", "uncorrected"),
    ("minatar", "oracle", "uncorrected"),
    ("minatar", "best", "oracle"),
    ("minatar", "best", "best_uniform"),
    ("minatar", "log_dcop", "uncorrected"),
    ("minatar", "prioritized", "uncorrected"),
    ("small", "small_best", "small_uncorrected"),
    ("atari", "best", "uncorrected"),
    ("atari", "log_dcop", "uncorrected"),
]
