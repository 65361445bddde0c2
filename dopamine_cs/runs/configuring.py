"""From a command's flags to a configuration, with the code, inputs and fixed values of the run that it is for."""

import dataclasses
import importlib.util
import os
import pathlib
from collections.abc import Mapping, Sequence

from dopamine_cs.base.errors import UserError
from dopamine_cs.config import gin_reader, loading, migration, origin, tasks
from dopamine_cs.config.descriptions import Inputs
from dopamine_cs.config.gin_reader import Binding, Place, Statements
from dopamine_cs.config.loading import Config, TaskConfig
from dopamine_cs.config.settings import GAME, KWARGS
from dopamine_cs.environments import games
from dopamine_cs.runs import code_choice, inputs
from dopamine_cs.runs.folder import RunFolder, fixed_in

Files = Sequence[str | os.PathLike[str]]


def load(
    files: Files,
    bindings: Sequence[str] = (),
    game: str | None = None,
    seed: int | None = None,
    dataset: str | None = None,
    init_from: str | None = None,
    *,
    run_dir: str | os.PathLike[str] | None = None,
    use_stored_code: bool = False,
    extra: Mapping[str, type] | None = None,
    inherited: Inputs | None = None,
    allows_unused: bool = False,
) -> Config:
    """The four after `bindings` override the files. `extra` has the command's own sections of settings."""
    run, flags = (
        RunFolder(run_dir) if run_dir else None,
        inputs.flags_for(game=game, seed=seed, dataset=dataset, init_from=init_from),
    )
    found = inputs.find(_read(files, bindings), flags, run, inherited)
    statements = with_game_module(found)
    code = code_choice.find(statements.imports, run.path if run else None, use_stored_code)
    fixed = run.fixed() if run else None
    if files and not (fixed or files[1:] or bindings or game or dataset):  # A stored run's settings, alone, repeat it.
        fixed = fixed_in(statements.files[0])
    config = loading.resolve(statements, found.flags, code, fixed, extra=extra or {}, inputs=found.inputs)
    if not allows_unused:
        loading.refuse_unused(b for b in config.unused if not (inherited and game and b.name == KWARGS))
    return config


def load_run(
    run: RunFolder, use_stored_code: bool, files: Files = (), bindings: Sequence[str] = (), game: str | None = None
) -> Config:
    """It needs neither the run's data set, nor the weights that it started from. `game` is for a run that had none."""
    recorded = run.required_origin()
    own = run.stored_values().get(GAME) if game else None
    if game and own != games.NO_GAME:
        if games.canonical_name(game) != own:
            raise UserError(f"The agent of {run.path} plays {own}, not {game}.")
        game = None
    bindings = [*bindings, *["Runner.evaluation_steps = 1"] * bool(game)]  # Or a simulator would be optional.
    inherited = Inputs(recorded.data, recorded.start)
    return load(
        [run.config_file, *files],
        bindings,
        game,
        run_dir=run.path,
        use_stored_code=use_stored_code,
        inherited=inherited,
    )


def load_task(
    files: Files, bindings: Sequence[str], game: str | None, use_stored_code: bool, earlier: Sequence[Binding] = ()
) -> TaskConfig:
    """For play alone. `earlier` bindings go before the files."""
    statements = tasks.with_module(_read(files, bindings, earlier), game)
    code = code_choice.find(statements.imports, None, use_stored_code)
    config = loading.resolve_task(statements, inputs.flags_for(game=game), code)
    loading.refuse_unused(b for b in config.unused if b.component not in ("Dataset", "InitFrom"))
    return config


def with_game_module(found: inputs.Found) -> Statements:
    """A run on a data set that evaluates nothing does without the module if that is not at hand."""
    statements, module = found.statements, tasks.module_of(found.game)
    evaluation = inputs.peek([*statements.bindings, *found.flags]).get("Runner.evaluation_steps") if module else None
    if found.inputs.data and evaluation and not evaluation.value:
        is_stored = bool(statements.files and origin.read(statements.files[0]))
        if is_stored or not importlib.util.find_spec(module.partition(".")[0]):
            return statements
    flagged = [flag.value for flag in found.flags if flag.parameter == "game_name"]
    return tasks.with_module(statements, flagged[0] if flagged else None)


def default_folder(
    files: Sequence[str],
    bindings: Sequence[str],
    game: str | None,
    seed: int | None,
    dataset: str | None = None,
    init_from: str | None = None,
) -> pathlib.Path:
    """It runs none of the user's code, since that may have to come from the folder."""
    statements = gin_reader.read(files, bindings)
    found = inputs.find(statements, inputs.flags_for(game=game, seed=seed, dataset=dataset, init_from=init_from))
    parts = [*(pathlib.Path(file).stem for file in files), games.for_a_path(games.canonical_name(found.game))]
    parts += [f"data-{found.inputs.data.digest[:8]}"] if found.inputs.data else []
    parts += [f"from-{pathlib.Path(flag.value).name}" for flag in found.flags if flag.name == "InitFrom.run"]
    return pathlib.Path("runs", "_".join([*parts, f"seed{found.seed}"]))


def _read(files: Files, bindings: Sequence[str], earlier: Sequence[Binding] = ()) -> Statements:
    """A stored run's settings get the values that it had for those that came later."""
    statements = gin_reader.read(files, bindings)
    if statements.files and origin.read(first := statements.files[0]):
        later = migration.later_settings(gin_reader.read_values(first))
        earlier = [*earlier, *(Binding.of(name, value, Place(str(first))) for name, value in later.items())]
    return dataclasses.replace(statements, bindings=[*earlier, *statements.bindings])
