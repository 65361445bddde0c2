"""The measurements of benchmark.py on small networks, which it runs as `benchmark_small.py DEVICE GAME CASE ...`."""
# ruff: noqa: E402 - the device must be chosen before TensorFlow is imported.

import json
import logging
import pathlib
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

from dopamine_cs.hardware import devices

DEVICE, GAME = devices.select(sys.argv[1]), sys.argv[2]

import gin
import numpy as np
import tensorflow as tf

from dopamine_cs.datasets import writing
from dopamine_cs.datasets.playing import Player, Playing
from dopamine_cs.hardware.compiling import compiled, in_sequence
from dopamine_cs.runs import configuring
from dopamine_cs.studies import timing
from dopamine_cs.studies.timing import SHORT_WARM_UP, seconds

Samples = dict[str, list[float]]
MINATAR, WARM_UP, STEPS, REPLAY = "MinAtar/Breakout-v1", 4000, 8000, 100_000
PAPER = [
    "CovariateShiftAgent.network = @MinAtarNetwork",
    "CovariateShiftAgent.target_update_period = 4000",
    f"CovariateShiftAgent.replay_capacity = {REPLAY}",
    f"CovariateShiftAgent.min_replay_history = {WARM_UP}",
    "Runner.training_steps = 200000",
]


def jax_agent() -> Samples:
    """Dopamine's Rainbow as plain C51, with its faster, uniform sampler and no compression."""
    import jax
    from dopamine.discrete_domains import atari_lib
    from dopamine.jax.agents.dqn.dqn_agent import JaxDQNAgent
    from dopamine.jax.agents.rainbow.rainbow_agent import JaxRainbowAgent
    from flax import linen

    class PaperNetwork(linen.Module):
        num_actions: int
        num_atoms: int

        @linen.compact
        def __call__(self, x: Any, support: Any) -> Any:
            x = linen.relu(linen.Conv(16, (3, 3), padding="VALID")(x.reshape(10, 10, -1).astype("float32")))
            x = linen.Dense(self.num_actions * self.num_atoms)(linen.relu(linen.Dense(128)(x.reshape(-1))))
            probabilities = linen.softmax(logits := x.reshape(self.num_actions, self.num_atoms))
            return atari_lib.RainbowNetworkType((support * probabilities).sum(axis=1), logits, probabilities)

    class Agent(JaxRainbowAgent):
        _build_replay_buffer = JaxDQNAgent._build_replay_buffer

    task = configuring.load_task([], [], MINATAR, False).task
    gin.parse_config(
        [f"ReplayBuffer.max_capacity = {REPLAY}", "ReplayBuffer.batch_size = 32", "ReplayBuffer.compress = False"]
    )
    settings = {
        "min_replay_history": 400,
        "target_update_period": 4000,
        "epsilon_train": 1.0,
        "replay_scheme": "uniform",
    }
    agent = Agent(task.num_actions, task.frame_shape, np.dtype(bool), 1, PaperNetwork, seed=0, **settings)
    env = task.spec.make()  # type: ignore[attr-defined]

    def play(steps: int) -> float:
        start = agent.training_steps
        while agent.training_steps < start + steps:
            observation, reward, is_over, *_ = env.step(int(agent.begin_episode(env.reset()[0])))
            while not is_over:
                observation, reward, is_over, *_ = env.step(int(agent.step(reward, observation)))
            agent.end_episode(reward)
        return agent.training_steps - start

    def rate(work: Callable[[], float]) -> float:
        start, done = time.perf_counter(), work()
        jax.block_until_ready(agent.online_params)
        return done / (time.perf_counter() - start)

    logging.disable()  # Its sampler warns at every step.
    play(1000)
    samples = {"play": [rate(lambda: play(STEPS // 2))]}
    agent.update_period = 1
    return samples | {"data": [rate(lambda: len([agent._train_step() for _ in range(STEPS // 4)]))]}


def minatar(method: str) -> Samples:
    """Steps a second of its own play, and updates a second on a data set."""

    def rate(config: Any) -> float:
        with timing.started_runner(config) as runner:
            timing.compile_training(runner)
            return timing.training_rate(runner, 2 * STEPS // config.plan.schedule.block_steps)

    with tempfile.TemporaryDirectory() as folder:
        config = timing.load([method], PAPER, MINATAR)
        writing.write(pathlib.Path(folder), Playing(config, Player(), REPLAY, 0, lambda: None), lambda rows: None)
        return {
            "play": [rate(config)],
            "data": [rate(timing.load([method], [*PAPER, f"Dataset.path = {folder!r}"], MINATAR)) / 4],
        }


def small() -> Samples:
    """Beside the same layers, the target network's too, and Adam, on one batch of ready inputs."""
    sizes = ["batch_size = 128", "update_period = 16", "weight_averaging_period = 0", "update_horizon = 3"]
    config = timing.load(
        ["uncorrected.gin", "small.gin"], [SHORT_WARM_UP, *(f"CovariateShiftAgent.{s}" for s in sizes)], GAME
    )
    with timing.started_runner(config) as runner:
        timing.compile_training(runner)
        trainer = runner.agent.trainer
    online, target, optimizer = trainer.learner.online, trainer.learner.target, trainer.learner.optimizer
    inputs, updates = (
        tf.Variable(tf.random.normal([128, 42, 42, 4]), trainable=False),
        trainer.schedule.updates_per_block,
    )

    def outputs(network: Any) -> tf.Tensor:
        return network.value_head(network.flatten(network.main_torso.conv2(network.main_torso.conv1(inputs))))

    def update(weight: tf.Tensor) -> tf.Tensor:
        wanted = outputs(target.network)
        with tf.GradientTape() as tape:
            loss = weight * tf.reduce_mean(tf.square(outputs(online.network) - wanted))
        optimizer.apply(tape.gradient(loss, optimizer.weights))
        return loss

    alone = compiled(lambda weights: in_sequence(update, weights), DEVICE.is_gpu)
    blocks = {
        "ours": lambda: trainer.programs.learn(*trainer.learn_arguments())["value_loss"].numpy(),
        "alone": lambda: alone(tf.ones(updates)).numpy(),
    }
    turns = [{name: seconds(block) * 1e3 / updates for name, block in blocks.items()} for _ in range(11)]
    times = {f"SmallNetwork's update, {name}, ms": [turn[name] for turn in turns[1:]] for name in blocks}
    return times | {"the first over the second, in turns": [turn["ours"] / turn["alone"] for turn in turns[1:]]}


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[3]](*sys.argv[4:])))
