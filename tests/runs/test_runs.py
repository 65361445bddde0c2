"""A run's folder, and what a run survives."""

import errno
import pickle
import shutil
import signal

import numpy as np
import pytest
from matplotlib.figure import Figure
from support import contents, results, tiny_config, train
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import dopamine_cs
from dopamine_cs.base import files, writable
from dopamine_cs.base.errors import RunError, UserError
from dopamine_cs.base.stopping import Stopped, StopRequest
from dopamine_cs.hardware import memory
from dopamine_cs.hardware.devices import Device
from dopamine_cs.runs import lifecycle
from dopamine_cs.runs.folder import RunFolder

LOG = {"method": "log_dcop.gin"}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return train(tmp_path_factory.mktemp("finished"), "Runner.keep_weights_every = 2", **LOG)


@pytest.fixture
def copy(finished, tmp_path):
    return RunFolder(shutil.copytree(finished.path, tmp_path / "une copie"))


def train_again(folder, *bindings, **options):
    return train(folder.path, "Runner.keep_weights_every = 2", *bindings, **LOG | options)


def test_each_row_has_running_totals_and_diagnostics(finished):
    rows = finished.rows()
    totals = [
        [row[name] for name in ("iteration", "agent_steps", "frames", "updates", "replay_frames")] for row in rows
    ]
    assert totals == [[0, 240, 960, 20, 240], [1, 480, 1920, 50, 320], [2, 720, 2880, 80, 320]]
    assert None not in rows[-1].values()
    assert 0 < rows[-1]["effective_sample_fraction"] <= 1 <= rows[-1]["off_policyness"]


def test_dopamines_tools_and_tensorboard_read_the_same_scores(finished):
    from dopamine.colab import utils

    scores = [row["eval_average_return"] for row in finished.rows()]
    logs, _ = utils.load_statistics(str(finished.logs), verbose=False)
    assert utils.summarize_data(logs, ["eval_episode_returns"])["eval_episode_returns"] == scores
    events = EventAccumulator(str(finished.path), {"histograms": 0}).Reload()
    assert [event.value for event in events.Scalars("eval_average_return")] == scores
    assert [event.histogram_value.num for event in events.Histograms("log2_ratio")] == [2048] * 3


class StopAtCheck(StopRequest):
    """Acts as if a signal came just before the run looked for one for the nth time."""

    def __init__(self, checks):
        self.checks_left = checks

    @property
    def signal(self):
        self.checks_left -= 1
        return signal.SIGTERM if self.checks_left < 0 else None

    def raise_if_made(self):
        if self.checks_left < 0:
            raise Stopped


def test_a_run_stopped_in_training_and_in_evaluation_ends_as_an_undisturbed_one(finished, tmp_path):
    folder, stops = RunFolder(tmp_path), []
    for checks in (0, 30, 63):
        with pytest.raises(Stopped):
            train_again(folder, stop=StopAtCheck(checks))
        manifest = folder.checkpoints.verified(folder.checkpoints.serials()[0])
        stops.append(int(manifest["replay"][-1]["file"].split("_")[-1].removesuffix(".npz")))
    assert stops == [40, 240, 400]  # In the warm-up, in evaluation, and after the replay has wrapped round.
    assert results(train_again(folder, "Emulators.num_threads = 1")) == results(finished)
    assert len(EventAccumulator(str(tmp_path)).Reload().Scalars("updates")) == 3


@pytest.mark.parametrize("averaging", [0, 200])
def test_a_longer_run_with_a_changing_behaviour_policy_equals_one_that_was_extended(tmp_path, averaging):
    settings = ["CovariateShiftAgent.epsilon_train = [0.5, 0.1]", "CovariateShiftAgent.epsilon_decay_period = 400"]
    settings.append(f"CovariateShiftAgent.weight_averaging_period = {averaging}")
    train(tmp_path / "extended", *settings, "Runner.num_iterations = 1")
    extended, whole = (train(tmp_path / name, *settings) for name in ("extended", "whole"))
    assert results(extended) == results(whole)
    assert extended.stored_values()["Runner.num_iterations"] == 3
    assert whole.rows()[-1]["ratio_loss"] is None


def test_a_timer_saves_within_an_iteration_and_disk_use_stays_bounded(tmp_path):
    folder = train(tmp_path, "Runner.checkpoint_seconds = 1e-9", "Runner.evaluation_steps=0", "Runner.num_iterations=6")
    assert folder.checkpoints.serials() == [42, 41]
    assert len(list(folder.checkpoints.folder.glob("state_*"))) == 2
    assert folder.weights.iterations() == [4, 5]
    # Each file holds one block, so a save wrote only what was new. The oldest segment in use starts at 960.
    spans = {file.stem for file in (folder.checkpoints.folder / "replay").iterdir()}
    assert spans == {f"frames_{start}_{start + 40}" for start in range(960, 1440, 40)}
    assert sorted(file.name for file in folder.logs.iterdir()) == ["log_2", "log_3", "log_4", "log_5"]


