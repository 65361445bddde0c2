"""The measurements of benchmark.py, which runs each as `benchmark_cases.py DEVICE GAME CASE ...`."""
# ruff: noqa: E402 - the device must be chosen before TensorFlow is imported.

import json
import os
import pathlib
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any, cast

from dopamine_cs.hardware import devices

DEVICE, GAME = devices.select(sys.argv[1]), sys.argv[2]

import gin
import numpy as np
import psutil
import tensorflow as tf

import dopamine_cs
from dopamine_cs.agent import CovariateShiftAgent
from dopamine_cs.base.checkpoints import Checkpoints
from dopamine_cs.base.dopamine_compat import rainbow_agent
from dopamine_cs.environments import evaluation, games
from dopamine_cs.environments.emulators import Protocol, create_vector_env
from dopamine_cs.hardware.compiling import compiled
from dopamine_cs.runs.experience import OwnPlay
from dopamine_cs.studies import timing
from dopamine_cs.studies.timing import SHORT_WARM_UP, seconds
from dopamine_cs.training.trainer import Trainer

Samples = dict[str, list[float]]
LENGTH = 20 if DEVICE.is_gpu else 1  # A GPU needs more work for a steady time.
EVALUATION_STEPS = 125_000 if DEVICE.is_gpu else 15_000
METHODS = ("uncorrected", "prioritized", "auxiliary", "log_dcop", "linear_bins", "exponential_bins", "dcop", "cop_td",
           "quantile", "tempered")  # fmt: skip


def under_dopamine(method: str) -> Samples:
    """Dopamine's Runner plays episodes of 400 steps, with its Rainbow set to do the work of uncorrected.gin."""
    from dopamine.discrete_domains import run_experiment

    if method == "stock":
        tf.compat.v1.disable_v2_behavior()

    def create_agent(sess: Any, environment: Any, summary_writer: Any) -> Any:
        if method != "stock":
            return CovariateShiftAgent(sess, environment.action_space.n, summary_writer, min_replay_history=400)
        return rainbow_agent.RainbowAgent(
            sess,
            environment.action_space.n,
            min_replay_history=400,
            epsilon_train=1.0,
            epsilon_eval=0.1,
            replay_scheme="uniform",
            tf_device="/gpu:0" if DEVICE.is_gpu else "/cpu:*",
            summary_writer=summary_writer,
        )

    def rate(eval_mode: bool, steps: int, patience: float = 1e9) -> float:
        runner._agent.eval_mode, played, start = eval_mode, 0, time.perf_counter()
        while played < steps and time.perf_counter() - start < patience:
            played += runner._run_one_episode()[0]
        return played / (time.perf_counter() - start)

    gin.parse_config_files_and_bindings(
        [] if method == "stock" else [method],
        [f"create_atari_environment.game_name = '{GAME}'", "Runner.max_steps_per_episode = 400"],
    )
    with tempfile.TemporaryDirectory() as folder:
        runner = run_experiment.Runner(folder, create_agent)
        rate(False, 1200)
        training = rate(False, 800 * LENGTH)
        runner._max_steps_per_episode = 100  # With oneDNN on, stock acts very slowly.
        rate(True, 1)
        return {"training": [training], "evaluation": [rate(True, 1000, patience=5)]}


def iteration(method: str, trained_run: str, precision: str = "float32") -> Samples:
    settings = timing.load(
        [method],
        [
            SHORT_WARM_UP,
            f"CovariateShiftAgent.precision = {precision!r}",
            f"Runner.evaluation_steps = {EVALUATION_STEPS}",
        ],
        GAME,
    )
    with timing.started_runner(settings) as runner:
        timing.compile_training(runner)
        samples = {"training": [timing.training_rate(runner, 3 * LENGTH)]}
        for size in (1, 2, 4, 8, 16):
            runner.agent.predictor.q_values(np.zeros((size, 84, 84, 4), np.uint8))
        assert runner.evaluation_emulators  # They are made once in a run.
        samples["evaluation"] = [timing.evaluation_rate(runner, 0)]
    if trained_run:
        trained = dopamine_cs.load(trained_run)

        def greedy_actions(states: np.ndarray) -> np.ndarray:
            # Pays for the full network, whichever was trained.
            runner.agent.predictor.greedy_actions(np.zeros((len(states), 84, 84, 4), np.uint8))
            return trained.greedy_actions(states)

        emulators = trained.config.task.environments(16, devices.usable_cores(), pausable=True)
        start = time.perf_counter()
        episodes = evaluation.evaluate(emulators, greedy_actions, 0.1, np.random.default_rng(0), EVALUATION_STEPS)
        samples["evaluation, trained policy"] = [sum(e.length for e in episodes) / (time.perf_counter() - start)]
    return samples


def _update_milliseconds(trainer: Trainer, repeats: int) -> list[float]:
    def learn() -> None:
        trainer.programs.learn(*trainer.learn_arguments())["value_loss"].numpy()

    return [seconds(learn) * 1e3 / trainer.schedule.updates_per_block for _ in range(repeats)]


