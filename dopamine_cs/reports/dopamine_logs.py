"""Reads stock Dopamine's logs/log_N as rows of metrics, without running any code that a pickle names."""

import pathlib
import pickle
import statistics
from typing import Any

from dopamine_cs.base import files
from dopamine_cs.base.errors import UserError

FRAMES_PER_STEP = 4  # Dopamine's default. Its logs do not record it.
_DATA_TYPES = {
    ("builtins", "set"),
    ("builtins", "frozenset"),
    ("collections", "OrderedDict"),
    ("_codecs", "encode"),  # How protocols below 3 spell bytes.
    ("numpy", "dtype"),
    ("numpy", "ndarray"),
    ("numpy._core.multiarray", "scalar"),
    ("numpy._core.multiarray", "_reconstruct"),
    ("numpy._core.numeric", "_frombuffer"),
}


class _DataUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core.", "numpy._core.")  # As NumPy 1 wrote it.
        if (module, name) not in _DATA_TYPES:
            raise pickle.UnpicklingError(f"it refers to {module}.{name}, which is not plain data")
        return super().find_class(module, name)


def log_files(folder: pathlib.Path) -> list[pathlib.Path]:
    """Newest first."""
    return list(reversed(files.numbered(folder, "log_").values()))


def read_rows(folder: pathlib.Path) -> list[dict[str, Any]]:
    """Each file holds the whole history, and the newest may be half written, so this takes the newest good one."""
    problems = []
    for path in log_files(folder):
        try:
            with path.open("rb") as file:
                return _rows(_DataUnpickler(file, encoding="latin1").load())
        except Exception as error:  # A damaged pickle can raise nearly any type.
            problems.append(f"{path} cannot be read as a log of Dopamine's ({error}).")
    raise UserError(problems[0])


def _rows(log: dict[str, dict[str, Any]]) -> list[dict[str, Any]]:
    rows, steps = [], 0
    for iteration in sorted(int(key.removeprefix("iteration_")) for key in log):
        entry = log[f"iteration_{iteration}"]
        steps += int(sum(entry.get("train_episode_lengths", ())))
        rows.append(
            {
                "iteration": iteration,
                "agent_steps": steps,
                "frames": steps * FRAMES_PER_STEP,
                # Dopamine's own average is 0 for a phase with no episodes.
                "train_average_return": _mean(entry, "train_episode_returns"),
                "eval_average_return": _mean(entry, "eval_episode_returns"),
                "eval_episodes": len(entry.get("eval_episode_returns", ())),
                "train_steps_per_second": _mean(entry, "train_average_steps_per_second"),
            }
        )
    return rows


def _mean(entry: dict[str, Any], name: str) -> float | None:
    values = entry.get(name, ())
    return statistics.fmean(values) if len(values) else None
