"""Writes a run's history as metrics.jsonl, Dopamine's logs and TensorBoard events.

The history is part of each checkpoint and these files follow from it, so no row is lost or doubled.
"""

import io
import json
import pathlib
import pickle
import statistics
from collections.abc import Sequence
from typing import Any, TypedDict

from tensorboard.compat.proto import event_pb2, summary_pb2
from tensorboard.summary.writer.record_writer import RecordWriter

from dopamine_cs.learning import diagnostics
from dopamine_cs.runs import files
from dopamine_cs.runs.folder import RunFolder

# In every row, as null where they were not measured.
LEARNING_METRICS = ("value_loss", "ratio_loss", *diagnostics.SUMMARY_NAMES, "ratio_clipped_low", "ratio_clipped_high")
_LOGS_KEPT = 4


class Iteration(TypedDict):
    row: dict[str, Any]
    train_episodes: Sequence[Sequence[float]]  # Each is a score and a length.
    eval_episodes: Sequence[Sequence[float]]
    wall_time: float
    keeps_weights: bool  # As the setting stood when the iteration ended.


def average_return(episodes: Sequence[Sequence[float]]) -> float | None:
    return statistics.fmean(score for score, _ in episodes) if episodes else None


def publish(folder: RunFolder, history: Sequence[Iteration]) -> None:
    if len(history) < folder.finished_iterations():
        return  # The run is making these iterations again, and their results stay until it has.
    files.write_text(folder.metrics_file, "".join(json.dumps(iteration["row"]) + "\n" for iteration in history))
    _write_dopamine_log(folder, history)
    _write_events(folder.path / "events.out.tfevents.0.dopamine_cs", history)


def _write_events(path: pathlib.Path, history: Sequence[Iteration]) -> None:
    """It appends where it can, since a running TensorBoard does not notice a file that was replaced."""
    events = io.BytesIO()
    for event in event_pb2.Event(file_version="brain.Event:2"), *map(_event, history):
        RecordWriter(events).write(event.SerializeToString())
    written = path.read_bytes() if path.exists() else b""
    goes_on = events.getvalue().startswith(written)
    with path.open("ab" if goes_on else "wb") as file:
        file.write(events.getvalue()[len(written) * goes_on :])


def _write_dopamine_log(folder: RunFolder, history: Sequence[Iteration]) -> None:
    if history:
        with files.atomic(folder.logs / f"log_{len(history) - 1}") as file:
            pickle.dump({f"iteration_{index}": _dopamine_entry(item) for index, item in enumerate(history)}, file)
    for iteration, path in files.numbered(folder.logs, "log_").items():
        if iteration < len(history) - _LOGS_KEPT:
            path.unlink()


def _dopamine_entry(iteration: Iteration) -> dict[str, list[float]]:
    entry = {"train_average_steps_per_second": [iteration["row"]["train_steps_per_second"]]}
    for phase, episodes in (("train", iteration["train_episodes"]), ("eval", iteration["eval_episodes"])):
        average = average_return(episodes)
        entry[f"{phase}_episode_returns"] = [score for score, _ in episodes]
        entry[f"{phase}_episode_lengths"] = [length for _, length in episodes]
        entry[f"{phase}_average_return"] = [float("nan") if average is None else average]
    return entry


def _event(iteration: Iteration) -> event_pb2.Event:
    summary = summary_pb2.Summary()
    for name, value in iteration["row"].items():
        if name == "ratio_histogram" and value:
            edges = diagnostics.LOG2_HISTOGRAM_EDGES
            histogram = summary_pb2.HistogramProto(
                min=edges[0], max=edges[-1], num=sum(value), bucket_limit=edges[1:], bucket=value
            )
            summary.value.add(tag="log2_ratio", histo=histogram)
        elif value is not None and name != "iteration":
            summary.value.add(tag=name, simple_value=value)
    return event_pb2.Event(wall_time=iteration["wall_time"], step=iteration["row"]["iteration"], summary=summary)
