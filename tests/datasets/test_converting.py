"""Converts files that Dopamine's buffer, Minari and NumPy themselves wrote."""

import gzip
import pickle
import warnings

import gymnasium
import minari
import numpy as np
import pytest
from support import collect, contents

from dopamine_cs.base import dopamine_compat
from dopamine_cs.base.errors import UserError
from dopamine_cs.datasets import segments

Buffer = dopamine_compat.rainbow_agent.prioritized_replay_buffer.circular_replay_buffer.OutOfGraphReplayBuffer


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(segments, "_MOST_ROWS", 50)
    monkeypatch.setattr("dopamine_cs.base.array_streams._PIECE_ROWS", 7)


def logged(folder, rng, saves, capacity=60, stack=4, black=0.0, lists_ends=True):
    """Saves after each of those numbers of steps. Returns the episodes that the files hold from their start."""
    folder.mkdir()
    buffer = Buffer((16, 24), stack, capacity, 1, update_horizon=int(rng.integers(1, 4)), checkpoint_duration=99)
    steps, kept, opens = [], set(), True
    for step in range(1, saves[-1] + 1):
        is_black = rng.random() < black
        frame = rng.integers(1, 256, (16, 24), np.uint8) * (not is_black)
        action, reward = (0, 0.0) if is_black else (int(rng.integers(4)), float(rng.integers(-1, 2)))
        ends, terminal = rng.random(2) < (0.12, 0.6)
        buffer.add(frame, action, reward, int(ends and terminal), episode_end=bool(ends))
        steps.append((int(buffer.add_count) - 1, opens, frame.tobytes(), action, reward, bool(ends and terminal)))
        opens = ends
        if step in saves:
            buffer.save(str(folder), saves.index(step))
            kept |= set(range(max(0, buffer.add_count - capacity), buffer.add_count))
    for path in () if lists_ends else folder.glob("episode_end_indices*"):
        path.unlink()
    episodes, is_open = [], False
    for row, opens, *step in steps:
        if opens:  # The row before it, padding or an end, is what shows that.
            is_open = row == 0 or row - 1 in kept
            episodes.append([])
        if is_open := is_open and row in kept:
            episodes[-1].append(tuple(step))
    return list(filter(None, episodes))


def as_steps(data):
    return [
        [
            (e.observations[t].tobytes(), e.actions[t], e.rewards[t], e.terminated and t == len(e) - 1)
            for t in range(len(e))
        ]
        for e in data.episodes()
    ]


@pytest.mark.parametrize("seed", range(24))
def test_dopamines_buffers_come_out_as_they_went_in(tmp_path, seed):
    """Unfilled, wrapped, overlapping and with gaps; with black screens, or without the list of ends."""
    rng = np.random.default_rng(seed)
    saves = np.cumsum(rng.integers(20, 70, 1 + seed % 4)).tolist()
    options = [{}, {"lists_ends": False}, {"black": 0.4}, {"stack": 1}, {"stack": 2}][seed % 5]
    expected = logged(tmp_path / "logs", rng, saves, **options)
    data = collect(tmp_path / "data", f"--source={tmp_path / 'logs'}")
    found = as_steps(data)
    if options.get("black"):  # Among the oldest rows, black screens cannot be told from padding.
        assert all(episode in found for episode in expected[1:]) and abs(len(found) - len(expected)) <= len(saves)
    else:
        assert found == expected
    assert data.description.has_clipped_rewards and data.description.behaviour == "unknown"


def test_snapshots_of_different_buffers_are_not_joined_and_a_time_limit_is_no_terminal(tmp_path):
    (tmp_path / "logs").mkdir()
    for number, length in enumerate((5, 9)):
        buffer = Buffer((24, 24), 4, 30, 1)
        for step in range(length):
            buffer.add(np.full((24, 24), 1 + number, np.uint8), 1, 0.0, int(step == 8))
        buffer.save(str(tmp_path / "logs"), number)
    rules = ["--game=Pong", "--gin_bindings", "AtariPreprocessing.screen_size=24", "Runner.max_steps_per_episode=9"]
    data = collect(tmp_path / "data", f"--source={tmp_path / 'logs'}", *rules)
    assert [(len(e), e.terminated) for e in data.episodes()] == [(5, False), (9, False)]
    assert data.description.num_actions == 6


