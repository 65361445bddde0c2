"""The frames at which runs are scored and compared, and that short runs move no other run's numbers."""

import pickle

import numpy as np
import pytest
from test_made_up_runs import AGENT, NO_BASELINES, write_run
from test_statistics import by_run, compare

from dopamine_cs.reports import curves, figures
from dopamine_cs.reports.comparison import Comparison, Options
from dopamine_cs.reports.discovery import find_runs
from dopamine_cs.reports.runs import load_runs
from dopamine_cs.reports.styles import styles_for

RATE = f"{AGENT}.learning_rate"
TABLES = ("game_scores", "iqm", "improvement", "paired_differences")


def ramp(iterations, slope=1):
    """After n iterations, the last tenth has the mean slope * (0.95 n + 0.5) if 10 divides n."""
    return [slope * (index + 1) for index in range(iterations)]


def rows(table, *columns):
    return table[list(columns)].to_numpy().tolist()


def numbers(comparison):
    """Every row of every table, by method, since a new setting lengthens the labels."""
    methods = {group.label: group.method for group in comparison.groups}
    tables = {
        name: getattr(comparison, name).drop(columns=["single_runs", "panel"], errors="ignore") for name in TABLES
    }
    tables["runs"] = comparison.runs[["run", "score", "at_frames"]]
    return {
        (name, *(str(methods.get(cell, cell)) for cell in row))
        for name, table in tables.items()
        for row in table.itertuples(index=False)
    }


def write_stock_run(path, steps, returns):
    log = {
        f"iteration_{index}": {"train_episode_lengths": [steps], "eval_episode_returns": [score]}
        for index, score in enumerate(returns)
    }
    (path / "logs").mkdir(parents=True)
    (path / f"logs/log_{len(log) - 1}").write_bytes(pickle.dumps(log))


def test_groups_are_scored_at_their_own_length_and_compared_at_the_one_they_share(tmp_path):
    write_run(tmp_path / "a", ramp(100))
    write_run(tmp_path / "b", ramp(90, 1.05), "uncorrected")
    write_run(tmp_path / "pilot", ramp(2, 3), "dcop")
    comparison = compare(tmp_path)
    assert by_run(comparison, "score") == pytest.approx({"a": 95.5, "b": 86 * 1.05, "pilot": 6})
    assert list(comparison.game_scores["at_frames"]) == [2000, 100_000, 90_000]
    assert rows(comparison.improvement, "group", "value", "at_frames") == [["dcop", 1, 2000], ["log_dcop", 0, 90_000]]
    assert list(comparison.paired_differences["difference"]) == pytest.approx([6 - 2.1, -0.05 * 86])
    assert list(comparison.paired_differences["at_frames"]) == [2000, 90_000]
    assert rows(comparison.iqm, "panel", "at_frames") == [[1, 100_000]] + [[2, 90_000]] * 2 + [[3, 2000]] * 3
    assert list(comparison.iqm["value"] * (30.5 - 1.7) + 1.7) == pytest.approx([95.5, 86, 90.3, 6, 2, 2.1])


@pytest.mark.parametrize("planned", [None, 200], ids=["finished", "unfinished"])
def test_no_pilot_or_crashed_run_changes_another_runs_numbers(tmp_path, planned):
    rng = np.random.default_rng(0)

    def write(name, iterations, method, game, seed, planned, rate):
        returns = rng.normal(ramp(iterations), 5).tolist()
        write_run(tmp_path / name, returns, method, str(game), seed, planned, {RATE: rate})

    for method, length, rate in (("log_dcop", 100, 0.1), ("uncorrected", 90, 0.2)):
        for game, shorter_by in (("Breakout", 0), ("Pong", 20)):
            for seed in range(3):
                write(f"full/{method}{game}{seed}", length - shorter_by, method, game, seed, planned, rate)
    kinds = [("log_dcop", 0.1), ("uncorrected", 0.2), ("uncorrected", 0.1), ("uncorrected", 0.3), ("dcop", 0.1)]
    for index in range(90):
        (method, rate), crashed = kinds[index % len(kinds)], rng.random() < 0.4
        # Only beside finished runs does a late crash differ from a slow run.
        iterations = int(rng.integers(70 if not planned else 30) if crashed else rng.integers(1, 30))
        game, seed = rng.choice(["Breakout", "Pong", "Seaquest"]), int(rng.integers(12))
        write(f"other/{index}", iterations, method, game, seed, 100 if crashed else None, rate)
    runs = find_runs([tmp_path])[0]
    full, others = runs[:12], runs[12:]
    expected = numbers(Comparison(full, Options()))
    assert {row[0] for row in expected} == {*TABLES, "runs"}
    for count in (2, 6, 20, len(others)):
        added = [others[index] for index in rng.choice(len(others), count, replace=False)]
        assert expected <= numbers(Comparison(full + added, Options()))