def update() -> Samples:
    """The arithmetic is the update's multiply-adds at the speed of one large matrix product."""
    with timing.started_runner(timing.load(["log_dcop.gin"], [SHORT_WARM_UP], GAME)) as runner:
        timing.compile_training(runner)
        milliseconds = _update_milliseconds(runner.agent.trainer, 3 * LENGTH)
    first_layer, hidden = 21 * 21 * 32 * 256, 7744 * 512
    torso = first_layer + 11 * 11 * 64 * (512 + 576)
    value, ratio = hidden + 512 * 51 * runner.agent.num_actions, hidden + 512 * 51
    target_passes, priorities = 2 * (torso + value) + ratio, ratio
    gigaflop = 2 * 32 * (3 * (2 * torso + value + ratio) - 2 * first_layer + target_passes + priorities) / 1e9
    square, product = tf.random.normal([2048, 2048]), compiled(lambda x: tf.matmul(x, x)[0, 0], xla=False)
    rate = 2 * 2048**3 / 1e9 / np.median([seconds(lambda: product(square).numpy()) for _ in range(9)])
    return {
        "one two-head update, ms": milliseconds,
        f"its {gigaflop:.1f} GFLOP at the {rate:,.0f} GFLOP/s of a large product, ms": [gigaflop / rate * 1e3],
    }


def models() -> Samples:
    samples = {}
    for method in METHODS:
        with timing.started_runner(timing.load([f"{method}.gin", "small.gin"], [SHORT_WARM_UP], GAME)) as runner:
            timing.compile_training(runner)
            samples[f"{method}.gin with small.gin, ms per update"] = _update_milliseconds(runner.agent.trainer, 3)
    return samples


def filling() -> Samples:
    samples: Samples = {}
    every_core, rng = os.sched_getaffinity(0), np.random.default_rng(0)
    for cores in (every_core, {min(every_core)}):
        for thread in psutil.Process().threads():
            os.sched_setaffinity(thread.id, cores)
        settings = timing.load(["log_dcop.gin"], [], GAME)
        alone = create_vector_env(Protocol(games.rom_id(settings.game)), 16, len(cores))
        alone.reset()
        with timing.started_runner(settings) as runner:
            runner.train_until(2000)
            # As if the run were old, so that lanes fall due for reseeding at the steady rate.
            cast(OwnPlay, runner.experience).collector._actions = [
                [0] * (settings.task.reseed_steps * (lane + 1) // 16) for lane in range(16)
            ]
            for _ in range(5):
                actions = rng.integers(settings.task.num_actions, size=(500, 16))
                rate = actions.size / seconds(lambda: [alone.step(tick) for tick in actions])  # noqa: B023
                samples.setdefault(f"the emulators alone on {len(cores)} cores, steps/s", []).append(rate)
                rate = timing.training_rate(runner, 20)
                samples.setdefault(f"filling the replay on {len(cores)} cores, steps/s", []).append(rate)
    return samples


def replay() -> Samples:
    settings, samples = timing.load(["log_dcop.gin"], [], GAME), dict[str, list[float]]()
    with timing.started_runner(settings) as runner:
        runner.train_until(settings.plan.layout.segment_frames)
        (segment,) = runner.agent.trainer.replay.take_unsaved()
    draws = []
    for frames in 10**6, 10**7:
        agent = CovariateShiftAgent(None, settings.task.num_actions, plan=settings.plan)
        trainer = agent.trainer
        # Segments share no tiles, so each copy takes the memory and the cache that new play would.
        for start in range(0, frames, segment.end):
            trainer.replay.add(segment._replace(start=start))
        trainer.scheme.draws.open_all()
        trainer.compile_if_moved()
        if frames == 10**6:
            with tempfile.TemporaryDirectory() as folder:
                samples |= _checkpoint_seconds(settings, agent, Checkpoints(pathlib.Path(folder)))
        samples[f"{frames:,} frames: bytes per frame"] = [trainer.replay.bytes_in_use / frames]
        draws.append(_draw(trainer))
    turns = [[float(np.median([seconds(draw) for _ in range(50)])) * 1e3 for draw in draws] for _ in range(9)]
    for frames, times in zip((10**6, 10**7), zip(*turns, strict=True), strict=True):
        samples[f"{frames:,} frames: drawing and decoding 128 transitions, ms"] = list(times)
    return samples | {"the second over the first, in turns": [large / small for small, large in turns]}


def _draw(trainer: Trainer) -> Callable[[], object]:
    rng = np.random.default_rng(0)
    draw = compiled(lambda u: trainer.replay.transitions(trainer.scheme.draws.draw(u), 1, 0.99), DEVICE.is_gpu)
    return lambda: draw(trainer.scheme.draws.random_numbers(rng, 128)).state.numpy()


def _checkpoint_seconds(settings: Any, agent: CovariateShiftAgent, checkpoints: Checkpoints) -> Samples:
    """The second checkpoint adds 200,000 frames, nearly an iteration's."""
    trainer = agent.trainer
    new = [chunk for chunk in trainer.replay.unsaved if chunk.start >= 800_000]
    del trainer.replay.unsaved[-len(new) :]
    agent.save(checkpoints, {}, {})
    trainer.replay.unsaved = new
    saving = seconds(lambda: agent.save(checkpoints, {}, {}))
    fresh = CovariateShiftAgent(None, agent.num_actions, plan=settings.plan)
    resuming = seconds(lambda: fresh.restore(checkpoints, checkpoints.verified(2)))
    return {"1,000,000 frames: saving, weights included, s": [saving], "1,000,000 frames: restoring, s": [resuming]}


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[3]](*sys.argv[4:])))
