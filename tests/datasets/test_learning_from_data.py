"""Runs on data sets, and runs that start from another's weights."""

import json
import shutil

import numpy as np
import pytest
import tensorflow as tf
from support import DATA, TINY_TASK, collect, contents, results, train_on

import dopamine_cs
from dopamine_cs.base.errors import UserError
from dopamine_cs.base.stopping import Stopped, StopRequest
from dopamine_cs.environments import finite_mdps
from dopamine_cs.hardware import memory
from dopamine_cs.hardware.devices import Device
from dopamine_cs.reports.comparison import Comparison, Options
from dopamine_cs.reports.discovery import find_runs
from dopamine_cs.reports.reporting import write_report
from dopamine_cs.runs import configuring, experience, lifecycle, starting
from dopamine_cs.runs.folder import RunFolder
from dopamine_cs.runs.runner import Runner
from dopamine_cs.studies.saved_agent import SavedAgent
from dopamine_cs.theory.shift import Shift
from dopamine_cs.training.assembly import fresh_model

AGENT = "CovariateShiftAgent"
UNSCORED = "Runner.evaluation_steps=0"


def save(path, **arrays):
    np.savez(path.with_suffix(".npz"), **arrays)
    return collect(path, f"--source={path.with_suffix('.npz')}").folder


def train_with(data, base_dir, *bindings, method="uncorrected.gin", game=None):
    return train_on(game, base_dir, f"Dataset.path='{data}'", *bindings, files=(method, TINY_TASK))


@pytest.fixture(scope="module")
def cart(tmp_path_factory):
    return collect(
        tmp_path_factory.mktemp("data") / "cart", "--game=CartPole-v1", "--steps=500", f"--gin_files={TINY_TASK}"
    )


@pytest.mark.parametrize("name", ["played", "converted"])
def test_the_replay_holds_exactly_the_transitions_of_the_episodes(name):
    data = dopamine_cs.load_dataset(DATA / "datasets_1" / name)
    bindings = [f"{AGENT}.stack_size=3", "Runner.clip_rewards=True", f"{AGENT}.network=@DenseNetwork"]
    config = configuring.load(["log_dcop.gin"], bindings, dataset=str(data.folder))
    replay, _ = experience.filled_replay(config, StopRequest())
    slots = np.flatnonzero(replay.drawable(np.arange(replay.added))).astype(np.int32)
    batch = tf.nest.map_structure(np.asarray, replay.transitions(tf.constant(slots), 1, 0.5))

    def key(state, first, action, mu, reward, terminal, discount, after):
        return state.tobytes(), bool(first), int(action), float(mu), float(reward), b"" if terminal else after.tobytes()

    expected = []
    for e in data.episodes():
        frames = (
            [np.zeros_like(e.observations[0])] * 2
            + [*e.observations]
            + [e.final_observation] * (e.final_observation is not None)
        )
        join = np.stack if frames[0].ndim == 2 else np.concatenate
        states = [join(frames[t : t + 3], axis=-1) for t in range(len(frames) - 2)]
        for t in range(len(e) if e.terminated else len(states) - 1):
            mu = 1 if e.behaviour_probabilities is None else e.behaviour_probabilities[t, e.actions[t]]
            is_last = e.terminated and t == len(e) - 1
            reward = np.float32(e.rewards[t].clip(-1, 1))
            expected.append(key(states[t], t == 0, e.actions[t], mu, reward, is_last, 0, states[t + 1 - is_last]))
    assert sorted(map(key, *batch)) == sorted(expected) and len(data.entries) > 1


def test_a_run_resumes_bit_for_bit_follows_its_data_and_refuses_other_data(tmp_path, monkeypatch, cart):
    data, options = shutil.copytree(cart.folder, tmp_path / "data"), {"method": "log_dcop.gin"}
    bindings = (UNSCORED, "Dataset.estimate_behaviour=True", "Dataset.cloning_updates=20")
    monkeypatch.setattr(experience, "Collector", None)
    whole = train_with(data, tmp_path / "whole", *bindings, **options)
    assert [(row["updates"], row["agent_steps"], row["passes"]) for row in whole.rows()] == [
        (30, 500, 0.48),
        (60, 500, 0.96),
    ]
    assert not (whole.checkpoints.folder / "replay").exists()

    def stop_within_an_iteration(runner):
        runner._save()
        raise Stopped

    with monkeypatch.context() as patch, pytest.raises(Stopped):
        patch.setattr(Runner, "_save_is_due", lambda runner: runner.agent.steps > 240)
        patch.setattr(Runner, "_save_and_heed_stop", stop_within_an_iteration)
        train_with(data, tmp_path / "run", *bindings, **options)
    moved, before = data.rename(tmp_path / "moved"), contents(tmp_path / "run")
    with pytest.raises(UserError, match="no such folder"):
        train_with(data, tmp_path / "run", *bindings, **options)
    collect(data, "--game=CartPole-v1", "--steps=500", f"--gin_files={TINY_TASK}", "--seed=1")
    with pytest.raises(UserError, match="holds other data"):
        train_with(data, tmp_path / "run", *bindings, **options)
    with pytest.raises(UserError, match="has changed"):
        configuring.load([whole.config_file])
    with pytest.raises(UserError, match="no --dataset"):
        train_on("CartPole-v1", tmp_path / "run", UNSCORED, files=("log_dcop.gin", TINY_TASK))
    assert contents(tmp_path / "run") == before
    assert results(train_with(moved, tmp_path / "run", *bindings, **options)) == results(whole)
    shutil.rmtree(moved)
    assert len(dopamine_cs.load(tmp_path / "run").evaluate(2)) == 2


