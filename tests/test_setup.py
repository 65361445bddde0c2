"""The set-up scripts, on a copy of the project and with a stand-in for pip."""

import os
import pathlib
import re
import shutil
import subprocess
import sys
import venv

import pytest

ROOT = pathlib.Path(__file__).parents[1]
# The set-up script's Python imports this as it starts. Its file system has no flock.
STAND_IN = """
import fcntl, os, platform, subprocess, sys, venv
def fail(*_): raise OSError(524, "no locks")
def run(command, real=subprocess.run, **options):
    if command[1:3] == ("-m", "venv"):
        venv.create(command[3], symlinks=True)
    elif command[1:3] == ("-m", "pip"):
        with open(options["cwd"] / "installs", "a") as log:
            print(command[-1], file=log)
        return subprocess.CompletedProcess(command, int(os.getenv("PIP_STATUS", 0)))
    else:
        return real(command, **options)
    return subprocess.CompletedProcess(command, 0)
fcntl.flock, subprocess.run = fail, run
exec(os.getenv("PRETEND", ""))
"""


class Clone:
    def __init__(self, root):
        self.root, self.link = root, root / ".venv"
        for name in "scripts", "dopamine_cs":
            shutil.copytree(ROOT / name, root / name, symlinks=True)
        for name in "setup.py", "constraints.txt":
            shutil.copy(ROOT / name, root)
        (root / "sitecustomize.py").write_text(STAND_IN)
        (root / "dopamine_cs/train.py").write_text("import sys; print(sys.prefix)")
        (root / "installs").touch()

    def start(self, script, *flags, **variables):
        variables |= {"PATH": f"{self.root}:{os.environ['PATH']}", "PYTHON": sys.executable}
        command = [self.root / "scripts" / script, *flags]
        return subprocess.Popen(command, cwd=self.root, env=variables, stdout=-1, stderr=-1, text=True)

    def __call__(self, *arguments, **variables):
        process = self.start(*arguments, **variables)
        self.out, self.err = map(str.strip, process.communicate())
        assert "Traceback" not in self.err
        return process.returncode

    def installs(self):
        return [line for line in (self.root / "installs").read_text().split() if line.startswith(".")]

    def add_gpu(self):
        (self.root / "nvidia-smi").write_text("#!/bin/sh\necho 0\n")
        (self.root / "nvidia-smi").chmod(0o755)

    def pull(self):
        file = self.root / "constraints.txt"
        file.write_text(re.sub(r"tqdm==.*", "tqdm==99", file.read_text()))


@pytest.fixture
def clone(tmp_path):
    return Clone(tmp_path / "a clone")


def contents(folder):
    return {path: path.lstat().st_mtime_ns for path in folder.rglob("*")}


def test_jobs_that_start_together_install_once_and_a_gpu_only_brings_a_hint(clone):
    clone.add_gpu()
    results = [job.communicate() for job in [clone.start("train.sh") for _ in range(3)]]
    assert {out.strip() for out, _ in results} == {str(clone.link.resolve())}
    assert any("scripts/setup.sh --gpu" in err for _, err in results)
    assert clone.installs() == [".[dev]"]


def test_the_choice_is_remembered_and_no_environment_is_changed_under_its_users(clone):
    assert clone("setup.sh", "--gpu") == 0
    first = clone.link.resolve()
    before = contents(first)
    assert clone("train.sh") == 0 and (clone.out, clone.err) == (str(first), "")
    waiting = "import sys; print(flush=True); input(); print(sys.executable, *sys.path)"
    user = subprocess.Popen([clone.link / "bin/python", "-c", waiting], stdin=-1, stdout=-1, text=True)
    user.stdout.readline()

    clone.pull()
    assert clone("train.sh") == 0 and clone.out == str(clone.link.resolve()) != str(first)
    assert clone("setup.sh", "--cpu") == clone("train.sh") == 0
    assert clone.installs() == [".[dev,gpu]", ".[dev,gpu]", ".[dev]"]
    assert contents(first) == before
    paths = user.communicate("\n")[0]
    assert paths.startswith(f"{first}/bin/python") and f"{clone.link}/" not in paths


def test_an_environment_made_by_hand_is_used_while_it_suits_and_never_changed(clone):
    venv.create(clone.link, symlinks=True)
    pins = dict(re.findall(r"^(\S+)==(\S+)", (ROOT / "constraints.txt").read_text(), re.MULTILINE))
    for name, version in {**pins, "dopamine_cs": "0"}.items():
        (package := next(clone.link.glob("lib/*/site-packages")) / f"{name}-{version}.dist-info").mkdir()
        (package / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
    before = contents(clone.link)
    assert clone("train.sh") == 0 and clone.out == str(clone.link) and clone.installs() == []
    clone.pull()
    assert clone("train.sh") == 0 and clone.out in clone.err and clone.installs() == [".[dev,gpu]"]
    assert contents(clone.link) == before


def test_a_failed_set_up_leaves_the_old_environment_and_choice(clone):
    assert clone("setup.sh") == 0
    first = clone.link.resolve()
    assert clone("setup.sh", "--gpu", PIP_STATUS="1") == 1
    assert clone("train.sh") == 0 and clone.out == str(first) == str(clone.link.resolve())


@pytest.mark.parametrize(
    ("pretence", "name"),
    [("platform.machine = lambda: 'aarch64'", "ARM"), ("sys.version_info = (3, 14, 0)", "Python 3.14")],
)
def test_a_platform_that_cannot_work_is_refused_by_name_before_anything_is_made(clone, pretence, name):
    assert clone("setup.sh", "--gpu", PRETEND=pretence) == 2
    assert name in clone.err and not list(clone.root.glob(".venv*"))
