"""Game names as people write them, and the usual sets of games."""

import csv
import functools
import os
import pathlib
import re

import gymnasium
from ale_py import ALEInterface, LoggerMode, roms

from dopamine_cs.base.errors import UserError, did_you_mean

NO_GAME = "NoSimulator"  # That of a data set which names none.
THESIS_GAMES = ("Seaquest", "Breakout", "Asterix", "Pong")
MINATAR_GAMES = tuple(f"MinAtar/{name}-v1" for name in ("Asterix", "Breakout", "Freeway", "Seaquest", "SpaceInvaders"))
_GYM_ID = re.compile(r"(?:ale_py:)?(?:ALE/)?(?P<game>.+?)(?:NoFrameskip|Deterministic)?(?:-v\d)?", re.IGNORECASE)
_UNMEASURED_BYTES_PER_FRAME = 800


def canonical_name(name: str) -> str:
    """An Atari game as Dopamine spells it, such as MsPacman, or else a Gymnasium id. It imports no task's module."""
    if is_atari(name):
        return _camel_case(rom_id(name))
    if known := {env_id.lower(): env_id for env_id in [*_gymnasium_ids(), NO_GAME]}.get(name.strip().lower()):
        return known
    if not re.fullmatch(r"[\w.]+:[\w./-]+|[\w./-]+-v\d+", name.strip()):
        raise unknown(name)
    return name.strip()


def is_atari(name: str) -> bool:
    return _rom_named(name) is not None


def split_id(name: str) -> tuple[str, str]:
    """The module that a Gymnasium id names, if any, and the rest."""
    module, _, env_id = name.rpartition(":")
    return module, env_id


def for_a_path(name: str) -> str:
    return re.sub("[/:]", "-", name)


def filled_in(pattern: str, game: str, seed: int) -> pathlib.Path:
    """An absolute path. In a game's name, / and : become -, unless only the path that keeps them exists."""
    seeded = os.path.expanduser(pattern).replace("{seed}", str(seed))
    paths = [pathlib.Path(os.path.abspath(seeded.replace("{game}", name))) for name in (for_a_path(game), game)]
    return next(filter(os.path.exists, paths), paths[0])


def unknown(name: str) -> UserError:
    module, env_id = split_id(name)
    known = [*([] if module else map(_camel_case, roms.get_all_rom_ids())), *_gymnasium_ids()]
    cause = f" {module} registers no such id with Gymnasium." * bool(module)
    own = f" A task of your own needs its module, as in my_module:{name}." * bool(not module and "-v" in name)
    return UserError(f"Unknown game {name!r}.{cause}{did_you_mean(env_id.removeprefix('ALE/'), known)}{own}")


@functools.cache
def rom_id(name: str) -> str:
    """The name as ale-py spells it, such as ms_pacman."""
    if (rom := _rom_named(name)) is None:
        raise unknown(name)
    if ALEInterface.isSupportedROM(_rom_path(rom)) is None:  # Loading it would exit the process.
        raise UserError(f"The emulator does not support {_camel_case(rom)} as a one-player game.")
    return rom


def is_gym_id(name: str) -> bool:
    """Whether an Atari game is written as one."""
    return is_atari(name) and _letters(name) != _letters(rom_id(name))


@functools.cache
def num_actions(name: str) -> int:
    """The size of the game's minimal action set. Asking the emulator about 57 games would take seconds."""
    listed = _standard_games().get(canonical_name(name))
    return int(listed["actions"]) if listed else count_actions(name)


def count_actions(name: str) -> int:
    return len(_emulator(rom_id(name)).getMinimalActionSet())


def require_variant(rom: str, mode: int | None, difficulty: int | None) -> None:
    emulator = _emulator(rom)
    known = {"mode": emulator.getAvailableModes(), "difficulty": emulator.getAvailableDifficulties()}
    for (name, values), value in zip(known.items(), (mode, difficulty), strict=True):
        if value is not None and value not in values:
            raise UserError(f"{_camel_case(rom)} has no {name} {value}. It has {', '.join(map(str, values))}.")


def atari57() -> list[str]:
    return list(_standard_games())


def replay_budget(name: str | None) -> float:
    """Bytes to reserve per frame: the measured size with a tenth to spare."""
    listed = _standard_games().get(canonical_name(name)) if name else None
    return round(1.1 * float(listed["bytes_per_frame"])) if listed else _UNMEASURED_BYTES_PER_FRAME


@functools.cache
def _standard_games() -> dict[str, dict[str, str]]:
    """What scripts/measure_storage.py found in random play."""
    with pathlib.Path(__file__).with_name("bytes_per_frame.csv").open() as file:
        return {row["game"]: row for row in csv.DictReader(file)}


@functools.cache
def _emulator(rom: str) -> ALEInterface:
    ALEInterface.setLoggerMode(LoggerMode.Error)
    emulator = ALEInterface()
    emulator.loadROM(_rom_path(rom))
    return emulator


@functools.cache
def _rom_named(name: str) -> str | None:
    match = _GYM_ID.fullmatch(name.strip())
    return {_letters(rom): rom for rom in roms.get_all_rom_ids()}.get(_letters(match["game"] if match else name))


def _gymnasium_ids() -> list[str]:
    others = [env_id for env_id, spec in gymnasium.registry.items() if "ale_py" not in str(spec.entry_point)]
    return [*others, *MINATAR_GAMES]


def _rom_path(rom: str) -> pathlib.Path:
    return pathlib.Path(str(roms.get_rom_path(rom)))


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


def _camel_case(rom: str) -> str:
    return rom.title().replace("_", "")
