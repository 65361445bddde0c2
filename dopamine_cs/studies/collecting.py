"""One call of the collect command."""

import argparse
import contextlib
import dataclasses
import sys
from collections.abc import Sequence

from tqdm import tqdm

from dopamine_cs.base import writable
from dopamine_cs.base.checks import Count, Fraction, Seed, require
from dopamine_cs.base.errors import UserError
from dopamine_cs.base.stopping import StopRequest
from dopamine_cs.config import gin_reader, settings
from dopamine_cs.config.gin_reader import Binding, Place
from dopamine_cs.config.loading import TaskConfig
from dopamine_cs.datasets import converting, writing
from dopamine_cs.datasets.playing import Player, Playing
from dopamine_cs.environments import games
from dopamine_cs.runs import configuring, inputs, starting
from dopamine_cs.runs.folder import RunFolder
from dopamine_cs.runs.progress import say
from dopamine_cs.studies.saved_agent import SavedAgent

_SECONDS_BETWEEN_LINES = 30


def collect(flags: argparse.Namespace, stop: StopRequest) -> None:
    steps = None if flags.steps is None else require("--steps", flags.steps, Count)
    seed = None if flags.seed is None else require("--seed", flags.seed, Seed)
    notes: list[str] = []
    with contextlib.ExitStack() as stack:
        supply: writing.Supply
        if flags.source:
            log = converting.open_log(flags.source)
            notes, supply = log.notes, converting.Converting(log, _game_of(log, flags), steps, seed)
        else:
            assert steps
            config, player = _agent(flags) if flags.policy else (_task(flags, flags.game), Player())
            stack.enter_context(config.applied())
            seed = seed if seed is not None else 0 if flags.policy else config.runner.seed
            supply = Playing(config, player, steps, seed, stop.raise_if_made)
        out = games.filled_in(flags.out, supply.description.game, seed or 0)
        writable.require_folder(out)
        bar = stack.enter_context(_bar(supply.expected_rows))

        def on_rows(done: int) -> None:
            bar.update(min(done, bar.total) - bar.n)
            stop.raise_if_made()

        dataset = writing.write(out, supply, on_rows)
    for line in *notes, repr(dataset), f"The data set is in {out}.":
        say(line)


def _bar(total: int) -> tqdm:
    if sys.stderr.isatty():
        return tqdm(total=total, unit=" steps", unit_scale=True, leave=False, dynamic_ncols=True)
    line = "{percentage:3.0f}% {n_fmt} steps, {remaining} left\n"
    return tqdm(total=total, unit_scale=True, bar_format=line, mininterval=_SECONDS_BETWEEN_LINES, maxinterval=1e9)


def _task(flags: argparse.Namespace, game: str | None, earlier: Sequence[Binding] = ()) -> TaskConfig:
    return configuring.load_task(flags.gin_files, flags.gin_bindings, game, flags.use_stored_code, earlier)


def _game_of(log: converting.Log, flags: argparse.Namespace) -> TaskConfig | None:
    written = [b for b in gin_reader.read(flags.gin_files, flags.gin_bindings).bindings if not b.place.is_shipped]
    binding, own = (
        inputs.peek([*written, *inputs.flags_for(game=flags.game)]).get(settings.GAME),
        log.settings.get(settings.GAME),
    )
    named = binding.value if binding else own
    if own and named and games.split_id(games.canonical_name(named))[1] == own:
        return _task(
            flags, named, [Binding.of(name, value, Place(str(log.path))) for name, value in log.settings.items()]
        )
    if not named and written:
        raise UserError(f"{written[0].place}: {written[0].name} would be ignored, because there is no --game.")
    if not named:
        log.notes.append("It names no game, so runs on it cannot be evaluated. --game gives it one.")
    return _task(flags, named) if named else None


def _agent(flags: argparse.Namespace) -> tuple[TaskConfig, Player]:
    agent = SavedAgent(
        flags.policy, flags.iteration, flags.use_stored_code, flags.gin_files, flags.gin_bindings, flags.game
    )
    epsilons = tuple(require("--epsilon", each, Fraction) for each in flags.epsilon or [agent.epsilon("evaluation")])
    start = starting.describe(RunFolder(flags.policy), agent.iteration)
    name = f"{start.label} at epsilon {' and '.join(f'{each:g}' for each in epsilons)}"
    source = dataclasses.asdict(start) | {"agent_seed": agent.config.runner.seed}
    return agent.config, Player(name, epsilons, agent.greedy_actions, source)
