"""Labels, order, colours, sizes, LaTeX, profiles and metrics on request."""

import itertools
import re

import numpy as np
import pandas as pd
import pytest
from matplotlib import colors
from scipy import stats
from test_made_up_runs import write_run
from test_report import read_csv, run_report

from dopamine_cs.base import cli
from dopamine_cs.config import methods
from dopamine_cs.reports import curves, estimates, exports, styles
from dopamine_cs.reports.figures import Figures
from dopamine_cs.reports.layout import Layout

LABEL = "Ours, \N{GREEK SMALL LETTER ALPHA}=5% & $x_1$"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    for seed, (method, gain) in itertools.product(range(5), {"uncorrected": 0, "log_dcop": 2, "dcop": 1}.items()):
        own = {"My/metric": seed} if method == "dcop" else {}
        write_run(folder / f"{method}{seed}", [0, 10 + seed + gain], method, seed=seed, metrics=own)
    write_run(folder / "other_game", [0, 1], game="Pong")
    return folder


@pytest.fixture(scope="module")
def page(runs, tmp_path_factory):
    out = tmp_path_factory.mktemp("out") / "page.html"
    labels = ["--label", f"log_dcop={LABEL}", "--label=uncorrected=Uniform", "--label=Breakout=Bricks"]
    assert not run_report(runs, f"--out={out}", "--columns=1", "--games=breakout", "--metrics=My/metric", *labels)
    return out


def test_figures_are_vector_pdfs_of_a_columns_width_with_their_fonts(page):
    pdfs = [file.read_bytes() for file in (page.parent / "page_files").glob("*.pdf")]
    assert len(pdfs) == 5
    for pdf in pdfs:
        assert re.search(rb"/MediaBox \[ 0 0 234 ", pdf) and b"/FontFile2" in pdf
        assert b"/Type3" not in pdf and b"/Subtype /Image" not in pdf


def test_the_latex_table_has_the_users_labels_as_text_and_in_their_order(page):
    low, high = stats.t.interval(0.95, 4, 14, stats.sem(range(5)))
    lines = (page.parent / "page_files/scores.tex").read_text().splitlines()
    assert lines[3:8:2] == [
        r" & Bricks \\",
        rf"Ours, $\alpha$=5\% \& \$x\_1\$ & 14.0 {{[}}{low:.1f}, {high:.1f}{{]}} \\",
        r"dcop & 13.0 {[}11.0, 15.0{]} \\",
    ]
    assert {row["baseline"] for row in read_csv(page, "paired_differences")} == {"Uniform"}


def test_scores_at_different_lengths_say_so_in_latex(tmp_path):
    write_run(tmp_path / "short", [1])
    write_run(tmp_path / "long", [1, 250], "uncorrected")
    assert not run_report(tmp_path, f"--out={tmp_path / 'page.html'}")
    text = (tmp_path / "page_files/scores.tex").read_text()
    assert "log\\_dcop & 1 at 1k frames" in text and "uncorrected & 250 at 2k frames" in text


def test_no_text_becomes_a_latex_command():
    row = exports.latex_text(pd.DataFrame({"a": ["\\input{x}\n\n^^5c--#"]}), 1).splitlines()[5]
    assert row == r"\textbackslash{}input\{x\}  \textasciicircum{}\textasciicircum{}5c-{}-\# \\"


def test_a_metric_of_the_users_is_plotted_for_the_groups_that_have_it(page):
    (file,) = (page.parent / "page_files").glob("metric_My_metric_*.csv")
    assert {(row["group"], row["mean"]) for row in read_csv(page, file.stem)} == {("dcop", "2.0")}


def test_a_profile_weighs_games_equally_and_its_area_is_their_mean_score():
    rng = np.random.default_rng(0)
    games = [rng.integers(1, 9, count).astype(float) for count in (5, 20, 7)]
    x, share, low, high = np.array(estimates.performance_profile(games)).T
    assert x[0] + np.diff(x) @ share[:-1] == pytest.approx(np.mean([game.mean() for game in games]))
    assert (low <= share).all() and (share < high).all()
    x, _, low, high = np.array(estimates.performance_profile([np.arange(10.0)])).T
    wilson = stats.binomtest(6, 10).proportion_ci(method="wilsoncc")
    assert (x[3], low[3], high[3]) == pytest.approx((3, *wilson))


def test_a_method_looks_the_same_in_any_company_and_no_two_shipped_ones_alike():
    names = [*methods._shipped_methods(), "Dopamine DQN (published)", "Dopamine C51 (published)"]
    together = styles.styles_for({name: name for name in names})
    assert all(styles.styles_for({"label": name})["label"] == together[name] for name in names)
    assert set(names[:-2]) == set(styles._SHIPPED)
    assert len({(style["color"], style["linestyle"]) for style in together.values()}) == len(names)
    for groups in dict.fromkeys("abcdefgh", "log_dcop"), {name: name for name in "abcdefgh"}:
        assert len({colors.to_hex(style["color"]) for style in styles.styles_for(groups).values()}) == 8


@pytest.mark.parametrize("columns", [None, 1, 2])
def test_no_panel_is_empty_and_all_text_lies_within_the_figure(columns):
    label = "a long label, with learning_rate=0.0005 and more"
    table = pd.DataFrame({"game": ["MinAtar/SpaceInvaders-v1", "B", "C"], "x": [-12345.0, 0.0123, None], "y": 1.0})
    table = table.assign(group=label, iteration=0, run=table["game"], frames=10**8)
    layout = Layout(columns)
    with styles.house_style(layout.points):
        drawn = {"Effective sample fraction": curves.curves_of(table, "x"), "y": curves.curves_of(table, "y")}
        figures = Figures(styles.styles_for({label: "mine"}), layout)
        figure = figures.ratio_diagnostics(drawn, curves.last_histograms(table))
        box = figure.get_tightbbox()
    assert len(figure.axes) == 5 and all(axes.lines for axes in figure.axes)
    assert min(box.x0, box.y0) >= 0 and box.x1 <= figure.get_figwidth() and box.y1 <= figure.get_figheight()


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--label=logdcop=Ours", "Did you mean log_dcop?"),
        ("--label=dcop=log_dcop", "two groups would both be"),
        ("--order=dcop,nothing", "no method or group is named 'nothing'"),
        ("--only=nothing", "no method or group is named"),
        ("--games=Asterix", "no run has the game"),
        ("--color=dcop=blurple", "is not a colour"),
        ("--metrics=my/metric", "Did you mean My/metric?"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(runs, tmp_path, capsys, flag, cause):
    assert run_report(runs, f"--out={tmp_path / 'page.html'}", flag) == cli.REFUSED
    assert cause in capsys.readouterr().err and not any(tmp_path.iterdir())
