"""Shows how far a run is: a bar on a terminal, plain lines in a log file."""

import contextlib
import math
import sys
import time
from collections.abc import Iterator, Sequence
from typing import Any

from tqdm import tqdm

from dopamine_cs.runs.metrics import Iteration
from dopamine_cs.runs.run_settings import RunnerSettings

_SECONDS_BETWEEN_LINES = 60
_FORMAT = "{desc}{percentage:3.0f}% {rate_noinv_fmt}, {remaining} left{postfix}"


def say(text: str) -> None:
    tqdm.write(text)
    sys.stdout.flush()


class Progress:
    """Counts training steps. The time left includes evaluation, since the speed is a long average."""

    def __init__(self, settings: RunnerSettings, warm_up: int):
        self._warm_up = warm_up
        self._total = settings.num_iterations * settings.training_steps
        self._bar: tqdm | None = None
        self._steps = self._first_step = self._evaluation_steps = 0
        self._score = ""
        self._started = self._last_line = math.inf  # Silent until it is shown.

    @contextlib.contextmanager
    def shown(self, history: Sequence[Iteration], steps: int) -> Iterator[None]:
        self._steps = self._first_step = steps
        self._started = self._last_line = time.monotonic()
        if history:
            self._note_score(history[-1]["row"])
        bar_format = _FORMAT.replace("% ", "% |{bar}| ")
        with contextlib.ExitStack() as stack:
            if sys.stderr.isatty():
                options = {"smoothing": 0, "miniters": 0, "leave": False, "dynamic_ncols": True}
                bar = tqdm(total=self._total, initial=steps, unit=" steps", bar_format=bar_format, **options)
                self._bar = stack.enter_context(bar)
            yield

    def trained(self, steps: int) -> None:
        self._steps += steps
        self._evaluation_steps = 0
        self._show(steps, self._score)
        if self._steps == self._warm_up:  # Filling the replay is far faster than what follows.
            self._first_step, self._started = self._steps, time.monotonic()
            if self._bar is not None:
                self._bar.reset()
                self._bar.n = self._bar.initial = self._bar.last_print_n = self._steps

    def evaluated(self, steps: int) -> None:
        self._evaluation_steps += steps
        self._show(0, ", ".join(filter(None, [self._score, f"evaluating: {self._evaluation_steps:,} steps"])))

    def finished_iteration(self, row: dict[str, Any]) -> None:
        self._note_score(row)
        parts = [f"{row['agent_steps']:,} steps", f"{row['updates']:,} updates"]
        if row["eval_episodes"]:
            parts.append(f"{self._score} over {row['eval_episodes']} episodes")
        if row["effective_sample_fraction"] is not None:
            parts.append(f"effective sample fraction {row['effective_sample_fraction']:.2f}")
        say(f"Iteration {row['iteration']}: {', '.join(parts)}, {row['train_steps_per_second']:,.0f} steps/s")
        self._last_line = time.monotonic()

    def _note_score(self, row: dict[str, Any]) -> None:
        if row["eval_episodes"]:
            self._score = f"score {row['eval_average_return']:,.2f}"

    def _show(self, new_steps: int, status: str) -> None:
        now = time.monotonic()
        if self._bar is not None:
            self._bar.set_postfix_str(status, refresh=False)
            self._bar.update(new_steps)
        elif now - self._last_line > _SECONDS_BETWEEN_LINES:
            self._last_line = now
            meter = {"unit": " steps", "bar_format": _FORMAT, "postfix": status, "initial": self._first_step}
            say(tqdm.format_meter(self._steps, self._total, now - self._started, **meter))
