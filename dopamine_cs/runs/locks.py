"""Locks that keep two writers out of one folder. The system frees one when its process ends, however it ends."""

import contextlib
import fcntl
import pathlib
import time
from collections.abc import Callable, Iterator
from typing import IO


def path(base_dir: pathlib.Path, name: str) -> pathlib.Path:
    """Of a lock between the sweeps of one folder."""
    return base_dir / ".locks" / name


@contextlib.contextmanager
def held(file: pathlib.Path, while_waiting: Callable[[], None] = lambda: None) -> Iterator[None]:
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("ab") as stream:
        while not _try_lock(stream, fcntl.LOCK_EX):
            while_waiting()
            time.sleep(0.1)
        yield


def is_held(file: pathlib.Path) -> bool:
    try:
        with file.open("rb") as stream:
            return not _try_lock(stream, fcntl.LOCK_SH)
    except FileNotFoundError:
        return False


def _try_lock(file: IO[bytes], kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
