"""Gymnasium's tasks and Atari's variants, against the plain environments."""

import gymnasium
import numpy as np
import pytest
import tensorflow as tf
from ale_py import roms
from data import own_tasks  # noqa: F401
from gymnasium import spaces
from support import TINY_TASK, tiny_config

from dopamine_cs.base.errors import UserError
from dopamine_cs.config.plan import make_plan
from dopamine_cs.config.settings import AgentSettings, Choice
from dopamine_cs.environments import baselines, games
from dopamine_cs.environments.collector import Collector
from dopamine_cs.environments.gymnasium_tasks import GymnasiumTask
from dopamine_cs.replay.buffer import ReplayBuffer
from dopamine_cs.runs import configuring


def task_of(name, limit=1000, stack=1, clips=False, **options):
    return GymnasiumTask.of(name, options, limit, stack, clips)


def started(task, lanes=2, reseed_steps=8000):
    collector = Collector(task, lanes, 1, 0, reseed_steps)
    collector.start()
    return collector


def play(collector, ticks, actions=2, seed=0):
    rng = np.random.default_rng(seed)
    return collector.collect(ticks, lambda: (rng.integers(actions, size=collector.lanes), np.ones(collector.lanes)))


@pytest.mark.parametrize("name", ["CartPole-v1", "FrozenLake-v1", "MinAtar/Breakout-v1"])
def test_a_lane_equals_the_plain_environment(name):
    ours, rng, ends = task_of(name).environments(1, 1), np.random.default_rng(0), 0
    ours.reseed({0: 5})
    theirs = gymnasium.make(name)
    seen, _ = theirs.reset(seed=5)
    for action in rng.integers(ours.num_actions, size=200):
        np.testing.assert_array_equal(ours.frame[0], seen if np.ndim(seen) else np.eye(16)[seen])
        seen, reward, terminated, truncated, _ = theirs.step(action)
        outcome = ours.step(np.array([action]))
        assert (outcome.reward[0], outcome.terminal[0], outcome.cut[0]) == (reward, terminated, truncated)
        if terminated or truncated:
            seen, ends = theirs.reset()[0], ends + 1
    assert ends > 2


@pytest.mark.parametrize("stack", [1, 3])
@pytest.mark.parametrize(
    "seen",
    [
        spaces.Box(-1e30, 1e30, (3,), np.float32),
        spaces.Box(-1, 1, (2,), np.float64),
        spaces.Box(-30_000, 30_000, (), np.int16),
        spaces.Box(0, 255, (5, 6, 3), np.uint8),
        spaces.Box(0, 255, (5, 6), np.uint8),
        spaces.Box(0, 1, (3, 3, 5), bool),
        spaces.MultiBinary(11),
        spaces.Discrete(300, start=-2),
    ],
    ids=str,
)
def test_the_replay_gives_back_the_states_that_the_agent_saw(seen, stack):
    task = task_of("Noise-v0", stack=stack, seen=seen)
    settings = AgentSettings(network=Choice("DenseNetwork"), min_replay_history=20, replay_capacity=400)
    collector, replay, states = started(task), ReplayBuffer(make_plan(settings, task, 2).layout), []
    for tick in range(12):
        states.extend(collector.states(np.arange(2)))
        block = play(collector, 1, seed=tick)
        replay.add(chunk := replay.encode(block))
    stored = replay.states(tf.range(24)).numpy()
    assert (stored.dtype, stored.shape[1:]) == (task.state_dtype, task.state_shape)
    np.testing.assert_array_equal(stored, states)
    if task.frame_dtype != "bool":
        assert chunk.arrays["frames"].tobytes() == block.frame.tobytes()


@pytest.mark.parametrize(("limit", "length"), [(1000, 7), (4, 4)])
def test_a_truncation_is_never_terminal(limit, length):
    steps = play(started(task_of("Noise-v0", limit), lanes=1), 20)
    assert np.flatnonzero(steps.cut).tolist() == list(range(length - 1, 20, length)) and not steps.terminal.any()


@pytest.mark.parametrize(("clips", "largest"), [(False, 2), (True, 1)])
def test_clipping_changes_the_rewards_to_learn_from_and_no_score(clips, largest):
    collector = started(task_of("Noise-v0", clips=clips), lanes=1)
    steps = play(collector, 7, actions=3)
    assert steps.reward.max() == largest and collector.episodes == [(steps.action.sum(), 7)]


def test_only_atari_clips_and_stacks_by_default():
    atari, other = tiny_config().task, configuring.load(["dcop.gin", TINY_TASK], game="cartpole-v1").task
    assert (atari.clips_rewards, atari.stack_size, other.clips_rewards, other.stack_size) == (True, 4, False, 1)
    changed = tiny_config("Runner.clip_rewards = False", "CovariateShiftAgent.stack_size = 2").task
    assert (changed.clips_rewards, changed.state_shape) == (False, (24, 24, 2))


