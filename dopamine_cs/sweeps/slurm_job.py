"""What runs inside a Slurm job: the training, and the decision to come back after it is stopped.

submitit's own signal handlers are replaced. They ignore SIGTERM, which may be all that preemption sends,
and give up after a set number of time limits.
"""

import os
import re
import sys
import time

import submitit

from dopamine_cs.base import cli, stopping
from dopamine_cs.base.errors import RunError
from dopamine_cs.sweeps import slurm_queue
from dopamine_cs.sweeps.process import Command, Training
from dopamine_cs.sweeps.records import State

_RETRY_SECONDS = (0.2, 1, 5, 15, 30)


def run(command: Command) -> None:
    stop = stopping.StopRequest().listen()
    job = submitit.JobEnvironment().job_id  # The plain SLURM_JOB_ID of an array's last task names the whole array.
    training = Training(command)
    print(slurm_queue.STARTED, training.folder.log_file, flush=True)
    requeued = False
    while not training.has_ended():
        if stop.signal:
            stop.signal = None
            training.ask_to_stop()
            # SIGKILL may follow before the save is done, so this cannot wait.
            if not requeued and _is_evicted(_details(job)):
                _requeue(job)
                requeued = True
        time.sleep(0.1)
    attempt = training.conclude()
    if attempt.state == State.FAILED:
        print(cli.ERROR_PREFIX + attempt.cause, flush=True)
        sys.exit(cli.FAILED)
    if attempt.state == State.STOPPED:
        # Only now, because a requeue cuts the time for saving short.
        if not requeued and _should_come_back(_details(job)):
            _requeue(job)
        sys.exit(cli.STOPPED)


def _is_evicted(details: dict[str, str]) -> bool:
    """Whether Slurm is ending the job for another job's sake or at its time limit, and not for a user."""
    if int(details["Restarts"]) > int(os.environ.get("SLURM_RESTART_COUNT", 0)):
        return False  # Slurm has requeued it already.
    was_preempted = details.get("PreemptTime", "None") != "None"
    return details["JobState"] != "RUNNING" and (was_preempted or details["Reason"] == "TimeLimit")


def _should_come_back(details: dict[str, str]) -> bool:
    """A job that is still running was only warned. One that was cancelled, or is already requeued, is not."""
    return details["JobState"] == "RUNNING" or _is_evicted(details)


def _details(job: str) -> dict[str, str]:
    fields = re.findall(r"(\w+)=(\S*)", _scontrol("show", "job", job))
    return dict(reversed(fields))  # The first of a name wins, since a comment or a path may hold anything.


def _requeue(job: str) -> None:
    _scontrol("requeue", job)
    print(f"Requeued job {job}.", flush=True)


@stopping.deferred()  # Slurm signals every process of a job, scontrol included.
def _scontrol(*arguments: str) -> str:
    """A busy controller drops calls."""
    for seconds in _RETRY_SECONDS:
        try:
            return slurm_queue.call("scontrol", *arguments)
        except RunError as error:
            print(error, flush=True)
            time.sleep(seconds)
    return slurm_queue.call("scontrol", *arguments)
