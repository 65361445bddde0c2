"""The logger hook, with a user's class and with each service's local mode."""

import json
import os
import shutil
import threading

import pytest
from support import TINY_TASK, train_on

import dopamine_cs
from dopamine_cs import sweep
from dopamine_cs.base.errors import UserError
from dopamine_cs.config import sources
from dopamine_cs.runs import configuring, delivery

MODULE = """
import json, os, sys, time
import gin
from dopamine_cs.loggers import Logger

@gin.configurable
class Lines(Logger):
    def __init__(self, path="lines.txt", password=None):
        self.path = path
    def open(self, run):
        self.write(["open", run.id, run.method, run.game, run.settings["Runner.seed"]])
    def log(self, row):
        if row["iteration"] == 0 and os.path.exists("outage"):
            row.clear()
            raise ConnectionError("no route")
        self.write(row)
    def close(self):
        self.write("close")
    def write(self, what):
        with open(self.path, "a") as file:
            print(json.dumps(what), file=file)

@gin.configurable
class Exits(Logger):
    def log(self, row):
        sys.exit(3)

@gin.configurable
class Hangs(Logger):
    def log(self, row):
        time.sleep(600)
"""
FILES = ["uncorrected.gin", TINY_TASK, "loggers.gin"]


@pytest.fixture(scope="module")
def finished_run(tmp_path_factory):
    return train_on("CartPole-v1", tmp_path_factory.mktemp("run"))


@pytest.fixture
def workplace(tmp_path, monkeypatch, finished_run):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my_loggers.py").write_text(MODULE)
    (tmp_path / "loggers.gin").write_text("import my_loggers")
    shutil.copytree(finished_run.path, tmp_path / "run")
    return tmp_path


def test_a_logger_added_to_a_run_gets_each_row_once_whatever_fails_and_leaves_no_trace(workplace, capsys):
    def lines():
        return [json.loads(line) for line in (workplace / "lines.txt").read_text().splitlines()]

    bindings = ["Runner.loggers=[@Exits, @Lines]", "Lines.password='secret'", "Runner.num_iterations=3"]
    (workplace / "outage").touch()
    rows = train_on("CartPole-v1", "run", *bindings, files=FILES).rows()
    opened = lines()[0]
    assert lines() == [opened, rows[1], rows[2], "close"] and opened[2:] == ["uncorrected", "CartPole-v1", 0]
    errors = capsys.readouterr().err
    assert (
        "my_loggers.py, line 15, with ConnectionError: no route" in errors and errors.count("Exits of run failed") == 1
    )

    (workplace / "outage").unlink()
    (workplace / "my_loggers.py").write_text(MODULE.replace("600", "601"))
    for _ in range(2):
        train_on("CartPole-v1", "run", *bindings, files=FILES)
    assert lines()[4:] == [opened, rows[0], "close"]

    (workplace / "my_loggers.py").unlink()
    assert not any(word in (workplace / "run/config.gin").read_text() for word in ("secret", "my_loggers", "Lines"))
    assert "code" not in dopamine_cs.load_runs("run") and dopamine_cs.load("run").iteration == 2


def test_a_logger_that_hangs_is_left_behind(workplace, monkeypatch, capsys):
    monkeypatch.setattr(delivery, "_SECONDS_AT_THE_END", 0.2)
    train_on("CartPole-v1", "run", "Runner.loggers=@Hangs", files=FILES)
    assert "Hangs of run is still busy" in capsys.readouterr().err
    assert all(thread.daemon for thread in threading.enumerate() if thread.name == "Hangs")


def test_a_sweep_sends_what_its_finished_runs_have_missed(workplace):
    (workplace / "sweep").mkdir()
    (workplace / "run").rename(workplace / "sweep/uncorrected_CartPole-v1_seed0")
    flags = ["--base_dir=sweep", "--games=CartPole-v1", "--gin_bindings=Runner.loggers=[@Lines]", "--gin_files"]
    for _ in range(2):
        assert sweep.main([*flags, *map(str, FILES)]) == 0
    _, *rows, _ = map(json.loads, (workplace / "lines.txt").read_text().splitlines())
    assert [row["iteration"] for row in rows] == [0, 1]


