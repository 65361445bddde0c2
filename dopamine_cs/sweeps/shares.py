"""Divides a machine's cores, GPUs and memory among the runs that go at once."""

import bisect
import dataclasses
import itertools
from collections.abc import Mapping, Sequence

import numpy as np


@dataclasses.dataclass(frozen=True)
class Machine:
    cores: Sequence[int]
    free_bytes: float
    gpu_free_bytes: Mapping[str, float]  # By the GPU's name. Empty if the runs use the CPU.


@dataclasses.dataclass(frozen=True)
class Share:
    cores: list[int]
    gpu: str | None


def divide(
    machine: Machine, needs: Sequence[int], host_bytes_beside_gpu: int, runs_per_gpu: int, max_parallel: int | None
) -> list[Share]:
    """A share for each run at once. `needs` has every run's bytes, and any of them may come to use any share."""
    largest_together = list(itertools.accumulate(sorted(needs, reverse=True)))
    gpus: list[str | None]
    if machine.gpu_free_bytes:
        fitting = {gpu: bisect.bisect(largest_together, free) for gpu, free in machine.gpu_free_bytes.items()}
        # Every GPU gets one run before any gets two.
        gpus = [gpu for turn in range(min(runs_per_gpu, len(needs))) for gpu in fitting if turn < fitting[gpu]]
        fitting_the_host = int(machine.free_bytes // host_bytes_beside_gpu)
    else:
        gpus = [None] * len(needs)
        fitting_the_host = bisect.bisect(largest_together, machine.free_bytes)
    count = min(len(gpus), len(needs), len(machine.cores), max(1, fitting_the_host), max_parallel or len(needs))
    return [Share(cores.tolist(), gpu) for cores, gpu in zip(np.array_split(machine.cores, count), gpus, strict=False)]
