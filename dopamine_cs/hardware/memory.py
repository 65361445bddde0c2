"""How much memory this process may use, and whether a replay fits in it."""

import bisect
import ctypes
import math
import mmap
import pathlib
from typing import Protocol

import numpy as np
import psutil
import tensorflow as tf

from dopamine_cs.base.errors import UserError
from dopamine_cs.hardware import devices

# Libraries, networks, activations and the encoder's dictionaries: docs/performance.md has the measurement.
WORKING_BYTES = 2_500_000_000
# A GPU's allocator takes regions of doubling size, and a table cannot span two. By its rules, and not by
# measurement, the thesis's 5.4 GB come to lie in 8 GiB.
_GPU_ALLOWANCE = 1.6
_FEWEST_HUGE_BYTES = 1 << 22


class Sizes(Protocol):
    """Of a replay, as its `Layout` has them."""

    @property
    def capacity(self) -> int: ...
    @property
    def block_steps(self) -> int: ...
    @property
    def reserved_bytes(self) -> int: ...
    @property
    def size_setting(self) -> tuple[str, int]: ...
    def with_capacity(self, capacity: int) -> "Sizes": ...


def on_gpu() -> bool:
    return bool(tf.config.get_visible_devices("GPU"))


def cgroup_limit(root: pathlib.Path = pathlib.Path("/")) -> float:
    """The tightest memory limit on this process's control group or any above it."""
    membership = root / "proc/self/cgroup"
    limits = [math.inf]
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        mount, name = ("memory", "memory.limit_in_bytes") if controllers else ("", "memory.max")
        relative = pathlib.Path(group.lstrip("/"))
        for folder in (relative, *relative.parents):
            file = root / "sys/fs/cgroup" / mount / folder / name
            if file.exists() and file.read_text().strip().isdigit():
                limits.append(int(file.read_text()))
    return min(limits)


def host_limit() -> float:
    return min(psutil.virtual_memory().total, cgroup_limit())


def gpu_free_bytes(gpu: str | None = None) -> float:
    """By default of the first visible GPU; unlimited where the driver does not say, as for a MIG slice."""
    gpu = gpu or next(iter(devices.visible_gpus()), "0")
    lines = devices.nvidia_smi("--query-gpu=memory.free", "--format=csv,noheader,nounits", f"--id={gpu}")
    return int(lines[0]) * 2**20 if lines and lines[0].strip().isdigit() else math.inf


def free_bytes() -> float:
    """What the training device can still allocate."""
    if on_gpu():
        return gpu_free_bytes()
    return min(psutil.virtual_memory().available, host_limit() - psutil.Process().memory_info().rss)


def prefer_huge_pages(array: np.ndarray) -> None:
    """With small pages, a random read of gigabytes mostly waits for its address. The kernel may decline."""
    start = array.ctypes.data + -array.ctypes.data % mmap.PAGESIZE
    if array.nbytes >= _FEWEST_HUGE_BYTES:
        size = ctypes.c_size_t(array.nbytes - mmap.PAGESIZE)
        ctypes.CDLL(None).madvise(ctypes.c_void_p(start), size, mmap.MADV_HUGEPAGE)


def needed_bytes(layout: Sizes, gpu: bool | None = None) -> int:
    """Of the training device's memory. By default that device is this process's."""
    is_gpu = on_gpu() if gpu is None else gpu
    return int((layout.reserved_bytes + WORKING_BYTES) * (_GPU_ALLOWANCE if is_gpu else 1))


def bytes_taken_from_shared_gpu(layout: Sizes) -> int:
    """The allocator cuts its last region short only when the GPU is full, and then leaves nothing for others."""
    return 1 << (needed_bytes(layout, gpu=True) - 1).bit_length()


def host_bytes_beside_gpu(layout: Sizes) -> int:
    """Of the replay, only a flag for each frame stays on the host."""
    return WORKING_BYTES + layout.capacity


def require_fit(layout: Sizes, limit: float, where: str, gpu: bool = False) -> None:
    needed = needed_bytes(layout, gpu)
    if needed <= limit:
        return
    capacities = range(layout.block_steps, layout.capacity, layout.block_steps)
    fitting = bisect.bisect(capacities, limit, key=lambda n: needed_bytes(layout.with_capacity(n), gpu))
    advice = "{} = {}".format(*layout.with_capacity(capacities[fitting - 1]).size_setting) if fitting else "No replay"
    growth = f", which a GPU's allocator spreads over {needed / 1e9:.1f} GB" if gpu else ""
    raise UserError(
        f"A replay of {layout.capacity:,} frames needs {layout.reserved_bytes / 1e9:.1f} GB, and the rest of the "
        f"run {WORKING_BYTES / 1e9:.1f} GB{growth}, but {where} has {limit / 1e9:.1f} GB. {advice} would fit."
    )


def require_fit_beside_gpu(layout: Sizes, limit: float, where: str) -> None:
    if (needed := host_bytes_beside_gpu(layout)) > limit:
        raise UserError(
            f"A run on a GPU needs {needed / 1e9:.1f} GB of the host's memory, but {where} has {limit / 1e9:.1f} GB."
        )


def require_fit_here(layout: Sizes) -> None:
    if on_gpu():
        require_fit(layout, gpu_free_bytes(), "the GPU", gpu=True)
        require_fit_beside_gpu(layout, host_limit(), "this machine or job")
    else:
        require_fit(layout, host_limit(), "this machine or job")
