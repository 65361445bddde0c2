"""Every command on tasks other than Atari's."""

import json
import pathlib
import re

import cv2
import numpy as np
import pytest
from support import TINY_TASK, call, results, train_on

import dopamine_cs
from dopamine_cs import agent, analyze, evaluate
from dopamine_cs.base.errors import UserError
from dopamine_cs.environments import games
from dopamine_cs.runs import configuring

CORRECTED = {"files": ["log_dcop.gin", TINY_TASK]}
ONE_ITERATION = "Runner.num_iterations = 1"
SEPARATE = "CovariateShiftAgent.separate_ratio_torso = True"


@pytest.mark.parametrize("game", ["CartPole-v1", "MinAtar/SpaceInvaders-v1"])
def test_a_continued_run_equals_an_undisturbed_one(tmp_path, game):
    settings = ["CovariateShiftAgent.epsilon_train = 0.5", "CovariateShiftAgent.stack_size = 2"]
    train_on(game, tmp_path / "continued", *settings, ONE_ITERATION, **CORRECTED)
    continued, whole = (train_on(game, tmp_path / name, *settings, **CORRECTED) for name in ("continued", "whole"))
    assert results(continued) == results(whole) and whole.rows()[-1]["frames"] == 480


@pytest.mark.usefixtures("plain_graph")
def test_a_task_that_does_not_repeat_says_so_when_it_continues(own_tasks, capsys):
    for length in ONE_ITERATION, "Runner.num_iterations = 2":
        train_on("own_tasks:Noise-v0", "run", "Gymnasium.kwargs = {'repeats': False}", length)
    assert "does not repeat from its seed" in capsys.readouterr().out


@pytest.mark.usefixtures("plain_graph")
def test_a_users_task_is_their_code_and_every_study_takes_it(own_tasks, capsys):
    folder = train_on("own_tasks:Offers-v0", "run", "Gymnasium.kwargs = {'offers': [1, 3, 2]}", **CORRECTED)
    assert dopamine_cs.load("run").q_values(np.eye(3)).shape == (3, 2)
    assert "Best constant action (0):" in capsys.readouterr().out

    call(evaluate, "--base_dir=run", "--epsilon=1", "--episodes=400", "--out=scores.json", "--video=game.mp4")
    scores = json.loads(pathlib.Path("scores.json").read_text())
    assert len(scores["returns"]) == 400 and scores["mean"] == pytest.approx(1 / 2 + 3 / 4 + 2 / 8, abs=0.15)
    assert "Random play:" in capsys.readouterr().out and cv2.VideoCapture("game.mp4").read()[0]

    frames = ["--on_policy_frames=80", "--off_policy_frames=40", "--epsilons=1"]
    for study, *flags in (
        ["extremes", "--states=50"],
        ["validity", "--episodes=40", "--classifier_updates=20"],
        ["off_policyness", *frames],
    ):
        call(analyze, study, "--base_dir=run", "--out=figures", *flags)
        assert json.loads(pathlib.Path(f"figures/{study}.json").read_text())

    module = pathlib.Path("own_tasks.py")
    assert (folder.stored_code / module).read_text() == module.read_text()
    module.write_text(module.read_text().replace("* takes", "* takes * 2"))
    with pytest.raises(UserError, match="own_tasks"):
        dopamine_cs.load("run")


@pytest.mark.usefixtures("plain_graph")
def test_a_task_that_does_not_render_refuses_a_video_and_rewards_outside_the_support_are_reported(own_tasks, capsys):
    (row,) = train_on("own_tasks:Noise-v0", "run", "C51.vmax = 1", ONE_ITERATION).rows()
    assert row["value_clipped"] > 0.3 and "falls outside C51's support" in capsys.readouterr().out
    with pytest.raises(UserError, match="does not render"):
        call(evaluate, "--base_dir=run", "--video=game.mp4")


