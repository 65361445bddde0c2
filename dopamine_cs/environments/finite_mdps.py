"""Finite MDPs: the built-in ones, and a user's own from an .npz file."""

import contextlib
import dataclasses
import io
import os
import pathlib
import zipfile
import zlib
from collections.abc import Callable

import gymnasium
import numpy as np
from scipy.sparse import csgraph

from dopamine_cs.base.errors import UserError
from dopamine_cs.environments import tabular_tasks
from dopamine_cs.theory.mdp import MDP

MAX_STATES, MAX_ACTIONS, _MAX_TRANSITIONS = 4096, 32, 2**26
_MAX_BYTES = 9 * _MAX_TRANSITIONS
_LIMIT = f"the limit is {MAX_STATES:,} states, {MAX_ACTIONS} actions and {_MAX_TRANSITIONS:,} numbers"
_SUM_TOLERANCE = 1e-5  # Admits rows that were normalised in float32.


def grid(side: int = 5, slip: float = 0.1) -> MDP:
    """Up, down, left and right within walls; a slip takes a random one. Greedy goes right, then down."""
    row, column = np.divmod(np.arange(side * side), side)
    moves = [(-1, 0), (1, 0), (0, -1), (0, 1)]
    successors = [(row + down).clip(0, side - 1) * side + (column + right).clip(0, side - 1) for down, right in moves]
    features = np.stack([row, column], axis=1)
    return MDP(_slippery(successors, slip), np.where(column < side - 1, 3, 1), features=features)


def chain(length: int = 10, slip: float = 0.1) -> MDP:
    """Left and right along a line. Greedy goes right."""
    states = np.arange(length)
    return MDP(
        _slippery([(states + move).clip(0, length - 1) for move in (-1, 1)], slip),
        np.ones(length, int),
        features=states[:, None],
    )


def episodic(side: int = 4) -> MDP:
    """A grid, from the top left corner to a terminal state at the bottom right."""
    states = np.arange(side * side)
    return dataclasses.replace(grid(side), start=(states == 0) * 1.0, terminal=states == states[-1])


def long(length: int = 60, width: int = 3, slip: float = 0.1) -> MDP:
    """A road that every step moves along, to its terminal end. Left, straight and right steer. Greedy goes right."""
    along, across = np.divmod(np.arange(length * width + 1), width)
    successors = [(along + 1) * width + (across + move).clip(0, width - 1) for move in (-1, 0, 1)]
    transitions = _slippery([states.clip(max=length * width) for states in successors], slip)
    return MDP(
        transitions,
        np.full(len(along), 2),
        (along == 0) / width,
        along == length,
        features=np.stack([along, across], axis=1),
    )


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
    "long": lambda _: long(),
}


def load(name: str, rng: np.random.Generator) -> MDP:
    """A built-in MDP or a tabular task by its name, or the one in an .npz file."""
    if name in BUILT_IN:
        return BUILT_IN[name](rng)
    path = pathlib.Path(os.path.expanduser(name))
    if not os.path.isfile(path) and name in gymnasium.registry:
        return tabular_tasks.load(name)
    if not os.path.isfile(path):
        raise UserError(
            f"The MDP {name!r} is neither a file, a task such as Taxi-v4, nor one of {', '.join(BUILT_IN)}."
        )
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
            members = archive.infolist()
            if sum(member.file_size for member in members) > _MAX_BYTES:
                raise UserError(f"It is too large: {_LIMIT}.")
            contents = {member.filename.removesuffix(".npy"): _unpacked(archive, member) for member in members}
    except (OSError, EOFError, RuntimeError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        reason = str(error) or "it ends early"
        raise UserError(f"It cannot be read as an .npz file, which numpy.savez writes ({reason}).") from None
    return {name: _parsed(name, content) for name, content in contents.items()}


def _unpacked(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    """No more than the size that was checked. The other methods unpack without any limit."""
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise zipfile.BadZipFile(f"{member.filename} has another kind of compression")
    with archive.open(member) as file:
        return file.read(member.file_size)


def _parsed(name: str, content: bytes) -> np.ndarray:
    """NumPy's own reader allocates whatever the header claims. This one only views the bytes that are there."""
    file, npy = io.BytesIO(content), np.lib.format
    refusal = UserError(f"{name} is not a plain array of real numbers.")
    try:
        read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        shape, fortran_order, dtype = read_header(file)
    except Exception:  # The header is Python source, and its parser fails in many ways.
        raise refusal from None
    if dtype.kind not in "biuf":
        raise refusal
    data = file.read()
    with contextlib.suppress(ValueError, OverflowError, TypeError):
        array = np.frombuffer(data, dtype).reshape(shape, order="F" if fortran_order else "C")
        if array.shape == shape:  # Else reshape has filled in a negative length.
            return array.astype(float, order="C")  # SciPy's graph search misreads any other order.
    raise UserError(f"{name} is damaged: its header claims the shape {shape!s:.80}, but it holds {len(data):,} bytes.")


def _checked(arrays: dict[str, np.ndarray]) -> MDP:
    _check_names_and_shapes(arrays)
    transitions, greedy = arrays["transitions"], arrays["greedy_action"]
    states, actions, _ = transitions.shape
    _require_among("greedy_action", greedy, actions)
    if (features := arrays.get("features")) is not None:
        if features.ndim != 2 or len(features) != states or not features.size:
            raise UserError(f"features has shape {features.shape}, not [{states}, any].")
        _refuse_any("features", ~(np.abs(features) < 1e30), "is {:g}, which is not a finite number", features)
    start = terminal = None
    if "terminal" in arrays:
        _require_among("terminal", arrays["terminal"], 2)
        start, terminal = _distributions("start", arrays["start"]), arrays["terminal"] == 1
        _refuse_any("start", terminal & (start > 0), "is above 0, but that state is terminal")
        transitions[terminal] = np.eye(states)[terminal, None]  # Never used, so a user may leave them empty.
    mdp = MDP(
        _distributions("transitions", transitions), greedy.astype(int), start, terminal, features=arrays.get("features")
    )
    _check_connections(mdp)
    return mdp


def _check_names_and_shapes(arrays: dict[str, np.ndarray]) -> None:
    names = ["transitions", "greedy_action", "start", "terminal"]
    if unknown := sorted(arrays.keys() - {*names, "features"}):
        raise UserError(f"The array {unknown[0]} is none of {', '.join(names)}, features.")
    for name in names if arrays.keys() & names[2:] else names[:2]:
        if name not in arrays:
            raise UserError(
                f"The array {name} is missing. An MDP has transitions and greedy_action, and an episodic one "
                "also start and terminal."
            )
    shape = arrays["transitions"].shape
    if len(shape) != 3 or shape[0] != shape[2] or 0 in shape:
        raise UserError(f"transitions has shape {shape}, not [states, actions, states].")
    if shape[0] > MAX_STATES or shape[1] > MAX_ACTIONS or np.prod(shape) > _MAX_TRANSITIONS:
        raise UserError(f"transitions has shape {shape}: {_LIMIT}.")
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
