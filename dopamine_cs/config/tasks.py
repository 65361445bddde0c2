"""From settings to the task that they name."""

import dataclasses
from typing import Any

from dopamine_cs.base.errors import UserError
from dopamine_cs.config import settings
from dopamine_cs.config.descriptions import Description
from dopamine_cs.config.gin_reader import Place, Statements
from dopamine_cs.environments import games
from dopamine_cs.environments.emulators import AtariTask, Protocol
from dopamine_cs.environments.gymnasium_tasks import GymnasiumTask
from dopamine_cs.environments.task import Task


def create(
    game: settings.GameSettings,
    seen: settings.PreprocessingSettings,
    runner: settings.RunnerSettings,
    gymnasium: settings.GymnasiumSettings,
    stack_size: int | None,
    sticky_probability: float,
) -> Task:
    name, limit, clips = games.canonical_name(game.game_name), runner.max_steps_per_episode, runner.clip_rewards
    if not games.is_atari(name):
        return GymnasiumTask.of(name, gymnasium.kwargs or {}, limit, stack_size or 1, bool(clips))
    rules: dict[str, Any] = vars(game) | vars(seen)
    rules |= {"max_steps_per_episode": limit, "sticky_probability": sticky_probability}
    return AtariTask.of(Protocol(games.rom_id(rules.pop("game_name")), **rules), stack_size or 4, clips is not False)


def without_simulator(data: Description, stack_size: int | None, clips_rewards: bool | None) -> Task:
    is_like_atari = data.is_tiled  # Only screens are.
    stack_size = stack_size or (4 if is_like_atari else 1)
    return Task(data.num_actions, data.frame_shape, stack_size, None, data.frame_dtype, bool(clips_rewards))


def require_match(task: Task, data: Description, game: str) -> None:
    """Networks get every type but uint8 as float32."""
    ours, theirs = ((each.num_actions, each.frame_dtype, each.frame_shape) for each in (task, data))
    if ours[::2] != theirs[::2] or (ours[1] == "uint8") != (theirs[1] == "uint8"):
        has = "{} actions and {} observations of shape {}".format
        advice = " If it is that game's, convert it again with --game." * (data.game == games.NO_GAME)
        raise UserError(f"The game {game} has {has(*ours)}, but the data set has {has(*theirs)}.{advice}")


def applies(setting: str, game: str) -> bool:
    others = settings.GYMNASIUM_ONLY if games.is_atari(game) else settings.ATARI_ONLY
    return setting == settings.GAME or not setting.startswith(others)


def module_of(game: object) -> str:
    return games.split_id(game.strip())[0] if isinstance(game, str) and not games.is_atari(game) else ""


def with_module(statements: Statements, flagged_game: str | None = None) -> Statements:
    """The module in an id such as my_module:MyTask-v0 is the user's code, as if a gin file imported it."""
    named = [(b.value, b.place) for b in statements.bindings if f".{b.name}".endswith(f".{settings.GAME}")]
    game, place = (flagged_game, Place("--game")) if flagged_game else named[-1] if named else ("", Place(""))
    if not (module := module_of(game)) or module in statements.imports:
        return statements
    return dataclasses.replace(statements, imports=statements.imports | {module: place})
