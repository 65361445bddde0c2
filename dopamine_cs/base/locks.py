"""Locks that keep two writers out of one folder. One comes free when its process ends, however it ends.

Hosts may mount the same folder with and without flock, so a holder takes the flock if it can, and always a claim.
The set-up script uses this before anything is installed.
"""

import contextlib
import fcntl
import itertools
import pathlib
import time
from collections.abc import Callable, Iterator
from typing import IO

from dopamine_cs.base import claims

_ATTEMPTS = 10
_MOUNTS = pathlib.Path("/proc/self/mounts")
# With these options of Lustre and NFS, flock succeeds but other hosts do not see it.
_HOST_ONLY = {"localflock", "nolock", "local_lock=flock", "local_lock=all"}


def path(base_dir: pathlib.Path, name: str) -> pathlib.Path:
    """Of a lock between the sweeps of one folder."""
    return base_dir / ".locks" / name


@contextlib.contextmanager
def held(file: pathlib.Path, while_waiting: Callable[[], None] = lambda: None) -> Iterator[None]:
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("ab") as stream:  # NFS gives an exclusive lock only to a writer.
        while (locked := _try_lock(stream, fcntl.LOCK_EX)) is False:
            while_waiting()
            time.sleep(0.1)
        with claims.held(file, bool(locked) and _reaches_other_hosts(file), while_waiting):
            yield


def held_or_refused(file: pathlib.Path, refusal: Exception) -> contextlib.AbstractContextManager[None]:
    attempts = itertools.count(1)

    def give_up_soon() -> None:  # `is_held` takes the lock for an instant.
        if next(attempts) >= _ATTEMPTS:
            raise refusal

    return held(file, give_up_soon)


def is_held(file: pathlib.Path) -> bool:
    try:
        with file.open("rb") as stream:
            locked = _try_lock(stream, fcntl.LOCK_SH)
            return locked is False or claims.is_held(file, bool(locked) and _reaches_other_hosts(file))
    except FileNotFoundError:
        return False


def _try_lock(file: IO[bytes], kind: int) -> bool | None:
    """None where the file system has no flock, which each says with an error of its own."""
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError:
        return None
    return True


def _reaches_other_hosts(file: pathlib.Path) -> bool:
    rows = (line.split(" ") for line in _MOUNTS.read_text(errors="replace").splitlines())
    options = {row[1].replace("\\040", " "): row[3] for row in rows}
    nearest = next((options[name] for name in map(str, file.resolve().parents) if name in options), "")
    return _HOST_ONLY.isdisjoint(nearest.split(","))
