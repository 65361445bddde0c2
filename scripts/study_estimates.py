"""The study's planned estimates and every run's score, as the tables and the figure of docs/results.md."""

import itertools
import pathlib
from collections.abc import Iterable, Sequence

import pandas as pd
from study_plan import CONTRASTS, PARTS

from dopamine_cs.base import files
from dopamine_cs.reports import paired, styles
from dopamine_cs.reports.comparison import Comparison, Options
from dopamine_cs.reports.figures import Figures
from dopamine_cs.reports.layout import Layout
from dopamine_cs.reports.run import Run
from dopamine_cs.studies.outputs import Outputs

_MINUS = "\N{MINUS SIGN}"
_PARTS_BY_TITLE = {"MinAtar": ("minatar", "small"), "Atari": ("atari",)}


class Estimates:
    """An arm enters a contrast only once it has all its runs, so that nobody stops at a result that they like."""

    def __init__(self, runs: Sequence[Run]):
        self._runs = {
            (name, arm): [run for run in runs if run.name.startswith(f"{name}/") and run.own_name == arm]
            for name in itertools.chain(*_PARTS_BY_TITLE.values())
            for arm in PARTS[name].arms
        }
        self.differences = {
            (name, arm, baseline): Comparison(
                self._runs[name, arm] + self._runs[name, baseline], Options(baseline=baseline)
            ).paired_differences
            for name, arm, baseline in CONTRASTS
            if self._is_whole(name, arm) and self._is_whole(name, baseline)
        }

    def write(self, folder: pathlib.Path) -> None:
        if tables := self.tables():
            files.write_text(folder / "estimates.md", "\n".join(tables))
            print(f"Tables: {folder / 'estimates.md'}", flush=True)
        if self.differences:
            self._draw(Outputs(folder))

    def tables(self) -> list[str]:
        contrasts = (self._contrasts(title, parts) for title, parts in _PARTS_BY_TITLE.items())
        return list(filter(None, [*contrasts, self._ratios(), self._scores()]))

    def _is_whole(self, name: str, arm: str) -> bool:
        return len(self._runs[name, arm]) == len(PARTS[name].games) * len(PARTS[name].seeds)

    def _contrasts(self, title: str, parts: Sequence[str]) -> str:
        games = [_short(game) for game in PARTS[parts[0]].games]
        rows = []
        for (name, arm, baseline), table in self.differences.items():
            if name in parts:
                # The mean over the games is the last row.
                found = table.sort_values("scale", key=lambda scale: scale == paired.RAW, kind="stable").itertuples()
                form = {paired.RAW: "{:+.1f} ({:+.1f} to {:+.1f})", paired.NORMALIZED: "{:+.3f} ({:+.3f} to {:+.3f})"}
                cells = [form[row.scale].format(row.difference, row.low, row.high) for row in found]
                rows.append([f"`{arm}` {_MINUS} `{baseline}`", *(cell.replace("-", _MINUS) for cell in cells)])
        return _markdown([title, *["Normalised mean"] * (len(games) > 1), *games], rows)

    def _ratios(self) -> str:
        rows = []
        for (_, arm), runs in self._runs.items():
            measured = [run for run in runs if "ratio_auc" in run.metrics and run.metrics["ratio_auc"].notna().any()]
            for game, of_game in _by_game(measured):
                aucs = (_listed(of_game, metric, 2) for metric in ("ratio_auc", "classifier_auc"))
                rows.append([_title(game), f"`{arm}`", *aucs, _listed(of_game, "effective_sample_fraction", 2)])
        head = ["Game", "Arm", "The ratio's AUC", "The classifier's", "Effective sample fraction"]
        return _markdown(head, sorted(rows))

    def _scores(self) -> str:
        by_game: dict[str, list[list[str]]] = {}
        for (name, arm), runs in self._runs.items():
            for game, of_game in _by_game(runs):
                if game not in by_game and (levels := of_game[0].levels):
                    by_game[game] = [
                        [_title(game), "Random play", f"{levels.random:.1f}", ""],
                        ["", "Best constant action", f"{levels.constant:.1f}", ""],
                    ]
                scores = {run.seed: run.metrics["eval_average_return"].iloc[-1] for run in of_game}
                mean = f"{sum(scores.values()) / len(scores):.1f}" if self._is_whole(name, arm) else ""
                seeds = ", ".join(f"{scores[seed]:.1f}" if seed in scores else "·" for seed in PARTS[name].seeds)
                by_game[game].append(["", f"`{arm}`", mean, seeds])
        return _markdown(["Game", "Arm", "Mean", "By seed, from 0"], list(itertools.chain(*by_game.values())))

    def _draw(self, outputs: Outputs) -> None:
        labels = {contrast: f"{contrast[1]} {_MINUS} {contrast[2]}" for contrast in self.differences}
        looks = {label: styles.styles_for({label: arm})[label] for (_, arm, _), label in labels.items()}
        panels = []
        for title, parts in _PARTS_BY_TITLE.items():
            last = {labels[key]: table.iloc[-1] for key, table in self.differences.items() if key[0] in parts}
            if last:
                table = pd.DataFrame(last).T.assign(group=list(last)).rename(columns={"difference": "value"})
                unit = "normalised score" if table["scale"].iloc[0] == paired.NORMALIZED else "points"
                panels.append((f"{title}, in {unit}", table))
        with styles.house_style(Layout().points):
            figure = Figures(looks).intervals(panels, "Paired difference, and its 95% interval", chance=False)
            for axes in figure.axes:
                axes.axvline(0, color="0.4", linestyle="--", linewidth=1)
            outputs.figure("estimates", figure)


def _by_game(runs: Iterable[Run]) -> list[tuple[str, list[Run]]]:
    ordered = sorted(runs, key=lambda run: (run.game, run.seed))
    return [(game, list(group)) for game, group in itertools.groupby(ordered, lambda run: run.game)]


def _listed(runs: Sequence[Run], metric: str, decimals: int) -> str:
    return ", ".join(f"{run.metrics[metric].iloc[-1]:.{decimals}f}" for run in runs)


def _short(game: str) -> str:
    return game.removeprefix("MinAtar/").removesuffix("-v1").replace("SpaceInvaders", "Space Invaders")


def _title(game: str) -> str:
    return f"{'MinAtar' if game.startswith('MinAtar/') else 'Atari'} {_short(game)}"


def _markdown(head: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (head, *rows)]
    return "\n".join([lines[0], "|---" * len(head) + "|", *lines[1:], ""]) if rows else ""
