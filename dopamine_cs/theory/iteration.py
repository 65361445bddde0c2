"""Repeats an operator until it stops moving."""

from collections.abc import Callable

import numpy as np


class NotConvergedError(ArithmeticError):
    """The operator was still moving its argument when the steps ran out."""


def fixed_point(
    operator: Callable[[np.ndarray], np.ndarray], start: np.ndarray, tolerance: float = 1e-10, steps: int = 10_000
) -> np.ndarray:
    """Stops at the first step that changes no entry by more than `tolerance`."""
    current = start
    for _ in range(steps):
        previous, current = current, operator(current)
        if np.abs(current - previous).max() <= tolerance:
            return current
    raise NotConvergedError(f"No fixed point within {steps:,} steps.")
