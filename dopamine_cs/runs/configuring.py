"""From a command's flags to a configuration, with the code and the fixed values of the run that it is for."""

import dataclasses
import os
import pathlib
from collections.abc import Mapping, Sequence

from dopamine_cs.config import gin_reader, loading, migration, origin, resolution, settings, tasks
from dopamine_cs.config.components import Catalogue
from dopamine_cs.config.gin_reader import Binding, Place
from dopamine_cs.config.loading import Config
from dopamine_cs.config.origin import Fixed
from dopamine_cs.environments import games
from dopamine_cs.runs import code_choice
from dopamine_cs.runs.folder import RunFolder


def load(
    files: Sequence[str | os.PathLike[str]],
    bindings: Sequence[str] = (),
    game: str | None = None,
    seed: int | None = None,
    *,
    run_dir: str | os.PathLike[str] | None = None,
    use_stored_code: bool = False,
    extra: Mapping[str, type] | None = None,
) -> Config:
    """`game` and `seed` override the files. `extra` has the command's own sections of settings."""
    statements, run = tasks.with_module(gin_reader.read(files, bindings), game), RunFolder(run_dir) if run_dir else None
    first = statements.files[0] if statements.files else None
    if first and (recorded := origin.read(first)) and recorded.format == 1:
        later = migration.later_settings(gin_reader.read_values(first))
        earlier = [Binding.of(name, value, Place(str(first))) for name, value in later.items()]
        statements = dataclasses.replace(statements, bindings=[*earlier, *statements.bindings])
    code = code_choice.find(statements.imports, run.path if run else None, use_stored_code)
    fixed = _fixed_in(run.config_file) if run else None
    if first and not (fixed or files[1:] or bindings or game):  # A stored run's settings, alone, repeat it.
        fixed = _fixed_in(first)
    config = loading.resolve(statements, _flags(game, seed), code, fixed, extra=extra or {})
    loading.refuse_unused(config.unused)
    return config


def default_folder(files: Sequence[str], bindings: Sequence[str], game: str | None, seed: int | None) -> pathlib.Path:
    """It runs none of the user's code, since that may have to come from the folder."""
    written = gin_reader.read(files, bindings).bindings
    naming = [b for b in written if ".".join(b.name.split(".")[-2:]) in (settings.GAME, settings.SEED)]
    checked = resolution.check_bindings([*naming, *_flags(game, seed)], Catalogue(settings.SECTIONS))
    defaults = {settings.GAME: settings.GameSettings.game_name, settings.SEED: settings.RunnerSettings.seed}
    name, number = (checked[key].value if key in checked else default for key, default in defaults.items())
    parts = [*(pathlib.Path(file).stem for file in files), games.for_a_path(games.canonical_name(str(name)))]
    return pathlib.Path("runs", "_".join([*parts, f"seed{number}"]))


def _fixed_in(file: pathlib.Path) -> Fixed | None:
    recorded = origin.read(file)
    if recorded is None or recorded.format > 1:
        return recorded.fixed if recorded else None
    values = gin_reader.read_values(file)
    try:
        return migration.fixed(values, games.num_actions(values[settings.GAME]))
    except (KeyError, TypeError):  # The file was edited, and comparing the settings will say how.
        return None


def _flags(game: str | None, seed: int | None) -> list[Binding]:
    flags = [Binding.of(settings.GAME, game, Place("--game")), Binding.of(settings.SEED, seed, Place("--seed"))]
    return [flag for flag in flags if flag.value is not None]
