import os
import pathlib
import shutil

import pytest
import submitit  # noqa: F401  # Importing it resets logging, which inside a test closes the stream that pytest captures.

from dopamine_cs.hardware import devices

# Tiny programs take longer to compile than to run.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=1")
devices.select("cpu")  # Before any test imports TensorFlow.


@pytest.fixture(autouse=True, scope="session")
def little_play_and_a_cache_of_their_own(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setattr("dopamine_cs.environments.task.Task.trusted_games", 4)
        patch.setattr("dopamine_cs.studies.saved_agent._SAMPLED_STEPS", 1600)
        yield


@pytest.fixture(autouse=True)
def no_leftover_bindings():
    import gin

    yield
    gin.clear_config()


@pytest.fixture
def plain_graph(monkeypatch):
    """Spares each tiny run seconds of XLA's compiling, in tests whose subject is not how updates are computed."""
    monkeypatch.setattr("dopamine_cs.learning.learner.Learner.suits_xla_on_a_cpu", False)


@pytest.fixture
def own_tasks(tmp_path, monkeypatch):
    """Works in a folder with the module own_tasks."""
    shutil.copy(pathlib.Path(__file__).parent / "data/own_tasks.py", tmp_path)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def sweeper(tmp_path, monkeypatch, capsys):
    from sweep_support import Sweeper

    sweeper = Sweeper(tmp_path, monkeypatch, capsys)
    yield sweeper
    sweeper.release()
