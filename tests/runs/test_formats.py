"""What each format stored still opens. Releases 0.1.0 and 0.2.0 wrote those of format 1."""

import dataclasses
import json
import os
import pickle
import shutil
import sys

import numpy as np
import pytest
from support import DATA, TINY, results, tiny_config, train

import dopamine_cs
from dopamine_cs.base.errors import UserError
from dopamine_cs.base.stopping import StopRequest
from dopamine_cs.config import migration
from dopamine_cs.config.origin import Fixed
from dopamine_cs.environments.task import Task
from dopamine_cs.hardware.devices import Device
from dopamine_cs.runs import configuring, lifecycle
from dopamine_cs.runs.folder import RunFolder
from dopamine_cs.sweeps.process import Training
from dopamine_cs.training.assembly import fresh_model

STATES = np.random.default_rng(0).integers(256, size=(2, 24, 24, 4), dtype=np.uint8)


def opened(name, tmp_path):
    folder = RunFolder(shutil.copytree(DATA / name, tmp_path / name))
    expected, agent = json.loads((folder.path / "expected.json").read_text()), dopamine_cs.load(folder.path)
    np.testing.assert_allclose(agent.q_values(STATES), expected["q_values"], atol=1e-4)
    np.testing.assert_allclose(agent.ratio(STATES), expected["ratio"], atol=1e-4)
    assert len(agent.evaluate(1)) == 1 and len(dopamine_cs.load_runs(folder.path)) == len(folder.rows())
    return folder, expected


def go_on(folder, *bindings):
    config = configuring.load([folder.config_file], bindings, run_dir=folder.path)
    lifecycle.train(config, folder.path, Device(False, "CPU"), StopRequest())


@pytest.mark.parametrize("name", ["format_1", "format_1_own_averaged", "format_2"])
def test_a_stored_run_opens_reports_and_continues(tmp_path, monkeypatch, name):
    monkeypatch.chdir(DATA / "own")
    folder, expected = opened(name, tmp_path)
    stored_rows, first = folder.rows(), dopamine_cs.load(folder.path, 1).q_values(STATES)
    go_on(folder, "Runner.num_iterations = 3")
    *old_rows, new_row = folder.rows()
    assert old_rows == stored_rows
    assert {name: new_row[name] for name in expected["next_row"]} == pytest.approx(expected["next_row"], rel=1e-3)
    np.testing.assert_array_equal(dopamine_cs.load(folder.path, 1).q_values(STATES), first)


def test_a_run_from_before_a_setting_existed_is_compared_by_the_value_that_it_had():
    folder = RunFolder(DATA / "format_1")
    assert "filters" not in folder.config_file.read_text()
    assert folder.stored_values() == configuring.load([folder.config_file]).values


def test_format_1_had_the_thesis_networks_convolutions_first_and_its_output_before_its_hidden_layer():
    layers = [f"main_torso/conv{n}" for n in (1, 2, 3)] + [
        "value_output",
        "value_hidden",
        "ratio_hidden",
        "ratio_output",
    ]
    old_order = [f"{layer}/{weight}" for layer in layers for weight in ("kernel", "bias")]
    names = fresh_model(configuring.load(["log_dcop.gin"]).plan, 0).variables
    assert migration.weights({str(n): name for n, name in enumerate(old_order)}, names) == {n: n for n in old_order}


def test_a_run_of_the_old_quantile_target_opens_and_reports_apart_but_does_not_continue(tmp_path):
    old, _ = opened("format_1_quantile", tmp_path)
    train(tmp_path / "new", "Runner.num_iterations = 1", method="quantile.gin")
    assert set(dopamine_cs.load_runs(tmp_path)["method"]) == {"quantile", "quantile (old target)"}
    for attempt in lambda: go_on(old), lambda: train(old.path, method="quantile.gin"):
        with pytest.raises(UserError, match="old target"):
            attempt()


def test_a_job_that_format_1_left_in_the_queue_trains_and_the_sweep_knows_it(sweeper, tmp_path, monkeypatch):
    shutil.copytree(DATA / "format_1_sweep", sweeper.base_dir)
    for name in "exp", "other":
        shutil.copytree(DATA / "own", tmp_path / name)
    monkeypatch.chdir(tmp_path)
    _, command = pickle.loads((sweeper.base_dir / "job.pkl").read_bytes())
    here = {"program": (sys.executable, *command.program[1:]), "import_folders": (os.path.abspath("exp"),)}
    assert Training(dataclasses.replace(command, **here)).conclude().state == "finished"

    sizes = ["SmallNetwork.filters=2", "SmallNetwork.hidden_units=4", "C51.num_atoms=5", "Runner.evaluation_steps=1"]
    flags = [f"--gin_files={TINY}", "--gin_bindings", *sizes, "Runner.num_iterations=1", "--dry_run"]
    assert sweeper("--methods=exp/own.gin", *flags) == 0 and "Nothing to start" in sweeper.output
    shutil.rmtree(sweeper.base_dir / "own_Breakout_seed0/checkpoints")
    (sweeper.base_dir / "own_Breakout_seed0/config.gin").unlink()  # As if still queued, and so with no digest.
    (tmp_path / "other/own.gin").rename(tmp_path / "other/other.gin")
    assert sweeper("--methods=other/other.gin", *flags) == 0 and sweeper.listed() == ["other_Breakout_seed0"]


def test_a_run_keeps_what_was_fixed_in_the_code_when_it_began(tmp_path, monkeypatch):
    whole = train(tmp_path / "whole", method="log_dcop.gin")
    begun = train(tmp_path / "begun", "Runner.num_iterations = 1", method="log_dcop.gin")
    monkeypatch.setattr(Task, "largest_block", 8)
    monkeypatch.setattr(Fixed.__init__, "__defaults__", (10, 0.5, *Fixed.__init__.__defaults__[2:]))
    assert tiny_config(method="log_dcop.gin").plan.fixed.reseed_steps == 10
    assert results(train(begun.path, method="log_dcop.gin")) == results(whole)
    begun.config_file.write_text(begun.config_file.read_text().replace("[0.25, 6.25", "[0.5, 6.25"))
    assert dopamine_cs.load(begun.path).ratio_distribution(STATES)[0][0, 0] == 0.5
