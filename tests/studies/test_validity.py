"""The validity study, on a finite game whose ratio is known."""

import types

import numpy as np
import pytest

from dopamine_cs.config.settings import AgentSettings, Choice
from dopamine_cs.environments import finite_mdps
from dopamine_cs.environments.task import Outcome, Task
from dopamine_cs.studies import ceiling, validity
from dopamine_cs.training import walks

G, EPISODES = 0.97, 400
ROAD = finite_mdps.chain(6)
GAMES = {  # The chance of losing a life at each position, the lives, and the time limit.
    "short": (np.linspace(0.05, 0.4, 6), 1, 200),
    "long": (np.linspace(0.02, 0.005, 6), 1, 1000),
    "mostly cut": (np.linspace(0.005, 0.02, 6), 1, 25),
    "lives": (np.linspace(0.1, 0.02, 6), 4, 80),
}


class Game:
    """A new life begins where the last was lost, so later starts depend on the policy that played before them."""

    num_actions = 2

    def __init__(self, hazard, lives, limit, lanes=200):
        self.hazard, self.lives, self.limit = hazard, lives, limit
        self.first, self.state = np.ones(lanes, bool), np.zeros((3, lanes), int)  # Clock, lives lost, position.
        self.rng = np.random.default_rng(0)

    def states(self, lanes):
        return self.state.T[lanes].astype(np.float32)

    def reseed(self, seeds):
        self.state[:, list(seeds)], self.first[list(seeds)] = 0, True
        self.rng = np.random.default_rng(list(seeds.values()))

    def step(self, actions, active):
        clock, lost, position = self.state
        move, risk = self.rng.random((2, len(actions)))
        position = (ROAD.transitions[position, actions].cumsum(axis=1)[:, :-1] < move[:, None]).sum(axis=1)
        died = risk < self.hazard[position]
        over = (lost + died == self.lives) | (clock + 1 == self.limit)
        self.state, self.first = np.array([clock + 1, lost + died, position]) * ~over, died | over
        return Outcome(None, None, None, dict.fromkeys(np.flatnonzero(over & active).tolist()))

    def visits(self):
        """Per game, by state: the first states, and the later ones of random play and of the discounted policy."""
        mu, pi = (ROAD.chain(ROAD.epsilon_greedy(epsilon)) for epsilon in (1, 0.5))
        starts, random, target = np.zeros((3, self.limit, self.lives, 6))
        starts[0, 0, 0] = 1
        for t in range(1, self.limit):
            moved = (starts[t - 1] + random[t - 1]) @ mu
            starts[t, 1:], random[t] = (moved * self.hazard)[:-1], moved * (1 - self.hazard)
            target[t] = G * (starts[t - 1] + target[t - 1]) @ pi * (1 - self.hazard) + (1 - G) * random[t]
        return starts, random, target


def exact_auc(scores, positive, negative):
    scores, positive, negative = (x[negative > 1e-7] for x in (scores, positive, negative))
    return positive @ (np.sign(scores[:, None] - scores) + 1) @ negative / (2 * positive.sum() * negative.sum())


def studied(monkeypatch, game, ratio, seed, updates=0, episodes=EPISODES):
    """The study's numbers for an agent whose network gives `ratio` by state."""
    monkeypatch.setattr(validity, "_plot", lambda *_: None)
    settings = AgentSettings(ratio_discount_factor=G, network=Choice("DenseNetwork"), learning_rate=0.005)
    plan = types.SimpleNamespace(settings=settings, task=Task(2, (3,), 1, frame_dtype="float32"))
    task = types.SimpleNamespace(environments=lambda *_, **__: game)
    agent = types.SimpleNamespace(
        config=types.SimpleNamespace(plan=plan, task=task, game=""),
        epsilon={"target": 0.5}.get,
        ratio=lambda states: ratio[tuple(states.T.astype(int))],
        greedy_actions=lambda states: ROAD.greedy_action[states[:, 2].astype(int)],
    )
    numbers = {}
    outputs = types.SimpleNamespace(numbers=lambda _, values: numbers.update(values), figure=lambda *_: None)
    validity.study(agent, outputs, episodes, updates, seed)
    return numbers


def truth(game):
    """The ratio on arrival, and its AUC."""
    starts, random, target = game.visits()
    ratio = np.divide(target, random, out=np.zeros_like(target), where=random > 0)
    first = starts.sum()
    return ratio, exact_auc(np.append(ratio, 1), np.append(target, first), np.append(random, first))


@pytest.mark.parametrize("name", GAMES)
def test_the_exact_ratio_lands_on_the_diagonal_and_gets_its_exact_auc(monkeypatch, name):
    game = Game(*GAMES[name])
    ratio, auc = truth(game)
    runs = [studied(monkeypatch, game, ratio, seed) for seed in range(3)]
    errors = np.array([run["auc"] - auc for run in runs])
    assert all(abs(error) < np.ptp(run["auc_interval"]) < 0.08 for error, run in zip(errors, runs, strict=True))
    assert abs(errors.mean()) < 0.015
    gaps = [np.abs(np.subtract(run["decile_observed"], run["decile_ratio"])).mean() for run in runs]
    assert max(gaps) < 0.15
    assert all(run["target_episodes"] > 0.9 * EPISODES for run in runs)


def test_the_classifier_finds_the_exact_ratio_on_episodes_that_it_never_saw(monkeypatch):
    game, found, fit = Game(*GAMES["mostly cut"]), [], ceiling.with_classifier_ratios
    ratio, auc = truth(game)
    monkeypatch.setattr(ceiling, "with_classifier_ratios", lambda *given: found.append(fit(*given)) or found[0])
    numbers = studied(monkeypatch, game, ratio, 0, updates=600, episodes=4000)
    scores = np.concatenate([sample.scores for sample in found[0].random_play])
    exact, learned = scores[:, walks.RATIO], scores[:, walks.CEILING]
    errors = [np.abs(exact / exact.sum() - each / each.sum()).sum() / 2 for each in (learned, 0 * exact + 1)]
    assert errors[0] < 0.05 < 0.15 < errors[1]
    assert learned.mean() == pytest.approx(exact.mean(), rel=0.1)
    assert numbers["classifier_auc"] == pytest.approx(auc, abs=0.02)
