"""A policy's value from logs, against linear solves and naive twins."""

import json

import numpy as np
import pytest
from support import TINY_TASK, call, collect, train_on

import dopamine_cs
from dopamine_cs import estimate as command
from dopamine_cs.base.errors import UserError
from dopamine_cs.datasets.segments import CUT, GOES_ON, TERMINAL
from dopamine_cs.environments import finite_mdps, tabular_tasks
from dopamine_cs.studies.policy_value import fitted, importance, intervals
from dopamine_cs.studies.policy_value.intervals import Unsupported
from dopamine_cs.studies.policy_value.log import Log
from dopamine_cs.studies.policy_value.network_fit import NetworkFit
from dopamine_cs.studies.policy_value.table_fit import TableFit

GAMMA, ROAD = 0.9, finite_mdps.episodic(3)
REWARDS = np.random.default_rng(0).uniform(0, 3, (9, 4))


def exact(mdp, rewards, epsilon, gamma=GAMMA):
    policy = mdp.epsilon_greedy(epsilon)
    return mdp.start @ np.linalg.solve(
        np.eye(len(policy)) - gamma * mdp.chain(policy), (policy * rewards).sum(1) * mdp.live
    )


def walked(epsilon, episodes, limit, seed):
    rng, mu, rows = np.random.default_rng(seed), ROAD.epsilon_greedy(epsilon), []
    chances = (mu[:, :, None] * ROAD.transitions).reshape(9, -1).cumsum(axis=1)
    for _ in range(episodes):
        state = 0
        for step in range(limit):
            action, after = divmod(np.searchsorted(chances[state], rng.random() * 0.999999), 9)
            end = TERMINAL if after == 8 else CUT if step == limit - 1 else GOES_ON
            rows.append((step == 0, action, REWARDS[state, action], end, mu[state, action], state))
            if (state := after) == 8:
                break
    return Log(np.arange(len(rows)), *map(np.array, zip(*rows, strict=True)))


def quotients(log, epsilon):
    return ROAD.epsilon_greedy(epsilon)[log.state, log.action] / log.behaviour


def draws(log):
    return intervals.resamples(log.groups, np.random.default_rng(0))[:, :201]


def test_intervals_hold_the_value_without_a_time_limit_though_most_episodes_are_cut():
    held = []
    for seed in range(10):
        log = walked(1.0, 300, 14, seed)
        found = TableFit(log, log.state, ROAD.epsilon_greedy(0.5), GAMMA).estimates(draws(log))
        assert (log.ends == CUT).sum() > 150
        assert [each.value for each in found.values()] == pytest.approx([found["ratio"].value] * 3)
        own = importance.behaviour_return(log, GAMMA, draws(log))
        for each, epsilon in (found["ratio"], 0.5), (own, 1.0):
            held.append(each.low <= exact(ROAD, REWARDS, epsilon) <= each.high)
            assert each.high - each.low < 0.2 * each.value
    assert np.mean(held) >= 0.85


def test_with_no_cuts_the_behaviours_return_is_the_mean_and_importance_sampling_finds_the_targets():
    log = walked(0.6, 3000, 1000, 0)
    mean = (log.reward * GAMMA**log.time).sum() / 3000
    assert importance.behaviour_return(log, GAMMA, draws(log)).value == pytest.approx(mean, rel=1e-4)
    for epsilon in 0.3, 0.0:
        found = importance.importance_sampling(log, quotients(log, epsilon), GAMMA, draws(log))
        assert found.low < exact(ROAD, REWARDS, epsilon) < found.high and not found.low < mean < found.high


@pytest.mark.parametrize("wrong", ["ratio", "values"])
def test_the_doubly_robust_estimate_needs_only_one_right_fit(wrong):
    pi, mu, rng = ROAD.epsilon_greedy(0.3), ROAD.epsilon_greedy(1), np.random.default_rng(1)
    visits, occupancy = (
        np.linalg.solve(np.eye(9) - g * ROAD.chain(p).T, ROAD.start) for g, p in ((1, mu), (GAMMA, pi))
    )
    values = np.linalg.solve(np.eye(9) - GAMMA * ROAD.chain(pi), (pi * REWARDS).sum(1) * ROAD.live)
    q = REWARDS + GAMMA * ROAD.transitions @ values + (wrong == "values") * rng.uniform(1, 2, (9, 4))
    ratio = 3 * occupancy[:8] / visits[:8] * rng.uniform(0.1, 2, 8) ** (wrong == "ratio")
    s, a, after = np.nonzero(ROAD.transitions[:8])
    fit = fitted.Fit(ratio[s] * (pi / mu)[s, a], REWARDS[s, a], after == 8, q[s, a], (pi * q).sum(1)[after])
    sums = fit.terms(GAMMA) @ (visits[s] * mu[s, a] * ROAD.transitions[s, a, after])
    found = fitted.estimates(np.tile(sums, (3, 1)).T, np.full(3, pi[0] @ q[0]), 100)
    right, other = ("fitted_q", "ratio") if wrong == "ratio" else ("ratio", "fitted_q")
    assert [found["doubly_robust"].value, found[right].value] == pytest.approx([values[0]] * 2)
    assert abs(found[other].value - values[0]) > 0.05
    assert found[other].low - 1e-9 <= values[0] <= found[other].high + 1e-9


