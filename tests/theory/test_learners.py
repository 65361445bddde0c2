import numpy as np
import pytest
from scipy import optimize
from theory_cases import ACTIONS, STATES, greedy_shift, random_mdp, random_policy

from dopamine_cs.environments import finite_mdps
from dopamine_cs.theory import distances, linear, linear_td, returns
from dopamine_cs.theory.iteration import fixed_point
from dopamine_cs.theory.laws import Laws

ATOMS = np.linspace(0, 5, 21)
UNINFORMED = np.full((STATES * ACTIONS, len(ATOMS)), 1 / len(ATOMS))


def sample(mdp, epsilon, rng, count=2000):
    """Transitions of a uniform behaviour policy, without rewards."""
    states = rng.choice(mdp.num_states, count, p=greedy_shift(mdp).visits)
    actions = rng.integers(mdp.num_actions, size=count)
    next_states = rng.multinomial(1, mdp.transitions[states, actions]).argmax(axis=1)
    rho = mdp.epsilon_greedy(epsilon)[states, actions] * mdp.num_actions
    return linear_td.Samples(states, next_states, rho, np.zeros(count))


@pytest.mark.parametrize("episodic", [False, True])
@pytest.mark.parametrize("control", [False, True])
def test_categorical_evaluation_and_q_learning_have_the_means_of_value_iteration(episodic, control):
    rng = np.random.default_rng(0)
    mdp, given, rewards = random_mdp(rng, episodic), random_policy(rng), rng.random((STATES, ACTIONS))

    def step(probabilities):
        laws = Laws(ATOMS, probabilities)
        return returns.categorical_bellman(
            mdp, returns.greedy_policy(laws, ACTIONS) if control else given, rewards, 0.8, laws
        )

    q = np.zeros((STATES, ACTIONS))
    for _ in range(200):
        q = rewards + 0.8 * mdp.transitions @ (mdp.live * (q.max(axis=1) if control else (given * q).sum(axis=1)))
    assert fixed_point(step, UNINFORMED) @ ATOMS == pytest.approx(q.ravel())


def test_a_sampled_categorical_update_moves_towards_the_projected_target():
    laws = Laws(np.array([0.0, 1.0, 2.0]), np.array([[1.0, 0, 0], [0, 0, 1.0]]))
    row = returns.categorical_td(laws, row=0, reward=0.25, next_row=1, gamma=0.5, step_size=0.4)
    assert row == pytest.approx([0.6, 0.3, 0.1])


@pytest.mark.parametrize("mass_weight", [0.1, 10.0])
def test_the_unit_mass_projection_minimizes_the_loss_of_equation_2_23(mass_weight):
    rng = np.random.default_rng(0)
    features, target, weights = rng.normal(size=(5, 2)), rng.normal(size=(5, 3)), rng.dirichlet(np.ones(5))

    def loss(parameters):
        fit = features @ parameters.reshape(2, 3)
        penalty = mass_weight * (fit.sum(axis=1) - 1) ** 2
        return weights @ (distances.squared_generalized_cramer(target, fit, 0) + penalty)

    searched = features @ optimize.minimize(loss, np.zeros(6), tol=1e-10).x.reshape(2, 3)
    projection = linear.projection_matrix(features, weights)
    assert linear.unit_mass_projection(projection, target) == pytest.approx(searched, abs=1e-4)


def test_the_simplex_projection_cuts_negative_ratios_and_restores_the_mean():
    projected = linear.simplex_projection(np.array([-4.0, 2.0, 3.0]), np.eye(3), np.full(3, 1 / 3))
    assert projected == pytest.approx([0, 1, 2], abs=1e-6)


def test_linear_cop_td_and_dcop_td_learn_their_ratios_from_samples():
    rng = np.random.default_rng(0)
    mdp = finite_mdps.chain(4)
    shift, features = greedy_shift(mdp), np.linalg.qr(rng.normal(size=(4, 4)))[0]
    cop = dcop = np.zeros(4)
    for step_size in np.geomspace(4, 0.2, 200):
        samples = sample(mdp, 0.5, rng)
        cop = linear_td.cop_td(cop, features, samples, shift.visits, step_size)
        dcop = linear_td.dcop_td(dcop, features, samples, 0.7, step_size)
    assert features @ cop == pytest.approx(shift.exact_ratio(), abs=0.05)
    assert features @ dcop == pytest.approx(shift.exact_ratio(0.7), abs=0.05)


def test_off_policy_td_diverges_on_the_two_state_counterexample_and_converges_with_the_learned_ratio():
    # Tsitsiklis and Van Roy's values w and 2w. The target always moves to the second state; every true value is 0.
    rng = np.random.default_rng(0)
    mdp, features = finite_mdps.chain(2, slip=0), np.array([[1.0], [2.0]])
    ratio, plain, corrected = np.ones(2), np.ones(1), np.ones(1)
    for _ in range(600):
        samples = sample(mdp, 0.0, rng, count=500)
        ratio = linear_td.dcop_td(ratio, np.eye(2), samples, 0.97, 0.2)
        plain = linear_td.off_policy_td(plain, features, samples, 0.9, 0.1)
        corrected = linear_td.off_policy_td(corrected, features, samples, 0.9, 0.1, ratio)
    assert abs(plain[0]) > 1e4
    assert abs(corrected[0]) < 1e-4
