"""What needs no learning, and the scale of tasks with no human score."""

import pytest
from test_made_up_runs import AGENT, write_run
from test_report import Parsed, read_csv, run_report

from dopamine_cs.base import cli
from dopamine_cs.environments.baselines import Baselines
from dopamine_cs.reports import curves, figures
from dopamine_cs.reports.comparison import Comparison, Options
from dopamine_cs.reports.discovery import find_runs
from dopamine_cs.reports.styles import styles_for


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    root = tmp_path_factory.mktemp("runs")
    for index, (game, threshold) in enumerate([("CartPole-v1", 42), ("MinAtar/Breakout-v1", None), ("a:B-v0", None)]):
        (write_run(root / f"{index}a", [6], game=game) / "baselines.json").unlink()
        path = write_run(root / f"{index}b", [22], "uncorrected", game=game)
        Baselines([1, 3], [4, 6], 1, 0.1, threshold).write(path / "baselines.json")
    return root


def test_a_task_is_normalised_between_random_play_and_the_reference_that_the_page_states(runs, tmp_path):
    page = tmp_path / "page.html"
    assert run_report(runs, f"--out={page}") == cli.FINISHED
    rows = [row for row in read_csv(page, "scores") if row["group"] == "log_dcop"]
    assert [float(row["human_normalized"]) for row in rows] == pytest.approx([4 / 40, 4 / 8, 4 / 20])
    assert {(row["random"], row["constant"], row["constant_action"]) for row in rows} == {("2.0", "5.0", "1")}
    assert float(read_csv(page, "interquartile_mean")[0]["interquartile_mean"]) == pytest.approx(0.8 / 3)
    sources = ["reward threshold", "DQN of the MinAtar paper", "best group", "Best constant action"]
    assert all(source in Parsed(page).text for source in sources)

    assert run_report(runs, f"--out={page}", "--reference=cartpole-v1=10") == cli.FINISHED
    assert list(read_csv(page, "references")[0].values()) == ["CartPole-v1", "2.0", "10.0", "Given by --reference"]


@pytest.mark.parametrize(
    ("reference", "cause"),
    [("CartPol-v1=5", "Did you mean CartPole-v1"), ("CartPole-v1=1", "above the score of random"), ("5", "not a game")],
)
def test_a_mistaken_reference_is_refused(runs, tmp_path, capsys, reference, cause):
    assert run_report(runs, f"--out={tmp_path / 'page.html'}", f"--reference={reference}") == cli.REFUSED
    assert cause in capsys.readouterr().err


def test_baselines_of_other_rules_are_not_borrowed(tmp_path, capsys):
    for name, epsilon in ("a", 0.1), ("b", 0.5):
        write_run(tmp_path / name, [3], settings={f"{AGENT}.epsilon_eval": epsilon})
    (tmp_path / "b/baselines.json").write_text("damaged")
    assert run_report(tmp_path, f"--out={tmp_path / 'page.html'}") == cli.FINISHED
    assert [row["constant"] for row in read_csv(tmp_path / "page.html", "scores")] == ["2.0", ""]
    assert "No scores of random play and a constant action" in capsys.readouterr().err


def test_the_curves_have_a_line_for_each_baseline(runs):
    comparison = Comparison(find_runs([runs])[0], Options())
    drawn = curves.curves_of(comparison.iterations, "eval_average_return")
    figure = figures.Figures(styles_for({name: name for name in ("log_dcop", "uncorrected")})).curves(
        drawn, "", comparison.runs
    )
    assert [[line.get_ydata()[0] for line in axes.lines[-2:]] for axes in figure.axes] == [[2, 5]] * 3


def test_each_variant_of_a_game_has_its_own_scale(tmp_path):
    for cost in 1, 10:
        settings = {"Gymnasium.kwargs": {"cost": cost}}
        path = write_run(tmp_path / str(cost), [-17 * cost], game="Walk-v0", settings=settings)
        Baselines([-30 * cost], [-40 * cost], 0, 0.1, 0).write(path / "baselines.json")
    comparison = Comparison(find_runs([tmp_path])[0], Options())
    assert list(comparison.scales.index) == ["Walk-v0, kwargs={'cost': 10}", "Walk-v0, kwargs={'cost': 1}"]
    for table, column in (comparison.game_scores, "human_normalized"), (comparison.iqm, "value"):
        assert list(table[column]) == pytest.approx([13 / 30] * 2)