def test_the_same_command_on_a_finished_run_changes_nothing_and_needs_no_replay(copy, capsys):
    shutil.rmtree(copy.checkpoints.folder / "replay")
    before = results(copy), copy.checkpoints.serials()
    assert (results(train_again(copy)), copy.checkpoints.serials()) == before
    assert "This run has finished" in capsys.readouterr().out


def test_other_settings_are_refused_with_the_differences(copy):
    before = contents(copy.path)
    with pytest.raises(UserError) as caught:
        train_again(copy, "CovariateShiftAgent.gamma = 0.5", "Runner.num_iterations = 2", seed=1)
    assert str(caught.value).splitlines()[1:] == [
        "  Runner.num_iterations: 3 in the run, 2 now (it cannot fall below the 3 that have finished)",
        "  Runner.seed: 0 in the run, 1 now",
        "  CovariateShiftAgent.gamma: 0.99 in the run, 0.5 now",
    ]
    assert contents(copy.path) == before


@pytest.mark.parametrize("name", ["config.gin", "logs/log_0", "checkpoints/ckpt.0", "metrics.jsonl"])
def test_someone_elses_results_are_never_overwritten(tmp_path, name):
    files.write_text(tmp_path / name, "theirs")
    with pytest.raises(UserError, match="Choose another --base_dir"):
        train(tmp_path)
    assert contents(tmp_path) == {tmp_path / name: b"theirs"}


def test_a_checkpoint_older_than_the_results_loses_none_of_them(finished, copy, capsys):
    (copy.checkpoints.folder / "manifest_3.json").unlink()
    written = [copy.metrics_file, copy.logs / "log_2", copy.weights.path(2), *copy.path.glob("events.*")]
    before = {path: path.read_bytes() for path in written}
    with pytest.raises(Stopped):
        train_again(copy, stop=StopAtCheck(0))
    assert {path: path.read_bytes() for path in written} == before
    assert results(train_again(copy)) == results(finished)
    (kept,) = (copy.checkpoints.folder / "superseded").iterdir()
    assert str(kept) in capsys.readouterr().out
    assert [(kept / path.name).read_bytes() for path in written[:3]] == list(before.values())[:3]
    assert len(EventAccumulator(str(copy.path)).Reload().Scalars("updates")) == 3


def test_only_the_runs_own_plot_is_replaced(copy, capsys):
    train_again(copy)
    assert [path.name for path in copy.path.glob("*.png")] == ["scores.png"]
    Figure((6, 3.5)).savefig(copy.path / "scores.png", dpi=120)
    (copy.path / "scores_2.png").write_text("theirs")
    before = {path: path.read_bytes() for path in copy.path.glob("*.png")}
    for _ in range(2):
        train_again(copy)
        assert capsys.readouterr().out.endswith("scores_3.png\n")
    assert {path: path.read_bytes() for path in before} == before


def test_how_often_a_run_saves_may_change_and_weights_once_kept_stay(finished, tmp_path):
    folder = train(tmp_path, "Runner.keep_weights_every = 1", "Runner.num_iterations = 1", **LOG)
    train(tmp_path, "Runner.checkpoint_seconds = 5", **LOG)
    assert results(folder) == results(finished) and folder.weights.iterations() == [0, 1, 2]


def test_the_length_may_fall_to_a_count_not_yet_passed_and_a_finished_run_needs_no_memory(copy, monkeypatch):
    copy.config_file.write_text(copy.config_file.read_text().replace("num_iterations = 3", "num_iterations = 9"))
    copy.require_compatible(tiny_config("Runner.num_iterations = 4", **LOG))
    monkeypatch.setattr(memory, "host_limit", lambda: 1)
    assert train_again(copy).stored_values()["Runner.num_iterations"] == 3
    with pytest.raises(UserError, match="No replay would fit"):
        train_again(copy, "Runner.num_iterations = 4")


@pytest.mark.parametrize("place", ["/proc/none/run", "file/run", "dangling", "n" * 300])
def test_an_output_that_cannot_be_written_is_refused_before_any_work(tmp_path, place):
    (tmp_path / "file").touch()
    (tmp_path / "dangling").symlink_to(tmp_path / "gone/away")
    with pytest.raises(UserError, match="Cannot write to"):
        lifecycle.train(tiny_config(), tmp_path / place, Device(False, "CPU"), StopRequest(), dry_run=True)
    with pytest.raises(UserError, match="Cannot write to"):
        writable.require_file(tmp_path / place / "out.json")
    assert {path.name for path in tmp_path.iterdir()} == {"file", "dangling"}


def test_results_without_checkpoints_are_kept(copy):
    shutil.rmtree(copy.checkpoints.folder)
    with pytest.raises(RunError, match="no checkpoint to continue from"):
        train_again(copy)
    assert len(copy.rows()) == 3


