"""The speed and time left that a run shows."""

import sys
import types

import pytest
import tqdm.std

from dopamine_cs.config.settings import RunnerSettings
from dopamine_cs.runs import progress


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


def test_the_time_left_counts_evaluations_as_long_as_they_really_are(monkeypatch, capsys):
    now = 1000.0
    monkeypatch.setattr(progress, "time", types.SimpleNamespace(monotonic=lambda: now))
    meter = progress.Progress(RunnerSettings(num_iterations=3, training_steps=1000, evaluation_steps=100), warm_up=0)
    history = []
    with meter.shown(history, 0):
        now += 100
        meter.trained(1000)
        assert "03:20 left and 3 evaluations, not yet timed" in capsys.readouterr().out
        now += 350
        row = dict.fromkeys(["agent_steps", "updates", "iteration", "eval_average_return", "eval_episodes"], 1)
        row |= {"eval_steps_per_second": 1.0, "train_steps_per_second": 10.0, "effective_sample_fraction": None}
        history.append({"row": row, "eval_episodes": [(1, 350)]})
        meter.finished_iteration(row)
        now += 100
        meter.trained(1000)
        assert "10.00 steps/s, 13:20 left" in capsys.readouterr().out  # 100 + 2 * 350 seconds.
        now += 70
        meter.evaluated(70)
        assert "12:10 left" in capsys.readouterr().out
