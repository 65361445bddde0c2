"""The measurements of benchmark.py on data sets, which it runs as `benchmark_data.py DEVICE GAME`."""
# ruff: noqa: E402 - the device must be chosen before TensorFlow is imported.

import gzip
import json
import os
import pathlib
import shutil
import subprocess
import sys
import tempfile
import time

from dopamine_cs.hardware import devices

devices.select("cpu")

import numpy as np
import psutil

from dopamine_cs.base import files
from dopamine_cs.datasets import converting, writing
from dopamine_cs.datasets.playing import Player, Playing
from dopamine_cs.datasets.reading import Dataset
from dopamine_cs.datasets.segments import MANIFEST
from dopamine_cs.environments import games
from dopamine_cs.environments.emulators import Protocol, create_vector_env
from dopamine_cs.runs import configuring
from dopamine_cs.studies.timing import seconds

Samples = dict[str, list[float]]
GAME, LANES, STEPS = sys.argv[2], 16, 200_000
TURN = 8_000


def collect(out: pathlib.Path) -> Samples:
    """The emulators alone take turns with it, so that a slow spell of the machine touches both."""
    config, rng = configuring.load_task([], [], GAME, False), np.random.default_rng(0)
    alone = create_vector_env(Protocol(games.rom_id(GAME)), LANES, devices.usable_cores())
    alone.reset()
    spent = []

    def on_rows(done: int) -> None:
        if done and done % (5 * TURN) == 0:
            actions = rng.integers(config.task.num_actions, size=(TURN // LANES, LANES))
            spent.append(seconds(lambda: [alone.step(tick) for tick in actions]))

    supply = Playing(config, Player(), STEPS, 0, lambda: None)
    rate = STEPS / (seconds(lambda: writing.write(out, supply, on_rows)) - sum(spent))
    return {"the emulators alone, steps/s": [TURN * len(spent) / sum(spent)], "random collection, steps/s": [rate]}


def convert(data: Dataset, folder: pathlib.Path) -> Samples:
    """From Dopamine's layout, on one core."""
    folder.mkdir()
    columns = {"observation": "observations", "action": "actions", "reward": "rewards"}
    episodes = list(data.episodes())
    arrays = {
        f"$store$_{name}": np.concatenate([np.insert(getattr(e, own), [0] * 3, 0, axis=0) for e in episodes])
        for name, own in columns.items()
    }
    arrays["$store$_terminal"] = np.concatenate([np.arange(len(e) + 3) == len(e) + 2 for e in episodes])
    rows = len(arrays["$store$_action"])
    for name, array in (arrays | {"add_count": np.array(rows), "invalid_range": np.arange(-1, 4) % rows}).items():
        with gzip.open(folder / f"{name}_ckpt.0.gz", "wb", compresslevel=4) as file:
            np.save(file, array)
    every_core = os.sched_getaffinity(0)
    for thread in psutil.Process().threads():
        os.sched_setaffinity(thread.id, {min(every_core)})
    config = configuring.load_task([], [], GAME, False)

    def once(out: pathlib.Path) -> None:
        writing.write(out, converting.Converting(converting.open_log(str(folder)), config, None, None), lambda _: None)

    rates = [rows / seconds(lambda: once(folder / f"out{turn}")) for turn in range(2)]  # noqa: B023
    os.sched_setaffinity(0, every_core)
    return {"conversion on one core, frames/s": rates}


def make_ready(data: Dataset, out: pathlib.Path, frames: int) -> Samples:
    """Of copies of one segment. Segments share no tiles, so each takes the time and the memory that new play would."""
    out.mkdir()
    manifest, entry = files.read_sealed(data.folder / MANIFEST), data.entries[0]
    copies = [entry | {"file": f"segment_{number}.npz"} for number in range(-(-frames // entry["rows"]))]
    for copy in copies:
        shutil.copy(data.folder / entry["file"], out / copy["file"])
    dictionaries = entry["bytes"]["new_tiles"] + entry["bytes"]["new_strips"]
    totals = {"rows": frames, "steps": frames, "dictionary_bytes": len(copies) * dictionaries}
    files.write_sealed(out / MANIFEST, manifest | {"description": manifest["description"] | totals, "segments": copies})
    flags = ["--gin_files=log_dcop.gin", f"--dataset={out}", f"--base_dir={out}/run", "--device=cpu"]
    shortest = ["Runner.num_iterations=1", "Runner.training_steps=4", "Runner.evaluation_steps=0"]
    command = [sys.executable, "-m", "dopamine_cs.train", *flags, "--gin_bindings", *shortest]
    start, child = time.perf_counter(), subprocess.Popen(command, stdout=subprocess.PIPE)
    peak = 0
    while child.poll() is None and not (out / "run/checkpoints").exists():
        peak = max(peak, psutil.Process(child.pid).memory_info().rss)
        time.sleep(0.1)
    elapsed = time.perf_counter() - start
    if child.wait():
        sys.exit("The run failed.")
    shutil.rmtree(out)
    return {
        f"{frames:,} frames: from the command to the first update's end, s": [elapsed],
        f"{frames:,} frames: peak memory, GB": [peak / 1e9],
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        root = pathlib.Path(name)
        samples = collect(root / "played")
        samples |= convert(Dataset(root / "played"), root / "logs")
        for size in 10**6, 10**7:
            samples |= make_ready(Dataset(root / "played"), root / "large", size)
    print(json.dumps(samples))
