"""Many runs as one CSV table, from which a report can be made again."""

import collections
import contextlib
import csv
import io
import pathlib
import re
from collections.abc import Sequence
from typing import Any

import pandas as pd

from dopamine_cs.base import files
from dopamine_cs.base.errors import UserError
from dopamine_cs.reports import exports
from dopamine_cs.reports.run import HISTOGRAM, Levels, Run, metrics_table

FORMAT = 1
_TEXTS, _COUNTS = ("method", "game", "own_name", "version"), ("seed", "planned_iterations", "data_seed")
_DIGESTS = ("code", "data", "start")  # With # before them, or a spreadsheet would take 12e45 for a number.
_OWN, _SETTING = "run:", "setting:"
_OWN_COLUMNS = {_OWN + name for name in ("format", *_TEXTS, *_COUNTS, *_DIGESTS, *Levels._fields)}
_NONE = "(None)"  # pandas would read a bare None as a gap, and write back nothing.
_MOST_BYTES = 1_000_000_000


def text_of(runs: Sequence[Run]) -> str:
    """A row per iteration. What holds for a whole run stands in its first. Only its newest histogram is kept."""
    tables = []
    for run in (run for run in runs if len(run.metrics) and not run.is_published):
        own = {"format": FORMAT} | {name: getattr(run, name) for name in (*_TEXTS, *_COUNTS)}
        own |= {name: f"#{digest}" for name in _DIGESTS if (digest := getattr(run, name))}
        own |= run.levels._asdict() if run.levels else {}
        first = {_OWN + n: v for n, v in own.items()} | {
            _SETTING + n: _NONE if v == "None" else v for n, v in run.settings.items()
        }
        rows = [{"run": run.name} | row for row in run.metrics.to_dict("records")]
        histograms = [(row, counts) for row in rows if (counts := row.pop(HISTOGRAM, None)) is not None]
        for row, counts in histograms[-1:]:
            row[HISTOGRAM] = " ".join(map(str, counts))
        tables += [rows[0] | first, *rows[1:]]
    # As objects, so that whole numbers stay whole beside the gaps.
    table = pd.DataFrame(tables, dtype=object)
    return exports.csv_text(table[sorted(table, key=lambda name: name.startswith((_OWN, _SETTING)))])


def read(path: pathlib.Path) -> list[Run]:
    if path.stat().st_size > _MOST_BYTES:
        raise UserError(f"{path} is past the limit of {_MOST_BYTES // 10**9} GB for a table of runs.")
    by_run = collections.defaultdict(list)
    try:
        lines = csv.reader(io.StringIO(path.read_bytes().decode("utf-8-sig"), newline=""), strict=True)
        rows = (row for row in lines if any(cell.strip() for cell in row))
        names = [exports.from_csv(name).strip() for name in next(rows, [])]
        if not {"run", f"{_OWN}format"} <= set(names):
            raise UserError(
                f"{path} is not a runs_table.csv that report wrote: it lacks the columns run and {_OWN}format, "
                "separated by commas."
            )
        for row in rows:
            if any(row[len(names) :]):
                raise UserError(f"{path}, line {lines.line_num}: it has more cells than there are columns.")
            cells = {name: exports.from_csv(cell) for name, cell in zip(names, row, strict=False) if cell.strip()}
            by_run[cells.pop("run", "").strip()].append(cells)
    except (UnicodeDecodeError, csv.Error) as error:
        raise UserError(f"{path} is not CSV in UTF-8 ({error}).") from None
    return [_run(name, rows_of_run, path) for name, rows_of_run in by_run.items()]


def _run(name: str, rows: list[dict[str, str]], path: pathlib.Path) -> Run:
    whole: dict[str, str] = {}
    try:
        for row in rows:
            for column in [column for column in row if column.startswith((_OWN, _SETTING))]:
                cell, is_note = row.pop(column).strip(), column.startswith(_OWN) and column not in _OWN_COLUMNS
                if not is_note and whole.setdefault(column, cell) != cell:
                    raise UserError(f"its rows disagree on {column}.")
        own = {column.removeprefix(_OWN): cell for column, cell in whole.items() if column.startswith(_OWN)}
        settings = {c.removeprefix(_SETTING): _value(cell) for c, cell in whole.items() if c.startswith(_SETTING)}
        files.require_known_format(_count(own["format"]), path, FORMAT)
        fields: dict[str, Any] = {key: own[key] for key in _TEXTS if key in own or key in ("method", "game")}
        fields |= {key: _count(own[key]) if key in own or key == "planned_iterations" else None for key in _COUNTS}
        fields |= {key: own.get(key, "").removeprefix("#") for key in _DIGESTS}
        if "random" in own:
            threshold = float(own["threshold"]) if "threshold" in own else None
            means = float(own["random"]), float(own["constant"])
            fields["levels"] = Levels(*means, _count(own["constant_action"]), threshold)
        numbers = [{column: _metric(column, cell) for column, cell in row.items()} for row in rows]
        numbers.sort(key=lambda row: row.get("iteration", -1))
        return Run(name, settings=settings, metrics=metrics_table(numbers, bool(fields["data"])), **fields)
    except KeyError as error:
        raise UserError(f"{path}, run {name!r}: none of its rows has {_OWN}{error.args[0]}.") from None
    except (UserError, ValueError, OverflowError) as error:
        raise UserError(f"{path}, run {name!r}: {str(error).rstrip('.')}.") from None


def _metric(column: str, cell: str) -> Any:
    try:
        return cell.split() if column == HISTOGRAM else _number(cell)
    except ValueError:
        advice = f"If the column holds notes of yours, put {_OWN} before its name."
        raise UserError(f"its {column} is {cell!r:.60}, which is not a plain number. {advice}") from None


def _number(cell: str) -> int | float:
    with contextlib.suppress(ValueError):
        return int(cell)
    return float(cell)


def _count(cell: str) -> int:
    return int(_number(cell))


def _value(cell: str) -> Any:
    if re.fullmatch(r"-?\d+(\.\d*)?([eE][-+]?\d+)?", cell):
        return _number(cell)
    return {"True": True, "TRUE": True, "False": False, "FALSE": False, _NONE: "None"}.get(cell, cell)
