"""Asks Slurm about jobs. It uses squeue and scontrol, because many clusters lack what sacct needs."""

import math
import os
import pathlib
import re
import subprocess
from collections.abc import Iterable

from dopamine_cs.base.errors import RunError
from dopamine_cs.sweeps.records import Attempt, State, last_lines

STARTED = "Training, with its output in"  # How each attempt begins in a job's log.
_ENDED = [
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "REVOKED",
    "TIMEOUT",
]


def call(*command: str) -> str:
    # A user's defaults for squeue would hide jobs from it.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
    try:
        result = subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace")
    except FileNotFoundError:
        raise RunError(f"Slurm's {command[0]} is not on this machine. Use a login node of the cluster.") from None
    if result.returncode:
        raise RunError(f"{command[0]} failed: {result.stderr.strip()}")
    return result.stdout


def active_jobs(users: Iterable[str]) -> dict[str, tuple[State, str]]:
    """The jobs that have not ended, each with the reason that it waits, if it does."""
    flags = ["--noheader", "--all", "--array", "--states=all", "--format=%i|%T|%r", f"--user={','.join(users)}"]
    rows = [line.strip().split("|", 2) for line in call("squeue", *flags).splitlines() if "|" in line]
    return {
        job: (State.RUNNING, "") if state == "RUNNING" else (State.QUEUED, state if reason == "None" else reason)
        for job, state, reason in rows
        if state not in _ENDED
    }


def limits() -> tuple[int, float]:
    """The largest array, which is at least 1 because a single job needs none, and the room in the cluster's queue.

    The room must be counted beforehand, because sbatch answers a full queue by trying again for minutes.
    """
    config = call("scontrol", "show", "config")
    sizes = re.findall(r"(?:MaxArraySize|max_array_tasks) *= *(\d+)", config)
    room = math.inf
    if most := re.search(r"MaxJobCount *= *(\d+)", config):
        jobs = call("squeue", "--noheader", "--all", "--array", "--states=all", "--format=%i")
        room = int(most[1]) - len(jobs.split()) - 1  # Slurm refuses the array that would reach the limit.
    return max(1, min(map(int, sizes), default=1001)), room


def is_too_many(refusal: str) -> bool:
    """Whether sbatch names a limit on the number of jobs: an association's, a QOS's or the cluster's."""
    return bool(re.search(r"(Max|Grp)Submit|MaxJobCount|queue full|create job record|temporarily unable", refusal))


def may_be_too_many(refusal: str) -> bool:
    """Slurm has one sentence for limits on jobs, their size and their time, and does not always add which."""
    return is_too_many(refusal) or ("job submit limit" in refusal and not re.search(r"\b(QOS|Assoc)[A-Z]", refusal))


def log_folder(base_dir: pathlib.Path) -> pathlib.Path:
    return base_dir / "slurm"


def log_file(base_dir: pathlib.Path, job: str) -> pathlib.Path:
    """Where submitit sends the job's own output."""
    return log_folder(base_dir) / f"{job}_0_log.out"


def silent_end(log: pathlib.Path) -> Attempt:
    """What became of a job that left the queue without recording how its training ended."""
    if not log.exists():
        return Attempt(State.CANCELLED, "No log: it was cancelled while queued, or its node cannot write here.")
    lines = last_lines(log)
    starts = [number for number, line in enumerate(lines) if line.startswith(STARTED)]
    lines = lines[max(starts, default=0) :]  # A requeued job adds to the same log.
    if ends := [end for line in lines if (end := re.search(r"CANCELLED AT \S+ (.*)\*\*\*", line))]:
        # A user's cancellation has no reason or, from Slurm 25.05, only the signal.
        forced = [end.string for end in ends if end[1] and not end[1].upper().startswith("DUE TO SIGNAL")]
        return Attempt(State.FAILED, forced[-1]) if forced else Attempt(State.CANCELLED)
    causes = [line for line in lines if not line.startswith("srun: ")] or lines
    return Attempt(State.FAILED, causes[-1] if causes else "The job ended without a message.")
