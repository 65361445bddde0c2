"""Iterations of a run: collect, learn, evaluate, record, save."""

import functools
import pathlib
import time
from collections.abc import Sequence

from dopamine_cs.agent import CovariateShiftAgent
from dopamine_cs.base import seeding
from dopamine_cs.base.checkpoints import Manifest
from dopamine_cs.base.stopping import StopRequest
from dopamine_cs.config.loading import Config
from dopamine_cs.environments import evaluation
from dopamine_cs.environments.collector import Collector
from dopamine_cs.environments.task import Environments, Episode
from dopamine_cs.hardware import devices
from dopamine_cs.runs import loggers, summary
from dopamine_cs.runs.folder import RunFolder
from dopamine_cs.runs.history import LEARNING_METRICS, Iteration, average_return
from dopamine_cs.runs.progress import Progress, say
from dopamine_cs.runs.weights import Weights
from dopamine_cs.training.sources import Play


class Runner:
    def __init__(self, config: Config, folder: RunFolder, stop: StopRequest):
        self._config, self._folder, self._stop = config, folder, stop
        self._seed, plan = config.runner.seed, config.plan
        self._threads = config.emulators.num_threads or devices.usable_cores()
        self.agent = CovariateShiftAgent(None, config.task.num_actions, seed=self._seed, plan=plan)
        self.collector = Collector(config.task, plan.layout.lanes, self._threads, self._seed, plan.fixed.reseed_steps)
        self._play = Play(self.collector, self.agent.behaviour, plan.schedule.block_steps, self._seed)
        self._progress = Progress(config.runner, plan.schedule.warm_up)
        self._history: list[Iteration] = []
        self._train_seconds = 0.0  # Of this iteration, over all the processes that worked on it.
        self._saved_at = time.monotonic()

    def run(self, manifest: Manifest | None) -> list[Iteration]:
        if manifest is None:
            self.collector.start()
        else:
            self._restore(manifest)
        with self._progress.shown(self._history, self.agent.steps):
            while (iteration := len(self._history)) < self._config.runner.num_iterations:
                self.train_until((iteration + 1) * self._config.runner.training_steps)
                start = time.perf_counter()
                episodes = self.evaluate(iteration)
                seconds = time.perf_counter() - start
                if episodes:  # Now, so that a report on a run under way has them.
                    summary.baselines_of(self._config, self._folder, self._save_if_due)
                self._record(iteration, episodes, seconds)
        return self._history

    def train_until(self, end: int) -> None:
        def after_block() -> bool:
            self._progress.trained(self._play.block_steps)
            return self._save_is_due()

        while True:
            start = time.perf_counter()
            has_arrived = self.agent.learn_from(self._play, end, after_block)
            self._train_seconds += time.perf_counter() - start
            if has_arrived:
                return
            self._save_and_heed_stop()

    def evaluate(self, iteration: int) -> list[Episode]:
        """It changes nothing that is saved, so an interrupted evaluation simply starts again."""
        if not self._config.runner.evaluation_steps:
            return []

        def on_steps(steps: int) -> None:
            self._progress.evaluated(steps)
            self._save_if_due(steps)

        return evaluation.evaluate(
            self.evaluation_emulators,
            self.agent.predictor.greedy_actions,
            self.agent.settings.epsilon_eval,
            seeding.generator(self._seed, "evaluation", iteration),
            min_steps=self._config.runner.evaluation_steps,
            on_steps=on_steps,
        )

    @functools.cached_property
    def evaluation_emulators(self) -> Environments:
        return self._config.task.environments(self._config.emulators.num_evaluation, self._threads, pausable=True)

    def _record(self, iteration: int, eval_episodes: list[Episode], eval_seconds: float) -> None:
        settings, learned = self._config.runner, dict.fromkeys(LEARNING_METRICS) | self.agent.take_metrics()
        train_episodes, self.collector.episodes = self.collector.episodes, []
        eval_steps = sum(episode.length for episode in eval_episodes)
        played = {
            "iteration": iteration,
            "agent_steps": self.agent.steps,
            "frames": self.agent.steps * self._config.task.frame_skip,
            "train_average_return": average_return(train_episodes),
            "eval_average_return": average_return(eval_episodes),
            "eval_episodes": len(eval_episodes),
            "train_steps_per_second": settings.training_steps / self._train_seconds,
            "eval_steps_per_second": eval_steps / eval_seconds if eval_steps else None,
        }
        row = played | {name: value for name, value in learned.items() if name not in played}
        self._train_seconds = 0.0
        self._history.append(
            Iteration(
                row=row,
                train_episodes=train_episodes,
                eval_episodes=eval_episodes,
                wall_time=time.time(),
                keeps_weights=settings.keeps_weights_of(iteration),
            )
        )
        self._save([self._folder.weights.save(Weights(iteration, *self.agent.weights()))])
        loggers.publish(self._folder, self._history)
        self._folder.weights.prune(iteration, self._keeps_weights_of)
        self._progress.finished_iteration(row)
        if len(self._history) < settings.num_iterations:
            self._stop.raise_if_made()

    def _keeps_weights_of(self, iteration: int) -> bool:
        return self._history[iteration]["keeps_weights"] or self._config.runner.keeps_weights_of(iteration)

    def _save_is_due(self) -> bool:
        return bool(self._stop.signal) or time.monotonic() - self._saved_at > self._config.runner.checkpoint_seconds

    def _save_if_due(self, steps: int) -> None:
        if self._save_is_due():
            self._save_and_heed_stop()

    def _save_and_heed_stop(self) -> None:
        self._save()
        self._stop.raise_if_made()

    def _save(self, attached: Sequence[pathlib.Path] = ()) -> None:
        state = {"collector": self.collector.snapshot(), "train_seconds": self._train_seconds}
        self.agent.save(self._folder.checkpoints, state, {"history": self._history}, attached)
        self._saved_at = time.monotonic()

    def _restore(self, manifest: Manifest) -> None:
        state = self.agent.restore(self._folder.checkpoints, manifest)
        self._history, self._train_seconds = manifest["summary"]["history"], state["train_seconds"]
        say(f"Continuing from step {self.agent.steps:,}, in iteration {len(self._history)}.")
        if not self.collector.restore(state["collector"], self._stop.raise_if_made):
            say(
                f"{self._config.game} does not repeat from its seed, so its episodes are cut where the run stopped, "
                "and new ones begin. From here the data differs from that of an undisturbed run."
            )
        self._saved_at = time.monotonic()