def test_the_protocol_is_the_data_sets():
    def load(*bindings, **flags):
        return configuring.load(
            ["log_dcop.gin", "medium.gin"], bindings, dataset=str(DATA / "datasets_1/played"), **flags
        )

    config = load()
    assert (config.game, config.task.frame_shape, config.task.protocol.terminal_on_life_loss) == (
        "Asterix",
        (24, 24),
        False,
    )
    assert load("Runner.max_steps_per_episode=9").task.protocol.max_steps_per_episode == 9
    for bindings, flags in (["AtariPreprocessing.frame_skip=2"], {}), ([], {"game": "Pong"}):
        with pytest.raises(UserError, match="data set was made with"):
            load(*bindings, **flags)
    with pytest.raises(UserError, match="there is no --dataset"):
        configuring.load(["log_dcop.gin"], ["Dataset.steps=10"])


@pytest.mark.usefixtures("plain_graph")
def test_without_its_simulator_a_data_set_trains_once_evaluation_is_off(tmp_path, own_tasks):
    data = collect(tmp_path / "data", "--game=own_tasks:Offers-v0", "--steps=100").folder
    (tmp_path / "own_tasks.py").unlink()
    with pytest.raises(UserError, match="own_tasks"):
        train_with(data, tmp_path / "run")
    agent = dopamine_cs.load(train_with(data, tmp_path / "run", UNSCORED, "Runner.num_iterations=1").path)
    assert agent.q_values(np.eye(5)).shape == (5, 2)
    with pytest.raises(UserError, match="no simulator"):
        agent.evaluate(1)


def test_a_data_set_too_large_for_memory_is_refused_with_the_steps_that_fit(tmp_path, monkeypatch, cart):
    monkeypatch.setattr(memory, "host_limit", lambda: memory.WORKING_BYTES + 10_000)
    with pytest.raises(UserError, match=r"Dataset\.steps = \d+ would fit") as refusal:
        train_with(cart.folder, tmp_path / "run")
    steps = int(str(refusal.value).split(" = ")[1].split()[0])
    config = configuring.load(["uncorrected.gin", TINY_TASK], [f"Dataset.steps={steps}"], dataset=str(cart.folder))
    memory.require_fit_here(config.plan.layout)
    assert experience.filled_replay(config, StopRequest())[1].first.shape == (steps,) and steps > 250


@pytest.mark.usefixtures("plain_graph")
def test_sweeps_fill_in_a_pattern_and_reports_pool_by_recipe_and_pair_by_data(tmp_path, sweeper, cart):
    pattern = tmp_path / "{game}_seed{seed}"
    for seed, steps in (0, 300), (1, 300), (2, 400):
        collect(pattern, "--game=CartPole-v1", f"--steps={steps}", f"--seed={seed}", f"--gin_files={TINY_TASK}")
    flags = [f"--gin_files={TINY_TASK}", f"--dataset={pattern}", "--games=CartPole-v1", "--methods=uncorrected,dcop"]
    assert sweeper(*flags, "--seeds=0,1") == 0
    assert (
        f"{tmp_path}/CartPole-v1_seed1" in (sweeper.base_dir / "dcop_CartPole-v1_seed1/launch/settings.gin").read_text()
    )
    assert sweeper(*flags, "--seeds=3") == 2 and "CartPole-v1_seed3" in sweeper.output

    first = train_with(tmp_path / "CartPole-v1_seed0", tmp_path / "runs/first")
    for name, method, seed, data in (
        ("a", "uncorrected", 1, 1),
        ("b", "prioritized", 0, 0),
        ("c", "prioritized", 1, 0),
        ("d", "uncorrected", 2, 2),
    ):
        config = configuring.load(
            [f"{method}.gin", TINY_TASK], seed=seed, dataset=str(tmp_path / f"CartPole-v1_seed{data}")
        )
        (shutil.copytree(first.path, tmp_path / "runs" / name) / "config.gin").write_text(config.text())
    comparison = Comparison(find_runs([tmp_path / "runs"])[0], Options(updates=30))
    assert [sorted(run.name for run in group.runs) for group in comparison.groups] == [
        ["b", "c"],
        ["a", "first"],
        ["d"],
    ]
    assert comparison.paired_differences[["seeds", "at_updates"]].to_numpy().tolist() == [[1, 30]]
    folder, _ = write_report([tmp_path / "runs"], tmp_path / "page.html", Options())
    assert (
        "updates" in (folder / "learning_curves.csv").read_text()
        and "at_frames" not in (folder / "scores.csv").read_text()
    )
    with pytest.raises(UserError, match="--updates"):
        Comparison(find_runs([tmp_path / "runs"])[0], Options(frames=100))


