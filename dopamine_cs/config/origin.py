"""What a run records beside its settings, in the first lines of their file."""

import dataclasses
import json
import pathlib
import re
from typing import Literal

import dopamine_cs
from dopamine_cs.base import files
from dopamine_cs.base.checks import CheckedFields, Count, Fraction, Positive
from dopamine_cs.base.errors import UserError
from dopamine_cs.config.descriptions import Description, Start

CONFIG_HEADER = "# Every setting of this run, written by dopamine_cs"
UNRECORDED = "unrecorded"  # The code of a run that is older than digests.


@dataclasses.dataclass(frozen=True)
class Fixed(CheckedFields):
    """What shapes a run's results and is no setting. A run keeps the values that it began with."""

    reseed_steps: Count | None = None  # None: the task's.
    sticky_probability: Fraction = 0.25
    segment_frames: Count = 100_000
    block_steps: Count | None = None  # At most. This and the ranges follow from the settings if they are None.
    ratio_range: tuple[Positive, ...] | None = None
    behaviour_range: tuple[Positive, ...] | None = None
    auto_precision: Literal["float32", "mixed_bfloat16"] | None = None  # What 'auto' means, once decided.


@dataclasses.dataclass(frozen=True)
class Origin(CheckedFields):
    version: str = dopamine_cs.__version__  # Of the package that began the run.
    format: Count = files.FORMAT
    method: str = ""  # The user's name for a method of their own.
    code: str = ""  # The digest of the user's modules, if there are any.
    folders: tuple[str, ...] | None = None  # Where those were found.
    fixed: Fixed = dataclasses.field(default_factory=Fixed)
    data: Description | None = None
    start: Start | None = None

    def lines(self) -> list[str]:
        fields = dataclasses.asdict(self)
        parts = {name.capitalize(): fields.pop(name) for name in ("fixed", "data", "start")}
        lines = [f"# {name}: {json.dumps(part)}" for name, part in {"Origin": fields, **parts}.items() if part]
        return [f"{CONFIG_HEADER}.", *lines]


def read(file: pathlib.Path) -> Origin | None:
    """None unless this package wrote the file. In format 1, `migration` supplies what is fixed."""
    text = file.read_text("utf-8", "replace") if file.is_file() else ""
    if not (header := re.search(rf"{CONFIG_HEADER} ?([\d.]*\d)?", text)):
        return None
    lines = dict(re.findall("^# (Origin|Fixed|Data|Start): (.*)", text, re.MULTILINE))
    if not lines:
        return Origin(header[1] or "", format=1, code=UNRECORDED)
    try:
        fields = json.loads(lines["Origin"])
        files.require_known_format(fields["format"], file)
        for name, kind in ("Data", Description), ("Start", Start):
            fields[name.lower()] = kind(**json.loads(lines[name])) if name in lines else None
        return Origin(**fields, fixed=Fixed(**json.loads(lines["Fixed"])))
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{file} has a damaged or missing line under its first, such as '# Origin: ...'.") from None
