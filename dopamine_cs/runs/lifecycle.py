"""One call of the train command: the checks before a run, the run, and what is printed around it."""

import os

import tensorflow as tf

from dopamine_cs.base import writable
from dopamine_cs.base.errors import RunError, UserError
from dopamine_cs.base.stopping import StopRequest
from dopamine_cs.config import migration
from dopamine_cs.config.loading import Config
from dopamine_cs.hardware import devices, memory
from dopamine_cs.hardware.devices import Device
from dopamine_cs.runs import delivery, log_files, starting, summary
from dopamine_cs.runs.folder import RunFolder
from dopamine_cs.runs.history import Iteration
from dopamine_cs.runs.progress import say
from dopamine_cs.runs.runner import Runner
from dopamine_cs.training import assembly


def train(
    config: Config, base_dir: str | os.PathLike[str], device: Device, stop: StopRequest, dry_run: bool = False
) -> None:
    folder = RunFolder(base_dir)
    writable.require_folder(folder.path)
    folder.require_compatible(config)
    if folder.finished_iterations() < config.runner.num_iterations:
        memory.require_fit_here(config.plan.layout)
    if config.origin.start and not folder.checkpoints.serials():
        with config.applied():  # So that weights which do not fit are refused before anything is written.
            starting.take_weights(assembly.fresh_model(config.plan, 0), config)
    if dry_run:
        say(config.text())
    say(f"{config.game} ({config.task.rules}), seed {config.runner.seed}, in {folder.path}")
    if data := config.origin.data:
        updates = config.runner.training_steps // config.plan.settings.update_period
        say(f"Data set: {config.dataset.path} ({data.label}). An iteration is {updates:,} updates.")
        if data.has_clipped_rewards and not config.task.clips_rewards:
            say("Its rewards count as clipped already, whatever Runner.clip_rewards says.")
    say(f"Device: {device.description}")
    if (
        config.plan.settings.precision not in ("float32", devices.fastest_precision(uses_cpu=True))
        and not device.is_gpu
    ):
        say("This processor lacks bfloat16, so it is emulated, which is slower than float32.")
    replay, total = config.plan.layout.reserved_bytes / 1e9, memory.needed_bytes(config.plan.layout) / 1e9
    say(f"Memory once the replay is full: about {total:.1f} GB, of which the replay takes {replay:.1f} GB.")
    for note in config.notes:
        say(note)
    if dry_run:
        return
    stop.raise_if_made()
    try:
        with folder.claimed(config):
            history = _run_to_the_end(config, folder, device, stop)
            with config.applied():
                say(summary.conclude(config, history, folder, lambda steps: stop.raise_if_made()))
    except OSError as error:
        raise RunError(
            f"Cannot use {error.filename or folder.path}: {error.strerror}. The last good checkpoint, if any, is "
            "intact. Mend the cause, then run the same command again."
        ) from None
    except tf.errors.ResourceExhaustedError:
        raise RunError(
            "The device ran out of memory. Free some and run the same command again, or lower "
            f"{config.plan.layout.size_setting[0]} or batch_size in a new folder."
        ) from None


def _run_to_the_end(config: Config, folder: RunFolder, device: Device, stop: StopRequest) -> list[Iteration]:
    def is_unfinished(saved: dict) -> bool:
        return len(saved["history"]) < config.runner.num_iterations

    manifest = folder.checkpoints.newest_usable(needs_replay=is_unfinished, warn=say)
    finished = folder.finished_iterations()
    if manifest is None and finished:
        raise RunError(f"{folder.path} has results but no checkpoint to continue from. Choose another --base_dir.")
    history = manifest["summary"]["history"] if manifest else []
    if manifest and manifest["format"] == 1:
        history[:] = migration.history(history, folder.stored_values()["Runner.keep_weights_every"])
    if len(history) > config.runner.num_iterations:
        raise UserError(f"{folder.path} has finished {len(history)} iterations: Runner.num_iterations cannot be lower.")
    if len(history) < min(finished, config.runner.num_iterations):
        say(
            f"The checkpoint holds {len(history)} of the {finished} iterations that have results, so the rest are "
            f"made again. Their present results are kept in {folder.set_aside_results(len(history))}."
        )
    folder.write_config(config, device.description)
    log_files.publish(folder, history)
    with config.applied(), delivery.to_loggers(config, folder, stop) as deliver:
        deliver(item["row"] for item in history)
        if manifest and not is_unfinished(manifest["summary"]):
            say("This run has finished. Raise Runner.num_iterations to extend it.")
            return history
        runner = Runner(config, folder, stop)
        folder.write_config(runner.config, device.description)
        return runner.run(manifest, deliver)
