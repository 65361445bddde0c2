"""Smaller MDPs and shorter runs than the command's, held to the same bound of 0.05."""

import json
import pathlib
import re
import subprocess
import sys

import gin
import numpy as np
import pytest
import support
import tensorflow as tf
from matplotlib import image

from dopamine_cs import calibrate as command
from dopamine_cs.environments import finite_mdps
from dopamine_cs.learning.regression_ratios import DCOPRatio
from dopamine_cs.runs import configuring
from dopamine_cs.studies.calibration import CalibrationSettings, calibrate

DOCS = pathlib.Path(__file__).parents[2] / "docs"
QUICK = [
    "Calibration.transitions=150000",
    "Calibration.target_syncs=150",
    "Calibration.batch_size=256",
    "Calibration.learning_rate=0.3",
    "Calibration.final_learning_rate=0.005",
]
# A ratio travels one step per sync, unless the range clips it. Jitter in log-quantiles compounds along the episode.
LONG = {
    **dict.fromkeys(["log_dcop", "linear_bins", "exponential_bins"], ()),
    **dict.fromkeys(["dcop", "cop_td"], ("transitions=1000000", "target_syncs=400", "final_learning_rate=0.002")),
    "tempered": ("transitions=600000", "target_syncs=300", "final_learning_rate=0.01"),
    "quantile": ("transitions=300000", "learning_rate=0.04", "final_learning_rate=0.003"),
}
BRIEF = ["Calibration.transitions=10000", "Calibration.target_syncs=2"]


def calibrated(gin_file, mdp, *bindings):
    loaded = configuring.load([gin_file], [*QUICK, *bindings], extra={"Calibration": CalibrationSettings})
    with loaded.applied():
        result = calibrate(loaded.plan.settings, loaded.extra["Calibration"], mdp, seed=7)
    return {name: np.array(value) if isinstance(value, list) else value for name, value in result.items()}


def run_command(monkeypatch, *flags):
    monkeypatch.setattr(sys, "argv", ["calibrate", *map(str, flags)])
    command.main()


def chain_of(mdp, epsilon):
    greedy = mdp.transitions[np.arange(mdp.num_states), mdp.greedy_action]
    return epsilon * mdp.transitions.mean(axis=1) + (1 - epsilon) * greedy


def discounted_ratio(mdp, behaviour_epsilons=(1.0,)):
    """d_mu, and the solution of c = g D^-1 P' D c + 1 - g, without dopamine_cs.theory."""
    d_mu = np.mean([np.linalg.matrix_power(chain_of(mdp, e), 4096)[0] for e in behaviour_epsilons], axis=0)
    backwards = chain_of(mdp, 0.5).T * d_mu / d_mu[:, None]
    return d_mu, np.linalg.solve(np.eye(mdp.num_states) - 0.97 * backwards, np.full(mdp.num_states, 0.03))


def total_variation(d_mu, ratio, other):
    return np.abs(d_mu * ratio / (d_mu @ ratio) - d_mu * other / (d_mu @ other)).sum() / 2


@pytest.fixture
def documented_model(tmp_path):
    page = (DOCS / "extending.md").read_text()
    for language, name in (("python", "my_model.py"), ("gin", "my_model.gin")):
        (tmp_path / name).write_text(re.search(f"```{language}\n(.*?)```", page, re.DOTALL)[1])
    return tmp_path / "my_model.gin"


@pytest.mark.parametrize("gin_file", ["poisson.gin", "tempered.gin"])
def test_the_accurate_models_reach_the_discounted_distribution_of_the_target_policy(gin_file):
    mdp = finite_mdps.grid(3, slip=0.2)
    result, (d_mu, exact) = calibrated(gin_file, mdp), discounted_ratio(mdp)
    assert result["exact_ratio"] == pytest.approx(exact)
    assert result["uncorrected_total_variation"] == pytest.approx(total_variation(d_mu, np.ones(9), exact))
    assert result["total_variation"] == pytest.approx(total_variation(d_mu, result["ratio"], exact))
    assert result["total_variation"] <= 0.05 < 0.25 < result["uncorrected_total_variation"]


