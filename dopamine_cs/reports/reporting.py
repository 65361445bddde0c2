"""The report, section by section."""

import math
import pathlib
import re
from collections.abc import Sequence

import pandas as pd
from matplotlib.ticker import EngFormatter

from dopamine_cs.base import files, writable
from dopamine_cs.base.errors import UserError, did_you_mean
from dopamine_cs.reports import curves, naming, paired, runs_table, styles
from dopamine_cs.reports.comparison import DEFAULT_BASELINE, Comparison, Options, name_games
from dopamine_cs.reports.discovery import find_runs
from dopamine_cs.reports.estimates import CONFIDENCE, MIN_SEEDS
from dopamine_cs.reports.figures import MOST_BANDS, Figures
from dopamine_cs.reports.layout import Layout
from dopamine_cs.reports.page import Page, folder_of
from dopamine_cs.reports.run import HISTOGRAM

_DIAGNOSTICS = {
    "effective_sample_fraction": "Effective sample fraction",
    "off_policyness": "Off-policyness",
    "normalized_off_policyness": "Off-policyness of ratio / mean",
    "ratio_mean": "Mean ratio",
    "ratio_loss": "Ratio loss",
    "ratio_clipped_low": "Target mass clipped below",
    "ratio_clipped_high": "Target mass clipped above",
}
_MAX_DIAGNOSED_GAMES, _MOST_GAMES_ACROSS = 6, 5
_CURVES, _IQM, _IMPROVEMENT = "learning_curves", "interquartile_mean", "probability_of_improvement"
_RATIOS, _HISTOGRAMS, _PAIRED = "ratio_diagnostics", "ratio_histograms", "paired_differences"
_REFERENCES, _PROFILES, _METRIC, _TABLE = "references", "performance_profiles", "metric_", "runs_table"
_INTERVAL = f"{CONFIDENCE:.0%} interval"


def write_report(folders: Sequence[str], out: pathlib.Path, options: Options) -> tuple[pathlib.Path, list[str]]:
    """Returns the folder of figures and tables, and the notes that head the page."""
    writable.require_file(out)
    writable.require_folder(folder_of(out))
    runs, problems = find_runs(folders)
    comparison = Comparison(runs, options)
    notes = [*problems, *comparison.notes]
    figures = Figures(_styles(comparison), Layout(options.columns), comparison.labels)
    _require_measured(comparison)
    page = Page(out, zoom=1.5 if options.columns else 1)
    page.notes(notes)
    _groups(page, comparison)
    with styles.house_style(figures.layout.points):
        for section in (_interquartile_mean, _profiles, _improvement, _learning_curves, _metrics, _ratio_diagnostics):
            section(page, comparison, figures)
    _game_scores(page, comparison)
    _paired_differences(page, comparison)
    _runs(page, comparison)
    if not all(run.is_published for run in runs):  # Whatever --only leaves out, since it may replace the table read.
        page.attach(f"{_TABLE}.csv", runs_table.text_of(runs))
    optional = (_CURVES, _IQM, _IMPROVEMENT, _RATIOS, _HISTOGRAMS, _PAIRED, _REFERENCES, _PROFILES, f"{_METRIC}*")
    page.write(optional)
    return page.folder, notes


def _styles(comparison: Comparison) -> styles.Styles:
    groups = comparison.groups
    given = naming.assignments("--color", comparison.options.naming.colours, naming.names_of(groups))
    colours = {group.label: colour for name, colour in given.items() for group in groups if name in group.names}
    # Which of a method's groups gets its plain colour must not depend on the user's labels or order.
    found = styles.styles_for({g.label: g.method for g in comparison.groups_as_found}, colours)
    return {group.label: found[group.label] for group in groups}


def _require_measured(comparison: Comparison) -> None:
    measured = {name for group in comparison.groups for run in group.runs for name in run.metrics} - {HISTOGRAM}
    known = {name for name in measured if name in comparison.iterations and comparison.iterations[name].notna().any()}
    for name in comparison.options.metrics:
        if name not in known:
            advice = did_you_mean(name, known) or f" They have {', '.join(sorted(known))}."
            raise UserError(f"--metrics: no run has a number named {name!r}.{advice}")


def _groups(page: Page, comparison: Comparison) -> None:
    page.paragraph(
        f"A run's score is its mean {comparison.options.metric} over the last tenth of its iterations, unsmoothed. "
        "A group's runs differ only in game and seed. The table gives every setting in which the groups differ."
    )
    table = comparison.group_table()
    page.table(table.rename(columns={"group": "Group", "games": "Games", "runs": "Runs"}))
    page.csv("groups", table)


