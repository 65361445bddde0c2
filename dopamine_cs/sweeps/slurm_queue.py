"""Asks Slurm about jobs. It uses squeue and scontrol, because many clusters lack what sacct needs."""

import os
import pathlib
import re
import subprocess
from collections.abc import Iterable

from dopamine_cs.errors import RunError
from dopamine_cs.sweeps.records import Attempt, State, last_lines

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


def max_array_size() -> int:
    """At least 1: a single job needs no array."""
    limits = re.findall(r"(?:MaxArraySize|max_array_tasks) *= *(\d+)", call("scontrol", "show", "config"))
    return max(1, min(map(int, limits), default=1001))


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
    if any(re.search(r"CANCELLED AT \S+ \*\*\*", line) for line in lines):
        return Attempt(State.CANCELLED)
    causes = [line for line in lines if not line.startswith("srun: ")] or lines
    return Attempt(State.FAILED, causes[-1] if causes else "The job ended without a message.")
