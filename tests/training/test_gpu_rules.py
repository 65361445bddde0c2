"""What a GPU needs, as far as it can be checked on a CPU."""

import numpy as np
import pytest
import tensorflow as tf
from support import LANES, add_block, filled_trainer
from tensorflow.python.framework import kernels

from dopamine_cs.config.settings import Choice
from dopamine_cs.hardware.compiling import compiled
from dopamine_cs.learning import categorical_ratios, dice, optimizers, regression_ratios
from dopamine_cs.learning.networks import NatureNetwork
from dopamine_cs.learning.value_models import QRDQN
from dopamine_cs.replay.tables import Table
from dopamine_cs.studies import xla_inspection

SETTINGS = {"replay_capacity": 32 * 1001, "learning_rate": 0.001, "weight_averaging_period": 64}
VARIANTS = [
    {"network": NatureNetwork, "weight_averaging_period": 64},
    {"ratio_model": categorical_ratios.TemperedRatio, "value_model": QRDQN, "double_q": True},
    {"ratio_model": regression_ratios.COPRatio, "optimizer": optimizers.RMSProp, "replay_scheme": "prioritized"},
    {"ratio_model": regression_ratios.QuantileLogRatio, "update_horizon": 3, "replay_scheme": "uniform"},
    {"ratio_model": dice.DICERatio, "ratio_restart": "start", "priority_mix": 0.1, "priority_corrects_actions": True},
    {"ratio_model": Choice(regression_ratios.PoissonRatio, {"past_steps": 2})},
]


@pytest.fixture(scope="module")
def trainer():
    return filled_trainer(xla=True, **SETTINGS)


def test_xla_and_the_plain_graph_learn_the_same(trainer):
    plain = filled_trainer(**SETTINGS)
    for each in trainer, plain:
        each.learn()
        add_block(each)
    for under_xla, expected in zip(tf.nest.flatten(trainer.snapshot()), tf.nest.flatten(plain.snapshot()), strict=True):
        np.testing.assert_allclose(under_xla, expected, rtol=1e-4, atol=2e-5)


def test_programs_update_the_replay_in_place_and_stay_on_the_device(trainer):
    large = xla_inspection.replay_shapes(trainer)
    assert {(32_032, 2), (501, 64)} <= set(large)
    for function, arguments in xla_inspection.programs(trainer, LANES).values():
        assert list(xla_inspection.faults(xla_inspection.compiled_text(function, arguments), large)) == []
    table = Table(5000, 7, tf.uint32, xla=True)
    write = xla_inspection.compiled_text(table._write, (np.zeros(4, np.int32), np.zeros((4, 7), np.uint32)))
    assert "[5000,7]" in write and list(xla_inspection.faults(write, [(5000, 7)])) == []


def test_the_inspection_notices_a_copy():
    variable = tf.Variable(tf.zeros([5000, 7]))

    def keep_the_old_value(row):
        old = variable.read_value()
        variable.scatter_nd_update([[0]], row)
        return old

    hlo = xla_inspection.compiled_text(compiled(keep_the_old_value, True), (np.ones((1, 7), np.float32),))
    assert len(list(xla_inspection.faults(hlo, [(5000, 7)]))) == 2


def has_kernel(operation, devices, dtype=None):
    for kernel in kernels.get_registered_kernels_for_op(operation).kernel:
        allowed = [c.allowed_values.list.type for c in kernel.constraint if c.name == "dtype"]
        if kernel.device_type in devices and (dtype is None or all(dtype.as_datatype_enum in a for a in allowed)):
            return True
    return False


@pytest.mark.parametrize("settings", VARIANTS)
def test_every_variable_and_operation_has_a_gpu_kernel(settings):
    compiled(tf.square, xla=True)(tf.ones(1))  # XLA registers its kernels when it is first used.
    assert not has_kernel("VarHandleOp", ("GPU", "DEFAULT"), tf.int32)
    variant = filled_trainer(blocks=1, min_replay_history=64, **settings)
    for function, arguments in xla_inspection.programs(variant, LANES).values():
        concrete = function.get_concrete_function(*arguments)
        for dtype in {variable.dtype for variable in concrete.variables}:
            assert has_kernel("VarHandleOp", ("GPU", "DEFAULT"), dtype), dtype
        graph = concrete.graph.as_graph_def()
        operations = {node.op for node in graph.node} | {n.op for f in graph.library.function for n in f.node_def}
        assert [op for op in operations - {"Placeholder"} if not has_kernel(op, ("XLA_GPU_JIT",))] == []


def test_lower_precision_is_close_to_the_default_but_not_the_same():
    exact, rough = (filled_trainer(xla=True, precision=name) for name in ("float32", "mixed_bfloat16"))
    losses = [float(each.programs.learn(*each.learn_arguments())["value_loss"]) for each in (exact, rough)]
    assert losses[0] != losses[1] == pytest.approx(losses[0], rel=0.02)
    assert {variable.dtype for variable in rough.learner.online.variables.values()} == {tf.float32}
