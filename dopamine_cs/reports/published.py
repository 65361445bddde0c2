"""Reads the JSON baselines that Dopamine publishes: a file per game, with a record per agent, run and iteration."""

import json
import pathlib
from collections.abc import Sequence

import pandas as pd

from dopamine_cs.base.errors import UserError
from dopamine_cs.reports.run import FRAMES, Run, metrics_table

_FRAMES_PER_ITERATION = 1_000_000
_MOST_BYTES = 50_000_000  # The published ones have under 1 MB.


class _NotABaseline(UserError):
    pass


def read(path: pathlib.Path) -> list[Run]:
    if path.name.endswith(".vg.json"):  # A plot's description, which `*.json` brings along.
        return []
    records = _records(path)
    game, variant = _game_of(path)
    if not game:
        raise UserError(f"The name of {path} must be its Atari game's, as in breakout.json.")
    runs = []
    for agent, of_agent in records.groupby("Agent", sort=False):
        iterations = of_agent["Iteration"]
        # The records name no run. Some files go iteration by iteration, and others run by run.
        is_by_iteration = iterations.is_monotonic_increasing
        numbers = iterations.groupby(iterations).cumcount() if is_by_iteration else (iterations.diff() <= 0).cumsum()
        method = f"Dopamine {agent}{f', {variant}' * bool(variant)} (published)"
        for number, (_, run) in enumerate(of_agent.groupby(numbers), 1):
            rows = [
                {"iteration": iteration, FRAMES: (iteration + 1) * _FRAMES_PER_ITERATION}
                | dict.fromkeys(("train_average_return", "eval_average_return"), value)
                for iteration, value in zip(run["Iteration"].tolist(), run["Value"].tolist(), strict=True)
            ]
            name = f"{path.name}/{agent}/{number}"
            runs.append(Run(name, method, game, number, {}, metrics_table(rows), len(rows), is_published=True))
    return runs


def found_in(files: Sequence[pathlib.Path], others: Sequence[Run], problems: list[str]) -> list[Run]:
    """From files that lay in a folder. With any runs of the user's, only those runs' games count."""
    wanted, runs = {run.game for run in others if not run.is_published}, []
    for path in files:
        if (game := _game_of(path)[0]) and (game in wanted or not wanted):
            try:
                runs += read(path)
            except _NotABaseline:
                continue
            except (UserError, OSError) as error:
                problems.append(f"{path.name} is left out: {error}")
    return runs


def _game_of(path: pathlib.Path) -> tuple[str, str]:
    """`breakout_Impala.json` gives Breakout and Impala."""
    from dopamine_cs.environments import games  # Loads the emulator, for its list of games.

    words = path.stem.split("_")
    for count in range(len(words), 0, -1):
        if games.is_atari(name := "_".join(words[:count])):
            return games.canonical_name(name), " ".join(words[count:])
    return "", ""


def _records(path: pathlib.Path) -> pd.DataFrame:
    unlike = f"{path} is not one of Dopamine's baselines, which list records of Iteration, Value and Agent"
    if path.stat().st_size > _MOST_BYTES:
        raise _NotABaseline(f"{unlike}, in under {_MOST_BYTES // 10**6} MB.")
    try:
        records = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not JSON ({error}). From GitHub, save the raw file, not its page.") from None
    if not (isinstance(records, list) and records and isinstance(records[0], dict) and "Agent" in records[0]):
        raise _NotABaseline(f"{unlike}.")
    for index, record in enumerate(records, 1):
        kinds = {"Iteration": int, "Value": int | float | None, "Agent": str}
        is_whole = isinstance(record, dict) and all(isinstance(record.get(k, ...), kind) for k, kind in kinds.items())
        if not is_whole or not 0 <= record["Iteration"] < 10**6:
            raise UserError(f"{unlike}: record {index} is {record!r:.100}.")
    return pd.DataFrame(records)