def test_a_sweeps_job_is_told_of_the_loggers(workplace):
    config = configuring.load(FILES, ["Runner.loggers=[@Lines]", "Lines.path='other.txt'"], "CartPole-v1")
    (settings := workplace / "job/launch/settings.gin").parent.mkdir(parents=True)
    settings.write_text(config.text_with_loggers())
    again = configuring.load([settings], run_dir="job")
    assert (again.values, again.runner.loggers[0]().path) == (config.values, "other.txt")


@pytest.mark.parametrize(
    "others",
    [
        {"my_loggers.py": MODULE + "class Model(RatioModel): ..."},
        {"my_loggers.py": MODULE + "gymnasium.register('Mine-v0')"},
        {"model.py": "from my_loggers import RATE"},
        {"my_loggers.py": MODULE + "import helper", "helper.py": ""},
    ],
)
def test_a_loggers_module_counts_as_code_if_it_could_shape_a_run(others):
    assert sources.digest({"my_loggers.py": MODULE.encode()}) == ""
    assert not sources.logger_modules({n: text.encode() for n, text in ({"my_loggers.py": MODULE} | others).items()})


@pytest.mark.parametrize(
    ("binding", "cause"),
    [
        ("Runner.loggers=['wandb']", "where Name is a Logger"),
        ("Runner.loggers=[@Adam]", "where Name is a Logger"),
        ("WandB.project='x'", "no setting selects @WandB"),
        ("Runner.loggers=[@WandB]", r"needs the package wandb.*\[wandb\]"),
    ],
)
def test_a_mistake_is_refused_before_the_run(monkeypatch, binding, cause):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    with pytest.raises(UserError, match=cause):
        configuring.load(FILES[:2], [binding], "CartPole-v1")


@pytest.mark.usefixtures("plain_graph")
def test_mlflow_has_one_run_with_every_row(workplace, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    uri = f"sqlite:///{workplace}/mlflow.db"
    bindings = ["Runner.loggers=[@MLflow]", f"MLflow.tracking_uri='{uri}'"]
    train_on("CartPole-v1", "run", *bindings)
    rows = train_on("CartPole-v1", "run", *bindings, "Runner.num_iterations=3").rows()
    import mlflow

    client = mlflow.MlflowClient(uri)
    (run,) = client.search_runs([client.get_experiment_by_name("dopamine_cs").experiment_id])
    logged = client.get_metric_history(run.info.run_id, "value_loss")
    assert sorted((metric.step, metric.value) for metric in logged) == [(r["iteration"], r["value_loss"]) for r in rows]
    assert (run.info.status, run.data.params["CovariateShiftAgent.network"]) == ("FINISHED", "@DenseNetwork")


def test_wandb_offline_records_every_row(workplace, monkeypatch, capsys):
    for name in "CACHE_DIR", "CONFIG_DIR", "DATA_DIR":
        monkeypatch.setenv(f"WANDB_{name}", os.fspath(workplace / "home"))
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    rows = train_on("CartPole-v1", "run", "Runner.loggers=[@WandB]", "WandB.mode='offline'").rows()
    import wandb
    from wandb.proto.wandb_internal_pb2 import Record

    wandb.teardown()
    assert "The logger" not in capsys.readouterr().err
    # Past a header of 7 bytes, each record has a checksum, its length and its type. These few fit in one block.
    (file,) = workplace.glob("run/wandb/offline-run-*/*.wandb")
    data, at, logged = file.read_bytes(), 7, []
    while at < len(data):
        end = at + 7 + int.from_bytes(data[at + 4 : at + 6], "little")
        history, at = Record.FromString(data[at + 7 : end]).history, end
        logged += [{item.key or item.nested_key[0]: json.loads(item.value_json) for item in history.item}]
    found = [(row["_step"], row["value_loss"]) for row in logged if row]
    assert found == [(row["iteration"], row["value_loss"]) for row in rows]
