"""Expands games, seeds, methods and varied settings into runs, and checks every one."""

import dataclasses
import functools
import itertools
import math
import pathlib
from collections.abc import Callable, Iterable, Iterator, Sequence

from dopamine_cs.base.errors import UserError
from dopamine_cs.config import gin_reader, methods, rainbow_names, resolution, tasks
from dopamine_cs.config.components import Catalogue
from dopamine_cs.config.gin_reader import Binding, Place
from dopamine_cs.config.loading import Config, refuse_unused, resolve
from dopamine_cs.config.origin import Fixed
from dopamine_cs.config.settings import GAME, SECTIONS, SEED
from dopamine_cs.config.user_code import UserCode
from dopamine_cs.environments import games
from dopamine_cs.runs import code_choice, configuring, inputs
from dopamine_cs.sweeps import names, records, slurm_settings
from dopamine_cs.sweeps.slurm_settings import SlurmSettings

MAX_RUNS = 100_000
_Axis = list[Binding]  # One setting, with each of its values.


@dataclasses.dataclass(frozen=True)
class Run:
    name: str
    config: Config
    varied: tuple[str, ...]  # The settings that its name shows, besides the game and the seed.
    slurm: SlurmSettings


@dataclasses.dataclass(frozen=True)
class Grid:
    methods: Sequence[str]
    gin_files: Sequence[str]
    gin_bindings: Sequence[str]
    games: Sequence[str]
    seeds: Sequence[int]
    vary: Sequence[str]
    stored_code_in: pathlib.Path | None = None  # A sweep's folder, whose runs' copies of the user's code are to run.
    input_flags: Sequence[Binding] = ()
    fixed: Fixed | None = None  # What is decided once for all its runs.

    def runs(self) -> list[Run]:
        """Combinations that come to the same settings are one run."""
        if not self.methods and not self.gin_files:
            raise UserError("Name a method with --gin_files or --methods, as in --gin_files=log_dcop.gin.")
        file_lists = [methods.files_of(method, self.gin_files, self.gin_bindings) for method in self.methods] or [
            list(self.gin_files)
        ]
        # A run keeps the module of its own game, and no other's.
        read = [
            (self._with_module(gin_reader.read(files, self.gin_bindings), chosen), chosen)
            for files in file_lists
            for chosen in self._games_by_module()
        ]
        codes = [self._code_of(statements) for statements, _ in read]
        runs: list[Run] = []
        for (statements, game_names), code in zip(read, codes, strict=True):
            applies = functools.partial(_applies_with, code, codes)
            own = dataclasses.replace(statements, bindings=list(filter(applies, statements.bindings)))
            with code.active():  # A varied setting may belong to a class of the user's.
                axes = self._axes(game_names, applies)
                if len(read) * math.prod(map(len, axes)) > MAX_RUNS:
                    raise UserError(f"The grid has more than {MAX_RUNS:,} runs. Split it.")
                runs += _runs_of(own, code, self, itertools.product(*axes))
        _refuse_what_no_run_uses(runs)
        distinct: dict[str, Run] = {}
        for run in runs:
            distinct.setdefault(repr((sorted(run.config.values.items()), run.config.origin.code)), run)
        _refuse_shared_names(list(distinct.values()))
        return list(distinct.values())

    def _with_module(self, statements: gin_reader.Statements, game_names: Sequence[str]) -> gin_reader.Statements:
        """A data set may be what names the game."""
        axes = [_axis(GAME, game_names, "--games"), *map(_varied, self.vary), _axis(SEED, self.seeds, "--seeds")]
        found = inputs.find(statements, [*self.input_flags, *(axis[0] for axis in axes if axis)])
        return dataclasses.replace(statements, imports=configuring.with_game_module(found).imports)

    def _code_of(self, statements: gin_reader.Statements) -> UserCode:
        keeper = self.stored_code_in and records.keeper_of_code(self.stored_code_in, statements)
        return code_choice.find(statements.imports, keeper, use_stored=bool(keeper))

    def _games_by_module(self) -> list[list[str]]:
        sets = {"thesis": games.THESIS_GAMES, "atari57": games.atari57(), "minatar": games.MINATAR_GAMES}
        named = [games.canonical_name(game) for name in self.games for game in sets.get(name.lower(), [name])]
        return [list(group) for _, group in itertools.groupby(named, tasks.module_of)] or [[]]

    def _axes(self, game_names: Sequence[str], applies: Callable[[Binding], bool]) -> list[_Axis]:
        varied = [_checked(axis) for axis in map(_varied, self.vary) if applies(axis[0])]
        axes = [_axis(GAME, game_names, "--games"), *varied, _axis(SEED, self.seeds, "--seeds")]
        axes = [axis for axis in axes if axis]
        for (first, *_), (second, *_) in itertools.combinations(axes, 2):
            if first.name == second.name:
                raise UserError(f"{first.name} is varied twice, by {first.place} and by {second.place}.")
        return axes


