"""The Poisson and DICE models, both restarts, and the comparison of methods."""

import json

import numpy as np
import pytest
from matplotlib import image
from support import call
from test_calibration import QUICK, calibrated, chain_of, discounted_ratio, total_variation

from dopamine_cs import calibrate as command
from dopamine_cs.base.errors import UserError
from dopamine_cs.environments import finite_mdps
from dopamine_cs.runs import configuring

AGENT = "CovariateShiftAgent"
DICE = ("Calibration.learning_rate=0.04", "Calibration.final_learning_rate=None", "Calibration.target_syncs=400")


@pytest.mark.parametrize(
    ("method", "restart", "bindings"),
    [
        ("dcop", "behaviour", ["DCOPRatio.past_steps=3"]),
        ("poisson", "start", ["PoissonRatio.past_steps=2"]),
        ("dual_dice", "start", DICE),
        ("gen_dice", "start", DICE),
        ("best_dice", "behaviour", DICE),
    ],
)
def test_each_model_reaches_the_episodic_ratio_of_its_restart_at_its_own_scale(method, restart, bindings):
    mdp = finite_mdps.episodic(3)
    behaviour, target = (np.eye(8) - g * chain_of(mdp, e)[:-1, :-1].T for g, e in ((1, 1.0), (0.8, 0.5)))
    start, visits = mdp.start[:-1], np.linalg.solve(behaviour, mdp.start[:-1])
    exact = {"start": start, "behaviour": 0.8 * start + 0.2 * visits}
    exact = {name: np.linalg.solve(target, source) / visits for name, source in exact.items()}
    settings = f"{AGENT}.ratio_restart='{restart}'", f"{AGENT}.ratio_discount_factor=0.8"
    result = calibrated(f"{method}.gin", mdp, *settings, *bindings)
    assert result["exact_ratio"][:-1] == pytest.approx(exact[restart])
    assert (
        total_variation(visits, result["ratio"][:-1], exact[restart]) <= 0.05 < total_variation(visits, *exact.values())
    )
    assert visits @ result["ratio"][:-1] == pytest.approx(visits @ exact[restart], rel=0.1)


def test_a_model_that_cannot_restart_at_the_start_is_refused():
    with pytest.raises(UserError, match="LogRatio cannot"):
        configuring.load(["log_dcop.gin"], [f"{AGENT}.ratio_restart='start'"])


def test_methods_are_compared_over_seeds_with_a_network_at_the_best_of_the_same_rates(tmp_path, capsys):
    mdp, out = finite_mdps.chain(5, slip=0.2), tmp_path / "out.json"
    np.savez(tmp_path / "mine.npz", transitions=mdp.transitions, greedy_action=mdp.greedy_action)
    bindings = [*QUICK, "Calibration.network='features'", "Calibration.learning_rate=[1e-7, 0.01]"]
    bindings += ["Calibration.final_learning_rate=None", "Calibration.transitions=40000", "PoissonRatio.past_steps=2"]
    flags = [f"--mdp={tmp_path}/mine.npz", f"--out={out}", "--gin_bindings", *bindings]
    call(command, "--methods=poisson,uncorrected", "--seeds=0,1", *flags)
    (learned, plain), (d_mu, exact) = json.loads(out.read_text())["methods"].values(), discounted_ratio(mdp)
    error = learned["total_variation"]
    assert learned["learning_rate"] == 0.01 and learned["search"]["1e-07"] > 0.15
    assert error["low"] < min(error["by_seed"]) < max(error["by_seed"]) < min(0.05, error["high"])
    assert [point["updates"] for point in learned["by_updates"]] == [72, 304, 1200]
    assert [point["samples"] for point in learned["by_samples"]] == [2560, 9984, 40192]
    assert learned["by_updates"][0]["mean"] > error["mean"] < learned["by_samples"][0]["mean"]
    assert plain["total_variation"]["mean"] == pytest.approx(total_variation(d_mu, np.ones(5), exact))
    assert f"{error['mean']:.3f} (" in capsys.readouterr().out and image.imread(out.with_suffix(".png")).std() > 0
    with pytest.raises(UserError, match="would be ignored"):
        call(command, "--methods=dcop,uncorrected", *flags)


def test_a_method_among_the_later_files_is_refused_by_calibrate_and_by_a_sweep(tmp_path, sweeper):
    flags = "--methods=dcop,uncorrected", "--gin_files=poisson.gin"
    with pytest.raises(UserError, match=r"poisson\.gin is read after the method dcop"):
        call(command, *flags, "--mdp=grid", f"--out={tmp_path}/out.json")
    assert sweeper(*flags, "--dry_run") == 2 and "would replace" in sweeper.output
