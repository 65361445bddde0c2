"""The train command finds a known optimum."""

import numpy as np
import pytest
from support import run_command

import dopamine_cs

OFFERS, GAMMA = (0.5, 0, 0, 2, 2.05), 0.8
BINDINGS = [
    *(f"Gymnasium.kwargs={{'offers': {OFFERS}}}", f"CovariateShiftAgent.gamma={GAMMA}", "C51.vmax=2.5"),
    *("CovariateShiftAgent.update_horizon=1", "CovariateShiftAgent.min_replay_history=3200"),
    *("Runner.num_iterations=1", "Runner.training_steps=64000", "Runner.evaluation_steps=100"),
    *("CovariateShiftAgent.weight_averaging_period=6400", "CovariateShiftAgent.epsilon_eval=0"),
]


@pytest.mark.parametrize("method", ["uncorrected", "log_dcop"])
def test_it_waits_for_the_best_discounted_offer_and_knows_each_value(own_tasks, method):
    flags = [f"--gin_files={method}.gin,vector.gin", "--game=own_tasks:Offers-v0", "--base_dir=run"]
    result = run_command("train", *flags, "--gin_bindings", *BINDINGS)
    assert (result.returncode, result.stderr) == (0, "")
    # The last offer is the largest, but comes too late. Moving on from the last cell gives nothing.
    waiting = [max((GAMMA**k * offer for k, offer in enumerate(OFFERS[cell + 1 :], 1)), default=0) for cell in range(5)]
    np.testing.assert_allclose(dopamine_cs.load("run").q_values(np.eye(5)), np.c_[OFFERS, waiting], atol=0.08)
    assert list(dopamine_cs.load_runs("run")["eval_average_return"]) == [2]
    assert "Best constant action (0): 0.50" in result.stdout