def _applies_with(code: UserCode, all_codes: Sequence[UserCode], binding: Binding) -> bool:
    """A setting of one method's own class is nothing to the other methods."""
    return code.defines(binding.component) or not any(other.defines(binding.component) for other in all_codes)


def _axis(setting: str, values: Sequence[object], flag: str) -> _Axis:
    return [Binding.of(setting, value, Place(flag)) for value in values]


def _varied(text: str) -> _Axis:
    try:
        statements = gin_reader.read([], [text])
    except UserError as error:
        raise UserError(str(error).replace(gin_reader.COMMAND_LINE, "--vary", 1)) from None
    values = statements.bindings[0].value if len(statements.bindings) == 1 and not statements.imports else None
    if not isinstance(values, list | tuple) or not values:
        raise UserError(f"--vary takes one setting and a list of values, as in 'Name.parameter=[1, 2]'; got {text!r}.")
    return _axis(statements.bindings[0].name, values, "--vary")


def _checked(written: _Axis) -> _Axis:
    rainbow_names.refuse(written[:1])
    catalogue = Catalogue(SECTIONS)
    return [checked for binding in written for checked in resolution.check_bindings([binding], catalogue).values()]


def _runs_of(
    statements: gin_reader.Statements,
    code: UserCode,
    grid: Grid,
    combinations: Iterable[Sequence[Binding]],
) -> Iterator[Run]:
    first = statements.files[0]
    given_name = first.stem if grid.methods and not Place(str(first)).is_shipped else ""
    slurm = slurm_settings.from_bindings(b for b in statements.bindings if b.component == slurm_settings.COMPONENT)
    for_training = dataclasses.replace(
        statements, bindings=[b for b in statements.bindings if b.component != slurm_settings.COMPONENT]
    )
    for combination in combinations:
        found = inputs.find(for_training, [*grid.input_flags, *combination])
        config = resolve(found.statements, found.flags, code, grid.fixed, method=given_name, inputs=found.inputs)
        values = config.values
        varied = {b.name: values[b.name] for b in combination if b.name in values and b.name not in (GAME, SEED)}
        method = first.stem if methods.RATIO_MODEL in varied else config.origin.method or first.stem
        yield Run(names.run_name(method, config.game, varied, config.runner.seed), config, tuple(varied), slurm)


def _refuse_what_no_run_uses(runs: Sequence[Run]) -> None:
    unused = {binding.name: binding for run in runs for binding in run.config.unused}
    refuse_unused(binding for name, binding in unused.items() if not any(name in run.config.values for run in runs))


def _refuse_shared_names(runs: Sequence[Run]) -> None:
    by_name: dict[str, Run] = {}
    for run in runs:
        if by_name.setdefault(run.name.lower(), run) is not run:  # Some file systems ignore case.
            raise UserError(f"Two different runs would share the folder {run.name}. Give each method its own name.")
