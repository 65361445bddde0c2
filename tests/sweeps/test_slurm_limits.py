"""Submitting to stand-ins for Slurm's programs, which have limits and wordings that the local Slurm lacks."""

import os
import signal
import sys

import pytest
from sweep_support import TINY

from dopamine_cs.base import stopping
from dopamine_cs.hardware import cuda, devices, memory
from dopamine_cs.sweeps import slurm_job, slurm_queue

GRID = ("--methods=uncorrected", TINY, "--launcher=slurm")
FIVE = (*GRID, "--device=cpu", "--seeds=0,1,2,3,4")
POLICY = "Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)"
PROGRAMS = {
    "srun": "",
    "scontrol": 'echo "MaxArraySize = 1001"; echo "MaxJobCount = ${JOB_COUNT:-10000}"',
    "squeue": 'cat "$QUEUE"',
    "sbatch": """
        last=$(sed -n 's/^#SBATCH --array=0-\\([0-9]*\\).*/\\1/p' "$1")
        if [ $(($(wc -l < "$QUEUE") + ${last:-0})) -ge "${LIMIT:-99}" ]; then echo "$REFUSAL" >&2; exit 1; fi
        for job in ${last:+$(seq -f "$$_%g" 0 "$last")}; do echo "$job|PENDING|None"; done >> "$QUEUE"
        [ "$last" ] || echo "$$|PENDING|None" >> "$QUEUE"
        echo "Submitted batch job $$"
    """,
}


@pytest.fixture
def queue(tmp_path, monkeypatch):
    """It begins with one job of another sweep."""
    for name, text in PROGRAMS.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("QUEUE", str(tmp_path / "queue"))
    (tmp_path / "queue").write_text("1|RUNNING|None\n")
    return tmp_path / "queue"


@pytest.mark.parametrize(
    "limit",
    [
        {"LIMIT": "4", "REFUSAL": f"AssocMaxSubmitJobLimit\n{POLICY}"},
        {"LIMIT": "4", "REFUSAL": f"QOSMaxSubmitJobPerUserLimit\n{POLICY}"},
        {"JOB_COUNT": "5"},
    ],
)
def test_a_grid_above_the_limit_queues_what_fits_and_the_rest_next_time(sweeper, queue, monkeypatch, limit):
    for name, value in limit.items():
        monkeypatch.setenv(name, value)
    for queued in 3, 0:
        assert sweeper(*FIVE) == 75
        assert f"{queued} queued, 2 left out. Run the same command again" in sweeper.output
        assert sweeper.states() == ["queued"] * 3 + ["new"] * 2
    assert len(list(sweeper.base_dir.glob("slurm/*.pkl"))) == 3
    queue.write_text("1|RUNNING|None\n")  # The three were cancelled, and must not keep the other two out.
    assert sweeper(*FIVE) == 75
    assert sweeper.states()[3:] == ["queued", "queued"]


@pytest.mark.parametrize("refusal", [POLICY, f"QOSMaxWallDurationPerJobLimit\n{POLICY}"])
def test_another_limit_is_a_refusal(sweeper, queue, monkeypatch, refusal):
    monkeypatch.setenv("LIMIT", "0")
    monkeypatch.setenv("REFUSAL", refusal)
    assert sweeper(*FIVE) == 2
    assert refusal in sweeper.output


@pytest.mark.parametrize("flags", [(), ("--dry_run",), ("--gin_bindings=Slurm.setup=['module load python']",)])
def test_gpu_jobs_without_cuda_are_refused_before_anything_is_written(sweeper, queue, monkeypatch, flags):
    monkeypatch.setattr(cuda, "_LIBRARIES", ["absent.so.9"])
    assert sweeper(*GRID, *flags) == 2
    assert "scripts/setup.sh --gpu" in sweeper.output
    assert not sweeper.base_dir.exists() and queue.read_text().count("\n") == 1


def test_cuda_may_come_from_the_set_up_lines_or_from_pip(sweeper, queue, monkeypatch, tmp_path):
    monkeypatch.setattr(cuda, "_LIBRARIES", ["absent.so.9"])
    assert sweeper(*GRID, "--gin_bindings=Slurm.setup=['module load CUDA/12.8']") == 0
    (tmp_path / "nvidia/absent/lib").mkdir(parents=True)
    (tmp_path / "nvidia/absent/lib/libabsent.so.9").touch()
    monkeypatch.syspath_prepend(tmp_path)
    assert sweeper(*GRID, "--seeds=1") == 0


def test_a_gpu_jobs_host_memory_need_not_hold_the_replay(sweeper, queue, monkeypatch):
    monkeypatch.setattr(cuda, "missing_libraries", list)
    flags = ("--methods=log_dcop", "--launcher=slurm", "--gin_bindings=Slurm.memory_gb=4", "--dry_run")
    assert sweeper(*flags) == 0 and "needs a GPU with 8.6 GB" in sweeper.output
    assert sweeper(*flags, "--device=cpu") == 2


@pytest.mark.parametrize(("mebibytes", "said"), [(7000, "would fit"), (16_000, "1 at once"), (16_400, "2 at once")])
def test_local_runs_share_a_gpu_by_what_its_allocator_takes(sweeper, monkeypatch, mebibytes, said):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    monkeypatch.setattr(devices, "nvidia_smi", lambda *_: ["0"])
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)))
    monkeypatch.setattr(memory, "gpu_free_bytes", lambda _: mebibytes * 2**20)
    monkeypatch.setattr(memory, "free_bytes", lambda: 1e12)
    sweeper("--methods=log_dcop", "--seeds=0,1,2", "--runs_per_gpu=3", "--dry_run")
    assert said in sweeper.output


@pytest.mark.parametrize(
    ("reasons", "state"),
    [
        ([""], "cancelled"),
        (["DUE to SIGNAL Terminated "], "cancelled"),
        (["DUE TO TIME LIMIT "], "failed"),
        (["DUE TO PREEMPTION ", "DUE to SIGNAL Terminated "], "failed"),
        (["DUE TO TIME LIMIT ", None, "DUE to SIGNAL Terminated "], "cancelled"),
        (["DUE to SIGNAL Terminated ", None], "failed"),
    ],
)
def test_a_cancellation_is_told_from_other_ends_in_old_and_new_wording(tmp_path, reasons, state):
    """None stands for the start of a further attempt."""
    end = "[2026-01-05T10:00:00.123] error: *** JOB 7 ON node CANCELLED AT 2026-01-05T10:00:00 {}***"
    lines = (slurm_queue.STARTED if reason is None else end.format(reason) for reason in reasons)
    (tmp_path / "log").write_text("\n".join(lines))
    assert slurm_queue.silent_end(tmp_path / "log").state == state


@pytest.mark.parametrize("number", stopping.SIGNALS)
def test_a_signal_to_the_whole_job_spares_scontrol_and_still_reaches_the_job(queue, capsys, monkeypatch, number):
    program = (
        f"import os\nfor pid in os.getppid(), os.getpid(): os.kill(pid, {number.value})\nprint('JobState=RUNNING')"
    )
    queue.with_name("scontrol").write_text(f"#!{sys.executable} -S\n{program}")
    monkeypatch.setattr(slurm_job, "_RETRY_SECONDS", [0])
    received = []
    before = signal.signal(number, lambda *_: received.append(number))
    try:
        assert slurm_job._details("7") == {"JobState": "RUNNING"}
    finally:
        signal.signal(number, before)
    assert received == [number] and not capsys.readouterr().out
