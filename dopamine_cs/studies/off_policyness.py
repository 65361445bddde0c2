"""Whether the ratio head notices how far off-policy its data is (thesis, section 6.4)."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from matplotlib.figure import Figure

from dopamine_cs.base.checks import Count, Range, require
from dopamine_cs.config.plan import make_plan, round_up
from dopamine_cs.environments.collector import Collector
from dopamine_cs.hardware import devices, memory
from dopamine_cs.learning.learner import highest
from dopamine_cs.learning.model import Model
from dopamine_cs.runs.progress import say
from dopamine_cs.studies.outputs import Outputs
from dopamine_cs.studies.saved_agent import SavedAgent
from dopamine_cs.training import loop
from dopamine_cs.training.assembly import build_trainer, fresh_model
from dopamine_cs.training.sources import Behaviour, Play

Epsilon = Annotated[float, Range(0, 1, excludes_low=True)]
_POINTS = 25  # On each curve.
_MEASURES = {"off_policyness": "Off-policyness", "normalized_off_policyness": "The same, of c over its mean"}


class HeadTraining:
    """The agent's ratio head, learning from an empty replay while everything else stays frozen."""

    def __init__(self, agent: SavedAgent, target_epsilon: float, total_steps: int, seed: int):
        self._agent, self._seed, saved = agent, seed, agent.config.plan
        lanes, fixed = saved.layout.lanes, saved.fixed
        warm_up = round_up(2 * lanes, saved.schedule.block_steps)
        settings = dataclasses.replace(
            saved.settings,
            quotient_epsilon=target_epsilon,
            replay_scheme="uniform",
            entry_priority="ratio",
            update_horizon=1,
            weight_averaging_period=0,
            min_replay_history=warm_up,
            replay_capacity=min(saved.settings.replay_capacity, total_steps + 8 * warm_up),
        )
        if target_epsilon != saved.settings.quotient_epsilon:
            fixed = dataclasses.replace(fixed, ratio_range=None)
        plan = make_plan(settings, saved.task, lanes, saved.schedule.iteration_steps, fixed)
        memory.require_fit_here(plan.layout)
        model = fresh_model(plan, seed)
        self.starts_afresh = not np.array_equal(_support(agent.model), _support(model))
        for name in model.variables.keys() - (model.ratio_variables if self.starts_afresh else ()):
            model.variables[name].assign(agent.model.variables[name])
        model.has_frozen_torso = True
        self.trainer = build_trainer(
            plan, seed, memory.on_gpu(), model, lambda s: highest(agent.acting_model.q_values(s))
        )
        self.collector = Collector(plan.task, lanes, devices.usable_cores(), seed, fixed.reseed_steps)

    def train(self, steps: int, epsilon: float) -> list[dict[str, Any]]:
        """Returns the points of a curve."""
        trainer, task, points = self.trainer, self._agent.config.task, []
        block = trainer.schedule.block_steps
        play = Play(
            self.collector, Behaviour(self._agent.greedy_actions, task.num_actions, (epsilon,)), block, self._seed
        )
        blocks = round_up(steps, block) // block
        for until in reversed(range(trainer.steps + blocks * block, trainer.steps, -block * max(1, blocks // _POINTS))):
            loop.feed(trainer, play, until)
            if trainer.updates:
                metrics, frames = trainer.take_metrics(), trainer.steps * task.frame_skip
                points.append({"frames": frames} | {name: metrics[name] for name in ("ratio_mean", *_MEASURES)})
                say(f"Epsilon {epsilon}, {frames:,} frames: off-policyness {metrics['off_policyness']:.3f}")
        return points


def study(
    agent: SavedAgent,
    outputs: Outputs,
    on_policy_frames: float,
    off_policy_frames: float,
    epsilons: Sequence[float],
    target_epsilon: float,
    seed: int,
) -> None:
    skip = agent.config.task.frame_skip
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
    state, chunks, lanes = (
        training.trainer.snapshot(),
        training.trainer.replay.take_unsaved(),
        training.collector.snapshot(),
    )
    for epsilon in epsilons:
        training = start()
        training.trainer.restore(state, chunks)
        training.collector.restore(lanes)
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