def walked(mdp, mu, episodes, rng):
    rows = []
    for _ in range(episodes):
        state = 0
        while not mdp.terminal[state]:
            action = np.searchsorted(mu[state].cumsum(), rng.random() * 0.999999)
            after = np.searchsorted(mdp.transitions[state, action].cumsum(), rng.random() * 0.999999)
            rows.append((state, action, mdp.terminal[after]))
            state = after
    states, actions, terminals = np.array(rows).T
    return {"observations": states, "actions": actions, "rewards": terminals * 1.0, "terminals": terminals}


def test_ratios_from_an_estimated_behaviour_are_near_those_from_the_true_one(tmp_path):
    mdp, rng = finite_mdps.episodic(), np.random.default_rng(0)
    mu = rng.dirichlet([4] * 4, mdp.num_states)
    log = walked(mdp, mu, 1500, rng)
    learning = [
        f"{AGENT}.{setting}"
        for setting in (
            "batch_size=512",
            "update_period=1",
            "learning_rate=0.002",
            "target_update_period=10",
            "ratio_loss_weight=1",
            "quotient_epsilon=1",
            "ratio_discount_factor=0.9",
        )
    ]
    learning += [
        "DenseNetwork.hidden_units=32",
        "C51.num_atoms=2",
        "Runner.training_steps=1000",
        "Runner.num_iterations=1",
    ]
    shift, ratios = Shift(mdp, mdp.epsilon_greedy(1), [mu]), []
    for name, recorded in ("true", {"behaviour_probabilities": mu[log["observations"]]}), ("estimated", {}):
        run = train_with(
            save(tmp_path / name, **log, **recorded), tmp_path / f"{name}_run", *learning, method="dcop.gin"
        )
        ratios.append(shift.over_all_visits(np.append(dopamine_cs.load(run.path).ratio(np.eye(15)), 0)))
    exact = shift.exact_ratio(0.9)
    assert shift.total_variation(*ratios) < 0.03
    assert shift.total_variation(ratios[1], exact) < shift.total_variation(np.ones(16), exact) / 3
    entropy = -(np.log(mu) * mu).sum(axis=1) @ shift.visits
    assert run.rows()[0]["cloning_loss"] == pytest.approx(entropy, abs=0.03)


@pytest.fixture
def narrow(tmp_path):
    """One state, where the behaviour takes two of three actions, and is punished for both."""
    actions = np.arange(2000) % 2 * 2
    log = {
        "observations": np.zeros(2000, int),
        "actions": actions,
        "rewards": -1.0 - actions,
        "terminals": np.ones(2000),
    }
    return save(tmp_path / "narrow", **log)


def test_the_conservative_penalty_keeps_the_policy_on_the_data_and_the_metric_shows_it(tmp_path, narrow):
    bindings = (f"{AGENT}.learning_rate=0.05", "Runner.training_steps=1200", "Runner.num_iterations=1")
    bindings += ("Dataset.estimate_behaviour=True", "Dataset.cloning_updates=20")
    for weight, action, share in (0, 1, 0.5 + 0.5 / 3), (1, 0, 0.5 / 3):
        run = train_with(narrow, tmp_path / f"weight{weight}", *bindings, f"C51.conservative_weight={weight}")
        assert dopamine_cs.load(run.path).greedy_actions(np.ones((1, 1))) == action
        assert run.rows()[0]["rare_action_share"] == pytest.approx(share)
    assert run.required_origin().fixed.behaviour_range[0] == pytest.approx(0.01)


