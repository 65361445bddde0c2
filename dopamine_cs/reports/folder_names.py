"""The method, game and seed of a stock Dopamine run, which only its path can tell."""

import contextlib
import functools
import re

from ale_py import roms

from dopamine_cs.base.errors import UserError
from dopamine_cs.environments import games

UNKNOWN_GAME = "Unknown game"
_USUAL_DEPTH = 3  # Method, game and seed.
_NUMBER = r"(?P<seed>[0-9]{1,18})"
# A bare number at the end of a name is not a seed, or atoms_51 and atoms_101 would form one group.
_SEED = re.compile(rf"(?:(?:^|[_-])(?:seed|run)[_=-]?|^(?=[0-9]+$)){_NUMBER}(?![^_-])", re.IGNORECASE)


def identify(path: str, depth: int) -> tuple[str, str, int | None]:
    """`c51/Pong/2` and `c51_pong_seed2` both give c51, Pong and 2. The last `depth` folders tell runs apart."""
    names, game, seed = path.split("/")[-max(depth, _USUAL_DEPTH) :], UNKNOWN_GAME, None
    if found := _last(_game_pattern(), names):
        index, match = found
        with contextlib.suppress(UserError):
            game = games.canonical_name(match["game"])
            seed, names[index] = match["seed"], _without(match)
    if seed is None and (found := _last(_SEED, names)):
        index, match = found
        seed, names[index] = match["seed"], _without(match)
    names = [name.strip("_- ") for name in names]
    method = "/".join(filter(None, names[-depth:])) or next(filter(None, reversed(names)), "")
    return f"Dopamine {method}".strip(), game, None if seed is None else int(seed)


@functools.cache
def _game_pattern() -> re.Pattern[str]:
    names = "|".join(rom.replace("_", "[_ -]?") for rom in sorted(roms.get_all_rom_ids(), key=len, reverse=True))
    return re.compile(
        rf"[_-]?(?<![a-z])(?P<game>{names})(?:NoFrameskip)?(?:-v\d)?(?![a-z])(?:[_-]{_NUMBER}$)?", re.IGNORECASE
    )


def _last(pattern: re.Pattern[str], names: list[str]) -> tuple[int, re.Match[str]] | None:
    found = [(index, match) for index, name in enumerate(names) for match in pattern.finditer(name)]
    return found[-1] if found else None


def _without(match: re.Match[str]) -> str:
    return match.string[: match.start()] + match.string[match.end() :]
