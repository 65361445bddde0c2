"""An Atari agent that learns from off-policy data by correcting covariate shift."""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

    from dopamine_cs.datasets.reading import Dataset
    from dopamine_cs.studies.saved_agent import SavedAgent

__version__ = "0.5.0"

# TensorFlow reads these once, when it is imported. It leaves oneDNN off on some processors,
# where an update then takes twice as long.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # So that runs can share a GPU.


def load(run_dir: str | os.PathLike[str], iteration: int | None = None, use_stored_code: bool = False) -> "SavedAgent":
    """The agent of a run as it was after `iteration`, by default the newest. It changes nothing on disk.

    With `use_stored_code`, the user's modules are the copies in the run's folder.
    """
    from dopamine_cs.hardware import devices

    devices.import_libraries()
    from dopamine_cs.studies.saved_agent import SavedAgent

    return SavedAgent(run_dir, iteration, use_stored_code)


def load_runs(*folders: str | os.PathLike[str]) -> "pd.DataFrame":
    """The runs under `folders`: a row per run and iteration, and a column per setting in which they differ."""
    from dopamine_cs.reports import runs

    return runs.load_runs(*folders)


def load_dataset(folder: str | os.PathLike[str]) -> "Dataset":
    """A data set that `collect` wrote. Its `episodes()` are NumPy arrays, and its `description` says what it has."""
    from dopamine_cs.datasets.reading import Dataset

    return Dataset(folder)
