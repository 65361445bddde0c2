import pathlib
import re
import subprocess
import sys

import numpy as np
import pytest
from theory_cases import SEEDS, STATES, greedy_shift, long_run, random_laws, random_mdp, random_policy, random_shift

from dopamine_cs.environments import finite_mdps
from dopamine_cs.theory import fixed_points, operators
from dopamine_cs.theory.distances import weighted_norm
from dopamine_cs.theory.iteration import fixed_point
from dopamine_cs.theory.laws import Laws, categorical_projection
from dopamine_cs.theory.linear import projection_matrix
from dopamine_cs.theory.mdp import MDP
from dopamine_cs.theory.shift import Shift

seeded = pytest.mark.parametrize("seed", SEEDS)


def test_theory_does_not_import_tensorflow():
    modules = ", ".join(f"dopamine_cs.theory.{name}" for name in ("distances", "fixed_points", "linear_td"))
    subprocess.run([sys.executable, "-c", f"import sys, {modules}; assert 'tensorflow' not in sys.modules"], check=True)


@seeded
def test_cop_converges_to_a_multiple_of_the_ratio_and_normalized_cop_to_the_ratio_theorem_3_1_corollary_3_2(seed):
    rng = np.random.default_rng(seed)
    mdp, target, behaviour = random_mdp(rng), random_policy(rng), random_policy(rng)
    shift, start = Shift(mdp, target, [behaviour]), rng.dirichlet(np.ones(STATES))
    d_mu = long_run(mdp.chain(behaviour))
    ratio = long_run(mdp.chain(target)) / d_mu
    assert shift.exact_ratio() == pytest.approx(ratio)
    assert fixed_point(lambda c: operators.cop(shift, c), start) == pytest.approx((d_mu @ start) * ratio)
    assert fixed_point(lambda c: operators.normalized_cop(shift, c), start) == pytest.approx(ratio)


@seeded
def test_projected_symmetric_cop_collapses_to_zero_unless_the_features_span_the_ratio_lemma_3_3(seed):
    rng = np.random.default_rng(seed)
    swaps = [np.eye(STATES)[rng.permutation(STATES)] for _ in range(2)]
    mdp = MDP(np.stack([0.4 * (swap + swap.T) + 0.2 / STATES for swap in swaps], axis=1), np.zeros(STATES, int))
    matrix = operators.cop_matrix(greedy_shift(mdp))[:, :-1]
    assert matrix == pytest.approx(matrix.T)

    def limit(features):
        return np.linalg.matrix_power(projection_matrix(features, np.ones(STATES)) @ matrix, 4096) @ np.ones(STATES)

    features = rng.normal(size=(STATES, 3))
    assert limit(features) == pytest.approx(0, abs=1e-9)
    assert limit(np.column_stack([features, np.ones(STATES)])) == pytest.approx(1)


@seeded
def test_dcop_converges_from_anywhere_to_the_ratio_of_the_chain_with_resets_lemma_3_4_theorem_3_5(seed):
    rng = np.random.default_rng(seed)
    shift = random_shift(rng)
    expected = long_run(0.9 * shift.target_chain + 0.1 * shift.visits) / shift.visits
    assert shift.exact_ratio(0.9) == pytest.approx(expected)
    assert fixed_point(lambda c: operators.dcop(shift, c, 0.9), rng.normal(0, 50, STATES)) == pytest.approx(expected)


@seeded
@pytest.mark.parametrize("steps", [1, 2, 5])
def test_the_concentration_bounds_the_norm_of_cop_and_is_bounded_itself_lemma_3_6(seed, steps):
    shift = random_shift(np.random.default_rng(seed))
    root, ratio = np.sqrt(shift.visits), shift.exact_ratio()
    power = np.linalg.matrix_power(shift.target_chain, steps)
    concentration = operators.concentration(shift, steps)
    assert concentration == pytest.approx((shift.visits @ power / shift.visits).max())
    assert np.linalg.norm(power.T * root / root[:, None], 2) ** 2 <= concentration <= ratio.max() / ratio.min()