@pytest.mark.parametrize("method", ["log_dcop", "cop_td"])
def test_a_biased_model_reaches_its_own_fixed_point_in_a_continuing_mdp(method):
    mdp = finite_mdps.chain(5, slip=0.2)
    result, (d_mu, _) = calibrated(f"{method}.gin", mdp), discounted_ratio(mdp)
    assert total_variation(d_mu, result["ratio"], result["fixed_point_ratio"]) <= 0.05
    assert total_variation(d_mu, np.ones(5), result["fixed_point_ratio"]) > 0.15


@pytest.mark.parametrize("method", LONG)
def test_on_long_episodes_every_model_beats_no_correction_and_reaches_its_fixed_point(method):
    mdp = finite_mdps.load("long", None)
    behaviour, target = (np.eye(180) - g * chain_of(mdp, e)[:-1, :-1].T for g, e in ((1, 1.0), (0.97, 0.5)))
    visits = np.linalg.solve(behaviour, mdp.start[:-1])
    exact = np.linalg.solve(target, 0.97 * mdp.start[:-1] + 0.03 * visits) / visits
    result = calibrated(f"{method}.gin", mdp, *(f"Calibration.{binding}" for binding in LONG[method]))
    ratio, limit, ones = result["ratio"][:-1], result["fixed_point_ratio"][:-1], np.ones(180)
    assert total_variation(visits, ratio, exact) < 0.5 * total_variation(visits, ones, exact)
    assert total_variation(visits, ratio, limit) <= 0.05 < 0.15 < total_variation(visits, ones, limit)


def test_an_episodic_ratio_is_learned_at_its_own_scale_with_a_start_that_is_revisited():
    mdp = finite_mdps.episodic(3)
    behaviour, target = (np.eye(8) - g * chain_of(mdp, e)[:-1, :-1].T for g, e in ((1, 1.0), (0.97, 0.5)))
    visits = np.linalg.solve(behaviour, mdp.start[:-1])
    exact = np.linalg.solve(target, 0.97 * mdp.start[:-1] + 0.03 * visits) / visits
    result = calibrated("dcop.gin", mdp)
    assert result["exact_ratio"] == pytest.approx([*exact, 0])
    assert result["ratio"] == pytest.approx([*exact, 0], rel=0.1)
    assert result["total_variation"] <= 0.05
    assert np.average(exact, weights=visits) < 0.5


def test_several_behaviour_policies_give_the_ratio_against_their_mixture():
    mdp = finite_mdps.chain(6)
    result = calibrated("dcop.gin", mdp, "CovariateShiftAgent.epsilon_train=[1.0, 0.8]")
    d_mu, exact = discounted_ratio(mdp, (1.0, 0.8))
    assert result["exact_ratio"] == pytest.approx(exact)
    assert (
        total_variation(d_mu, result["ratio"], exact) <= 0.05 < total_variation(d_mu, discounted_ratio(mdp)[1], exact)
    )


def test_without_a_ratio_model_nothing_is_trained_or_corrected():
    result = calibrated("uncorrected.gin", finite_mdps.chain())
    assert result["ratio"] == pytest.approx(1)
    assert result["total_variation"] == result["uncorrected_total_variation"]
    assert result["transitions"] == 0


