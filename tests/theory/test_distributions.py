import numpy as np
import pytest
from scipy import optimize, stats
from theory_cases import SEEDS, random_laws

from dopamine_cs.theory import distances
from dopamine_cs.theory.iteration import NotConvergedError, fixed_point
from dopamine_cs.theory.laws import Laws, categorical_projection, quantile_projection

seeded = pytest.mark.parametrize("seed", SEEDS)


@pytest.mark.parametrize(
    ("position", "expected"),
    [(-5, [1, 0, 0]), (0.25, [0.75, 0.25, 0]), (1, [0, 1, 0]), (4, [0, 0.25, 0.75]), (5, [0, 0, 1]), (9, [0, 0, 1])],
)
def test_the_categorical_projection_clips_splits_and_keeps_mass_that_lands_on_an_atom(position, expected):
    assert categorical_projection(np.array([position]), np.ones(1), np.array([0, 1, 5])) == pytest.approx(expected)


@seeded
def test_distances_agree_with_scipy(seed):
    rng = np.random.default_rng(seed)
    first, second = random_laws(rng, 3, rng.normal(size=7)), random_laws(rng, 3, rng.normal(size=4))
    rows = [(first.atoms, second.atoms, p, q) for p, q in zip(first[1], second[1], strict=True)]
    assert distances.wasserstein(first, second) == pytest.approx([stats.wasserstein_distance(*r) for r in rows])
    assert distances.cramer(first, second) == pytest.approx([stats.energy_distance(*r) / np.sqrt(2) for r in rows])


def test_the_wasserstein_distance_of_equal_masses_pairs_them_in_order():
    first, second = np.random.default_rng(0).normal(size=(2, 8))
    equal = np.full((1, 8), 1 / 8)
    expected = np.mean(np.abs(np.sort(first) - np.sort(second)) ** 3) ** (1 / 3)
    assert distances.wasserstein(Laws(first, equal), Laws(second, equal), p=3) == pytest.approx([expected])


def test_the_generalized_cramer_distance_is_the_quadratic_form_of_equation_2_18():
    first, second = np.random.default_rng(0).normal(size=(2, 3, 5))
    along_mass = np.full((5, 5), 1 / 5)
    shape = (np.eye(5) - along_mass) @ np.tril(np.ones((5, 5)))
    expected = [row @ (shape @ shape.T + 0.7 * along_mass) @ row for row in first - second]
    assert distances.squared_generalized_cramer(first, second, 0.7) == pytest.approx(expected)


@seeded
def test_the_categorical_projection_is_orthogonal_and_never_expands_the_cramer_distance_proposition_2_2(seed):
    rng = np.random.default_rng(seed)
    atoms = np.array([-1, -0.7, 0, 0.2, 1])
    first, second = (random_laws(rng, 20, rng.uniform(-2, 2, 9)) for _ in range(2))
    projected = [Laws(atoms, categorical_projection(*laws, atoms)) for laws in (first, second)]
    assert (distances.cramer(*projected) <= distances.cramer(first, second)).all()
    legs = np.hypot(distances.cramer(first, projected[0]), distances.cramer(*projected))
    assert distances.cramer(first, projected[1]) == pytest.approx(legs)


@seeded
def test_no_equal_masses_are_nearer_in_wasserstein_distance_than_the_quantile_projection(seed):
    rng = np.random.default_rng(seed)
    law = random_laws(rng, 1, rng.normal(size=12))

    def distance(positions):
        return stats.wasserstein_distance(positions, law.atoms, None, law.probabilities[0])

    searched = optimize.minimize(distance, [-1, 0, 1], method="Nelder-Mead").fun
    assert distance(quantile_projection(law, 3)[0]) <= searched + 1e-12


def test_an_iteration_that_never_settles_says_so():
    with pytest.raises(NotConvergedError):
        fixed_point(np.negative, np.ones(1), steps=10)
