"""Shows how far a run is: a bar on a terminal, plain lines in a log file."""

import contextlib
import math
import statistics
import sys
import time
from collections.abc import Iterator, Sequence
from typing import Any

from tqdm import tqdm

from dopamine_cs.config.settings import RunnerSettings
from dopamine_cs.learning.diagnostics import NOTABLE_CLIPPING
from dopamine_cs.runs.history import Iteration

_SECONDS_BETWEEN_LINES = 60
_RECENT_EVALUATIONS = 3  # Games lengthen as the agent learns.


def say(text: str) -> None:
    tqdm.write(text)
    sys.stdout.flush()


class Progress:
    """Training and evaluation are timed apart: an evaluation lasts until its games end, however many steps that is."""

    def __init__(self, settings: RunnerSettings, warm_up: int, update_period: int | None = None):
        """With `update_period`, speeds are in updates."""
        self._settings, self._warm_up = settings, warm_up
        self._unit, self._steps_per_unit = ("updates", update_period) if update_period else ("steps", 1)
        self._total = settings.num_iterations * settings.training_steps
        self._bar: tqdm | None = None
        self._history: Sequence[Iteration] = ()
        self._steps = self._timed_steps = self._evaluation_steps = 0
        self._training_seconds = self._trained_at = 0.0
        self._last_line = math.inf  # Silent until it is shown.

    @contextlib.contextmanager
    def shown(self, history: Sequence[Iteration], steps: int) -> Iterator[None]:
        """The caller goes on adding to `history`."""
        self._history, self._steps = history, steps
        self._trained_at = self._last_line = time.monotonic()
        with contextlib.ExitStack() as stack:
            if sys.stderr.isatty():
                options = {"miniters": 0, "leave": False, "dynamic_ncols": True}
                bar = tqdm(total=self._total, initial=steps, bar_format="{percentage:3.0f}% |{bar}| {desc}", **options)
                self._bar = stack.enter_context(bar)
            yield

    def trained(self, steps: int) -> None:
        now = time.monotonic()
        self._steps, self._timed_steps = self._steps + steps, self._timed_steps + steps
        self._training_seconds, self._trained_at = self._training_seconds + now - self._trained_at, now
        self._show(steps)
        if self._steps == self._warm_up:  # Filling the replay is far faster than what follows.
            self._timed_steps, self._training_seconds = 0, 0.0

    def evaluated(self, steps: int) -> None:
        self._evaluation_steps += steps
        self._show(0)

    def finished_iteration(self, row: dict[str, Any]) -> None:
        amount = f"{row['passes']:,.1f} passes" if "passes" in row else f"{row['agent_steps']:,} steps"
        parts = [amount, f"{row['updates']:,} updates"]
        if row["eval_episodes"]:
            parts.append(f"score {row['eval_average_return']:,.2f} over {row['eval_episodes']} episodes")
        if row["effective_sample_fraction"] is not None:
            parts.append(f"effective sample fraction {row['effective_sample_fraction']:.2f}")
        if (row.get("value_clipped") or 0) > NOTABLE_CLIPPING:
            parts.append(f"{row['value_clipped']:.0%} of the reward falls outside C51's support")
        if row.get("rare_action_share"):
            parts.append(f"{row['rare_action_share']:.0%} of the policy on actions that the behaviour hardly takes")
        say(f"Iteration {row['iteration']}: {', '.join(parts)}, {self._speed(row['train_steps_per_second'], 0)}")
        self._evaluation_steps = 0
        self._trained_at = self._last_line = time.monotonic()

    def _show(self, new_steps: int) -> None:
        if self._bar is not None:
            self._bar.set_description_str(self._status(), refresh=False)
            self._bar.update(new_steps)
        elif time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            say(f"{self._steps / self._total:4.0%} {self._status()}")

    def _status(self) -> str:
        parts = [self._speed_and_time_left()]
        if self._history and self._history[-1]["eval_episodes"]:
            parts.append(f"score {self._history[-1]['row']['eval_average_return']:,.2f}")
        if self._evaluation_steps:
            parts.append(f"evaluating: {self._evaluation_steps:,} steps")
        return ", ".join(filter(None, parts))

    def _speed_and_time_left(self) -> str:
        if not self._training_seconds:
            return ""
        rate = self._timed_steps / self._training_seconds
        if self._steps <= self._warm_up < self._total:
            return f"{self._speed(rate)}, filling the replay"
        seconds, unknown = (self._total - self._steps) / rate, ""
        evaluations = (self._settings.num_iterations - len(self._history)) * bool(self._settings.evaluation_steps)
        if recent := [_evaluation_seconds(item) for item in self._history[-_RECENT_EVALUATIONS:] if evaluations]:
            each = statistics.fmean(recent)
            spent = time.monotonic() - self._trained_at if self._evaluation_steps else 0
            seconds += evaluations * each - min(each, spent)
        elif evaluations:
            unknown = f" and {evaluations} evaluation{'s' * (evaluations > 1)}, not yet timed"
        return f"{self._speed(rate)}, {tqdm.format_interval(seconds)} left{unknown}"

    def _speed(self, steps_per_second: float, digits: int = 2) -> str:
        return f"{steps_per_second / self._steps_per_unit:,.{digits}f} {self._unit}/s"


def _evaluation_seconds(iteration: Iteration) -> float:
    return sum(length for _, length in iteration["eval_episodes"]) / iteration["row"]["eval_steps_per_second"]
