"""Submits runs to Slurm as job arrays."""

import dataclasses
import itertools
import os
import pathlib
import shutil
from collections.abc import Sequence

import submitit
from submitit.core.utils import FailedJobError, FailedSubmissionError

from dopamine_cs.base.errors import UserError
from dopamine_cs.base.stopping import Stopped, StopRequest
from dopamine_cs.hardware import cuda, memory
from dopamine_cs.sweeps import placement, slurm_job, slurm_queue
from dopamine_cs.sweeps.grid import Run
from dopamine_cs.sweeps.records import SweepFolder
from dopamine_cs.sweeps.slurm_settings import SlurmSettings


class SlurmLauncher:
    def __init__(self, base_dir: pathlib.Path, device: str, max_parallel: int | None):
        self._base_dir, self._device, self._max_parallel = base_dir, device, max_parallel
        if not str(base_dir).isprintable() or {"%", "\\"} & set(str(base_dir)):
            raise UserError(
                f"Slurm reads %, \\ and line breaks in a log's path as patterns, so it cannot use {str(base_dir)!r}. "
                "Choose another --base_dir."
            )

    def check(self, runs: Sequence[Run]) -> str:
        """Refuses runs that their jobs cannot hold, and says what each job asks for."""
        for run in runs:
            if limit := run.slurm.memory_bytes:
                where = f"a job for {run.config.game} with Slurm.memory_gb = {run.slurm.memory_gb:g}"
                require = memory.require_fit_beside_gpu if self._uses_gpu(run) else memory.require_fit
                require(run.config.plan.layout, limit, where)
        requests = (
            " ".join(f"--{name}" if value is True else f"--{name}={value}" for name, value in options.items())
            for options in (self._settings(run).sbatch_options() for run in runs)
        )
        lines = [f"Each job asks for: {request}" for request in dict.fromkeys(requests)]
        if on_gpu := [run for run in runs if self._uses_gpu(run)]:
            needed = max(memory.needed_bytes(run.config.plan.layout, gpu=True) for run in on_gpu)
            lines.append(f"The largest run needs a GPU with {needed / 1e9:.1f} GB.")
        if not all(run.slurm.sets_up_cuda for run in on_gpu) and (missing := cuda.missing_libraries()):
            lines.append(
                f"The jobs ask for GPUs, but this environment lacks CUDA's libraries, such as {missing[-1]}. "
                f"{cuda.HOW_TO_INSTALL} If the cluster provides CUDA 12 and cuDNN 9, name them in Slurm.setup, "
                "as in ['module load cuda cudnn']. To train on CPUs, pass --device=cpu."
            )
            if shutil.which("sbatch"):  # Elsewhere this is a preview, in an environment that no job will use.
                raise UserError(lines[-1])
        return "\n".join(lines)

    def require_cluster(self) -> None:
        if not shutil.which("sbatch") or not shutil.which("srun"):
            raise UserError("--launcher=slurm needs Slurm's sbatch and srun. Use a login node of the cluster.")

    def enqueue(self, runs: Sequence[Run], stop: StopRequest) -> None:
        _forget_enclosing_job()
        largest, room = slurm_queue.limits()
        # Those that have had no job go first, or runs that always fail could keep them out.
        runs = sorted(runs, key=self._has_had_a_job)
        left: list[Run] = []
        reason = "The cluster's queue has reached its MaxJobCount."
        for settings, group in itertools.groupby(runs, self._settings):
            waiting, size = list(group), largest
            # Only sbatch knows every limit and what counts against it, so halve the array until it is taken.
            while (size := int(min(size, len(waiting), room))) > 0:
                stop.raise_if_made()
                if refusal := self._submit(waiting[:size], settings):
                    size, reason = size // 2, refusal
                else:
                    waiting, room = waiting[size:], room - size
            left += waiting
        if len(left) == len(runs) and slurm_queue.may_be_too_many(reason) and not slurm_queue.is_too_many(reason):
            raise _refused(reason)
        for run in left:
            if not self._has_had_a_job(run):  # So that --status lists it.
                placement.prepare(self._base_dir, run, self._device)
                placement.record_launch(self._base_dir, run)
        if left:
            raise Stopped(
                f"{reason}\nSlurm takes no more jobs for now: {len(runs) - len(left)} queued, {len(left)} left out. "
                "Run the same command again once some jobs have ended, and it will queue the rest as far as they fit."
            )

    def _has_had_a_job(self, run: Run) -> bool:
        launch = SweepFolder(self._base_dir / run.name).launch()
        return bool(launch and launch.job)

    def _settings(self, run: Run) -> SlurmSettings:
        return dataclasses.replace(run.slurm, gpus=0) if self._device == "cpu" else run.slurm

    def _uses_gpu(self, run: Run) -> bool:
        return run.slurm.asks_for_gpu if self._device == "auto" else self._device == "gpu"

    def _submit(self, runs: Sequence[Run], settings: SlurmSettings) -> str | None:
        """Returns sbatch's refusal if fewer jobs might be taken."""
        commands = [placement.prepare(self._base_dir, run, "gpu" if self._uses_gpu(run) else "cpu") for run in runs]
        executor = submitit.SlurmExecutor(slurm_queue.log_folder(self._base_dir))
        executor.update_parameters(
            job_name=self._base_dir.name,
            wckey=None,
            setup=list(settings.setup),
            stderr_to_stdout=True,
            array_parallelism=self._max_parallel or len(runs),
            # srun inherits neither the job's cores, since Slurm 22.05, nor a restricted job's environment.
            srun_args=["--export=ALL", *([f"--cpus-per-task={settings.cpus}"] if settings.cpus else [])],
            # Spelt as submitit spells them, so that they replace its own.
            additional_parameters={
                name.replace("-", "_"): _escaped(value) for name, value in settings.sbatch_options().items()
            },
        )
        try:
            jobs = executor.map_array(slurm_job.run, commands)
        except (FailedJobError, FailedSubmissionError) as error:
            for pattern in "[0-9a-f]" * 32 + ".pkl", ".submission_file_*.sh":  # submitit's drafts.
                for draft in executor.folder.glob(pattern):
                    draft.unlink()
            if slurm_queue.may_be_too_many(str(error)):
                return str(error)
            raise _refused(str(error)) from None
        for run, job in zip(runs, jobs, strict=True):
            placement.record_launch(self._base_dir, run, job=job.job_id, user=str(os.getuid()))
        print(f"Submitted job {jobs[0].job_id.partition('_')[0]}: {len(jobs)} of the runs.", flush=True)
        return None


def _refused(reason: str) -> UserError:
    return UserError(f"Slurm refused the jobs. Check the Slurm settings against this:\n{reason}")


def _escaped(value: object) -> object:
    """submitit quotes a value for the shell, but sbatch reads a backslash as an escape even inside quotes."""
    return value.replace("\\", "\\\\") if isinstance(value, str) else value


def _forget_enclosing_job() -> None:
    """A sweep may start inside an interactive job, whose resources srun would otherwise ask for again."""
    if "SLURM_JOB_ID" in os.environ:
        for name in list(os.environ):
            if name.startswith(("SLURM_", "SLURMD_", "SRUN_")) and not name.startswith("SLURM_CONF"):
                del os.environ[name]
