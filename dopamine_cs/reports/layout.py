"""Where a figure's panels go. It works in inches, since automatic layout is slow with 57 panels."""

import dataclasses
import itertools
import math
import textwrap
from collections.abc import Iterable, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path

from dopamine_cs.reports.styles import Styles

_PAPER_INCHES = {1: 3.25, 2: 6.75}  # Of one column and of both, as at ICML.
_NARROWEST_ON_PAPER = 1.6


@dataclasses.dataclass(frozen=True)
class Layout:
    """For a screen, or for `columns` of a paper, where a figure is printed at its own size."""

    columns: int | None = None

    @property
    def points(self) -> float:
        return 7 if self.columns else 9

    @property
    def line(self) -> float:
        """The height of a line of text."""
        return self.points / 56

    def fitted(self, text: str, inches: float, lines: int) -> str:
        return textwrap.fill(text, max(8, int(inches / self.line * 2.1)), max_lines=lines, placeholder=" …")

    def extent(self, labels: Sequence[str]) -> tuple[float, float]:
        """What the widest and the tallest label need."""
        font, lines = FontProperties(size=self.points), [label.split("\n") for label in labels]
        widths = (text_to_path.get_text_width_height_descent(text, font, False)[0] for text in itertools.chain(*lines))
        return max(widths) / 72 + 0.2 * self.line, max(map(len, lines)) * self.line

    def grid(self, titles: Sequence[str], styles: Styles, drawn: Iterable[str]) -> tuple[Figure, list[Axes]]:
        """A panel for each title, under a legend of the groups that are drawn."""
        across, panel_width = self._across(len(titles))
        width, rows, line = across * panel_width, math.ceil(len(titles) / across), self.line
        present = set(drawn)
        groups = [group for group in styles if group in present]
        labels = [self.fitted(group, min(3.5, width - 5 * line), 4) for group in groups]
        legend_columns, legend_height = self._legend(labels, width)

        left, right, below = 4.4 * line, line, 3.3 * line
        titles = [
            "\n".join(self.fitted(part, 0.9 * (panel_width - 2 * right - line), 2) for part in title.split("\n"))
            for title in titles
        ]
        above = 1.1 * line * max(title.count("\n") + 1 for title in titles) + 0.8 * line
        inner = panel_width - left - right, min(3.2, max(0.95, 0.62 * (panel_width - left - right)))
        panel_height = below + inner[1] + above
        height = rows * panel_height + legend_height
        figure = Figure((width, height))
        handles = [Line2D([], [], linewidth=1.5, markersize=4, **styles[group]) for group in groups]
        spacing = {"handlelength": 2.6, "handletextpad": 0.5, "columnspacing": 1, "borderpad": 0}
        figure.legend(handles, labels, loc="upper center", ncols=legend_columns, frameon=False, **spacing)
        panels = []
        for index, title in enumerate(titles):
            row, column = divmod(index, across)
            corner = (column * panel_width + left) / width, ((rows - 1 - row) * panel_height + below) / height
            panels.append(figure.add_axes((*corner, inner[0] / width, inner[1] / height)))
            # Centred on the panel with its labels, which leaves a long title more room.
            panels[-1].set_title(title, x=0.5 - (left - right) / 4 / inner[0])
        return figure, panels

    def width_or(self, on_a_screen: float) -> float:
        return _PAPER_INCHES[self.columns] if self.columns else on_a_screen

    def _legend(self, labels: Sequence[str], width: float) -> tuple[int, float]:
        """The most columns that fit, and the height that it then has."""
        sizes, em = np.array([self.extent([label]) for label in labels]), self.points / 72
        for count in range(min(len(labels), 8), 0, -1):
            columns = np.array_split(sizes, count)
            if sum(column[:, 0].max() + 4.1 * em for column in columns) <= width:
                break
        return count, max((column[:, 1] + 0.3 * self.line).sum() for column in columns) + 0.5 * self.line

    def _across(self, count: int) -> tuple[int, float]:
        most = int(self.width_or(0) / _NARROWEST_ON_PAPER) or 5
        wanted = count if count <= 3 else math.ceil(math.sqrt(count)) + (count > 4)
        across = math.ceil(count / math.ceil(count / min(most, wanted)))  # As few as keep the number of rows.
        return across, self.width_or(across * min(7.0, max(2.9, 11 / across))) / across
