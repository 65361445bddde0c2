"""Where a run came from, as the first two lines of its settings say."""

import dataclasses
import json
import pathlib
import re

import dopamine_cs
from dopamine_cs.errors import UserError

CONFIG_HEADER = "# Every setting of this run, written by dopamine_cs"
UNRECORDED = "unrecorded"  # The code of a run that is older than digests.
_PREFIX = "# Origin: "


@dataclasses.dataclass(frozen=True)
class Origin:
    version: str = dopamine_cs.__version__  # Of the package that began the run.
    method: str = ""  # The user's name for a method of their own.
    code: str = ""  # The digest of the user's modules, if there are any.
    folders: tuple[str, ...] = ()  # Where those were found.

    def lines(self) -> list[str]:
        return [f"{CONFIG_HEADER}.", _PREFIX + json.dumps(dataclasses.asdict(self))]


def read(file: pathlib.Path) -> Origin | None:
    """None unless this package wrote the file."""
    text = file.read_text("utf-8", "replace") if file.is_file() else ""
    if not (header := re.search(rf"{CONFIG_HEADER} ?([\d.]*\d)?", text)):
        return None
    if not (line := re.search(f"{_PREFIX}(.*)", text)):
        return Origin(header[1] or "", code=UNRECORDED)
    try:
        fields = json.loads(line[1])
        version, method, code = (str(fields[name]) for name in ("version", "method", "code"))
        return Origin(version, method, code, tuple(map(str, fields["folders"])))
    except (ValueError, KeyError, TypeError):
        raise UserError(f"The line of {file} that starts with '{_PREFIX}' is damaged.") from None
