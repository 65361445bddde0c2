"""A network that learns to name a state's class, and keeps the weights that held-out examples favour."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from dopamine_cs.hardware.compiling import compiled, in_sequence
from dopamine_cs.learning import training_mode, variables
from dopamine_cs.learning.model import Model
from dopamine_cs.learning.networks import Network
from dopamine_cs.learning.optimizers import Adam
from dopamine_cs.learning.value_models import ValueModel

BATCH = 256
_CHECKS, _PATIENCE = 20, 4
_TOLERANCE = 0.002  # Nats. Later weights are less noisy, so they are kept unless they are clearly worse.


class Examples(NamedTuple):
    read: Callable[[tf.Tensor], tuple[tf.Tensor, tf.Tensor]]  # From their numbers to their states and classes.
    draw: Callable[[int], np.ndarray]  # That many numbers, to learn from.
    held_out: np.ndarray  # Numbers, in whole batches.


class _Logits(ValueModel):
    num_outputs = 1

    def q_values(self, outputs: tf.Tensor) -> tf.Tensor:
        return outputs[:, :, 0]

    def loss(self, outputs: tf.Tensor, bootstrap: tf.Tensor, reward: tf.Tensor, discount: tf.Tensor) -> tf.Tensor:
        raise NotImplementedError


class Classifier:
    def __init__(self, network: Callable[..., Network], classes: int, state: tf.TensorSpec, seed: int):
        self.model, self._classes = Model(network, _Logits(), None, classes, state, seed, "float32"), classes

    def probabilities(self, states: tf.Tensor) -> tf.Tensor:
        return tf.nn.softmax(self.model.q_values(states))

    def fit(
        self, examples: Examples, updates: int, learning_rate: float, xla: bool, on_check: Callable[[], None]
    ) -> tuple[float, float]:
        """The held-out cross-entropy at the end, and at the start, where it knows only how common each class is."""
        network, optimizer, read = self.model.network, Adam(epsilon=1e-8), compiled(examples.read, xla)
        self._start(read, examples.draw)
        optimizer.build(self.model.trainable_variables, learning_rate)

        def losses(numbers: tf.Tensor, logits: Callable[[tf.Tensor], tf.Tensor] = self.model.q_values) -> tf.Tensor:
            states, classes = examples.read(numbers)
            return -tf.reduce_sum(tf.one_hot(classes, self._classes) * tf.nn.log_softmax(logits(states)), axis=1)

        def update(numbers: tf.Tensor) -> tf.Tensor:
            training_mode.begin_update(network, optimizer.count)
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(losses(numbers, lambda s: training_mode.in_training(self.model.q_values, s)))
            optimizer.apply(tape.gradient(loss, optimizer.weights))
            return loss

        learn, check = (compiled(lambda batches, f=f: in_sequence(f, batches), xla) for f in (update, losses))
        held_out, per_check = examples.held_out.reshape(-1, BATCH), -(-updates // _CHECKS)
        history = [float(np.mean(check(held_out)))]
        kept, weights = 0, variables.read(self.model.variables)
        for done in range(0, updates, per_check):
            on_check()
            optimizer.learning_rate.assign(learning_rate * (1 + np.cos(np.pi * done / updates)) / 2)
            learn(examples.draw(per_check * BATCH).reshape(-1, BATCH))
            history.append(float(np.mean(check(held_out))))
            if history[-1] <= min(history) + _TOLERANCE:
                kept, weights = len(history) - 1, variables.read(self.model.variables)
            elif len(history) - 1 - kept >= _PATIENCE and done >= updates / 2:
                break
        variables.write(self.model.variables, weights)
        return history[kept], history[0]

    def _start(self, read: Callable, draw: Callable[[int], np.ndarray]) -> None:
        self.model.adapt(lambda: tf.concat([read(draw(BATCH))[0] for _ in range(8)], axis=0))
        counts = 1 + np.bincount(np.ravel([read(draw(BATCH))[1] for _ in range(64)]), minlength=self._classes)
        self.ignore_states(counts)

    def ignore_states(self, counts: np.ndarray) -> None:
        """From here it names each class as often as it was counted, whatever the state."""
        output = self.model.network.value_output
        output.kernel.assign(tf.zeros(output.kernel.shape))
        output.bias.assign(np.log(counts / counts.sum()))
