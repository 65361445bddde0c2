"""Iterations of a run: collect, learn, evaluate, record, save."""

import concurrent.futures
import functools
import pathlib
import time
from collections.abc import Sequence

import numpy as np

from dopamine_cs import devices, seeding
from dopamine_cs.agent import CovariateShiftAgent
from dopamine_cs.environments import evaluation
from dopamine_cs.environments.collector import Collector
from dopamine_cs.environments.emulators import Emulators, Episode
from dopamine_cs.learning.model import read_variables
from dopamine_cs.runs import metrics
from dopamine_cs.runs.checkpoints import Manifest
from dopamine_cs.runs.config import Config
from dopamine_cs.runs.folder import RunFolder
from dopamine_cs.runs.progress import Progress, say
from dopamine_cs.runs.weights import Weights
from dopamine_cs.steps import Steps
from dopamine_cs.stopping import StopRequest


class Runner:
    """Use it inside `config.applied()`."""

    def __init__(self, config: Config, folder: RunFolder, stop: StopRequest):
        self._config, self._folder, self._stop = config, folder, stop
        self._seed = config.runner.seed
        self._threads = config.emulators.num_threads or devices.usable_cores()
        self.agent = CovariateShiftAgent(None, config.task.num_actions, seed=self._seed, task=config.task)
        self._trainer = self.agent.trainer
        self.collector = Collector(config.protocol, config.task.lanes, self._threads, self._seed)
        self.progress = Progress(config.runner, config.schedule.warm_up)
        self._history: list[metrics.Iteration] = []
        self._train_seconds = 0.0  # Of this iteration, over all the processes that worked on it.
        self._saved_at = time.monotonic()

    def run(self, manifest: Manifest | None) -> list[metrics.Iteration]:
        if manifest is None:
            self.collector.start()
        else:
            self._restore(manifest)
        with self.progress.shown(self._history, self._trainer.steps):
            while (iteration := len(self._history)) < self._config.runner.num_iterations:
                self.train_until((iteration + 1) * self._config.runner.training_steps)
                start = time.perf_counter()
                episodes = self.evaluate(iteration)
                self._record(iteration, episodes, time.perf_counter() - start)
        return self._history

    def train_until(self, end: int) -> None:
        """Learns from one block while a thread collects the next, unless collecting needs the network."""
        trainer, block_steps = self._trainer, self._config.schedule.block_steps
        waiting: list[Steps] = []

        def store_waiting() -> None:
            while waiting:
                trainer.add(trainer.replay.encoder.encode(waiting.pop()))

        with concurrent.futures.ThreadPoolExecutor(1) as thread:
            for step in range(trainer.steps, end, block_steps):
                start = time.perf_counter()
                ahead = thread.submit(self._collect, step) if self._plays_randomly(step + block_steps) else None
                store_waiting()
                trainer.learn()
                waiting.append(ahead.result() if ahead else self._collect(step))
                self._train_seconds += time.perf_counter() - start
                self.progress.trained(block_steps)
                if self._save_is_due():
                    store_waiting()  # Its updates stay owed, which makes stopping quicker.
                    self._save_and_heed_stop()
        start = time.perf_counter()
        store_waiting()
        trainer.learn()
        self._train_seconds += time.perf_counter() - start

    def evaluate(self, iteration: int) -> list[Episode]:
        """It changes nothing that is saved, so an interrupted evaluation simply starts again."""
        if not self._config.runner.evaluation_steps:
            return []

        def on_steps(steps: int) -> None:
            self.progress.evaluated(steps)
            if self._save_is_due():
                self._save_and_heed_stop()

        return evaluation.evaluate(
            self.evaluation_emulators,
            self.agent.predictor.greedy_actions,
            self._config.agent.epsilon_eval,
            seeding.generator(self._seed, "evaluation", iteration),
            min_steps=self._config.runner.evaluation_steps,
            on_steps=on_steps,
        )

    @functools.cached_property
    def evaluation_emulators(self) -> Emulators:
        return Emulators(self._config.protocol, self._config.emulators.num_evaluation, self._threads, pausable=True)

    def _plays_randomly(self, step: int) -> bool:
        """Epsilon never rises, so this holds for all earlier steps too."""
        return bool((self.agent.behaviour_epsilons(step, np.arange(self._config.task.lanes)) == 1).all())

    def _collect(self, step: int) -> Steps:
        lanes, block_steps = self._config.task.lanes, self._config.schedule.block_steps
        rng = seeding.generator(self._seed, "behaviour", step)
        tick_steps = iter(range(step, step + block_steps, lanes))

        def behave() -> tuple[np.ndarray, np.ndarray]:
            epsilons = self.agent.behaviour_epsilons(next(tick_steps), np.arange(lanes))
            return self.agent.behave(self.collector.states, epsilons, rng)

        return self.collector.collect(block_steps // lanes, behave, blind=self._plays_randomly(step + block_steps))

    def _record(self, iteration: int, eval_episodes: list[Episode], eval_seconds: float) -> None:
        trainer, settings = self._trainer, self._config.runner
        train_episodes, self.collector.episodes = self.collector.episodes, []
        eval_steps = sum(episode.length for episode in eval_episodes)
        row = {
            "iteration": iteration,
            "agent_steps": trainer.steps,
            "frames": trainer.steps * self._config.protocol.frame_skip,
            "updates": trainer.updates,
            "train_average_return": metrics.average_return(train_episodes),
            "eval_average_return": metrics.average_return(eval_episodes),
            "eval_episodes": len(eval_episodes),
            **dict.fromkeys(metrics.LEARNING_METRICS),
            **trainer.take_metrics(),
            "replay_frames": trainer.replay.stored,
            "replay_bytes": trainer.replay.bytes_in_use,
            "train_steps_per_second": settings.training_steps / self._train_seconds,
            "eval_steps_per_second": eval_steps / eval_seconds if eval_steps else None,
        }
        self._train_seconds = 0.0
        self._history.append(
            metrics.Iteration(
                row=row,
                train_episodes=train_episodes,
                eval_episodes=eval_episodes,
                wall_time=time.time(),
                keeps_weights=settings.keeps_weights_of(iteration),
            )
        )
        trainer.require_finite_weights()
        learner = trainer.learner
        average = read_variables(learner.average.model.variables) if learner.average else None
        self._save([self._folder.weights.save(Weights(iteration, read_variables(learner.online.variables), average))])
        metrics.publish(self._folder, self._history)
        self._folder.weights.prune(iteration, self._keeps_weights_of)
        self.progress.finished_iteration(row)
        if len(self._history) < settings.num_iterations:
            self._stop.raise_if_made()

    def _keeps_weights_of(self, iteration: int) -> bool:
        return self._history[iteration]["keeps_weights"] or self._config.runner.keeps_weights_of(iteration)

    def _save_is_due(self) -> bool:
        return bool(self._stop.signal) or time.monotonic() - self._saved_at > self._config.runner.checkpoint_seconds

    def _save_and_heed_stop(self) -> None:
        self._save()
        self._stop.raise_if_made()

    def _save(self, attached: Sequence[pathlib.Path] = ()) -> None:
        state = {"collector": self.collector.snapshot(), "train_seconds": self._train_seconds}
        self._folder.checkpoints.save(self._trainer, state, {"history": self._history}, attached)
        self._saved_at = time.monotonic()

    def _restore(self, manifest: Manifest) -> None:
        state = self._folder.checkpoints.restore(manifest, self._trainer)
        self._history, self._train_seconds = manifest["summary"]["history"], state["train_seconds"]
        say(f"Continuing from step {self._trainer.steps:,}, in iteration {len(self._history)}.")
        self.collector.restore(state["collector"], self._stop.raise_if_made)
        self._saved_at = time.monotonic()
