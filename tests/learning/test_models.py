"""Value models, ratio models and optimisers against answers computed another way.

data/ratio_targets.json holds figures computed by the thesis author's implementation,
github.com/gbg141/dopamine, commit 1646379.
"""

import json

import numpy as np
import pytest
import scipy.special
import scipy.stats
import tensorflow as tf
from support import DATA

from dopamine_cs.base.dopamine_compat import rainbow_agent
from dopamine_cs.learning import categorical_ratios, diagnostics, distributions, optimizers
from dopamine_cs.learning.learner import policy_quotient
from dopamine_cs.learning.ratio_base import RatioBatch, RatioProblem
from dopamine_cs.learning.regression_ratios import COPRatio, QuantileLogRatio
from dopamine_cs.learning.value_models import C51, QRDQN

CASES = json.loads((DATA / "ratio_targets.json").read_text())
MODELS = {
    "log": categorical_ratios.LogRatio,
    "linear_bins": categorical_ratios.LinearBinsRatio,
    "exponential_bins": categorical_ratios.ExponentialBinsRatio,
}
PROBLEM = RatioProblem(4, 0.5, 0.97)


def floats(values):
    return tf.constant(values, tf.float32)


@pytest.mark.parametrize("xla", [False, True])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["model"])
def test_ratio_targets_equal_the_thesis_authors(case, xla):
    actions, epsilon = case["num_actions"], case["quotient_epsilon"]
    problem = RatioProblem(actions, epsilon, case["ratio_discount_factor"])
    model = MODELS[case["model"]](problem, case["ratio_num_atoms"], case["symmetric_exponent"])
    source = floats(case["source_probabilities"])
    rho = policy_quotient(tf.constant(case["action_is_greedy"]), 1 / actions, epsilon, actions)
    first = tf.cast(case["source_is_first"], tf.bool)
    target, _ = tf.function(model.target, jit_compile=xla, autograph=False)(source, rho, first)
    np.testing.assert_allclose(target, case["target_probabilities"], rtol=0, atol=1e-5)
    np.testing.assert_allclose(model.ratio(tf.math.log(source)), case["source_ratio"], rtol=1e-5)


def test_the_quotient_averages_one_under_the_behaviour_policy():
    mu = np.random.default_rng(0).dirichlet(np.ones(6)).astype(np.float32)
    assert np.dot(mu, policy_quotient(np.arange(6) == 2, mu, 0.3, 6)) == pytest.approx(1)


@pytest.mark.parametrize("seed", range(5))
def test_projection_on_uneven_atoms_keeps_the_mass_and_the_clipped_mean(seed):
    rng = np.random.default_rng(seed)
    atoms = np.cumsum(rng.uniform(0.1, 3, 9))
    positions = np.concatenate([rng.uniform(-2, 25, (6, 10)), np.tile(atoms, (6, 1))], axis=1)
    probabilities = rng.dirichlet(np.ones(19), 6)
    projected = distributions.project(floats(positions), floats(probabilities), atoms).numpy()
    assert projected.min() > -1e-6
    np.testing.assert_allclose(projected.sum(1), 1, atol=1e-6)
    np.testing.assert_allclose(projected @ atoms, (probabilities * positions.clip(*atoms[[0, -1]])).sum(1), rtol=1e-5)


def test_the_c51_loss_uses_dopamines_target():
    rng, model = np.random.default_rng(0), C51()
    outputs, bootstrap = floats(rng.normal(size=(2, 8, 51)))
    reward, discount = floats(rng.integers(-1, 2, 8)), floats([0, 0.99] * 4)
    returns = reward[:, None] + discount[:, None] * model.atoms
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        probabilities = floats(scipy.special.softmax(bootstrap.numpy(), axis=1))
        target = session.run(
            rainbow_agent.project_distribution(floats(returns.numpy()), probabilities, floats(model.atoms))
        )
    expected = tf.nn.softmax_cross_entropy_with_logits(target, outputs)
    np.testing.assert_allclose(model.loss(outputs, bootstrap, reward, discount), expected, rtol=1e-5)


@pytest.mark.parametrize("kappa", [0.0, 0.5, 1.0])
def test_the_quantile_loss_equals_a_double_loop(kappa):
    quantiles, bootstrap = np.random.default_rng(0).normal(size=(2, 5))
    expected = 0.0
    for index, quantile in enumerate(quantiles):
        for error in 1 + 0.9 * bootstrap - quantile:
            size = scipy.special.huber(kappa, error) / kappa if kappa else abs(error)
            expected += abs((2 * index + 1) / 10 - (error < 0)) * size / 5
    loss = QRDQN(5, kappa).loss(floats([quantiles]), floats([bootstrap]), floats([1]), floats([0.9]))
    assert float(loss[0]) == pytest.approx(expected, rel=1e-5)


def quantile_loss(model, source, arrival, rho, first=False):
    batch = RatioBatch(arrival, floats([source]), None, floats([rho]), tf.constant([first]), floats([1]))
    return float(model.loss(batch)[0][0])


