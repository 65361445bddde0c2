"""Works through runs on this machine, each on its own share of the cores and GPUs."""

import collections
import contextlib
import os
import pathlib
import socket
import time
import uuid
from collections.abc import Iterator, Sequence

from dopamine_cs.base import locks
from dopamine_cs.base.errors import UserError
from dopamine_cs.base.stopping import StopRequest
from dopamine_cs.hardware import devices, memory
from dopamine_cs.sweeps import placement, shares
from dopamine_cs.sweeps.grid import Run
from dopamine_cs.sweeps.process import Command, Training
from dopamine_cs.sweeps.shares import Share


class LocalLauncher:
    """Queue runs and work through them inside `owning()`, which tells other sweeps that they are taken."""

    def __init__(self, base_dir: pathlib.Path, device: str, runs_per_gpu: int, max_parallel: int | None):
        self._base_dir, self._runs_per_gpu, self._max_parallel = base_dir, runs_per_gpu, max_parallel
        self._gpus = [] if device == "cpu" else devices.visible_gpus()
        if device == "gpu" and not self._gpus:
            raise UserError("--device=gpu was asked for, but no NVIDIA GPU is visible to this process.")
        self._owner = f"sweep-{uuid.uuid4().hex}"
        self._runs: Sequence[Run] = []
        self._waiting: collections.deque[Command] = collections.deque()

    def check(self, runs: Sequence[Run]) -> str:
        """Refuses runs that this machine cannot hold, and says how the rest would share it."""
        divided = self._divide(runs)
        gpus = len({share.gpu for share in divided if share.gpu})
        cores = sum(len(share.cores) for share in divided)
        return f"{len(divided)} at once, on {cores} core{'s' * (cores != 1)} and {gpus or 'no'} GPU{'s' * (gpus > 1)}."

    @contextlib.contextmanager
    def owning(self) -> Iterator[None]:
        lock = locks.path(self._base_dir, self._owner)
        with locks.held(lock):
            try:
                yield
            finally:
                lock.unlink(missing_ok=True)

    def enqueue(self, runs: Sequence[Run], stop: StopRequest) -> None:
        self._runs = runs
        for run in runs:
            stop.raise_if_made()
            self._waiting.append(placement.prepare(self._base_dir, run, "gpu" if self._gpus else "cpu"))
            placement.record_launch(self._base_dir, run, owner=self._owner)

    def work(self, stop: StopRequest) -> None:
        """Returns when every queued run has ended or, after a request to stop, when those under way have saved."""
        machine = locks.path(self._base_dir, f"machine-{socket.gethostname()}")
        if locks.is_held(machine):
            print("Waiting for another sweep of this folder, which is using the machine.", flush=True)
        with locks.held(machine, stop.raise_if_made):
            free = self._divide(self._runs)
            running: dict[Training, Share] = {}
            try:
                while (self._waiting or running) and not stop.signal:
                    while self._waiting and free:
                        share = free.pop(0)
                        running[_start(self._waiting.popleft(), share)] = share
                    time.sleep(0.05)
                    for training in [training for training in running if training.has_ended()]:
                        free.append(running.pop(training))
                        _conclude(training)
            finally:
                for training in running:
                    training.ask_to_stop()
                for training in running:
                    _conclude(training)

    def _divide(self, runs: Sequence[Run]) -> list[Share]:
        gpu_bytes = {gpu: memory.gpu_free_bytes(gpu) for gpu in self._gpus}
        gpu, layouts = bool(gpu_bytes), [run.config.plan.layout for run in runs]
        largest = max(runs, key=lambda run: run.config.plan.layout.reserved_bytes).config
        limit, where = (max(gpu_bytes.values()), "the GPU") if gpu else (memory.host_limit(), "this machine")
        memory.require_fit(largest.plan.layout, limit, f"for {largest.game} {where}", gpu)
        if gpu:
            memory.require_fit_beside_gpu(largest.plan.layout, memory.host_limit(), "this machine")
        if gpu and self._runs_per_gpu > 1:
            needs = [int(min(memory.bytes_taken_from_shared_gpu(layout), limit)) for layout in layouts]
        else:
            needs = [memory.needed_bytes(layout, gpu) for layout in layouts]
        machine = shares.Machine(sorted(os.sched_getaffinity(0)), memory.free_bytes(), gpu_bytes)
        beside_gpu = max(map(memory.host_bytes_beside_gpu, layouts))
        return shares.divide(machine, needs, beside_gpu, self._runs_per_gpu, self._max_parallel)


def _start(command: Command, share: Share) -> Training:
    print(f"{command.folder.name}: started.", flush=True)
    variables = {"CUDA_VISIBLE_DEVICES": share.gpu} if share.gpu else {}
    if share.gpu and "CUDA_VISIBLE_DEVICES" not in os.environ:
        variables["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"  # The numbers are nvidia-smi's, and CUDA's own may differ.
    # A child inherits this thread's cores, and sizes its thread pools to them.
    all_cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, share.cores)
    try:
        return Training(command, variables)
    finally:
        os.sched_setaffinity(0, all_cores)


def _conclude(training: Training) -> None:
    attempt = training.conclude()
    print(f"{training.folder.path.name}: {attempt.state}. {attempt.cause}".strip(), flush=True)
