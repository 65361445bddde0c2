"""The report's figures. They are laid out in inches, since automatic layout is slow with 57 panels."""

import contextlib
import itertools
import math
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import matplotlib.style
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from dopamine_cs.reports.curves import Curves
from dopamine_cs.reports.estimates import MIN_SEEDS

Styles = Mapping[str, dict[str, Any]]  # By group.

_SETTINGS = {
    "text.parse_math": False,  # A $ in a label is the user's text.
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titley": 1.0,  # Spares a search for a free place, which is slow.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "0.92",
    "pdf.fonttype": 42,  # Many journals refuse the default, Type 3.
}
# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_BASELINE_COLOURS = ("black", "0.55")
_DASHES = ("-", "--", ":", "-.")
_LEVELS: dict[str, tuple[str, dict[str, Any]]] = {
    "random": ("Random play", {"color": "#8c7a5b", "linestyle": (0, (1, 2))}),
    "constant": ("Best constant action", {"color": "#8c7a5b", "linestyle": (0, (6, 3))}),
}
_LABEL_CHARACTERS = 46
_CHARACTER_INCHES, _LINE_INCHES = 0.075, 0.16
_MARKED_POINTS = 12  # Shorter curves get markers, or a single point would not show.


@contextlib.contextmanager
def house_style() -> Iterator[None]:
    """Make and save figures inside this."""
    with matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def styles_for(labels: Sequence[str], baselines: Sequence[str]) -> Styles:
    ordinary, plain = (itertools.cycle(itertools.product(_DASHES, c)) for c in (_COLOURS, _BASELINE_COLOURS))
    chosen = {label: next(plain if label in baselines else ordinary) for label in labels}
    return {label: {"linestyle": dashes, "color": colour} for label, (dashes, colour) in chosen.items()}


def learning_curves(curves: Curves, styles: Styles, score_name: str, runs: pd.DataFrame) -> Figure:
    """`runs` has each run's game, and the scores there that need no learning."""
    games = sorted(set(curves.means["game"]))
    columns = len(games) if len(games) <= 3 else min(5, math.ceil(math.sqrt(len(games))))
    width = min(7.0, max(2.9, 11 / columns))
    levels = dict(_LEVELS.values()) if runs["random"].notna().any() else {}
    drawn = [*curves.means["group"], *levels]
    figure, panels = _grid(len(games), columns, (width, max(2.5, 0.58 * width)), {**styles, **levels}, drawn)
    for index, (game, axes) in enumerate(zip(games, panels, strict=True)):
        _draw_curves(axes, curves, game, styles)
        for column, (_, style) in _LEVELS.items():
            for score in runs.loc[runs["game"] == game, column].dropna().unique():
                axes.axhline(score, linewidth=1.2, **style)
        axes.set(title=game, ylabel="" if index % columns else score_name)
    return figure


def ratio_diagnostics(curves_by_title: Mapping[str, Curves], histograms: pd.DataFrame, styles: Styles) -> Figure:
    drawn = pd.concat(curves.means for curves in curves_by_title.values())
    games, per_game = sorted(set(drawn["game"])), len(curves_by_title) + 1
    figure, panels = _grid(len(games) * per_game, 4, (3.0, 2.6), styles, drawn["group"])
    for game, start in zip(games, range(0, len(panels), per_game), strict=True):
        *curve_panels, last = panels[start : start + per_game]
        for axes, (title, curves) in zip(curve_panels, curves_by_title.items(), strict=True):
            _draw_curves(axes, curves, game, styles)
            axes.set_title(f"{game}\n{title}")
        _draw_histograms(last, histograms[histograms["game"] == game], styles)
        last.set(title=f"{game}\nShare of states, newest iteration", xlabel="log₂ ratio")
    return figure


def intervals(tables: Sequence[tuple[str, pd.DataFrame]], styles: Styles, quantity: str, chance: bool) -> Figure:
    """A titled panel per table of estimates. With `chance`, they are probabilities."""
    labels = [_wrapped(label) for _, table in tables for label in table["group"]]
    label_width, label_height = _extent(labels)
    heights = [len(table) * (label_height + 0.16) + 0.1 for _, table in tables]
    left, above, below = label_width + 0.3, 0.55, 0.55
    width, height = left + 6.3, sum(heights) + len(tables) * (above + below)
    figure, top = Figure((width, height)), height
    for (title, table), inches in zip(tables, heights, strict=True):
        axes = figure.add_axes((left / width, (top - above - inches) / height, 6 / width, inches / height))
        top -= above + inches + below
        for y, row in enumerate(table.itertuples()):
            colour = styles[row.group]["color"]
            if math.isnan(row.low):
                spread = np.linspace(-0.2, 0.2, len(row.single_runs) + 2)[1:-1]  # Or equal runs would hide each other.
                axes.plot(row.single_runs, y + spread, "o", color=colour, alpha=0.55, markersize=4)
            else:
                axes.barh(y, row.high - row.low, 0.5, row.low, color=colour, alpha=0.4)
            axes.vlines(row.value, y - 0.35, y + 0.35, color=colour, linewidth=2.5)
        axes.use_sticky_edges = False
        axes.set_yticks(range(len(table)), [_wrapped(label) for label in table["group"]])
        axes.set(
            title="\n".join(textwrap.shorten(line, 85) for line in title.split("\n")),
            xlabel=quantity,
            ylim=(len(table) - 0.5, -0.5),
        )
        axes.grid(False, axis="y")
        if chance:
            axes.axvline(0.5, color="0.4", linestyle="--", linewidth=1)
            axes.set_xlim(-0.02, 1.02)
    return figure


