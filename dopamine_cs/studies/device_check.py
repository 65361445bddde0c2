"""Whether the compiled programs give the CPU's results on this device, and what a full run will cost."""

import pathlib
import tempfile
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from dopamine_cs.agent import CovariateShiftAgent
from dopamine_cs.base.checkpoints import Checkpoints
from dopamine_cs.base.errors import RunError
from dopamine_cs.base.steps import Chunk
from dopamine_cs.config.loading import Config
from dopamine_cs.environments import evaluation
from dopamine_cs.hardware import devices, memory
from dopamine_cs.runs.progress import say
from dopamine_cs.studies import timing
from dopamine_cs.training.trainer import Trainer

# Rounding differs between devices, and a block's updates amplify it. A wrong program is off by about 1.
_LOSS_TOLERANCE, _WEIGHT_TOLERANCE = 0.01, 0.2
_WARM_UP_BLOCKS, _TIMED_SECONDS = 4, 20


def check(
    files: Sequence[str], bindings: Sequence[str], game: str | None, use_stored_code: bool, device: devices.Device
) -> None:
    full = timing.load(files, bindings, game, use_stored_code)
    memory.require_fit_here(full.plan.layout)
    say(f"Device: {device.description}" + ("" if device.is_gpu else ". With no GPU, XLA on the CPU stands in for one."))
    warm_up = min(full.plan.schedule.warm_up, _WARM_UP_BLOCKS * full.plan.schedule.block_steps)
    evaluation_steps = min(full.runner.evaluation_steps, 40_000 if device.is_gpu else 6000)
    shorter = [f"CovariateShiftAgent.min_replay_history = {warm_up}", f"Runner.evaluation_steps = {evaluation_steps}"]
    settings = timing.load(files, [*bindings, *shorter], game, use_stored_code)

    with timing.started_runner(settings) as runner:
        runner.train_until(settings.plan.schedule.block_steps)
        runner.agent.trainer.replay.frames.reserve()  # Shows that the whole replay fits.
        timing.compile_training(runner)
        chunks = list(runner.agent.trainer.replay.unsaved)
        blocks = round(_TIMED_SECONDS * timing.training_rate(runner, 1) / settings.plan.schedule.block_steps)
        training_rate = timing.training_rate(
            runner, min(max(blocks, 1), full.runner.training_steps // settings.plan.schedule.block_steps)
        )
        lengths = [episode.length for episode in runner.evaluate(0)]  # This also compiles acting.
        evaluation_rate = timing.evaluation_rate(runner, 1)
        _compare_with_the_cpu(settings, chunks[: warm_up // settings.plan.schedule.block_steps + 1])
        _save_and_resume(settings, runner.agent)

    def hours(game_lengths: Sequence[int]) -> str:
        lanes, least = full.emulators.num_evaluation, full.runner.evaluation_steps
        evaluating = evaluation.expected_steps(game_lengths, lanes, least) / evaluation_rate if least else 0
        return f"{(full.runner.training_steps / training_rate + evaluating) * full.runner.num_iterations / 3600:,.1f}"

    say(f"Steps a second: {training_rate:,.0f} in training, {evaluation_rate:,.0f} in evaluation.")
    say(
        f"A full run of {full.game} will take about {hours(lengths)} hours, "
        f"and {memory.needed_bytes(full.plan.layout) / 1e9:.1f} GB of the device's memory."
    )
    if lengths:
        say(
            f"That is with games of {np.mean(lengths):,.0f} steps, as now. If the agent comes to play each to the time "
            f"limit, it will take {hours([full.runner.max_steps_per_episode])} hours."
        )


def _compare_with_the_cpu(settings: Config, chunks: Sequence[Chunk]) -> None:
    def one_block(xla: bool) -> tuple[dict[str, float], np.ndarray]:
        trainer = timing.trainer_with(chunks, settings, xla)
        before = _weights(trainer)
        metrics = trainer.programs.learn(*trainer.learn_arguments())
        return {name: float(metrics[name]) for name in metrics if name.endswith("loss")}, _weights(trainer) - before

    tf32 = tf.config.experimental.tensor_float_32_execution_enabled()
    tf.config.experimental.enable_tensor_float_32_execution(False)
    try:
        losses, change = one_block(xla=True)
        with tf.device("CPU"):
            cpu_losses, cpu_change = one_block(xla=False)
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(tf32)
    loss_error = max(abs(losses[name] / cpu_losses[name] - 1) for name in losses)
    weight_error = np.linalg.norm(change - cpu_change) / np.linalg.norm(cpu_change)
    errors = f"relative error {loss_error:.1e} in the losses, {weight_error:.1e} in the change of the weights"
    if not (loss_error < _LOSS_TOLERANCE and weight_error < _WEIGHT_TOLERANCE):
        raise RunError(f"A block of updates does not agree with the CPU's: {errors}.")
    say(f"A block of updates agrees with the CPU's: {errors}.")


def _save_and_resume(settings: Config, agent: CovariateShiftAgent) -> None:
    other = CovariateShiftAgent(None, agent.num_actions, plan=settings.plan)
    with tempfile.TemporaryDirectory() as folder:
        checkpoints = Checkpoints(pathlib.Path(folder))
        other.restore(checkpoints, checkpoints.verified(agent.save(checkpoints, {}, {})))
    trainer, resumed = agent.trainer, other.trainer
    slots = trainer.replay.draw_uniformly(np.random.default_rng(0), 256)
    saved, restored = (tf.nest.flatten([each.snapshot(), each.programs.states(slots)]) for each in (trainer, resumed))
    if not all(map(np.array_equal, saved, restored)):
        raise RunError("A checkpoint did not restore what was saved.")
    say("A checkpoint restores the networks, the optimiser, the priorities and the frames exactly.")


def _weights(trainer: Trainer) -> np.ndarray:
    return np.concatenate(
        [variable.numpy().ravel() for variable in trainer.learner.online.trainable_variables.values()]
    )
