"""Runs the study of docs/study.md, or what its tables still lack, and reports on it.

Flags that it does not know, such as --launcher=slurm, go to dopamine_cs.sweep.
"""

import argparse
import collections
import concurrent.futures
import json
import pathlib
import subprocess
import sys
from collections.abc import Iterator, Sequence

import numpy as np
from study_estimates import Estimates
from study_plan import PARTS, Part

from dopamine_cs import sweep
from dopamine_cs.base import cli, files, locks
from dopamine_cs.base.errors import RunError, UserError
from dopamine_cs.base.stopping import Stopped
from dopamine_cs.config import gin_reader
from dopamine_cs.environments import games
from dopamine_cs.hardware import devices
from dopamine_cs.reports import discovery, runs_table
from dopamine_cs.reports.run import Run
from dopamine_cs.sweeps.names import run_name

Cell = tuple[str, str, int]  # An arm, a game and a seed.


class Work:
    def __init__(self, name: str, base_dir: pathlib.Path, tables: pathlib.Path):
        self._name, self._part, self._base_dir = name, PARTS[name], base_dir
        self._folder, self.table = base_dir / name, tables / PARTS[name].table

    def chosen(self, seeds: Sequence[int], chosen_games: Sequence[str]) -> list[Cell]:
        part = self._part
        cells = [(arm, game, seed) for seed in part.seeds for game in part.games for arm in part.arms]
        return [c for c in cells if c[1] in (chosen_games or part.games) and c[2] in (seeds or part.seeds)]

    def missing(self, seeds: Sequence[int], chosen_games: Sequence[str]) -> list[Cell]:
        done = {run.name for run in self._stored()}
        return [cell for cell in self.chosen(seeds, chosen_games) if self._name_of(cell) not in done]

    def train(self, cells: Sequence[Cell], sweep_flags: Sequence[str]) -> int:
        part, data, status = self._part, self._base_dir / "data" / "{game}_seed{seed}", cli.FINISHED
        if part.data_steps:
            flags = [f"--gin_files={part.config}", f"--steps={part.data_steps}", f"--out={data}"]
            needed = dict.fromkeys(cell[1:] for cell in cells)
            _in_parallel([["collect", *flags, f"--game={game}", f"--seed={seed}"] for game, seed in needed])
        for arms, game_names, seeds in _grids(cells):
            grid = [f"--methods={self._write_settings(arm)}" for arm in arms]
            grid += [f"--games={','.join(game_names)}", f"--seeds={','.join(map(str, seeds))}"]
            grid += [f"--dataset={data}"] * bool(part.data_steps)
            status = max(status, _command("sweep", f"--base_dir={self._folder}", *grid, *sweep_flags))
        return status

    def gather(self, cells: Sequence[Cell]) -> None:
        """Adds the finished runs to the table."""
        runs: dict[Cell, Run] = {}
        for cell in cells:
            if (self._base_dir / self._name_of(cell) / "metrics.jsonl").exists():
                try:
                    (run,), _ = discovery.find_runs([self._base_dir / self._name_of(cell)])
                except UserError:  # It has not finished an iteration.
                    continue
                runs |= {cell: run} if run.finished else {}
        studies = [(cell, flags) for cell in runs for flags in self._part.studies(*cell)]
        _in_parallel([self._analysis(cell, flags) for cell, flags in studies])
        for cell, run in runs.items():
            run.name, run.own_name = self._name_of(cell), cell[0]
            if (found := self._base_dir / run.name / "figures/validity.json").exists():
                numbers, earlier = json.loads(found.read_bytes()), [np.nan] * (len(run.metrics) - 1)
                run.metrics["ratio_auc"] = [*earlier, numbers["auc"]]
                run.metrics["classifier_auc"] = [*earlier, numbers["classifier_auc"]]
        if runs:
            self.table.parent.mkdir(parents=True, exist_ok=True)
            with locks.held(self.table.with_name(f".{self.table.name}.lock")):
                known = {run.name: run for run in [*runs.values(), *self._stored()]}
                files.write_text(self.table, runs_table.text_of([known[name] for name in sorted(known)]))

    def report(self) -> None:
        if done := [run for run in self._stored() if run.name.startswith(f"{self._name}/")]:
            arms = [arm for arm in self._part.arms if arm in {run.own_name for run in done}]
            flags = [f"--games={','.join({run.game for run in done})}", f"--only={','.join(arms)}"]
            flags += [f"--order={','.join(arms)}", f"--baseline={arms[0]}", f"--out={self._folder}.html"]
            _command("report", str(self.table), *flags)

    def _stored(self) -> list[Run]:
        return runs_table.read(self.table) if self.table.exists() else []

    def _name_of(self, cell: Cell) -> str:
        return f"{self._name}/{run_name(cell[0], cell[1], {}, cell[2])}"

    def _analysis(self, cell: Cell, flags: Sequence[str]) -> list[str]:
        run = self._base_dir / self._name_of(cell)
        return ["analyze", *flags, f"--base_dir={run}", f"--out={run / 'figures'}"]

    def _write_settings(self, arm: str) -> pathlib.Path:
        part, path = self._part, self._base_dir / "settings" / self._name / f"{arm}.gin"
        # By its whole path, since the arm's own file may have the same name.
        included = [gin_reader.SHIPPED_CONFIGS / f"{part.arms[arm].method}.gin", part.config]
        lines = [f"include {str(file)!r}" for file in included]
        for name, value in (part.settings | part.arms[arm].settings).items():
            lines.append(f"{name if '.' in name else f'CovariateShiftAgent.{name}'} = {value!r}")
        files.write_text(path, "\n".join([*lines, ""]))
        return path


