"""Loggers for Weights & Biases and MLflow. Each imports its package only when a run opens it."""

import contextlib
import pathlib
import re
import time
from typing import Any, Literal

from dopamine_cs.base import locks
from dopamine_cs.learning.diagnostics import LOG2_HISTOGRAM_EDGES
from dopamine_cs.loggers.interface import Logger, RunInfo

_ID_TAG = "dopamine_cs_id"
_LONGEST_PARAMETER = 6000  # MLflow's limit.


class WandB(Logger):
    """What is None is left to W&B's own variables and settings."""

    extra = "wandb"

    def __init__(
        self,
        project: str | None = None,
        entity: str | None = None,
        mode: Literal["online", "offline"] | None = None,
    ):
        self._options: dict[str, Any] = {"project": project, "entity": entity, "mode": mode}

    def open(self, run: RunInfo) -> None:
        import wandb

        self._run = wandb.init(
            id=run.id,
            resume="allow",
            reinit="create_new",
            name=run.folder.name,
            group=run.method,
            job_type=run.game,
            config=run.settings,
            dir=run.folder,
            settings=wandb.Settings(console="off"),
            **self._options,
        )

    def log(self, row: dict[str, Any]) -> None:
        import wandb

        counts = row.get("ratio_histogram")
        histogram = {"log2_ratio": wandb.Histogram(np_histogram=(counts, LOG2_HISTOGRAM_EDGES))} if counts else {}
        self._run.log(_numbers(row) | histogram, step=row["iteration"], commit=True)

    def close(self) -> None:
        self._run.finish()


class MLflow(Logger):
    """With no `tracking_uri`, MLflow's own variable or default decides."""

    extra = "mlflow"

    def __init__(self, tracking_uri: str | None = None, experiment: str = "dopamine_cs"):
        self._tracking_uri, self._experiment = tracking_uri, experiment

    def open(self, run: RunInfo) -> None:
        import mlflow
        from mlflow.entities import Param

        uri = self._tracking_uri or mlflow.get_tracking_uri()
        database = re.fullmatch(r"sqlite:///([^?]+).*", uri)
        # Runs that start together would each create the tables, and damage them.
        with locks.held(pathlib.Path(f"{database[1]}.lock")) if database else contextlib.nullcontext():
            client = self._client = mlflow.MlflowClient(uri)
            if not client.get_experiment_by_name(self._experiment):
                try:
                    client.create_experiment(self._experiment)
                except mlflow.MlflowException as error:
                    if error.error_code != "RESOURCE_ALREADY_EXISTS":
                        raise
        experiment = client.get_experiment_by_name(self._experiment).experiment_id
        if earlier := client.search_runs([experiment], f"tags.{_ID_TAG} = '{run.id}'"):
            self._id, known = earlier[0].info.run_id, earlier[0].data.params
            client.update_run(self._id, "RUNNING")
        else:
            tags = {_ID_TAG: run.id, "method": run.method, "game": run.game}
            self._id, known = client.create_run(experiment, tags=tags, run_name=run.folder.name).info.run_id, {}
        # MLflow refuses a new value for a parameter, such as a raised number of iterations.
        new = {name: str(value)[:_LONGEST_PARAMETER] for name, value in run.settings.items() if name not in known}
        client.log_batch(self._id, params=[Param(name, value) for name, value in new.items()])

    def log(self, row: dict[str, Any]) -> None:
        from mlflow.entities import Metric

        now, numbers = int(time.time() * 1000), _numbers(row)
        metrics = [Metric(re.sub(r"[^\w. -]", "_", name), x, now, row["iteration"]) for name, x in numbers.items()]
        self._client.log_batch(self._id, metrics)

    def close(self) -> None:
        self._client.set_terminated(self._id)


def _numbers(row: dict[str, Any]) -> dict[str, float]:
    return {name: value for name, value in row.items() if isinstance(value, int | float)}
