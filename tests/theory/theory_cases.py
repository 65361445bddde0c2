"""Random problems for the tests of dopamine_cs.theory."""

import numpy as np

from dopamine_cs.theory.laws import Laws
from dopamine_cs.theory.mdp import MDP
from dopamine_cs.theory.shift import Shift

SEEDS = range(5)
STATES, ACTIONS = 6, 3


def random_mdp(rng, episodic=False):
    transitions = rng.dirichlet(np.full(STATES, 0.4), (STATES, ACTIONS))
    ends = (np.append(rng.dirichlet(np.ones(STATES - 1)), 0), np.arange(STATES) == STATES - 1) if episodic else ()
    return MDP(transitions, rng.integers(ACTIONS, size=STATES), *ends)


def random_policy(rng):
    return rng.dirichlet(np.full(ACTIONS, 2.0), STATES)


def random_shift(rng):
    return Shift(random_mdp(rng), random_policy(rng), [random_policy(rng)])


def greedy_shift(mdp, epsilon=0.5, behaviour_epsilons=(1.0,)):
    return Shift(mdp, mdp.epsilon_greedy(epsilon), [mdp.epsilon_greedy(e) for e in behaviour_epsilons])


def random_laws(rng, rows, atoms):
    return Laws(atoms, rng.dirichlet(np.full(len(atoms), 0.3), rows))


def long_run(chain):
    """A stationary distribution found without a linear solve."""
    return np.linalg.matrix_power(chain, 4096)[0]
