import re
import subprocess
import sys

import pytest
from sweep_support import TINY

from dopamine_cs.config import gin_reader
from dopamine_cs.config.gin_reader import Reference
from dopamine_cs.environments import games
from dopamine_cs.sweeps import names, slurm_settings

ONE_METHOD = ("--methods=log_dcop", TINY)


def test_a_dry_run_lists_the_product_and_writes_nothing(sweeper):
    vary = "--vary=CovariateShiftAgent.gamma=[0.9, 0.99]"
    assert (
        sweeper("--methods=log_dcop,dcop", TINY, "--games=pong,ALE/Breakout-v5", "--seeds=0,7", vary, "--dry_run") == 0
    )
    assert sweeper.listed() == [
        f"{method}_{game}_gamma={gamma}_seed{seed}"
        for method in ("log_dcop", "dcop")
        for game in ("Pong", "Breakout")
        for gamma in (0.9, 0.99)
        for seed in (0, 7)
    ]
    assert not sweeper.base_dir.exists()


def test_a_set_of_games_mixes_with_single_ones_and_repeats_count_once(sweeper):
    assert sweeper(*ONE_METHOD, "--games=thesis,pong,Boxing", "--seeds=1,1", "--dry_run") == 0
    expected = ("Seaquest", "Breakout", "Asterix", "Pong", "Boxing")
    assert sweeper.listed() == [f"log_dcop_{game}_seed1" for game in expected]


def test_the_57_games_are_checked_without_loading_an_emulator(sweeper, monkeypatch):
    monkeypatch.delattr(games, "count_actions")
    assert sweeper(*ONE_METHOD, "--games=atari57", "--dry_run") == 0
    assert len(set(sweeper.listed())) == 57
    assert [games.num_actions(game) for game in ("Breakout", "Pong", "Seaquest")] == [4, 6, 18]


def test_a_setting_of_one_method_does_not_multiply_the_others(sweeper):
    flags = ("--vary=LogRatio.num_atoms=[21, 5.1e1, 51]", "--gin_bindings=LogRatio.symmetric_exponent=3", "--dry_run")
    assert sweeper("--methods=log_dcop,uncorrected", TINY, *flags) == 0
    assert sweeper.listed() == [
        "log_dcop_Breakout_LogRatio.num_atoms=21_seed0",
        "log_dcop_Breakout_LogRatio.num_atoms=51_seed0",
        "uncorrected_Breakout_seed0",
    ]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--games=Pong,Brekout"], "Did you mean Breakout?"),
        (["--games="], "the list is empty"),
        (["--seeds=0-4"], "such as 0,1,2"),
        (["--methods=uncorected"], "Did you mean uncorrected.gin?"),
        (["--vary=CovariateShiftAgent.gamma=[0.9, 1.5]"], "--vary: CovariateShiftAgent.gamma must be"),
        (["--vary=CovariateShiftAgent.gama=[0.9]"], "Did you mean gamma?"),
        (["--vary=CovariateShiftAgent.gamma=0.9"], "a list of values"),
        (["--vary=CovariateShiftAgent.gamma=[]"], "a list of values"),
        (["--vary=CovariateShiftAgent.gamma=[0.9"], "--vary: a bracket or quote is never closed"),
        (["--vary=CovariateShiftAgent.gamma=[0.9]", "--gin_bindings=CovariateShiftAgent.gamma=0.5"], "gives 0.5"),
        (["--vary=CovariateShiftAgent.replay_scheme=['uniform', 'ratio']"], "replay_scheme"),
        (["--vary=Runner.seed=[1]", "--seeds=2"], "Runner.seed is varied twice"),
        (["--vary=LogRatio.num_atoms=[21]"], "no setting selects @LogRatio"),
        (["--vary=CovariateShiftAgent.replay_capacity=[1000, 1e9]"], "would fit"),
        (["--gin_bindings=Slurm.partiton='a'"], "Did you mean partition?"),
        (["--gin_bindings=Slurm.setup='module load cuda'"], "a list of lines"),
        (["--gin_bindings=Slurm.account='a\\ntouch x'"], "one line of text"),
        (["--gin_bindings=Slurm.options={'qos\\ntouch x': 1}"], "not the long name"),
        (["--gin_bindings=Slurm.options={'time': '1:00'}"], "Set Slurm.time_minutes"),
        (["--gin_bindings=Slurm.memory_gb=1", "--launcher=slurm"], "Slurm.memory_gb = 1"),
        (["--launcher=slurm", "--base_dir=runs/%j"], "Choose another --base_dir"),
        (["--base_dir=/proc/none", "--dry_run"], "Cannot write to /proc/none"),
        (["--device=gpu"], "no NVIDIA GPU"),
    ],
)
def test_a_mistake_in_any_combination_is_refused_before_anything_starts(sweeper, flags, cause):
    assert sweeper("--methods=uncorrected", TINY, *flags) == 2
    assert cause in sweeper.output
    assert not sweeper.base_dir.exists()


