"""Layers in a user's network behave as they do under Keras's own training."""

import gin
import keras
import numpy as np
import pytest
import tensorflow as tf
from support import FRAME, TinyNetwork, add_block, filled_trainer, flat_weights, small_plan

from dopamine_cs.base.errors import UserError
from dopamine_cs.learning import variables
from dopamine_cs.learning.networks import SmallNetwork
from dopamine_cs.learning.regression_ratios import DCOPRatio
from dopamine_cs.runs import configuring
from dopamine_cs.training.assembly import fresh_model


def network_with(make_layer):
    class Extended(TinyNetwork):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            self.extra = make_layer()

        def torso(self, states):
            return self.extra(super().torso(states))

    return Extended


def weights(trainer):
    return flat_weights(trainer.learner.online)


@pytest.mark.parametrize("xla", [False, True])
def test_batch_normalization_follows_the_batches_and_play_uses_its_moving_statistics(xla):
    network = network_with(lambda: keras.layers.BatchNormalization(momentum=0.5))
    trainer = filled_trainer(xla, network=network, learning_rate=1e-12, ratio_model=None, replay_scheme="uniform")
    model, slots = trainer.learner.online, trainer.learn_arguments()[0]
    mean, variance = 0, 1
    for batch in np.split(slots, 8):
        features = TinyNetwork.torso(model.network, trainer.replay.states(batch)).numpy()
        mean, variance = (mean + features.mean(0)) / 2, (variance + features.var(0)) / 2
    trainer.learn()
    np.testing.assert_allclose(model.network.extra.moving_mean, mean, atol=1e-5)
    played = model.network.torso(trainer.replay.states(batch))
    np.testing.assert_allclose(played, (features - mean) / np.sqrt(variance + 1e-3), atol=1e-3)


def test_dropout_acts_in_updates_only_and_repeats_after_a_restore():
    without, whole, resumed = (
        filled_trainer(network=network_with(lambda rate=rate: keras.layers.Dropout(rate))) for rate in (0.0, 0.5, 0.5)
    )
    for trainer in without, whole:
        trainer.learn()
    assert np.abs(weights(without) - weights(whole)).max() > 1e-3
    resumed.restore(whole.snapshot(), [])
    for trainer in whole, resumed:
        add_block(trainer)
        trainer.learn()
    np.testing.assert_array_equal(weights(whole), weights(resumed))
    states = whole.replay.states(np.arange(8, dtype=np.int32))
    np.testing.assert_array_equal(*(whole.learner.online.q_values(states) for _ in range(2)))


def test_penalties_constraints_and_frozen_layers_are_heeded():
    def layers():
        penalized = keras.layers.Dense(4, kernel_regularizer=keras.regularizers.L2(1e6))
        constrained = keras.layers.Dense(4, kernel_constraint="non_neg", activity_regularizer="l2")
        return keras.Sequential([penalized, constrained, keras.layers.Dense(4, trainable=False)])

    trainer = filled_trainer(network=network_with(layers), learning_rate=1e-3)
    before = [layer.kernel.numpy() for layer in trainer.learner.online.network.extra.layers]
    trainer.learn()
    penalized, constrained, frozen = (layer.kernel.numpy() for layer in trainer.learner.online.network.extra.layers)
    large = np.abs(before[0]) > 0.02
    np.testing.assert_allclose((np.abs(before[0]) - np.abs(penalized))[large], 8e-3, rtol=0.05)
    assert before[1].min() < 0 <= constrained.min()
    np.testing.assert_array_equal(frozen, before[2])


def test_variables_that_would_be_overlooked_are_refused():
    class WithVariable(TinyNetwork):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            self.gain = tf.Variable(1.0)

    class WithLayer(DCOPRatio):
        def __init__(self, problem):
            super().__init__(problem)
            self.critic = [keras.layers.Dense(1)]

    for settings, name in ({"network": WithVariable}, "gain"), ({"ratio_model": WithLayer}, "critic"):
        with pytest.raises(UserError, match=f"{name} would never be trained"):
            filled_trainer(**settings)


def test_weights_follow_their_names_when_layers_are_reordered():
    def model_with(*names):
        class Two(TinyNetwork):
            def __init__(self, *arguments):
                super().__init__(*arguments)
                for name in names:
                    setattr(self, name, keras.layers.Dense(96))

            def torso(self, states):
                return getattr(self, max(names))(self.a(super().torso(states)[:, :96]))

        return fresh_model(small_plan(network=Two), seed=0)

    saved, reordered, renamed = model_with("a", "b"), model_with("b", "a"), model_with("a", "c")
    states = np.random.default_rng(0).integers(256, size=(3, *FRAME, 4), dtype=np.uint8)
    assert not np.array_equal(saved.q_values(states), reordered.q_values(states))
    variables.write(reordered.variables, variables.read(saved.variables))
    np.testing.assert_array_equal(saved.q_values(states), reordered.q_values(states))
    with pytest.raises(UserError, match="at b/bias, b/kernel, c/bias"):
        variables.write(renamed.variables, variables.read(saved.variables))


def test_a_network_that_passes_on_its_arguments_takes_settings_from_gin():
    @gin.configurable(module="__main__")
    class Starred(SmallNetwork):
        def __init__(self, *arguments, width=4, **options):
            super().__init__(*arguments, hidden_units=width, **options)

    loaded = configuring.load(
        [], ["CovariateShiftAgent.network = @Starred", "Starred.width = 5", "Starred.filters = 3"]
    )
    with loaded.applied():
        shapes = {name: variable.shape for name, variable in fresh_model(loaded.plan, 0).variables.items()}
    assert (shapes["value_hidden/bias"], shapes["main_torso/conv1/bias"]) == ([5], [3])
