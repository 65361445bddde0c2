"""One call of the sweep command: check the grid, see what is missing, and launch that."""

import argparse
import pathlib
from collections.abc import Sequence

from dopamine_cs.base import cli, locks, writable
from dopamine_cs.base.stopping import Stopped, StopRequest
from dopamine_cs.config.loading import AUTO_PRECISION
from dopamine_cs.config.origin import Fixed
from dopamine_cs.config.settings import LENGTH
from dopamine_cs.hardware import devices
from dopamine_cs.runs import code_choice, delivery, inputs
from dopamine_cs.runs.folder import RunFolder
from dopamine_cs.sweeps import placement, records, status
from dopamine_cs.sweeps.grid import Grid, Run
from dopamine_cs.sweeps.local import LocalLauncher
from dopamine_cs.sweeps.records import State
from dopamine_cs.sweeps.slurm import SlurmLauncher
from dopamine_cs.sweeps.status import Status


def sweep(base_dir: pathlib.Path, flags: argparse.Namespace) -> int:
    given = (flags.methods, flags.gin_files, flags.gin_bindings, flags.games, flags.seeds, flags.vary)
    named = inputs.flags_for(dataset=flags.dataset, init_from=flags.init_from)
    runs = Grid(*given, base_dir if flags.use_stored_code else None, named, _fixed(base_dir, flags)).runs()
    due, statuses = _survey(base_dir, runs)
    if flags.status:
        return status.show(statuses)
    launcher = _launcher(base_dir, flags)
    for folder in [base_dir] * bool(due) + [base_dir / run.name for run in due if (base_dir / run.name).exists()]:
        writable.require_folder(folder)
    plan = f"{len(due)} to start or resume. {launcher.check(due)}" if due else "Nothing to start."
    if flags.dry_run:
        print(status.table(statuses))
    decided = {note for run in runs for note in run.config.notes if note.startswith(AUTO_PRECISION)}
    print(*decided, status.tally(statuses), plan, sep="\n", flush=True)
    if flags.dry_run:
        return cli.FINISHED
    if not due:
        _send_missed_rows(base_dir, runs, StopRequest())
        return cli.FINISHED

    stop = StopRequest().listen()
    if isinstance(launcher, SlurmLauncher):
        launcher.require_cluster()
        _enqueue(base_dir, runs, launcher, stop)
        print("Add --status to this command to follow the runs.")
        return cli.FINISHED
    with launcher.owning():
        if _enqueue(base_dir, runs, launcher, stop):
            launcher.work(stop)
    _send_missed_rows(base_dir, runs, stop)
    due, statuses = _survey(base_dir, runs)
    exit_status = status.show(statuses)
    if due and (stop.signal or exit_status != cli.FAILED):
        raise Stopped("Stopped. Run the same command again to continue.")
    return exit_status


def _send_missed_rows(base_dir: pathlib.Path, runs: Sequence[Run], stop: StopRequest) -> None:
    """A finished run is never started again, and what its loggers said is buried in its train.log."""
    with_loggers = [run for run in runs if run.config.runner.loggers]
    for run in placement.place(base_dir, with_loggers, records.launched_in(base_dir)) if with_loggers else ():
        folder = RunFolder(base_dir / run.name)
        if len(rows := folder.rows()) >= run.config.runner.num_iterations and not (stop.signal or folder.is_in_use()):
            with (
                folder.claimed(run.config),
                run.config.applied(),
                delivery.to_loggers(run.config, folder, stop) as send,
            ):
                send(rows)


def _fixed(base_dir: pathlib.Path, flags: argparse.Namespace) -> Fixed:
    """The precision 'auto' keeps the meaning that it first had. A cluster's processors cannot be seen from here."""
    origins = filter(None, (code_choice.origin_of(base_dir / name) for name in records.launched_in(base_dir)))
    earlier = next(filter(None, (origin.fixed.auto_precision for origin in origins)), None)
    here = "float32" if flags.launcher == "slurm" else devices.fastest_precision(flags.device == "cpu")
    return Fixed(auto_precision=earlier or here)


def _launcher(base_dir: pathlib.Path, flags: argparse.Namespace) -> LocalLauncher | SlurmLauncher:
    if flags.launcher == "slurm":
        return SlurmLauncher(base_dir, flags.device, flags.max_parallel)
    return LocalLauncher(base_dir, flags.device, flags.runs_per_gpu or 1, flags.max_parallel)


def _survey(base_dir: pathlib.Path, runs: Sequence[Run]) -> tuple[list[Run], list[Status]]:
    """The runs that are neither finished nor in anyone's hands, and the status of all. Writes nothing."""
    launched = records.launched_in(base_dir)
    survey = status.Survey(base_dir, launched)
    due, statuses = [], []
    for run in placement.place(base_dir, runs, launched):
        planned = run.config.runner.num_iterations
        statuses.append(survey.status(run.name, planned))
        # A run that a lower count has finished must still record that count.
        earlier = int(launched[run.name].settings[LENGTH]) if run.name in launched else planned
        if statuses[-1].is_due or (earlier > planned and survey.status(run.name, earlier).is_due):
            due.append(run)
        elif statuses[-1].state == State.QUEUED:
            placement.require_same_settings(base_dir, run, launched[run.name])
    return due, statuses


def _enqueue(
    base_dir: pathlib.Path, runs: Sequence[Run], launcher: LocalLauncher | SlurmLauncher, stop: StopRequest
) -> list[Run]:
    """Looks again under a lock, so that two commands at once never take the same run."""
    with locks.held(locks.path(base_dir, "launching"), stop.raise_if_made):
        due, _ = _survey(base_dir, runs)
        launcher.enqueue(due, stop)
    return due
