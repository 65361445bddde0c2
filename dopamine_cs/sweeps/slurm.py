"""Submits runs to Slurm as job arrays."""

import dataclasses
import itertools
import os
import pathlib
import shutil
from collections.abc import Sequence

import submitit
from submitit.core.utils import FailedJobError, FailedSubmissionError

from dopamine_cs import memory
from dopamine_cs.errors import UserError
from dopamine_cs.stopping import StopRequest
from dopamine_cs.sweeps import placement, slurm_job, slurm_queue
from dopamine_cs.sweeps.grid import Run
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
                memory.require_fit(run.config.layout, limit, where)
        requests = (
            " ".join(f"--{name}" if value is True else f"--{name}={value}" for name, value in options.items())
            for options in (self._settings(run).sbatch_options() for run in runs)
        )
        return "\n".join(f"Each job asks for: {request}" for request in dict.fromkeys(requests))

    def require_cluster(self) -> None:
        if not shutil.which("sbatch") or not shutil.which("srun"):
            raise UserError("--launcher=slurm needs Slurm's sbatch and srun. Use a login node of the cluster.")

    def enqueue(self, runs: Sequence[Run], stop: StopRequest) -> None:
        _forget_enclosing_job()
        size = slurm_queue.max_array_size()
        for settings, group in itertools.groupby(runs, self._settings):
            alike = list(group)
            for start in range(0, len(alike), size):
                stop.raise_if_made()
                self._submit(alike[start : start + size], settings)

    def _settings(self, run: Run) -> SlurmSettings:
        return dataclasses.replace(run.slurm, gpus=0) if self._device == "cpu" else run.slurm

    def _submit(self, runs: Sequence[Run], settings: SlurmSettings) -> None:
        device = self._device if self._device != "auto" else "gpu" if settings.asks_for_gpu else "cpu"
        commands = [placement.prepare(self._base_dir, run, device) for run in runs]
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
            raise UserError(f"Slurm refused the jobs. Check the Slurm settings against this:\n{error}") from None
        for run, job in zip(runs, jobs, strict=True):
            placement.record_launch(self._base_dir, run, job=job.job_id, user=str(os.getuid()))
        print(f"Submitted job {jobs[0].job_id.partition('_')[0]}: {len(jobs)} of the runs.", flush=True)


def _escaped(value: object) -> object:
    """submitit quotes a value for the shell, but sbatch reads a backslash as an escape even inside quotes."""
    return value.replace("\\", "\\\\") if isinstance(value, str) else value


def _forget_enclosing_job() -> None:
    """A sweep may start inside an interactive job, whose resources srun would otherwise ask for again."""
    if "SLURM_JOB_ID" in os.environ:
        for name in list(os.environ):
            if name.startswith(("SLURM_", "SLURMD_", "SRUN_")) and not name.startswith("SLURM_CONF"):
                del os.environ[name]