@pytest.mark.parametrize(
    ("bindings", "ends"),
    [
        ([], (0.5**2, 2.5**2)),
        (["LogRatio.symmetric_exponent=12"], (0.5**12, 2.5**12)),
        ([f"{AGENT}.epsilon_train=[1.0, 0.2]"], ((0.125 / 0.85) ** 2, (0.625 / 0.05) ** 2)),
        ([f"{AGENT}.epsilon_train=0.01", "LogRatio.symmetric_exponent=4"], (1e-3, 1e3)),
    ],
)
def test_the_range_spans_the_quotients_that_the_behaviour_allows(bindings, ends):
    assert configuring.load(["log_dcop.gin"], bindings, "Breakout").plan.fixed.ratio_range == pytest.approx(ends)


def test_a_stored_run_keeps_the_range_that_it_had(tmp_path):
    for name in "format_1", "format_2":
        file = shutil.copytree(DATA / name, tmp_path / name) / "config.gin"
        file.write_text(file.read_text().replace("epsilon_train = 1.0", "epsilon_train = 0.1"))
        assert dopamine_cs.load(file.parent).config.plan.create_ratio_model().range == pytest.approx((0.25, 6.25))


@pytest.mark.usefixtures("plain_graph")
def test_a_run_starts_from_the_parts_of_another_that_fit_and_then_does_without_it(tmp_path, capsys, cart):
    once, states = (UNSCORED, "Runner.num_iterations=1"), np.random.default_rng(0).normal(size=(3, 4))
    source = train_on("CartPole-v1", tmp_path / "source", *once).path
    expected, start = (
        dopamine_cs.load(source).q_values(states),
        (f"InitFrom.run='{source}'", f"{AGENT}.learning_rate=1e-12", "Runner.seed=1"),
    )
    run = train_with(cart.folder, tmp_path / "run", *once, *start, method="dcop.gin")
    assert "the torso, the value head. Afresh: the ratio head" in capsys.readouterr().out
    np.testing.assert_allclose(dopamine_cs.load(run.path).q_values(states), expected, atol=1e-5)
    with pytest.raises(UserError, match=r"torso .* does not fit"):
        train_with(cart.folder, tmp_path / "wider", *start, "DenseNetwork.hidden_units=9")
    assert not (tmp_path / "wider").exists()
    shutil.rmtree(source)
    assert len(train_with(cart.folder, run.path, UNSCORED, *start, method="dcop.gin").rows()) == 2
    with pytest.raises(UserError, match=r"InitFrom\.digest"):
        train_with(cart.folder, run.path, UNSCORED, *start[1:], method="dcop.gin")


def test_heads_that_mean_something_else_start_afresh_and_format_1_serves_too():
    stored, states = DATA / "format_1", np.ones((1, 24, 24, 4), np.uint8)
    for bindings, taken in (
        ([], "the value head, the ratio head."),
        (["C51.vmax=3", "LogRatio.symmetric_exponent=3"], ": the torso. "),
    ):
        config = configuring.load([stored / "config.gin"], bindings or ["Runner.seed=1"], init_from=str(stored))
        model = fresh_model(config.plan, 1)
        assert taken in starting.take_weights(model, config)
        assert np.allclose(
            model.q_values(tf.constant(states)), dopamine_cs.load(stored).q_values(states), atol=1e-5
        ) == (not bindings)


@pytest.mark.usefixtures("plain_graph")
def test_a_run_without_a_game_is_given_one_later(tmp_path, cart):
    (episode, *_), once = cart.episodes(), "Runner.num_iterations=1"
    arrays = {name: getattr(episode, name) for name in ("observations", "actions", "rewards")}
    data = save(
        tmp_path / "log", **arrays | {"observations": episode.observations.astype(float)}, terminals=0 * episode.actions
    )
    run = train_with(data, tmp_path / "run", once).path
    with pytest.raises(UserError, match="--game"):
        SavedAgent(run).evaluate(1)
    assert len(SavedAgent(run, game="CartPole-v1").evaluate(2)) == 2
    with pytest.raises(UserError, match="the data set has 2 actions"):
        SavedAgent(run, game="Acrobot-v1")


def test_a_stored_run_of_format_3_opens_and_continues_on_its_data(tmp_path):
    folder = RunFolder(shutil.copytree(DATA / "format_3", tmp_path / "run"))
    expected, rows = json.loads((folder.path / "expected.json").read_text()), folder.rows()
    np.testing.assert_allclose(dopamine_cs.load(folder.path).ratio(expected["states"]), expected["ratio"], atol=1e-4)
    data = str(DATA / "datasets_1/converted")
    config = configuring.load([folder.config_file], ["Runner.num_iterations=2"], dataset=data, run_dir=folder.path)
    lifecycle.train(config, folder.path, Device(False, "CPU"), StopRequest())
    *old_rows, new_row = folder.rows()
    assert old_rows == rows
    assert {name: new_row[name] for name in expected["next_row"]} == pytest.approx(expected["next_row"], rel=1e-3)
