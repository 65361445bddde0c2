"""The measurements of benchmark.py on whole commands, which it runs as `benchmark_commands.py DEVICE GAME CASE`."""

import json
import pathlib
import shutil
import subprocess
import sys
import tempfile
import time

from dopamine_cs.runs.folder import RunFolder

Samples = dict[str, list[float]]
DEVICE, GAME = f"--device={sys.argv[1]}", f"--game={sys.argv[2]}"
AGENT, UNSCORED = "CovariateShiftAgent", "Runner.evaluation_steps=0"


def command(name: str, *flags: str) -> list[str]:
    return [sys.executable, "-m", f"dopamine_cs.{name}", *flags]


def seconds(name: str, *flags: str) -> float:
    start = time.perf_counter()
    subprocess.run(command(name, *flags), check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def commands(folder: pathlib.Path) -> Samples:
    """Each once, at its defaults, on CartPole."""
    run, data, out = f"{folder}/run", f"{folder}/data", f"--out={folder}/out"
    calls = {
        "train --help": [],
        "train --dry_run": ["--gin_files=log_dcop.gin", GAME, DEVICE],
        "train": ["--gin_files=log_dcop.gin,vector.gin", "--game=CartPole-v1", f"--base_dir={run}", DEVICE],
        "evaluate": [f"--base_dir={run}", DEVICE],
        "collect --steps=2e5": [f"--policy={run}", "--epsilon=0.5", f"--out={data}", DEVICE],
        "estimate": [f"--policy={run}", f"--dataset={data}", DEVICE],
        "analyze validity": [f"--base_dir={run}", out, DEVICE],
        "analyze extremes": [f"--base_dir={run}", out, DEVICE],
        "analyze off_policyness": [
            f"--base_dir={run}",
            out,
            DEVICE,
            "--on_policy_frames=1e5",
            "--off_policy_frames=1e5",
        ],
        "calibrate --mdp=grid": ["--gin_files=poisson.gin", f"{out}.json"],
        "report": [run, f"{out}.html"],
    }
    return {f"{call}, s": [seconds(*call.split(), *flags)] for call, flags in calls.items()}


def sweep(folder: pathlib.Path) -> Samples:
    """A tenth of medium.gin with no evaluation. Both ways have the same steps and updates."""
    grid = ["--methods=uncorrected,prioritized,log_dcop,dcop,poisson", "--gin_files=medium.gin", "--games=Breakout"]
    grid += [DEVICE, "--gin_bindings", UNSCORED, "Runner.num_iterations=1"]
    apart = seconds(
        "sweep", f"--base_dir={folder}/apart", *grid, "Runner.training_steps=72000", f"{AGENT}.min_replay_history=4000"
    )
    shared = seconds("collect", "--game=Breakout", "--gin_files=medium.gin", "--steps=72000", f"--out={folder}/data")
    shared += seconds(
        "sweep", f"--base_dir={folder}/shared", f"--dataset={folder}/data", *grid, "Runner.training_steps=68000"
    )
    return {
        "five runs that each emulate, s": [apart],
        "collect, then five on its data, s": [shared],
        "speed": [apart / shared],
    }


def resume(folder: pathlib.Path) -> Samples:
    """From the command until its emulators have given a new block, which a checkpoint shows."""
    flags = ["--gin_files=log_dcop.gin", GAME, DEVICE, "--gin_bindings", UNSCORED, "Runner.training_steps=100000"]
    seconds("train", f"--base_dir={folder}/run", *flags, "Runner.num_iterations=1")
    times = []
    for turn in range(3):
        copy = RunFolder(shutil.copytree(folder / "run", folder / str(turn)))
        saved, start = copy.checkpoints.serials(), time.perf_counter()
        again = command("train", f"--base_dir={copy.path}", *flags, "Runner.checkpoint_seconds=1e-9")
        with subprocess.Popen(again, stdout=subprocess.DEVNULL) as run:
            while copy.checkpoints.serials() == saved:
                if run.poll() is not None:
                    sys.exit("The run ended early.")
                time.sleep(0.1)
            times.append(time.perf_counter() - start)
            run.kill()
    return {"continuing at 100,000 steps, s": times}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        print(json.dumps(globals()[sys.argv[3]](pathlib.Path(name))))
