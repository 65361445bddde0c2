"""Exports the XLA programs that a GPU would run, and checks their compiled form. It needs no GPU.

    python scripts/export_programs.py --out=DIR --gin_files=log_dcop.gin [--exporter=FILE.py]

It writes each program as StableHLO and as optimised HLO. It fails if one copies the replay or goes to the host.
"""

import pathlib
import runpy

from dopamine_cs.base import cli, writable
from dopamine_cs.base.errors import RunError
from dopamine_cs.hardware import devices


def main() -> None:
    parser = cli.parser("", __doc__)
    parser.prog = "python scripts/export_programs.py"
    cli.add_gin_flags(parser)
    parser.add_argument("--out", type=pathlib.Path, required=True)
    parser.add_argument("--exporter", help="a Python file with export(folder, name=(function, arguments), ...)")
    flags = parser.parse_args()
    writable.require_folder(flags.out)
    devices.select("cpu")
    from dopamine_cs.studies import timing, xla_inspection

    settings = timing.load(flags.gin_files, flags.gin_bindings, None)
    with timing.started_runner(settings) as runner:
        runner.train_until(min(settings.plan.schedule.warm_up, 4 * settings.plan.schedule.block_steps))
        trainer = timing.trainer_with(runner.agent.trainer.replay.unsaved, settings, xla=True)
    trainer.replay.frames.reserve()  # So that the programs have a full run's shapes.
    trainer.compile_if_moved()

    flags.out.mkdir(parents=True, exist_ok=True)
    programs, large = (
        xla_inspection.programs(trainer, settings.plan.layout.lanes),
        xla_inspection.replay_shapes(trainer),
    )
    for name, program in programs.items():
        (flags.out / f"{name}.stablehlo").write_text(xla_inspection.compiled_text(*program, stage="stablehlo"))
        (flags.out / f"{name}.hlo").write_text(hlo := xla_inspection.compiled_text(*program))
        if faults := list(xla_inspection.faults(hlo, large)):
            raise RunError(f"The program {name} would be slow on a GPU: {'; '.join(faults)}.")
        print(f"{name}: no trip to the host, and no copy of the replay's {len(large)} large arrays.")
    if flags.exporter:
        runpy.run_path(flags.exporter)["export"](flags.out, **programs)


if __name__ == "__main__":
    cli.run(main)