@pytest.mark.usefixtures("plain_graph")
def test_with_a_torso_of_its_own_the_ratio_head_leaves_the_values_alone(tmp_path):
    def q_values(name, method, *bindings):
        folder = train_on("CartPole-v1", tmp_path / name, ONE_ITERATION, *bindings, files=[method, TINY_TASK])
        return dopamine_cs.load(folder.path).q_values(np.eye(4))

    uncorrected, weight = q_values("plain", "uncorrected.gin"), "CovariateShiftAgent.ratio_loss_weight = 1"
    np.testing.assert_allclose(q_values("separate", "auxiliary.gin", SEPARATE, weight), uncorrected, atol=1e-6)
    assert np.abs(q_values("shared", "auxiliary.gin", weight) - uncorrected).max() > 1e-4


def test_the_documented_network_trains_and_loads(tmp_path, monkeypatch):
    page = (pathlib.Path(__file__).parents[2] / "docs/extending.md").read_text().split("## Your own network")[1]
    monkeypatch.chdir(tmp_path)
    for name, language in ("my_torso.py", "python"), ("my_torso.gin", "gin"):
        pathlib.Path(name).write_text(re.search(f"```{language}\n(.*?)```", page, re.DOTALL)[1])
    short = ["Runner.training_steps = 6400", "CovariateShiftAgent.min_replay_history = 3200", ONE_ITERATION]
    files = ["log_dcop.gin", "vector.gin", "my_torso.gin"]
    folder = train_on("CartPole-v1", "run", *short, "Runner.evaluation_steps = 0", SEPARATE, files=files)
    weights = folder.weights.load(None).online
    assert {weights[f"{owner}main_torso/hidden/kernel"].shape for owner in ("", "ratio_network/")} == {(4, 96)}
    assert dopamine_cs.load("run").ratio(np.eye(4)).shape == (4,)


def test_a_sweep_takes_minatars_set_and_a_users_task(own_tasks, sweeper):
    flags = ["--methods=uncorrected", f"--gin_files={TINY_TASK}", "--gin_bindings", ONE_ITERATION]
    assert sweeper(*flags, "--games=minatar", "--dry_run") == 0
    assert sweeper.listed() == [f"uncorrected_{game.replace('/', '-')}_seed0" for game in games.MINATAR_GAMES]
    sweeper.train_for_real()
    assert sweeper(*flags, "--games=own_tasks:Offers-v0") == 0
    assert list(dopamine_cs.load_runs(sweeper.base_dir)["game"]) == ["own_tasks:Offers-v0"]


def test_dopamines_runner_trains_on_a_gymnasium_task(tmp_path):
    from dopamine.discrete_domains import run_experiment

    def create_agent(sess, environment, summary_writer=None):
        return agent.CovariateShiftAgent(sess, environment.action_space.n, summary_writer)

    bindings = ["create_atari_environment.game_name = 'FrozenLake-v1'", ONE_ITERATION]
    run_experiment.load_gin_configs(["log_dcop.gin", str(TINY_TASK)], bindings)
    runner = run_experiment.Runner(str(tmp_path), create_agent, agent.create_environment)
    runner.run_experiment()
    stored = runner._agent.trainer.replay.transitions(np.arange(100, dtype=np.int32), 1, 0.9)
    assert runner._agent.trainer.updates and (stored.state.numpy()[stored.first] == np.eye(16)[0]).all()
    assert set(stored.next_state.numpy()[~stored.terminal].argmax(axis=1)).isdisjoint({5, 7, 11, 12, 15})


@pytest.mark.parametrize(
    ("files", "game"),
    [
        ("vector.gin", "Taxi-v4"),
        ("vector.gin,vector_online.gin", "CartPole-v1"),
        ("minatar.gin", "MinAtar/Seaquest-v1"),
        ("minatar.gin,minatar_online.gin", "MinAtar/Freeway-v1"),
        ("medium.gin", "Breakout"),
    ],
)
def test_each_shipped_scale_follows_any_method_with_nothing_rounded(files, game):
    for method in "uncorrected.gin", "prioritized.gin", "log_dcop.gin":
        assert configuring.load([method, *files.split(",")], game=game).notes == ()
