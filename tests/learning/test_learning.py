"""Blocks of updates against single ones written out plainly, and the rules at the edges."""

import numpy as np
import pytest
import tensorflow as tf
from support import ACTIONS, FRAME, add_block, filled_trainer, flat_weights, small_plan

from dopamine_cs.base.dopamine_compat import atari_lib
from dopamine_cs.base.errors import RunError
from dopamine_cs.config.plan import Schedule
from dopamine_cs.learning.categorical_ratios import LogRatio
from dopamine_cs.learning.networks import NatureNetwork, SmallNetwork
from dopamine_cs.learning.regression_ratios import DCOPRatio
from dopamine_cs.learning.value_models import QRDQN
from dopamine_cs.training.assembly import fresh_model


def plain_update(trainer, value_slots, ratio_slots, weights, double_q):
    """One update, with a pass of a network for each thing that it needs. Returns each sample's value loss."""
    learner, replay = trainer.learner, trainer.replay
    online, target = learner.online, learner.target
    policy = learner.average.model if learner.average else target
    value = replay.transitions(value_slots, replay.layout.horizon, 0.99)
    best = tf.argmax((online if double_q else target).q_values(value.next_state), axis=1)
    bootstrap = tf.gather(target.network.call(value.next_state)[0], best, batch_dims=1)
    with tf.GradientTape() as tape:
        outputs = tf.gather(online.network.call(value.state)[0], value.action, batch_dims=1)
        value_loss = online.value_model.loss(outputs, bootstrap, value.reward, value.discount)
        loss = tf.reduce_mean(weights * value_loss)
        if online.ratio_model:
            ratio = replay.transitions(ratio_slots, 1, 0.99)
            is_greedy = np.argmax(policy.q_values(ratio.state), axis=1) == ratio.action.numpy()
            rho = (0.5 / ACTIONS + 0.5 * is_greedy) / ratio.behaviour_probability
            source = tf.nn.softmax(target.network.call(ratio.state)[1])
            wanted, _ = online.ratio_model.target(source, rho, ratio.first)
            losses = tf.nn.softmax_cross_entropy_with_logits(wanted, online.network.call(ratio.next_state)[1])
            loss += 0.3 * tf.reduce_mean(tf.where(ratio.terminal, 0.0, losses))
    learner.optimizer.apply(tape.gradient(loss, learner.optimizer.weights))
    return value_loss


def assert_same_weights(left, right):
    np.testing.assert_allclose(flat_weights(left.learner.online), flat_weights(right.learner.online), atol=2e-5)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"weight_averaging_period": 64},
        {"double_q": True, "update_horizon": 3, "value_model": QRDQN},
        {"ratio_model": None, "replay_scheme": "uniform"},
    ],
)
def test_a_block_of_updates_equals_single_ones_on_the_same_batches(settings):
    settings = settings | {"ratio_loss_weight": 0.3, "learning_rate": 0.001}
    block, singles = filled_trainer(**settings), filled_trainer(**settings)
    if block.learner.average:  # So that its greedy actions are not the target network's.
        for trainer in block, singles:
            trainer.learner.average.model.network.value_output.bias.assign(np.arange(ACTIONS * 51) == 50)
    random_numbers, ratio_slots = singles.learn_arguments()
    value_slots = singles.scheme.draws.draw(tf.constant(random_numbers))
    for batch in zip(tf.split(value_slots, 8), tf.split(ratio_slots, 8), strict=True):
        plain_update(singles, *batch, weights=1.0, double_q=settings.get("double_q"))
    block.learn()
    assert block.updates == 8
    assert_same_weights(block, singles)
    online, target = block.learner.online.trainable_variables, block.learner.target.variables
    assert all(np.abs(online[name] - target[name]).max() > 1e-4 for name in online)


def priorities(trainer):
    return trainer.scheme.draws.tree.read(tf.range(trainer.replay.layout.capacity)).numpy()


def test_prioritised_replay_weights_the_loss_and_writes_back_its_root():
    block, singles = (filled_trainer(ratio_model=None, replay_scheme="prioritized", learning_rate=0.001) for _ in "ab")
    start = np.random.default_rng(0).uniform(0.1, 3, 320).astype(np.float32) * (priorities(block) > 0)
    for trainer in block, singles:
        trainer.scheme.draws.tree.write(tf.range(320), tf.constant(start))
    slots = singles.scheme.draws.draw(tf.constant(singles.learn_arguments()[0])).numpy()
    expected = start.copy()
    expected[slots] = 0
    for batch in np.split(slots, 8):
        weights = start[batch] ** -0.5
        losses = plain_update(singles, tf.constant(batch), None, weights / weights.max(), double_q=False)
        np.maximum.at(expected, batch, np.sqrt(losses))
    block.learn()
    assert_same_weights(block, singles)
    np.testing.assert_allclose(priorities(block), expected, rtol=1e-4)


def test_priorities_enter_at_one_then_at_the_online_ratio_and_both_batches_refresh_them():
    trainer = filled_trainer(learning_rate=1e-12)  # The network stays put, so c(s) is known.
    replay, before = trainer.replay, priorities(trainer)
    assert set(before) == {0, 1}
    random_numbers, ratio_slots = trainer.learn_arguments()
    refreshed = [*trainer.scheme.draws.draw(tf.constant(random_numbers)).numpy(), *(ratio_slots + replay.layout.lanes)]
    trainer.learn()
    add_block(trainer)

    slots = np.arange(replay.added, dtype=np.int32)
    ratio = np.where(replay.is_first(slots), 1, trainer.learner.online.ratio(replay.states(slots)))
    is_new = slots >= 96 - replay.layout.lanes
    expected = np.where(np.isin(slots, refreshed) | is_new, ratio, 1) * replay.drawable(slots)
    assert np.abs(ratio - 1).max() > 0.05
    np.testing.assert_allclose(priorities(trainer)[: replay.added], expected, rtol=1e-5)


