"""The page of results against the runs that are stored beside it."""

import pathlib

import pytest
from scipy import stats

import dopamine_cs
from dopamine_cs.runs import configuring
from dopamine_cs.runs.folder import RunFolder

DOCS = pathlib.Path(__file__).parents[2] / "docs"


@pytest.fixture(scope="module")
def table():
    return dopamine_cs.load_runs(DOCS / "results/runs")


def test_the_page_gives_every_runs_score_and_the_main_contrast(table):
    page = (DOCS / "results.md").read_text("utf-8").replace("\N{MINUS SIGN}", "-")
    scores = table[table.iteration == 4].pivot(index="seed", columns=["method", "game"], values="eval_average_return")
    assert scores.shape == (5, 10)
    for (_, game), seeds in scores.items():
        assert ", ".join(f"{score:.{2 if game == 'Breakout' else 1}f}" for score in seeds) in page
    human_minus_random = {"Breakout": 30.5 - 1.7, "Seaquest": 42054.7 - 68.4}
    ours, theirs = (scores[method].div(human_minus_random).mean(axis=1) for method in ("log_dcop", "uncorrected"))
    low, high = stats.ttest_rel(ours, theirs).confidence_interval()
    assert f"{(ours - theirs).mean():+.3f} ({low:+.3f} to {high:+.3f})" in page


def test_a_seed_gave_every_method_the_same_data_updates_and_initial_policy(table):
    same = table.drop(columns="ratio_histogram").groupby(["game", "seed", "iteration"]).nunique()
    assert (same[["train_average_return", "replay_bytes", "updates"]] == 1).all(axis=None)
    assert (same["eval_average_return"].xs(0, level="iteration") == 1).all()


def test_small_gin_still_has_the_settings_that_were_run():
    stored = RunFolder(DOCS / "results/runs/log_dcop_Breakout_seed0").stored_values()
    assert configuring.load(["log_dcop.gin", "small.gin"], game="Breakout").values == stored
