"""The report's figures."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from dopamine_cs.reports.curves import Curves
from dopamine_cs.reports.estimates import MIN_SEEDS
from dopamine_cs.reports.layout import Layout
from dopamine_cs.reports.styles import Styles

_LEVELS: dict[str, tuple[str, dict[str, Any]]] = {
    "random": ("Random play", {"color": "#8c7a5b", "linestyle": (0, (1, 2))}),
    "constant": ("Best constant action", {"color": "#8c7a5b", "linestyle": (0, (6, 3))}),
}
_MARKERS_ON_A_LINE = 8
MOST_BANDS = 3  # In a profile. More would merge into one.


@dataclasses.dataclass(frozen=True)
class Figures:
    styles: Styles
    layout: Layout = Layout()  # noqa: RUF009
    labels: Mapping[str, str] = dataclasses.field(default_factory=dict)  # The user's, for games and metrics.

    def name(self, subject: str) -> str:
        return self.labels.get(subject, subject)

    def curves(self, curves: Curves, quantity: str, runs: pd.DataFrame | None = None) -> Figure:
        """A panel per game. `runs` has each run's game, and the scores there that need no learning."""
        games = sorted(set(curves.means["game"]))
        levels = dict(_LEVELS.values()) if runs is not None and runs["random"].notna().any() else {}
        titles, drawn = [self.name(game) for game in games], [*curves.means["group"], *levels]
        figure, panels = self.layout.grid(titles, {**self.styles, **levels}, drawn)
        for game, axes in zip(games, panels, strict=True):
            self._draw_curves(axes, curves, game)
            for column, (_, style) in _LEVELS.items():
                for score in [] if runs is None else runs.loc[runs["game"] == game, column].dropna().unique():
                    axes.axhline(score, linewidth=self._width(1.2), **style)
        self._label_rows(panels, quantity)
        return figure

    def ratio_diagnostics(self, curves_by_title: Mapping[str, Curves], histograms: pd.DataFrame) -> Figure:
        measured = {title: set(curves.means["game"]) for title, curves in curves_by_title.items()}
        measured["Share of states"] = set(histograms["game"])
        games = sorted(set().union(*measured.values()))
        shown = [(game, title) for game in games for title in measured if game in measured[title]]
        drawn = [group for curves in curves_by_title.values() for group in curves.means["group"].unique()]
        titles = [f"{self.name(game)}\n{title}" for game, title in shown]
        figure, panels = self.layout.grid(titles, self.styles, [*drawn, *histograms["group"]])
        for (game, title), axes in zip(shown, panels, strict=True):
            if title in curves_by_title:
                self._draw_curves(axes, curves_by_title[title], game)
            else:
                self._draw_histograms(axes, histograms[histograms["game"] == game])
        return figure

    def profiles(self, tables: Sequence[tuple[str, pd.DataFrame]]) -> Figure:
        drawn = [group for _, table in tables for group in table["group"].unique()]
        figure, panels = self.layout.grid([title for title, _ in tables], self.styles, drawn)
        for (_, table), axes in zip(tables, panels, strict=True):
            low, high = table["threshold"].min(), table["threshold"].max()
            ends = low - (margin := 0.04 * (high - low or 1)), high + margin
            for group, points in table.groupby("group", sort=False):
                x = [ends[0], *points["threshold"], ends[1]]
                shares, lows, highs = (points[name].to_numpy() for name in ("share_above", "low", "high"))
                self._line(axes, x, [1, *shares, 0], group, drawstyle="steps-post")
                if not math.isnan(lows[0]) and table["group"].nunique() <= MOST_BANDS:
                    # Below every score, the interval mirrors that above them all.
                    band = [1 - highs[-1], *lows, lows[-1]], [1, *highs, highs[-1]]
                    axes.fill_between(x, *band, step="post", color=self.styles[group]["color"], alpha=0.12, linewidth=0)
            axes.set(xlabel="Normalised score", xlim=ends, ylim=(-0.03, 1.03))
            if high > 20:  # A few of Atari's scores are dozens of times the human's.
                axes.set_xscale("symlog", linthresh=1)
                axes.xaxis.set_major_formatter("{x:g}")
        self._label_rows(panels, "Share of runs above it")
        return figure

    def intervals(self, tables: Sequence[tuple[str, pd.DataFrame]], quantity: str, chance: bool) -> Figure:
        """A titled panel per table of estimates. With `chance`, they are probabilities."""
        layout, line = self.layout, self.layout.line
        room = 0.45 * layout.width_or(7.7)
        labels = {group: layout.fitted(group, room, 4) for _, table in tables for group in table["group"]}
        label_width, label_height = layout.extent(list(labels.values()))
        left = label_width + 1.5 * line
        width = layout.width_or(left + 6.3)
        titles = ["\n".join(layout.fitted(part, 0.85 * width, 2) for part in title.split("\n")) for title, _ in tables]
        heights = [len(table) * (label_height + 0.7 * line) + 0.6 * line for _, table in tables]
        above, below, inner = 1.1 * layout.extent(titles)[1] + line, 3.4 * line, width - left - 1.5 * line
        height = sum(heights) + len(tables) * (above + below)
        figure, top = Figure((width, height)), height
        for title, (_, table), inches in zip(titles, tables, heights, strict=True):
            axes = figure.add_axes((left / width, (top - above - inches) / height, inner / width, inches / height))
            top -= above + inches + below
            self._draw_intervals(axes, table)
            axes.set_yticks(range(len(table)), [labels[group] for group in table["group"]])
            axes.set_title(title, x=(width / 2 - left) / inner)
            axes.set(xlabel=quantity, ylim=(len(table) - 0.5, -0.5))
            if chance:
                axes.axvline(0.5, color="0.4", linestyle="--", linewidth=1)
                axes.set_xlim(-0.02, 1.02)
        return figure

    def _draw_intervals(self, axes: Axes, table: pd.DataFrame) -> None:
        for y, row in enumerate(table.itertuples()):
            colour = self.styles[row.group]["color"]
            if math.isnan(row.low):
                spread = np.linspace(-0.2, 0.2, len(row.single_runs) + 2)[1:-1]  # Or equal runs would hide each other.
                axes.plot(row.single_runs, y + spread, "o", color=colour, alpha=0.55, markersize=self._width(4))
            else:
                axes.barh(y, row.high - row.low, 0.5, row.low, color=colour, alpha=0.4)
            axes.vlines(row.value, y - 0.35, y + 0.35, color=colour, linewidth=self._width(2.5))
        axes.use_sticky_edges = False
        axes.grid(False, axis="y")

    def _draw_curves(self, axes: Axes, curves: Curves, game: str) -> None:
        for (group, _), run in curves.single_runs[curves.single_runs["game"] == game].groupby(["group", "run"]):
            self._line(axes, run[curves.unit], run["value"], group, thickness=0.5, alpha=0.5)
        for group, points in curves.means[curves.means["game"] == game].groupby("group"):
            # The mean of a few runs would jump where one of them ends. Those that end in the first half are pilots.
            full_runs = points["runs"].iloc[(len(points) - 1) // 2 :].max()
            mean = points["mean"].where(points["runs"] >= min(MIN_SEEDS, full_runs))
            self._line(axes, points[curves.unit], mean, group)
            if points["low"].notna().any():
                band = {"color": self.styles[group]["color"], "alpha": 0.16, "linewidth": 0.5}
                axes.fill_between(points[curves.unit], points["low"], points["high"], **band)
        axes.set(xlabel=curves.unit.capitalize(), xlim=(0, None))
        ticks = MaxNLocator(4, steps=[1, 2, 2.5, 5, 10])
        axes.xaxis.set(major_formatter=EngFormatter(sep=""), major_locator=ticks)
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        if max(map(abs, axes.get_ylim())) >= 5000:
            axes.yaxis.set_major_formatter(EngFormatter(sep=""))

    def _draw_histograms(self, axes: Axes, histograms: pd.DataFrame) -> None:
        for group, bins in histograms.groupby("group"):
            style = {name: self.styles[group][name] for name in ("color", "linestyle")}
            axes.stairs(bins["share"], [*bins["log2_ratio_from"], bins["log2_ratio_to"].iloc[-1]], **style)
        filled = histograms[histograms["share"] > 0]
        ends = filled["log2_ratio_from"].min() - 0.5, filled["log2_ratio_to"].max() + 0.5
        axes.set(xlim=ends, xlabel="Last log₂ ratio")

    def _line(self, axes: Axes, x: Any, y: Any, group: str, thickness: float = 1, **options: Any) -> None:
        options |= {"linewidth": self._width(1.7 * thickness), "markersize": self._width(4.5 * thickness)}
        every = math.ceil(len(x) / _MARKERS_ON_A_LINE)
        axes.plot(x, y, markevery=every, **self.styles[group], **options)

    def _label_rows(self, panels: Sequence[Axes], quantity: str) -> None:
        for axes in panels:
            if (place := axes.get_position()).x0 == panels[0].get_position().x0:
                inches = place.height * axes.figure.bbox.height / axes.figure.dpi + 3 * self.layout.line
                axes.set_ylabel(self.layout.fitted(quantity, inches, 1 if self.layout.columns else 2))

    def _width(self, on_a_screen: float) -> float:
        return on_a_screen * (0.7 if self.layout.columns else 1)
