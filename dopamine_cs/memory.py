"""How much memory this process may use, and whether a replay fits in it."""

import math
import pathlib

import psutil
import tensorflow as tf

from dopamine_cs import devices
from dopamine_cs.errors import UserError
from dopamine_cs.replay.layout import Layout

# Libraries, networks, activations and the encoder's dictionaries: docs/performance.md has the measurement.
WORKING_BYTES = 2_500_000_000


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


def needed_bytes(layout: Layout) -> int:
    return layout.reserved_bytes + WORKING_BYTES


def require_fit(layout: Layout, limit: float, where: str) -> None:
    if needed_bytes(layout) <= limit:
        return
    # The dictionaries of one segment come on top of the capacity's.
    frames = (limit - WORKING_BYTES) / max(layout.bytes_per_frame, layout.record_bytes)
    fitting = int(max(frames - layout.segment_frames, frames / 2)) // layout.block_steps * layout.block_steps
    advice = f"CovariateShiftAgent.replay_capacity = {fitting} would fit." if fitting > 0 else "No replay would fit."
    raise UserError(
        f"A replay of {layout.capacity:,} frames needs {layout.reserved_bytes / 1e9:.1f} GB, and the rest of the "
        f"run {WORKING_BYTES / 1e9:.1f} GB, but {where} has {limit / 1e9:.1f} GB. {advice}"
    )


def require_fit_here(layout: Layout) -> None:
    if on_gpu():
        require_fit(layout, gpu_free_bytes(), "the GPU")
    else:
        require_fit(layout, host_limit(), "this machine or job")
