"""What the commands share: flags, messages and exit statuses. It imports nothing slow, so --help is quick."""

import argparse
import os
import pathlib
import sys
from collections.abc import Callable
from typing import NoReturn

from absl.flags import argparse_flags

from dopamine_cs.base.errors import RunError, UserError, message
from dopamine_cs.base.stopping import Stopped

FINISHED, FAILED, REFUSED, STOPPED = 0, 1, 2, os.EX_TEMPFAIL
ERROR_PREFIX = "Error: "


def parser(command: str, description: str | None) -> argparse.ArgumentParser:
    return argparse_flags.ArgumentParser(
        prog=f"python -m dopamine_cs.{command}", description=description, allow_abbrev=False, inherited_absl_flags=None
    )


def add_gin_flags(flags: argparse.ArgumentParser, files_required: bool = True) -> None:
    flags.add_argument(
        "--gin_files",
        action=_ExtendWithFiles,
        nargs="+",
        default=[],
        required=files_required,
        metavar="FILE",
        help="gin files in order, separated by commas or spaces; shipped ones, such as log_dcop.gin, need no folder",
    )
    flags.add_argument(
        "--gin_bindings",
        action="extend",
        nargs="+",
        default=[],
        metavar="BINDING",
        help="settings that override the files, such as 'Runner.num_iterations=10'; may be repeated",
    )


def add_device_flag(flags: argparse.ArgumentParser) -> None:
    flags.add_argument("--device", choices=("auto", "cpu", "gpu"), default="auto", help="auto: a GPU if there is one")


def add_input_flags(flags: argparse.ArgumentParser) -> None:
    pattern = "; it may hold {game} and {seed}"
    flags.add_argument("--dataset", type=folder, metavar="DIR", help="learn from this data set alone" + pattern)
    flags.add_argument("--init_from", type=folder, metavar="RUN", help="start from this run's weights" + pattern)


def add_saved_agent_flags(flags: argparse.ArgumentParser) -> None:
    flags.add_argument("--base_dir", type=folder, required=True, help="a run's folder")
    flags.add_argument("--game", help="the simulator, for a run whose data set named none")
    flags.add_argument("--iteration", type=int, help="whose weights to use; by default the newest")
    flags.add_argument("--seed", type=int, default=0, help="of the games played (default: 0)")
    add_device_flag(flags)
    add_stored_code_flag(flags)


def add_stored_code_flag(flags: argparse.ArgumentParser) -> None:
    flags.add_argument("--use_stored_code", action="store_true", help="run the copy of your modules that the run kept")


def add_eager_flag(flags: argparse.ArgumentParser) -> None:
    flags.add_argument("--eager", action="store_true", help="run the update uncompiled, so that breakpoints work")


def folder(text: str) -> str:
    """The type of a flag that names a folder. An unset shell variable must not mean the working folder."""
    if not text.strip() or "://" in text:
        raise argparse.ArgumentTypeError(f"{text!r} is not the path of a local folder")
    return os.path.expanduser(text)


def names(text: str) -> list[str]:
    if listed := [name.strip() for name in text.split(",") if name.strip()]:
        return listed
    raise argparse.ArgumentTypeError("the list is empty")


def seeds(text: str) -> list[int]:
    if all(name.isdecimal() for name in names(text)):
        return [int(name) for name in names(text)]
    raise argparse.ArgumentTypeError(f"{text!r} is not a list of whole numbers, such as 0,1,2")


def numbers(text: str) -> tuple[float, ...]:
    return tuple(map(float, text.split(",")))


def json_file(text: str) -> pathlib.Path:
    path = pathlib.Path(os.path.expanduser(text))
    if path.suffix != ".json":
        raise argparse.ArgumentTypeError(f"{text!r} is not the path of a .json file")
    return path


def run(main: Callable[[], int | None]) -> NoReturn:
    """Exits with `main`'s status. Expected failures print a message and no traceback."""
    try:
        status = main() or FINISHED
    except Stopped as stop:
        status = _report(str(stop), STOPPED)
    except KeyboardInterrupt:
        status = _report("Stopped.", STOPPED)
    except UserError as error:
        status = _report(ERROR_PREFIX + message(error), REFUSED)
    except (RunError, OSError) as error:
        status = _report(ERROR_PREFIX + message(error), FAILED)
    sys.exit(status)


def _report(text: str, status: int) -> int:
    print(text, file=sys.stderr, flush=True)
    return status


class _ExtendWithFiles(argparse.Action):
    def __call__(self, parser: object, namespace: argparse.Namespace, values: object, option: object = None) -> None:
        assert isinstance(values, list)
        parts = [part for value in values for part in ([value] if os.path.isfile(value) else value.split(","))]
        names = [part.strip() for part in parts if part.strip()]
        if not names:
            raise argparse.ArgumentError(self, "names no file")
        setattr(namespace, self.dest, [*getattr(namespace, self.dest), *names])
