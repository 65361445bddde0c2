import concurrent.futures
import os
import signal

import pytest
from sweep_support import TINY, wait_until

from dopamine_cs import sweep
from dopamine_cs.base import stopping
from dopamine_cs.hardware import devices, memory
from dopamine_cs.runs.folder import RunFolder
from dopamine_cs.sweeps import shares

GRID = ("--methods=uncorrected", TINY)
CORES = sorted(os.sched_getaffinity(0))


def started(sweeper):
    return sorted(start["run"].removeprefix("uncorrected_Breakout_") for start in sweeper.starts())


def test_the_same_command_again_starts_nothing_and_a_wider_grid_only_the_new_runs(sweeper):
    assert sweeper(*GRID, "--seeds=0,1") == 0
    assert sweeper(*GRID, "--seeds=0,1") == 0
    assert "Nothing to start" in sweeper.output
    assert sweeper(*GRID, "--seeds=2,1,0") == 0
    assert started(sweeper) == ["seed0", "seed1", "seed2"]


def test_a_new_vary_flag_keeps_the_run_that_has_one_of_its_values_even_from_an_earlier_release(sweeper, tmp_path):
    assert sweeper(*GRID) == 0
    for file in (*tmp_path.rglob("launch.json"), *tmp_path.rglob("config.gin")):
        lines = file.read_text().splitlines(keepends=True)
        kept = [line for line in lines if "weight_averaging_period" not in line]
        assert len(kept) == len(lines) - 1
        file.write_text("".join(line for line in kept if not line.startswith(("# Origin", "# Fixed"))))
    assert sweeper(*GRID, "--vary=CovariateShiftAgent.gamma=[0.5, 0.99]") == 0
    assert started(sweeper) == ["gamma=0.5_seed0", "seed0"]
    assert sweeper.listed() == ["uncorrected_Breakout_gamma=0.5_seed0", "uncorrected_Breakout_seed0"]


def test_more_iterations_extend_a_run_and_other_changes_are_refused(sweeper):
    assert sweeper(*GRID) == 0
    assert sweeper(*GRID, "--gin_bindings=Runner.num_iterations=5") == 0
    assert "5/5" in sweeper.output
    assert sweeper(*GRID, "--gin_bindings", "Runner.num_iterations=5", "CovariateShiftAgent.gamma=0.5") == 2
    assert "CovariateShiftAgent.gamma: 0.99 in the run, 0.5 now" in sweeper.output
    assert started(sweeper) == ["seed0", "seed0"]


def test_a_lower_count_finishes_a_stopped_run_and_is_recorded(sweeper):
    (sweeper.orders / "seed0").write_text("iterations > 1 and sys.exit(75)")
    assert sweeper(*GRID) == 75
    assert sweeper(*GRID, "--gin_bindings", "Runner.num_iterations=1", "Runner.checkpoint_seconds=5") == 0
    assert sweeper.states() == ["finished"]


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("sys.exit('Error: The disk is full.\\nMore advice.')", "The disk is full."),
        ("1 / 0", "ZeroDivisionError: division by zero"),
        ("os.kill(os.getpid(), 9)", "Killed by SIGKILL"),
    ],
)
def test_a_failure_is_reported_with_its_cause_and_log_and_the_rest_go_on(sweeper, code, cause):
    (sweeper.orders / "seed0").write_text(code)
    assert sweeper(*GRID, "--seeds=0,1,2", "--max_parallel=1") == 1
    for flags in ([*GRID, "--seeds=0,1,2"], []):
        assert sweeper(*flags, "--status") == 1
        _, failed, _, last, tally = sweeper.output.splitlines()
        assert failed.split()[:4] == ["uncorrected_Breakout_seed0", "failed", "1/3", "0.0"]
        assert cause in failed and failed.endswith(str(sweeper.base_dir / "uncorrected_Breakout_seed0/train.log"))
        assert last.split() == ["uncorrected_Breakout_seed2", "finished", "3/3", "22.0"]
        assert tally == "3 runs: 1 failed, 2 finished."
    (sweeper.orders / "seed0").unlink()
    assert sweeper(*GRID, "--seeds=0,1,2") == 0
    assert started(sweeper) == ["seed0", "seed0", "seed1", "seed2"]


def test_ctrl_c_saves_the_runs_under_way_and_the_same_command_finishes_all(sweeper):
    sweeper.hold()
    (sweeper.orders / "seed0").write_text(f"os.kill(os.getppid(), {signal.SIGINT.value})")
    assert sweeper(*GRID, "--seeds=0,1", "--max_parallel=1") == 75
    assert (sweeper.base_dir / "uncorrected_Breakout_seed0/saves").read_text() == "saved\n"
    assert sweeper.states() == ["stopped", "new"]
    sweeper.release()
    (sweeper.orders / "seed0").unlink()
    assert sweeper(*GRID, "--seeds=0,1") == 0
    assert sweeper.states() == ["finished", "finished"]