def test_a_file_in_place_of_the_folder_is_refused(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match="is not a folder"):
        train(tmp_path / "file" / "run")


def test_a_second_process_on_the_same_folder_is_refused(tmp_path):
    folder = RunFolder(tmp_path)
    with folder.claimed(tiny_config()), pytest.raises(UserError, match="Another process is training"):
        assert folder.is_in_use()
        train(tmp_path)
    assert not folder.is_in_use()


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize(
    "name", ["manifest_3.json", "state_3.npz", "replay/frames_640_720.npz", "weights/iteration_2.npz"]
)
def test_damage_to_any_part_of_the_newest_checkpoint_is_noticed(copy, name):
    flip_a_bit(copy.checkpoints.folder / name)
    warnings = []
    assert copy.checkpoints.newest_usable(lambda summary: True, warnings.append)["serial"] == 2
    assert "Falling back to checkpoint 2" in warnings[0] and name in warnings[0]


def test_a_run_that_falls_back_ends_as_an_undisturbed_one(finished, copy, capsys):
    (copy.checkpoints.folder / "state_3.npz").write_bytes(b"")
    assert results(train_again(copy)) == results(finished)
    assert "Falling back to checkpoint 2" in capsys.readouterr().out


def test_with_no_usable_checkpoint_the_run_stops_and_deletes_nothing(copy):
    flip_a_bit(copy.checkpoints.folder / "replay/frames_320_480.npz")
    before = contents(copy.path)
    with pytest.raises(RunError, match=r"No checkpoint .* is usable .*frames_320_480"):
        train_again(copy, "Runner.num_iterations = 4")
    assert contents(copy.path) == before


def test_a_full_disk_stops_the_run_with_the_last_checkpoint_intact(copy, monkeypatch):
    def fill_the_disk(file, **arrays):
        file.write(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    before = contents(copy.checkpoints.folder)
    monkeypatch.setattr(np, "savez", fill_the_disk)
    with pytest.raises(RunError, match="No space left on device. The last good checkpoint"):  # noqa: RUF043
        train_again(copy, "Runner.num_iterations = 4")
    assert contents(copy.checkpoints.folder) == before


def test_a_diverging_run_stops_with_the_last_checkpoint_intact(tmp_path):
    with pytest.raises(RunError, match="Training diverged"):
        train(tmp_path, "CovariateShiftAgent.learning_rate = 1e30", "CovariateShiftAgent.min_replay_history = 240")
    assert RunFolder(tmp_path).checkpoints.verified(1)["summary"]["history"][0]["row"]["updates"] == 0


def test_reading_a_stored_file_executes_no_pickle(tmp_path):
    np.savez(tmp_path / "arrays.npz", structure=np.array([{}], object))
    (tmp_path / "pickle.npz").write_bytes(pickle.dumps({}))
    for name in ("arrays.npz", "pickle.npz"):
        with pytest.raises(files.DamagedFile, match="pickle"):
            files.read_tree(tmp_path / name)


def test_a_later_format_is_refused(copy):
    files.write_tree(copy.checkpoints.folder / "weights/iteration_2.npz", {"format": files.FORMAT + 1})
    with pytest.raises(UserError, match=f"has format {files.FORMAT + 1}"):
        dopamine_cs.load(copy.path)


def test_weights_load_without_the_replay_and_several_agents_can_be_open(copy):
    shutil.rmtree(copy.checkpoints.folder / "replay")
    before = contents(copy.path)
    newest, first = dopamine_cs.load(copy.path), dopamine_cs.load(copy.path, iteration=0)
    states = newest.sample_states(10, policy="random")
    assert states.shape == (10, 24, 24, 4) and len({state.tobytes() for state in states}) > 3
    assert np.abs(newest.q_values(states) - first.q_values(states)).max() > 0
    ratios, probabilities = newest.ratio_distribution(states)
    np.testing.assert_allclose((ratios * probabilities).sum(1), newest.ratio(states), rtol=1e-5)
    assert len(newest.evaluate(episodes=3)) == 3
    with pytest.raises(UserError, match="iteration 7 were not kept"):
        dopamine_cs.load(copy.path, iteration=7)
    assert contents(copy.path) == before


METHODS = ["linear_bins", "exponential_bins", "dcop", "cop_td", "quantile", "tempered", "auxiliary", "prioritized"]


@pytest.mark.parametrize("method", METHODS)
def test_every_method_trains_on_a_real_game(tmp_path, method):
    bindings = ["Runner.num_iterations = 1", "Runner.evaluation_steps = 0"]
    if method == "dcop":
        bindings += ["include 'qr_dqn.gin'", "AtariPreprocessing.terminal_on_life_loss = True"]
    (row,) = train(tmp_path, *bindings, method=f"{method}.gin").rows()
    assert row["updates"] == 20 and row["value_loss"] > 0
    assert row["ratio_loss"] is None if method == "prioritized" else row["ratio_loss"] > 0 < row["ratio_mean"]
