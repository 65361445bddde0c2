"""The calibrate command for one model and seed: its JSON file, its plot, and what it prints."""

import argparse
import json
import pathlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from dopamine_cs.base import files, seeding
from dopamine_cs.config.loading import Config
from dopamine_cs.environments import finite_mdps
from dopamine_cs.runs import configuring
from dopamine_cs.runs.progress import say
from dopamine_cs.studies.calibration import CalibrationSettings, calibrate

_DISTANCES = {
    "uncorrected_total_variation": "with no correction",
    "total_variation": "with the learned ratio",
    "fixed_point_total_variation": "at the model's exact fixed point",
}


def load(flags: argparse.Namespace, gin_files: Sequence[str], seed: int | None, allows_unused: bool = False) -> Config:
    options: dict[str, Any] = {"use_stored_code": flags.use_stored_code, "allows_unused": allows_unused}
    return configuring.load(
        gin_files, flags.gin_bindings, seed=seed, extra={"Calibration": CalibrationSettings}, **options
    )


def run(flags: argparse.Namespace) -> None:
    loaded, mdp_name, out = load(flags, flags.gin_files, flags.seed), flags.mdp, flags.out
    seed = loaded.runner.seed
    mdp = finite_mdps.load(mdp_name, seeding.generator(seed, "mdp"))
    say(f"Calibrating on {mdp_name} ({mdp.num_states} states, {mdp.num_actions} actions), seed {seed}.")
    with loaded.applied():
        result = calibrate(loaded.plan.settings, loaded.extra["Calibration"], mdp, seed)
    result.update(mdp=mdp_name, seed=seed)
    files.write_text(out, json.dumps(result, indent=2) + "\n")
    with files.atomic(out.with_suffix(".png")) as file:
        _plot(result).savefig(file, format="png", dpi=120)

    say(
        "The game and the value head play no part. Calibration sets these itself, whatever the config says: "
        f"{', '.join(result['overridden_settings'])}."
    )
    if len(result["search"]) > 1 and result["ratio_model"]:
        say(f"The learning rate {result['learning_rate']:g} was the best of {', '.join(result['search'])}.")
    say("Total variation to the target policy's discounted distribution:")
    for key, label in _DISTANCES.items():
        if result[key] is not None:
            say(f"  {result[key]:.3f} {label}")
    say(f"Wrote {out} and {out.with_suffix('.png')}.")


def _plot(result: dict[str, Any]) -> Figure:
    visited = np.array(result["behaviour_distribution"]) > 0
    exact = np.array(result["exact_ratio"])[visited]
    figure = Figure(figsize=(6, 5.5), layout="constrained")
    axes = figure.subplots()
    axes.plot(np.sort(exact), np.sort(exact), color="grey", linewidth=1, label="exact")
    for key, marker, label in (("ratio", "o", "learned"), ("fixed_point_ratio", "+", "the model's fixed point")):
        if result[key] is not None:
            axes.plot(exact, np.array(result[key])[visited], marker, label=label)
    # Logarithmic, but for a linear stretch that holds the zeros of a scalar model.
    axes.set_xscale("symlog", linthresh=0.01)
    axes.set_yscale("symlog", linthresh=0.01)
    name = f"{result['ratio_model'] or 'No correction'} on {pathlib.Path(result['mdp']).name}"
    axes.set_title(f"{name}: total variation {result['total_variation']:.3f}", parse_math=False)
    axes.set(xlabel="Exact ratio of a state", ylabel="Estimated ratio")
    axes.legend()
    return figure