@pytest.mark.parametrize(("pilots", "pilot_length", "planned"), [(4, 2, None), (4, 50, None), (4, 2, 99), (1, 40, 99)])
def test_pilots_in_the_full_runs_own_group_get_no_score(tmp_path, pilots, pilot_length, planned):
    for seed in range(2):
        write_run(tmp_path / f"full{seed}", ramp(60), seed=seed, planned=planned)
    for seed in range(2, 2 + pilots):
        write_run(tmp_path / f"pilot{seed}", ramp(pilot_length), seed=seed)
    assert rows(compare(tmp_path).game_scores, "runs", "mean", "at_frames") == [[2, 57.5, 60_000]]


def test_groups_that_each_lead_on_one_game_are_set_side_by_side(tmp_path):
    for method, lengths in (("log_dcop", (20, 30)), ("dcop", (30, 20))):
        for game, length in zip(("Breakout", "Pong"), lengths, strict=True):
            write_run(tmp_path / f"{method}{game}", ramp(length), method, game)
    table = compare(tmp_path).iqm
    assert rows(table, "panel", "at_frames", "at_frames_max") == [[1, 20_000, 20_000]] * 2
    assert table["value"].nunique() == 1


def test_frames_between_two_iterations_are_printed_as_those_of_the_score(tmp_path):
    write_run(tmp_path / "a", ramp(5))
    write_run(tmp_path / "b", ramp(4), "uncorrected")
    comparison = compare(tmp_path, frames=2600)
    assert by_run(comparison, "score") == {"a": 3, "b": 3}
    assert {frames for name in (*TABLES, "runs") for frames in getattr(comparison, name)["at_frames"]} == {3000}


def test_stock_runs_with_uneven_frames_all_count_and_share_one_panel(tmp_path):
    for seed, steps in enumerate((252, 254)):
        write_stock_run(tmp_path / f"c51/Pong/{seed}", steps, ramp(10))
    write_stock_run(tmp_path / "c51/Pong/2", 253, ramp(2))
    write_run(tmp_path / "ours", ramp(10), "uncorrected", "Pong")
    comparison = compare(tmp_path)
    assert by_run(comparison, "score") == {"c51/Pong/0": 10, "c51/Pong/1": 10, "ours": 10}
    assert rows(comparison.iqm, "panel", "at_frames", "at_frames_max") == [[1, 10_080, 10_160], [1, 10_000, 10_000]]
    assert rows(comparison.improvement, "value", "at_frames", "at_frames_max") == [[0.5, 10_000, 10_160]]


def test_a_pilot_that_ends_inside_the_baselines_first_iteration_is_not_compared_with_it(tmp_path):
    write_run(tmp_path / "baseline", ramp(3), "uncorrected", "Pong")
    write_stock_run(tmp_path / "c51/Pong/0", 25, ramp(2))
    comparison = compare(tmp_path)
    assert comparison.improvement.empty
    assert rows(comparison.iqm, "panel", "at_frames") == [[1, 3000], [2, 200]]


def test_a_pilot_does_not_end_its_groups_mean_curve(tmp_path):
    for seed, length in enumerate((9, 9, 2)):
        write_run(tmp_path / str(seed), ramp(length), seed=seed)
    drawn = curves.curves_of(load_runs(tmp_path), "eval_average_return")
    (axes,) = figures.Figures(styles_for({"log_dcop": "log_dcop"})).curves(drawn, "Return", NO_BASELINES).axes
    assert list(axes.lines[-1].get_ydata()) == ramp(9)