@seeded
def test_n_steps_of_dcop_shrink_the_error_by_g_to_the_n_times_the_root_of_the_concentration_theorem_3_7(seed):
    rng = np.random.default_rng(seed)
    shift = random_shift(rng)
    exact = shift.exact_ratio(0.9)
    ratio = exact + 1 + 0.1 * rng.normal(size=STATES)  # A nearly constant error is the slowest to shrink.
    initial_error = weighted_norm(ratio - exact, shift.visits)
    for steps in range(1, 8):
        ratio = operators.dcop(shift, ratio, 0.9)
        bound = 0.9**steps * np.sqrt(operators.concentration(shift, steps)) * initial_error
        assert 0.5 * bound < weighted_norm(ratio - exact, shift.visits) <= bound


@seeded
def test_projected_dcop_is_a_contraction_below_the_safe_discount_theorem_3_7(seed):
    rng = np.random.default_rng(seed)
    shift = random_shift(rng)
    discount = 0.99 / np.sqrt(operators.concentration(shift, 1))
    projection = projection_matrix(rng.normal(size=(STATES, 4)), shift.visits)
    for first, second in rng.normal(size=(20, 2, STATES)):
        moved = projection @ (operators.dcop(shift, first, discount) - operators.dcop(shift, second, discount))
        assert weighted_norm(moved, shift.visits) <= 0.99 * weighted_norm(first - second, shift.visits)


@seeded
@pytest.mark.parametrize("episodic", [False, True])
def test_the_mean_of_distributional_dcop_follows_dcop_to_the_exact_ratio_lemma_4_1_corollary_4_2(seed, episodic):
    rng = np.random.default_rng(seed)
    shift = greedy_shift(random_mdp(rng, episodic))
    laws = random_laws(rng, STATES, rng.uniform(0, 3, 5))
    for _ in range(100):
        moved = operators.distributional_dcop(shift, laws, 0.8)
        assert moved.mean() == pytest.approx(operators.dcop(shift, laws.mean(), 0.8) * (shift.arrivals > 0))
        # Atoms that span the law keep its mean, and stop its size from doubling with each step.
        atoms = np.linspace(moved.atoms.min(), moved.atoms.max(), 5)
        laws = Laws(atoms, categorical_projection(*moved, atoms))
    assert shift.over_all_visits(laws.mean()) == pytest.approx(shift.exact_ratio(0.8))


@seeded
def test_the_mean_exponential_of_the_log_operator_reaches_the_ratio_only_if_undiscounted_proposition_4_3(seed):
    shift = greedy_shift(random_mdp(np.random.default_rng(seed)))

    def mean_ratio(discount, steps):
        laws = Laws(np.zeros(1), np.ones((STATES, 1)))
        for _ in range(steps):
            laws = operators.log_distributional_dcop(shift, laws, discount)
        return laws.probabilities @ np.exp(laws.atoms)

    assert mean_ratio(1.0, 14) == pytest.approx(shift.exact_ratio(), rel=1e-3)
    assert shift.visits @ mean_ratio(0.5, 14) < 0.95 < shift.visits @ shift.exact_ratio(0.5)


@seeded
def test_the_episodic_ratio_solves_its_equation_in_visits_per_episode(seed):
    mdp = random_mdp(np.random.default_rng(seed), episodic=True)
    chains = {e: np.einsum("sa,sat->st", mdp.epsilon_greedy(e), mdp.transitions)[:-1, :-1] for e in (0.5, 1)}
    visits = sum(mdp.start[:-1] @ np.linalg.matrix_power(chains[1], t) for t in range(1000))
    ratio = greedy_shift(mdp).exact_ratio(0.9)
    mass = visits * ratio[:-1]
    assert mass - 0.9 * mass @ chains[0.5] == pytest.approx(0.9 * mdp.start[:-1] + 0.1 * visits)
    assert ratio[-1] == 0


