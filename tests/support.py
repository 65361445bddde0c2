"""Small worlds and runs that several test files use."""

import pathlib
import subprocess
import sys
from unittest import mock

import numpy as np

import dopamine_cs
from dopamine_cs import collect as collect_command
from dopamine_cs.base.steps import Steps
from dopamine_cs.base.stopping import StopRequest
from dopamine_cs.config.origin import Fixed
from dopamine_cs.config.plan import make_plan
from dopamine_cs.config.settings import AgentSettings, Choice
from dopamine_cs.environments.task import Task
from dopamine_cs.hardware.devices import Device
from dopamine_cs.learning.networks import SmallNetwork
from dopamine_cs.runs import configuring, lifecycle
from dopamine_cs.runs.folder import RunFolder
from dopamine_cs.training.assembly import build_trainer

DATA = pathlib.Path(__file__).parent / "data"
TINY, TINY_TASK = DATA / "tiny.gin", DATA / "tiny_task.gin"
ACTIONS, LANES, FRAME = 3, 2, (8, 24)


class TinyNetwork(SmallNetwork):
    def __init__(self, *arguments):
        super().__init__(*arguments, hidden_units=8)


def random_blocks(seed, ticks, lanes=LANES, end_probability=0.1):
    """Endless blocks in which most tiles repeat, and episodes end both ways."""
    rng = np.random.default_rng(seed)
    frame, first = np.zeros((lanes, *FRAME), np.uint8), np.ones(lanes, bool)
    while True:
        block = []
        for _ in range(ticks):
            frame = frame.copy()
            frame[np.arange(lanes), rng.integers(FRAME[0]), rng.integers(FRAME[1])] = rng.integers(256, size=lanes)
            ended, by_limit = rng.random(lanes) < end_probability, rng.random(lanes) < 0.4
            action, reward = rng.integers(ACTIONS, size=lanes), rng.integers(-1, 2, lanes)
            mu = rng.uniform(0.2, 0.6, lanes).astype(np.float32)
            block.append(Steps(frame, first, action, mu, reward, ended & ~by_limit, ended & by_limit))
            first = ended
        yield Steps(*map(np.stack, zip(*block, strict=True)))


def small_plan(frame=FRAME, lanes=LANES, block=32, **settings):
    choices = {name: Choice(value) for name, value in settings.items() if isinstance(value, type)}
    task = Task(ACTIONS, frame, stack_size=4, tiled_bytes=800)
    return make_plan(AgentSettings(**settings | choices), task, lanes, fixed=Fixed(block_steps=block))


def filled_trainer(xla=False, blocks=3, **settings):
    """A trainer whose newest block's updates are due but not made."""
    defaults = {
        "network": TinyNetwork,
        "batch_size": 8,
        "min_replay_history": 32 * (blocks - 1),
        "target_update_period": 320,
        "replay_capacity": 320,
        "ratio_loss_weight": 1.0,
        "learning_rate": 0.01,
    }
    trainer = build_trainer(small_plan(**defaults | settings), seed=0, xla=xla)
    trainer.source = random_blocks(0, 32 // LANES)
    for _ in range(blocks):
        add_block(trainer)
    return trainer


def add_block(trainer):
    trainer.store(trainer.replay.encode(next(trainer.source)))
    trainer.advance()


def flat_weights(model):
    return np.concatenate([variable.numpy().ravel() for variable in model.variables.values()])


def tiny_config(*bindings, method="uncorrected.gin", **flags):
    return configuring.load([method, TINY], bindings, **flags)


def train(base_dir, *bindings, stop=None, **options):
    """What the train command does, without starting a process."""
    lifecycle.train(
        tiny_config(*bindings, run_dir=base_dir, **options), base_dir, Device(False, "CPU"), stop or StopRequest()
    )
    return RunFolder(base_dir)


def train_on(game, base_dir, *bindings, files=("uncorrected.gin", TINY_TASK)):
    config = configuring.load(files, bindings, game, run_dir=base_dir)
    lifecycle.train(config, base_dir, Device(False, "CPU"), StopRequest())
    return RunFolder(base_dir)


def call(module, *flags):
    """A command inside this process."""
    with mock.patch.object(sys, "argv", [module.__name__, *map(str, flags)]):
        module.main()


def collect(out, *flags):
    with mock.patch.object(StopRequest, "listen", lambda stop: stop):
        call(collect_command, f"--out={out}", *flags)
    return dopamine_cs.load_dataset(out) if "{" not in str(out) else None


def command(name, *flags):
    return [sys.executable, "-m", f"dopamine_cs.{name}", *map(str, flags)]


def run_command(name, *flags, **options):
    return subprocess.run(command(name, *flags), capture_output=True, text=True, check=False, **options)


def results(folder):
    """All that must not depend on interruptions: the metrics, times aside, and the bytes of the weights."""
    rows = [{name: value for name, value in row.items() if "per_second" not in name} for row in folder.rows()]
    weights = folder.weights.load(None)
    return rows, [array.tobytes() for network in (weights.online, weights.average or {}) for array in network.values()]


def contents(path):
    return {file: file.read_bytes() for file in path.rglob("*") if file.is_file()}
