import os
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
from test_made_up_runs import AGENT, write_dopamine_run, write_run

from dopamine_cs.base.errors import UserError
from dopamine_cs.config import gin_reader, methods
from dopamine_cs.reports import folder_names
from dopamine_cs.reports.runs import load_runs

RATE, WEIGHT = f"{AGENT}.learning_rate", f"{AGENT}.ratio_loss_weight"


def groups_by_run(*folders):
    table = load_runs(*folders)
    return dict(zip(table["run"], table["group"], strict=True))


def test_the_table_has_a_row_per_run_and_iteration_and_a_column_per_varied_setting(tmp_path):
    write_run(tmp_path / "a", [1.0, None], settings={RATE: 0.1})
    write_run(tmp_path / "deep/b", [3.0], "dcop", "Pong", seed=4, planned=2, settings={RATE: 0.2})
    table = load_runs(tmp_path)
    assert table.drop(columns=["eval_average_return", "ratio_mean"]).to_dict("list") == {
        "run": ["a", "a", "deep/b"],
        "group": ["log_dcop, learning_rate=0.1"] * 2 + ["dcop, learning_rate=0.2"],
        "method": ["log_dcop", "log_dcop", "dcop"],
        "game": ["Breakout", "Breakout", "Pong"],
        "seed": [0, 0, 4],
        "finished": [True, True, False],
        RATE: [0.1, 0.1, 0.2],
        "iteration": [0, 1, 0],
        "frames": [1000, 2000, 1000],
    }
    np.testing.assert_array_equal(table["eval_average_return"], [1, np.nan, 3])
    assert table["ratio_mean"].dtype == float


@pytest.mark.parametrize(
    "name",
    [
        "log_dcop",
        "linear_bins",
        "exponential_bins",
        "dcop",
        "cop_td",
        "quantile",
        "tempered",
        "auxiliary",
        "uncorrected",
        "prioritized",
    ],
)
def test_each_shipped_method_is_known_by_its_files_name(name):
    assert methods.split_off_method(gin_reader.read_values(f"{name}.gin"))[0] == name


def test_other_methods_are_named_after_their_model_and_scheme(tmp_path):
    write_run(tmp_path / "a", [1], settings={f"{AGENT}.ratio_model": "@Mine"})
    write_run(tmp_path / "b", [1], "dcop", settings={f"{AGENT}.replay_scheme": "'uniform'"})
    assert groups_by_run(tmp_path) == {"a": "Mine", "b": "DCOPRatio (uniform)"}


def test_settings_that_change_no_result_or_follow_from_the_method_split_no_group(tmp_path):
    write_run(tmp_path / "a", [1], settings={"Emulators.num_threads": 2})
    write_run(tmp_path / "b", [1, 2], seed=1, settings={"Emulators.num_threads": None})
    write_run(tmp_path / "c", [1], "uncorrected", settings={WEIGHT: 0.5})
    write_run(tmp_path / "d", [1], "uncorrected", seed=1)
    assert groups_by_run(tmp_path) == {"a": "log_dcop", "b": "log_dcop", "c": "uncorrected", "d": "uncorrected"}


def test_a_models_own_setting_splits_only_the_methods_that_have_it(tmp_path):
    write_run(tmp_path / "a", [1])
    write_run(tmp_path / "b", [1], settings={"LogRatio.num_atoms": 11})
    write_run(tmp_path / "c", [1], "dcop")
    assert groups_by_run(tmp_path) == {"a": "log_dcop, num_atoms=51", "b": "log_dcop, num_atoms=11", "c": "dcop"}


def test_settings_that_vary_together_do_not_all_enter_the_label(tmp_path):
    for value in (1, 2):
        write_run(tmp_path / str(value), [1], settings={f"Part.{name}": [value] for name in "abcde"})
    assert groups_by_run(tmp_path) == {"1": "log_dcop, a=[1]", "2": "log_dcop, a=[2]"}


def test_overlapping_folders_and_a_loop_of_links_give_each_run_once(tmp_path):
    run = write_run(tmp_path / "a", [1])
    (tmp_path / "loop").symlink_to(tmp_path)
    assert list(load_runs(tmp_path, run, tmp_path)["run"]) == ["a"]


