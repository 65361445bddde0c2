"""Finite MDPs: the built-in ones, and a user's own from an .npz file."""

import dataclasses
import pathlib
import zipfile
import zlib
from collections.abc import Callable

import numpy as np
from scipy.sparse import csgraph

from dopamine_cs.errors import UserError
from dopamine_cs.theory.mdp import MDP

MAX_STATES, MAX_ACTIONS = 256, 32
_MAX_BYTES = 2 * 8 * MAX_STATES * MAX_ACTIONS * MAX_STATES
_SUM_TOLERANCE = 1e-5  # Admits rows that were normalised in float32.


def grid(side: int = 5, slip: float = 0.1) -> MDP:
    """Up, down, left and right within walls; a slip takes a random one. Greedy goes right, then down."""
    row, column = np.divmod(np.arange(side * side), side)
    moves = [(-1, 0), (1, 0), (0, -1), (0, 1)]
    successors = [(row + down).clip(0, side - 1) * side + (column + right).clip(0, side - 1) for down, right in moves]
    return MDP(_slippery(successors, slip), np.where(column < side - 1, 3, 1))


def chain(length: int = 10, slip: float = 0.1) -> MDP:
    """Left and right along a line. Greedy goes right."""
    states = np.arange(length)
    return MDP(_slippery([(states + move).clip(0, length - 1) for move in (-1, 1)], slip), np.ones(length, int))


def episodic(side: int = 4) -> MDP:
    """A grid, from the top left corner to a terminal state at the bottom right."""
    states = np.arange(side * side)
    return dataclasses.replace(grid(side), start=(states == 0) * 1.0, terminal=states == states[-1])


def random(rng: np.random.Generator, states: int = 30, actions: int = 4, successors: int = 3) -> MDP:
    """Each action leads to a few random states. Action 0's include the next state, so that all are reached."""
    targets = rng.integers(states, size=(states, actions, successors))
    targets[:, 0, 0] = np.roll(np.arange(states), -1)
    chances = rng.dirichlet(np.ones(successors), (states, actions))
    return MDP(np.einsum("sak,sakt->sat", chances, np.eye(states)[targets]), rng.integers(actions, size=states))


BUILT_IN: dict[str, Callable[[np.random.Generator], MDP]] = {
    "grid": lambda _: grid(),
    "chain": lambda _: chain(),
    "random": random,
    "episodic": lambda _: episodic(),
}


def load(name: str, rng: np.random.Generator) -> MDP:
    """A built-in MDP by its name, or the one in an .npz file."""
    if name in BUILT_IN:
        return BUILT_IN[name](rng)
    path = pathlib.Path(name).expanduser()
    if not path.is_file():
        raise UserError(f"The MDP {name!r} is neither a file nor one of {', '.join(BUILT_IN)}.")
    try:
        return _checked(_read_arrays(path))
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def _slippery(successors: list[np.ndarray], slip: float) -> np.ndarray:
    intended = np.eye(len(successors[0]))[np.stack(successors, axis=1)]
    return (1 - slip) * intended + slip * intended.mean(axis=1, keepdims=True)


def _read_arrays(path: pathlib.Path) -> dict[str, np.ndarray]:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MAX_BYTES:
                raise UserError(f"It is too large: the limit is {MAX_STATES} states and {MAX_ACTIONS} actions.")
            return {member.removesuffix(".npy"): _read_array(archive, member) for member in archive.namelist()}
    except (OSError, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(f"It cannot be read as an .npz file, which numpy.savez writes ({error}).") from None


def _read_array(archive: zipfile.ZipFile, member: str) -> np.ndarray:
    refusal = UserError(f"{member.removesuffix('.npy')} is not a plain array of real numbers.")
    try:
        with archive.open(member) as file:
            array = np.lib.format.read_array(file, allow_pickle=False)
    except ValueError:
        raise refusal from None
    if array.dtype.kind not in "biuf":
        raise refusal
    return array.astype(float)


def _checked(arrays: dict[str, np.ndarray]) -> MDP:
    _check_names_and_shapes(arrays)
    transitions, greedy = arrays["transitions"], arrays["greedy_action"]
    states, actions, _ = transitions.shape
    _require_among("greedy_action", greedy, actions)
    start = terminal = None
    if "terminal" in arrays:
        _require_among("terminal", arrays["terminal"], 2)
        start, terminal = _distributions("start", arrays["start"]), arrays["terminal"] == 1
        _refuse_any("start", terminal & (start > 0), "is above 0, but that state is terminal")
        transitions[terminal] = np.eye(states)[terminal, None]  # Never used, so a user may leave them empty.
    mdp = MDP(_distributions("transitions", transitions), greedy.astype(int), start, terminal)
    _check_connections(mdp)
    return mdp


def _check_names_and_shapes(arrays: dict[str, np.ndarray]) -> None:
    names = ["transitions", "greedy_action", "start", "terminal"]
    if unknown := sorted(arrays.keys() - names):
        raise UserError(f"The array {unknown[0]} is none of {', '.join(names)}.")
    for name in names if arrays.keys() & names[2:] else names[:2]:
        if name not in arrays:
            raise UserError(
                f"The array {name} is missing. An MDP has transitions and greedy_action, and an episodic one "
                "also start and terminal."
            )
    shape = arrays["transitions"].shape
    if len(shape) != 3 or shape[0] != shape[2] or 0 in shape:
        raise UserError(f"transitions has shape {shape}, not [states, actions, states].")
    if shape[0] > MAX_STATES or shape[1] > MAX_ACTIONS:
        raise UserError(f"transitions has shape {shape}: the limit is {MAX_STATES} states and {MAX_ACTIONS} actions.")
    for name in names[1:]:
        if name in arrays and arrays[name].shape != shape[:1]:
            raise UserError(f"{name} has shape {arrays[name].shape}, but transitions has {shape[0]} states.")


def _check_connections(mdp: MDP) -> None:
    """Without these, the behaviour policy has no single distribution of states."""
    reaches = np.isfinite(csgraph.shortest_path(mdp.transitions.any(axis=1), unweighted=True))
    if mdp.terminal is not None:
        _refuse_any("transitions", ~reaches[:, mdp.terminal].any(axis=1), "never leads to a terminal state")
        return
    recurrent = np.flatnonzero((reaches <= reaches.T).all(axis=1))[0]
    _refuse_any("transitions", ~reaches[:, recurrent], f"never leads to state {recurrent}, so the MDP is in pieces")


def _distributions(name: str, array: np.ndarray) -> np.ndarray:
    _refuse_any(name, ~np.isfinite(array) | (array < 0), "is {:.6g}, which is not a probability", array)
    sums = array.sum(axis=-1)
    _refuse_any(name, np.abs(sums - 1) > _SUM_TOLERANCE, "sums to {:.6g}, not 1", sums)
    return array / sums[..., None]


def _require_among(name: str, array: np.ndarray, count: int) -> None:
    _refuse_any(name, ~np.isin(array, range(count)), f"is {{:g}}, not a whole number from 0 to {count - 1}", array)


def _refuse_any(name: str, wrong: np.ndarray, complaint: str, values: np.ndarray | None = None) -> None:
    """Names the first wrong row. Its entry of `values` fills the braces in `complaint`."""
    if wrong.any():
        row = np.argwhere(wrong)[0].tolist()
        raise UserError(f"{name}{row or ''} {complaint.format(None if values is None else values[tuple(row)])}.")
