"""Everything that a report says about a set of runs, as tables."""

import collections
import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from dopamine_cs.base.errors import UserError, did_you_mean
from dopamine_cs.reports import estimates, matching, naming, paired, references, scores
from dopamine_cs.reports.groups import Group, differences, group_runs, repeats
from dopamine_cs.reports.naming import Naming
from dopamine_cs.reports.run import FRAMES, UPDATES, Run
from dopamine_cs.reports.runs import describe, metrics_of

DEFAULT_BASELINE = "uncorrected"
_ESTIMATE_COLUMNS = [field.name for field in dataclasses.fields(estimates.Estimate)]
_MAX_NAMES = 6
_Pair = tuple[Group, Group, pd.DataFrame, pd.DataFrame]  # A group, its baseline, and their scores at a shared length.


@dataclasses.dataclass(frozen=True)
class Options:
    phase: str = "eval"
    smoothing: float = 0.0
    baseline: str | None = None  # A method, or a group's label.
    frames: int | None = None  # Where to take the scores.
    references: Mapping[str, float] = dataclasses.field(default_factory=dict)  # By game: the score that counts as 1.
    updates: int | None = None  # In place of `frames`.
    naming: Naming = Naming()  # noqa: RUF009
    metrics: Sequence[str] = ()  # More to plot.
    columns: int | None = None  # Of a paper, for the figures' width.

    @property
    def metric(self) -> str:
        return f"{self.phase}_average_return"


