"""The report, section by section."""

import math
import pathlib
from collections.abc import Sequence

import pandas as pd

from dopamine_cs.base import writable
from dopamine_cs.reports import curves, figures, paired
from dopamine_cs.reports.comparison import DEFAULT_BASELINE, Comparison, Options, name_games
from dopamine_cs.reports.discovery import HISTOGRAM, find_runs
from dopamine_cs.reports.estimates import CONFIDENCE, MIN_SEEDS
from dopamine_cs.reports.page import Page, folder_of

_DIAGNOSTICS = {
    "effective_sample_fraction": "Effective sample fraction",
    "off_policyness": "Off-policyness",
    "normalized_off_policyness": "Off-policyness of ratio / mean",
    "ratio_mean": "Mean ratio",
    "ratio_loss": "Ratio loss",
    "ratio_clipped_low": "Target mass clipped below",
    "ratio_clipped_high": "Target mass clipped above",
}
_MAX_DIAGNOSED_GAMES = 6
_CURVES, _IQM, _IMPROVEMENT = "learning_curves", "interquartile_mean", "probability_of_improvement"
_RATIOS, _HISTOGRAMS, _PAIRED = "ratio_diagnostics", "ratio_histograms", "paired_differences"
_REFERENCES = "references"
_INTERVAL = f"{CONFIDENCE:.0%} interval"


def write_report(folders: Sequence[str], out: pathlib.Path, options: Options) -> tuple[pathlib.Path, list[str]]:
    """Returns the folder of figures and tables, and the notes that head the page."""
    writable.require_file(out)
    writable.require_folder(folder_of(out))
    runs, problems = find_runs(folders)
    comparison = Comparison(runs, options)
    notes = [*problems, *comparison.notes]
    styles = figures.styles_for([g.label for g in comparison.groups], [g.label for g in comparison.baselines])
    page = Page(out)
    page.notes(notes)
    _groups(page, comparison)
    with figures.house_style():
        for section in (_interquartile_mean, _improvement, _learning_curves, _ratio_diagnostics):
            section(page, comparison, styles)
    _game_scores(page, comparison)
    _paired_differences(page, comparison)
    _runs(page, comparison)
    page.write(optional_names=(_CURVES, _IQM, _IMPROVEMENT, _RATIOS, _HISTOGRAMS, _PAIRED, _REFERENCES))
    return page.folder, notes


def _groups(page: Page, comparison: Comparison) -> None:
    page.paragraph(
        f"A run's score is its mean {comparison.options.metric} over the last tenth of its iterations, unsmoothed. "
        "A group's runs differ only in game and seed. The table gives every setting in which the groups differ."
    )
    table = comparison.group_table()
    page.table(table.rename(columns={"group": "Group", "games": "Games", "runs": "Runs"}))
    page.csv("groups", table)


def _interquartile_mean(page: Page, comparison: Comparison, styles: figures.Styles) -> None:
    page.heading("Interquartile mean of normalised scores")
    if comparison.iqm.empty:
        page.paragraph("No run has a score in a game with reference scores.")
        return
    page.paragraph(
        f"Random play is 0, and the game's reference below is 1. A bar is a {_INTERVAL}. Where a game has under "
        f"{MIN_SEEDS} seeds, dots show the single runs instead. Each length has its own panel, in which longer groups "
        "are cut to that length."
    )
    panels = [
        (_title(name_games(table["games"].iloc[0]), table, comparison), table)
        for _, table in comparison.iqm.groupby("panel")
    ]
    figure = figures.intervals(panels, styles, "Normalised score", chance=False)
    page.figure(_IQM, figure, "The interquartile mean of each group")
    _estimates(page, comparison, _IQM, comparison.iqm, "Interquartile mean")
    scales = comparison.scales.reset_index()
    numbers = {name: scales[name].map(_number) for name in ("random", "reference")}
    page.table(scales.assign(**numbers).rename(columns=str.capitalize))
    page.csv(_REFERENCES, scales)


