"""Game names as people write them, and the usual sets of games."""

import csv
import functools
import pathlib
import re

from ale_py import ALEInterface, LoggerMode, roms

from dopamine_cs.base.errors import UserError, did_you_mean

THESIS_GAMES = ("Seaquest", "Breakout", "Asterix", "Pong")
_GYM_ID = re.compile(r"(?:ALE/)?(?P<game>.+?)(?:NoFrameskip|Deterministic)?(?:-v\d)?", re.IGNORECASE)
_UNMEASURED_BYTES_PER_FRAME = 800


def canonical_name(name: str) -> str:
    """The name as Dopamine spells it, such as MsPacman."""
    return _camel_case(rom_id(name))


@functools.cache
def rom_id(name: str) -> str:
    """The name as ale-py spells it, such as ms_pacman."""
    by_letters = {_letters(rom): rom for rom in roms.get_all_rom_ids()}
    match = _GYM_ID.fullmatch(name.strip())
    game = match["game"] if match else name
    rom = by_letters.get(_letters(game))
    if rom is None:
        raise UserError(f"Unknown game {name!r}.{did_you_mean(game, map(_camel_case, by_letters.values()))}")
    if ALEInterface.isSupportedROM(_rom_path(rom)) is None:  # Loading it would exit the process.
        raise UserError(f"The emulator does not support {_camel_case(rom)} as a one-player game.")
    return rom


def is_gym_id(name: str) -> bool:
    return _letters(name) != _letters(rom_id(name))


@functools.cache
def num_actions(name: str) -> int:
    """The size of the game's minimal action set. Asking the emulator about 57 games would take seconds."""
    listed = _standard_games().get(canonical_name(name))
    return int(listed["actions"]) if listed else count_actions(name)


def count_actions(name: str) -> int:
    ALEInterface.setLoggerMode(LoggerMode.Error)
    emulator = ALEInterface()
    emulator.loadROM(_rom_path(rom_id(name)))
    return len(emulator.getMinimalActionSet())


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


def _rom_path(rom: str) -> pathlib.Path:
    return pathlib.Path(str(roms.get_rom_path(rom)))


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


def _camel_case(rom: str) -> str:
    return rom.title().replace("_", "")