def _interquartile_mean(page: Page, comparison: Comparison, figures: Figures) -> None:
    page.heading("Interquartile mean of normalised scores")
    if comparison.iqm.empty:
        page.paragraph("No run has a score in a game with reference scores.")
        return
    page.paragraph(
        f"Random play is 0, and the game's reference below is 1. A bar is a {_INTERVAL}. Where a game has under "
        f"{MIN_SEEDS} seeds, dots show the single runs instead. Each length has its own panel, in which longer groups "
        "are cut to that length."
    )
    panels = [(_title(table, comparison), table) for _, table in comparison.iqm.groupby("panel")]
    figure = figures.intervals(panels, "IQM of normalised scores", chance=False)
    page.figure(_IQM, figure, "The interquartile mean of each group")
    _estimates(page, comparison, _IQM, comparison.iqm, "Interquartile mean")
    scales = comparison.scales.reset_index()
    numbers = {name: scales[name].map(_number) for name in ("random", "reference")}
    page.table(scales.assign(**numbers).rename(columns=str.capitalize))
    page.csv(_REFERENCES, scales)


def _profiles(page: Page, comparison: Comparison, figures: Figures) -> None:
    if comparison.profiles.empty:
        return
    page.heading("Performance profiles")
    page.paragraph(
        "The share of a group's runs whose normalised score lies above each value, with all games weighing the same. "
        f"A band is a pointwise {_INTERVAL}, and needs {MIN_SEEDS} seeds. Above {MOST_BANDS} groups, only the "
        "CSV has them."
    )
    titles = {panel: _title(table, comparison) for panel, table in comparison.iqm.groupby("panel")}
    panels = [(titles[panel], table) for panel, table in comparison.profiles.groupby("panel")]
    page.figure(_PROFILES, figures.profiles(panels), "Each group's share of runs above each normalised score")
    page.csv(_PROFILES, comparison.profiles)


def _improvement(page: Page, comparison: Comparison, figures: Figures) -> None:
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
        (_title(table, comparison, f": over {baseline}"), table)
        for (_, baseline, *_), table in longest_first.groupby(["games", "baseline", *comparison.span], sort=False)
    ]
    figure = figures.intervals(panels, "Probability of improvement", chance=True)
    page.figure(_IMPROVEMENT, figure, "Each group's probability of improvement over its baseline")
    _estimates(page, comparison, _IMPROVEMENT, comparison.improvement, "Probability")


def _estimates(page: Page, comparison: Comparison, name: str, estimates: pd.DataFrame, quantity: str) -> None:
    table = estimates.drop(columns="single_runs")
    shown = table.drop(columns=["value", "low", "high", *comparison.span]).assign(games=table["games"].map(name_games))
    numbers = {**_spans(table, comparison), quantity: table["value"].map(_number), _INTERVAL: _intervals(table)}
    page.table(shown.rename(columns=str.capitalize).assign(**numbers))
    page.csv(name, table.assign(games=table["games"].map(" ".join)).rename(columns={"value": name}))
    cells = {**_spans(table, comparison), quantity: _with_intervals(table, "value")}
    _latex(page, name, table.filter(["group", "baseline", "games"]), cells, comparison)


def _latex(page: Page, name: str, subjects: pd.DataFrame, cells: dict[str, list[str]], comparison: Comparison) -> None:
    """What all rows share is left to the caption, apart from their group and the last column."""
    games = [_games(games, comparison) for games in subjects["games"]]
    table = subjects.assign(games=games).rename(columns=str.capitalize).assign(**cells)
    table = table[[c for c in table if c in ("Group", table.columns[-1]) or table[c].nunique() > 1]]
    page.latex(name, table, text_columns=sum(column not in cells for column in table))


def _learning_curves(page: Page, comparison: Comparison, figures: Figures) -> None:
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
    score_name = "Return" if any(group.runs[0].is_published for group in comparison.groups) else score_name
    figure = figures.curves(
        _to_chosen_length(returns, comparison), figures.labels.get(options.metric, score_name), comparison.runs
    )
    page.figure(_CURVES, figure, f"Return against {comparison.unit}, per game")
    page.csv(_CURVES, returns.means)


