"""Errors that commands print as a message, without a traceback."""

import difflib
from collections.abc import Iterable


class UserError(Exception):
    """Input that cannot be used. The message names the cause."""


class RunError(Exception):
    """A run that cannot go on. The message names the cause."""


def message(error: Exception) -> str:
    """Without the list of callers that gin appends."""
    return str(error).split("\n  In call to configurable")[0]


def did_you_mean(name: str, candidates: Iterable[str]) -> str:
    """A sentence naming the candidate nearest to `name`, or nothing if there are no candidates."""
    by_lower_case = {candidate.lower(): candidate for candidate in candidates}
    nearest = difflib.get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0)
    return f" Did you mean {by_lower_case[nearest[0]]}?" if nearest else ""
