"""When blocks, updates and target syncs happen, in agent steps."""

import dataclasses
import math

BLOCK_STEPS = 400
_ROUNDING_TOLERANCE = 0.01


@dataclasses.dataclass(frozen=True)
class Schedule:
    """A block is a whole number of ticks and of updates, and divides the three longer periods."""

    block_steps: int
    update_period: int
    warm_up: int
    target_period: int
    iteration_steps: int

    @classmethod
    def fit(
        cls,
        lanes: int,
        update_period: int,
        warm_up: int,
        target_period: int,
        iteration_steps: int = 0,
        largest_block: int = BLOCK_STEPS,
    ) -> "Schedule":
        """Takes the largest block that divides the periods. Only if none does are they rounded up."""
        periods = (warm_up, target_period, iteration_steps)
        unit = math.lcm(lanes, update_period)
        blocks = range(max(unit, largest_block // unit * unit), 0, -unit)

        def largest_block_within(tolerance: float) -> int | None:
            return next((b for b in blocks if all(round_up(p, b) <= p * (1 + tolerance) for p in periods)), None)

        block = largest_block_within(0) or largest_block_within(_ROUNDING_TOLERANCE) or unit
        rounded = [round_up(period, block) for period in periods]
        # The rounded periods are what a run records, so they alone must decide the block.
        return cls(next(b for b in blocks if math.gcd(*rounded) % b == 0), update_period, *rounded)

    @property
    def updates_per_block(self) -> int:
        return self.block_steps // self.update_period

    def updates_due(self, steps: int) -> int:
        return max(0, steps - self.warm_up) // self.update_period


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple
