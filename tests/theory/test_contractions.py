"""The thesis states each result for returns, then again for log-ratios. One test covers both."""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np
import pytest
from theory_cases import ACTIONS, SEEDS, STATES, greedy_shift, long_run, random_laws, random_mdp, random_policy

from dopamine_cs.theory import distances, linear, operators, returns
from dopamine_cs.theory.iteration import fixed_point
from dopamine_cs.theory.laws import Laws, categorical_projection
from dopamine_cs.theory.mdp import MDP

DISCOUNT = 0.6
ATOMS = np.linspace(-2, 2, 11)  # Holds every true law: no reward or log-quotient is above 0.7 in size.


@dataclasses.dataclass
class Problem:
    operator: Callable
    linear_learner: Callable
    weights: np.ndarray
    rng: np.random.Generator

    def projected(self, probabilities, atoms=ATOMS):
        return categorical_projection(*self.operator(Laws(atoms, probabilities)), atoms)

    def limit(self, atoms=ATOMS):
        return Laws(atoms, fixed_point(lambda p: self.projected(p, atoms), self.random(atoms).probabilities))

    def random(self, atoms=ATOMS):
        return random_laws(self.rng, len(self.weights), atoms)

    def distance(self, first, second, mass_weight):
        return self.weights @ distances.squared_generalized_cramer(first, second, mass_weight)


@pytest.fixture(params=[(kind, seed) for kind in ("returns", "log-ratios") for seed in SEEDS], ids=str)
def problem(request):
    kind, seed = request.param
    rng = np.random.default_rng(seed)
    mdp = random_mdp(rng)
    if kind == "returns":
        task = (mdp, random_policy(rng), rng.choice([-0.7, 0.1, 0.7], (STATES, ACTIONS)), DISCOUNT)
        learner = functools.partial(linear.linear_cramer_returns, *task, ATOMS)
        weights = (long_run(mdp.chain(task[1]))[:, None] * task[1]).ravel()
        return Problem(functools.partial(returns.bellman, *task), learner, weights, rng)
    shift = greedy_shift(mdp)
    learner = functools.partial(linear.linear_cramer_log_ratios, shift, DISCOUNT, ATOMS)
    return Problem(lambda laws: operators.log_distributional_dcop(shift, laws, DISCOUNT), learner, shift.visits, rng)


@pytest.mark.parametrize("p", [1, 2, 5])
def test_the_operator_contracts_every_wasserstein_distance_by_the_discount_lemma_4_4(problem, p):
    def shrinkage(first, second):
        after = distances.wasserstein(problem.operator(first), problem.operator(second), p)
        return after.max() / distances.wasserstein(first, second, p).max()

    laws = problem.random()
    assert shrinkage(laws, problem.random(problem.rng.normal(size=4))) <= DISCOUNT
    assert shrinkage(laws, laws._replace(atoms=ATOMS + 1)) == pytest.approx(DISCOUNT, rel=1e-3)


@pytest.mark.parametrize("p", [2, 3])
def test_the_projected_operator_can_expand_wasserstein_distances_above_the_first_lemma_2_1(p):
    task = (MDP(np.ones((1, 1, 1)), np.zeros(1, int)), np.ones((1, 1)), np.zeros((1, 1)), 0.9)
    atoms = np.array([0.0, 1.0])
    before = [Laws(np.array([position]), np.ones((1, 1))) for position in (0.25, 0.75)]
    after = [Laws(atoms, categorical_projection(*returns.bellman(*task, laws), atoms)) for laws in before]
    assert distances.wasserstein(*after, p) > distances.wasserstein(*before, p)
    assert distances.wasserstein(*after, 1) == pytest.approx(0.9 * distances.wasserstein(*before, 1))


def test_the_projected_operator_contracts_the_cramer_distance_to_one_limit_propositions_2_3_and_4_6(problem):
    for _ in range(10):
        before = [problem.random(), problem.random()]
        after = [Laws(ATOMS, problem.projected(laws.probabilities)) for laws in before]
        assert distances.cramer(*after).max() <= np.sqrt(DISCOUNT) * distances.cramer(*before).max()
    assert problem.limit().probabilities == pytest.approx(problem.limit().probabilities, abs=1e-8)


@pytest.mark.parametrize("count", [5, 41])
def test_the_spacing_of_atoms_bounds_the_limits_squared_cramer_error_propositions_2_4_and_4_7(problem, count):
    steps, truth = 6, Laws(np.zeros(1), np.ones((len(problem.weights), 1)))
    for _ in range(steps):
        truth = problem.operator(truth)
    # The steps left out move no mass further than 2 g^steps, which bounds their squared Cramér distance.
    left_out = np.sqrt(2 * DISCOUNT**steps)
    atoms = np.linspace(-2, 2, count)
    error = distances.cramer(problem.limit(atoms), truth).max() + left_out
    assert error**2 <= (atoms[1] - atoms[0]) / (1 - DISCOUNT)


def test_the_projection_onto_features_never_expands_the_generalized_cramer_distance_lemma_2_5(problem):
    rows = len(problem.weights)
    projection = linear.projection_matrix(problem.rng.normal(size=(rows, 4)), problem.weights)
    for first, second in problem.rng.normal(size=(10, 2, rows, len(ATOMS))):
        assert problem.distance(projection @ first, projection @ second, 2.0) <= problem.distance(first, second, 2.0)


def test_the_projected_operator_contracts_shape_at_equal_mass_and_never_expands_mass_lemma_2_6(problem):
    for first, second in problem.rng.normal(size=(10, 2, len(problem.weights), len(ATOMS))):
        mass_gap = problem.weights @ distances.squared_mass_gap(problem.projected(first), problem.projected(second))
        assert mass_gap <= problem.weights @ distances.squared_mass_gap(first, second)
        second += (first - second).mean(axis=1, keepdims=True)
        shape_gap = problem.distance(problem.projected(first), problem.projected(second), 0)
        assert shape_gap <= DISCOUNT * problem.distance(first, second, 0)


def test_at_unequal_mass_the_projected_operator_does_not_contract_shape(problem):
    first = problem.random().probabilities
    assert problem.distance(first, first + 1, 0) == pytest.approx(0)
    assert problem.distance(problem.projected(first), problem.projected(first + 1), 0) > 0.1


def errors_and_bound(problem, features, mass_weight):
    """Of the best fit that the features allow, of the linear learner's limit, and Theorem 2.7's bound on the latter."""
    learned, truth = problem.linear_learner(features), problem.limit().probabilities
    best = problem.distance(linear.projection_matrix(features, problem.weights) @ truth, truth, mass_weight)
    mass_gap = problem.weights @ distances.squared_mass_gap(learned, truth)
    bound = (best - DISCOUNT * mass_weight * mass_gap) / (1 - DISCOUNT)
    return best, problem.distance(learned, truth, mass_weight), bound


def test_the_linear_cramer_learner_has_one_limit_theorems_2_7_and_4_8(problem):
    features = problem.rng.normal(size=(len(problem.weights), 3))
    projection = linear.projection_matrix(features, problem.weights)
    elsewhere = features @ problem.rng.normal(size=(3, len(ATOMS)))
    limit = fixed_point(lambda z: linear.unit_mass_projection(projection, problem.projected(z)), elsewhere)
    assert problem.linear_learner(features) == pytest.approx(limit, abs=1e-8)


def test_with_a_constant_feature_the_linear_cramer_learner_keeps_its_error_bound_theorems_2_7_and_4_8(problem):
    for features in problem.rng.normal(size=(5, len(problem.weights), 3)):
        features[:, 0] = 1
        best, error, bound = errors_and_bound(problem, features, mass_weight=1.0)
        assert best <= error <= bound


@pytest.mark.parametrize("problem", [("log-ratios", 1)], indirect=True)
def test_without_a_constant_feature_the_linear_cramer_learner_can_break_that_bound(problem):
    _, error, bound = errors_and_bound(problem, problem.rng.normal(size=(STATES, 3)), mass_weight=0.1)
    assert error > 1.05 * bound