def _to_chosen_length(whole: curves.Curves, comparison: Comparison) -> curves.Curves:
    """Or a published curve of 200 million frames would leave a short run no room."""
    if not (comparison.options.frames or comparison.options.updates):
        return whole
    end = max(comparison.options.frames or comparison.options.updates or 0, comparison.runs[comparison.span[0]].max())
    means, single_runs = (table[table[whole.unit] <= end] for table in (whole.means, whole.single_runs))
    return curves.Curves(whole.unit, means, single_runs) if len(means) else whole


def _metrics(page: Page, comparison: Comparison, figures: Figures) -> None:
    for metric in dict.fromkeys(comparison.options.metrics):
        page.heading(figures.name(metric))
        drawn = curves.curves_of(comparison.iterations, metric, comparison.options.smoothing, comparison.unit)
        name = _METRIC + (metric if re.fullmatch(r"[a-z0-9_]{1,99}", metric) else _file_name(metric))
        figure = figures.curves(_to_chosen_length(drawn, comparison), figures.name(metric))
        page.figure(name, figure, f"{metric} against {comparison.unit}, per game")
        page.csv(name, drawn.means)


def _file_name(text: str) -> str:
    return f"{re.sub(r'[^A-Za-z0-9]+', '_', text)[:60]}_{files.digest(text)[:6]}"


def _ratio_diagnostics(page: Page, comparison: Comparison, figures: Figures) -> None:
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
    if (count := numbers["game"].nunique()) > (figures.layout.columns or _MAX_DIAGNOSED_GAMES):
        page.paragraph("The figure pools the runs of all games. The CSV files have each game.")
        pooled = table.assign(game=f"All {count} games")
        by_metric = {metric: curves.curves_of(pooled, metric, unit=comparison.unit) for metric in _DIAGNOSTICS}
        drawn_histograms = curves.last_histograms(pooled)
    by_title = {figures.labels.get(metric, _DIAGNOSTICS[metric]): drawn for metric, drawn in by_metric.items()}
    page.figure(_RATIOS, figures.ratio_diagnostics(by_title, drawn_histograms), "Summaries of the ratio")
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
    page.latex("scores", _scores_side_by_side(comparison), text_columns=1)


def _scores_side_by_side(comparison: Comparison) -> pd.DataFrame:
    table, least = comparison.game_scores, comparison.span[0]
    texts = pd.Series(_with_intervals(table, "mean", table["game"]), table.index, object)
    if table[least].nunique() > 1:
        texts += [f" at {EngFormatter(sep='')(at)} {comparison.unit}" for at in table[least]]
    cells = table.assign(cell=texts).pivot(index="group", columns="game", values="cell")
    cells = cells.reindex([group.label for group in comparison.groups]).dropna(how="all")
    for column, name in ("random", "Random play"), ("constant", "Best constant action"):
        levels = table.groupby("game")[column].agg(lambda found: ", ".join(map(_number, found.dropna().unique())))
        cells = pd.concat([cells, levels.to_frame(name).T]) if any(levels) else cells
    cells = cells.rename(columns=dict(comparison.labels))
    cells = cells.T if len(cells.columns) > _MOST_GAMES_ACROSS else cells
    return cells.reset_index(names="", allow_duplicates=True)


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
    subjects = table[["group", "baseline", "games"]].assign(scale=shown["Scale"])
    cells = {**_spans(table, comparison), "Difference": _with_intervals(table, "difference", table["games"].map(str))}
    _latex(page, _PAIRED, subjects, cells, comparison)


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


def _title(table: pd.DataFrame, comparison: Comparison, addition: str = "") -> str:
    (least, most), games = comparison.span, _games(table["games"].iloc[0], comparison)
    return f"{games}{addition}\nat {_span(table[least].min(), table[most].max())} {comparison.unit}"


def _games(games: Sequence[str], comparison: Comparison) -> str:
    return name_games([comparison.labels.get(game, game) for game in games])


def _with_intervals(table: pd.DataFrame, column: str, alike: pd.Series | None = None) -> list[str]:
    """Rows that are `alike`, by default all, have the same decimals, which give the largest three digits."""
    numbers = table[[column, "low", "high"]]
    sizes = numbers.abs().max(axis=1).groupby(pd.Series(0, table.index) if alike is None else alike).transform("max")
    cells = []
    for (value, low, high), size in zip(numbers.itertuples(index=False), sizes, strict=True):
        form = f",.{max(0, 2 - math.floor(math.log10(size or 1)))}f"
        cells.append(f"{value:{form}}" + ("" if math.isnan(low) else f" [{low:{form}}, {high:{form}}]"))
    return [cell.replace("-", "\N{MINUS SIGN}") for cell in cells]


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