def _grids(cells: Sequence[Cell]) -> Iterator[tuple[tuple[str, ...], list[str], tuple[int, ...]]]:
    """Products of arms, games and seeds that together are the cells."""
    arms, seeds, game_names = (collections.defaultdict[tuple, list](list) for _ in range(3))
    for arm, game, seed in cells:
        arms[game, seed].append(arm)
    for (game, seed), listed in arms.items():
        seeds[tuple(listed), game].append(seed)
    for (some_arms, game), listed in seeds.items():
        game_names[some_arms, tuple(listed)].append(game)
    return ((some_arms, listed, some_seeds) for (some_arms, some_seeds), listed in game_names.items())


def _command(name: str, *flags: str) -> int:
    """A failed run stops nothing, but a refusal or a signal does."""
    with subprocess.Popen([sys.executable, "-m", f"dopamine_cs.{name}", *flags]) as process:
        try:
            status = process.wait()
        except KeyboardInterrupt:  # It has had the same signal, and is saving.
            process.wait()
            raise
    if status == cli.STOPPED:
        raise Stopped("Run the same command again to continue the study.")
    if status == cli.REFUSED:
        raise UserError(f"The study stopped, because dopamine_cs.{name} refused its input.")
    return status


def _in_parallel(commands: Sequence[Sequence[str]]) -> None:
    threads = concurrent.futures.ThreadPoolExecutor(min(devices.usable_cores(), 8))
    try:
        if any(threads.map(lambda words: _command(*words), commands)):
            raise RunError(f"dopamine_cs.{commands[0][0]} failed, for the reason above.")
    finally:
        threads.shutdown(cancel_futures=True)


def main() -> int:
    flags = argparse.ArgumentParser("scripts/reproduce.sh study", description=__doc__, allow_abbrev=False)
    flags.add_argument("base_dir", type=cli.folder, help="for the data sets, runs and reports")
    usual = [name for name in PARTS if name != "exploration"]
    flags.add_argument("--parts", type=cli.names, default=usual, help=f"of {', '.join(PARTS)}; by default the study's")
    flags.add_argument("--seeds", type=cli.seeds, default=[], help="only these of the plan's")
    flags.add_argument("--games", type=cli.names, default=[], help="only these of the plan's")
    flags.add_argument("--tables", type=cli.folder, help="an existing folder for the tables; by default base_dir")
    flags.add_argument("--dry_run", action="store_true", help="count the runs that are missing, and write nothing")
    given, sweep_flags = flags.parse_known_args()
    sweep.parse_flags([f"--base_dir={given.base_dir}", *sweep_flags])  # Before an hour of collecting.
    if given.tables and not pathlib.Path(given.tables).is_dir():
        raise UserError(f"--tables: {given.tables} is not a folder. To begin new tables there, make it first.")
    _require_planned("--parts", given.parts, list(PARTS))
    parts: list[Part] = [PARTS[name] for name in given.parts]
    _require_planned("--seeds", given.seeds, [seed for part in parts for seed in part.seeds])
    chosen_games = [games.canonical_name(game) for game in given.games]
    _require_planned("--games", chosen_games, [game for part in parts for game in part.games])

    base_dir, status = pathlib.Path(given.base_dir).absolute(), cli.FINISHED
    for name in given.parts:
        work = Work(name, base_dir, pathlib.Path(given.tables or base_dir))
        cells, chosen = work.missing(given.seeds, chosen_games), work.chosen(given.seeds, chosen_games)
        print(f"{name}: {work.table} lacks {len(cells)} of the {len(chosen)} runs asked for.", flush=True)
        if not given.dry_run:
            status = max(status, work.train(cells, sweep_flags))
            work.gather(cells)
            work.report()
    if not given.dry_run and (table := pathlib.Path(given.tables or base_dir) / Part.table).exists():
        Estimates(runs_table.read(table)).write(base_dir)
    return status


def _require_planned(flag: str, given: Sequence[object], planned: Sequence[object]) -> None:
    if unknown := [each for each in given if each not in planned]:
        raise UserError(f"{flag}: the plan has {', '.join(map(str, dict.fromkeys(planned)))}, and no {unknown[0]}.")


if __name__ == "__main__":
    cli.run(main)
