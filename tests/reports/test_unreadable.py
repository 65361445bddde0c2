"""Folders that cannot be read are named, and the rest is reported."""

import os
import pathlib
import subprocess
import sys
import tempfile

import pytest
from test_made_up_runs import write_dopamine_run, write_run

from dopamine_cs.base.errors import UserError
from dopamine_cs.reports.runs import load_runs

# Permissions do not bind root, who therefore becomes nobody once everything is imported.
LOAD_AS_A_USER = """
import os, sys, warnings
from dopamine_cs.reports.runs import load_runs
load_runs(sys.argv[1] + "/good")
if os.getuid() == 0:
    os.setuid(65534)
with warnings.catch_warnings(record=True) as caught:
    print(*load_runs(*sys.argv[1:])["run"])
print(*(warning.message for warning in caught), sep="\\n")
"""


def test_each_folder_that_permissions_close_is_named_once_and_the_rest_is_loaded():
    with tempfile.TemporaryDirectory() as name:  # Only its owner can enter tmp_path.
        top = pathlib.Path(name)
        for run in ("runs/good", "runs/closed/a", "runs/listed_only/a", "runs/entered_only/a", "root/a", "above/root"):
            write_run(top / run, [1])
        write_run(top / "runs/starting", [], planned=2)
        write_dopamine_run(top / "runs/stock", [[1.0]])
        (top / "runs/link").symlink_to(top / "above/root")
        modes = {"runs/closed": 0, "runs/listed_only": 0o444, "runs/entered_only": 0o111, "runs/stock/logs": 0}
        modes |= {"runs/starting/config.gin": 0, "root": 0, "above": 0}
        for path in (top, *top.rglob("*")):
            path.chmod(0o755)
        for path, mode in modes.items():
            (top / path).chmod(mode)
        command = [sys.executable, "-c", LOAD_AS_A_USER, top / "runs", top / "root", top / "above/root"]
        loaded, *warned = subprocess.check_output(command, text=True).splitlines()
    assert loaded == "runs/good"
    named = [os.path.relpath(line.partition(" cannot be read (Permission denied)")[0], top) for line in warned]
    assert sorted(named) == sorted(modes.keys() - {"above"} | {"above/root", "runs/link"})


@pytest.mark.parametrize(("target", "cause"), [("unmounted", "it links to nothing"), ("link", "Too many levels")])
def test_a_broken_link_is_named_below_a_folder_and_as_an_argument(tmp_path, target, cause):
    good, link = write_run(tmp_path / "good", [1]), tmp_path / "link"
    link.symlink_to(target)
    for folders in ([tmp_path], [link, good]):
        with pytest.warns(UserWarning, match=f"{link} cannot be read .{cause}"):
            assert list(load_runs(*folders)["run"]) == ["good"]
    with pytest.raises(UserError, match=f"{link} cannot be read"):
        load_runs(link)
