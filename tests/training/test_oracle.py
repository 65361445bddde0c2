"""The oracle's priorities against exact ratios, and the positive control against its exact fixed points."""

import pathlib
import signal
import sys

import numpy as np
import pytest
from support import TINY_TASK, collect, results, train_on

import dopamine_cs
from dopamine_cs.base.errors import UserError
from dopamine_cs.base.stopping import Stopped, StopRequest
from dopamine_cs.hardware.devices import Device
from dopamine_cs.runs import configuring, lifecycle
from dopamine_cs.runs.folder import RunFolder
from dopamine_cs.runs.runner import Runner
from dopamine_cs.training.oracle import OracleScheme

CONTROL = pathlib.Path(__file__).parents[2] / "scripts/aliased.gin"
AGENT = "CovariateShiftAgent"
pytestmark = pytest.mark.filterwarnings("ignore:.*Overriding environment")


@pytest.mark.parametrize(("method", "epsilon", "score"), [("uncorrected", 1, 0.3), ("poisson", 0.1, 1.3)])
def test_only_the_learned_ratio_gives_the_right_action_at_aliased_states(tmp_path, method, epsilon, score):
    folder = train_on(None, tmp_path, "Runner.num_iterations=2", files=[f"{method}.gin", CONTROL])
    agent = dopamine_cs.load(folder.path)
    with agent.config.applied():
        exact = sys.modules["aliased_task"].fixed_point(0.99, epsilon, 0.97)
    # By hand: random play meets the far fork in 1 episode of 8. There action 1 pays 1, and at the near one 0 pays 0.5.
    reached = 0.97**3 * 0.95**3 + 0.03 * (0.97**2 * 0.95**2 / 2 + 0.97 * 0.95 / 4 + 1 / 8)
    assert exact[3] == pytest.approx([7 / 16, 1 / 8] if epsilon == 1 else [(1 - reached) / 2, reached], abs=0.06)
    np.testing.assert_allclose(agent.q_values(np.eye(6)[:5]), exact[:5], atol=0.06)
    assert folder.rows()[-1]["eval_average_return"] == pytest.approx(score)


def test_the_oracle_draws_each_state_as_the_exact_ratio_of_the_present_policy_would(tmp_path):
    bindings = [f"{AGENT}.oracle_refreshes=1", f"{AGENT}.oracle_updates=600", f"{AGENT}.oracle_walks=4000"]
    config = configuring.load(["oracle.gin", CONTROL], bindings)
    with config.applied():
        runner = Runner(config, RunFolder(tmp_path), StopRequest())
        runner.experience.start()
        runner.train_until(19_200)  # One refresh, and then steps that enter with its ratios.
        trainer, slots = runner.agent.trainer, np.arange(12_800, dtype=np.int32)
        states = trainer.programs.states(slots).numpy().argmax(axis=1)
        draws = np.bincount(states, trainer.scheme.draws.tree.read(slots).numpy())
    assert list(runner.agent.predictor.greedy_actions(np.eye(6)[:3])) == [0, 1, 0]
    random, target = np.array([1, 1 / 2, 1 / 4, 1 / 8, 7 / 8]), [1.0]
    for visits in random[1:4]:
        target.append(0.97 * 0.95 * target[-1] + 0.03 * visits)
    target.append(0.97 * 0.05 * sum(target[:3]) + 0.03 * random[4])
    errors = [np.abs(each / each.sum() - np.divide(target, sum(target))).sum() / 2 for each in (draws, random)]
    assert errors[0] < 0.03 < 0.3 < errors[1]
    assert trainer.take_metrics()["oracle_auc"] > 0.7


def test_a_run_that_stops_within_a_refresh_ends_as_an_undisturbed_one(tmp_path, monkeypatch):
    collect(tmp_path / "data", "--game=CartPole-v1", "--steps=400", f"--gin_files={TINY_TASK}")
    bindings = [f"{AGENT}.oracle_refreshes=1", f"{AGENT}.oracle_updates=2", f"{AGENT}.oracle_walks=24"]
    bindings += [f"{AGENT}.priority_corrects_actions=True", f"{AGENT}.priority_mix=0.1", "Runner.num_iterations=3"]
    config, price_all = configuring.load(["oracle.gin", TINY_TASK], bindings, dataset=str(tmp_path / "data")), []

    def train(name, stop):
        lifecycle.train(config, tmp_path / name, Device(False, "CPU"), stop)
        return results(RunFolder(tmp_path / name))

    def stopped_after_the_second(scheme, rng, on_progress, original=OracleScheme._price_all):
        price_all.append(original(scheme, rng, on_progress))
        if len(price_all) == 2:
            stop.signal = signal.SIGTERM
            on_progress()
        return price_all[-1]

    undisturbed, stop = train("undisturbed", StopRequest()), StopRequest()
    monkeypatch.setattr(OracleScheme, "_price_all", stopped_after_the_second)
    with pytest.raises(Stopped):
        train("stopped", stop)
    assert train("stopped", StopRequest()) == undisturbed
    assert [row["oracle_auc"] is None for row in undisturbed[0]] == [True, False, False]
    assert set(dopamine_cs.load_runs(tmp_path / "stopped")["method"]) == {"oracle"}


@pytest.mark.parametrize(
    ("method", "binding", "cause"),
    [
        ("oracle", "epsilon_train=0.5", "uniformly random play"),
        ("oracle", "ratio_discount_factor=1", "below 1"),
        ("log_dcop", "replay_scheme='oracle'", "takes no ratio_model"),
        ("log_dcop", "oracle_walks=100", "the method is not oracle.gin"),
    ],
)
def test_what_the_oracle_cannot_do_is_refused(method, binding, cause):
    with pytest.raises(UserError, match=cause):
        configuring.load([f"{method}.gin", TINY_TASK], [f"{AGENT}.{binding}"], "CartPole-v1")