class Comparison:
    def __init__(self, runs: Sequence[Run], options: Options):
        self.options = options
        self.notes: list[str] = []  # What a reader must know before trusting the numbers.
        # A label for what --only or --games leaves out does no harm, and one list then serves several figures.
        others = {name for run in runs for name in (run.game, run.method, run.own_name, *run.metrics)} - {""}
        runs = self._in_one_unit(naming.kept(runs, options.naming))
        self.span = [f"at_{self.unit}", f"at_{self.unit}_max"]  # The names of two columns.
        groups = self.groups_as_found = group_runs(runs)
        self.labels = naming.assignments("--label", options.naming.labels, [*naming.names_of(groups), *others])
        self.groups = naming.arrange(groups, self.labels, options.naming.order)
        wanted = options.baseline or DEFAULT_BASELINE
        self.baselines = [group for group in self.groups if wanted in (group.kind, *group.names)]
        if options.baseline and not self.baselines:
            known = naming.names_of(self.groups)
            raise UserError(f"--baseline: no method or group is named {wanted!r}.{did_you_mean(wanted, known)}")

        repeated = repeats(self.groups)
        counted = [run for run in runs if run not in repeated]
        self._chosen = options.frames or options.updates
        if self._chosen and self._chosen > (longest := max(run.length for run in runs)):
            raise UserError(f"--{self.unit} is {self._chosen:,}, but the longest run has {longest:,}.")
        self._cells = {group: self._cells_of(group, repeated) for group in self.groups}
        self._lengths = {run: c.length for cells in self._cells.values() for c in cells.values() for run in c.runs}

        described = describe(runs, self.groups)
        self.iterations = described.merge(metrics_of(counted), on="run")
        self.runs = described.join(pd.DataFrame(self._outcome(run, run in repeated) for run in runs))
        self.runs[self.span[0]] = self.runs[self.span[0]].astype("Int64")
        measured = references.baselines_of(runs)
        self.scales = references.scales(self.runs.join(measured), options.references)
        self.runs["human_normalized"] = references.normalized(self.runs["score"], measured["task"], self.scales)
        self.runs = self.runs.join(measured.drop(columns="threshold"))
        self._scored = self.runs.dropna(subset="score")
        self._note_exceptions(counted)
        self.game_scores = self._game_scores()
        self.iqm, self.profiles = self._aggregates()
        self._pairs = self._pair_with_baselines()
        self.improvement = self._improvement()
        self.paired_differences = self._paired_differences()

    def group_table(self) -> pd.DataFrame:
        return pd.DataFrame(
            [
                {"group": g.label, "games": len({run.game for run in g.runs}), "runs": len(g.runs), **g.settings}
                for g in self.groups
            ],
            dtype=object,  # Keeps whole numbers whole beside the gaps.
        )

    def _in_one_unit(self, runs: Sequence[Run]) -> Sequence[Run]:
        """Frames do not grow in a run on a data set, and updates are what it shares with the others."""
        has_data = any(run.data for run in runs)
        if has_data and self.options.frames:
            raise UserError("Runs on a data set are measured by updates. Give --updates in place of --frames.")
        self.unit = UPDATES if has_data or self.options.updates else FRAMES
        lacking = [run for run in runs if len(run.metrics) and self.unit not in run.metrics]
        if len(lacking) == len(runs):
            raise UserError("--updates: none of these runs records its updates.")
        self._note("Left out, because this report is by updates, which they do not record", [r.name for r in lacking])
        return [dataclasses.replace(run, unit=self.unit) for run in runs if run not in lacking]

    def _cells_of(self, group: Group, repeated: set[Run]) -> dict[str, scores.Cell]:
        by_game = collections.defaultdict(list)
        for run in group.runs:
            if run not in repeated:
                by_game[run.game].append(run)
        return {game: cell for game, runs in by_game.items() if (cell := scores.cell_of(runs, self._chosen))}

    def _outcome(self, run: Run, repeated: bool) -> dict[str, object]:
        length = self._lengths.get(run)
        score = scores.final_score(run, self.options.metric, length) if length else math.nan
        if repeated:
            status = "repeat"
        elif not length:
            status = "too short"
        else:
            status = "no episodes" if math.isnan(score) else "scored"
        return {
            "iterations": len(run.metrics),
            "planned_iterations": run.planned_iterations,
            self.unit: run.length,
            "status": status,
            "score": score,
            self.span[0]: scores.scored_at(run, length) if length else None,
        }

    def _game_scores(self) -> pd.DataFrame:
        by_cell = self._scored.groupby(["game", "group"])
        table = estimates.mean_over_seeds(by_cell["score"]).reset_index()
        table.insert(2, self.span[0], by_cell[self.span[0]].min().to_numpy(int))
        table = table.assign(
            human_normalized=by_cell["human_normalized"].mean().to_numpy(),
            **{self.span[1]: by_cell[self.span[0]].max().to_numpy(int)},
        ).join(by_cell[["random", "constant", "constant_action"]].first().reset_index(drop=True))
        places = table["group"].map({group.label: place for place, group in enumerate(self.groups)})
        return table.iloc[np.lexsort([places, table["game"].rank(method="dense")])].reset_index(drop=True)

    def _scores_at(self, group: Group, lengths: matching.Lengths) -> pd.DataFrame:
        cuts = ((self._cells[group][game], length) for game, length in lengths.items())
        table = scores.score_table(cuts, self.options.metric)
        tasks = table.pop("run").map(self.runs.set_index("run")["task"])
        return table.assign(human_normalized=references.normalized(table["score"], tasks, self.scales))

    def _aggregates(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Interquartile means and profiles, with a panel for each set of games and each length."""
        normalizable = set(self._scored.dropna(subset="human_normalized")[["group", "game"]].itertuples(index=False))
        cells = {
            group: {game: cell for game, cell in by_game.items() if (group.label, game) in normalizable}
            for group, by_game in self._cells.items()
        }
        rows, profiles = [], []
        for panel, (lengths, members) in enumerate(matching.panels(cells), 1):
            for group in members:
                table = self._scores_at(group, lengths)
                if (samples := _by_game(table, "human_normalized")).keys() == lengths.keys():
                    estimate = dataclasses.astuple(estimates.interquartile_mean(list(samples.values())))
                    rows.append((tuple(lengths), group.label, len(table), *estimate, *scores.span(table), panel))
                    profile = estimates.performance_profile(list(samples.values()))
                    profiles += [(panel, group.label, *point) for point in profile]
        return (
            pd.DataFrame(rows, columns=["games", "group", "runs", *_ESTIMATE_COLUMNS, *self.span, "panel"]),
            pd.DataFrame(profiles, columns=["panel", "group", "threshold", "share_above", "low", "high"]),
        )

    def _pair_with_baselines(self) -> list[_Pair]:
        pairs, unmatched, confounded = [], [], []
        for group in self.groups:
            if not self.baselines or group in self.baselines:
                continue
            baseline = matching.choose_baseline(group, self.baselines, self._cells)
            if not baseline or not (found := list(self._pairs_of(group, baseline))):
                unmatched.append(group.label)
                continue
            pairs += found
            if group.method != baseline.method and differences(group, baseline):
                confounded.append(group.label)
        self._note(
            "No probability of improvement, as no single baseline is nearest in settings and has a score on the same "
            f"game at the same {self.unit} (--baseline takes a group's label)",
            unmatched,
        )
        self._note("Compared with a baseline that differs in settings as well as in method", confounded)
        return pairs

    def _pairs_of(self, group: Group, baseline: Group) -> Iterator[_Pair]:
        for lengths in matching.comparisons(self._cells[group], self._cells[baseline]):
            ours, theirs = self._scores_at(group, lengths), self._scores_at(baseline, lengths)
            if games := set(ours["game"]) & set(theirs["game"]):
                yield group, baseline, ours[ours["game"].isin(games)], theirs[theirs["game"].isin(games)]

    def _improvement(self) -> pd.DataFrame:
        rows = []
        for group, baseline, *tables in self._pairs:
            ours, theirs = (_by_game(table, "score") for table in tables)
            estimate = estimates.probability_of_improvement(list(ours.values()), list(theirs.values()))
            rows.append(
                (tuple(ours), group.label, baseline.label, *dataclasses.astuple(estimate), *scores.span(*tables))
            )
        return pd.DataFrame(rows, columns=["games", "group", "baseline", *_ESTIMATE_COLUMNS, *self.span])

    def _paired_differences(self) -> pd.DataFrame:
        rows = [
            (group.label, baseline.label, *row)
            for group, baseline, ours, theirs in self._pairs
            if group.is_seeded and baseline.is_seeded
            for row in paired.differences(ours, theirs)
        ]
        apart = [g.label for g, _, ours, theirs in self._pairs if not set(ours["data"]) & set(theirs["data"])]
        self._note("Not paired with their baseline, which learned from other data", list(dict.fromkeys(apart)))
        return pd.DataFrame(rows, columns=["group", "baseline", *paired.Difference._fields[:-2], *self.span])

    def _note_exceptions(self, counted: Sequence[Run]) -> None:
        def with_status(status: str) -> list[str]:
            return list(self.runs.loc[self.runs["status"] == status, "run"])

        self._note(
            "Dopamine's published scores are training returns, at a million frames an iteration, with sticky actions",
            [group.label for group in self.groups if group.runs[0].is_published],
        )
        self._note("Unfinished", [run.name for run in counted if not run.finished])
        self._note(
            f"Not scored, because they end before the {self.unit} at which their group is scored (see --{self.unit}). "
            "If they failed, the scores flatter their groups",
            with_status("too short"),
        )
        self._note(
            f"Not scored, because {self.options.metric} was not measured in their last tenth (see --phase)",
            with_status("no episodes"),
        )
        self._note("Left out, because they repeat another run's settings, game and seed", with_status("repeat"))
        self._note(
            f"Scored before their end, at the same {self.unit} as the rest of their group (see --{self.unit})",
            list(self._scored.loc[self._scored[self.span[0]] < self._scored[self.unit], "run"]),
        )
        self._note(
            "Left out of the interquartile mean, for lack of a score of random play and a reference above it",
            sorted(set(self._scored["task"]) - set(self.scales.index)),
        )
        seeded = self._scored[self._scored["group"].isin([group.label for group in self.groups if group.is_seeded])]
        self._note(
            "No scores of random play and a constant action (giving a run's train command again measures them)",
            sorted(set(seeded.loc[seeded["random"].isna(), "task"])),
        )
        seed_counts = (
            self._scored.dropna(subset="human_normalized").groupby(["group", "game"]).size().groupby("group").nunique()
        )
        self._note(
            "More scored runs on some games than on others, so those games weigh more in the interquartile mean",
            list(seed_counts.index[seed_counts > 1]),
        )

    def _note(self, what: str, names: Sequence[str]) -> None:
        if names:
            more = f" and {len(names) - _MAX_NAMES} more" if len(names) > _MAX_NAMES else ""
            self.notes.append(f"{what}: {'; '.join(names[:_MAX_NAMES])}{more}.")


def _by_game(table: pd.DataFrame, column: str) -> dict[str, np.ndarray]:
    return {game: values.to_numpy() for game, values in table.groupby("game")[column]}


def name_games(games: Sequence[str]) -> str:
    return ", ".join(games) if len(games) <= 4 else f"{len(games)} games"
