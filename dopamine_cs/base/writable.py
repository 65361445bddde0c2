"""Finds out whether a command's outputs can be written, before it works. The checks leave nothing behind."""

import os
import pathlib
import tempfile

from dopamine_cs.base.errors import UserError

_ROOM_FOR_A_PARTIAL_NAME = 16


def require_folder(folder: str | os.PathLike[str]) -> None:
    """The folder need not exist yet."""
    _require(pathlib.Path(folder), pathlib.Path(folder))


def require_file(file: str | os.PathLike[str]) -> None:
    if os.path.isdir(file):
        raise UserError(f"Cannot write to {file}: it is a folder.")
    _require(pathlib.Path(file), pathlib.Path(file).parent)


def _require(output: pathlib.Path, folder: pathlib.Path) -> None:
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not os.path.isdir(nearest):
        raise UserError(f"Cannot write to {output}: {nearest} is not a folder.")
    try:
        # Permissions do not tell of read-only mounts, quotas or a full disk.
        with tempfile.TemporaryFile(dir=nearest, buffering=0) as probe:
            probe.write(b"x")
        longest = os.pathconf(nearest, "PC_NAME_MAX") - _ROOM_FOR_A_PARTIAL_NAME * (output != folder)
    except OSError as error:
        raise UserError(f"Cannot write to {output}: no file can be made in {nearest} ({error.strerror}).") from None
    if any(len(os.fsencode(name)) > longest for name in output.parts):
        raise UserError(f"Cannot write to {output}: a name in that path is longer than {longest} bytes.")
