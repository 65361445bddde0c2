"""Names for the folders of a grid's runs: readable, safe in any shell, and a function of the run alone."""

import hashlib
import re
from collections.abc import Mapping
from typing import Any

from dopamine_cs.config.gin_reader import Reference
from dopamine_cs.environments import games

_MAX_VALUE, _MAX_NAME = 40, 200  # Characters. File systems allow 255.


def run_name(method: str, game: str, varied: Mapping[str, Any], seed: int) -> str:
    """Such as log_dcop_Pong_gamma=0.9_seed0."""
    settings = [
        f"{_plain(name.removeprefix('CovariateShiftAgent.'))}={_value(value)}" for name, value in sorted(varied.items())
    ]
    whole = "_".join([_plain(method), games.for_a_path(game), *settings, f"seed{seed}"])
    return whole if len(whole) <= _MAX_NAME else _abridged(whole, _MAX_NAME)


def _value(value: Any) -> str:
    if isinstance(value, Reference) and not value.called:
        return "@" + _plain(value.name)
    if isinstance(value, int | float | None):
        return repr(value)
    # Only lower case, and nothing that reads as another type: a file system may not tell 'none' from None.
    is_word = isinstance(value, str) and re.fullmatch(r"(?!(true|false|none|inf)$)[a-z][a-z0-9_]*", value)
    return value if is_word and len(value) <= _MAX_VALUE else _abridged(repr(value), _MAX_VALUE)


def _plain(name: str) -> str:
    return name if re.fullmatch(r"\w[\w.-]*", name, re.ASCII) else _abridged(name, _MAX_VALUE)


def _abridged(text: str, length: int) -> str:
    """What is readable of `text`, and a digest that tells it from others."""
    readable = "-".join(re.findall(r"\w(?:[\w.=@]*\w)?", text, re.ASCII))[:length]
    digest = hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:10]
    return f"{readable or 'x'}-{digest}"
