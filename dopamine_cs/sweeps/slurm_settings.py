"""What a gin file can say about a run's Slurm job, and the sbatch options that follow."""

import dataclasses
import re
from collections.abc import Iterable
from typing import Annotated, Any

from dopamine_cs.base.checks import Count, CountOrZero, Range
from dopamine_cs.base.errors import UserError
from dopamine_cs.config import resolution
from dopamine_cs.config.components import Catalogue
from dopamine_cs.config.gin_reader import Binding

COMPONENT = "Slurm"
_SET_ELSEWHERE = {
    "partition": "Set Slurm.partition.",
    "account": "Set Slurm.account.",
    "time": "Set Slurm.time_minutes.",
    "cpus-per-task": "Set Slurm.cpus.",
    "mem": "Set Slurm.memory_gb.",
    "signal": "Set Slurm.save_seconds.",
    **dict.fromkeys(("nodes", "ntasks", "ntasks-per-node"), "A run is one process."),
    **dict.fromkeys(
        (
            "array",
            "clusters",
            "error",
            "no-requeue",
            "open-mode",
            "output",
            "parsable",
            "quiet",
            "test-only",
            "wait",
            "wrap",
        ),
        "The sweep could not follow its jobs.",
    ),
}


@dataclasses.dataclass(frozen=True)
class SlurmSettings:
    """configs/slurm.gin explains each."""

    partition: str | None = None
    account: str | None = None
    time_minutes: Count = 24 * 60
    gpus: CountOrZero = 1
    gpu_type: str | None = None
    cpus: Count | None = 8
    memory_gb: Annotated[float, Range(0.001)] | None = 16.0
    save_seconds: Annotated[int, Range(1, 65_535)] = 180
    setup: Any = ()
    options: Any = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.setup, list | tuple) or not all(isinstance(line, str) for line in self.setup):
            raise UserError(f"Slurm.setup must be a list of lines, such as ['module load cuda']; got {self.setup!r}.")
        if not isinstance(self.options, dict):
            raise UserError(f"Slurm.options must look like {{'qos': 'long'}}; got {self.options!r}.")
        for name, value in self._other_options.items():
            if not re.fullmatch(r"[a-z][a-z0-9-]+", name):
                raise UserError(f"Slurm.options: {name!r} is not the long name of an sbatch option, such as 'qos'.")
            if name in _SET_ELSEWHERE:
                raise UserError(f"Slurm.options cannot set '{name}'. {_SET_ELSEWHERE[name]}")
            if not isinstance(value, str | int | float | None):
                raise UserError(f"Slurm.options: '{name}' must be text, a number or True; got {value!r}.")
        for name, value in self.sbatch_options().items():
            if not str(value).isprintable():  # A line break would end the #SBATCH line and start a command.
                raise UserError(f"Slurm's option '{name}' must be one line of text; got {value!r}.")

    @property
    def asks_for_gpu(self) -> bool:
        return _asks_for_gpu(self.sbatch_options())

    @property
    def sets_up_cuda(self) -> bool:
        """Going by the words. The lines are meant for a compute node, so they are not tried out."""
        return bool(re.search(r"cuda(?!_)|cudnn|nvhpc|LD_LIBRARY_PATH", "\n".join(self.setup), re.IGNORECASE))

    @property
    def memory_bytes(self) -> float | None:
        return None if self.memory_gb is None else self.memory_gb * 2**30

    def sbatch_options(self) -> dict[str, Any]:
        # In a short job the warning would otherwise come before any work is done.
        warning_seconds = min(self.save_seconds, self.time_minutes * 60 // 4)
        options = {
            "partition": self.partition,
            "account": self.account,
            "time": self.time_minutes,
            "cpus-per-task": self.cpus,
            "mem": None if self.memory_gb is None else f"{round(self.memory_gb * 1024)}M",
            "signal": f"USR2@{warning_seconds}",
            "requeue": True,
            **self._other_options,
        }
        options = {name: value for name, value in options.items() if value is not None and value is not False}
        if self.gpus and not _asks_for_gpu(options):
            gpus = ":".join(filter(None, ["gpu", self.gpu_type, str(self.gpus)]))
            options["gres"] = f"{options['gres']},{gpus}" if "gres" in options else gpus
        return options

    @property
    def _other_options(self) -> dict[str, Any]:
        return {str(name).removeprefix("--").replace("_", "-"): value for name, value in self.options.items()}


def from_bindings(bindings: Iterable[Binding]) -> SlurmSettings:
    checked = resolution.check_bindings(bindings, Catalogue({COMPONENT: SlurmSettings}))
    return SlurmSettings(**{binding.parameter: binding.value for binding in checked.values()})


def _asks_for_gpu(options: dict[str, Any]) -> bool:
    resources = f"{options.get('gres')},{options.get('tres-per-task')}"
    return any(name.startswith("gpus") for name in options) or bool(re.search(r"\b(gpu|mps|shard)\b", resources))
