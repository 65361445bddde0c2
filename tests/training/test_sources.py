"""The loop and what feeds it."""

import types

import numpy as np
import pytest
from support import filled_trainer, flat_weights

from dopamine_cs.base.dopamine_compat import dqn_agent
from dopamine_cs.training import loop
from dopamine_cs.training.sources import Behaviour


def test_a_trainer_learns_on_schedule_from_data_that_is_already_there():
    trainer = filled_trainer(target_update_period=96, ratio_model=None, replay_scheme="uniform")
    before = flat_weights(trainer.learner.target)
    no_more = types.SimpleNamespace(next_block=lambda step: None, can_run_ahead=lambda step: False)
    assert loop.feed(trainer, no_more, until=960)
    assert (trainer.replay.added, trainer.steps, trainer.updates) == (96, 960, (960 - 64) // 4)
    np.testing.assert_array_equal(flat_weights(trainer.learner.target), flat_weights(trainer.learner.online))
    assert np.abs(flat_weights(trainer.learner.target) - before).max() > 0.01


@pytest.mark.parametrize("step", [0, 100, 350, 600, 10_000])
def test_epsilon_decays_as_dopamines_does(step):
    ours = Behaviour(None, 4, (0.05,), decay_period=500, warm_up=100).epsilons(step, np.arange(1))
    assert ours == pytest.approx(dqn_agent.linearly_decaying_epsilon(500, step, 100, 0.05))
