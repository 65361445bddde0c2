"""Run these with `scripts/local_slurm.sh .venv/bin/python -m pytest -m slurm`.

TIME_LIMIT_TESTS=1 in the environment adds those that wait for Slurm's shortest limit, a minute.
"""

import os
import subprocess
import time

import pytest
from support import results
from sweep_support import TINY, wait_until

from dopamine_cs.hardware import cuda
from dopamine_cs.sweeps.records import SweepFolder

pytestmark = pytest.mark.slurm
waits_for_a_time_limit = pytest.mark.skipif(
    "TIME_LIMIT_TESTS" not in os.environ, reason="takes minutes; set TIME_LIMIT_TESTS=1"
)

SMALL_JOB = ("--gin_bindings", "Slurm.cpus=1", "Slurm.memory_gb=3")
GRID = ("--methods=uncorrected", TINY, "--launcher=slurm", *SMALL_JOB)
ON_CPU = (*GRID, "--gin_bindings=Slurm.gpus=0")


def slurm(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


@pytest.fixture(autouse=True)
def empty_queue():
    if "LOCAL_SLURM" not in os.environ:
        pytest.fail("These tests cancel jobs, so they run only under scripts/local_slurm.sh.")
    yield
    slurm("scancel", "--user=root")
    wait_for_the_queue()


def wait_for_the_queue(seconds=240):
    wait_until(lambda: not slurm("squeue", "--noheader"), seconds, pause=0.5)


def folder(sweeper, seed=0):
    return SweepFolder(sweeper.base_dir / f"uncorrected_Breakout_seed{seed}")


def undisturbed(sweeper, *flags):
    """The results of the same run outside Slurm."""
    disturbed, sweeper.base_dir = sweeper.base_dir, sweeper.base_dir.with_name("undisturbed")
    assert sweeper(*flags, "--launcher=local") == 0
    run, sweeper.base_dir = folder(sweeper), disturbed
    return results(run)


def slow_at_first(tmp_path):
    """The flag for a run that, on any machine, outlasts a minute until it is requeued. Only the first job idles."""
    (tmp_path / "idle_in_first_job.py").write_text(
        "import os, time\n"
        "from dopamine_cs.runs.progress import Progress\n"
        "is_first = os.getenv('SLURM_JOB_ID') and os.getenv('SLURM_ARRAY_TASK_ID', '0') == '0'\n"
        "if is_first and not os.getenv('SLURM_RESTART_COUNT'):\n"
        "    Progress.finished_iteration = lambda self, row: time.sleep(8)\n"
    )
    (tmp_path / "slow.gin").write_text("import idle_in_first_job\nRunner.num_iterations = 8")
    return f"--gin_files={tmp_path / 'slow.gin'}"


def test_an_array_of_four_finishes_and_a_run_requeued_part_way_equals_an_undisturbed_one(sweeper, tmp_path):
    sweeper.train_for_real()
    flags = (*ON_CPU, slow_at_first(tmp_path))
    assert sweeper(*flags, "--seeds=0,1,2,3") == 0
    jobs = [folder(sweeper, seed).launch().job for seed in range(4)]
    assert jobs == [f"{jobs[0].partition('_')[0]}_{index}" for index in range(4)]
    wait_until(folder(sweeper).rows)
    slurm("scontrol", "requeue", jobs[0])
    wait_for_the_queue()
    assert sweeper(*flags, "--seeds=0,1,2,3", "--status") == 0
    assert sweeper.states() == ["finished"] * 4
    assert "Continuing from step" in folder(sweeper).log_file.read_text()
    assert results(folder(sweeper)) == undisturbed(sweeper, *flags) != results(folder(sweeper, 1))


@waits_for_a_time_limit
def test_a_run_that_hits_its_time_limit_equals_an_undisturbed_one(sweeper, tmp_path):
    sweeper.train_for_real()
    flags = (*ON_CPU, slow_at_first(tmp_path), "--gin_bindings=Slurm.time_minutes=1")
    assert sweeper(*flags) == 0
    wait_for_the_queue(600)
    assert sweeper.states() == ["finished"]
    assert "Continuing from step" in folder(sweeper).log_file.read_text()
    assert results(folder(sweeper)) == undisturbed(sweeper, *flags)


@waits_for_a_time_limit
def test_a_job_killed_at_its_time_limit_before_it_saved_comes_back_and_can_then_be_cancelled(sweeper):
    sweeper.hold()
    (sweeper.orders / "seed0").write_text("os.getenv('SLURM_RESTART_COUNT') or time.sleep(600)")
    assert sweeper(*ON_CPU, "--gin_bindings=Slurm.time_minutes=1") == 0
    wait_until(lambda: len(sweeper.starts()) == 2, 240)
    slurm("scancel", folder(sweeper).launch().job)
    wait_for_the_queue(60)
    assert sweeper.states() == ["cancelled"]


@pytest.mark.parametrize("partition", ["main", "requeueing"])
def test_a_job_saves_and_comes_back_however_often_it_is_warned_or_preempted(sweeper, partition):
    sweeper.hold()
    assert sweeper(*ON_CPU, f"--gin_bindings=Slurm.partition={partition!r}") == 0
    job = folder(sweeper).launch().job
    warn, ask = (["scancel", f"--signal={name}", job] for name in ("USR2", "TERM"))
    preempt = ["sbatch", "--partition=urgent", "--exclusive", "--output=/dev/null", "--wrap=true"]
    for count, disturbance in enumerate([warn, preempt, warn, ask, warn], 1):
        wait_until(lambda: len(sweeper.starts()) == count)  # noqa: B023
        slurm(*disturbance)
        wait_until(lambda: slurm("squeue", "--noheader", "--format=%T", f"--job={job}") == "PENDING", pause=0.3)
        assert (folder(sweeper).path / "saves").read_text() == "saved\n" * count
        time.sleep(2)  # Without a pause after the requeue, Slurm may never start the job again.
        slurm("scontrol", "update", f"job={job}", "StartTime=now")
    sweeper.release()
    wait_for_the_queue()
    assert sweeper.states() == ["finished"]
    assert "scontrol failed" not in (sweeper.base_dir / f"slurm/{job}_0_log.out").read_text()


def test_a_cancelled_job_saves_and_stays_cancelled_until_the_command_is_given_again(sweeper):
    sweeper.hold()
    flags = (*ON_CPU, "--seeds=0,1", "--max_parallel=1")
    assert sweeper(*flags) == 0
    wait_until(sweeper.starts)
    assert sweeper.states() == ["running", "queued"]
    assert sweeper(*flags) == 0
    assert "Nothing to start" in sweeper.output
    slurm("scancel", f"--name={sweeper.base_dir.name}")
    wait_for_the_queue(60)
    assert sweeper.states() == ["cancelled", "cancelled"]
    assert (folder(sweeper).path / "saves").read_text() == "saved\n"
    assert len(sweeper.starts()) == 1
    sweeper.release()
    assert sweeper(*flags) == 0
    wait_for_the_queue()
    assert sweeper.states() == ["finished", "finished"]


def test_a_grid_above_the_array_limit_is_split_and_one_failure_stops_no_other(sweeper):
    (sweeper.orders / "seed1").write_text("sys.exit('Error: The disk is full.')")
    assert sweeper(*ON_CPU, "--seeds=0,1,2,3,4") == 0
    assert sweeper.output.count("Submitted job") == 2
    wait_for_the_queue()
    assert sweeper("--status") == 1
    assert f"The disk is full. Log: {folder(sweeper, 1).log_file}" in sweeper.output
    assert sweeper.states() == ["finished", "failed", "finished", "finished", "finished"]


def test_paths_and_values_stay_text_and_a_job_with_a_gpu_must_use_it(sweeper, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = """it's "a" #b $(touch ran) `touch ran`; touch ran"""
    sweeper.base_dir, comment = tmp_path / text, text + " \\"
    bindings = (f"Slurm.options={{'comment': {comment!r}}}", "Slurm.setup=['export FROM_SETUP=$((1 + 2))']")
    monkeypatch.setattr(cuda, "missing_libraries", list)
    assert sweeper(*GRID, "--gin_bindings", *bindings) == 0
    wait_for_the_queue()
    job = f"--job={folder(sweeper).launch().job}"
    assert slurm("squeue", "--noheader", "--states=all", "--format=%j|%k", job) == f"{text}|{comment}"
    assert not (tmp_path / "ran").exists()
    (start,) = sweeper.starts()
    assert (start["device"], start["variables"]["FROM_SETUP"]) == ("gpu", "3")


def test_a_sweep_from_inside_another_job_takes_none_of_its_requests(sweeper, monkeypatch):
    for name, value in {"SLURM_JOB_ID": "999", "SLURM_MEM_PER_CPU": "100", "SLURM_NTASKS": "2"}.items():
        monkeypatch.setenv(name, value)
    assert (
        sweeper(*ON_CPU, "--gin_bindings=Slurm.options={'job-name': 'mine', 'export': 'STAND_IN_ORDERS,SLURM_CONF'}")
        == 0
    )
    wait_for_the_queue()
    assert slurm("squeue", "--noheader", "--states=all", "--name=mine", "--format=%T") == "COMPLETED"
    assert len(sweeper.starts()) == 1


def test_a_refusal_by_slurm_and_a_failed_set_up_line_are_explained(sweeper):
    assert sweeper(*ON_CPU, "--gin_bindings=Slurm.partition='nowhere'") == 2
    assert "invalid partition" in sweeper.output and "Traceback" not in sweeper.output
    assert sweeper(*ON_CPU, "--gin_bindings=Slurm.setup=['no_such_module || exit']") == 0
    wait_for_the_queue()
    assert sweeper("--status") == 1
    assert "no_such_module: command not found" in sweeper.output
