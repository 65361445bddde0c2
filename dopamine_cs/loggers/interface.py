"""What a logger is given."""

import abc
import dataclasses
import pathlib
from typing import Any, ClassVar


@dataclasses.dataclass(frozen=True)
class RunInfo:
    id: str  # The same each time the run continues, and no other run's.
    folder: pathlib.Path
    method: str
    game: str
    seed: int
    settings: dict[str, Any]  # By gin's names. Numbers, switches, None and text.


class Logger(abc.ABC):
    """It is built and called in a thread of its own, and nothing that it raises stops the run."""

    extra: ClassVar[str | None] = None  # An optional package that it needs.

    def open(self, run: RunInfo) -> None:  # noqa: B027
        """Called before the first row that this process has for it."""

    @abc.abstractmethod
    def log(self, row: dict[str, Any]) -> None:
        """Takes an iteration's line of metrics.jsonl."""

    def close(self) -> None:  # noqa: B027
        """Called when the run finishes, stops or fails."""
