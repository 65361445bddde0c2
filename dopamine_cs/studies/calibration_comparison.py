"""The calibrate command for several methods or seeds: one table, and error against samples and updates."""

import argparse
import functools
import json
import pathlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter, StrMethodFormatter
from scipy import stats

from dopamine_cs.base import files, seeding
from dopamine_cs.base.errors import UserError
from dopamine_cs.config import loading, methods
from dopamine_cs.environments import finite_mdps
from dopamine_cs.reports.styles import house_style, styles_for
from dopamine_cs.runs.progress import say
from dopamine_cs.studies import calibration_report
from dopamine_cs.studies.calibration import Calibration
from dopamine_cs.training.trainer import Diverged

_SHARES = (1 / 16, 1 / 4, 1.0)  # Of the samples, or of the updates.
_AXES = {"samples": "Samples, with all the updates", "updates": "Updates, on all the samples"}


def run(flags: argparse.Namespace) -> None:
    lists = [methods.files_of(name, flags.gin_files, flags.gin_bindings) for name in dict.fromkeys(flags.methods)] or [
        flags.gin_files
    ]
    seed = flags.seeds[0] if flags.seeds else flags.seed
    configs = {pathlib.Path(each[0]).stem: calibration_report.load(flags, each, seed, True) for each in lists}
    if len(configs) < len(lists):
        raise UserError("Two of the --methods have the same name. Give each its own.")
    unused = {binding.name: binding for config in configs.values() for binding in config.unused}
    loading.refuse_unused(b for name, b in unused.items() if not any(name in c.values for c in configs.values()))
    seeds = list(dict.fromkeys(flags.seeds)) or [next(iter(configs.values())).runner.seed]
    mdp, calibrations = finite_mdps.load(flags.mdp, seeding.generator(seeds[0], "mdp")), {}
    for name, config in configs.items():
        with config.applied():
            calibrations[name] = Calibration(config.plan.settings, config.extra["Calibration"], mdp)

    say(f"Total variation to the exact answer on {flags.mdp} ({mdp.num_states} states, {mdp.num_actions} actions):")
    width, measured = max(map(len, [*configs, "Method"])) + 2, {}
    say(f"  {'Method':<{width}}{'Error (95% interval)':<26}{'Fixed point':<13}{'Uncorrected':<13}Learning rate")
    for name, config in configs.items():
        with config.applied():
            measured[name] = measure(calibrations.pop(name), seeds)
        say(f"  {name:<{width}}{_row(measured[name])}")
        files.write_text(
            flags.out, json.dumps({"mdp": flags.mdp, "seeds": seeds, "methods": measured}, indent=1) + "\n"
        )
    with house_style(), files.atomic(flags.out.with_suffix(".png")) as file:
        _plot(measured, pathlib.Path(flags.mdp).name).savefig(file, format="png", dpi=130)
    say(f"Wrote {flags.out} and {flags.out.with_suffix('.png')}.")


def measure(calibration: Calibration, seeds: Sequence[int]) -> dict[str, Any]:
    """Each point of a curve is a run of its own for each seed, at the rate that the search chose."""
    (rate, search), limit = calibration.search(seeds[0]), calibration.fixed_point()

    @functools.cache
    def point(sample_share: float, update_share: float) -> dict[str, Any]:
        errors, sizes = list[float](), dict.fromkeys(_AXES, 0)
        for seed in seeds:
            try:
                learned = calibration.learn(seed, rate, sample_share, update_share)
            except Diverged:
                errors.append(1.0)  # The largest there is.
                continue
            errors.append(calibration.error(learned.ratio))
            sizes = {axis: getattr(learned, axis) for axis in _AXES}
        return sizes | _with_interval(errors)

    return {
        "ratio_model": None if calibration.model is None else type(calibration.model).__name__,
        "total_variation": point(1.0, 1.0),
        "uncorrected_total_variation": calibration.error(calibration.uncorrected),
        "fixed_point_total_variation": None if limit is None else calibration.error(limit),
        "learning_rate": None if calibration.model is None else rate,
        "search": search,
        "by_samples": [point(share, 1.0) for share in _SHARES],
        "by_updates": [point(1.0, share) for share in _SHARES],
    }


def _with_interval(errors: list[float]) -> dict[str, Any]:
    found: dict[str, Any] = {"mean": float(np.mean(errors)), "low": None, "high": None, "by_seed": errors}
    if len(errors) > 1:
        margin = float(np.std(errors, ddof=1) / len(errors) ** 0.5 * stats.t.ppf(0.975, len(errors) - 1))
        found |= {"low": max(0.0, found["mean"] - margin), "high": min(1.0, found["mean"] + margin)}
    return found


def _row(result: dict[str, Any]) -> str:
    error, limit, rate = (result[key] for key in ("total_variation", "fixed_point_total_variation", "learning_rate"))
    learned = ("{mean:.3f}" if error["low"] is None else "{mean:.3f} ({low:.3f} to {high:.3f})").format(**error)
    bias = "" if limit is None else f"{limit:.3f}"
    return f"{learned:<26}{bias:<13}{result['uncorrected_total_variation']:<13.3f}{rate or ''}"


def _plot(measured: dict[str, dict[str, Any]], title: str) -> Figure:
    figure, styles = Figure(figsize=(8.5, 3.6), layout="constrained"), styles_for({name: name for name in measured})
    for axes, (axis, label) in zip(figure.subplots(1, 2, sharey=True), _AXES.items(), strict=True):
        for name, result in measured.items():
            points = [point for point in result[f"by_{axis}"] if point[axis]]
            x, mean, low, high = (np.array([p[key] for p in points], float) for key in (axis, "mean", "low", "high"))
            if points:
                axes.plot(x, mean, markersize=4, label=name, **styles[name])
                axes.fill_between(x, np.maximum(low, mean / 4), high, color=styles[name]["color"], alpha=0.15, lw=0)
        for place, level in enumerate(
            {round(result["uncorrected_total_variation"], 9) for result in measured.values()}
        ):
            axes.axhline(level, color="black", linestyle=":", label=None if place else "No correction")
        axes.set(xscale="log", yscale="log", xlabel=label)
        for scale, labels in (axes.xaxis, EngFormatter(sep="")), (axes.yaxis, StrMethodFormatter("{x:g}")):
            scale.set(major_locator=LogLocator(subs=(1, 3)), major_formatter=labels, minor_formatter=NullFormatter())
    figure.axes[0].set_ylabel("Total variation")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.suptitle(title)
    return figure
