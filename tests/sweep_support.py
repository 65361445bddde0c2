"""Calls the sweep command inside the test's process, which spares a start of TensorFlow."""

import json
import signal
import sys
import time

import pytest
from support import DATA

from dopamine_cs import sweep
from dopamine_cs.base import cli, stopping
from dopamine_cs.sweeps import process, status

TINY = f"--gin_files={DATA / 'tiny.gin'}"
REAL_TRAIN = process.TRAIN


def wait_until(condition, seconds=90, pause=0.05):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(pause)


class Sweeper:
    """Sweeps into one folder. Runs use the stand-in for the train command, unless `train_for_real` was called."""

    def __init__(self, tmp_path, monkeypatch, capsys):
        self.base_dir, self.orders = tmp_path / "sweep", tmp_path / "orders"
        self._monkeypatch, self._capsys = monkeypatch, capsys
        self.orders.mkdir()
        monkeypatch.setenv("STAND_IN_ORDERS", str(self.orders))
        monkeypatch.setattr(process, "TRAIN", (sys.executable, "-S", str(DATA / "stand_in_train.py")))

    def train_for_real(self):
        self._monkeypatch.setattr(process, "TRAIN", REAL_TRAIN)

    def __call__(self, *flags):
        """The exit status. What was printed is then in `output`."""
        handlers = {number: signal.getsignal(number) for number in stopping.SIGNALS}
        try:
            with pytest.raises(SystemExit) as end:
                cli.run(lambda: sweep.main([f"--base_dir={self.base_dir}", *flags]))
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)
        self.output = "".join(self._capsys.readouterr())
        return end.value.code

    def listed(self):
        """The names of the runs in the table that was printed last."""
        return [line.split()[0] for line in self.output.splitlines() if "_seed" in line and ": " not in line]

    def states(self):
        return [run.state for run in status.of_all_launched(self.base_dir)]

    def starts(self):
        file = self.orders / "starts.jsonl"
        return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []

    def hold(self):
        (self.orders / "hold").touch()

    def release(self):
        (self.orders / "hold").unlink(missing_ok=True)
