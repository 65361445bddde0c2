import io
import tracemalloc
import zipfile

import gymnasium
import numpy as np
import pytest

from dopamine_cs.base.errors import UserError
from dopamine_cs.environments import finite_mdps
from dopamine_cs.environments.mdp_walker import Walker
from dopamine_cs.theory.shift import Shift

CHAIN = finite_mdps.chain(4).transitions
ENDS = {"start": [1, 0, 0, 0], "terminal": [0, 0, 0, 1]}


def changed(index, value):
    transitions = CHAIN.copy()
    transitions[index] = value
    return transitions


def load(path, **arrays):
    arrays = {"transitions": CHAIN, "greedy_action": [1, 1, 1, 1]} | arrays
    np.savez(path / "mdp.npz", **{name: array for name, array in arrays.items() if array is not None})
    return finite_mdps.load(str(path / "mdp.npz"), None)


@pytest.mark.parametrize(
    ("arrays", "complaint"),
    [
        ({"transitions": changed((2, 1), [0.5, 0.4, 0, 0])}, "transitions[2, 1] sums to 0.9, not 1"),
        ({"transitions": changed((1, 0), [1.5, 0, -0.5, 0])}, "transitions[1, 0, 2] is -0.5"),
        ({"transitions": changed((3, 1, 0), np.nan)}, "transitions[3, 1, 0] is nan"),
        ({"transitions": CHAIN.swapaxes(0, 1)}, "transitions has shape (2, 4, 4)"),
        ({"transitions": np.zeros((0, 2, 0))}, "transitions has shape (0, 2, 0)"),
        ({"transitions": np.ones((4097, 1, 4097), bool)}, "limit is 4,096 states"),
        ({"transitions": np.ones((2, 33, 2))}, "32 actions"),
        ({"features": np.ones((3, 2))}, "features has shape (3, 2)"),
        ({"transitions": np.eye(4)[:, None].repeat(2, 1)}, "transitions[1] never leads to state 0"),
        ({"transitions": CHAIN.astype(object)}, "transitions is not a plain array"),
        ({"greedy_action": ["left"] * 4}, "greedy_action is not a plain array"),
        ({"greedy_action": None}, "greedy_action is missing"),
        ({"greedy_action": [1, 1, 1]}, "greedy_action has shape (3,)"),
        ({"greedy_action": [1, 1, 2, 1]}, "greedy_action[2] is 2, not a whole number from 0 to 1"),
        ({"greedy_action": [1, 0.5, 1, 1]}, "greedy_action[1] is 0.5"),
        ({"terminals": ENDS["terminal"]}, "terminals is none of"),
        ({"start": ENDS["start"]}, "terminal is missing"),
        (ENDS | {"start": [0.5, 0, 0, 0]}, "start sums to 0.5, not 1"),
        (ENDS | {"start": [0.5, 0, 0, 0.5]}, "start[3] is above 0, but that state is terminal"),
        (ENDS | {"terminal": [0, 0, 0.5, 1]}, "terminal[2] is 0.5"),
        (ENDS | {"terminal": [0, 0, 0, 0]}, "transitions[0] never leads to a terminal state"),
        (ENDS | {"transitions": changed(1, [1, 0, 0, 0])}, "transitions[0] never leads to a terminal state"),
    ],
)
def test_a_malformed_mdp_is_refused_naming_the_file_the_array_and_the_row(tmp_path, arrays, complaint):
    with pytest.raises(UserError, match=r"mdp\.npz") as refusal:
        load(tmp_path, **arrays)
    assert complaint in str(refusal.value)


def header(shape, descr="<f8"):
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(file, {"descr": descr, "fortran_order": False, "shape": shape})
    return file.getvalue()


DAMAGED = {
    "huge": header((10**5, 10**3, 10**5)),
    "large enough to allocate": header((1000, 100, 1000)),
    "beyond int64": header((10**30,)),
    "overflowing to zero": header((2**32, 2**32)),
    "empty but absurd": header((0, 2**62), "|u1"),
    "negative": header((-1, 2, 4)) + CHAIN.tobytes(),
    "truncated": header(CHAIN.shape) + CHAIN.tobytes()[:-3],
    "huge items": header((4,), "|V2000000000"),
    "arrays as items": header((4,), "(16000,16000)f8"),
    "huge header": b"\x93NUMPY\x02\x00\xff\xff\xff\xff{",
    "unclosed header": header((4,)).replace(b"}", b"("),
    "no header": b"",
}


