"""A lock made of plain files, for hosts that share no flock.

Each process that wants the lock makes a file with a name of its own, and has the lock if it then sees no other.
A watcher, which is this file run as a script, touches that claim for as long as the process lives. Being a process
of its own, it goes on while the holder is busy or stopped.
"""

import contextlib
import glob
import os
import pathlib
import random
import select
import signal
import subprocess
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from typing import NamedTuple

BEAT_SECONDS = 1.0
SILENCE_SECONDS = 60.0  # After this long untouched, a claim from another host counts as abandoned.
_PAUSE_SECONDS = 0.1


class Holder(NamedTuple):
    """The fields of a claim's name."""

    has_flock: str
    host: str
    pid: str
    birth: str
    job: str
    unique: str

    @classmethod
    def of(cls, claim: pathlib.Path) -> "Holder":
        return cls(*claim.name.split("+")[-len(cls._fields) :])


@contextlib.contextmanager
def held(file: pathlib.Path, has_flock: bool, while_waiting: Callable[[], None]) -> Iterator[None]:
    pid, job = str(os.getpid()), os.getenv("SLURM_JOB_ID", "")
    holder = Holder(str(int(has_flock)), _host(), pid, _birth(pid), job, uuid.uuid4().hex)
    mine = file.with_name("+".join([file.name, *holder]))
    try:
        while True:
            for claim in _claims(file):
                _outlast(claim, has_flock, while_waiting)
            mine.touch()
            if _claims(file) == [mine]:
                break
            mine.unlink(missing_ok=True)
            time.sleep(random.SystemRandom().uniform(0, _PAUSE_SECONDS))  # So that two who collided part.
        watcher = subprocess.Popen(
            [sys.executable, "-I", "-S", __file__, mine], stdin=subprocess.PIPE, start_new_session=True
        )
        with watcher:
            try:
                yield
            finally:
                watcher.kill()
    finally:
        mine.unlink(missing_ok=True)


def is_held(file: pathlib.Path, has_flock: bool) -> bool:
    """A quick look, which trusts the hosts' clocks to agree. `held` does not."""
    for claim in _claims(file):
        lives = _lives(Holder.of(claim), has_flock)
        if lives or (lives is None and time.time() - _last_beat(claim) < SILENCE_SECONDS):
            return True
    return False


def _claims(file: pathlib.Path) -> list[pathlib.Path]:
    return list(file.parent.glob(glob.escape(file.name) + "+*" * len(Holder._fields)))


def _outlast(claim: pathlib.Path, has_flock: bool, while_waiting: Callable[[], None]) -> None:
    """Returns once `claim` is gone. `while_waiting` may give up, so it hears only of a holder known to live."""
    holder, beat, silence, has_beaten = Holder.of(claim), _last_beat(claim), 0.0, False
    while beat and (lives := _lives(holder, has_flock)) is not False:
        if lives or (has_beaten and silence < 3 * BEAT_SECONDS):
            while_waiting()
        elif silence >= SILENCE_SECONDS:
            if not _is_suspended(holder.job):
                break
            silence, has_beaten = 0.0, True
        elif silence < 3 * BEAT_SECONDS <= silence + _PAUSE_SECONDS:
            print(f"Waiting up to {SILENCE_SECONDS:g} s for a silent lock in {claim.parent}.", file=sys.stderr)
        time.sleep(_PAUSE_SECONDS)
        previous, beat = beat, _last_beat(claim)
        # Pauses are counted, and not the time, because a stalled file system holds up the watcher too.
        silence, has_beaten = (silence + _PAUSE_SECONDS, has_beaten) if beat == previous else (0.0, True)
    claim.unlink(missing_ok=True)


def _last_beat(claim: pathlib.Path) -> float:
    """0 if it is gone. Opening a file makes NFS ask the server."""
    try:
        with claim.open("rb") as stream:
            return os.fstat(stream.fileno()).st_mtime
    except FileNotFoundError:
        return 0.0


def _lives(holder: Holder, has_flock: bool) -> bool | None:
    """None where only its watcher's beats can tell."""
    if has_flock and holder.has_flock == "1":
        return False  # We have the flock that it had.
    if holder.host != _host():
        return None
    try:
        os.kill(int(holder.pid), 0)
        return _birth(holder.pid) == holder.birth
    except OSError as error:  # Another user's process may be hidden.
        return False if isinstance(error, ProcessLookupError) else None


def _birth(pid: str) -> str:
    """Tells a process from a later one with its number, and from its own remains."""
    fields = pathlib.Path("/proc", pid, "stat").read_bytes().rpartition(b")")[2].decode().split()
    return "" if fields[0] == "Z" else fields[19]


def _host() -> str:
    """Names the processes whose numbers mean the same as ours, which a host's name does not in a container."""
    boot = pathlib.Path("/proc/sys/kernel/random/boot_id").read_text()
    return f"{boot[:13]}-{os.stat('/proc/self/ns/pid').st_ino}"


def _is_suspended(job: str) -> bool:
    """Slurm stops a suspended job's watcher as well."""
    if job:
        with contextlib.suppress(OSError):
            answer = subprocess.run(["scontrol", "show", "job", job], capture_output=True).stdout
            return b"JobState=SUSPENDED" in answer or b"JobState=STOPPED" in answer
    return False


def _watch(claim: pathlib.Path) -> None:
    holder = Holder.of(claim)
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2:
        signal.signal(number, signal.SIG_IGN)  # Slurm signals every process of a job, and the holder has yet to save.
    while not select.select([sys.stdin], [], [], BEAT_SECONDS)[0]:  # The pipe closes when the holder ends.
        try:
            os.utime(claim)
        except FileNotFoundError:
            if holder.has_flock == "0" and claim.parent.exists() and os.getppid() == int(holder.pid):
                os.kill(os.getppid(), signal.SIGKILL)  # Its whole host was cut off, and another may be writing.
                print(f"Error: This process has lost its lock in {claim.parent}.", file=sys.stderr)
            return
        except OSError:
            continue
    with contextlib.suppress(OSError):
        claim.unlink()


if __name__ == "__main__":
    _watch(pathlib.Path(sys.argv[1]))
