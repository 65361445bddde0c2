import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from test_made_up_runs import AGENT, NO_BASELINES, write_dopamine_run, write_run

from dopamine_cs.environments import games
from dopamine_cs.reports import curves, estimates, figures, references
from dopamine_cs.reports.comparison import Comparison, Options
from dopamine_cs.reports.discovery import find_runs
from dopamine_cs.reports.runs import load_runs
from dopamine_cs.reports.styles import styles_for

RATE = f"{AGENT}.learning_rate"


def compare(folder, **options):
    return Comparison(find_runs([folder])[0], Options(**options))


def by_run(comparison, column):
    return comparison.runs.set_index("run")[column].dropna().to_dict()


def test_the_interquartile_mean_drops_a_quarter_of_all_runs_at_each_end():
    estimate = estimates.interquartile_mean([np.array([-50.0, 1, 2, 3]), np.array([4.0, 9, 10, 1000])])
    assert estimate.value == (2 + 3 + 4 + 9) / 4
    assert math.isnan(estimate.low) and math.isnan(estimate.high)


def test_differences_between_games_do_not_widen_the_interval():
    estimate = estimates.interquartile_mean([np.zeros(6), np.ones(6)])
    assert (estimate.low, estimate.value, estimate.high) == (0.5, 0.5, 0.5)


def test_with_many_runs_the_interval_matches_a_bootstrap_written_as_a_loop():
    rng = np.random.default_rng(1)
    scores = [rng.normal(0, 1, 140), rng.normal(1, 2, 180)]
    draws = [
        np.sort(np.concatenate([rng.choice(game, len(game)) for game in scores]))[80:240].mean() for _ in range(4000)
    ]
    estimate = estimates.interquartile_mean(scores)
    tolerance = 0.22 * np.std(draws)
    assert [estimate.low, estimate.high] == pytest.approx(np.percentile(draws, [2.5, 97.5]), abs=tolerance)


def test_the_probability_of_improvement_is_the_mean_of_each_games_mann_whitney_statistic():
    rng = np.random.default_rng(0)
    ours, theirs = ([rng.integers(4, size=n).astype(float) for n in sizes] for sizes in ((5, 9), (7, 6)))
    expected = [stats.mannwhitneyu(x, y).statistic / (len(x) * len(y)) for x, y in zip(ours, theirs, strict=True)]
    estimate = estimates.probability_of_improvement(ours, theirs)
    assert estimate.value == pytest.approx(np.mean(expected))
    assert estimate.low < estimate.value < estimate.high


def test_a_baseline_with_few_seeds_gives_single_runs_and_no_interval():
    estimate = estimates.probability_of_improvement([np.arange(5.0)], [np.array([1.0, 2.5])])
    assert math.isnan(estimate.low)
    assert list(estimate.single_runs) == [0, 0.25, 0.5, 1, 1]


def test_random_play_normalises_to_zero_and_the_human_to_one():
    runs = pd.DataFrame({"score": [-20.7, 30.5, 5], "game": ["Pong", "Breakout", "Carnival"], "group": "a"})
    scales = references.scales(runs.assign(random=np.nan, threshold=np.nan, task=runs["game"]), {})
    normalized = references.normalized(runs["score"], runs["game"], scales)
    np.testing.assert_allclose(normalized, [0, 1, np.nan])


def test_the_reference_scores_spell_57_games_as_runs_do():
    names = list(references.reference_scores().index)
    assert len(set(names)) == 57
    assert names == [games.canonical_name(name) for name in names]


def test_a_score_is_the_mean_of_the_last_tenth_without_what_was_not_measured(tmp_path):
    write_run(tmp_path / "a", [0] * 22 + [4, None, 8])
    write_run(tmp_path / "b", [9] * 22 + [None] * 3, seed=1)
    comparison = compare(tmp_path)
    assert by_run(comparison, "score") == {"a": 6}
    assert by_run(comparison, "status") == {"a": "scored", "b": "no episodes"}


def test_a_groups_runs_are_scored_at_its_longest_finished_one(tmp_path):
    write_run(tmp_path / "long", [1, 2, 3, 4])
    write_run(tmp_path / "short", [10, 20], seed=1)
    write_run(tmp_path / "started", [100], seed=2, planned=4)
    write_run(tmp_path / "waiting", [], seed=3, planned=4)
    write_run(tmp_path / "going_on", [5, 6, 7, 8, 9], seed=4, planned=8)
    comparison = compare(tmp_path)
    assert by_run(comparison, "score") == {"long": 4, "going_on": 8}
    named = [note.rpartition(": ")[2] for note in comparison.notes]
    assert named == ["going_on; started; waiting.", "short; started; waiting.", "going_on."]
    assert by_run(compare(tmp_path, frames=2000), "score") == {"long": 2, "short": 20, "going_on": 6}


def test_a_sweep_with_no_finished_run_is_scored_where_half_of_it_has_arrived(tmp_path):
    for length in (1, 2, 3):
        write_run(tmp_path / str(length), [1, 2, 3][:length], seed=length, planned=9)
    assert by_run(compare(tmp_path), "score") == {"2": 2, "3": 2}


def test_a_repeated_seed_counts_once(tmp_path):
    write_run(tmp_path / "copy", [1])
    write_run(tmp_path / "original", [1, 2])
    comparison = compare(tmp_path)
    assert by_run(comparison, "status") == {"copy": "repeat", "original": "scored"}
    assert set(comparison.iterations["run"]) == {"original"}


