"""The agent under Dopamine's own Runner, one step at a time."""

import gin
import numpy as np
import pytest
import tensorflow as tf
from support import TINY, TinyNetwork, flat_weights, small_plan

import dopamine_cs
from dopamine_cs.agent import CovariateShiftAgent
from dopamine_cs.base.dopamine_compat import rainbow_agent
from dopamine_cs.base.errors import UserError
from dopamine_cs.config import under_dopamine
from dopamine_cs.learning import optimizers


def create_agent(sess, environment, summary_writer=None):
    return CovariateShiftAgent(sess, environment.action_space.n, summary_writer)


def dopamine_runner(base_dir, iterations):
    from dopamine.discrete_domains import run_experiment

    gin.clear_config()
    run_experiment.load_gin_configs(["log_dcop.gin", str(TINY)], [f"Runner.num_iterations = {iterations}"])
    return run_experiment.Runner(str(base_dir), create_agent)


def test_dopamines_runner_trains_logs_and_resumes_the_agent(tmp_path, monkeypatch):
    from dopamine.colab import utils

    warnings = []
    monkeypatch.setattr(tf.get_logger(), "warning", lambda *message, **_: warnings.append(str(message)))
    first = dopamine_runner(tmp_path, 1)
    first.run_experiment()
    assert isinstance(first._agent, rainbow_agent.RainbowAgent) and tf.executing_eagerly()

    second = dopamine_runner(tmp_path, 2)
    old, new = first._agent.trainer, second._agent.trainer
    assert (new.steps, new.updates) == (old.steps, old.updates) == (200, 15)
    np.testing.assert_array_equal(flat_weights(old.learner.online), flat_weights(new.learner.online))
    second.run_experiment()
    logs, newest = utils.load_statistics(str(tmp_path / "logs"), verbose=False)
    assert (newest, new.updates) == (1, 45)
    assert logs["iteration_1"]["train_episode_lengths"] == [60] * 4
    assert [warning for warning in warnings if "retracing" in warning] == []
    table = dopamine_cs.load_runs(tmp_path)
    assert list(table["frames"]) == [960, 1920]
    assert list(table["eval_average_return"]) == [logs[f"iteration_{i}"]["eval_average_return"][0] for i in (0, 1)]


def test_one_step_calls_store_rainbows_states_and_tell_a_cut_from_a_terminal():
    plan = small_plan(lanes=1, block=8, network=TinyNetwork, replay_capacity=10**5)
    agent = CovariateShiftAgent(None, 3, plan=plan, max_steps_per_episode=5)
    rng, states, actions = np.random.default_rng(0), [], []
    for length, eval_mode in [(3, False), (4, True), (5, False), (2, False)]:
        agent.eval_mode = eval_mode
        for step in range(length):
            frame = rng.integers(256, size=(8, 24, 1), dtype=np.uint8)
            action = agent.step(1.0, frame) if step else agent.begin_episode(frame)
            if not eval_mode:
                states.append(agent.state[0].copy())
                actions.append(action)
        agent.end_episode(-1.0)
    replay = agent.trainer.replay
    stored = replay.transitions(tf.range(7), 1, 0.99)
    np.testing.assert_array_equal(stored.state, states[:7])
    assert stored.action.numpy().tolist() == actions[:7]
    assert stored.reward.numpy().tolist() == [1, 1, -1, 1, 1, 1, 1]
    assert np.flatnonzero(stored.terminal).tolist() == [2]
    assert np.flatnonzero(stored.first).tolist() == [0, 3]
    assert replay._cut[:8].tolist() == [False] * 7 + [True]
    np.testing.assert_allclose(stored.behaviour_probability, 1 / 3)


def test_rainbows_own_bindings_are_not_ignored_under_dopamines_runner():
    gin.parse_config("RainbowAgent.gamma = 0.5")
    with pytest.raises(UserError, match=r"replace with CovariateShiftAgent\.gamma = 0\.5"):
        CovariateShiftAgent(None, 3)


@pytest.mark.parametrize("limit", ["steps", "frames", "none"])
def test_a_lost_life_is_terminal_and_either_time_limit_is_a_cut(tmp_path, limit):
    from dopamine.discrete_domains import run_experiment

    bindings = ["AtariPreprocessing.terminal_on_life_loss = True", "CovariateShiftAgent.min_replay_history = 1000"]
    bindings += ["CovariateShiftAgent.replay_capacity = 1000"]
    bindings += [f"Runner.max_steps_per_episode = {100 if limit == 'steps' else 27000}"]
    run_experiment.load_gin_configs(["log_dcop.gin", str(TINY)], bindings)
    runner = run_experiment.Runner(str(tmp_path), create_agent)
    emulator, ends = runner._environment.environment.unwrapped, []
    emulator.ale.setInt("random_seed", 1)
    emulator.ale.setInt("max_num_frames_per_episode", 400 if limit == "frames" else 0)
    emulator.load_game()
    runner._agent._store_transition = lambda *step, cut=False: ends.append((step[3], cut))
    runner._run_one_episode()
    ends, lost = [end for end in ends if any(end)], 5 - emulator.ale.lives()
    assert lost > 0 and ends == [(True, False)] * lost + [(False, True)] * (limit != "none")


def test_a_users_class_goes_before_a_shipped_one_under_dopamines_runner_too():
    @gin.configurable(module="__main__")
    class Adam(optimizers.RMSProp):
        pass

    try:
        gin.parse_config("CovariateShiftAgent.optimizer = @Adam\nAdam.decay = 0.5")
        optimizer = under_dopamine.read_plan(3, {}).settings.optimizer()
        assert isinstance(optimizer, optimizers.RMSProp) and optimizer._decay == 0.5
    finally:
        gin.config._REGISTRY.pop("__main__.Adam")