def test_minatar_is_restored_after_reseeds_though_it_remembers_its_last_action():
    task = task_of("MinAtar/Breakout-v1")
    original, restored = started(task, 8, reseed_steps=5), Collector(task, 8, 1, 0, 5)
    for attempt in range(15):
        play(original, 13, 3, attempt)
        assert restored.restore(original.snapshot())
    for ours, theirs in zip(play(restored, 50, 3), play(original, 50, 3), strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_a_task_that_does_not_repeat_has_its_episodes_cut_where_they_stood():
    task = task_of("Noise-v0", repeats=False)
    original, restored = started(task), Collector(task, 2, 1, 0, 8000)
    play(original, 3)
    assert not restored.restore(original.snapshot())
    steps = play(restored, 2)
    np.testing.assert_array_equal(steps.frame[0], original.states(np.arange(2)))
    assert steps.cut[0].all() and steps.first[1].all() and not steps.terminal.any()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"actions": spaces.Box(0, 1)}, r"action space Box\("),
        ({"actions": spaces.MultiDiscrete([2, 2])}, r"action space MultiDiscrete\("),
        ({"seen": spaces.Tuple([spaces.Discrete(2)])}, r"observation space Tuple\("),
        ({"seen": spaces.Dict(a=spaces.Discrete(2))}, r"observation space Dict\("),
        ({"actions": spaces.Discrete(257)}, "limit of 256 actions"),
        ({"seen": spaces.Discrete(10**12)}, "past the limit"),
        ({"colour": 1}, "unexpected keyword argument 'colour'"),
    ],
)
def test_what_cannot_be_played_is_refused_by_name(options, cause):
    with pytest.raises(UserError, match=cause):
        task_of("Noise-v0", **options)


@pytest.mark.parametrize(
    ("game", "binding", "cause"),
    [
        ("CartPol-v1", "", "Did you mean CartPole-v1"),
        ("MinAtar/Asterix", "", "Did you mean MinAtar/Asterix-v1"),
        ("MyTask-v0", "", "as in my_module:MyTask-v0"),
        ("nowhere:Task-v0", "", "nowhere"),
        ("CartPole-v1", "CovariateShiftAgent.network = @NatureNetwork", "add vector.gin"),
        ("CartPole-v1", "AtariPreprocessing.frame_skip = 2", "another kind of game"),
        ("Pong", "Gymnasium.kwargs = {'mode': 1}", "another kind of game"),
        ("Pong", "create_atari_environment.mode = 9", "Pong has no mode 9. It has 0, 1."),
    ],
)
def test_a_mistaken_game_or_setting_is_named(game, binding, cause):
    with pytest.raises(UserError, match=cause):
        configuring.load(["uncorrected.gin", "vector.gin"], [binding] * bool(binding), game)


def test_each_of_ataris_variants_is_the_emulators_own():
    def frames(*bindings):
        lane = tiny_config("create_atari_environment.sticky_actions = False", *bindings).task.environments(1, 1)
        lane.reseed({0: 0})
        return np.array([(lane.step(np.array([action])), lane.frame)[1] for action in [1, 2, 3] * 10])

    usual = frames()
    np.testing.assert_array_equal(frames("create_atari_environment.mode = 0"), usual)
    assert (frames("create_atari_environment.difficulty = 1") != usual).any()
    assert (frames("create_atari_environment.mode = 12") != usual).any()
    full = tiny_config("create_atari_environment.full_action_space = True").task
    assert full.num_actions == 18 and not play(started(full), 30, actions=18).terminal.any()


def test_a_rom_in_the_users_own_folder_is_played(tmp_path, monkeypatch):
    (tmp_path / "pong.bin").write_bytes(roms.get_rom_path("pong").read_bytes())
    monkeypatch.setenv("ALE_ROMS_DIR", str(tmp_path))
    assert games._rom_path("pong").parent == tmp_path
    assert play(started(tiny_config(game="ALE/Pong-v5").task), 3).frame.any()


def test_the_baselines_are_the_expected_scores():
    found = baselines.of(task_of("Noise-v0"), epsilon=0.3, threads=1)
    assert found.constant_action == 2 and len(found.random) == len(found.constant) == 300
    assert np.mean(found.random) == pytest.approx(7, abs=0.4)
    assert np.mean(found.constant) == pytest.approx(7 * (0.7 * 2 + 0.3), abs=0.4)


def test_ataris_baselines_are_measured_once_for_each_set_of_rules(monkeypatch):
    calls, found = [], baselines.Baselines([1.0], [2.0], 0, 0.1, None)
    monkeypatch.setattr(baselines, "measure", lambda *arguments: calls.append(arguments) or found)
    for limit, epsilon in (11, 0.1), (11, 0.1), (12, 0.1), (11, 0.2):
        assert baselines.of(tiny_config(f"Runner.max_steps_per_episode = {limit}").task, epsilon, 1) == found
    assert len(calls) == 3
