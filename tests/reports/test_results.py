"""The page of results against the runs that are stored beside it."""

import json
import pathlib

import pytest
from scipy import stats
from study_estimates import Estimates
from study_plan import CONTRASTS

import dopamine_cs
from dopamine_cs.reports import runs_table

ROOT = pathlib.Path(__file__).parents[2]
RESULTS = ROOT / "docs/results"
PAGE = (ROOT / "docs/results.md").read_text("utf-8")


@pytest.fixture(scope="module")
def runs():
    return runs_table.read(RESULTS / "runs.csv")


@pytest.fixture(scope="module")
def estimates(runs):
    return Estimates(runs)


@pytest.fixture(scope="module")
def table():
    table = dopamine_cs.load_runs(RESULTS / "runs.csv")
    return table.assign(part=table.run.str.partition("/")[0])


def with_minus(text):
    return text.replace("-", "\N{MINUS SIGN}")


def difference(ours, theirs, decimals):
    low, high = stats.ttest_rel(ours, theirs).confidence_interval()
    return with_minus(f"{(ours - theirs).mean():+.{decimals}f} ({low:+.{decimals}f} to {high:+.{decimals}f})")


def test_the_page_has_the_tables_that_the_study_writes(estimates, tmp_path):
    estimates.write(tmp_path)
    for written in (tmp_path / "estimates.md").read_text("utf-8").split("\n\n"):
        assert written in PAGE, "Copy it from the estimates.md that scripts/reproduce.sh study writes."
    assert (tmp_path / "estimates.pdf").read_bytes().startswith(b"%PDF")


def test_each_estimate_is_scipys_paired_test(estimates, table):
    assert list(estimates.differences) == list(CONTRASTS)
    for part, *arms in estimates.differences:
        last = table[(table.part == part) & (table.iteration == 3)]
        scores = last.pivot(index="seed", columns=["method", "game"], values="eval_average_return")
        ours, theirs = (scores[arm].sort_index(axis=1) for arm in arms)
        cells = [difference(ours[game], theirs[game], 1) for game in ours]
        if part != "atari":
            dqn_minus_random = [17 - 136 / 300, 10 - 131 / 300, 45 - 4.34]
            cells.insert(0, difference(*((each / dqn_minus_random).mean(axis=1) for each in (ours, theirs)), 3))
        assert with_minus(f"| `{arms[0]}` - `{arms[1]}` | {' | '.join(cells)} |") in PAGE


@pytest.mark.parametrize("contrast", [CONTRASTS[0], ("minatar", "oracle", "uncorrected")])
def test_the_answer_and_the_readme_give_the_main_contrast_and_the_oracles(estimates, contrast):
    found = estimates.differences[contrast].iloc[-1]
    for text in PAGE.partition("\n## ")[0], (ROOT / "README.md").read_text("utf-8"):
        assert all(with_minus(f"{number:+.3f}") in text for number in (found.difference, found.low, found.high))


def test_an_arm_that_lacks_a_run_gets_no_estimate(runs):
    fewer = [run for run in runs if run.name != "minatar/best_MinAtar-Asterix-v1_seed9"]
    assert not [contrast for contrast in Estimates(fewer).differences if contrast[:2] == ("minatar", "best")]


def test_every_uncorrected_agent_of_full_size_is_well_above_what_needs_no_learning(runs):
    full = [run for run in runs if run.own_name == "uncorrected" and not run.name.startswith("control/")]
    assert len(full) > 30
    for run in full:
        assert run.metrics["eval_average_return"].iloc[-1] > 1.5 * max(run.levels.random, run.levels.constant)


def test_the_page_gives_the_stored_off_policyness():
    stored = json.loads((RESULTS / "off_policyness.json").read_bytes())
    points = [stored["on_policy"][0], stored["on_policy"][-1], *(each[-1] for each in stored["by_epsilon"].values())]
    for measure in "off_policyness", "normalized_off_policyness":
        assert " | ".join(f"{point[measure]:.2f}" for point in points) in PAGE


def test_the_page_gives_the_stored_sizes_of_the_learned_ratio_and_the_oracles(table):
    means = table[table.part == "minatar"].groupby(["method", "iteration", "game"]).mean(numeric_only=True)
    for arm in "best", "oracle":
        columns = (0, "ratio_mean"), (3, "ratio_mean"), (3, "effective_sample_fraction")
        cells = [", ".join(f"{mean:.2f}" for mean in means[metric][arm, iteration]) for iteration, metric in columns]
        assert f"| `{arm}` | {' | '.join(cells)} |" in PAGE