def test_each_group_is_compared_with_the_baseline_that_shares_its_settings(tmp_path):
    for rate, baseline_score in ((0.1, 1), (0.2, 9)):
        write_run(tmp_path / f"ours{rate}", [5], settings={RATE: rate})
        write_run(tmp_path / f"theirs{rate}", [baseline_score], "uncorrected", settings={RATE: rate})
    write_run(tmp_path / "neither", [5], settings={RATE: 0.3})
    comparison = compare(tmp_path)
    assert comparison.improvement[["group", "baseline", "value"]].to_numpy().tolist() == [
        ["log_dcop, learning_rate=0.1", "uncorrected, learning_rate=0.1", 1],
        ["log_dcop, learning_rate=0.2", "uncorrected, learning_rate=0.2", 0],
    ]
    assert [note.rpartition(": ")[2] for note in comparison.notes] == ["log_dcop, learning_rate=0.3."]


def test_a_baseline_with_other_settings_is_used_and_noted(tmp_path):
    write_run(tmp_path / "a", [5], settings={RATE: 0.1})
    write_run(tmp_path / "b", [1], "uncorrected")
    comparison = compare(tmp_path)
    assert list(comparison.improvement["value"]) == [1]
    assert "differs in settings" in comparison.notes[0]


def test_interquartile_means_compare_groups_only_on_the_same_games(tmp_path):
    write_run(tmp_path / "a", [30.5])
    write_run(tmp_path / "b", [-20.7], game="Pong")
    write_run(tmp_path / "c", [500], game="Carnival")
    write_run(tmp_path / "d", [14.6], "dcop", "Pong")
    for measured in tmp_path.rglob("baselines.json"):  # Without them, Carnival has no scale.
        measured.unlink()
    assert compare(tmp_path).iqm[["games", "group", "value"]].to_numpy().tolist() == [
        [("Breakout", "Pong"), "log_dcop", 0.5],
        [("Pong",), "dcop", 1],
        [("Pong",), "log_dcop", 0],
    ]


def test_smoothing_is_a_weighted_mean_of_each_runs_own_past(tmp_path):
    write_run(tmp_path / "a", [4, None, 10])
    write_run(tmp_path / "b", [100], seed=1)
    smoothed = curves.curves_of(load_runs(tmp_path), "eval_average_return", smoothing=0.5).single_runs
    assert list(smoothed["value"]) == pytest.approx([4, (0.5 * 4 + 10) / 1.5, 100])


def test_a_curve_has_a_t_interval_until_under_five_seeds_are_left_and_then_single_runs(tmp_path):
    first = [1, 2, 4, 8, 16]
    for seed, score in enumerate(first):
        write_run(tmp_path / str(seed), [score, 7][: 2 if seed < 2 else 1], seed=seed)
    drawn = curves.curves_of(load_runs(tmp_path), "eval_average_return")
    low, high = stats.ttest_1samp(first, 0).confidence_interval()
    np.testing.assert_allclose(drawn.means[["low", "high"]], [[low, high], [np.nan, np.nan]])
    (axes,) = figures.Figures(styles_for({"log_dcop": "log_dcop"})).curves(drawn, "Return", NO_BASELINES).axes
    np.testing.assert_allclose([line.get_ydata() for line in axes.lines], [[np.nan, 7], [np.nan, 7], [6.2, np.nan]])
    assert len(axes.collections) == 1


def test_each_run_weighs_the_same_in_a_groups_histogram(tmp_path):
    write_run(tmp_path / "a", [1], metrics={"ratio_histogram": [10] + [0] * 63})
    write_run(tmp_path / "b", [1], seed=1, metrics={"ratio_histogram": [0] * 32 + [990] + [0] * 31})
    filled = curves.last_histograms(load_runs(tmp_path)).query("share > 0")
    assert filled[["log2_ratio_from", "share"]].to_numpy().tolist() == [[-8, 0.5], [0, 0.5]]


def test_paired_differences_match_scipys_paired_t_test_and_skip_a_seed_with_no_partner(tmp_path):
    scores = np.random.default_rng(0).normal(10, 3, (2, 2, 7))  # Method, game, seed.
    names = ["Breakout", "Pong"]
    for (method, game, seed), score in np.ndenumerate(scores):
        if (method, game, seed) != (1, 1, 0):
            kind = ["log_dcop", "uncorrected"][method]
            write_run(tmp_path / f"{method}{game}{6 - seed}", [score], kind, names[game], seed)
    normalized = (scores[:, :, 1:] / np.array([[30.5 - 1.7], [14.6 + 20.7]])).mean(axis=1)
    table = compare(tmp_path).paired_differences
    assert list(table["games"]) == [("Breakout",), ("Pong",), ("Breakout", "Pong")]
    for row, (ours, theirs) in zip(table.itertuples(), [scores[:, 0], scores[:, 1, 1:], normalized], strict=True):
        expected = (len(ours), np.mean(ours - theirs), *stats.ttest_rel(ours, theirs).confidence_interval())
        assert (row.seeds, row.difference, row.low, row.high) == pytest.approx(expected)


def test_runs_are_not_paired_with_other_seeds_or_with_dopamines_folder_numbers(tmp_path):
    write_run(tmp_path / "baseline", [1], "uncorrected", seed=1)
    write_run(tmp_path / "other_seed", [2], seed=2)
    write_dopamine_run(tmp_path / "c51" / "Breakout" / "1", [[3.0]])
    comparison = compare(tmp_path)
    assert len(comparison.improvement) == 2 and comparison.paired_differences.empty


def test_a_game_with_no_reference_scores_is_paired_on_its_own_scale_alone(tmp_path):
    write_run(tmp_path / "baseline", [1], "uncorrected", "Tetris")
    write_run(tmp_path / "ours", [4], game="Tetris")
    (row,) = compare(tmp_path).paired_differences.itertuples()
    assert (row.games, row.difference) == (("Tetris",), 3) and math.isnan(row.low)