def test_without_slurm_a_dry_run_works_and_a_launch_is_refused(sweeper, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert sweeper(*ONE_METHOD, "--launcher=slurm", "--dry_run") == 0
    assert "--gres=gpu:1" in sweeper.output
    assert sweeper(*ONE_METHOD, "--launcher=slurm") == 2
    assert "Use a login node" in sweeper.output
    assert not sweeper.base_dir.exists()


def test_two_methods_whose_names_differ_only_in_case_are_refused(sweeper, tmp_path):
    (tmp_path / "DCOP.gin").write_text("include 'log_dcop.gin'")
    assert sweeper(f"--methods=dcop,{tmp_path}/DCOP", TINY) == 2
    assert "would share the folder" in sweeper.output


def test_distinct_values_get_distinct_safe_names_even_where_case_is_ignored():
    texts = ["a", "A", "a b", "a/b", "a-b", "../..", "", "1", "none", "true", "$(x)", "é", "ü", "a" * 300, "a" * 301]
    values = [*texts, 1, 1.0, -1, 1e-7, 1e30, None, True, (1, 2), (12,), [1, 2], Reference("a"), Reference("a", True)]
    folders = [names.run_name("-my method", "Pong", {"A.b": value}, 0) for value in values]
    folders += [names.run_name("m", "Pong", {f"A.b{index}": "c" * 30 for index in range(20)}, seed) for seed in (0, 1)]
    assert len({folder.lower() for folder in folders}) == len(folders)
    assert all(re.fullmatch(r"\w[\w.=@+-]{,254}", folder, re.ASCII) for folder in folders)


def test_a_name_does_not_depend_on_the_order_of_the_flags():
    assert names.run_name("m", "Pong", {"B.x": 1, "A.y": "ratio"}, 2) == "m_Pong_A.y=ratio_B.x=1_seed2"


def test_the_shipped_slurm_file_shows_every_default():
    shipped = gin_reader.read(["slurm.gin"]).bindings
    defaults = slurm_settings.SlurmSettings()
    assert {binding.parameter for binding in shipped} == set(vars(defaults))
    assert slurm_settings.from_bindings(shipped).sbatch_options() == defaults.sbatch_options()


@pytest.mark.parametrize(
    ("settings", "gres", "asks_for_gpu"),
    [
        ({}, "gpu:1", True),
        ({"gpu_type": "a100"}, "gpu:a100:1", True),
        ({"gpus": 0}, None, False),
        ({"gpus": 0, "options": {"gres": "gpu:2"}}, "gpu:2", True),
        ({"options": {"gpus_per_node": 1}}, None, True),
        ({"options": {"gres": "scratch:10"}}, "scratch:10,gpu:1", True),
    ],
)
def test_a_gpu_is_asked_for_once_however_it_is_written(settings, gres, asks_for_gpu):
    slurm = slurm_settings.SlurmSettings(**settings)
    assert (slurm.sbatch_options().get("gres"), slurm.asks_for_gpu) == (gres, asks_for_gpu)


def test_help_and_a_slurm_job_import_no_tensorflow():
    code = "import sys, dopamine_cs.sweep, dopamine_cs.sweeps.slurm_job, dopamine_cs.sweeps.status; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "dopamine_cs.sweep" in modules and "tensorflow" not in modules
