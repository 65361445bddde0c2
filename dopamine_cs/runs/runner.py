"""Iterations of a run: collect, learn, evaluate, record, save."""

import functools
import pathlib
import time
from collections.abc import Sequence

from dopamine_cs.base import seeding
from dopamine_cs.base.checkpoints import Manifest
from dopamine_cs.base.stopping import StopRequest
from dopamine_cs.config.loading import Config
from dopamine_cs.environments import evaluation
from dopamine_cs.environments.task import Environments, Episode
from dopamine_cs.hardware import devices
from dopamine_cs.runs import log_files, starting, summary
from dopamine_cs.runs.delivery import Deliver
from dopamine_cs.runs.experience import OwnPlay, StoredPlay
from dopamine_cs.runs.folder import RunFolder
from dopamine_cs.runs.history import LEARNING_METRICS, Iteration, average_return
from dopamine_cs.runs.progress import Progress, say
from dopamine_cs.runs.weights import Weights


class Runner:
    def __init__(self, config: Config, folder: RunFolder, stop: StopRequest):
        self.experience = (StoredPlay if config.origin.data else OwnPlay)(config, folder, stop)
        self.config, self._folder, self._stop = config.with_plan(self.experience.plan), folder, stop
        self.agent, self._seed = self.experience.agent, config.runner.seed
        self._threads = config.emulators.num_threads or devices.usable_cores()
        schedule = config.plan.schedule
        self._progress = Progress(
            config.runner, schedule.warm_up, schedule.update_period if config.origin.data else None
        )
        self._history: list[Iteration] = []
        self._train_seconds = 0.0  # Of this iteration, over all the processes that worked on it.
        self._saved_at = time.monotonic()

    def run(self, manifest: Manifest | None, deliver: Deliver = lambda rows: None) -> list[Iteration]:
        if manifest is None:
            self._start()
        else:
            self._restore(manifest)
        with self._progress.shown(self._history, self.agent.steps):
            while (iteration := len(self._history)) < self.config.runner.num_iterations:
                self.train_until((iteration + 1) * self.config.runner.training_steps)
                start = time.perf_counter()
                episodes = self.evaluate(iteration)
                seconds = time.perf_counter() - start
                if episodes:  # Now, so that a report on a run under way has them.
                    summary.baselines_of(self.config, self._folder, self._save_if_due)
                self._record(iteration, episodes, seconds)
                deliver(item["row"] for item in self._history)
                if len(self._history) < self.config.runner.num_iterations:
                    self._stop.raise_if_made()
        return self._history

    def train_until(self, end: int) -> None:
        scheme = self.agent.trainer.scheme
        while scheme.next_revision < end:
            self._learn_until(scheme.next_revision)
            start = time.perf_counter()
            scheme.revise(lambda: self._save_if_due(0))
            self._train_seconds += time.perf_counter() - start
        self._learn_until(end)

    def _learn_until(self, end: int) -> None:
        def after_block() -> bool:
            self._progress.trained(self.config.plan.schedule.block_steps)
            return self._save_is_due()

        while True:
            start = time.perf_counter()
            has_arrived = self.agent.learn_from(self.experience.source, end, after_block)
            self._train_seconds += time.perf_counter() - start
            if has_arrived:
                return
            self._save_and_heed_stop()

    def evaluate(self, iteration: int) -> list[Episode]:
        """It changes nothing that is saved, so an interrupted evaluation simply starts again."""
        if not self.config.runner.evaluation_steps:
            return []

        def on_steps(steps: int) -> None:
            self._progress.evaluated(steps)
            self._save_if_due(steps)

        return evaluation.evaluate(
            self.evaluation_emulators,
            self.agent.predictor.greedy_actions,
            self.agent.settings.epsilon_eval,
            seeding.generator(self._seed, "evaluation", iteration),
            min_steps=self.config.runner.evaluation_steps,
            on_steps=on_steps,
        )

    @functools.cached_property
    def evaluation_emulators(self) -> Environments:
        return self.config.task.environments(self.config.emulators.num_evaluation, self._threads, pausable=True)

    def _record(self, iteration: int, eval_episodes: list[Episode], eval_seconds: float) -> None:
        settings, learned = self.config.runner, dict.fromkeys(LEARNING_METRICS) | self.agent.take_metrics()
        steps, train_episodes, own_metrics = self.experience.take_iteration()
        eval_steps = sum(episode.length for episode in eval_episodes)
        played = {
            "iteration": iteration,
            "agent_steps": steps,
            "frames": steps * self.config.task.frame_skip,
            "train_average_return": average_return(train_episodes),
            "eval_average_return": average_return(eval_episodes),
            "eval_episodes": len(eval_episodes),
            "train_steps_per_second": settings.training_steps / self._train_seconds,
            "eval_steps_per_second": eval_steps / eval_seconds if eval_steps else None,
        }
        row = played | {name: value for name, value in learned.items() if name not in played} | own_metrics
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
        log_files.publish(self._folder, self._history)
        self._folder.weights.prune(iteration, self._keeps_weights_of)
        self._progress.finished_iteration(row)

    def _keeps_weights_of(self, iteration: int) -> bool:
        return self._history[iteration]["keeps_weights"] or self.config.runner.keeps_weights_of(iteration)

    def _save_is_due(self) -> bool:
        return bool(self._stop.signal) or time.monotonic() - self._saved_at > self.config.runner.checkpoint_seconds

    def _save_if_due(self, steps: int) -> None:
        if self._save_is_due():
            self._save_and_heed_stop()

    def _save_and_heed_stop(self) -> None:
        self._save()
        self._stop.raise_if_made()

    def _save(self, attached: Sequence[pathlib.Path] = ()) -> None:
        own = {"train_seconds": self._train_seconds, "inherited": self.agent.trainer.learner.online.inherited_torsos}
        state = self.experience.snapshot() | own
        self.agent.save(self._folder.checkpoints, state, {"history": self._history}, attached)
        self._saved_at = time.monotonic()

    def _restore(self, manifest: Manifest) -> None:
        state = self.agent.restore(self._folder.checkpoints, manifest)
        self._history, self._train_seconds = manifest["summary"]["history"], state["train_seconds"]
        self.agent.trainer.learner.online.inherited_torsos = state.get("inherited", [])
        at = f"update {self.agent.trainer.updates:,}" if self.config.origin.data else f"step {self.agent.steps:,}"
        say(f"Continuing from {at}, in iteration {len(self._history)}.")
        self.experience.restore(state)
        self._saved_at = time.monotonic()

    def _start(self) -> None:
        self.experience.start()
        if self.config.origin.start:
            say(starting.take_weights(self.agent.trainer.learner.online, self.config))
            self.agent.trainer.learner.sync_all()
            self._save()  # From here on it does without the other run.
