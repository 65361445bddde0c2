"""Whether the ratio head notices how far off-policy its data is (thesis, section 6.4)."""

import dataclasses
import functools
import pathlib
import tempfile
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
import tensorflow as tf
from matplotlib.figure import Figure

from dopamine_cs import devices, memory, policies, seeding
from dopamine_cs.assembly import build_trainer
from dopamine_cs.checks import Count, Range, require
from dopamine_cs.environments.collector import Collector
from dopamine_cs.experiments.outputs import Outputs
from dopamine_cs.learning.learner import highest_value
from dopamine_cs.learning.model import Model
from dopamine_cs.runs.checkpoints import Checkpoints
from dopamine_cs.runs.progress import say
from dopamine_cs.saved_agent import SavedAgent
from dopamine_cs.schedule import round_up

Epsilon = Annotated[float, Range(0, 1, excludes_low=True)]
_POINTS = 25  # On each curve.
_MEASURES = {"off_policyness": "Off-policyness", "normalized_off_policyness": "The same, of c over its mean"}


class HeadTraining:
    """The agent's ratio head, learning from an empty replay while everything else stays frozen."""

    def __init__(self, agent: SavedAgent, target_epsilon: float, total_steps: int, seed: int):
        self._agent, self._seed, config = agent, seed, agent.config
        block = config.schedule.block_steps
        warm_up = round_up(2 * config.task.lanes, block)
        settings = dataclasses.replace(
            config.agent,
            quotient_epsilon=target_epsilon,
            replay_scheme="uniform",
            entry_priority="ratio",
            update_horizon=1,
            weight_averaging_period=0,
            min_replay_history=warm_up,
            replay_capacity=min(config.agent.replay_capacity, total_steps + 8 * warm_up),
        )
        self.starts_afresh = False
        with config.applied():
            memory.require_fit_here(settings.plan(config.task)[1])
            self.trainer = build_trainer(settings, config.task, seed, memory.on_gpu(), self._greedy, self._take_weights)
        self.collector = Collector(config.protocol, config.task.lanes, devices.usable_cores(), seed)

    def train(self, steps: int, epsilon: float) -> list[dict[str, Any]]:
        """Returns the points of a curve."""
        trainer, task = self.trainer, self._agent.config.task
        block, epsilons, points = trainer.schedule.block_steps, np.full(task.lanes, epsilon), []

        def greedy(lanes: np.ndarray) -> np.ndarray:
            return self._agent.greedy_actions(self.collector.states(lanes))

        blocks = round_up(steps, block) // block
        for remaining in reversed(range(blocks)):
            rng = seeding.generator(self._seed, "behaviour", trainer.steps)
            behave = functools.partial(policies.behave, greedy, epsilons, task.num_actions, rng)
            trainer.add(trainer.replay.encoder.encode(self.collector.collect(block // task.lanes, behave)))
            trainer.learn()
            if remaining % max(1, blocks // _POINTS) == 0 and trainer.updates:
                metrics, frames = trainer.take_metrics(), trainer.steps * self._agent.config.protocol.frame_skip
                points.append({"frames": frames} | {name: metrics[name] for name in ("ratio_mean", *_MEASURES)})
                say(f"Epsilon {epsilon}, {frames:,} frames: off-policyness {metrics['off_policyness']:.3f}")
        return points

    def _greedy(self, states: tf.Tensor, q_values: tf.Tensor) -> tf.Tensor:
        """The policy that collects the data, which for averaged weights is not the frozen online network's."""
        acting = self._agent.acting_model
        return highest_value(states, q_values if acting is self._agent.model else acting.q_values(states))

    def _take_weights(self, model: Model) -> None:
        saved = self._agent.model
        self.starts_afresh = not np.array_equal(_support(saved), _support(model))
        fresh = {id(variable) for variable in model.ratio_variables} if self.starts_afresh else set()
        for variable, trained in zip(model.variables, saved.variables, strict=True):
            if id(variable) not in fresh:
                variable.assign(trained)
        model.only_ratio_learns = True


def study(
    agent: SavedAgent,
    outputs: Outputs,
    on_policy_frames: float,
    off_policy_frames: float,
    epsilons: Sequence[float],
    target_epsilon: float,
    seed: int,
) -> None:
    skip = agent.config.protocol.frame_skip
    on_steps = round_up(require("--on_policy_frames", on_policy_frames, Count), skip) // skip
    off_steps = round_up(require("--off_policy_frames", off_policy_frames, Count), skip) // skip
    epsilons = [require("--epsilons", epsilon, Epsilon) for epsilon in epsilons]
    start = functools.partial(
        HeadTraining, agent, require("--target_epsilon", target_epsilon, Epsilon), on_steps + off_steps, seed
    )
    training = start()
    if training.starts_afresh:
        say(f"The support changes at quotient_epsilon {target_epsilon}, so the ratio head starts afresh.")
    training.collector.start()
    on_policy, branches = training.train(on_steps, target_epsilon), {}
    with tempfile.TemporaryDirectory(dir=outputs.folder) as folder:
        checkpoints = Checkpoints(pathlib.Path(folder))
        manifest = checkpoints.verified(checkpoints.save(training.trainer, training.collector.snapshot(), {}))
        for epsilon in epsilons:
            training = start()
            training.collector.restore(checkpoints.restore(manifest, training.trainer))
            branches[epsilon] = training.train(off_steps, epsilon)
    numbers = {"target_epsilon": target_epsilon, "head_started_afresh": training.starts_afresh}
    outputs.numbers("off_policyness", numbers | {"on_policy": on_policy, "by_epsilon": branches})
    outputs.figure("off_policyness", _plot(agent.config.game, on_policy, branches))


def _support(model: Model) -> np.ndarray:
    ratio_model = model.required_ratio_model()
    return ratio_model.distribution(ratio_model.initial_outputs()[None].astype(np.float32))[0].numpy()


def _plot(game: str, on_policy: list[dict], branches: dict[float, list[dict]]) -> Figure:
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    curves = {"On-policy": on_policy} | {f"ε = {e:g}": on_policy[-1:] + points for e, points in branches.items()}
    for axes, (measure, label) in zip(figure.subplots(1, 2), _MEASURES.items(), strict=True):
        for name, points in curves.items():
            axes.plot([point["frames"] / 1e6 for point in points], [point[measure] for point in points], label=name)
        axes.set(title=game, xlabel="Frames (millions)", ylabel=label)
    axes.legend()
    return figure