def test_a_folder_name_that_is_not_utf8_becomes_text(tmp_path):
    write_run(tmp_path / os.fsdecode(b"caf\xe9"), [1])
    assert list(load_runs(tmp_path)["run"]) == ["caf\\xe9"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"iteration": 0, "fra', "not JSON"),
        ("3", "not rows of numbers"),
        ('{"iteration": 0}', "lacks its iteration or frames"),
        ('{"iteration": 0, "frames": 4, "ratio_mean": "high"}', "not rows of numbers"),
        ('{"iteration": 0, "frames": 4}\n' * 2, "repeat"),
    ],
)
def test_a_damaged_run_is_left_out_with_a_warning(tmp_path, text, cause):
    write_run(tmp_path / "good", [1])
    (write_run(tmp_path / "bad", [1]) / "metrics.jsonl").write_text(text)
    with pytest.warns(UserWarning, match=f"bad is left out.*{cause}"):
        assert list(load_runs(tmp_path)["run"]) == ["good"]


def test_folders_with_nothing_to_show_are_refused_with_the_cause(tmp_path):
    with pytest.raises(UserError, match="There is no folder"):
        load_runs(tmp_path / "missing")
    with pytest.raises(UserError, match="Found no runs"):
        load_runs(tmp_path)
    write_run(tmp_path / "a", [], planned=3)
    with pytest.raises(UserError, match="finished an iteration yet"):
        load_runs(tmp_path)


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_dopamines_logs_are_read_with_numpy_values_in_them(tmp_path, protocol):
    run = write_dopamine_run(tmp_path / "c51/Pong/2", [[np.float32(1), 2.0], np.array([4.0, 6.0]), []], protocol)
    table = load_runs(run / "logs")
    assert table.loc[0, ["method", "game", "seed"]].tolist() == ["Dopamine c51", "Pong", 2]
    assert list(table["frames"]) == [1000, 2000, 3000]
    np.testing.assert_array_equal(table["eval_average_return"], [1.5, 5, np.nan])


def test_a_log_written_under_numpy_1_is_read(tmp_path):
    log = write_dopamine_run(tmp_path, [[np.float64(7)]], protocol=2) / "logs/log_0"
    assert b"numpy._core." in log.read_bytes()
    log.write_bytes(log.read_bytes().replace(b"numpy._core.", b"numpy.core."))
    assert list(load_runs(tmp_path)["eval_average_return"]) == [7]


def test_the_newest_whole_log_is_used(tmp_path):
    write_dopamine_run(tmp_path, [[1.0]] * 10)
    write_dopamine_run(tmp_path, [[1.0]] * 11)
    (tmp_path / "logs/log_11").write_bytes((tmp_path / "logs/log_10").read_bytes()[:50])
    assert len(load_runs(tmp_path)) == 11


def test_a_log_that_names_a_function_is_refused_and_the_function_is_not_called(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/log_0").write_bytes(pickle.dumps({"iteration_0": MakesFolder()}))
    with pytest.raises(UserError, match="mkdir, which is not plain data"):
        load_runs(tmp_path)
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("name", "method", "game", "seed"),
    [
        ("c51/Pong/2", "c51", "Pong", 2),
        ("c51_ms_pacman_seed12", "c51", "MsPacman", 12),
        ("dqn_Pong_3", "dqn", "Pong", 3),
        ("BreakoutNoFrameskip-v4/dqn/run_1", "dqn", "Breakout", 1),
        ("lr_1e-4/Pong", "lr_1e-4", "Pong", None),
        ("old/c51/Pong/1", "old/c51", "Pong", 1),
        ("better_net", "better_net", "Unknown game", None),
    ],
)
def test_a_dopamine_runs_path_gives_its_method_game_and_seed(name, method, game, seed):
    found = folder_names.identify(f"/home/hero/my/runs/{name}", depth=name.count("/") + 1)
    assert found == (f"Dopamine {method}", game, seed)


def test_metrics_without_their_config_are_named_as_the_cause(tmp_path):
    shutil.copy(write_run(tmp_path / "a", [1]) / "metrics.jsonl", tmp_path)
    with pytest.warns(UserWarning, match=r"lacks the config\.gin"):
        assert len(load_runs(tmp_path)) == 1


def test_the_command_starts_without_slow_imports_and_the_analysis_never_imports_tensorflow():
    script = """
import importlib, pkgutil, sys
import dopamine_cs.report
print(sorted({"pandas", "matplotlib", "scipy", "tensorflow"} & sys.modules.keys()))
import dopamine_cs.reports as analysis
for module in pkgutil.iter_modules(analysis.__path__, "dopamine_cs.reports."):
    importlib.import_module(module.name)
print(sorted({"pandas", "tensorflow"} & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).splitlines() == ["[]", "['pandas']"]
