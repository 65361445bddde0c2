"""Finds the data set and the weights that a configuration names, and adds the settings that follow from them."""

import contextlib
import dataclasses
from collections.abc import Sequence

from dopamine_cs.base.errors import UserError
from dopamine_cs.config import gin_reader, resolution, settings
from dopamine_cs.config.components import Catalogue
from dopamine_cs.config.descriptions import Description, Inputs
from dopamine_cs.config.gin_reader import Binding, Place, Statements
from dopamine_cs.config.origin import Origin
from dopamine_cs.config.settings import DATA_DIGEST, DATASET, GAME, INIT_DIGEST, INIT_FROM, SEED
from dopamine_cs.datasets.reading import Dataset
from dopamine_cs.environments import games
from dopamine_cs.runs import starting
from dopamine_cs.runs.folder import RunFolder

_PATHS = {DATASET: DATA_DIGEST, INIT_FROM: INIT_DIGEST}
_PEEKED = (GAME, SEED, "Runner.evaluation_steps", *_PATHS, *_PATHS.values())


@dataclasses.dataclass(frozen=True)
class Found:
    statements: Statements
    flags: list[Binding]
    inputs: Inputs
    game: str
    seed: int


def flags_for(**given: object) -> list[Binding]:
    names = {"game": GAME, "seed": SEED, "dataset": DATASET, "init_from": INIT_FROM}
    return [Binding.of(names[flag], value, Place(f"--{flag}")) for flag, value in given.items() if value is not None]


def peek(bindings: Sequence[Binding]) -> dict[str, Binding]:
    """Of the few settings that are needed before the user's code can be imported. Mistakes are reported later."""
    catalogue, known = Catalogue(settings.SECTIONS), dict[str, Binding]()
    for binding in (b for b in bindings if _usual_name(b) in _PEEKED):
        with contextlib.suppress(UserError):
            known |= resolution.check_bindings([binding], catalogue)
    return known


def find(
    statements: Statements, flags: Sequence[Binding], run: RunFolder | None = None, inherited: Inputs | None = None
) -> Found:
    """With `inherited`, it opens nothing."""
    known = peek([*statements.bindings, *flags])
    game = known[GAME].value if GAME in known else settings.GameSettings.game_name
    seed = known[SEED].value if SEED in known else settings.RunnerSettings.seed
    recorded = (run and run.origin()) or Origin()
    if inherited or not any(name in known and known[name].value for name in _PATHS):
        return Found(statements, list(flags), inherited or Inputs(), game, seed)

    data = start = None
    bindings, notes, settled = statements.bindings, list[str](), dict[str, str]()
    if DATASET in known and known[DATASET].value:
        path = games.filled_in(known[DATASET].value, games.canonical_name(game), seed)
        data = Dataset(path).description
        settled |= {DATASET: str(path), DATA_DIGEST: data.digest}
        if data.game != games.NO_GAME or GAME not in known or known[GAME].place.is_shipped:
            bindings, notes = _under_protocol(bindings, data, Place(f"The data set {path}"))
            game = peek([*bindings, *flags])[GAME].value
    if INIT_FROM in known and known[INIT_FROM].value:
        path = games.filled_in(known[INIT_FROM].value, games.canonical_name(game), seed)
        # The other run may have gone on, or gone, since this one began.
        is_recorded = run and recorded.start and run.stored_values().get(INIT_FROM) == str(path)
        start = (is_recorded and recorded.start) or starting.describe(RunFolder(path), None)
        settled |= {INIT_FROM: str(path), INIT_DIGEST: start.digest}
    for name, digest in _PATHS.items():
        if name in settled:
            _require_pinned(known[name], known.get(digest), settled[digest])
    others = [[b for b in each if _usual_name(b) not in settled] for each in (bindings, flags)]
    others[1] += [Binding.of(name, value, Place("its input")) for name, value in settled.items()]
    statements = dataclasses.replace(statements, bindings=others[0])
    return Found(statements, others[1], Inputs(data, start, tuple(notes)), game, seed)


def _under_protocol(bindings: list[Binding], data: Description, place: Place) -> tuple[list[Binding], list[str]]:
    """The data set's settings go after those of files, and before those of the command line."""
    typed = [b for b in bindings if b.place.source == gin_reader.COMMAND_LINE]
    filed, own = [b for b in bindings if b not in typed], data.settings
    last = {_usual_name(b): b for b in filed}
    notes = [
        f"{name} is {value!r}, as in the data set, and not {last[name].value!r}."
        for name, value in own.items()
        if name in last and last[name].value != value and not last[name].place.source.endswith("/base.gin")
    ]
    return [*filed, *(Binding.of(name, value, place) for name, value in own.items()), *typed], notes


def _require_pinned(path: Binding, digest: Binding | None, found: str) -> None:
    """A digest in a file says nothing about a path that a flag has replaced."""
    if (
        digest
        and digest.value not in (None, found)
        and digest.place.source in (path.place.source, gin_reader.COMMAND_LINE)
    ):
        raise UserError(f"{digest.place}: {path.value} has changed. Its digest is {found}, and not {digest.value}.")


def _usual_name(binding: Binding) -> str:
    return ".".join(binding.name.split(".")[-2:])