@pytest.mark.parametrize(
    ("settings", "first", "targets"),
    [
        # The fourth roots of 1 and 81 are 1 and 3, which 20.5 scales back to a mean of 41.
        ({}, False, [0.97 * 2 * 20.5 + 0.03, 0.97 * 2 * 61.5 + 0.03]),
        ({"tempering": 0.5, "ratio_max": 100}, False, [0.97 * 2 * 8.2 + 0.03, 100]),
        ({}, True, [0.97 * 2 + 0.03] * 2),
    ],
)
def test_the_quantile_models_target_is_the_log_of_the_tempered_one_up_to_a_cap(settings, first, targets):
    model = QuantileLogRatio(PROBLEM, 2, **settings)
    for arrival in np.random.default_rng(0).uniform(0, 6, (10, 2)):
        errors = np.log(targets)[:, None] - arrival
        expected = (errors * ([0.25, 0.75] - 1.0 * (errors < 0))).sum() / 2
        assert quantile_loss(model, np.log([1, 81]), floats([arrival]), 2, first) == pytest.approx(expected, rel=1e-5)
    assert float(model.ratio(floats([np.log([1, 81])]))[0]) == pytest.approx(41)


@pytest.mark.parametrize("discount", [0.0, 0.97, 1.0])
@pytest.mark.parametrize("outputs", [[1e4, 1e4], [-1e4, -1e4], [-1e4, 1e4]])
def test_the_quantile_model_stays_finite_whatever_the_network_says(discount, outputs):
    model = QuantileLogRatio(RatioProblem(4, 0.5, discount), 2)
    assert 0 < model.ratio(floats([outputs])) < np.inf
    assert all(np.isfinite(quantile_loss(model, outputs, floats([outputs]), rho)) for rho in (1e-30, 1e30))


def test_the_cramer_loss_is_half_the_squared_energy_distance():
    rng = np.random.default_rng(0)
    atoms, (left, right) = np.cumsum(rng.uniform(0.1, 2, 7)), rng.dirichlet(np.ones(7), 2)
    loss = distributions.squared_cramer(floats([left]), floats([np.log(right)]), atoms)
    assert float(loss[0]) == pytest.approx(scipy.stats.energy_distance(atoms, atoms, left, right) ** 2 / 2, rel=1e-4)


def test_a_hand_set_range_replaces_the_symmetric_one_and_clipping_is_reported():
    model = categorical_ratios.LogRatio(RatioProblem(4, 0.5, 1.0), num_atoms=3, ratio_min=0.25, ratio_max=4.0)
    np.testing.assert_allclose(model.ratios, [0.25, 1, 4])
    _, clipped = model.target(floats([[0.2, 0.3, 0.5]] * 2), floats([0.5, 2.5]), tf.constant([False] * 2))
    np.testing.assert_allclose([clipped["ratio_clipped_low"], clipped["ratio_clipped_high"]], [[0.2, 0], [0, 0.5]])


def test_the_penalty_has_the_leave_one_out_gradient():
    c, valid = tf.Variable([[0.5], [2.0], [3.0], [9.0]]), floats([1, 1, 1, 0])
    batch = RatioBatch(c, floats([[1]] * 4), None, floats([1] * 4), tf.constant([False] * 4), valid)
    gradients = []
    for weight in 0.0, 1.0:
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(valid * COPRatio(PROBLEM, weight).loss(batch)[0])
        gradients.append(tf.convert_to_tensor(tape.gradient(loss, c))[:, 0])
    np.testing.assert_allclose(gradients[1] - gradients[0], [2.5 - 1, 1.75 - 1, 1.25 - 1, 0], atol=1e-6)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (optimizers.Adam, lambda: tf.compat.v1.train.AdamOptimizer(0.1, epsilon=3.125e-4)),
        (optimizers.RMSProp, lambda: tf.compat.v1.train.RMSPropOptimizer(0.1, 0.95, 0.0, 1e-5, centered=True)),
    ],
)
def test_optimisers_step_as_the_ones_that_dopamine_uses(ours, theirs):
    mine, yours, ours, theirs = tf.Variable([1.0, 2.0]), tf.Variable([1.0, 2.0]), ours(), theirs()
    ours.build({"mine": mine}, 0.1)
    for gradient in floats(np.random.default_rng(0).normal(size=(5, 2))):
        ours.apply([gradient])
        theirs.apply_gradients([(gradient, yours)])
    np.testing.assert_allclose(mine, yours, rtol=1e-5)


def test_diagnostics_of_two_known_ratios():
    summary = diagnostics.summarize(np.array([0.5, 3.5]))
    assert summary["ratio_mean"] == 2
    assert summary["off_policyness"] == (2 + 3.5) / 2
    assert summary["normalized_off_policyness"] == (4 + 1.75) / 2
    assert summary["effective_sample_fraction"] == pytest.approx(4**2 / (2 * (0.25 + 12.25)))
    assert np.flatnonzero(summary["ratio_histogram"]).tolist() == [28, 39]
