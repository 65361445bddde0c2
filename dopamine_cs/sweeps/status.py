"""How far each run of a sweep is, from its folder and from whoever has it. It needs no TensorFlow."""

import collections
import dataclasses
import functools
import json
import pathlib
from collections.abc import Mapping, Sequence
from typing import Any

from dopamine_cs.base import cli, locks
from dopamine_cs.base.errors import RunError, UserError
from dopamine_cs.config.settings import LENGTH
from dopamine_cs.sweeps import slurm_queue
from dopamine_cs.sweeps.records import Attempt, Launch, State, SweepFolder, last_lines, launched_in


@dataclasses.dataclass(frozen=True)
class Status:
    name: str
    state: State
    iterations: int  # Those that are complete.
    planned_iterations: int
    score: float | None
    note: str

    @property
    def is_due(self) -> bool:
        return self.state not in (State.QUEUED, State.RUNNING, State.FINISHED)


class Survey:
    """One look at a sweep's folder. It asks Slurm at most once, and only if an unfinished run has a job."""

    def __init__(self, base_dir: pathlib.Path, launched: Mapping[str, Launch]):
        self._base_dir, self._launched = base_dir, launched

    def status(self, name: str, planned_iterations: int) -> Status:
        folder = SweepFolder(self._base_dir / name)
        row = _last_row(folder)
        iterations = row.get("iteration", -1) + 1
        if iterations >= planned_iterations:
            state, note = State.FINISHED, ""
        else:
            state, note = self._state_of_unfinished(folder, self._launched.get(name))
        return Status(name, state, iterations, planned_iterations, row.get("eval_average_return"), note)

    def _state_of_unfinished(self, folder: SweepFolder, launch: Launch | None) -> tuple[State, str]:
        if launch and launch.job and launch.job in self._jobs:
            state, reason = self._jobs[launch.job]
            return state, f"Job {launch.job}" + f" ({reason})" * bool(reason)
        is_owned = bool(launch and launch.owner and locks.is_held(locks.path(self._base_dir, launch.owner)))
        attempt, log = folder.attempt(), folder.log_file
        if folder.is_in_use() or (is_owned and attempt and attempt.state == State.RUNNING):
            return State.RUNNING, ""
        if is_owned and not attempt:
            return State.QUEUED, ""
        if launch and launch.job and (not attempt or attempt.state == State.RUNNING):
            log = slurm_queue.log_file(self._base_dir, launch.job)
            attempt = slurm_queue.silent_end(log)
        elif launch and launch.job and attempt and attempt.state == State.STOPPED:
            # Any other stop would have put the job back in the queue.
            attempt = Attempt(State.CANCELLED, f"Log: {slurm_queue.log_file(self._base_dir, launch.job)}")
        if attempt and attempt.state == State.FAILED:
            return State.FAILED, f"{attempt.cause:.300} Log: {log}"
        if attempt and attempt.state == State.CANCELLED:
            return State.CANCELLED, attempt.cause
        return State.STOPPED if attempt or folder.holds_run() else State.NEW, ""

    @functools.cached_property
    def _jobs(self) -> dict[str, tuple[State, str]]:
        try:
            return slurm_queue.active_jobs({launch.user for launch in self._launched.values() if launch.user})
        except RunError as error:
            raise RunError(
                f"Cannot tell which of this sweep's Slurm jobs are still queued. {error}\n"
                f"If none is, delete the folder 'launch' of each unfinished run in {self._base_dir}."
            ) from None


def of_all_launched(base_dir: pathlib.Path) -> list[Status]:
    launched = launched_in(base_dir)
    if not launched:
        raise UserError(f"No sweep has launched a run in {base_dir}.")
    survey = Survey(base_dir, launched)
    return [survey.status(name, int(launch.settings[LENGTH])) for name, launch in launched.items()]


def show(statuses: Sequence[Status]) -> int:
    """Prints the table, and returns the command's exit status."""
    print(table(statuses), tally(statuses), sep="\n", flush=True)
    return cli.FAILED if any(status.state == State.FAILED for status in statuses) else cli.FINISHED


def table(statuses: Sequence[Status]) -> str:
    rows = [("Run", "State", "Iteration", "Score", "")]
    for status in statuses:
        score = "-" if status.score is None else f"{status.score:,.1f}"
        rows.append((status.name, status.state, f"{status.iterations}/{status.planned_iterations}", score, status.note))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("{:<{w[0]}}  {:<{w[1]}}  {:>{w[2]}}  {:>{w[3]}}  {}".format(*r, w=widths).rstrip() for r in rows)


def tally(statuses: Sequence[Status]) -> str:
    counts = collections.Counter(status.state for status in statuses)
    parts = ", ".join(f"{counts[state]} {state}" for state in State if counts[state])
    return f"{len(statuses)} run{'s' * (len(statuses) != 1)}: {parts}."


def _last_row(folder: SweepFolder) -> dict[str, Any]:
    """Parsing every row of every run would take seconds. Training rewrites a damaged file from its checkpoint."""
    try:
        row = json.loads(last_lines(folder.metrics_file)[-1].removeprefix("\ufeff"))
    except (IndexError, ValueError):
        return {}
    return row if isinstance(row, dict) else {}
