"""Where a study of a saved agent puts its figures and numbers."""

import json
import pathlib
from typing import Any

from matplotlib.figure import Figure

from dopamine_cs.base import files
from dopamine_cs.runs.progress import say


class Outputs:
    def __init__(self, folder: str | pathlib.Path):
        self.folder = pathlib.Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)

    def figure(self, name: str, figure: Figure) -> None:
        for extension in ("png", "pdf"):
            with files.atomic(self.folder / f"{name}.{extension}") as file:
                figure.savefig(file, format=extension, dpi=130)
        say(f"Figure: {self.folder / name}.png")

    def numbers(self, name: str, values: dict[str, Any]) -> None:
        files.write_text(self.folder / f"{name}.json", json.dumps(values, indent=1) + "\n")
