"""The files that hold a run's rows. Each is shown the whole history, so no row is lost or doubled after a restart."""

import abc
import io
import json
import pickle
from collections.abc import Sequence

from tensorboard.compat.proto import event_pb2, summary_pb2
from tensorboard.summary.writer.record_writer import RecordWriter

from dopamine_cs.base import files
from dopamine_cs.learning import diagnostics
from dopamine_cs.runs.folder import RunFolder
from dopamine_cs.runs.history import Iteration, average_return

_LOGS_KEPT = 4


class LogFile(abc.ABC):
    @abc.abstractmethod
    def write(self, folder: RunFolder, history: Sequence[Iteration]) -> None:
        """Called as a run starts or continues, and after each iteration."""


class JsonLines(LogFile):
    def write(self, folder: RunFolder, history: Sequence[Iteration]) -> None:
        files.write_text(folder.metrics_file, "".join(json.dumps(iteration["row"]) + "\n" for iteration in history))


class DopamineLogs(LogFile):
    def write(self, folder: RunFolder, history: Sequence[Iteration]) -> None:
        if history:
            with files.atomic(folder.logs / f"log_{len(history) - 1}") as file:
                pickle.dump({f"iteration_{index}": _dopamine_entry(item) for index, item in enumerate(history)}, file)
        for iteration, path in files.numbered(folder.logs, "log_").items():
            if iteration < len(history) - _LOGS_KEPT:
                path.unlink()


class TensorBoard(LogFile):
    def write(self, folder: RunFolder, history: Sequence[Iteration]) -> None:
        """It appends where it can, since a running TensorBoard does not notice a file that was replaced."""
        path, events = folder.path / "events.out.tfevents.0.dopamine_cs", io.BytesIO()
        for event in event_pb2.Event(file_version="brain.Event:2"), *map(_event, history):
            RecordWriter(events).write(event.SerializeToString())
        written = path.read_bytes() if path.exists() else b""
        goes_on = events.getvalue().startswith(written)
        with path.open("ab" if goes_on else "wb") as file:
            file.write(events.getvalue()[len(written) * goes_on :])


_LOG_FILES = (JsonLines(), DopamineLogs(), TensorBoard())


def publish(folder: RunFolder, history: Sequence[Iteration]) -> None:
    if len(history) >= folder.finished_iterations():  # While a run makes iterations again, their results stay.
        for log_file in _LOG_FILES:
            log_file.write(folder, history)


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