@pytest.mark.parametrize("damage", DAMAGED)
def test_an_array_that_is_not_what_its_header_claims_is_refused_by_name_without_allocating_it(tmp_path, damage):
    with zipfile.ZipFile(tmp_path / "mdp.npz", "w") as archive:
        archive.writestr("transitions.npy", DAMAGED[damage])
    tracemalloc.start()
    try:
        with pytest.raises(UserError, match=r"mdp\.npz: transitions is (damaged|not a plain array)"):
            finite_mdps.load(str(tmp_path / "mdp.npz"), None)
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_file_with_any_byte_changed_or_its_end_missing_is_refused_or_read_right(tmp_path, save):
    path = tmp_path / "mdp.npz"
    save(path, transitions=np.asfortranarray(CHAIN, ">f8"), greedy_action=[1] * 4)
    assert finite_mdps.load(str(path), None).transitions == pytest.approx(CHAIN)
    whole = path.read_bytes()
    for at, byte in enumerate(whole):
        for rest in b"", *(bytes([byte ^ flip]) + whole[at + 1 :] for flip in (1, 255)):
            path.write_bytes(whole[:at] + rest)
            try:
                assert np.allclose(finite_mdps.load(str(path), None).transitions, CHAIN)
            except UserError as refusal:
                assert "mdp.npz" in str(refusal)


def test_a_file_that_is_no_npz_and_an_unknown_name_are_refused(tmp_path):
    np.save(tmp_path / "mdp.npy", CHAIN)
    with pytest.raises(UserError, match=r"cannot be read as an \.npz"):
        finite_mdps.load(str(tmp_path / "mdp.npy"), None)
    with pytest.raises(UserError, match="grid, chain, random, episodic"):
        finite_mdps.load("maze", None)


def test_float32_rows_and_empty_rows_of_terminal_states_are_accepted(tmp_path):
    mdp = load(tmp_path, transitions=changed(3, 0).astype(np.float32), **ENDS)
    assert mdp.transitions[:3] == pytest.approx(CHAIN[:3])
    assert mdp.live.tolist() == [True, True, True, False]


def test_a_state_that_is_never_revisited_has_no_visits_and_the_ratio_zero(tmp_path):
    mdp = load(tmp_path, transitions=changed(1, [0, 0.5, 0.5, 0]))
    shift = Shift(mdp, mdp.epsilon_greedy(0.5), [mdp.epsilon_greedy(1)])
    assert shift.visits[0] == shift.exact_ratio(0.97)[0] == 0
    assert shift.visits @ shift.exact_ratio(0.97) == pytest.approx(1)


@pytest.mark.parametrize("name", finite_mdps.BUILT_IN)
def test_walks_visit_start_and_act_as_often_as_the_theory_says(name):
    rng = np.random.default_rng(0)
    mdp = finite_mdps.load(name, rng)
    steps = Walker(mdp, np.resize([1.0, 0.4], 2000), 200, rng).next_block(0)
    shift = Shift(mdp, mdp.epsilon_greedy(0.5), [mdp.epsilon_greedy(1.0), mdp.epsilon_greedy(0.4)])
    states = steps.frame[..., 0].astype(int)

    def shares(chosen):
        return np.bincount(chosen.ravel(), minlength=mdp.num_states) / states.size

    assert shares(states) == pytest.approx(shift.visits, abs=0.005)
    assert shares(states[steps.first]) == pytest.approx(shift.starts, abs=0.001)
    assert (steps.first[1:] == steps.terminal[:-1]).all()
    assert np.allclose(steps.behaviour_probability[:, 1::2], mdp.epsilon_greedy(0.4)[states, steps.action][:, 1::2])


def test_a_file_past_the_limit_is_refused_by_its_size(tmp_path, monkeypatch):
    monkeypatch.setattr(finite_mdps, "_MAX_BYTES", 1000)
    np.savez_compressed(tmp_path / "large.npz", transitions=np.zeros((20, 1, 20)))
    with pytest.raises(UserError, match="too large"):
        finite_mdps.load(str(tmp_path / "large.npz"), None)


@pytest.mark.parametrize("name", ["FrozenLake8x8-v1", "CliffWalkingSlippery-v1", "Taxi-v4"])
def test_a_tabular_task_moves_as_its_simulator_does(name):
    mdp, env, rng = finite_mdps.load(name, None), gymnasium.make(name).unwrapped, np.random.default_rng(0)
    state, ends = env.reset(seed=0)[0], 0
    for _ in range(2000):
        action = mdp.greedy_action[state] if rng.random() < 0.8 else rng.integers(mdp.num_actions)
        after, _, terminated, *_ = env.step(int(action))
        assert mdp.transitions[state, action, -1 if terminated else after] > 0
        state, ends = env.reset()[0] if terminated else after, ends + terminated
    assert ends > 10 and mdp.start[env.reset()[0]] > 0
