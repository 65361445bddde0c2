"""The precision 'auto', and the programs that a CPU runs under XLA."""

import numpy as np
import pytest
import tensorflow as tf
from support import TINY_TASK, filled_trainer, flat_weights, train_on

from dopamine_cs.hardware import devices
from dopamine_cs.learning import networks, torsos
from dopamine_cs.learning.learner import Learner
from dopamine_cs.learning.regression_ratios import DCOPRatio
from dopamine_cs.runs import configuring
from dopamine_cs.sweeps import records

PRECISION = "CovariateShiftAgent.precision"
AUTO = f"{PRECISION}='auto'"


@pytest.fixture
def processor(tmp_path, monkeypatch):
    monkeypatch.setattr(devices, "_CPU_INFO", tmp_path / "cpuinfo")
    return lambda flags: (tmp_path / "cpuinfo").write_text(f"flags\t: fpu avx2 {flags}\n")


@pytest.mark.parametrize(
    ("flags", "gpus", "meant"),
    [("avx512f", [], "float32"), ("avx512_bf16", [], "mixed_bfloat16"), ("amx_bf16", ["0"], "float32")],
)
def test_auto_takes_bfloat16_only_on_a_processor_that_has_it(processor, monkeypatch, flags, gpus, meant):
    processor(flags)
    monkeypatch.setattr(devices, "visible_gpus", lambda: gpus)
    config = configuring.load(["log_dcop.gin"], [AUTO])
    assert config.values[PRECISION] == config.plan.settings.precision == meant


def test_a_run_continues_in_its_precision_on_another_processor(processor, tmp_path, capsys):
    for iterations, flags in enumerate(["avx512_bf16", ""], 1):
        processor(flags)
        run = train_on(
            "CartPole-v1", tmp_path / "run", AUTO, f"Runner.num_iterations={iterations}", "Runner.evaluation_steps=0"
        )
        assert len(run.rows()) == iterations and run.stored_values()[PRECISION] == "mixed_bfloat16"
        assert ("emulated" in capsys.readouterr().out) == (not flags)


def test_a_sweep_decides_once(processor, sweeper):
    flags = ["--methods=uncorrected", f"--gin_files={TINY_TASK}", "--games=CartPole-v1", "--gin_bindings", AUTO]
    for seeds, has in ("0", "amx_bf16"), ("0,1", ""):
        processor(has)
        assert sweeper(f"--seeds={seeds}", *flags) == 0 and "means 'mixed_bfloat16'" in sweeper.output
    assert [each.settings[PRECISION] for each in records.launched_in(sweeper.base_dir).values()] == [
        "'mixed_bfloat16'"
    ] * 2


def test_a_convolution_as_a_product_equals_keras_own():
    torso, images = torsos.MinAtarTorso(5, None), tf.random.normal([3, 7, 10, 4], seed=0)
    torso(images)
    torso.conv.bias.assign(np.linspace(-1, 1, 5))
    np.testing.assert_allclose(torso(images), torso.conv(images), atol=1e-5)


def test_small_shipped_networks_learn_under_xla_what_they_would_in_a_plain_graph(monkeypatch):
    class Own(DCOPRatio): ...

    assert not filled_trainer(network=networks.MinAtarNetwork, ratio_model=Own).learner.suits_xla_on_a_cpu
    whole = filled_trainer(network=networks.MinAtarNetwork, learning_rate=0.001)
    assert whole.learner.suits_xla_on_a_cpu
    monkeypatch.setattr(Learner, "suits_xla_on_a_cpu", False)
    plain = filled_trainer(network=networks.MinAtarNetwork, learning_rate=0.001)
    for each in whole, plain:
        each.learn()
    np.testing.assert_allclose(*(flat_weights(each.learner.online) for each in (whole, plain)), atol=2e-5)
