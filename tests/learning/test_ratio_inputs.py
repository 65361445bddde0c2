"""What a ratio model can ask for, and the priorities that follow from its ratio."""

import numpy as np
import pytest
import tensorflow as tf
from support import ACTIONS, LANES, filled_trainer, random_blocks

from dopamine_cs.base.errors import UserError
from dopamine_cs.config.origin import Fixed
from dopamine_cs.config.plan import make_plan
from dopamine_cs.config.settings import AgentSettings, Choice
from dopamine_cs.environments import finite_mdps
from dopamine_cs.environments.mdp_walker import Walker, task_of
from dopamine_cs.learning.optimizers import Adam, OwnOptimizer
from dopamine_cs.learning.ratio_base import RatioBatch, RatioModel, RatioProblem
from dopamine_cs.learning.regression_ratios import DCOPRatio, PoissonRatio
from dopamine_cs.studies.tabular import FeatureNetwork
from dopamine_cs.theory.shift import Shift
from dopamine_cs.training import loop
from dopamine_cs.training.assembly import build_trainer


class Asking(RatioModel):
    past_steps, outputs_per_action = 3, 2
    needs_next_policy = needs_starts = True

    def __init__(self, problem):
        super().__init__(problem)
        self.own = tf.Variable(0.0)

    def own_optimizers(self):
        return [OwnOptimizer(Adam(epsilon=1e-8), 5.0, outputs=[1], variables=[self.own])]

    def ratio(self, outputs):
        return tf.exp(outputs[:, 0])

    def loss(self, batch):
        return batch.arrival[:, 0] + self.per_action(batch.start)[:, 0, 0] + self.own, {}


def prepared(trainer, slots):
    starts = trainer.replay.draw_starts(np.random.default_rng(0), len(slots))
    context = trainer.programs._context(tf.constant(slots), tuple(map(tf.constant, starts)))
    batch = trainer.learner.prepare(None, trainer.replay.transitions(tf.constant(slots), 1, 0.99), context)
    return {name.removeprefix("ratio/"): value.numpy() for name, value in batch.items()}, starts[0]