def test_a_damaged_buffer_is_refused_by_its_file_and_leaves_nothing(tmp_path):
    logged(tmp_path / "logs", np.random.default_rng(0), [90, 130])
    for path, content in contents(tmp_path / "logs").items():
        flipped = content[:-6] + bytes([content[-6] ^ 1]) + content[-5:]  # Only the checksum shows it.
        for changed in [content[:-12], flipped] if "episode_end" not in path.name else [content[:20]]:
            path.write_bytes(changed)
            with pytest.raises(UserError) as refusal:
                collect(tmp_path / "data", f"--source={path.parent}")
            assert path.name in str(refusal.value) and not (tmp_path / "data").exists()
        path.write_bytes(content)
    (tmp_path / "logs/$store$_reward_ckpt.1.gz").unlink()
    with pytest.raises(UserError, match=r"reward_ckpt\.1\.gz is missing"):
        collect(tmp_path / "data", f"--source={tmp_path / 'logs'}")


def test_a_pickle_among_the_logs_is_never_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    logged(tmp_path / "logs", np.random.default_rng(0), [30])
    (tmp_path / "logs/episode_end_indices_ckpt.0.gz").write_bytes(gzip.compress(pickle.dumps(Trap())))
    with pytest.raises(UserError, match="more than numbers"):
        collect(tmp_path / "data", f"--source={tmp_path / 'logs'}")
    assert not (tmp_path / "ran").exists()


def minari_set(game, store="hdf5", **options):
    env = minari.DataCollector(gymnasium.make(game, **options), data_format=store)
    env.action_space.seed(0)
    for seed in range(6):
        env.reset(seed=seed)
        while not any(env.step(env.action_space.sample())[2:4]):
            pass
    with warnings.catch_warnings(action="ignore"):
        return env.create_dataset("own/random-v0")


@pytest.mark.parametrize(("game", "store"), [("CartPole-v1", "hdf5"), ("FrozenLake-v1", "arrow")])
def test_minaris_episodes_keep_their_final_observation_and_their_task(tmp_path, monkeypatch, game, store):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    theirs = minari_set(game, store, max_episode_steps=14 if game == "CartPole-v1" else 6)
    data = collect(tmp_path / "data", "--source=own/random-v0")
    for ours, episode in zip(data.episodes(), theirs, strict=True):
        seen = np.eye(16)[episode.observations] if game == "FrozenLake-v1" else episode.observations
        np.testing.assert_array_equal([*ours.observations, ours.final_observation], seen)
        np.testing.assert_array_equal([ours.actions, ours.rewards], [episode.actions, episode.rewards])
        assert ours.terminated == episode.terminations[-1]
    assert {episode.terminated for episode in data.episodes()} == {True, False}
    assert data.description.game == game and "max_episode_steps" in data.description.settings["Gymnasium.kwargs"]
    folder = tmp_path / "minari/own/random-v0"
    assert collect(tmp_path / "again", f"--source={folder}").description.digest == data.description.digest
    assert [
        len(e) for e in collect(tmp_path / "part", f"--source={folder}", f"--steps={len(theirs[0]) + 1}").episodes()
    ] == [len(theirs[0]), 1]
    next(path for path in folder.rglob("*") if path.suffix in (".hdf5", ".arrow")).write_bytes(b"lost")
    with pytest.raises(UserError, match=r"Minari cannot read .*random-v0"):
        collect(tmp_path / "damaged", f"--source={folder}")


