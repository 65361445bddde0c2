"""Writes files whole or not at all, and nested arrays without pickle."""

import contextlib
import hashlib
import json
import os
import pathlib
import zipfile
from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from dopamine_cs.base.errors import UserError

FORMAT = 3  # Of runs and their checkpoints.
_STRUCTURE = "structure"


class DamagedFile(Exception):
    """A stored file is missing or is not what was written."""


def require_known_format(version: int, path: pathlib.Path, newest: int = FORMAT) -> None:
    if version > newest:
        raise UserError(f"{path} has format {version}, but this version reads up to {newest}. Upgrade dopamine_cs.")


def numbered(folder: pathlib.Path, prefix: str, suffix: str = "") -> dict[int, pathlib.Path]:
    """The files with a number between `prefix` and `suffix`, in its order."""
    names = {path.name.removeprefix(prefix).removesuffix(suffix): path for path in folder.glob(f"{prefix}*{suffix}")}
    return dict(sorted((int(name), path) for name, path in names.items() if name.isdecimal()))


@contextlib.contextmanager
def atomic(path: pathlib.Path) -> Iterator[IO[bytes]]:
    """A file that replaces `path` once all of it is on the disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        error.filename = error.filename or str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def write_text(path: pathlib.Path, text: str) -> None:
    with atomic(path) as file:
        file.write(text.encode())


def sha256(path: pathlib.Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(data: Any) -> str:
    """Of JSON-like data."""
    return hashlib.sha256(json.dumps(data).encode()).hexdigest()


def write_sealed(path: pathlib.Path, data: dict[str, Any], indent: int | None = None) -> None:
    """JSON that holds its own checksum."""
    write_text(path, json.dumps(data | {"sha256": digest(data)}, indent=indent))


def read_sealed(path: pathlib.Path, newest_format: int = FORMAT) -> dict[str, Any]:
    with contextlib.suppress(FileNotFoundError, ValueError, KeyError, AttributeError, TypeError):
        data = json.loads(path.read_bytes())
        if data.pop("sha256") == digest(data):
            require_known_format(data["format"], path, newest_format)
            return data
    raise DamagedFile(f"{path.name} is damaged")


def write_tree(path: pathlib.Path, tree: Any) -> None:
    """Saves JSON-like data with arrays in it as an .npz. Tuples come back as lists."""
    arrays: dict[str, Any] = {}

    def set_aside(array: np.ndarray) -> dict[str, str]:
        name = str(len(arrays))
        arrays[name] = array
        return {"npy": name}

    structure = json.dumps(tree, default=set_aside).encode()
    arrays[_STRUCTURE] = np.frombuffer(structure, np.uint8)
    with atomic(path) as file:
        np.savez(file, allow_pickle=False, **arrays)


def read_tree(path: pathlib.Path) -> Any:
    try:
        with np.load(path, allow_pickle=False) as arrays:  # The zip format checks a CRC of each array.
            return json.loads(
                arrays[_STRUCTURE].tobytes(), object_hook=lambda d: arrays[d["npy"]] if d.keys() == {"npy"} else d
            )
    except (FileNotFoundError, EOFError, KeyError, ValueError, zipfile.BadZipFile) as error:
        raise DamagedFile(f"{path} cannot be read ({error})") from None
