"""The names of metrics, and summaries of the ratios of uniformly drawn states."""

from collections.abc import Mapping
from typing import Any

import numpy as np

SUMMARY_NAMES = (
    "ratio_mean",
    "off_policyness",
    "normalized_off_policyness",
    "effective_sample_fraction",
    "ratio_histogram",
)
# Those of a run's rows, of TensorBoard, and of the table of `load_runs`.
TAKEN_NAMES = {
    *SUMMARY_NAMES,
    *("iteration", "agent_steps", "frames", "updates", "value_loss", "value_clipped", "ratio_loss", "log2_ratio"),
    *("train_average_return", "eval_average_return", "eval_episodes", "replay_frames", "replay_bytes"),
    *("train_steps_per_second", "eval_steps_per_second", "passes", "conservative_gap", "rare_action_share"),
    *("cloning_loss", "cloning_baseline_loss", "oracle_auc", "data", "data_digest", "start"),
    *("run", "group", "method", "game", "seed", "finished", "code", "version"),
}
# Quarter octaves from 1/256 to 256. The first and last bins take everything beyond.
LOG2_HISTOGRAM_EDGES = np.linspace(-8, 8, 65)
NOTABLE_CLIPPING = 0.05  # Of `value_clipped`.
_FLOOR = 1e-3  # Keeps 1/c finite where a scalar model outputs zero.


def with_free_names(metrics: Mapping[str, Any]) -> dict[str, Any]:
    """A model's metrics, with `model_` before each name that is taken."""

    def free(name: str) -> str:
        while (name := f"model_{name}") in metrics:
            pass
        return name

    return {free(name) if name in TAKEN_NAMES else str(name): value for name, value in metrics.items()}


def off_policyness(ratios: np.ndarray) -> float:
    """The mean of max(c, 1/c) (thesis, section 6.4)."""
    ratios = np.maximum(ratios, _FLOOR)
    return float(np.maximum(ratios, 1 / ratios).mean())


def summarize(ratios: np.ndarray) -> dict[str, float | list[int]]:
    ratios = ratios.astype(np.float64)
    mean = float(ratios.mean())
    counts, _ = np.histogram(np.log2(ratios).clip(*LOG2_HISTOGRAM_EDGES[[0, -1]]), LOG2_HISTOGRAM_EDGES)
    values = (mean, off_policyness(ratios), off_policyness(ratios / mean), mean**2 / float(np.mean(ratios**2)))
    return dict(zip(SUMMARY_NAMES, (*values, counts.tolist()), strict=True))