def test_the_past_the_policies_and_the_starts_equal_those_of_the_raw_steps():
    trainer, blocks = filled_trainer(ratio_model=Asking), random_blocks(0, 32 // LANES)
    steps = [next(blocks) for _ in range(3)]
    first, action, mu, reward = (
        np.concatenate([getattr(block, name) for block in steps]).ravel()
        for name in ("first", "action", "behaviour_probability", "reward")
    )
    states, model = trainer.replay.states(tf.range(96)), trainer.learner.target
    pi = 0.5 / ACTIONS + 0.5 * np.eye(ACTIONS)[np.argmax(model.q_values(states), axis=1)]
    rho, slots = pi[np.arange(96), action] / mu, np.flatnonzero(trainer.replay.drawable(np.arange(96))).astype(np.int32)
    batch, starts = prepared(trainer, slots)
    for name, expected in (("action", action), ("reward", reward), ("behaviour_probability", mu), ("policy", pi)):
        assert batch[name] == pytest.approx(expected[slots])
    assert batch["next_policy"] == pytest.approx(pi[slots + LANES])
    assert first[starts].all() and batch["start_policy"] == pytest.approx(pi[starts])
    assert batch["start_share"] == pytest.approx(first[slots].mean(), rel=0.05)

    scalar, outputs = PoissonRatio(RatioProblem(ACTIONS, 0.5, 0.9), 3, False), model.ratio_outputs(states).numpy()
    fields = {name: tf.constant(value) for name, value in batch.items() if name in RatioBatch._fields}
    targets, _ = scalar.target(RatioBatch(arrival=None, online_source=None, **fields))
    for slot, target in zip(slots, targets.numpy(), strict=True):
        oldest = next(each for each in range(slot, -1, -LANES) if first[each] or each == slot - 2 * LANES)
        expected = 1 if first[oldest] else np.exp(outputs[oldest, 0])
        for each in range(oldest, slot + 1, LANES):
            expected = 0.9 * rho[each] * expected + 0.1
        assert target == pytest.approx(expected, rel=1e-4)


def test_a_model_that_asks_for_nothing_gets_no_more_states():
    batch, _ = prepared(filled_trainer(), np.arange(4, dtype=np.int32))
    assert [name for name in batch if "state" in name or name.startswith(("next", "start"))] == ["arrival_state"]
    assert (batch["past_rho"] == batch["rho"][:, None]).all() and (batch["past_source"] == batch["source"]).all()


def test_an_optimiser_of_an_output_that_the_head_lacks_is_refused(monkeypatch):
    monkeypatch.setattr(Asking, "own_optimizers", lambda _: [OwnOptimizer(Adam(), outputs=[7])])
    with pytest.raises(UserError, match="0 to 6"):
        filled_trainer(ratio_model=Asking)


def test_an_optimiser_of_its_own_moves_only_its_outputs_and_variables_at_its_rate():
    trainer = filled_trainer(
        ratio_model=Asking, batch_size=32, update_period=32, optimizer=Choice("Adam", {"epsilon": 1e-8})
    )
    trainer.learn()
    online = trainer.learner.online
    assert online.network.ratio_output.bias.numpy() == pytest.approx([-0.01, -0.05, 0, 0, 0, 0, 0], abs=1e-5)
    assert float(online.ratio_model.own) == pytest.approx(-0.05, abs=1e-5)
    assert "own_0/count" in trainer.snapshot()["optimizer"]


@pytest.mark.parametrize(("level", "expected"), [(1.0, 1.0), (50.0, 1.25)])
def test_the_bound_leaves_a_possible_mean_alone_and_scales_an_impossible_one_down(level, expected):
    model, ones = DCOPRatio(RatioProblem(2, 0.5, 0.9), bounds_mean=True), tf.ones(2048)
    batch = RatioBatch(None, level * ones[:, None], None, ones, ones < 0, ones)
    target = tf.function(lambda: model.target(batch)[0][0])
    assert [float(target()) for _ in range(600)][-1] == pytest.approx(0.9 * expected + 0.1, rel=0.01)


@pytest.mark.parametrize("corrects_actions", [False, True])
def test_the_priority_mixes_a_power_of_the_normalised_ratio_with_uniform_draws(corrects_actions):
    trainer = filled_trainer(priority_exponent=0.5, priority_mix=0.2, priority_corrects_actions=corrects_actions)
    replay, slots = trainer.replay, np.flatnonzero(trainer.replay.drawable(np.arange(96))).astype(np.int32)
    arrivals = slots[~replay.is_first(tf.constant(slots + LANES)).numpy()]
    for _ in range(20):
        results = {"value_state_ratio": tf.zeros(0), "arrival_ratio": tf.fill(arrivals.shape, 4.0)}
        trainer.scheme.write_back(tf.zeros(0, tf.int32), tf.constant(arrivals), results)
    ratios = np.linspace(0.1, 9, len(slots), dtype=np.float32)
    trainer.scheme.refresh(tf.constant(slots), lambda _: ratios)
    batch, _ = prepared(trainer, slots)
    weights = np.where(batch["first"], 1, ratios) * batch["rho"] ** corrects_actions / 4
    assert trainer.scheme.draws.tree.read(tf.constant(slots)).numpy() == pytest.approx(
        0.8 * weights**0.5 + 0.2, rel=1e-4
    )


def test_on_episodes_of_500_steps_the_draws_do_not_crowd_into_the_first_100():
    mdp, lanes = finite_mdps.long(500, 2), 64
    settings = AgentSettings(
        network=Choice(FeatureNetwork, {"mdp": mdp}),
        value_model=Choice("C51", {"num_atoms": 2}),
        ratio_model=Choice("PoissonRatio"),
        ratio_loss_weight=1.0,
        optimizer=Choice("Adam", {"epsilon": 1e-8}),
        learning_rate=0.001,
        batch_size=128,
        update_period=32,
        target_update_period=256,
        min_replay_history=32_000,
        replay_capacity=32_000,
    )
    trainer = build_trainer(make_plan(settings, task_of(mdp), lanes, fixed=Fixed(block_steps=256)), 0, xla=True)
    loop.feed(trainer, Walker(mdp, np.ones(lanes), 4, np.random.default_rng(0)), 96_000)
    draws = trainer.scheme.draws
    states = trainer.replay.states(draws.draw(tf.constant(draws.random_numbers(np.random.default_rng(0), 4000))))
    assert np.mean(states.numpy() // 2 < 100) == pytest.approx(0.2, abs=0.05)
    shift = Shift(mdp, mdp.epsilon_greedy(0.5), [mdp.epsilon_greedy(1)])
    assert shift.corrected_distribution(shift.exact_ratio(0.97, "start"))[:200].sum() == pytest.approx(1 - 0.97**100)