def _improvement(page: Page, comparison: Comparison, styles: figures.Styles) -> None:
    page.heading("Probability of improvement")
    if comparison.improvement.empty:
        page.paragraph(
            "No other group has a score on a game on which its baseline has one."
            if comparison.baselines
            else f"There are no {DEFAULT_BASELINE} runs to compare with. --baseline names another method."
        )
        return
    page.paragraph(
        "The chance that a run scores above a run of the baseline, averaged over the games that both have, at the "
        f"length that the two share. A tie counts half, and 0.5 means no difference. A bar is a {_INTERVAL}. Under "
        f"{MIN_SEEDS} seeds, a dot shows the share of the baseline's runs that one run beats."
    )
    longest_first = comparison.improvement.sort_values(comparison.span[0], ascending=False, kind="stable")
    panels = [
        (_title(f"{name_games(games)}: over {baseline}", table, comparison), table)
        for (games, baseline, *_), table in longest_first.groupby(["games", "baseline", *comparison.span], sort=False)
    ]
    figure = figures.intervals(panels, styles, "Probability of improvement", chance=True)
    page.figure(_IMPROVEMENT, figure, "Each group's probability of improvement over its baseline")
    _estimates(page, comparison, _IMPROVEMENT, comparison.improvement, "Probability")


def _estimates(page: Page, comparison: Comparison, name: str, estimates: pd.DataFrame, quantity: str) -> None:
    table = estimates.drop(columns="single_runs")
    shown = table.drop(columns=["value", "low", "high", *comparison.span]).assign(games=table["games"].map(name_games))
    numbers = {**_spans(table, comparison), quantity: table["value"].map(_number), _INTERVAL: _intervals(table)}
    page.table(shown.rename(columns=str.capitalize).assign(**numbers))
    page.csv(name, table.assign(games=table["games"].map(" ".join)).rename(columns={"value": name}))


def _learning_curves(page: Page, comparison: Comparison, styles: figures.Styles) -> None:
    page.heading("Learning curves")
    options = comparison.options
    returns = curves.curves_of(comparison.iterations, options.metric, options.smoothing, comparison.unit)
    if returns.means.empty:
        page.paragraph(f"No run has measured {options.metric}.")
        return
    page.paragraph(
        f"A thick line is the mean over seeds, and its band a {_INTERVAL} (Student's t). Where under {MIN_SEEDS} "
        "seeds have a value, thin lines show the single runs instead of a band."
        + (f" Each run is smoothed exponentially, with weight {options.smoothing}." if options.smoothing else "")
    )
    score_name = "Evaluation return" if options.phase == "eval" else "Training return"
    figure = figures.learning_curves(returns, styles, score_name, comparison.runs)
    page.figure(_CURVES, figure, f"Return against {comparison.unit}, per game")
    page.csv(_CURVES, returns.means)


def _ratio_diagnostics(page: Page, comparison: Comparison, styles: figures.Styles) -> None:
    page.heading("Ratio diagnostics")
    table = comparison.iterations
    by_metric = {metric: curves.curves_of(table, metric, unit=comparison.unit) for metric in _DIAGNOSTICS}
    numbers = pd.concat({metric: c.means for metric, c in by_metric.items()}, names=["metric"]).reset_index("metric")
    if numbers.empty:
        page.paragraph("No run has trained a ratio model.")
        return
    page.paragraph(
        "The ratio c of uniformly drawn states, unsmoothed. The effective sample fraction is mean(c)² / mean(c²): at "
        "1 the ratio is the same everywhere, and corrects nothing. Off-policyness is the mean of max(c, 1/c). Losses "
        "of different models do not compare."
    )
    histograms = drawn_histograms = curves.last_histograms(table)
    if (count := numbers["game"].nunique()) > _MAX_DIAGNOSED_GAMES:
        page.paragraph("The figure pools the runs of all games. The CSV files have each game.")
        pooled = table.assign(game=f"All {count} games")
        by_metric = {metric: curves.curves_of(pooled, metric, unit=comparison.unit) for metric in _DIAGNOSTICS}
        drawn_histograms = curves.last_histograms(pooled)
    by_title = {_DIAGNOSTICS[metric]: drawn for metric, drawn in by_metric.items()}
    page.figure(_RATIOS, figures.ratio_diagnostics(by_title, drawn_histograms, styles), "Summaries of the ratio")
    page.csv(_RATIOS, numbers)
    page.csv(_HISTOGRAMS, histograms)