def test_the_documented_model_calibrates_from_the_command_on_a_users_mdp(
    documented_model, tmp_path, monkeypatch, capsys
):
    mdp, out = finite_mdps.chain(5), tmp_path / "new" / "result.json"
    np.savez(tmp_path / "mine.npz", transitions=mdp.transitions, greedy_action=mdp.greedy_action)
    flags = ["--gin_files", documented_model, "--mdp", tmp_path / "mine.npz", "--out", out, "--seed", 3]
    run_command(monkeypatch, *flags, "--gin_bindings", *QUICK)
    result, (d_mu, exact) = json.loads(out.read_text()), discounted_ratio(mdp)
    assert total_variation(d_mu, np.array(result["ratio"]), exact) <= 0.05
    assert (result["ratio_model"], result["seed"], result["fixed_point_ratio"]) == ("PoissonRatio", 3, None)
    assert result["metrics"]["ratio_target"] == pytest.approx(1, abs=0.2)
    assert image.imread(out.with_suffix(".png")).std() > 0
    printed = capsys.readouterr().out
    assert f"{result['total_variation']:.3f} with the learned ratio" in printed
    assert "epsilon_decay_period" in printed


def test_the_documented_model_trains_on_a_game(documented_model, tmp_path):
    (row,) = support.train(tmp_path / "run", "Runner.num_iterations=1", method=documented_model).rows()
    assert row["updates"] == 20
    assert 0 < row["ratio_target"] < 500


@gin.configurable
class InspectedRatio(DCOPRatio):
    """Fits a variable of its own to the mean online output at s, and can check that tensors have values."""

    needs_online_source = True

    def __init__(self, problem, expects_eager=False):
        super().__init__(problem)
        self.mean = tf.Variable(-3.0)
        self.expects_eager = expects_eager

    def loss(self, batch):
        assert hasattr(batch.rho, "numpy") == self.expects_eager
        at_source = tf.stop_gradient(batch.online_source[:, 0])
        loss, _ = super().loss(batch._replace(source=tf.stop_gradient(batch.online_source)))
        return loss + tf.square(self.mean - at_source), {"own_mean": self.mean, "rise": batch.arrival[:, 0] - at_source}


def test_a_model_trains_its_own_variable_and_reports_its_own_metrics_from_online_outputs_at_both_states():
    result = calibrated("dcop.gin", finite_mdps.chain(5), "CovariateShiftAgent.ratio_model=@InspectedRatio")
    assert result["total_variation"] <= 0.05
    assert result["metrics"]["own_mean"] == pytest.approx(result["behaviour_distribution"] @ result["ratio"], abs=0.05)
    assert result["metrics"]["rise"] == pytest.approx(0, abs=0.05)


def test_with_the_eager_flag_a_model_sees_tensors_that_have_values(tmp_path, monkeypatch):
    bindings = ["CovariateShiftAgent.ratio_model=@InspectedRatio", "InspectedRatio.expects_eager=True", *BRIEF]
    flags = ["--gin_files=dcop.gin", "--mdp=episodic", "--out", tmp_path / "result.json", "--eager"]
    try:
        run_command(monkeypatch, *flags, "--gin_bindings", *bindings)
    finally:
        tf.config.run_functions_eagerly(False)
    assert json.loads((tmp_path / "result.json").read_text())["metrics"]["own_mean"] > -3


@pytest.mark.parametrize(
    ("mdp", "out", "complaint"),
    [
        ("grid", "new/result", "is not the path of a .json file"),
        ("grid", "file/result.json", "file is not a folder"),
        ("grid", "taken.json", "taken.png: it is a folder"),
        ("file", "new/result.json", "file: It cannot be read as an .npz"),
    ],
)
def test_a_bad_path_is_refused_before_tensorflow_is_imported_and_leaves_nothing(tmp_path, mdp, out, complaint):
    (tmp_path / "file").touch()
    (tmp_path / "taken.png").mkdir()
    python, *rest = support.command("calibrate", "--gin_files=dcop.gin", "--mdp", mdp, "--out", out)
    process = subprocess.run([python, "-X", "importtime", *rest], capture_output=True, text=True, cwd=tmp_path)
    assert process.returncode == 2
    assert complaint in process.stderr
    assert "tensorflow" not in process.stderr
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["file", "taken.png"]
