import pytest

from dopamine_cs import devices

devices.select("cpu")  # Before any test imports TensorFlow.


@pytest.fixture(autouse=True)
def no_leftover_bindings():
    import gin

    yield
    gin.clear_config()
