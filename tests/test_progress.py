"""The speed and time left that a run shows."""

import sys
import types

import pytest
import tqdm.std

from dopamine_cs.runs import progress
from dopamine_cs.runs.run_settings import RunnerSettings


@pytest.mark.parametrize("on_terminal", [False, True])
def test_the_time_left_ignores_the_fast_warm_up(monkeypatch, capsys, on_terminal):
    now = 1000.0
    monkeypatch.setattr(progress, "time", types.SimpleNamespace(monotonic=lambda: now))
    monkeypatch.setattr(tqdm.std, "time", lambda: now)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: on_terminal)
    meter = progress.Progress(RunnerSettings(num_iterations=1, training_steps=2000), warm_up=1000)
    with meter.shown([], 0):
        now += 1
        meter.trained(1000)
        now += 100
        meter.trained(100)
    printed = capsys.readouterr()
    assert "1.00 steps/s, 15:00 left" in (printed.err if on_terminal else printed.out)
