"""What a run records of the data set that it learns from, and of the weights that it starts from."""

import ast
import dataclasses
from collections.abc import Mapping
from typing import Any, Literal

from dopamine_cs.base import files
from dopamine_cs.base.checks import CheckedFields, Count, CountOrZero, Positive
from dopamine_cs.base.errors import UserError
from dopamine_cs.config import settings


@dataclasses.dataclass(frozen=True)
class Description(CheckedFields):
    """A data set's account of itself. docs/datasets.md explains each field."""

    recipe: dict  # How it was made, game and seed aside.
    seed: int | None
    source: dict  # Which agent or files it came from.
    protocol: dict  # Settings, by their names in gin.
    num_actions: Count
    frame_shape: tuple[Count, ...]
    frame_dtype: str
    is_tiled: bool
    lanes: Count
    segment_rows: Count
    behaviour: Literal["all", "taken", "unknown"]  # The actions whose mu it has.
    has_clipped_rewards: bool = False
    # The rest are known once it is whole.
    rows: CountOrZero = 0
    steps: CountOrZero = 0
    episodes: CountOrZero = 0
    has_final_observations: bool = False
    total_reward: float = 0.0
    behaviour_range: tuple[Positive, ...] | None = None
    stored_bytes: CountOrZero = 0
    dictionary_bytes: CountOrZero = 0
    digest: str = ""

    @property
    def game(self) -> str:
        return self.protocol[settings.GAME]

    @property
    def settings(self) -> dict[str, Any]:
        own = {name: value for name, value in self.protocol.items() if name.startswith(settings.PROTOCOL)}
        return {name: ast.literal_eval(value) if name == settings.KWARGS else value for name, value in own.items()}

    @property
    def label(self) -> str:
        """Equal for data sets that differ only in game and seed."""
        return f"{self.recipe['name']} #{files.digest(self.recipe)[:6]}"


@dataclasses.dataclass(frozen=True)
class Start(CheckedFields):
    """A run's weights after one iteration."""

    label: str  # Equal for runs that differ only in game and seed.
    iteration: CountOrZero
    digest: str


@dataclasses.dataclass(frozen=True)
class Inputs:
    data: Description | None = None
    start: Start | None = None
    notes: tuple[str, ...] = ()


def protocol_of(values: Mapping[str, Any]) -> dict[str, Any]:
    """As JSON holds it, which has no tuples."""
    protocol = {name: value for name, value in values.items() if name.startswith(settings.PROTOCOL)}
    if settings.KWARGS in protocol:
        try:
            ast.literal_eval(text := repr(protocol[settings.KWARGS]))
        except (ValueError, SyntaxError):
            raise UserError(f"A data set can keep only plain values of {settings.KWARGS}; got {text:.200}.") from None
        protocol[settings.KWARGS] = text
    return protocol


def over_uniform(least: float, most: float, num_actions: int) -> tuple[float, ...]:
    """A range of mu(a|s), rounded so that a uniform policy's is exactly 1 to 1."""
    return tuple(float(f"{probability * num_actions:.6g}") for probability in (least, most))
