import base64
import csv
import html.parser
import sys

import pytest
from test_made_up_runs import write_dopamine_run, write_run

from dopamine_cs import report
from dopamine_cs.base import cli

MARKUP = "<script>alert(1)</script> $x_{$ \"&'"
FORMULA = '=HYPERLINK("x")\r,<img src=x>'


class Parsed(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(path.read_bytes().decode())

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def run_report(*arguments):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as ended:
        patch.setattr(sys, "argv", ["report", *map(str, arguments)])
        cli.run(report.main)
    return ended.value.code


def read_csv(page, name):
    with (page.parent / "page_files" / f"{name}.csv").open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    runs = tmp_path_factory.mktemp("runs")
    diagnostics = {"effective_sample_fraction": 0.8, "ratio_histogram": [1] * 64}
    for seed in range(5):
        write_run(runs / f"ours{seed}", [0, 10 + seed], seed=seed, settings={"Mine.note": "'a'"}, metrics=diagnostics)
        write_run(runs / f"theirs{seed}", [0, 8 + seed], "uncorrected", seed=seed)
    write_run(runs / FORMULA, [0, -3], settings={"Mine.note": repr(MARKUP)})
    (write_run(runs / "<i>damaged", [1]) / "metrics.jsonl").write_text("<script>")
    out = tmp_path_factory.mktemp("out") / "new" / "page.html"
    assert run_report(runs, f"--out={out}", "--smoothing=0.5") == cli.FINISHED
    return out


def test_the_page_embeds_each_figure_that_is_also_saved_as_png_and_pdf(page):
    names = [
        "interquartile_mean",
        "performance_profiles",
        "probability_of_improvement",
        "learning_curves",
        "ratio_diagnostics",
    ]
    sources = [attributes["src"] for _, attributes in Parsed(page).elements if "src" in attributes]
    for name, source in zip(names, sources, strict=True):
        saved = page.parent / "page_files" / name
        assert base64.b64decode(source.removeprefix("data:image/png;base64,")) == saved.with_suffix(".png").read_bytes()
        assert saved.with_suffix(".pdf").read_bytes().startswith(b"%PDF")


def test_the_page_links_to_every_file_beside_it_and_cites_the_reference_scores(page):
    *links, citation = [attributes["href"] for tag, attributes in Parsed(page).elements if tag == "a"]
    assert {page.parent / link for link in links} == set((page.parent / "page_files").iterdir())
    assert "dqn_zoo" in citation


def test_the_tables_hold_numbers_that_can_be_worked_out_by_hand(page):
    iqm = {row["group"]: row for row in read_csv(page, "interquartile_mean")}
    assert float(iqm["log_dcop, note=a"]["interquartile_mean"]) == pytest.approx((12 - 1.7) / (30.5 - 1.7))
    assert iqm["log_dcop, note=a"]["low"] and not iqm[f"log_dcop, note={MARKUP}"]["low"]
    improvement = {row["group"]: row for row in read_csv(page, "probability_of_improvement")}
    assert float(improvement["log_dcop, note=a"]["probability_of_improvement"]) == pytest.approx((19 + 3 / 2) / 25)
    (gap,) = [row for row in read_csv(page, "paired_differences") if row["group"] == "log_dcop, note=a"]
    assert [gap[name] for name in ("games", "seeds", "difference", "low")] == ["Breakout", "5", "2.0", "2.0"]
    baseline_curve = [float(row["mean"]) for row in read_csv(page, "learning_curves") if row["group"] == "uncorrected"]
    assert baseline_curve == pytest.approx([0, 10 / 1.5])


def test_users_text_stays_text_in_the_page(page):
    parsed = Parsed(page)
    assert not {"script", "i"} & {tag for tag, _ in parsed.elements}
    assert all(text in parsed.text for text in (MARKUP, FORMULA, "<i>damaged is left out"))


def test_users_text_is_no_formula_in_a_csv_and_negative_numbers_stay_numbers(page):
    (row,) = [row for row in read_csv(page, "runs") if row["Mine.note"] == MARKUP]
    assert (row["run"], row["score"]) == ("'" + FORMULA, "-3.0")


def test_runs_with_no_evaluation_give_a_page_that_says_so_and_no_earlier_figures(tmp_path):
    runs, page = write_dopamine_run(tmp_path / "mine", [[], []]), tmp_path / "page.html"
    assert run_report(runs, f"--out={page}", "--phase=train") == cli.FINISHED
    assert [row["score"] for row in read_csv(page, "runs")] == ["1.5"]
    assert (tmp_path / "page_files/learning_curves.png").exists()
    assert run_report(runs, f"--out={page}") == cli.FINISHED
    assert "No run has measured eval_average_return" in Parsed(page).text
    assert not (tmp_path / "page_files/learning_curves.png").exists()


@pytest.mark.parametrize(
    ("argument", "cause"),
    [
        ("--smoothing=1", "from 0 to below 1"),
        ("--smoothing=nan", "from 0 to below 1"),
        ("--frames=many", "not a number of frames"),
        ("--frames=1e6", "the longest run has 1,000"),
        ("--baseline=logdcop", "Did you mean log_dcop?"),
        ("--out=metrics.jsonl", "not the name of an .html file"),
        ("no_such_folder", "There is no folder no_such_folder"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(tmp_path, monkeypatch, capsys, argument, cause):
    monkeypatch.chdir(tmp_path)
    write_run(tmp_path / "run", [1])
    assert run_report("--out=page.html", "run", argument) == cli.REFUSED
    assert cause in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


@pytest.mark.parametrize(("obstacle", "out"), [("page_files", "page.html"), ("taken", "taken/page.html")])
def test_an_output_that_cannot_be_written_is_refused_before_any_run_is_read(tmp_path, capsys, obstacle, out):
    (tmp_path / obstacle).touch()
    assert run_report(tmp_path / "missing", f"--out={tmp_path / out}") == cli.REFUSED
    assert f"{tmp_path / obstacle} is not a folder" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == [obstacle]


def test_each_table_of_scores_gives_their_frames(page):
    for name in ("scores", "runs", "interquartile_mean", "probability_of_improvement", "paired_differences"):
        assert {row["at_frames"] for row in read_csv(page, name)} == {"2000"}
    assert Parsed(page).text.count("At frames") == 5


def test_diagnostics_of_many_games_are_pooled_in_the_figure_and_kept_apart_in_the_csv(tmp_path):
    means = {game: float(index) for index, game in enumerate("ABCDEFG")}
    for game, mean in means.items():
        write_run(tmp_path / game, [None], game=game, metrics={"ratio_mean": mean})
    page = tmp_path / "page.html"
    assert run_report(tmp_path, f"--out={page}") == cli.FINISHED
    assert "pools the runs of all games" in Parsed(page).text
    assert {row["game"]: float(row["mean"]) for row in read_csv(page, "ratio_diagnostics")} == means
