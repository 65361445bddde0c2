"""Whether this environment has CUDA's libraries, and why a GPU cannot be used. It does not import TensorFlow."""

import ctypes
import importlib.metadata
import os
import pathlib
import re
import subprocess
import sys

HOW_TO_INSTALL = (
    "Run `scripts/setup.sh --gpu` in the project's folder and activate the environment that it names, or in an "
    "environment of your own run `pip install -c constraints.txt '.[gpu]'`."
)
_LIBRARIES = "cudart.so.12", "cublas.so.12", "cufft.so.11", "cusolver.so.11", "cusparse.so.12", "cudnn.so.9"


def missing_libraries() -> list[str]:
    """Those that are neither among pip's packages nor the system's. This needs no GPU and no driver."""
    from_pip = {file.name for folder in sys.path for file in pathlib.Path(folder).glob("nvidia/*/lib/*")}
    return [name for library in _LIBRARIES if (name := f"lib{library}") not in from_pip and not _loads(name)]


def fault_with_card(name: str, capability: tuple[int, int] | None) -> str | None:
    """TensorFlow lists such a card, and fails only at the first operation or convolution."""
    if capability is None or capability >= (7, 5):
        return None
    card = f"The {name} has compute capability {capability[0]}.{capability[1]}"
    if capability < (6, 0):
        return f"{card}, and TensorFlow is built for 6.0 and later. Use another GPU, or pass --device=cpu."
    for cudnn in importlib.metadata.distributions(name="nvidia-cudnn-cu12"):
        if [int(part) for part in cudnn.version.split(".")[:2]] > [9, 10]:
            return f"{card}, which cuDNN {cudnn.version} has dropped. 9.10.2.21 serves it. {HOW_TO_INSTALL}"
    return None


def tensorflows_reason() -> str:
    """What it logs as it looks for GPUs. It looks once in a process, and ours has its log turned off."""
    verbose = {"TF_CPP_MIN_LOG_LEVEL": "0", "TF_CPP_VMODULE": "dso_loader=1"}
    command = [sys.executable, "-c", "import tensorflow as tf; tf.config.list_physical_devices('GPU')"]
    log = subprocess.run(command, env=os.environ | verbose, capture_output=True, text=True, errors="replace").stderr
    messages = dict.fromkeys(text.partition("; LD_LIBRARY_PATH")[0] for text in re.findall(r"\.cc:\d+\] (.*)", log))
    reasons = [text for text in messages if re.search("cuda|gpu|driver|dlerror", text, re.I) and "Success" not in text]
    return "".join(f"\n  TensorFlow: {reason:.400}" for reason in reasons) or "\n  TensorFlow gives no reason."


def _loads(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True
