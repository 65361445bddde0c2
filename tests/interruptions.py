"""Kills training processes at random moments, and compares the finished run with an undisturbed one.

python tests/interruptions.py 50    # Prints how many of 50 such runs were identical.
"""

import multiprocessing
import os
import pathlib
import random
import signal
import sys
import tempfile
import time

from dopamine_cs import train
from dopamine_cs.base import cli
from dopamine_cs.environments.task import Task
from dopamine_cs.runs.folder import RunFolder

# Saving after every block makes many kills land in a checkpoint's writes.
BINDINGS = ["Runner.checkpoint_seconds=1e-9", "Runner.num_iterations=4", "Runner.evaluation_steps=5"]
SAVES = 4 * (6 + 12 + 1)
_CONTEXT = multiprocessing.get_context("forkserver")  # Imports TensorFlow once, not for each process.
_CONTEXT.set_forkserver_preload(["dopamine_cs.runs.lifecycle"])


def _train(base_dir):
    tiny = pathlib.Path(__file__).parent / "data/tiny.gin"
    os.dup2(os.open(f"{base_dir}.log", os.O_WRONLY | os.O_CREAT | os.O_APPEND), 1)
    os.dup2(1, 2)
    sys.argv = ["train", f"--base_dir={base_dir}", f"--gin_files=log_dcop.gin,{tiny}", "--device=cpu"]
    sys.argv += ["--gin_bindings", *BINDINGS, "Runner.max_steps_per_episode=12"]
    Task.trusted_games = 4
    cli.run(train.main)


def run(base_dir, interruption=None, after_saves=0, delay=0.0):
    """Returns the exit status."""
    checkpoints = RunFolder(base_dir).checkpoints
    awaited = max(checkpoints.serials(), default=0) + after_saves
    process = _CONTEXT.Process(target=_train, args=(base_dir,))
    process.start()
    while interruption and process.is_alive() and max(checkpoints.serials(), default=0) < awaited:
        time.sleep(0.002)
    time.sleep(delay)
    if interruption and process.is_alive():
        os.kill(process.pid, interruption)
    process.join()
    return process.exitcode


def disturbed_run(base_dir, signals, seed):
    """Sends each signal to one process in turn, then lets the run finish.

    Returns the exit statuses, and how many kills left a checkpoint half written.
    """
    rng, statuses, half_written = random.Random(seed), [], 0
    checkpoints = RunFolder(base_dir).checkpoints
    for interruption in signals:
        statuses.append(run(base_dir, interruption, rng.randint(1, SAVES // (len(signals) + 1)), rng.uniform(0, 0.05)))
        uncommitted = checkpoints.folder / f"state_{checkpoints.serials()[0] + 1}.npz"
        half_written += uncommitted.exists() or any(base_dir.rglob("*.partial"))
    return [*statuses, run(base_dir)], half_written


if __name__ == "__main__":
    from support import results

    with tempfile.TemporaryDirectory() as temporary:
        root, identical, kills, in_writes = pathlib.Path(temporary), 0, 0, 0
        run(root / "undisturbed")
        for case in range(int(sys.argv[1])):
            statuses, half_written = disturbed_run(root / str(case), [signal.SIGKILL] * (1 + case % 2), case)
            identical += results(RunFolder(root / str(case))) == results(RunFolder(root / "undisturbed"))
            kills, in_writes = kills + statuses.count(-signal.SIGKILL), in_writes + half_written
            print(
                f"{identical} of {case + 1} identical; {kills} kills, {in_writes} in a checkpoint's writes", flush=True
            )
