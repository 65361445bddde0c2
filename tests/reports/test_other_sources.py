"""Runs from a table, and from the JSON that Dopamine publishes."""

import csv
import io
import json

import pandas as pd
import pytest
from support import DATA
from test_made_up_runs import write_dopamine_run, write_run

import dopamine_cs
from dopamine_cs.base.errors import UserError
from dopamine_cs.reports import runs_table
from dopamine_cs.reports.comparison import Comparison, Options
from dopamine_cs.reports.discovery import find_runs


@pytest.fixture
def table(tmp_path):
    for seed in range(2):
        settings = {"Mine.note": "'=1+1'", "Mine.rate": 1e-06 * (seed + 1), "Mine.on": bool(seed), "Mine.none": None}
        write_run(tmp_path / f"runs/-{seed}", [None, 0.1 + seed], seed=seed, settings=settings)
    write_run(tmp_path / "runs/plain", [3], "uncorrected", planned=4, metrics={"ratio_histogram": [2] * 64})
    write_dopamine_run(tmp_path / "runs/c51/Pong/1", [[1.0], [2.0]])
    (path := tmp_path / "table.csv").write_bytes(runs_table.text_of(find_runs([tmp_path / "runs"])[0]).encode())
    return path


def described(source):
    runs = sorted(find_runs([source])[0], key=lambda run: run.name)
    return [vars(run) | {"metrics": run.metrics.dropna(axis=1, how="all").sort_index(axis=1).to_csv()} for run in runs]


def test_a_table_gives_back_the_runs_that_it_was_made_from(table):
    assert described(table) == described(table.parent / "runs")
    assert ",=1+1" not in table.read_text()


def test_a_table_that_a_spreadsheet_sorted_and_saved_reads_the_same(table):
    before, (head, *rows) = described(table), csv.reader(io.StringIO(table.read_text()))
    changed = {"True": "TRUE", "False": "FALSE", "1e-06": "1.00E-06"}
    with table.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows([head, *([changed.get(c, c) for c in row] for row in rows[::-1]), [""] * len(head)])
    assert described(table) == before


def test_a_table_that_pandas_saved_again_reads_the_same(table):
    before = described(table)
    pd.read_csv(table).to_csv(table, index=False)
    assert [run | {"metrics": None} for run in described(table)] == [run | {"metrics": None} for run in before]
    assert dopamine_cs.load_runs(table)["eval_average_return"].sum() == pytest.approx(7.2)


def test_notes_in_a_table_may_differ_from_row_to_row(table):
    before, (head, *rows) = described(table), csv.reader(io.StringIO(table.read_text()))
    with table.open("w", newline="") as file:
        csv.writer(file).writerows([[*head, "run:note"], *([*row, f"see page {n}"] for n, row in enumerate(rows))])
    assert described(table) == before


def test_a_stored_run_keeps_its_digests_in_a_table(tmp_path):
    runs = find_runs([DATA / "format_3"])[0]
    (path := tmp_path / "table.csv").write_bytes(runs_table.text_of(runs).encode())
    assert any(run.data for run in runs)
    for ours, read in zip(runs, runs_table.read(path), strict=True):
        assert vars(read) | {"metrics": None} == vars(ours) | {"metrics": None}


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda text: text.replace(",", ";"), "separated by commas"),
        (lambda text: text.replace("1.1,", "high,"), "run '-1': its eval_average_return is 'high'"),
        (lambda text: "".join(text.splitlines(True)[::2]), "none of its rows has run:format"),
        (lambda text: text.replace(",1,log_dcop", ",9,log_dcop"), "format 9"),
    ],
)
def test_a_damaged_table_is_refused_with_its_cause(table, edit, cause):
    table.write_text(edit(table.read_text()))
    with pytest.raises(UserError, match=cause):
        dopamine_cs.load_runs(table)


def publish(path, by_iteration=False):
    records = [
        {"Iteration": iteration, "Value": 100 * run + iteration + 0.5, "Agent": agent}
        for agent in ("DQN", "C51")
        for run in range(3)
        for iteration in range(4)
    ]
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(sorted(records, key=lambda record: record["Iteration"] * by_iteration)))
    return path


@pytest.mark.parametrize("by_iteration", [False, True])
def test_published_records_are_split_into_their_runs_in_either_order(tmp_path, by_iteration):
    table = dopamine_cs.load_runs(publish(tmp_path / "mspacman_CNN.json", by_iteration))
    curves = table[table.group == "Dopamine DQN, CNN (published)"].pivot(index="frames", columns="seed")
    expected = [[100 * run + iteration + 0.5 for run in range(3)] for iteration in range(4)]
    assert curves["eval_average_return"].to_numpy().tolist() == expected
    assert (list(curves.index), set(table.game)) == ([1e6, 2e6, 3e6, 4e6], {"MsPacman"})


def test_a_folder_of_baselines_gives_the_users_games_at_the_length_that_they_share(tmp_path):
    for name in "breakout.json", "pong.json":
        publish(tmp_path / "data" / name)
    (tmp_path / "data/breakout.vg.json").write_text("{}")
    (tmp_path / "data/breakout_scores.json").write_text('{"mean": 1}')
    run = write_run(tmp_path / "mine", [150.0])
    (run / "metrics.jsonl").write_text('{"iteration": 0, "frames": 2000000, "eval_average_return": 150}')
    runs, problems = find_runs([tmp_path])
    comparison = Comparison(runs, Options(baseline="Dopamine DQN (published)"))
    ours = comparison.improvement.set_index("group").loc["log_dcop"]
    assert (ours["value"], ours["at_frames"], ours["games"]) == (pytest.approx(2 / 3), 2_000_000, ("Breakout",))
    assert len(runs) == 7 and not problems and comparison.paired_differences.empty
    assert any("training returns" in note for note in comparison.notes)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("pong.json", "<!DOCTYPE html>", "save the raw file"),
        ("pong.json", '[{"Agent": "DQN", "Iteration": 0}]', "record 1 is"),
        ("results.json", pd.DataFrame({"Agent": ["A"], "Iteration": 0, "Value": 1}).to_json(orient="records"), "name"),
    ],
)
def test_a_file_that_is_no_baseline_is_refused_with_its_cause(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(UserError, match=cause):
        dopamine_cs.load_runs(tmp_path / name)