def test_minari_needs_discrete_actions_and_a_local_copy(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    minari_set("Pendulum-v1", max_episode_steps=3)
    for source, cause in ("own/random-v0", "Discrete actions"), ("own/other-v0", "minari download"):
        with pytest.raises(UserError, match=cause):
            collect(tmp_path / "data", f"--source={source}")


def arrays(steps=120):
    rng = np.random.default_rng(0)
    return {
        "observations": rng.random((steps, 4)),
        "actions": rng.integers(2, size=steps),
        "rewards": rng.normal(size=steps) * 5,
        "terminals": np.arange(steps) % 25 == 9,
        "timeouts": np.arange(steps) % 25 == 24,
        "behaviour_probabilities": rng.dirichlet([3, 3], steps).astype(np.float32),
    }


def from_arrays(tmp_path, given, *flags, save=np.savez, out="data"):
    save(tmp_path / "log.npz", **{name: array for name, array in given.items() if array is not None})
    return collect(tmp_path / out, f"--source={tmp_path / 'log.npz'}", *flags)


def test_plain_arrays_come_back_however_they_were_saved(tmp_path):
    given = arrays()
    data = from_arrays(tmp_path, given)
    episodes = list(data.episodes())
    assert [(len(e), e.terminated) for e in episodes] == [(10, True), (15, False)] * 4 + [(10, True), (10, False)]
    for name in "observations", "actions", "rewards", "behaviour_probabilities":
        np.testing.assert_array_equal(np.concatenate([getattr(e, name) for e in episodes]), given[name])
    columns = {name: given[name][:, None].astype(float) for name in ("actions", "rewards", "terminals")}
    other = given | columns | {"observations": np.asfortranarray(given["observations"]), "notes": np.array([{}])}
    assert (
        from_arrays(tmp_path, other, save=np.savez_compressed, out="other").description.digest
        == data.description.digest
    )
    with pytest.raises(UserError, match="fingerprint"):
        collect(tmp_path / "data", f"--source={tmp_path / 'log.npz'}")


def test_numbered_states_become_one_hot_and_a_taken_probability_stays_one_number(tmp_path):
    given = arrays() | {"observations": np.arange(120) % 5, "behaviour_probabilities": np.full(120, 0.25)}
    for flags, states in ((), 5), (["--game=FrozenLake-v1"], 16):
        episode = next(from_arrays(tmp_path, given, *flags, out=f"of{states}").episodes())
        np.testing.assert_array_equal(episode.observations, np.eye(states)[np.arange(10) % 5])
        assert episode.behaviour_probabilities.tolist() == [0.25] * 10


def with_last(name, value):
    changed = arrays()[name].astype(float)
    changed[-1] = value
    return {name: changed}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"terminals": None}, "lacks terminals"),
        ({"timeouts": None, "truncations": arrays()["timeouts"]}, "Name it timeouts"),
        ({"observations": np.zeros((121, 4))}, "121 rows"),
        ({"observations": np.zeros((120, 5))}, r"shape \(5,\)"),
        ({"rewards": np.array([None] * 120)}, "rewards is not a plain array"),
        (arrays(0), "no step"),
        (with_last("actions", 2), "actions has the value 2"),
        (with_last("actions", 0.5), "actions has the value 0.5"),
        (with_last("terminals", -1), "terminals has the value -1"),
        (with_last("rewards", np.nan), "rewards has the value nan"),
        (with_last("observations", 1e300), "observations has the value 1e"),
        (with_last("behaviour_probabilities", 0.6), "sum of behaviour_probabilities"),
        ({"behaviour_probabilities": np.zeros(120)}, "that was taken"),
    ],
)
def test_inconsistent_arrays_are_refused_with_their_cause(tmp_path, change, cause):
    with pytest.raises(UserError, match=cause):
        from_arrays(tmp_path, arrays() | change, "--game=CartPole-v1")
    assert not (tmp_path / "data").exists()


def test_only_logs_whose_paths_differ_in_game_and_seed_share_a_recipe(tmp_path):
    def label(name):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        np.savez(tmp_path / name, **arrays())
        return collect(tmp_path / f"{name}.data", f"--source={tmp_path / name}", "--game=CartPole-v1").description.label

    assert label("a/1/cartpole_seed1.npz") == label("a/2/cartpole_seed2.npz") != label("b/1/cartpole_seed1.npz")