def test_data_that_cannot_support_an_estimate_says_why():
    narrow, few, short = walked(0.0, 200, 50, 0), walked(1.0, 30, 100, 0), walked(1.0, 50, 3, 0)
    for attempt, reason in (
        (lambda: TableFit(narrow, narrow.state, ROAD.epsilon_greedy(0.3), GAMMA).estimates(draws(narrow)), "lacks"),
        (lambda: importance.require_coverage(narrow, quotients(narrow, 0.3), GAMMA), "22.5% of the policy's actions"),
        (lambda: importance.importance_sampling(few, quotients(few, 0.0), GAMMA, draws(few)), "carry the weight"),
        (lambda: importance.behaviour_return(short, GAMMA, draws(short)), "cut with 73%"),
    ):
        with pytest.raises(Unsupported, match=reason):
            attempt()
    importance.require_coverage(narrow, quotients(narrow, 0.0), GAMMA)


@pytest.fixture(scope="module")
def cliff(tmp_path_factory):
    """Rewards of -100, which the run clips, and episodes that are cut long before they end."""
    folder, game = tmp_path_factory.mktemp("cliff"), "CliffWalkingSlippery-v1"
    limit = ["Runner.max_steps_per_episode=10", "Runner.clip_rewards=True"]
    train_on(game, folder / "run", "Runner.num_iterations=1", "Runner.evaluation_steps=0", *limit)
    collect(folder / "data", f"--game={game}", "--steps=20000", "--gin_bindings", *limit)
    mdp, greedy = tabular_tasks.load(game), dopamine_cs.load(folder / "run").greedy_actions(np.eye(49, 48))
    return folder, type(mdp)(mdp.transitions, greedy, mdp.start, mdp.terminal, mdp.rewards)


def estimated(folder, *flags, data="data"):
    call(command, f"--policy={folder}/run", f"--dataset={folder / data}", f"--out={folder}/out.json", *flags)
    return json.loads((folder / "out.json").read_text())


def test_the_command_agrees_with_a_linear_solve_by_table_by_network_and_in_play(cliff):
    folder, mdp = cliff
    truth, own = (exact(mdp, mdp.rewards, epsilon, 0.8) for epsilon in (0.6, 1))
    by_table = estimated(folder, "--epsilon=0.6", "--gamma=0.8", "--rollouts=300")
    by_network = estimated(folder, "--epsilon=0.6", "--gamma=0.8", "--fit=network", "--updates=1000")
    assert (by_table["fit"], by_network["fit"], by_table["unsupported"]) == ("table", "network", {})
    assert list(by_table["estimates"]) == ["behaviour", "importance_sampling", *fitted.NAMES, "rollouts"]
    for name, each in [*by_table["estimates"].items(), *by_network["estimates"].items()]:
        width = each["high"] - each["low"]
        assert abs(each["value"] - (own if name == "behaviour" else truth)) < width < 0.3 * -truth, name
    assert abs(truth - own) > 10


@pytest.mark.parametrize("fit", ["auto", "network"])
def test_a_log_without_mu_or_a_game_is_scored_too(cliff, fit):
    folder, mdp = cliff
    if not (folder / "log").exists():
        episodes = list(dopamine_cs.load_dataset(folder / "data").episodes())
        arrays = {n: np.concatenate([getattr(e, n) for e in episodes]) for n in ("observations", "actions", "rewards")}
        cuts = np.concatenate([np.arange(len(e)) == len(e) - 1 for e in episodes])
        np.savez(folder / "log.npz", **arrays, terminals=0 * cuts, timeouts=cuts)
        collect(folder / "log", f"--source={folder}/log.npz")
    result = estimated(folder, "--epsilon=0.6", "--gamma=0.8", f"--fit={fit}", "--updates=20", data="log")
    assert result["estimates"]["importance_sampling"]["value"] == pytest.approx(
        exact(mdp, mdp.rewards, 0.6, 0.8), rel=0.15
    )
    assert "mu" in result["notes"][0]


def test_fits_that_disagree_give_no_number(cliff, monkeypatch):
    monkeypatch.setattr(NetworkFit, "_learn", lambda *_: None)
    result = estimated(cliff[0], "--epsilon=0", "--gamma=0.99", "--fit=network")
    assert result["estimates"]["doubly_robust"] is None and "--updates" in result["unsupported"]["doubly_robust"]


def test_too_little_data_gives_nulls_with_reasons_and_bad_input_is_refused(cliff):
    folder, _ = cliff
    collect(folder / "little", "--game=CliffWalkingSlippery-v1", "--steps=50", f"--gin_files={TINY_TASK}")
    result = estimated(folder, data="little")
    assert set(result["estimates"].values()) == {None} and result["unsupported"].keys() == result["estimates"].keys()
    collect(folder / "other", "--game=CliffWalking-v1", "--steps=50")
    for flags, data, complaint in ([], "other", "agent plays"), (["--gamma=1"], "data", "--gamma"):
        with pytest.raises(UserError, match=complaint):
            estimated(folder, *flags, data=data)