@seeded
def test_with_several_behaviour_policies_cop_finds_the_ratio_against_their_mixture(seed):
    rng = np.random.default_rng(seed)
    mdp, target, *behaviours = random_mdp(rng), *(random_policy(rng) for _ in range(4))
    shift = Shift(mdp, target, behaviours)
    mixture = np.mean([long_run(mdp.chain(policy)) for policy in behaviours], axis=0)
    assert fixed_point(lambda c: operators.cop(shift, c), np.ones(STATES)) == pytest.approx(
        long_run(mdp.chain(target)) / mixture
    )


def test_a_behaviour_policy_that_skips_an_action_of_the_target_is_refused():
    with pytest.raises(ValueError, match="every action"):
        greedy_shift(finite_mdps.chain(), behaviour_epsilons=(0.0,))


@pytest.mark.parametrize("episodic", [False, True])
@pytest.mark.parametrize("behaviour_epsilons", [(1.0,), (1.0, 0.7)])
def test_given_room_each_model_reaches_the_limit_of_its_unprojected_operator(episodic, behaviour_epsilons):
    shift = greedy_shift(random_mdp(np.random.default_rng(0), episodic), 0.5, behaviour_epsilons)
    wide = np.geomspace(1e-2, 1e6, 400)
    assert fixed_points.binned_ratio(shift, 0.3, wide) == pytest.approx(shift.exact_ratio(0.3))
    assert fixed_points.tempered_ratio(shift, 0.3, wide, 0.5) == pytest.approx(shift.exact_ratio(0.3))
    assert fixed_points.quantile_log_ratio(shift, 0.3, 1000) == pytest.approx(shift.exact_ratio(0.3), rel=2e-3)

    # E exp(W) for W = log(rho_1) + g log(rho_2) + ... is a product of matrices, the deepest step first.
    expected = np.ones(STATES)
    for depth in reversed(range(30)):
        expected = np.tensordot(shift.quotients ** (0.3**depth), shift.predecessors, 1) @ np.append(expected, 1)
    expected = shift.over_all_visits(expected)
    assert fixed_points.log_ratio(shift, 0.3, np.geomspace(0.1, 10, 400)) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(("name", "error"), [("grid", 0.040), ("chain", 0.002), ("episodic", 0.005)])
def test_the_quantile_models_limit_has_the_error_that_a_separate_implementation_found(name, error):
    shift = greedy_shift(finite_mdps.load(name, None))
    limit = fixed_points.quantile_log_ratio(shift, 0.97, 51)
    assert shift.total_variation(limit, shift.exact_ratio(0.97)) == pytest.approx(error, abs=5e-4)


def test_the_episodic_limit_of_penalized_cop_is_exact_without_the_penalty_and_has_mean_one_under_a_heavy_one():
    shift = greedy_shift(finite_mdps.episodic())
    assert fixed_points.penalized_cop_ratio(shift, 0.0) == pytest.approx(shift.exact_ratio())
    assert shift.visits @ shift.exact_ratio() < 0.5
    assert shift.visits @ fixed_points.penalized_cop_ratio(shift, 1e6) == pytest.approx(1, abs=1e-4)


def test_total_variation_is_half_the_distance_between_the_corrected_distributions():
    shift = greedy_shift(finite_mdps.chain(2, slip=0))
    assert shift.total_variation(np.array([3.0, 3.0]), np.array([1.0, 3.0])) == pytest.approx(0.25)
    assert shift.total_variation(np.zeros(2), np.ones(2)) == 1


def test_the_documented_example_gives_the_error_that_it_states():
    page = (pathlib.Path(__file__).parents[2] / "docs/theory.md").read_text()
    code, names = re.search("```python\n(.*?)```", page, re.DOTALL)[1], {}
    exec(code, names)
    assert code.endswith(f"# {names['error']:.3f}\n")
