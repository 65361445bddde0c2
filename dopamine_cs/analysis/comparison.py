"""Everything that a report says about a set of runs, as tables."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from dopamine_cs.analysis import estimates, paired, references, scores
from dopamine_cs.analysis.discovery import Run
from dopamine_cs.analysis.groups import baseline_of, differences, group_runs, repeats
from dopamine_cs.analysis.runs import describe, metrics_of
from dopamine_cs.errors import UserError, did_you_mean

DEFAULT_BASELINE = "uncorrected"
_ESTIMATE_COLUMNS = [field.name for field in dataclasses.fields(estimates.Estimate)]
_MAX_NAMES = 6


@dataclasses.dataclass(frozen=True)
class Options:
    phase: str = "eval"
    smoothing: float = 0.0
    baseline: str | None = None  # A method, or a group's label.
    frames: int | None = None  # Where to take the scores.

    @property
    def metric(self) -> str:
        return f"{self.phase}_average_return"


class Comparison:
    def __init__(self, runs: Sequence[Run], options: Options):
        self.options = options
        self.notes: list[str] = []  # What a reader must know before trusting the numbers.
        self.groups = group_runs(runs)
        wanted = options.baseline or DEFAULT_BASELINE
        self.baselines = [group for group in self.groups if wanted in (group.method, group.label)]
        if options.baseline and not self.baselines:
            known = [name for group in self.groups for name in (group.method, group.label)]
            raise UserError(f"--baseline: no method or group is named {wanted!r}.{did_you_mean(wanted, known)}")

        repeated = repeats(self.groups)
        counted = [run for run in runs if run not in repeated]
        self._horizons = scores.horizons(counted)
        if options.frames:
            self._horizons = dict.fromkeys(self._horizons, options.frames)
            if options.frames > (longest := max(run.frames for run in runs)):
                raise UserError(f"--frames is {options.frames:,}, but the longest run has {longest:,}.")

        described = describe(runs, self.groups)
        self.iterations = described.merge(metrics_of(counted), on="run")
        self.runs = described.join(pd.DataFrame(self._outcome(run, run in repeated) for run in runs))
        self.runs["human_normalized"] = references.human_normalized(self.runs["score"], self.runs["game"])
        self._scored = self.runs.dropna(subset="score")
        self._note_exceptions(counted)
        self.game_scores = self._game_scores()
        self.iqm = self._iqm()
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

    def _outcome(self, run: Run, repeated: bool) -> dict[str, object]:
        horizon = self._horizons.get(run.game, 0)
        score = math.nan if repeated else scores.final_score(run, self.options.metric, horizon)
        if repeated:
            status = "repeat"
        elif run.frames < horizon or run.metrics.empty:
            status = "too short"
        else:
            status = "no episodes" if math.isnan(score) else "scored"
        return {
            "iterations": len(run.metrics),
            "planned_iterations": run.planned_iterations,
            "frames": run.frames,
            "status": status,
            "score": score,
        }

    def _game_scores(self) -> pd.DataFrame:
        by_cell = self._scored.groupby(["game", "group"])
        table = estimates.mean_over_seeds(by_cell["score"]).reset_index()
        table.insert(2, "at_frames", table["game"].map(self._horizons))
        return table.assign(human_normalized=references.human_normalized(table["mean"], table["game"]))

    def _by_group_and_game(self, column: str) -> dict[str, dict[str, np.ndarray]]:
        samples: dict[str, dict[str, np.ndarray]] = {group.label: {} for group in self.groups}
        for (label, game), values in self._scored.dropna(subset=column).groupby(["group", "game"])[column]:
            samples[label][game] = values.to_numpy()
        return samples

    def _iqm(self) -> pd.DataFrame:
        """Means over different games do not compare, so each group's set of games gets all groups that cover it."""
        samples = self._by_group_and_game("human_normalized")
        game_sets = sorted({tuple(by_game) for by_game in samples.values() if by_game}, key=lambda s: (-len(s), s))
        rows = []
        for games in game_sets:
            for label, by_game in samples.items():
                if by_game.keys() >= set(games):
                    strata = [by_game[game] for game in games]
                    estimate = estimates.interquartile_mean(strata)
                    rows.append((games, label, len(estimate.single_runs), *dataclasses.astuple(estimate)))
        return pd.DataFrame(rows, columns=["games", "group", "runs", *_ESTIMATE_COLUMNS])

    def _improvement(self) -> pd.DataFrame:
        samples = self._by_group_and_game("score")
        rows, unmatched, confounded = [], [], []
        for group in self.groups:
            baseline = baseline_of(group, self.baselines)
            ours, theirs = samples[group.label], samples[baseline.label] if baseline else {}
            if baseline and (games := tuple(game for game in ours if game in theirs)):
                estimate = estimates.probability_of_improvement([ours[g] for g in games], [theirs[g] for g in games])
                rows.append((games, group.label, baseline.label, *dataclasses.astuple(estimate)))
                if group.method != baseline.method and differences(group, baseline):
                    confounded.append(group.label)
            elif self.baselines and group not in self.baselines:
                unmatched.append(group.label)
        self._note(
            "No probability of improvement, as no single baseline is nearest in settings and shares a scored game "
            "(--baseline takes a group's label)",
            unmatched,
        )
        self._note("Compared with a baseline that differs in settings as well as in method", confounded)
        return pd.DataFrame(rows, columns=["games", "group", "baseline", *_ESTIMATE_COLUMNS])

    def _paired_differences(self) -> pd.DataFrame:
        seeded = {g.label: self._scored[self._scored["group"] == g.label] for g in self.groups if g.is_seeded}
        rows = [
            (group, baseline, *row)
            for group, baseline in zip(self.improvement["group"], self.improvement["baseline"], strict=True)
            if group in seeded and baseline in seeded
            for row in paired.differences(seeded[group], seeded[baseline])
        ]
        return pd.DataFrame(rows, columns=["group", "baseline", *paired.Difference._fields])

    def _note_exceptions(self, counted: Sequence[Run]) -> None:
        def with_status(status: str) -> list[str]:
            return list(self.runs.loc[self.runs["status"] == status, "run"])

        self._note("Unfinished", [run.name for run in counted if not run.finished])
        self._note(
            "Not scored, because they end before the frames at which their game is scored. If they failed, the "
            "scores flatter their groups",
            with_status("too short"),
        )
        self._note(
            f"Not scored, because {self.options.metric} was not measured in their last tenth (see --phase)",
            with_status("no episodes"),
        )
        self._note("Left out, because they repeat another run's settings, game and seed", with_status("repeat"))
        self._note(
            "Scored before their end, so that all runs of a game are compared at the same frames (see --frames)",
            [r.name for r in counted if len(r.metrics) > 1 and r.metrics["frames"].iloc[-2] >= self._horizons[r.game]],
        )
        self._note(
            "Left out of the interquartile mean, for lack of reference scores",
            sorted(set(self._scored["game"]) - set(references.reference_scores().index)),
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


def name_games(games: Sequence[str]) -> str:
    return ", ".join(games) if len(games) <= 4 else f"{len(games)} games"
