"""Times this agent beside dopamine-rl's TensorFlow Rainbow, on the same cores, and then its own parts.

    python scripts/benchmark.py [SECTION ...] [--game=Seaquest] [--rounds=3] [--trained=RUN_DIR] [--device=auto]

Each measurement has a process of its own, because Rainbow switches its process to TF1.
"""

import argparse
import collections
import functools
import json
import os
import pathlib
import statistics
import subprocess
import sys

from dopamine_cs.hardware import devices

TRAINING_STEPS, EVALUATION_STEPS = 250_000, 125_000
SECTIONS = ("stock", "minatar", "small", "update", "filling", "replay", "data", "models", "sweep", "resume", "commands")
SCRIPTS = {  # By case, if it is not in benchmark_cases.py.
    "data": "data",
    **dict.fromkeys(["jax_agent", "minatar", "small"], "small"),
    **dict.fromkeys(["sweep", "resume", "commands"], "commands"),
}
Samples = dict[str, list[float]]


def measure(flags: argparse.Namespace, case: str, *arguments: str, onednn: bool = True) -> Samples:
    script = pathlib.Path(__file__).with_name(f"benchmark_{SCRIPTS.get(case, 'cases')}.py")
    command = [sys.executable, str(script), flags.device, flags.game, case, *arguments]
    environment = os.environ | {"TF_ENABLE_ONEDNN_OPTS": str(int(onednn))}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if result.returncode:
        sys.exit(f"The case {case} failed:\n{result.stderr[-3000:]}")
    return json.loads(result.stdout.splitlines()[-1])


def spread(samples: list[float]) -> str:
    digits = 0 if min(samples) >= 100 else 1 if min(samples) >= 10 else 2
    middle, low, high = (f"{pick(samples):,.{digits}f}" for pick in (statistics.median, min, max))
    return middle if len(samples) == 1 else f"{middle} ({low} to {high})"


def show(samples: Samples) -> None:
    for name, values in samples.items():
        print(f"  {name:<68}{spread(values)}", flush=True)


def beside_stock(flags: argparse.Namespace) -> None:
    """Rounds take turns, so that a slow spell of the machine touches every contender."""
    contenders = {
        "stock, oneDNN off": lambda: measure(flags, "under_dopamine", "stock", onednn=False),
        "stock, oneDNN on": lambda: measure(flags, "under_dopamine", "stock"),
        "uncorrected.gin": lambda: measure(flags, "iteration", "uncorrected.gin", flags.trained),
        "log_dcop.gin": lambda: measure(flags, "iteration", "log_dcop.gin", ""),
        "uncorrected.gin, Dopamine's Runner": lambda: measure(flags, "under_dopamine", "uncorrected.gin"),
    }
    if devices.fastest_precision() == "mixed_bfloat16":
        for method in "uncorrected.gin", "log_dcop.gin":
            contenders[f"{method} in bfloat16"] = functools.partial(measure, flags, "iteration", method, "", "auto")
    results: dict[str, Samples] = {name: collections.defaultdict(list) for name in contenders}
    for _ in range(flags.rounds):
        for name, run in contenders.items():
            for phase, rates in run().items():
                results[name][phase] += rates
            training, evaluation = (results[name][phase][-1] for phase in ("training", "evaluation"))
            results[name]["iteration"].append(TRAINING_STEPS / training + EVALUATION_STEPS / evaluation)

    def median(name: str, phase: str) -> float:
        return statistics.median(results[name][phase])

    best = min(("stock, oneDNN off", "stock, oneDNN on"), key=lambda name: median(name, "iteration"))
    print(f"  Ratios are to {best}. An iteration's seconds are computed from the two rates.")
    for name, phases in results.items():
        for phase, values in phases.items():
            ratio = median(name, phase) / median(best, phase.split(",")[0])
            unit, speed_up = ("s", 1 / ratio) if phase == "iteration" else ("steps/s", ratio)
            print(f"  {f'{name}: {phase}, {unit}':<68}{spread(values):<28}{speed_up:.2f}x", flush=True)


def beside_jax(flags: argparse.Namespace) -> None:
    cases = {"Dopamine's JAX agent": ["jax_agent"], **{m: ["minatar", m] for m in ("uncorrected.gin", "log_dcop.gin")}}
    rounds = [{name: measure(flags, *case) for name, case in cases.items()} for _ in range(flags.rounds)]
    for work, unit in ("play", "from random play, steps/s"), ("data", "from stored data, updates/s"):
        rates = {name: [each[name][work][0] for each in rounds] for name in cases}
        for name, values in rates.items():
            ratio = statistics.median(values) / statistics.median(rates["Dopamine's JAX agent"])
            print(f"  {f'{name}: {unit}':<68}{spread(values):<28}{ratio:.2f}x", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; by default all")
    parser.add_argument("--game", default="Seaquest")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--trained", default="", help="a run whose policy also plays in a timed evaluation")
    parser.add_argument("--device", choices=("auto", "cpu", "gpu"), default="auto")
    flags = parser.parse_args()
    if unknown := set(flags.sections) - set(SECTIONS):
        parser.error(f"unknown section: {', '.join(unknown)}")
    print(f"{flags.game}, {devices.usable_cores()} cores, {len(devices.visible_gpus())} GPUs. Median (range).")
    for section in flags.sections or SECTIONS:
        print(section, flush=True)
        if section == "stock":
            beside_stock(flags)
        elif section == "minatar":
            beside_jax(flags)
        else:
            show(measure(flags, section))


if __name__ == "__main__":
    main()
