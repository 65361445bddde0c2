"""Times the real runner on a few blocks, for the benchmark and the device check."""

import contextlib
import pathlib
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence

from dopamine_cs.base.steps import Chunk
from dopamine_cs.base.stopping import StopRequest
from dopamine_cs.config.loading import Config
from dopamine_cs.runs import configuring
from dopamine_cs.runs.folder import RunFolder
from dopamine_cs.runs.runner import Runner
from dopamine_cs.training.assembly import build_trainer
from dopamine_cs.training.trainer import Trainer

SHORT_WARM_UP = "CovariateShiftAgent.min_replay_history = 1600"


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


@contextlib.contextmanager
def started_runner(settings: Config) -> Iterator[Runner]:
    with tempfile.TemporaryDirectory() as folder, settings.applied():
        runner = Runner(settings, RunFolder(pathlib.Path(folder)), StopRequest())
        runner.experience.start()
        yield runner


def load(files: Sequence[str], bindings: Sequence[str], game: str | None, use_stored_code: bool = False) -> Config:
    """With the timer's checkpoints off."""
    return configuring.load(
        files, [*bindings, "Runner.checkpoint_seconds = 1e9"], game, use_stored_code=use_stored_code
    )


def trainer_with(chunks: Sequence[Chunk], settings: Config, xla: bool) -> Trainer:
    """It has taken the blocks in, and made no update."""
    trainer = build_trainer(settings.plan, seed=0, xla=xla)
    for chunk in chunks:
        trainer.store(chunk)
        trainer.advance()
    return trainer


def compile_training(runner: Runner) -> None:
    """Passes the warm-up, and two more blocks, after which every program has run."""
    schedule = runner.agent.trainer.schedule
    runner.train_until(schedule.warm_up + 2 * schedule.block_steps)


def training_rate(runner: Runner, blocks: int) -> float:
    """Steps per second over the next blocks."""
    trainer = runner.agent.trainer
    steps = blocks * trainer.schedule.block_steps
    return steps / seconds(lambda: runner.train_until(trainer.steps + steps))


def evaluation_rate(runner: Runner, iteration: int) -> float:
    start = time.perf_counter()
    return sum(episode.length for episode in runner.evaluate(iteration)) / (time.perf_counter() - start)
