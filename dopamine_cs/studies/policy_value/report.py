"""One call of the estimate command: its checks, its JSON file, and what it prints."""

import argparse
import json
from typing import Annotated, Any

import numpy as np
from scipy import stats

from dopamine_cs.base import files, seeding
from dopamine_cs.base.checks import Count, Fraction, Range, Seed, require
from dopamine_cs.base.errors import UserError
from dopamine_cs.config import settings
from dopamine_cs.config.descriptions import Description
from dopamine_cs.datasets.reading import Dataset
from dopamine_cs.environments import games, policies
from dopamine_cs.hardware import devices
from dopamine_cs.runs.progress import say
from dopamine_cs.studies.policy_value import rollouts
from dopamine_cs.studies.policy_value.intervals import Estimate
from dopamine_cs.studies.policy_value.scoring import NAMES, Scoring
from dopamine_cs.studies.saved_agent import SavedAgent


def run(flags: argparse.Namespace) -> None:
    seed, updates = require("--seed", flags.seed, Seed), require("--updates", flags.updates, Count)
    steps = require("--steps", flags.steps, Count | None)
    episodes = require("--rollouts", flags.rollouts or None, Annotated[int, Range(2, 10**8)] | None)
    dataset, agent = (
        Dataset(flags.dataset),
        SavedAgent(flags.policy, flags.iteration, flags.use_stored_code, game=flags.game),
    )
    data, own = dataset.description, agent.config.plan.settings
    epsilon = require("--epsilon", own.epsilon_eval if flags.epsilon is None else flags.epsilon, Fraction)
    gamma = require("--gamma", own.gamma if flags.gamma is None else flags.gamma, Annotated[float, Range(0, 0.9999)])
    with agent.config.applied():
        scoring, other_rules = Scoring(agent, dataset, steps, flags.fit == "network", seed), _other_rules(agent, data)
        if episodes and other_rules:
            raise UserError(f"--rollouts would play under other rules than the data set's: {other_rules}.")
        say(
            f"The discounted return at gamma {gamma:g} of {flags.policy} after iteration {agent.iteration}, at epsilon "
            f"{epsilon:g}, from {len(scoring.log.starts):,} episodes, with a {scoring.fit}."
        )
        played = {"rollouts": _played(agent, epsilon, gamma, episodes, data, seed)} if episodes else {}
        found, unsupported = scoring.scores(epsilon, gamma, updates)
    estimates = {name: found.get(name) for name in NAMES} | played
    notes = ["The data set has only clipped rewards, so these are values of those."] * data.has_clipped_rewards
    notes += ["The data set does not record mu, so it was estimated."] * (data.behaviour == "unknown")
    notes += [f"These are values under the data set's rules, and not the agent's: {other_rules}."] * bool(other_rules)
    if scoring.fit == "network" and "ratio" in found:
        notes.append("The networks' intervals leave out error that both fits share, which can be the larger part.")
    if played and played["rollouts"].low == played["rollouts"].high:
        notes.append("Every rollout had the same return, so their interval says nothing of rarer outcomes.")
    for name, each in estimates.items():
        shown = "{:.4g} (95% interval {:.4g} to {:.4g})".format(*each) if each else f"unsupported. {unsupported[name]}"
        say(f"  {name + ':':<21}{shown}")
    for note in notes:
        say(note)
    result: dict[str, Any] = {
        "estimates": {name: each and each._asdict() for name, each in estimates.items()},
        "unsupported": unsupported,
        "clipped_rewards": data.has_clipped_rewards,
        "notes": notes,
        **{"epsilon": epsilon, "gamma": gamma, "iteration": agent.iteration, "seed": seed, "fit": scoring.fit},
        **{"data_digest": data.digest, "episodes": len(scoring.log.starts), "steps": int(scoring.log.is_step.sum())},
    }
    if flags.out:
        files.write_text(flags.out, json.dumps(result, indent=2) + "\n")


def _other_rules(agent: SavedAgent, data: Description) -> str:
    values, is_named = agent.config.values, games.NO_GAME not in (data.game, agent.config.game)
    return ", ".join(
        f"{name} is {value!r} in the data, and {values.get(name)!r} in the run"
        for name, value in data.settings.items()
        if is_named and name not in (settings.GAME, settings.TIME_LIMIT) and values.get(name) != value
    )


def _played(agent: SavedAgent, epsilon: float, gamma: float, episodes: int, data: Description, seed: int) -> Estimate:
    task, rng = agent.config.task.without_time_limit(), seeding.generator(seed, "rollouts")
    lanes = task.environments(min(episodes, agent.config.emulators.num_evaluation), devices.usable_cores(), True)

    def act(active: np.ndarray) -> np.ndarray:
        return policies.choose_actions(
            lambda i: agent.greedy_actions(lanes.states(i)), epsilon, task.num_actions, active, rng
        )

    returns = rollouts.discounted_returns(lanes, act, gamma, episodes, data.has_clipped_rewards, rng)
    mean, margin = float(returns.mean()), float(stats.sem(returns) * stats.t.ppf(0.975, episodes - 1))
    return Estimate(mean, mean - margin, mean + margin)
