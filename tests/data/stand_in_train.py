"""Takes the train command's flags and exit statuses, and starts in milliseconds.

Files in the folder $STAND_IN_ORDERS steer it. While `hold` is there it waits after its first iteration, until a
signal stops it. `seedN` holds Python that the run with that seed executes. It notes each start in starts.jsonl.
"""

import json
import os
import pathlib
import re
import signal
import sys
import time

flags = dict(argument.removeprefix("--").split("=", 1) for argument in sys.argv[1:])
folder, orders = pathlib.Path(flags["base_dir"]), pathlib.Path(os.environ["STAND_IN_ORDERS"])
signals = []
for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR2):
    signal.signal(number, lambda received, frame: signals.append(received))
settings = pathlib.Path(flags["gin_files"]).read_text()
seed, iterations = (int(re.search(rf"Runner\.{name} = (\d+)", settings)[1]) for name in ("seed", "num_iterations"))


def publish(count):
    rows = (json.dumps({"iteration": index, "eval_average_return": 10.0 * seed + index}) for index in range(count))
    (folder / "metrics.jsonl").write_text("".join(row + "\n" for row in rows))


(folder / "config.gin").write_text(settings)
publish(1)
start = {"run": folder.name, "device": flags["device"], "cores": sorted(os.sched_getaffinity(0))}
start["variables"] = {name: os.environ.get(name) for name in ("CUDA_VISIBLE_DEVICES", "PYTHONPATH", "FROM_SETUP")}
with (orders / "starts.jsonl").open("a") as file:
    file.write(json.dumps(start) + "\n")
if (orders / f"seed{seed}").exists():
    exec((orders / f"seed{seed}").read_text())
while (orders / "hold").exists() and not signals:
    time.sleep(0.02)
if signals:
    time.sleep(0.3)  # Saving takes a while, and nothing may cut it short.
    with (folder / "saves").open("a") as file:
        file.write("saved\n")
    sys.exit(75)
publish(iterations)