def _game_scores(page: Page, comparison: Comparison) -> None:
    page.heading("Scores by game")
    page.paragraph(
        "Each group is scored at its own length. Rows at different lengths do not compare. Random play and the best "
        "constant action are scored under the group's own rules, and the second at its evaluation's epsilon."
    )
    table = comparison.game_scores
    shown = {
        "Game": table["game"],
        "Group": table["group"],
        **_spans(table, comparison),
        "Runs": table["runs"],
        "Mean score": table["mean"].map(_number),
        f"{_INTERVAL} (t)": _intervals(table),
        "Random play": table["random"].map(_number),
        "Best constant action": table["constant"].map(_number),
        "Normalised": table["human_normalized"].map(_number),
    }
    page.table(pd.DataFrame(shown))
    page.csv("scores", table)


def _paired_differences(page: Page, comparison: Comparison) -> None:
    table = comparison.paired_differences
    if table.empty:
        return
    page.heading("Differences from the baseline, paired by seed")
    page.paragraph(
        "A run's score minus that of the baseline's run with the same game, seed and data, averaged over the seeds. "
        "For several games, each seed first averages its normalised differences."
    )
    shown = {
        "Group": table["group"],
        "Baseline": table["baseline"],
        "Games": table["games"].map(name_games),
        "Scale": table["scale"].map({paired.RAW: "Score", paired.NORMALIZED: "Normalised"}),
        **_spans(table, comparison),
        "Seeds": table["seeds"],
        "Difference": table["difference"].map(_number),
        f"{_INTERVAL} (t)": _intervals(table),
    }
    page.table(pd.DataFrame(shown))
    page.csv(_PAIRED, table.assign(games=table["games"].map(" ".join)))


def _runs(page: Page, comparison: Comparison) -> None:
    page.heading("Runs")
    table = comparison.runs
    shown = table[["run", "group", "game", "seed", "status"]].assign(
        iterations=[f"{row.iterations} of {row.planned_iterations}" for row in table.itertuples()],
        score=table["score"].map(_number),
        **{f"at {comparison.unit}": ["" if pd.isna(at) else f"{at:,}" for at in table[comparison.span[0]]]},
    )
    page.table(shown.rename(columns=str.capitalize))
    page.csv("runs", table)
    page.csv("iterations", comparison.iterations.drop(columns=HISTOGRAM, errors="ignore"))


def _title(subject: str, table: pd.DataFrame, comparison: Comparison) -> str:
    least, most = comparison.span
    return f"{subject}\nat {_span(table[least].min(), table[most].max())} {comparison.unit}"


def _spans(table: pd.DataFrame, comparison: Comparison) -> dict[str, list[str]]:
    return {f"At {comparison.unit}": [_span(*row) for row in table[comparison.span].itertuples(index=False)]}


def _span(fewest: int, most: int) -> str:
    return f"{fewest:,}" if fewest == most else f"{fewest:,} to {most:,}"


def _intervals(table: pd.DataFrame) -> list[str]:
    return [
        f"under {MIN_SEEDS} seeds" if math.isnan(low) else f"{_number(low)} to {_number(high)}"
        for low, high in zip(table["low"], table["high"], strict=True)
    ]


def _number(value: float) -> str:
    if math.isnan(value):
        return ""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:#.3g}".rstrip(".")