def _draw_curves(axes: Axes, curves: Curves, game: str, styles: Styles) -> None:
    for (group, _), run in curves.single_runs[curves.single_runs["game"] == game].groupby(["group", "run"]):
        axes.plot(run[curves.unit], run["value"], linewidth=0.8, alpha=0.5, **_marker(run, 2), **styles[group])
    for group, points in curves.means[curves.means["game"] == game].groupby("group"):
        # The mean of a few runs would jump where one of them ends. Those that end in the first half are pilots.
        full_runs = points["runs"].iloc[(len(points) - 1) // 2 :].max()
        mean = points["mean"].where(points["runs"] >= min(MIN_SEEDS, full_runs))
        axes.plot(points[curves.unit], mean, linewidth=1.7, **_marker(points, 3.5), **styles[group])
        if points["low"].notna().any():
            colour = styles[group]["color"]
            axes.fill_between(
                points[curves.unit], points["low"], points["high"], color=colour, alpha=0.16, linewidth=0.5
            )
    if not axes.lines:
        axes.text(0.5, 0.5, "Not measured", ha="center", color="0.4", transform=axes.transAxes)
        axes.set(xticks=[], yticks=[])
        return
    axes.set(xlabel=curves.unit.capitalize(), xlim=(0, None))
    axes.xaxis.set(major_formatter=EngFormatter(sep=""), major_locator=MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))


def _draw_histograms(axes: Axes, histograms: pd.DataFrame, styles: Styles) -> None:
    for group, bins in histograms.groupby("group"):
        axes.stairs(bins["share"], [*bins["log2_ratio_from"], bins["log2_ratio_to"].iloc[-1]], **styles[group])
    if len(filled := histograms[histograms["share"] > 0]):
        axes.set_xlim(filled["log2_ratio_from"].min() - 0.5, filled["log2_ratio_to"].max() + 0.5)


def _marker(points: pd.DataFrame, size: float) -> dict[str, Any]:
    return {"marker": "o", "markersize": size} if len(points) <= _MARKED_POINTS else {}


def _grid(
    count: int, columns: int, panel_inches: tuple[float, float], styles: Styles, drawn: Iterable[str]
) -> tuple[Figure, list[Axes]]:
    """Panels under a legend of the groups that are drawn."""
    present = set(drawn)
    groups = [group for group in styles if group in present]
    labels = [_wrapped(group) for group in groups]
    (panel_width, panel_height), (label_width, label_height) = panel_inches, _extent(labels)
    width, rows = columns * panel_width, math.ceil(count / columns)
    legend_columns = max(1, int(width / (label_width + 0.8)))
    legend_height = math.ceil(len(labels) / legend_columns) * (label_height + 0.06) + 0.15
    height = rows * panel_height + legend_height
    figure = Figure((width, height))
    handles = [Line2D([], [], linewidth=2, **styles[group]) for group in groups]
    figure.legend(handles, labels, loc="upper center", ncols=legend_columns, frameon=False, handlelength=3)
    left, right, below, above = 0.75, 0.15, 0.6, 0.45
    size = (panel_width - left - right) / width, (panel_height - below - above) / height
    panels = []
    for row, column in (divmod(index, columns) for index in range(count)):
        corner = (column * panel_width + left) / width, ((rows - 1 - row) * panel_height + below) / height
        panels.append(figure.add_axes((*corner, *size)))
    return figure, panels


def _wrapped(label: str) -> str:
    return textwrap.fill(label, _LABEL_CHARACTERS, max_lines=4, placeholder=" …")


def _extent(labels: Sequence[str]) -> tuple[float, float]:
    """Roughly the inches that the widest and the tallest label need."""
    lines = [label.split("\n") for label in labels]
    return max(map(len, itertools.chain(*lines))) * _CHARACTER_INCHES, max(map(len, lines)) * _LINE_INCHES
