"""Real processes, on file systems with and without flock, and on hosts that cannot see each other's processes."""

import errno
import fcntl
import os
import signal
import subprocess
import sys

import psutil
import pytest

from dopamine_cs.base import claims, locks

PRELUDE = """
import fcntl, os, pathlib, sys, time
from dopamine_cs.base import claims, locks
file, error, host = pathlib.Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
def fail(*_): raise OSError(error, "no locks")
if error: fcntl.flock = fcntl.lockf = fail
if host: claims._host = lambda: host
"""
HOLD = "with locks.held(file): print(flush=True); time.sleep(60)"
COUNT = """
for _ in range(5):
    with locks.held(file):
        count = file.with_name("count").read_text()
        time.sleep(0.01)
        file.with_name("count").write_text(count + "x")
"""


@pytest.fixture
def start(tmp_path):
    started = []

    def start(code, error, host=""):
        command = [sys.executable, "-c", PRELUDE + code, tmp_path / ".lock", str(error), host]
        started.append(subprocess.Popen(command, stdout=subprocess.PIPE))
        if code == HOLD:
            assert started[-1].stdout.readline()
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture
def no_flock(monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSYS, "no locks")

    monkeypatch.setattr(fcntl, "flock", fail)


def takes(file, attempts=1):
    """Whether the lock is had before `attempts` reports of a live holder."""
    try:
        with locks.held(file, list(range(attempts - 1)).pop):
            return True
    except IndexError:
        return False


def kill_with_its_watcher(holder):
    for process in *psutil.Process(holder.pid).children(), holder:
        process.kill()
    holder.wait()


def test_writers_take_turns_however_each_host_mounts_the_folder(tmp_path, start):
    (tmp_path / "count").touch()
    errors = [0, 0, errno.ENOSYS, 524, errno.ENOLCK, errno.EOPNOTSUPP]
    writers = [start(COUNT, error, f"host{number % 4}") for number, error in enumerate(errors)]
    assert [writer.wait(60) for writer in writers] == [0] * 6
    assert (tmp_path / "count").read_text() == "x" * 30
    assert sorted(os.listdir(tmp_path)) == [".lock", "count"]


def test_a_stopped_holder_on_another_host_keeps_the_lock(tmp_path, start, no_flock, monkeypatch):
    monkeypatch.setattr(claims, "SILENCE_SECONDS", 2)
    start(HOLD, 524, "elsewhere").send_signal(signal.SIGSTOP)
    assert not takes(tmp_path / ".lock", attempts=20)
    assert locks.is_held(tmp_path / ".lock")


@pytest.mark.parametrize("host", ["", "elsewhere"])
def test_a_killed_holder_is_outlasted_and_never_reported_as_live(tmp_path, start, no_flock, monkeypatch, host):
    monkeypatch.setattr(claims, "SILENCE_SECONDS", 0.3 if host else 600)
    kill_with_its_watcher(start(HOLD, errno.ENOSYS, host))
    assert takes(tmp_path / ".lock")
    assert os.listdir(tmp_path) == [".lock"] and not locks.is_held(tmp_path / ".lock")


def test_with_flock_a_holder_killed_on_another_host_frees_the_lock_at_once(tmp_path, start):
    holder = start(HOLD, 0, "elsewhere")
    assert locks.is_held(tmp_path / ".lock") and not takes(tmp_path / ".lock")
    kill_with_its_watcher(holder)
    assert not locks.is_held(tmp_path / ".lock") and takes(tmp_path / ".lock")


def test_a_suspended_job_keeps_the_lock(tmp_path, start, no_flock, monkeypatch):
    (tmp_path / "scontrol").write_text('#!/bin/sh\n[ "$3" = 7 ] && echo JobState=SUSPENDED\n')
    (tmp_path / "scontrol").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    monkeypatch.setattr(claims, "SILENCE_SECONDS", 0.2)
    kill_with_its_watcher(start(HOLD, errno.ENOSYS, "elsewhere"))  # From afar, that looks the same.
    assert not takes(tmp_path / ".lock")


def test_a_holder_that_was_cut_off_and_replaced_ends(tmp_path, start):
    holder = start(HOLD, errno.ENOSYS)
    next(tmp_path.glob(".lock+*")).unlink()
    assert holder.wait(30) == -signal.SIGKILL


def test_a_flock_that_other_hosts_cannot_see_proves_nothing(tmp_path, start, monkeypatch):
    (tmp_path / "mounts").write_text(f"disk / ext4 rw 0 0\nserver:/x {tmp_path} lustre rw,localflock 0 0\n")
    monkeypatch.setattr(locks, "_MOUNTS", tmp_path / "mounts")
    monkeypatch.setattr(fcntl, "flock", lambda *_: None)
    start(HOLD, 0, "elsewhere")
    assert locks.is_held(tmp_path / ".lock") and not takes(tmp_path / ".lock")
