"""Locks between sweep commands. The system frees one when its process ends, however it ends."""

import contextlib
import fcntl
import pathlib
import time
from collections.abc import Callable, Iterator

from dopamine_cs.runs.folder import try_lock


def path(base_dir: pathlib.Path, name: str) -> pathlib.Path:
    return base_dir / ".locks" / name


@contextlib.contextmanager
def held(file: pathlib.Path, while_waiting: Callable[[], None] = lambda: None) -> Iterator[None]:
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("ab") as stream:
        while not try_lock(stream, fcntl.LOCK_EX):
            while_waiting()
            time.sleep(0.1)
        yield


def is_held(file: pathlib.Path) -> bool:
    try:
        with file.open("rb") as stream:
            return not try_lock(stream, fcntl.LOCK_SH)
    except FileNotFoundError:
        return False
