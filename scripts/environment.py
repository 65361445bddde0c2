"""Prints the folder of an environment that suits this checkout, after making one if there is none.

Nobody can tell whether another node or a queued job uses an environment, so none is ever changed. Each is made in
a new folder of .venvs, and .venv is a link to the current one, unless the user has made a .venv of their own.
"""

import argparse
import ast
import hashlib
import importlib.metadata
import os
import pathlib
import platform
import re
import shutil
import subprocess
import sys
from typing import NoReturn

from dopamine_cs.base import locks
from dopamine_cs.hardware import devices

ROOT = pathlib.Path(__file__).resolve().parents[1]
LINK, STORE = ROOT / ".venv", ROOT / ".venvs"
CHOICE = STORE / "choice"
# Python runs this line as it starts. A process begun through the link, and the jobs that it queues, then stay put.
STAY = (
    "import os, sys; sys.path[:] = [os.path.realpath(p) if p.startswith(sys.prefix) else p for p in sys.path]; "
    "sys.prefix = sys.exec_prefix = os.path.realpath(sys.prefix); sys.executable = sys.prefix + '/bin/python'\n"
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in "gpu", "cpu":
        parser.add_argument(f"--{name}", dest="choice", action="store_const", const=name)
    parser.add_argument("--dev", action="store_true")
    flags = parser.parse_args()

    is_own = LINK.exists() and not (LINK.is_symlink() and LINK.readlink().parent.name == STORE.name)
    own = versions(LINK) if is_own else {}
    remembered = CHOICE.read_text().strip() if CHOICE.exists() else "gpu" if "nvidia-cudnn-cu12" in own else None
    choice = flags.choice or remembered or "cpu"
    if choice == "gpu" and platform.machine() != "x86_64":
        refuse(f"TensorFlow has no CUDA build for ARM or any but x86-64, and this is {platform.machine()}. Use --cpu.")

    if is_own and suits(own, [choice, "dev" if flags.dev else ""]):
        folder = LINK
    else:
        recipe = b"".join([bytes(ROOT), *((ROOT / name).read_bytes() for name in ("setup.py", "constraints.txt"))])
        folder = STORE / f"{choice}-{hashlib.sha256(recipe).hexdigest()[:10]}"
        if not (folder / "installed").exists():
            if not (flags.choice or remembered) and devices.visible_gpus():
                say("This machine has an NVIDIA GPU. To use it, stop this and run scripts/setup.sh --gpu first.")
            make(folder, choice)
        if is_own:
            say(f"{LINK} lacks what is needed, and is left as it is. Using {folder}.")
        elif LINK.resolve() != folder.resolve():
            draft = STORE / f"link-{platform.node()}-{os.getpid()}"
            draft.symlink_to(folder.relative_to(ROOT))
            draft.replace(LINK)
    if choice != (remembered or "cpu"):
        STORE.mkdir(exist_ok=True)
        CHOICE.write_text(choice + "\n")
    print(folder)


def versions(folder: pathlib.Path) -> dict[str, str]:
    found = importlib.metadata.distributions(path=list(map(str, folder.glob("lib/python*/site-packages"))))
    return {re.sub(r"[_.]", "-", each.name.lower()): each.version for each in found if each.name}


def suits(installed: dict[str, str], extras: list[str]) -> bool:
    """Whether it has every package that setup.py names, and no other version than constraints.txt pins."""
    nodes = ast.walk(ast.parse((ROOT / "setup.py").read_text()))
    arguments = {node.arg: node.value for node in nodes if isinstance(node, ast.keyword)}
    optional = ast.literal_eval(arguments["extras_require"])
    wanted = ast.literal_eval(arguments["install_requires"]) + [r for name in extras for r in optional.get(name, [])]
    names = {"dopamine-cs", *(re.split(r"[^\w-]", requirement)[0] for requirement in wanted)}
    pins = re.findall(r"^([\w-]+)==(\S+)", (ROOT / "constraints.txt").read_text(), re.MULTILINE)
    return names <= set(installed) and all(installed.get(name, pin) == pin for name, pin in pins)


def make(folder: pathlib.Path, choice: str) -> None:
    if sys.version_info[:2] >= (3, 14):
        refuse(
            f"Python {sys.version_info[0]}.{sys.version_info[1]} cannot work: Dopamine needs pygame, which has no "
            "build for it. Set PYTHON to the path of Python 3.11, 3.12 or 3.13."
        )
    say(f"Setting up {folder}. This takes a few minutes, once. Delete older ones beside it when no job uses them.")
    python = str(folder / "bin/python")
    install = [python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "-c", "constraints.txt"]
    with locks.held(STORE / "lock"):
        if (folder / "installed").exists():
            return
        shutil.rmtree(folder, ignore_errors=True)  # What an interrupted set-up left.
        run(sys.executable, "-m", "venv", folder)
        # With the tools for testing, or they would take a second environment.
        run(*install, "--editable", ".[dev,gpu]" if choice == "gpu" else ".[dev]")
        # Dopamine asks for the OpenCV build that needs libGL, which another node may lack even if this one has it.
        run(*install, "--force-reinstall", "--no-deps", "opencv-python-headless")
        for packages in folder.glob("lib/python*/site-packages"):
            (packages / "dopamine_cs_stay.pth").write_text(STAY)
        (folder / "installed").touch()


def run(*command: str | pathlib.Path) -> None:
    # pip would count what is on PYTHONPATH as installed.
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    if subprocess.run(command, cwd=ROOT, env=variables, stdout=sys.stderr).returncode:
        sys.exit("Error: The set-up failed, for the reason above. No existing environment was changed.")


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def refuse(text: str) -> NoReturn:
    say(f"Error: {text}")
    sys.exit(2)


if __name__ == "__main__":
    try:
        main()
    except OSError as error:
        sys.exit(f"Error: The set-up failed: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
