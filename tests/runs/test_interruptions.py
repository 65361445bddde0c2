"""Real processes, real signals."""

from signal import SIGINT, SIGKILL, SIGTERM, SIGUSR1, SIGUSR2

import interruptions
import pytest
from support import results

from dopamine_cs.runs.folder import RunFolder


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    base_dir = tmp_path_factory.mktemp("undisturbed") / "run"
    assert interruptions.run(base_dir) == 0
    return results(RunFolder(base_dir))


@pytest.mark.parametrize(
    ("signals", "statuses"),
    [([SIGKILL] * 3, [-9, -9, -9, 0]), ([SIGTERM, SIGUSR1, SIGUSR2, SIGINT], [75, 75, 75, 75, 0])],
    ids=["killed", "stopped"],
)
def test_an_interrupted_run_ends_bit_for_bit_as_an_undisturbed_one(tmp_path, undisturbed, signals, statuses):
    assert interruptions.disturbed_run(tmp_path / "run", signals, seed=0)[0] == statuses
    assert results(RunFolder(tmp_path / "run")) == undisturbed
    assert "Traceback" not in (tmp_path / "run.log").read_text()
