import pytest

from dopamine_cs.hardware import devices

devices.select("cpu")  # Before any test imports TensorFlow.


@pytest.fixture(autouse=True)
def no_leftover_bindings():
    import gin

    yield
    gin.clear_config()


@pytest.fixture
def sweeper(tmp_path, monkeypatch, capsys):
    from sweep_support import Sweeper

    sweeper = Sweeper(tmp_path, monkeypatch, capsys)
    yield sweeper
    sweeper.release()
