"""Chooses the training device and imports TensorFlow for it, quietly."""

import contextlib
import dataclasses
import gc
import importlib
import os
import pathlib
import subprocess
import tempfile
from collections.abc import Iterator
from typing import Any, Literal

from dopamine_cs.base.errors import UserError
from dopamine_cs.hardware import cuda

_CPU_INFO = pathlib.Path("/proc/cpuinfo")


@dataclasses.dataclass(frozen=True)
class Device:
    is_gpu: bool
    description: str


def usable_cores() -> int:
    """The cores this process may run on, which on a cluster are fewer than the machine has."""
    return len(os.sched_getaffinity(0))


def nvidia_smi(*arguments: str) -> list[str]:
    """The lines that the driver's tool prints, or none where there is no working driver."""
    try:
        result = subprocess.run(["nvidia-smi", *arguments], capture_output=True, text=True, check=True, timeout=60)
    except (OSError, subprocess.SubprocessError):
        return []
    return result.stdout.splitlines()


def visible_gpus() -> list[str]:
    """The NVIDIA GPUs open to this process, named as CUDA_VISIBLE_DEVICES names them."""
    present = nvidia_smi("--query-gpu=index", "--format=csv,noheader") or [
        node.name.removeprefix("nvidia") for node in pathlib.Path("/dev").glob("nvidia[0-9]*") if _opens(node)
    ]
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
    if chosen is None or not present:
        return present
    return [name.strip() for name in chosen.split(",") if name.strip() not in ("", "-1", "NoDevFiles")]


def fastest_precision(uses_cpu: bool = False) -> Literal["float32", "mixed_bfloat16"]:
    """A GPU gains next to nothing from bfloat16 on these networks, and a processor without it loses much."""
    has_it = not {"avx512_bf16", "amx_bf16"}.isdisjoint(_CPU_INFO.read_text().split())
    return "mixed_bfloat16" if has_it and (uses_cpu or not visible_gpus()) else "float32"


def import_libraries() -> Any:
    """Imports TensorFlow and Dopamine without their start-up noise, and returns TensorFlow."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ["KERAS_BACKEND"] = "tensorflow"
    with _stderr_shown_only_on_failure():
        import tensorflow as tf

        importlib.import_module("dopamine_cs.base.dopamine_compat")
        tf.config.list_physical_devices("GPU")
    tf.get_logger().setLevel("ERROR")
    return tf


def select(choice: str, eager: bool = False) -> Device:
    """Imports the libraries for 'auto', 'cpu' or 'gpu'. Call it before anything imports TensorFlow."""
    if choice == "cpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
    # Importing and tracing make a million objects that last, and searching those for garbage takes seconds.
    gc.set_threshold(100_000, 20, 100)
    tf = import_libraries()
    if not gc.get_freeze_count():
        gc.freeze()
    gpus = tf.config.list_physical_devices("GPU")
    tf.config.run_functions_eagerly(eager)

    if gpus and choice != "cpu":
        details = tf.config.experimental.get_device_details(gpus[0])
        name = details.get("device_name", "unnamed")
        if fault := cuda.fault_with_card(name, details.get("compute_capability")):
            raise UserError(fault)
        tf32 = "on" if tf.config.experimental.tensor_float_32_execution_enabled() else "off"
        return Device(True, f"GPU ({name}, XLA, TF32 {tf32})")
    if visible_gpus():
        advice = "Check that `nvidia-smi` shows a driver for CUDA 12 or later."
        if cuda.missing_libraries():
            advice = f"This environment lacks CUDA's libraries. {cuda.HOW_TO_INSTALL}"
        raise UserError(
            f"This machine has an NVIDIA GPU, but TensorFlow cannot use it. {advice} "
            f"To train on the CPU all the same, pass --device=cpu.{cuda.tensorflows_reason()}"
        )
    if choice == "gpu":
        raise UserError(
            f"--device=gpu was asked for, but no NVIDIA GPU is visible to this process.{cuda.tensorflows_reason()}"
        )
    onednn = "on" if os.environ["TF_ENABLE_ONEDNN_OPTS"] == "1" else "off"
    cores = usable_cores()
    return Device(False, f"CPU ({cores} core{'s' * (cores != 1)}, oneDNN {onednn})")


def _opens(path: pathlib.Path) -> bool:
    """A cluster shows a job the device files of GPUs that it may not open."""
    try:
        path.open("rb").close()
    except OSError:
        return False
    return True


@contextlib.contextmanager
def _stderr_shown_only_on_failure() -> Iterator[None]:
    """TensorFlow's C++ logs some lines before it reads its log level."""
    original = os.dup(2)
    with tempfile.TemporaryFile() as captured:
        os.dup2(captured.fileno(), 2)
        try:
            yield
        except Exception:
            captured.seek(0)
            os.write(original, captured.read())
            raise
        finally:
            os.dup2(original, 2)
            os.close(original)