def test_two_commands_at_once_start_each_run_once_and_edits_miss_queued_runs(sweeper, monkeypatch, tmp_path):
    monkeypatch.setattr(stopping.StopRequest, "listen", lambda self: self)  # Only a main thread may listen.
    mine = tmp_path / "mine.gin"
    mine.write_text("CovariateShiftAgent.gamma = 0.5")
    flags = [*GRID, f"--gin_files={mine}", "--max_parallel=1"]
    sweeper.hold()
    with concurrent.futures.ThreadPoolExecutor() as threads:
        try:
            commands = [
                threads.submit(sweep.main, [f"--base_dir={sweeper.base_dir}", *flags, f"--seeds={seeds}"])
                for seeds in ("0,1,2", "1,2,3")
            ]
            wait_until(lambda: sweeper.starts() and len(sweeper.states()) == 4)
            assert sorted(sweeper.states()) == ["queued", "queued", "queued", "running"]
            mine.write_text("CovariateShiftAgent.gamma = 0.6")
            assert sweeper(*flags, "--seeds=2") == 2
            assert "already queued with another value of CovariateShiftAgent.gamma" in sweeper.output
        finally:
            sweeper.release()
        assert [command.result() for command in commands] == [0, 0]
    assert started(sweeper) == ["seed0", "seed1", "seed2", "seed3"]
    runs = sweeper.base_dir.glob("uncorrected*")
    assert {RunFolder(run).stored_values()["CovariateShiftAgent.gamma"] for run in runs} == {0.5}


@pytest.mark.skipif(len(CORES) < 2, reason="needs two cores")
def test_runs_at_once_get_separate_cores_and_gpus_with_room(sweeper, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,4,5")
    free_mebibytes = {"--id=3": ["80000"], "--id=4": ["100"], "--id=5": ["80000"]}
    monkeypatch.setattr(devices, "nvidia_smi", lambda *flags: free_mebibytes.get(flags[-1], list("012345")))
    monkeypatch.setattr(memory, "free_bytes", lambda: 1e12)
    assert sweeper(*GRID, "--seeds=0,1") == 0
    starts = sweeper.starts()
    assert sorted(core for start in starts for core in start["cores"]) == CORES
    assert sorted((s["device"], s["variables"]["CUDA_VISIBLE_DEVICES"]) for s in starts) == [("gpu", "3"), ("gpu", "5")]
    assert sorted(os.sched_getaffinity(0)) == CORES


def test_runs_see_the_gpus_that_the_command_saw(sweeper, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    assert sweeper(*GRID, "--device=cpu") == 0
    assert sweeper.starts()[0]["variables"]["CUDA_VISIBLE_DEVICES"] is None


@pytest.mark.parametrize(
    ("cores", "host", "gpus", "needs", "runs_per_gpu", "expected"),
    [
        (5, 99, {}, [1, 1], 1, [([0, 1, 2], None), ([3, 4], None)]),
        (2, 99, {}, [1, 1, 1], 1, [([0], None), ([1], None)]),
        (4, 10, {}, [1, 1, 5, 5], 1, [([0, 1], None), ([2, 3], None)]),
        (2, 3, {}, [5, 5], 1, [([0, 1], None)]),
        (4, 99, {"a": 9, "b": 9}, [1] * 9, 1, [([0, 1], "a"), ([2, 3], "b")]),
        (4, 99, {"a": 9, "b": 9}, [1] * 3, 2, [([0, 1], "a"), ([2], "b"), ([3], "a")]),
        (3, 99, {"a": 3, "b": 5, "c": 9}, [4] * 9, 4, [([0], "b"), ([1], "c"), ([2], "c")]),
        (4, 4, {"a": 9}, [1] * 9, 4, [([0, 1], "a"), ([2, 3], "a")]),
    ],
)
def test_shares_never_exceed_the_cores_or_any_memory(cores, host, gpus, needs, runs_per_gpu, expected):
    divided = shares.divide(shares.Machine(range(cores), host, gpus), needs, 2, runs_per_gpu, None)
    assert [(share.cores, share.gpu) for share in divided] == expected


def test_a_real_run_finds_the_users_module_in_a_folder_with_an_awkward_name(sweeper, tmp_path, monkeypatch):
    sweeper.train_for_real()
    sweeper.base_dir = tmp_path / "it's $(a), b; %j"
    (tmp_path / "module_beside_a_swept_file.py").touch()
    (tmp_path / "mine.gin").write_text("import module_beside_a_swept_file\nRunner.num_iterations = 1")
    flags = (*GRID, f"--gin_files={tmp_path / 'mine.gin'}", "--seeds=4")
    assert sweeper(*flags) == 0
    run = RunFolder(sweeper.base_dir / "uncorrected_Breakout_seed4")
    assert run.stored_values()["Runner.seed"] == 4
    assert [row["agent_steps"] for row in run.rows()] == [240]
    monkeypatch.delattr(RunFolder, "stored_values")  # Large grids rely on not parsing an unchanged config.gin.
    assert sweeper(*flags) == 0
    assert "Nothing to start" in sweeper.output
