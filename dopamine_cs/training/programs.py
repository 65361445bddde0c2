"""The compiled programs of a trainer. Their shapes are fixed, and their random numbers come from the host."""

import tensorflow as tf

from dopamine_cs.base.steps import Context
from dopamine_cs.config.settings import AgentSettings
from dopamine_cs.hardware.compiling import compiled, in_sequence, split_rows
from dopamine_cs.learning.learner import Learner, UpdateResult
from dopamine_cs.learning.ratio_base import Metrics
from dopamine_cs.replay.schemes import ReplayScheme

# Samples per pass of the target network: in a plain graph few enough to stay in cache, under XLA a whole block.
_TARGET_PASS_SAMPLES = {False: 128, True: 4096}


class Programs:
    def __init__(self, scheme: ReplayScheme, learner: Learner, settings: AgentSettings, xla: bool):
        self._replay, self._scheme, self._learner, self._settings = scheme.replay, scheme, learner, settings
        whole = xla or learner.suits_xla_on_a_cpu
        self._target_pass_samples = _TARGET_PASS_SAMPLES[whole]
        self.learn = compiled(self._learn, whole)
        self.admit = compiled(lambda slots, drawable, priced: scheme.admit(slots, drawable, self._ratios, priced), xla)
        self.refresh = compiled(lambda slots: scheme.refresh(slots, self._ratios), xla)
        self.states = compiled(self._replay.states, xla)
        self.ratios = compiled(self._ratios, xla)

    def _ratios(self, slots: tf.Tensor) -> tf.Tensor:
        return tf.where(self._replay.is_first(slots), 1.0, self._learner.online.ratio(self._replay.states(slots)))

    def _context(self, slots: tf.Tensor, starts: tuple[tf.Tensor, ...]) -> Context:
        replay, steps = self._replay, self._learner.online.required_ratio_model().past_steps
        past = replay.past(slots, steps) if steps > 1 else None
        context = Context(replay.is_cut(replay.later(slots, 1)), past)
        return context._replace(start_state=replay.states(starts[0]), start_share=starts[1]) if starts else context

    def _learn(self, random_numbers: tf.Tensor, ratio_slots: tf.Tensor, *starts: tf.Tensor) -> Metrics:
        """Draws every batch from the priorities as they stand, updates in turn, then writes back."""
        replay, learner = self._replay, self._learner
        batch_size, gamma = self._settings.batch_size, self._settings.gamma
        updates = ratio_slots.shape[0] // batch_size
        most = max(1, self._target_pass_samples // batch_size)
        updates_per_pass = max(count for count in range(1, most + 1) if updates % count == 0)

        def learn_from_one_pass(inputs: tuple[tf.Tensor, ...]) -> UpdateResult:
            value_slots, ratio_slots, weights, *starts = inputs
            value = None if learner.rule.fixed_policy else replay.transitions(value_slots, replay.layout.horizon, gamma)
            ratio = None if learner.online.ratio_model is None else replay.transitions(ratio_slots, 1, gamma)
            batches = learner.prepare(value, ratio, ratio and self._context(ratio_slots, tuple(starts))) | {
                "weight": weights
            }
            return in_sequence(learner.update, split_rows(batches, updates_per_pass))

        value_slots = self._scheme.draws.draw(random_numbers)
        inputs = (value_slots, ratio_slots, self._scheme.loss_weights(value_slots, batch_size), *starts)
        result = in_sequence(learn_from_one_pass, split_rows(inputs, updates // updates_per_pass))
        if learner.average:
            learner.average.follow(updates, learner.optimizer.count)
        per_sample = {name: tf.reshape(values, [-1]) for name, values in result.per_sample.items()}
        self._scheme.write_back(value_slots, ratio_slots, per_sample)
        return {name: tf.reduce_mean(values) for name, values in result.metrics.items()}