def test_the_thesis_rule_enters_new_transitions_at_the_largest_priority_seen():
    trainer = filled_trainer(entry_priority="largest", learning_rate=1e-12)
    trainer.learner.online.network.ratio_output.bias.assign(np.zeros(51))  # Ratios well above 1.
    trainer.learn()
    largest, slots = priorities(trainer).max(), np.arange(96, 128, dtype=np.int32)
    add_block(trainer)
    expected = np.where(trainer.replay.is_first(slots), 1, largest) * trainer.replay.drawable(slots)
    assert largest > 1.1
    np.testing.assert_array_equal(priorities(trainer)[slots], expected)


def test_updates_and_target_syncs_follow_the_schedule():
    trainer = filled_trainer(blocks=2, target_update_period=96, ratio_model=None, replay_scheme="uniform")
    in_sync = []
    for _ in range(6):
        trainer.learn()
        assert trainer.updates == (trainer.steps - 32) // 4
        if np.array_equal(flat_weights(trainer.learner.online), flat_weights(trainer.learner.target)):
            in_sync.append(trainer.steps)
        add_block(trainer)
    assert in_sync == [96, 192]


def test_the_average_starts_as_the_adapted_network_and_follows_it_after_each_block():
    trainer = filled_trainer(weight_averaging_period=80, ratio_model=None, replay_scheme="uniform")
    expected = flat_weights(trainer.learner.online)
    np.testing.assert_array_equal(flat_weights(trainer.learner.acting), expected)
    for share in 1, 1, 8 / 12, 8 / 16, 8 / 20, 8 / 20:  # Blocks of 8 updates, and a period of 20.
        trainer.learn()
        expected += share * (flat_weights(trainer.learner.online) - expected)
        np.testing.assert_allclose(flat_weights(trainer.learner.acting), expected, rtol=1e-5, atol=1e-6)
        add_block(trainer)
    assert np.abs(expected - flat_weights(trainer.learner.online)).max() > 0.01


def test_the_thesis_schedule_needs_no_rounding():
    assert Schedule.fit(16, 4, 100_000, 8_000, 250_000) == Schedule(400, 4, 100_000, 8_000, 250_000)


def test_any_schedule_is_whole_blocks_and_its_recorded_values_give_it_again():
    rng = np.random.default_rng(0)
    for _ in range(300):
        lanes, period, *lengths = map(int, [*rng.integers(1, 20, 2), *rng.integers(1, 10 ** rng.integers(2, 6), 3)])
        fitted = Schedule.fit(lanes, period, *lengths)
        used = fitted.warm_up, fitted.target_period, fitted.iteration_steps
        assert fitted.block_steps % lanes == fitted.block_steps % period == 0
        for asked, given in zip(lengths, used, strict=True):
            assert given % fitted.block_steps == 0 and asked <= given < asked + fitted.block_steps
        assert Schedule.fit(lanes, period, *used) == fitted


def test_a_loss_that_is_not_finite_stops_training():
    trainer = filled_trainer()
    trainer.learner.online.network.value_output.bias.assign(np.full(ACTIONS * 51, np.inf))
    with pytest.raises(RunError, match="loss is not finite"):
        trainer.learn()


def test_weights_that_are_not_finite_are_never_saved_even_if_a_relu_hides_them():
    trainer = filled_trainer()
    trainer.learner.online.network.main_torso.conv1.bias.assign(np.full(16, np.nan))
    with pytest.raises(RunError, match="network is not finite"):
        trainer.snapshot()


@pytest.mark.parametrize("shape", [(84, 84), FRAME, (21, 21)])
def test_the_value_head_computes_what_dopamines_network_does(shape):
    model = fresh_model(small_plan(shape), seed=0)
    states = np.random.default_rng(0).integers(256, size=(3, *shape, 4), dtype=np.uint8)
    theirs = atari_lib.RainbowNetwork(ACTIONS, 51, model.value_model.atoms)
    theirs(states)
    layers = {name: getattr(model.network.main_torso, name) for name in ("conv1", "conv2", "conv3")}
    for name, layer in (layers | {"dense1": model.network.value_hidden, "dense2": model.network.value_output}).items():
        layer.bias.assign(np.random.default_rng(1).normal(size=layer.bias.shape) / 10)
        getattr(theirs, name).set_weights(layer.get_weights())
    np.testing.assert_allclose(model.q_values(states), theirs(states).q_values, atol=1e-5)


@pytest.mark.parametrize("network", [NatureNetwork, SmallNetwork])
def test_one_seed_starts_every_method_from_the_same_policy(network):
    states = np.random.default_rng(0).integers(256, size=(3, *FRAME, 4), dtype=np.uint8)
    methods = [small_plan(network=network, ratio_model=m, replay_scheme="uniform") for m in (None, LogRatio, DCOPRatio)]
    first, *others = (fresh_model(method, 7).q_values(states) for method in methods)
    np.testing.assert_array_equal(others, [first, first])
