"""Compares the runs under any folders on one self-contained HTML page. It reads stock Dopamine's logs/ too.

The figures (PNG, PDF) and the numbers (CSV, LaTeX) go beside the page, in FILE_files/.
"""

import argparse
import math
import os
import pathlib
import sys

from dopamine_cs.base import cli


def parse_flags() -> argparse.Namespace:
    flags = cli.parser("report", __doc__)
    flags.add_argument(
        "folders",
        type=cli.folder,
        nargs="+",
        metavar="SOURCE",
        help="a run, a folder of runs, a runs_table.csv, or a .json baseline that Dopamine publishes",
    )
    flags.add_argument("--out", type=_html_file, required=True, metavar="FILE.html", help="the page to write")
    flags.add_argument(
        "--smoothing",
        type=_weight,
        default=0.0,
        help="exponential smoothing of the learning curves, from 0 (none, the default) to below 1",
    )
    flags.add_argument("--baseline", help="the method or group to improve on; by default uncorrected")
    flags.add_argument("--phase", choices=("eval", "train"), default="eval", help="whose returns to use")
    cut = flags.add_mutually_exclusive_group()
    cut.add_argument("--frames", type=_length, help="score runs at this many; by default at each group's own length")
    cut.add_argument("--updates", type=_length, help="the same by updates, by which runs on a data set are measured")
    flags.add_argument(
        "--reference",
        type=_reference,
        action="append",
        default=[],
        metavar="GAME=SCORE",
        help="the score that counts as 1 when a game's scores are normalised; may be repeated",
    )
    flags.add_argument(
        "--metrics", type=cli.names, action="extend", default=[], metavar="A,B", help="more metrics to plot"
    )
    flags.add_argument("--columns", type=int, choices=(1, 2), help="size the figures for this many columns of a paper")
    flags.add_argument("--games", type=cli.names, action="extend", default=[], metavar="A,B", help="the games to keep")
    for name, form, description in (
        ("only", "A,B", "the methods or groups to keep"),
        ("order", "A,B", "the methods or groups that come first; by default those of --label"),
        ("label", "NAME=TEXT", "your own text for a method, group, game or metric"),
        ("color", "NAME=COLOUR", "of a method or group, such as mine=navy"),
    ):
        flags.add_argument(
            f"--{name}", action="append", default=[], metavar=form, help=f"{description}; may be repeated"
        )
    return flags.parse_args()


def main() -> None:
    flags = parse_flags()
    from dopamine_cs.reports.comparison import Options
    from dopamine_cs.reports.naming import Naming
    from dopamine_cs.reports.reporting import write_report

    options = Options(
        *(flags.phase, flags.smoothing, flags.baseline, flags.frames, dict(flags.reference), flags.updates),
        naming=Naming(flags.games, flags.only, flags.label, flags.order, flags.color),
        metrics=flags.metrics,
        columns=flags.columns,
    )
    folder, notes = write_report(flags.folders, flags.out, options)
    for note in notes:
        print(note, file=sys.stderr)
    print(f"Wrote {flags.out}, and its figures and tables in {folder}.")


def _html_file(text: str) -> pathlib.Path:
    path = pathlib.Path(os.path.expanduser(text))
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise argparse.ArgumentTypeError(f"{text!r} is not the name of an .html file")
    return path


def _weight(text: str) -> float:
    if not 0 <= _number(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 0 to below 1")
    return float(text)


def _length(text: str) -> int:
    if not 1 <= _number(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of frames or updates, such as 400000 or 5e7")
    return int(float(text))


def _reference(text: str) -> tuple[str, float]:
    game, _, score = text.rpartition("=")
    if not game.strip() or not math.isfinite(_number(score)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a game and a score, such as CartPole-v1=500")
    return game.strip(), float(score)


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


if __name__ == "__main__":
    cli.run(main)
